"""The current drift of β, by Gaussian-process regression of the newest rows' residuals."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from elmstream.learning.arrays import decay, padded
from elmstream.learning.elm import lapack
from elmstream.learning.elm.least_squares import factor
from elmstream.state import Array, State

_WINDOW_ROWS = 256
_HALF_LIFE = 100
# Variances, against 1 for the drift of the units' weights: of the noise, of the level, and
# of a linear map of the scores. The last learns a swap of classes or a new scale in a few rows.
_NOISE = 1.0
_LEVEL = 0.3
_MAP = 0.3
# Blocks of up to a few rows extend the kernel's factor, until so many rows have been added.
_FEW_ROWS = 8
_MOST_ADDED_ROWS = 32

_AGES = np.arange(_WINDOW_ROWS + _MOST_ADDED_ROWS)
# The correlation of β at any two rows of the window.
_CORRELATION = decay(np.abs(_AGES[:, None] - _AGES), _HALF_LIFE)


class _Kernel:
    """The factored kernel of n rows. Its scales, and the β of its scores, stay as they began."""

    def __init__(self, H: Array, weights: Array, beta: Array, constant: bool) -> None:
        """A change of level needs the last unit to be `constant`."""
        self.rows = n = len(H)
        self._beta, self._mean_weight = beta, weights.mean()
        self._centre, self._level = H.mean(axis=0) * constant, _LEVEL * constant
        H = H - self._centre
        scores = H @ beta
        self._by_units, self._by_scores = _variance(H) ** -0.5, (_MAP / _variance(scores)) ** 0.5

        size = n + _MOST_ADDED_ROWS
        self._features = np.zeros((size, sum(beta.shape)), np.float32)
        self._roots = np.zeros(size)
        self._put(slice(n), H, scores, weights)
        R = np.empty((n, n))
        factor(self._covariance(slice(n), n), _NOISE, R)
        self._R = np.eye(size)  # so the rows still to come change no solution
        self._R[:n, :n] = R

    def add(self, h: Array, weight: Array) -> None:
        """Extend the factor by one row, at a cost of n² in place of n³."""
        n, h = self.rows, h - self._centre
        self._put(slice(n, n + 1), h, h @ self._beta, weight)
        column = np.zeros((1, len(self._R)))
        column[:, : n + 1] = self._covariance(slice(n, n + 1), n + 1)
        self._R[:n, n] = above = lapack.whiten(self._R, column)[0, :n]
        self._R[n, n] = (max(column[0, n] - above @ above, 0) + _NOISE) ** 0.5
        self.rows += 1

    def change(self, residuals: Array) -> Array:
        """The k×s change to β that the rows' n×s residuals call for."""
        n, k = self.rows, len(self._beta)
        scaled = np.zeros((residuals.shape[1], len(self._R)))
        scaled[:, :n] = residuals.T * self._roots[:n]
        alpha = lapack.solve(self._R, scaled)[:, :n] * (self._roots[:n] * _CORRELATION[n - 1, :n])
        sums = (alpha.astype(np.float32) @ self._features[:n]).T
        change = self._by_units * sums[:k] + self._by_scores * (self._beta @ sums[k:])
        change[-1] += self._level * alpha.sum(axis=1) - self._centre @ change
        return np.ascontiguousarray(change)

    def _put(self, rows: slice, centred: Array, scores: Array, weights: Array) -> None:
        k = len(self._beta)
        self._features[rows, :k] = centred * self._by_units
        self._features[rows, k:] = scores * self._by_scores
        self._roots[rows] = np.sqrt(weights / self._mean_weight)

    def _covariance(self, rows: slice, n: int) -> Array:
        """Of these rows with the first n."""
        products = self._features[rows] @ self._features[:n].T + self._level
        roots = self._roots[rows, None] * self._roots[:n]
        return np.asarray(products * _CORRELATION[rows, :n] * roots)


@dataclass
class Tracker:
    """H, Y and `weights` are the newest rows, oldest first.

    If it `extends` its kernel, `anchor` is the β that the kernel began with, before the last
    `added` rows. So a loaded copy makes the same kernel again.
    """

    H: Array
    Y: Array
    weights: Array
    extends: bool = False
    anchor: Array | None = None
    added: int = 0
    _kernel: _Kernel | None = field(default=None, repr=False)

    @classmethod
    def empty(cls, k: int, s: int, extends: bool) -> Self:
        return cls(np.zeros((0, k), np.float32), np.zeros((0, s), np.float32), np.zeros(0), extends)

    def widen(self, outputs: int) -> None:
        self.Y = padded(self.Y, outputs)
        self._drop_kernel()

    def remember(self, H: Array, Y: Array, weights: Array) -> None:
        self.added += len(H)
        if self.anchor is None or len(H) > _FEW_ROWS or self.added > _MOST_ADDED_ROWS:
            self._drop_kernel()
        most = _WINDOW_ROWS + self.added
        old, new = slice(max(len(self.H) + len(H) - most, 0), None), slice(-most, None)
        self.H = np.concatenate([self.H[old], H[new]])
        self.Y = np.concatenate([self.Y[old], Y[new]], dtype=np.float32)
        self.weights = np.concatenate([self.weights[old], weights[new]])

    def track(self, beta: Array, constant: bool) -> Array:
        """Return a k×s change to β."""
        anchor, first = beta if self.anchor is None else self.anchor, len(self.H) - self.added
        kernel = self._kernel or _Kernel(self.H[:first], self.weights[:first], anchor, constant)
        for row in range(kernel.rows, len(self.H)):
            kernel.add(self.H[row : row + 1], self.weights[row : row + 1])
        if self.extends and first >= _WINDOW_ROWS:
            self.anchor, self._kernel = anchor, kernel
        return kernel.change(self.Y - self.H @ beta)

    @property
    def nbytes(self) -> int:
        kernel = self.H.nbytes + _CORRELATION.nbytes if self._kernel else 0
        return self.H.nbytes + self.Y.nbytes + kernel

    def to_state(self) -> State:
        kernel = {"extends": True, "anchor": self.anchor, "added": self.added}
        return {"H": self.H, "Y": self.Y, "weights": self.weights} | (
            kernel if self.extends else {}
        )

    @classmethod
    def from_state(cls, state: State) -> Self:
        keys = ("H", "Y", "weights", "extends", "anchor", "added")
        tracker = cls(**{key: state[key] for key in keys if key in state})
        if not tracker._is_sound():
            raise ValueError("its tracker is malformed")
        return tracker

    def _is_sound(self) -> bool:
        (n, k), s, anchor = self.H.shape, self.Y.shape[1], self.anchor
        if anchor is None:
            kernel_fits = self.added == 0 and n <= _WINDOW_ROWS
        else:
            kernel_fits = anchor.shape == (k, s) and n == _WINDOW_ROWS + self.added
        return bool(
            kernel_fits
            and type(self.added) is int
            and 0 <= self.added <= _MOST_ADDED_ROWS
            and self.weights.shape == self.Y.shape[:-1] == (n,)
            and all(M is None or np.isfinite(M).all() for M in (self.H, self.Y, anchor))
            and ((self.weights >= 0) & (self.weights < np.inf)).all()
        )

    def _drop_kernel(self) -> None:
        """The rows that it kept beyond the window go with it."""
        self.anchor, self.added, self._kernel = None, 0, None
        self.H, self.Y, self.weights = (M[-_WINDOW_ROWS:] for M in (self.H, self.Y, self.weights))


def _variance(centred: Array) -> float:
    return float(np.square(centred, dtype=np.float64).sum()) / len(centred) + 1e-3
