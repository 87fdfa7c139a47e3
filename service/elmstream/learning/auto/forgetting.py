"""Automatic forgetting: corrections to β from recent rows, each as far as it has been right.

The readout itself forgets nothing. One correction comes from the same statistics under a
half-life. The others treat β as wandering and track it over the last few hundred rows. Every
correction is shrunk towards β, so what recent rows say nothing about is still known.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from elmstream.learning import lapack
from elmstream.learning.readout import Readout, decay, factor, padded
from elmstream.state import Array, State

_HALF_LIFE = 1_500
WINDOW_ROWS = 256
# For each tracker: the half-life of β's wandering, and the noise's variance against its own.
_TRACKERS = ((100, 1.0),)
_EVIDENCE_HALF_LIFE = 4_000
# A correction's gain must pass this many standard errors before it counts.
_DOUBT = 2.0
_BLOCKS_A_TRIAL = 7
_TRIAL_ROWS = 500
_COUNT = 1 + len(_TRACKERS)


@dataclass
class Forgetting:
    """k units, s outputs and c corrections.

    A, B          the readout's statistics under a half-life.
    H, Y, weights the newest rows.
    corrections   k×c×s.
    evidence      (c+1)×(c+1): products of what the corrections foretold and what β then missed.
    scored        how many rows the evidence is worth.
    turn          counts blocks. Corrections that have no share are only tried now and then.
    """

    A: Array
    B: Array
    H: Array
    Y: Array
    weights: Array
    corrections: Array
    evidence: Array
    scored: float = 0.0
    turn: int = 0

    @classmethod
    def empty(cls, k: int, s: int, earlier: "Forgetting | None") -> "Forgetting":
        """What the `earlier` layer's corrections proved is taken over."""
        window = np.zeros((0, k), np.float32), np.zeros((0, s), np.float32), np.zeros(0)
        proof = (earlier.evidence, earlier.scored) if earlier else (np.zeros((_COUNT + 1,) * 2), 0)
        corrections = np.zeros((k, _COUNT, s), np.float32)
        return cls(np.zeros((k, k)), np.zeros((k, s)), *window, corrections, *proof)

    def widen(self, outputs: int) -> None:
        if more := outputs - self.B.shape[1]:
            self.B, self.Y = padded(self.B, outputs), padded(self.Y, outputs)
            self.corrections = np.pad(self.corrections, ((0, 0), (0, 0), (0, more)))

    def score(self, H: Array, missed: Array, weights: Array) -> None:
        """Note how far the corrections foretold n×s residuals of rows that are not yet learned."""
        n, s = missed.shape
        foretold = (H @ self.corrections.reshape(len(self.A), -1)).reshape(n, _COUNT, s)
        series = np.concatenate([foretold, missed[:, None]], axis=1, dtype=np.float64)
        series *= np.sqrt(weights / (weights.max() or 1))[:, None, None]
        series = series.swapaxes(0, 1).reshape(_COUNT + 1, -1)
        keep = 0.5 ** (n / _EVIDENCE_HALF_LIFE)
        self.evidence = keep * self.evidence + series @ series.T
        self.scored = keep * self.scored + np.count_nonzero(weights)

    def add(self, gram: Array, moment: Array, rows: float) -> None:
        keep = float(decay(rows, _HALF_LIFE))
        self.A *= keep
        self.A += gram
        self.B = keep * self.B + moment

    def remember(self, H: Array, Y: Array, weights: Array) -> None:
        last = slice(-WINDOW_ROWS, None)
        self.H = np.concatenate([self.H, H[last]])[last]
        self.Y = np.concatenate([self.Y, Y[last]], dtype=np.float32)[last]
        self.weights = np.concatenate([self.weights, weights[last]])[last]

    def solve(self, readout: Readout) -> None:
        """Renew the slow correction: the ridge regression of β's recent residuals."""
        if not (self._on_trial or self.shares()[0]):
            return
        R = np.empty_like(self.A)
        factor(self.A, readout.ridge, R)
        # (A + λI)⁻¹(B − Aβ), without the product
        slow = lapack.solve(R, (self.B + readout.ridge * readout.beta).T).T - readout.beta
        self.corrections[:, 0] = slow

    def corrected(self, beta: Array, constant: bool) -> Array:
        """Renew the trackers, and return the β to predict with. The last unit may be `constant`."""
        shares = self.shares()
        beta = (beta + shares[0] * self.corrections[:, 0]).astype(np.float32)
        if len(self.H) and (self._on_trial or shares[1:].any()):
            self._track(beta, constant)
        else:
            self.corrections[:, 1:] = 0
        self.turn += 1
        return np.asarray(beta + shares[1:].astype(np.float32) @ self.corrections[:, 1:])

    def shares(self) -> Array:
        """Least squares of the residuals on the corrections, within [0, 1]. None if in doubt."""
        products = self.evidence.tolist()
        noise = products[-1][-1] / max(self.scored, 1)
        shares = [0.0] * _COUNT
        for _ in range(10):
            for i, row in enumerate(products[:-1]):
                shares[i] = 0.0
                gain = row[-1] - sum(share * row[j] for j, share in enumerate(shares))
                gain -= _DOUBT * (noise * row[i]) ** 0.5
                shares[i] = min(gain / row[i], 1.0) if gain > 0 and row[i] > 0 else 0.0
        return np.array(shares)

    @property
    def nbytes(self) -> int:
        return sum(M.nbytes for M in (self.A, self.B, self.H, self.Y, self.corrections))

    def to_state(self) -> State:
        return vars(self) | {"A": lapack.to_triangle(self.A)}

    @classmethod
    def from_state(cls, state: State) -> "Forgetting":
        return cls(**state | {"A": lapack.from_triangle(state["A"], len(state["B"]))})

    @property
    def _on_trial(self) -> bool:
        return self.turn % _BLOCKS_A_TRIAL == 0 or self.scored < _TRIAL_ROWS

    def _track(self, beta: Array, constant: bool) -> None:
        """Gaussian-process regression of the newest residuals, over both units and time.

        The scores count as units too, so that a swap of classes or a change of scale is one step.
        """
        n = len(self.H)
        centre, level = self.H.mean(axis=0) * constant, _LEVEL * constant
        H = self.H - centre
        scores = H @ beta
        missed = self.Y - scores - centre @ beta
        by_units = 1 / (float(np.vdot(H, H)) / n + 1e-3)
        by_scores = _BY_SCORES / (float(np.vdot(scores, scores)) / n + 1e-3)
        features = np.hstack([H * by_units**0.5, scores * by_scores**0.5])
        kernel = features @ features.T + level
        roots = np.sqrt(self.weights / self.weights.mean())[:, None]
        R = np.empty((n, n))
        for place, (half_life, noise) in enumerate(_TRACKERS, 1):
            likeness = _likeness(half_life)[-n:, -n:]
            factor(kernel * likeness * (roots * roots.T), noise, R)
            alpha = lapack.solve(R, (roots * missed).T).T * roots * likeness[-1][:, None]
            alpha = alpha.astype(np.float32)
            change = by_units * (H.T @ alpha) + by_scores * (beta @ (scores.T @ alpha))
            change[-1] += level * alpha.sum(axis=0) - centre @ change
            self.corrections[:, place] = change


_LEVEL = 0.3
_BY_SCORES = 0.3


@cache
def _likeness(half_life: float) -> Array:
    """How alike β is at any two rows of the window."""
    ages = np.arange(WINDOW_ROWS)
    return decay(np.abs(ages[:, None] - ages), half_life)
