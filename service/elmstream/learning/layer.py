"""The hidden layer: scaled inputs in, the units that the readout weighs out."""

from dataclasses import dataclass, field, replace

import numpy as np

from elmstream.state import Array, State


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
        A = Z @ self.W[:-1]
        A += self.W[-1]
        H = sigmoid(A.astype(np.float32, copy=False))
        return np.hstack([H, Z[:, self.linear]], dtype=H.dtype) if len(self.linear) else H

    def reliance(self, strengths: Array) -> Array:
        """Return how much each input counts, given how much each unit does."""
        k = self.W.shape[1]
        by_input: Array = np.abs(self.W[:-1]) @ strengths[:k]
        by_input[self.linear] += strengths[k:]
        return by_input

    def moved(self, W: Array) -> "Layer":
        """Return the layer with these for its moving columns."""
        if not self.moving:
            return self
        return replace(self, W=np.concatenate([W, self.W[:, self.moving :]], axis=1))

    @property
    def nbytes(self) -> int:
        return self.W.nbytes

    def fixed_state(self) -> State:
        """All but the moving columns."""
        return {"W": self.W[:, self.moving :], "linear": self.linear}

    @classmethod
    def from_state(cls, state: State, moving: Array) -> "Layer":
        W = np.ascontiguousarray(np.concatenate([moving, state["W"]], axis=1))
        return cls(W, state["linear"], moving.shape[1])


def sigmoid(A: Array) -> Array:
    """Return the logistic function of A, which is overwritten. tanh can't overflow."""
    A *= 0.5
    np.tanh(A, out=A)
    A *= 0.5
    A += 0.5
    return A
