"""Recursive least squares, which trains the ELM's output weights β."""

from collections.abc import Callable
from typing import Self

import numpy as np

from elmstream.learning.arrays import decay, padded
from elmstream.learning.elm import lapack
from elmstream.learning.elm.single import Centred, Rounding
from elmstream.state import Array, State

_MOST_BUFFERED_ROWS = 128
# Buffered rows don't decay, so they may stay for only this share of a half-life.
_STEPS_IN_HALF_LIFE = 32

# Is given the rows that join A and B: their HᵀH (upper triangle), their HᵀY and their number.
Listener = Callable[[Array, Array, int], None]


class RecursiveLeastSquares:
    """Ridge regression on every row so far, for k units and s outputs, in float64.

    A     k×k, Σ hᵀh. Only the upper triangle is kept, as for R, with RᵀR = A + λI.
    B     k×s, Σ hᵀy.
    H, Y  the p buffered rows, which β has learned and A and B have not.
    U     p×k, their low-rank correction: P = (RᵀR)⁻¹ − UᵀU.

    With a `rounding`, HᵀH may be summed in float32, so β depends a little on the blocks' sizes.
    """

    def __init__(self, ridge: float, A: Array, B: Array) -> None:
        k, s = B.shape
        self.ridge, self.A, self.B = ridge, A, B
        self.H, self.Y, self.U = np.zeros((0, k)), np.zeros((0, s)), np.zeros((0, k))
        self._R = np.zeros_like(A)
        self._beta: Array | None = None  # None while R and β are out of date
        self.rounding: Rounding | None = None

    @classmethod
    def empty(cls, k: int, s: int, ridge: float) -> Self:
        return cls(ridge, np.zeros((k, k)), np.zeros((k, s)))

    def update(
        self, H: Array, Y: Array, half_life: float | None = None, listener: Listener | None = None
    ) -> None:
        """Learn n rows, each multiplied by the root of its weight, by Eq. 5 of RBM-OS-ELM:

            P' = P − P Hᵀ (I + H P Hᵀ)⁻¹ H P
            β' = β + P' Hᵀ (Y − H β)

        A few rows take it as written, at a cost of k² a row. For more it is cheaper to use that
        P = (A + λI)⁻¹ and β = P B: they are added to A and B, and A is factored anew.
        """
        room = min(
            len(self.A) / 8, _MOST_BUFFERED_ROWS, (half_life or np.inf) / _STEPS_IN_HALF_LIFE
        )
        few = self._beta is not None and len(self.H) + len(H) <= room and len(H) <= room / 2
        if not (few and self._update_low_rank(H, Y)):
            self._accumulate(H, Y, half_life, listener)

    def add_sums(self, A: Array, B: Array, rows: int, half_life: float | None) -> None:
        """Learn so many rows from their own A and B, in which they have decayed already."""
        if len(self.H):
            self._accumulate(self.H[:0], self.Y[:0], half_life, None)
        keep = 1.0 if half_life is None else float(decay(rows, half_life))
        self.A, self.B, self._beta = keep * self.A + A, keep * padded(self.B, B.shape[1]) + B, None
        self.Y = padded(self.Y, B.shape[1])

    @property
    def beta(self) -> Array:
        """k×s."""
        return self._solve() if self._beta is None else self._beta

    def P(self) -> Array:
        """k×k."""
        if self._beta is None:
            self._solve()
        return np.asarray(lapack.inverse(self._R) - self.U.T @ self.U)

    def widen(self, outputs: int) -> None:
        """Add outputs, for which every row so far had a target of 0."""
        self._beta, self.B, self.Y = (padded(M, outputs) for M in (self.beta, self.B, self.Y))

    @property
    def nbytes(self) -> int:
        return sum(M.nbytes for M in (self.A, self._R, self.B, self.B, self.H, self.U))

    def to_state(self) -> State:
        return {
            "ridge": self.ridge,
            "A": lapack.to_triangle(self.A),
            "B": self.B,
            "beta": self.beta,
            "H": self.H,
            "Y": self.Y,
            "U": self.U,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        B = state["B"]
        solver = cls(state["ridge"], lapack.from_triangle(state["A"], len(B)), B)
        solver._beta, solver.H, solver.Y, solver.U = (state[key] for key in ("beta", "H", "Y", "U"))
        factor(solver.A, solver.ridge, solver._R)
        return solver

    def _update_low_rank(self, H: Array, Y: Array) -> bool:
        """Eq. 5, with P left as a factor and a correction. False if rounding prevents it."""
        H = H.astype(np.float64)
        HP = lapack.solve(self._R, H) - (H @ self.U.T) @ self.U
        root = np.zeros((len(H), len(H)))  # rootᵀ root = I + H P Hᵀ
        if not lapack.cholesky(HP @ H.T, 1.0, root):
            return False
        U = lapack.whiten(root, HP.T).T  # P' = P − UᵀU
        self._beta = self.beta + U.T @ lapack.whiten(root, (Y - H @ self.beta).T).T
        self.H, self.Y = np.vstack([self.H, H]), np.vstack([self.Y, Y])
        self.U = np.ascontiguousarray(np.vstack([self.U, U]))
        return True

    def _accumulate(
        self, H: Array, Y: Array, half_life: float | None, listener: Listener | None
    ) -> None:
        """Add these rows, and the buffered ones, to A and B."""
        self._beta = None
        if len(self.H):
            H, Y = np.vstack([self.H, H]), np.vstack([self.Y, Y])
            self.H, self.Y, self.U = self.H[:0].copy(), self.Y[:0].copy(), self.U[:0].copy()
        keep = 1.0
        if half_life is not None:
            # The data decays and the ridge does not, so P can never wind up past I/λ.
            roots = np.sqrt(decay(np.arange(len(H))[::-1, None], half_life))
            H, Y, keep = H * roots, Y * roots, float(decay(len(H), half_life))
        # A listener gets these rows' own sum. R is out of date, so it serves as scratch space.
        moment = self._add_gram(self._R if listener else self.A, 0.0 if listener else keep, H, Y)
        self.B = keep * self.B + moment
        if listener:
            if keep < 1:
                self.A *= keep
            self.A += self._R
            listener(self._R, moment, len(H))

    def _add_gram(self, A: Array, keep: float, H: Array, Y: Array) -> Array:
        """Set A to keep·A + HᵀH, and return HᵀY."""
        centred = Centred.of(H) if self.rounding else None
        load = self.rounding.allow(centred.rounding()) if self.rounding and centred else None
        if centred is None or load is None:
            H = H.astype(np.float64, copy=False)
            lapack.add_gram(A, H, keep)
            return np.asarray((Y.T @ H).T)
        if keep < 1:  # only a listener's scratch space: rows that decay come in float64
            A.fill(0)
        A.flat[:: len(A) + 1] += load
        return centred.add_gram(A, Y)

    def _solve(self) -> Array:
        factor(self.A, self.ridge, self._R)
        self._beta = np.ascontiguousarray(lapack.solve(self._R, self.B.T).T)
        if self.rounding:
            self.rounding.note_factor(self._R)
        return self._beta


def factor(A: Array, ridge: float, R: Array) -> None:
    """Factor A + λI into R, with a larger λ only where this one is below A's rounding error."""
    trace = float(A.trace())
    if not np.isfinite(trace):
        raise FloatingPointError("The readout's statistics are not finite.")
    while not lapack.cholesky(A, ridge, R):
        if ridge > 10 * trace:
            raise FloatingPointError("The readout's statistics are not those of any rows.")
        ridge = max(10 * ridge, 1e-15 * trace, 1e-300)


def weighted(H: Array, Y: Array, weights: Array) -> tuple[Array, Array]:
    """Rows times the root of their weights, as `update` takes them."""
    if (weights == 1).all():
        return H, Y
    roots = np.sqrt(weights)[:, None]
    return H * roots, Y * roots
