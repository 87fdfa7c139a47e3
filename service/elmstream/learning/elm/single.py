"""HᵀH and HᵀY summed in float32, at twice the speed, and what keeps the rounding harmless."""

from typing import NamedTuple, Protocol

import numpy as np

from elmstream.learning.elm import lapack
from elmstream.state import Array

_FEWEST_ROWS_AND_UNITS = 256
# The norm of the error in a float32 HᵀH, over its trace and times the root of its width.
_ROUNDING = 2e-7
_SHARE_OF_EIGENVALUE = 0.02


class Centred(NamedTuple):
    """H as `mean` plus `rows`. What the rows share is most of their size, and stays exact."""

    mean: Array
    rows: Array

    @classmethod
    def of(cls, H: Array) -> "Centred | None":
        """None unless H is float32, and large enough to gain."""
        if H.dtype != np.float32 or min(H.shape) < _FEWEST_ROWS_AND_UNITS:
            return None
        mean = np.full(len(H), 1 / len(H), np.float32) @ H
        return cls(mean, H - mean)

    def add_gram(self, A: Array, Y: Array) -> Array:
        """Add HᵀH to the upper triangle of A, and return HᵀY."""
        n = len(Y)
        sums = np.vstack([Y.T, np.ones(n)], dtype=np.float32) @ self.rows
        # HᵀH = CᵀC + n·mᵀm + mᵀc + cᵀm, where C = H − m, and c, the sum of its rows, is nearly 0.
        A += lapack.single_gram(self.rows)
        lapack.add_gram(A, (n * self.mean.astype(np.float64) + sums[-1])[None] / n**0.5)
        return np.asarray(sums[:-1].T + np.outer(self.mean, Y.sum(axis=0)))

    def rounding(self) -> float:
        """About the norm of the error in that HᵀH."""
        return float(_ROUNDING * np.vdot(self.rows, self.rows) / self.rows.shape[1] ** 0.5)


class Rounding(Protocol):
    """Decides whether a block is summed in float32."""

    def allow(self, error: float) -> float | None:
        """What to add to the diagonal with a sum that has this error. None asks for float64."""

    def note_factor(self, R: Array) -> None:
        """Is given each new factor of A + λI."""


class Loading:
    """Allows any error, and adds as much to the diagonal, which keeps A positive definite.

    That is a ridge of about a millionth a row. With no state to keep, a replay gives the same β.
    """

    def allow(self, error: float) -> float:
        return error

    def note_factor(self, R: Array) -> None:
        return


class ErrorBudget:
    """Allows errors while their sum stays far below the least eigenvalue of A + λI.

    So β stays that of ridge regression, however small λ is.
    """

    def __init__(self) -> None:
        self._spent = self._least_eigenvalue = 0.0
        self._eigenvector = np.zeros((1, 0))

    def allow(self, error: float) -> float | None:
        if not self._spent + error < _SHARE_OF_EIGENVALUE * self._least_eigenvalue:
            return None
        self._spent += error
        return 0.0

    def note_factor(self, R: Array) -> None:
        """A step of inverse iteration is enough, as the matrix changes slowly."""
        k = len(R)
        if self._eigenvector.size != k:
            self._eigenvector = lapack.solve(R, np.cos(np.arange(k) ** 2)[None])
            self._eigenvector /= np.linalg.norm(self._eigenvector)
        self._eigenvector = lapack.solve(R, self._eigenvector)
        self._least_eigenvalue = 1 / float(np.linalg.norm(self._eigenvector))
        self._eigenvector *= self._least_eigenvalue
