"""The hidden layer: scaled inputs in, the units that the readout weighs out."""

from dataclasses import dataclass, field

import numpy as np

from elmstream.state import Array


@dataclass(frozen=True)
class Layer:
    """k sigmoid units, then one linear unit for each input listed in `linear`.

    W        (m+1)×k float32, with the bias last.
    linear   input indices.
    moving   how many of W's first columns an RBM goes on training.
    """

    W: Array
    linear: Array = field(default_factory=lambda: np.empty(0, np.int64))
    moving: int = 0

    @property
    def width(self) -> int:
        return int(self.W.shape[1]) + len(self.linear)

    def __call__(self, Z: Array) -> Array:
        """Return H, n×width float32, for n×m scaled inputs."""
        return np.hstack([sigmoid(Z @ self.W[:-1] + self.W[-1]), Z[:, self.linear]], dtype="f4")


def sigmoid(A: Array) -> Array:
    """Return the logistic function of A, which is overwritten. tanh can't overflow."""
    A *= 0.5
    np.tanh(A, out=A)
    A *= 0.5
    A += 0.5
    return A
