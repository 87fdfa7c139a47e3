"""Regression metrics, pooled over the outputs. The baseline predicts the mean so far."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from elmstream.learning.quality.common import RECENT_ROWS, Means, Metrics, ratio
from elmstream.state import Array, State

# Values are clipped to this so that no sum of squares can overflow.
_MAX_VALUE = 1e100
_SPAN_ROWS = 100
_HISTOGRAM_BINS = 21
_FLOAT32_MAX = float(np.finfo(np.float32).max)

# A span of rows is one vector of weighted sums: these seven, then s sums of y − origin. Each span
# has its first target as its origin, so a large offset can't cancel the variance away.
_ROWS, _WEIGHT, _ABSOLUTE, _SQUARED, _BASELINE_ABSOLUTE, _BASELINE_SQUARED = range(6)
_SHIFTED_SQUARED, _SHIFTED = 6, 7


@dataclass
class RegressionMetrics:
    """Sums over spans of scored rows, so that the state barely grows with the outputs.

    sums, origins  one row a span: the lifetime, then ten recent spans, oldest first.
    residuals      the latest y − prediction, for their histogram.
    mean           of every target learned. Their weights add up to `total_weight`.
    """

    sums: Array
    origins: Array
    residuals: Array
    mean: Array
    total_weight: float = 0.0

    @classmethod
    def empty(cls, s: int) -> "RegressionMetrics":
        spans = 1 + RECENT_ROWS // _SPAN_ROWS
        sums, origins = np.zeros((spans, _SHIFTED + s)), np.zeros((spans, s))
        return cls(sums, origins, np.empty(0, np.float32), np.zeros(s))

    def score(self, y: Array, predicted: Array, weights: Array) -> None:
        y = _clipped(y)
        residuals, baseline = y - _clipped(predicted), y - self.mean
        errors = np.array([np.abs(residuals), residuals**2, np.abs(baseline), baseline**2])
        errors = errors @ np.ones(y.shape[1]) / y.shape[1]  # far quicker than `mean` on short rows
        self._add(0, y, errors, weights)
        start = max(0, len(y) - RECENT_ROWS)
        if start:
            self.sums[1:] = 0
        while start < len(y):
            if self.sums[-1, _ROWS] == _SPAN_ROWS:
                self.sums[1:-1], self.origins[1:-1] = self.sums[2:], self.origins[2:]
                self.sums[-1] = 0
            rows = slice(start, start + _SPAN_ROWS - int(self.sums[-1, _ROWS]))
            self._add(-1, y[rows], errors[:, rows], weights[rows])
            start = rows.stop
        latest = residuals.ravel()[-RECENT_ROWS:].clip(-_FLOAT32_MAX, _FLOAT32_MAX)
        self.residuals = np.concatenate([self.residuals, latest], dtype=np.float32)[-RECENT_ROWS:]

    def learn_baseline(self, y: Array, weights: Array) -> None:
        self.total_weight += float(weights.sum())
        if self.total_weight:
            self.mean += (weights / self.total_weight) @ (_clipped(y) - self.mean)

    def recent(self) -> Metrics:
        total = self.sums[1:].sum(axis=0)
        return {
            "mae": ratio(total[_ABSOLUTE], total[_WEIGHT]),
            "rmse": _root(ratio(total[_SQUARED], total[_WEIGHT])),
            "baseline_mae": ratio(total[_BASELINE_ABSOLUTE], total[_WEIGHT]),
        }

    def report(self) -> dict[str, Any]:
        lifetime, baseline_lifetime = _metrics(self.sums[:1], self.origins[:1])
        recent, baseline_recent = _metrics(self.sums[1:], self.origins[1:])
        return {
            "lifetime": lifetime,
            "recent": {**recent, "residuals": _histogram(self.residuals)},
            "baseline": {"method": "mean", **baseline_lifetime, "recent": baseline_recent},
        }

    def to_state(self) -> State:
        return {
            "sums": self.sums,
            "origins": self.origins,
            "residuals": self.residuals,
            "mean": self.mean,
            "learned": self.total_weight,
        }

    @classmethod
    def from_state(cls, state: State) -> "RegressionMetrics":
        return cls(
            sums=state["sums"],
            origins=state["origins"],
            residuals=state["residuals"],
            mean=state["mean"],
            total_weight=state["learned"],
        )

    def _add(self, span: int, y: Array, errors: Array, weights: Array) -> None:
        sums = self.sums[span]
        if not sums[_ROWS]:
            self.origins[span] = y[0]
        shifted = y - self.origins[span]
        sums[_ROWS] += len(y)
        sums[_WEIGHT] += weights.sum()
        sums[_ABSOLUTE:_SHIFTED_SQUARED] += errors @ weights
        sums[_SHIFTED_SQUARED] += (weights @ shifted**2).sum()
        sums[_SHIFTED:] += weights @ shifted


def regression_scores(y: Array, predicted: Array, means: Means) -> list[Metrics]:
    residuals = _clipped(y) - _clipped(predicted)
    sizes, squares = means(np.abs(residuals).mean(axis=1)), means((residuals**2).mean(axis=1))
    return [{"mae": mae, "rmse": _root(mse)} for mae, mse in zip(sizes, squares, strict=True)]


def _metrics(sums: Array, origins: Array) -> tuple[Metrics, Metrics]:
    """The model's metrics over these spans, and the baseline's."""
    total = sums.sum(axis=0)
    used = sums[:, _WEIGHT] > 0
    total_squares = _total_sum_of_squares(sums[used], origins[used]) if used.any() else 0.0

    def metrics(absolute: float, squared: float) -> Metrics:
        unexplained = ratio(squared, total_squares)
        return {
            "mae": ratio(absolute, total[_WEIGHT]),
            "rmse": _root(ratio(squared, total[_WEIGHT])),
            "r2": None if unexplained is None else 1 - unexplained,
        }

    model = {"rows": int(total[_ROWS]), **metrics(total[_ABSOLUTE], total[_SQUARED])}
    return model, metrics(total[_BASELINE_ABSOLUTE], total[_BASELINE_SQUARED])


def _total_sum_of_squares(sums: Array, origins: Array) -> float:
    """Σ weight·(y − mean)² for an average output: that within the spans plus that between."""
    weights = sums[:, _WEIGHT]
    shifts = sums[:, _SHIFTED:] / weights[:, None]
    within = sums[:, _SHIFTED_SQUARED].sum() - (weights @ shifts**2).sum()
    means = origins - origins[0] + shifts
    between = (weights @ (means - np.average(means, axis=0, weights=weights)) ** 2).sum()
    return float((within + between) / origins.shape[1])


def _histogram(residuals: Array) -> dict[str, Any] | None:
    """Bins centred on zero. The outer two also hold the largest 1%, so outliers set no scale."""
    if not len(residuals):
        return None
    values = residuals.astype(np.float64)
    limit = float(np.quantile(np.abs(values), 0.99, method="lower")) or 1.0
    counts, edges = np.histogram(values.clip(-limit, limit), _HISTOGRAM_BINS, (-limit, limit))
    return {"edges": edges.tolist(), "counts": counts.tolist()}


def _clipped(values: Array) -> Array:
    return np.asarray(values, np.float64).clip(-_MAX_VALUE, _MAX_VALUE)


def _root(value: float | None) -> float | None:
    return None if value is None else math.sqrt(value)
