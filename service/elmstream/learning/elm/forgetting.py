"""Automatic forgetting: two corrections to β from recent rows, each weighted by validation.

The readout itself forgets nothing. The slow correction comes from the same statistics under a
half-life, and the fast one from a tracker of the newest rows. Both are shrunk towards β, so what
recent rows say nothing about is still known.
"""

from dataclasses import dataclass

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.arrays import decay, padded
from elmstream.learning.elm import lapack
from elmstream.learning.elm.least_squares import RecursiveLeastSquares, factor
from elmstream.learning.elm.tracker import Tracker
from elmstream.state import Array, State

_HALF_LIFE = 1_500
_EVIDENCE_HALF_LIFE = 4_000
# A correction's gain must pass this many standard errors before it counts.
_STANDARD_ERRORS = 2.0
# Once so many rows are scored, a correction that has no share is only tried now and then.
_TRIAL_ROWS = 500
_BLOCKS_A_TRIAL = 7


@dataclass
class Forgetting:
    """k units and s outputs.

    A, B        the readout's statistics under a half-life.
    slow, fast  k×s corrections.
    evidence    3×3: products of what the two predicted and of β's residuals.
    scored      how many rows the evidence is worth.
    """

    A: Array
    B: Array
    tracker: Tracker
    slow: Array
    fast: Array
    evidence: Array
    scored: float = 0.0
    blocks: int = 0
    _slow_is_stale: bool = False

    @classmethod
    def empty(
        cls, k: int, s: int, config: ModelConfig, earlier: "Forgetting | None" = None
    ) -> "Forgetting":
        """The evidence for the `earlier` layer's corrections is taken over."""
        tracker = Tracker.empty(k, s, extends=config.is_ensemble)
        evidence = (earlier.evidence, earlier.scored) if earlier else (np.zeros((3, 3)), 0.0)
        none = np.zeros((k, s), np.float32)
        return cls(np.zeros((k, k)), np.zeros((k, s)), tracker, none, none, *evidence)

    def widen(self, outputs: int) -> None:
        self.B, self.slow, self.fast = (padded(M, outputs) for M in (self.B, self.slow, self.fast))
        self.tracker.widen(outputs)

    def score(self, H: Array, residuals: Array, weights: Array) -> None:
        """Note how well the corrections predicted n×s residuals of rows not yet learned."""
        both, s = H @ np.concatenate([self.slow, self.fast], axis=1), residuals.shape[1]
        series = np.array([both[:, :s], both[:, s:], residuals])
        series = (series * np.sqrt(weights / (weights.max() or 1))[:, None]).reshape(3, -1)
        keep = 0.5 ** (len(H) / _EVIDENCE_HALF_LIFE)
        self.evidence = keep * self.evidence + series @ series.T
        self.scored = keep * self.scored + int(np.count_nonzero(weights))

    def add(self, gram: Array, moment: Array, rows: float) -> None:
        """Take the HᵀH and HᵀY of so many rows of the stream."""
        keep = float(decay(rows, _HALF_LIFE))
        self.A *= keep
        self.A += gram
        self.B = keep * self.B + moment
        self._slow_is_stale = True

    def corrected(self, readout: RecursiveLeastSquares, constant: bool) -> Array:
        """Renew the corrections, and return β to predict with."""
        if self._slow_is_stale and (self._on_trial or self.shares()[0]):
            self._solve_slow(readout)
        self._slow_is_stale = False
        beta: Array = readout.beta.astype(np.float32)
        slow_share, fast_share = self.shares()
        beta = beta + slow_share * self.slow
        wanted = len(self.tracker.H) and (self._on_trial or fast_share)
        self.fast = self.tracker.track(beta, constant) if wanted else 0 * self.slow
        self.blocks += 1
        return np.asarray(beta + fast_share * self.fast)

    def shares(self) -> tuple[float, float]:
        """Least squares of the residuals on the corrections, in [0, 1]. 0 unless significant."""
        products: list[list[float]] = self.evidence.tolist()
        noise = products[2][2] / max(self.scored, 1)

        def share(own: int, others_share: float) -> float:
            size, overlap, gain = products[own][own], products[own][1 - own], products[own][2]
            gain -= others_share * overlap + _STANDARD_ERRORS * (noise * size) ** 0.5
            return min(gain / size, 1.0) if gain > 0 and size > 0 else 0.0

        slow = fast = 0.0
        for _ in range(8):
            slow = share(0, fast)
            fast = share(1, slow)
        return slow, fast

    @property
    def nbytes(self) -> int:
        return self.A.nbytes + 2 * self.B.nbytes + self.tracker.nbytes

    def to_state(self) -> State:
        return {
            "A": lapack.to_triangle(self.A),
            "B": self.B,
            **self.tracker.to_state(),
            "slow": self.slow,
            "fast": self.fast,
            "evidence": self.evidence,
            "scored": self.scored,
            "blocks": self.blocks,
        }

    @classmethod
    def from_state(cls, state: State) -> "Forgetting":
        A, B = lapack.from_triangle(state["A"], len(state["B"])), state["B"]
        rest = (state[key] for key in ("slow", "fast", "evidence", "scored", "blocks"))
        return cls(A, B, Tracker.from_state(state), *rest)

    def _solve_slow(self, readout: RecursiveLeastSquares) -> None:
        """(A + λI)⁻¹(B − Aβ): the ridge fit of β's recent residuals."""
        R = np.empty_like(self.A)
        factor(self.A, readout.ridge, R)
        corrected = lapack.solve(R, (self.B + readout.ridge * readout.beta).T).T
        self.slow = (corrected - readout.beta).astype(np.float32, order="C")

    @property
    def _on_trial(self) -> bool:
        return self.blocks % _BLOCKS_A_TRIAL == 0 or self.scored < _TRIAL_ROWS
