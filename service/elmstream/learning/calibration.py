"""Probabilities and intervals, fitted to how the model did on rows it had not yet learned."""

from dataclasses import dataclass

import numpy as np

from elmstream.learning.readout import padded
from elmstream.state import Array, State

_MOST_ROWS = 2_048
_MOST_CELLS = 2**16
# The fit is renewed once this share of the evidence is new.
_STALE_SHARE = 1 / 8
_FIRST_SHARPNESS = 4.0
_MOST_SHARPNESS = 100.0
# The levels at which residuals' quantiles are kept: denser towards both tails.
_LEVELS = 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, 65))


@dataclass
class Calibration:
    """The latest test-then-train results, and the `curve` fitted to them.

    For classes, `results` are n×s scores, and the curve is the sharpness of a softmax. For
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
        calibration = cls(np.zeros((0, 0)), labels, weights[:0], np.array([_FIRST_SHARPNESS]))
        calibration.add(predicted, y, weights)
        return calibration

    def add(self, predicted: Array, y: Array, weights: Array) -> None:
        outputs = predicted.shape[1]
        last = slice(-max(256, min(_MOST_ROWS, _MOST_CELLS // outputs)), None)
        new = predicted[last] if self.labels is not None else y[last] - predicted[last]
        self.results = np.concatenate([padded(self.results, outputs), new])[last]
        self.weights = np.concatenate([self.weights, weights[last]])[last]
        if self.labels is not None:
            self.labels = np.concatenate([self.labels, y[last]])[last]
        self.fresh += len(y)
        if self.fresh >= _STALE_SHARE * len(self.results):
            self.fresh = 0
            if self.labels is None:
                self.curve = np.quantile(self.results, _LEVELS, axis=0, method="weibull")
            else:
                self.curve = _sharpness(self.results, self.labels, self.weights, self.curve)

    @property
    def nbytes(self) -> int:
        return self.results.nbytes + 2 * self.weights.nbytes

    def to_state(self) -> State:
        return dict(vars(self))


def probabilities(scores: Array, curve: Array) -> Array:
    """A softmax, which keeps the order of the scores."""
    odds = np.exp((scores - scores.max(axis=1, keepdims=True)) * curve[0], dtype=np.float64)
    odds /= odds.sum(axis=1, keepdims=True)
    return np.asarray(odds)


def margins(curve: Array, level: float) -> Array:
    """What to add to a value for the two ends of an interval: 2×s."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    low, high = np.transpose([np.interp(tails, _LEVELS, quantiles) for quantiles in curve.T])
    return np.stack([np.minimum(low, 0), np.maximum(high, 0)])


def _sharpness(scores: Array, labels: Array, weights: Array, curve: Array) -> Array:
    """Minimise log loss by Newton's method. One doubtful row keeps a perfect record modest."""
    shares = weights / weights.mean()
    doubt = 1 / (len(labels) + 2)
    truth = (1 - doubt) * scores[np.arange(len(labels)), labels] + doubt * scores.mean(axis=1)
    sharpness = float(curve[0])
    for _ in range(8):
        p = probabilities(scores, np.array([sharpness]))
        expected = np.einsum("ij,ij->i", p, scores)
        variance = np.einsum("ij,ij,ij->i", p, scores, scores) - expected**2
        step = float(shares @ (truth - expected) / (shares @ variance + 1e-9))
        step = min(max(step, -sharpness / 2), sharpness)
        sharpness = min(max(sharpness + step, 0.01), _MOST_SHARPNESS)
        if abs(step) < 0.03 * sharpness:
            break
    return np.array([sharpness])
