"""How good a model's predictions are, measured on rows before it learns them (test-then-train).

Start at `Quality`, below. It keeps the metrics of a model and of a naive baseline, over the
model's lifetime and over its recent rows.

classification  scores a classifier's rows, and applies a decision threshold
totals          sums over those rows: accuracy, log loss and the confusion matrix
window          which rows count as recent: more of them when a class is rare
ranking         ROC AUC, average precision and the precision-recall curve, for two classes
regression      MAE, RMSE, R² and the histogram of residuals
calibration     probabilities and prediction intervals, fitted to test-then-train results
drift           detects a rise in the error
label_shift     notices that a rare class has become common
intervals       prediction intervals whose width follows the prediction
importance      each column's relevance, by permutation
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elmstream.config import Label
from elmstream.learning.quality.classification import (
    ClassificationMetrics,
    Threshold,
    classification_scores,
    predicted_classes,
)
from elmstream.learning.quality.common import Metrics, ratio
from elmstream.learning.quality.regression import RegressionMetrics, regression_scores
from elmstream.state import Array, State

__all__ = ["Quality", "Threshold", "block_scores", "predicted_classes"]

# Weights are clipped to this so that no sum can overflow.
_MAX_WEIGHT = 1e50


class Quality:
    """Scores predictions that were made before their rows were learned.

    `y` is n class indices or n×s values, as in a block, and the first update sets the task.
    `predicted` is n×classes probabilities, where the newest classes may be absent, or n×s values.
    `positive` is the index of the class that the user looks for, or None for the rarer of two.
    """

    def __init__(self) -> None:
        self._metrics: ClassificationMetrics | RegressionMetrics | None = None

    def update(
        self,
        y: Array,
        predicted: Array | None,
        weights: Array,
        outputs: int,
        threshold: Threshold | None = None,
    ) -> None:
        """Score the rows that have a prediction (no NaN), then let the baseline learn them all."""
        if self._metrics is None:
            self._metrics = (
                ClassificationMetrics() if y.ndim == 1 else RegressionMetrics.empty(outputs)
            )
        weights = np.minimum(weights, _MAX_WEIGHT)
        rows, scored = _scorable(predicted, weights), None
        if predicted is not None and len(rows):
            some = rows if len(rows) < len(y) else slice(None)  # a slice makes no copies
            scored = y[some], predicted[some], weights[some]
        if isinstance(self._metrics, ClassificationMetrics):
            self._metrics.grow(outputs)
            if scored:
                self._metrics.score(*scored, threshold)
        elif scored:
            self._metrics.score(*scored)
        self._metrics.learn_baseline(y, weights)

    def class_counts(self) -> Array:
        """The weight of the rows learned of each class, by index. Empty if there are no classes."""
        if isinstance(self._metrics, ClassificationMetrics):
            return self._metrics.class_weights.copy()
        return np.zeros(0)

    def positive_class(
        self, positive: int | None = None, order: Sequence[int] = (0, 1)
    ) -> int | None:
        """The index of the class looked for, if there are two. A tie goes to the last in order."""
        if isinstance(self._metrics, ClassificationMetrics):
            return self._metrics.positive_class(positive, order)
        return None

    def recent(self, positive: int | None = None) -> Metrics:
        """What a point of the history holds. Average precision is there for a rare class only."""
        if isinstance(self._metrics, ClassificationMetrics):
            return self._metrics.recent(positive)
        return {} if self._metrics is None else self._metrics.recent()

    def report(
        self, classes: Sequence[Label], order: Sequence[int], positive: int | None = None
    ) -> dict[str, Any]:
        """Every metric, ready for JSON. `classes` are by index; `order` lists indices to show."""
        if self._metrics is None:
            return {"lifetime": {}, "recent": {}, "baseline": {}}
        if isinstance(self._metrics, ClassificationMetrics):
            return self._metrics.report(classes, order, positive)
        return self._metrics.report()

    def to_state(self) -> State:
        if self._metrics is None:
            return {}
        task = (
            "classification" if isinstance(self._metrics, ClassificationMetrics) else "regression"
        )
        return {task: self._metrics.to_state()}

    @classmethod
    def from_state(cls, state: State) -> "Quality":
        quality = cls()
        if "classification" in state:
            quality._metrics = ClassificationMetrics.from_state(state["classification"])
        elif "regression" in state:
            quality._metrics = RegressionMetrics.from_state(state["regression"])
        return quality


def block_scores(
    y: Array,
    predicted: Array | None,
    weights: Array,
    threshold: Threshold | None = None,
    starts: Sequence[int] = (0,),
) -> list[Metrics | None]:
    """Accuracy and log loss, or MAE and RMSE, of the blocks that begin at the rows `starts`.

    None for a block in which no row can be scored.
    """
    rows = _scorable(predicted, weights)
    if predicted is None or not len(rows):
        return [None] * len(starts)
    y, predicted, weights = y[rows], predicted[rows], np.minimum(weights[rows], _MAX_WEIGHT)
    blocks = np.searchsorted(starts, rows, side="right") - 1
    totals = np.bincount(blocks, weights, len(starts)).tolist()

    def means(values: Array) -> list[float | None]:
        return list(map(ratio, np.bincount(blocks, values * weights, len(starts)).tolist(), totals))

    if y.ndim == 1:
        scores = classification_scores(y, predicted, threshold, means)
    else:
        scores = regression_scores(y, predicted, means)
    return [score if total else None for score, total in zip(scores, totals, strict=True)]


def _scorable(predicted: Array | None, weights: Array) -> Array:
    """The indices of the rows that have a weight and a prediction."""
    if predicted is None or not predicted.size:
        return np.zeros(0, np.intp)
    return np.flatnonzero((weights > 0) & ~np.isnan(predicted).any(axis=1))
