"""Test-then-train quality: over a model's life, over its latest rows, and of a naive baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elmstream.config import Label
from elmstream.learning.quality.classification import ClassQuality, class_score
from elmstream.learning.quality.common import Figures
from elmstream.learning.quality.regression import ValueQuality, value_score
from elmstream.state import Array, State

__all__ = ["Quality", "block_score"]

# Weights are cut here so that no sum can overflow.
_HEAVIEST = 1e50


class Quality:
    """Scores predictions that were made before their rows were learned.

    `y` is n class indices or n×s values, as in a block, and the first one sets the task.
    `predicted` is n×classes probabilities, where the newest classes may be absent, or n×s values.
    """

    def __init__(self) -> None:
        self._scores: ClassQuality | ValueQuality | None = None

    def update(self, y: Array, predicted: Array | None, weights: Array, outputs: int) -> None:
        """Score the rows that have a prediction (no NaN), then let the baseline learn them all."""
        if self._scores is None:
            self._scores = ClassQuality() if y.ndim == 1 else ValueQuality.empty(outputs)
        if isinstance(self._scores, ClassQuality):
            self._scores.grow(outputs)
        weights = np.minimum(weights, _HEAVIEST)
        if scored := _scorable(y, predicted, weights):
            self._scores.score(*scored)
        self._scores.learn_baseline(y, weights)

    def recent(self) -> Figures:
        """The few recent figures that a history point holds."""
        return {} if self._scores is None else self._scores.recent()

    def report(self, classes: Sequence[Label], order: Sequence[int]) -> dict[str, Any]:
        """Every figure, ready for JSON. `classes` are by index; `order` lists indices to show."""
        if self._scores is None:
            return {"lifetime": {}, "recent": {}, "baseline": {}}
        if isinstance(self._scores, ClassQuality):
            return self._scores.report(classes, order)
        return self._scores.report()

    def to_state(self) -> State:
        if self._scores is None:
            return {}
        task = "classification" if isinstance(self._scores, ClassQuality) else "regression"
        return {task: self._scores.to_state()}

    @classmethod
    def from_state(cls, state: State) -> "Quality":
        quality = cls()
        if "classification" in state:
            quality._scores = ClassQuality.from_state(state["classification"])
        elif "regression" in state:
            quality._scores = ValueQuality(**state["regression"])
        return quality


def block_score(y: Array, predicted: Array | None, weights: Array) -> Figures | None:
    """One block's accuracy and log loss, or MAE and RMSE. None if no row can be scored."""
    scored = _scorable(y, predicted, np.minimum(weights, _HEAVIEST))
    if scored is None:
        return None
    return class_score(*scored) if y.ndim == 1 else value_score(*scored)


def _scorable(
    y: Array, predicted: Array | None, weights: Array
) -> tuple[Array, Array, Array] | None:
    if predicted is None or not predicted.size:
        return None
    kept = (weights > 0) & ~np.isnan(predicted).any(axis=1)
    if kept.all():
        return y, predicted, weights
    return (y[kept], predicted[kept], weights[kept]) if kept.any() else None
