"""The hidden layer: scaled inputs in, the units that the readout weighs out."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from elmstream.learning.elm.rules import Rules
from elmstream.state import Array, State

# The sigmoid passes over its input five times, so it is given tiles that stay in the cache.
_TILE_CELLS = 2**16


@dataclass(frozen=True)
class Layer:
    """k sigmoid units, then any rule units, linear units and a constant, in that order.

    W          (m+1)×k float32, with the bias last.
    linear     the inputs that have a linear unit, which is the input times `slope`.
    rbm_units  how many of W's first columns an RBM goes on training.
    """

    W: Array
    linear: Array = field(default_factory=lambda: np.empty(0, np.int64))
    rbm_units: int = 0
    rules: Rules | None = None
    slope: float = 1.0
    constant: bool = False

    @cached_property
    def nonlinear_units(self) -> int:
        """The number of sigmoid and rule units."""
        return int(self.W.shape[1]) + len(self.rules or ())

    @cached_property
    def width(self) -> int:
        return self.nonlinear_units + len(self.linear) + self.constant

    def __call__(self, Z: Array) -> Array:
        """Return H, n×width float32, for n×m scaled inputs."""
        k = self.W.shape[1]
        H = np.empty((len(Z), self.width), np.float32)
        activations(self.W, Z, H[:, :k])
        if self.rules:
            H[:, k : self.nonlinear_units] = sigmoid(self.rules.margins(Z))
        if len(self.linear):
            linear = slice(self.nonlinear_units, self.width - self.constant)
            H[:, linear] = self.slope * Z.take(self.linear, axis=1)
        if self.constant:
            H[:, -1] = 1
        return H

    def input_importance(self, strengths: Array) -> Array:
        """Return how much each input counts, given how much each unit does."""
        k = self.W.shape[1]
        by_input: Array = np.abs(self.W[:-1]) @ strengths[:k]
        if self.rules:  # a rule's gains are steep, so its conditions share its strength instead
            np.add.at(by_input, self.rules.inputs, strengths[None, k : self.nonlinear_units])
        by_input[self.linear] += (
            self.slope * strengths[self.nonlinear_units : self.width - self.constant]
        )
        return by_input

    def with_rbm_weights(self, W: Array) -> "Layer":
        """Return the layer with these for the RBM's columns."""
        if not self.rbm_units:
            return self
        if self.rbm_units < self.W.shape[1]:
            W = np.concatenate([W, self.W[:, self.rbm_units :]], axis=1)
        return replace(self, W=W)

    @property
    def nbytes(self) -> int:
        return self.W.nbytes + 64 * len(self.rules or ())

    def fixed_state(self) -> State:
        """All but the RBM's columns."""
        return {
            "W": self.W[:, self.rbm_units :],
            "linear": self.linear,
            "rules": self.rules.to_state() if self.rules else None,
            "slope": self.slope,
            "constant": self.constant,
        }

    @classmethod
    def from_state(cls, state: State, rbm_weights: Array) -> "Layer":
        W = np.ascontiguousarray(np.concatenate([rbm_weights, state["W"]], axis=1))
        rules = state["rules"] and Rules.from_state(state["rules"])
        return cls(
            W, state["linear"], rbm_weights.shape[1], rules, state["slope"], state["constant"]
        )


def activations(W: Array, Z: Array, out: Array | None = None) -> Array:
    """Return sigmoid([Z, 1]·W) in float32."""
    H = np.empty((len(Z), W.shape[1]), np.float32) if out is None else out
    for rows in tiles(W, len(Z)):
        A = Z[rows] @ W[:-1]
        A += W[-1]
        sigmoid(A.astype(np.float32, copy=False), H[rows])
    return H


def tiles(W: Array, rows: int) -> list[slice]:
    """Cut rows into runs whose units stay in the cache."""
    step = max(_TILE_CELLS // W.shape[1], len(W), 64)
    return [slice(start, start + step) for start in range(0, rows, step)]


def sigmoid(A: Array, out: Array | None = None) -> Array:
    """Return the logistic function of A, which is overwritten. exp is twice as fast as tanh."""
    np.exp(A.clip(-30, 30, out=A), out=A)
    A += 1
    np.divide(1, A, out=A)
    return np.asarray(np.subtract(1, A, out=A if out is None else out))
