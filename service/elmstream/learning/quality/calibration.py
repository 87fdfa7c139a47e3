"""Probabilities and intervals, fitted to how the model did on rows it had not yet learned."""

from dataclasses import dataclass

import numpy as np

from elmstream.learning.arrays import padded
from elmstream.learning.features.scaler import asinh
from elmstream.state import Array, State

_MOST_ROWS = 4_096
_MOST_CELLS = 2**14
# The fit is renewed once this share of the evidence is new, or after a few large blocks.
_STALE_SHARE = 1 / 8
_MOST_FRESH_ROWS = 96
# A class's logit is a·score + b·asinh(score / knee). The second term is what rare classes need.
_KNEE = 0.03
_FIRST_LINK = np.array([3.0, 0.3])
_LEAST_LINK = np.array([0.01, 0.0])
_PRIOR = np.array([0.05, 1.0])
# The levels at which residuals' quantiles are kept: denser towards both tails.
_LEVELS = 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, 65))


@dataclass
class Calibration:
    """The latest test-then-train results, and the `curve` fitted to them.

    For classes, `results` are n×s scores, and the curve is the softmax's a and b. For
    regression, they are n×s residuals, and the curve is their quantiles at fixed levels.
    """

    results: Array
    labels: Array | None
    weights: Array
    curve: Array
    fresh: int = 0

    @classmethod
    def of(cls, predicted: Array, y: Array, weights: Array) -> "Calibration":
        """Start from scores (classes) or values (regression) that were made without y."""
        labels = y[:0] if y.ndim == 1 else None
        calibration = cls(np.zeros((0, 0)), labels, weights[:0], _FIRST_LINK)
        calibration.add(predicted, y, weights)
        return calibration

    def add(self, predicted: Array, y: Array, weights: Array) -> None:
        outputs, first = predicted.shape[1], not len(self.results)
        last = slice(-max(512, min(_MOST_ROWS, _MOST_CELLS // outputs)), None)
        new = predicted[last] if self.labels is not None else y[last] - predicted[last]
        self.results = np.concatenate([padded(self.results, outputs), new])[last]
        self.weights = np.concatenate([self.weights, weights[last]])[last]
        if self.labels is not None:
            self.labels = np.concatenate([self.labels, y[last]])[last]
        self.fresh += min(len(y), _MOST_FRESH_ROWS)
        if self.fresh >= _STALE_SHARE * len(self.results) or first:
            self.fresh = 0
            if self.labels is None:
                self.curve = _quantiles(self.results)
            else:
                self.curve = _fit_link(self.results, self.labels, self.weights, self.curve)

    def scores_of(self, label: int) -> Array:
        """That class's score in each of its own rows, oldest first."""
        return np.asarray(padded(self.results, label + 1)[self.labels == label, label])

    @property
    def nbytes(self) -> int:
        return self.results.nbytes + 2 * self.weights.nbytes

    def to_state(self) -> State:
        return {
            "results": self.results,
            "labels": self.labels,
            "weights": self.weights,
            "curve": self.curve,
            "fresh": self.fresh,
        }

    @classmethod
    def from_state(cls, state: State) -> "Calibration":
        return cls(*(state[key] for key in ("results", "labels", "weights", "curve", "fresh")))


def probabilities(scores: Array, curve: Array) -> Array:
    """A softmax, which keeps the order of the scores."""
    scores = np.ascontiguousarray(scores.T)  # numpy reduces far faster across rows than along them
    logits = curve[0] * scores + curve[1] * _lifted(scores)
    odds = np.exp(logits - logits.max(axis=0))
    return np.ascontiguousarray((odds / odds.sum(axis=0)).T)


def margins(curve: Array, level: float) -> Array:
    """What to add to a value for the two ends of an interval: 2×s."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    low, high = np.transpose([np.interp(tails, _LEVELS, quantiles) for quantiles in curve.T])
    return np.stack([np.minimum(low, 0), np.maximum(high, 0)])


def _quantiles(residuals: Array) -> Array:
    """levels×s, by Weibull's rule. One sort serves all the levels."""
    n = len(residuals)
    columns = np.sort(np.ascontiguousarray(residuals.T))
    return np.stack([np.interp(_LEVELS * (n + 1) - 1, np.arange(n), own) for own in columns], 1)


def _lifted(scores: Array) -> Array:
    """log(score) where a score is like a probability, and falling on gently below zero."""
    return asinh(scores * (1 / _KNEE))


def _fit_link(scores: Array, labels: Array, weights: Array, curve: Array) -> Array:
    """Minimise log loss by Newton's method. Label smoothing keeps a perfect record finite."""
    shares, rows = weights / weights.mean(), np.arange(len(labels))
    smoothing = 1 / (len(labels) + 2)
    terms = np.stack([scores.T, _lifted(scores).T]).astype(np.float64, order="C")  # 2×s×n
    truth = ((1 - smoothing) * terms[:, labels, rows] + smoothing * terms.mean(axis=1)) @ shares
    for _ in range(8):
        p = curve[0] * terms[0] + curve[1] * terms[1]
        p = np.exp(p - p.max(axis=0))
        weighed = terms * (p / p.sum(axis=0))
        expected = weighed.sum(axis=1)
        spread = (weighed * shares).reshape(2, -1) @ terms.reshape(2, -1).T
        spread += np.diag(_PRIOR) - (expected * shares) @ expected.T
        slope = truth - expected @ shares - _PRIOR * (curve - _FIRST_LINK)
        step = np.linalg.solve(spread, slope)
        if (stuck := (curve <= _LEAST_LINK) & (step < 0)).any():
            step = np.where(stuck & (stuck.sum() == 1), 0, slope / spread.diagonal())
        size = float(np.abs(step / (curve + _FIRST_LINK / 2)).max())
        curve = np.maximum(curve + step / max(1, 2 * size), _LEAST_LINK)
        if size < 0.03:
            break
    return curve
