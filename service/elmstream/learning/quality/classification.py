"""Classification metrics. The baseline predicts each class's share of the rows so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from elmstream.config import Label
from elmstream.learning.quality.common import Means, Metrics, ratio
from elmstream.learning.quality.ranking import average_precision, threshold_curve
from elmstream.learning.quality.totals import ScoredRows, Totals, most_confused
from elmstream.learning.quality.window import Window
from elmstream.state import Array, State

_MIN_PROBABILITY = 1e-15
# Below this share of the rows, accuracy says little about how well a class is found.
_RARE_SHARE = 0.2


class Threshold(NamedTuple):
    """Of two classes, predict the one at index `positive` from this probability up."""

    positive: int
    probability: float


def predicted_classes(probabilities: Array, threshold: Threshold | None = None) -> Array:
    """Each row's class index: by the threshold if there are two classes, or else the likeliest."""
    if threshold is None or probabilities.shape[1] != 2:
        return np.asarray(probabilities.argmax(axis=1))
    flagged = probabilities[:, threshold.positive] >= np.float64(threshold.probability)
    return np.where(flagged, threshold.positive, 1 - threshold.positive)


@dataclass
class ClassificationMetrics:
    """Sums for the lifetime, a window of recent rows, and each class's weight so far."""

    lifetime: Totals = field(default_factory=Totals)
    window: Window = field(default_factory=Window)
    class_weights: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def classes(self) -> int:
        return len(self.class_weights)

    def grow(self, classes: int) -> None:
        if classes > self.classes:
            self.class_weights = np.pad(self.class_weights, (0, classes - self.classes))
            self.lifetime.grow(classes)
            self.window.drop_spans()

    def score(
        self, y: Array, predicted: Array, weights: Array, threshold: Threshold | None
    ) -> None:
        index = np.min_scalar_type(self.classes)
        # Half a row of each class keeps the baseline's loss finite on a new one.
        shares = (self.class_weights[y] + 0.5) / (self.class_weights.sum() + 0.5 * self.classes)
        rows = ScoredRows(
            actual=y.astype(index),
            predicted=predicted_classes(predicted, threshold).astype(index),
            loss=_losses(y, predicted).astype(np.float32),
            baseline_correct=(y == self.class_weights.argmax()).view(np.uint8),
            baseline_loss=np.log(1 / shares).astype(np.float16),
            weight=weights,
        )
        self.lifetime.add(rows)
        self.window.add(rows, self.classes)

    def learn_baseline(self, y: Array, weights: Array) -> None:
        self.class_weights += np.bincount(y, weights, self.classes)

    def positive_class(self, chosen: int | None, order: Sequence[int] = (0, 1)) -> int | None:
        if self.classes != 2:
            return None
        if chosen is not None:
            return chosen
        first, second = order
        return first if self.class_weights[first] < self.class_weights[second] else second

    def recent(self, chosen: int | None) -> Metrics:
        metrics, positive = self.window.means(), self.positive_class(chosen)
        weights = self.class_weights
        if positive is not None and weights[positive] < _RARE_SHARE * weights.sum():
            histogram = self.window.histogram()
            metrics["average_precision"] = average_precision(histogram, positive)
            metrics["baseline_average_precision"] = ratio(
                histogram[positive].sum(), histogram.sum()
            )
        return metrics

    def report(
        self, classes: Sequence[Label], order: Sequence[int], chosen: int | None
    ) -> dict[str, Any]:
        totals, positive = self.window.totals(self.classes), self.positive_class(chosen, order)
        recent = totals.report(classes, order, positive)
        if recent["most_confused"] is None:  # too many classes for a matrix, but the rows are here
            rows = self.window.rows
            recent["most_confused"] = most_confused(
                rows.actual, rows.predicted, rows.weight, classes
            )
        return {
            "lifetime": self.lifetime.report(classes, order, positive),
            "recent": recent,
            "baseline": {
                "method": "majority_class",
                **self.lifetime.baseline(positive),
                "recent": totals.baseline(positive),
            },
            "thresholds": [] if positive is None else threshold_curve(totals.histogram, positive),
        }

    def to_state(self) -> State:
        return {
            "lifetime": self.lifetime.to_state(),
            **self.window.to_state(),
            "learned": self.class_weights,
        }

    @classmethod
    def from_state(cls, state: State) -> "ClassificationMetrics":
        return cls(
            lifetime=Totals.from_state(state["lifetime"]),
            window=Window.from_state(state),
            class_weights=state["learned"].astype(np.float64),
        )


def classification_scores(
    y: Array, predicted: Array, threshold: Threshold | None, means: Means
) -> list[Metrics]:
    right = means(predicted_classes(predicted, threshold) == y)
    losses = means(_losses(y, predicted))
    return [
        {"accuracy": share, "log_loss": loss} for share, loss in zip(right, losses, strict=True)
    ]


def _losses(y: Array, predicted: Array) -> Array:
    """−log of each true class's probability. A class newer than the prediction had none."""
    known = y < predicted.shape[1]
    given = predicted[np.arange(len(y)), y * known] * known
    return np.asarray(np.abs(np.log(np.maximum(given, _MIN_PROBABILITY, dtype=np.float64))))
