"""A classifier's scores. Its baseline gives each class the share that it has had so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from elmstream.config import Label
from elmstream.learning.quality.common import RECENT_ROWS, Figures, ratio, weighted_mean
from elmstream.learning.quality.ranking import BINS, ranking_figures, score_histogram
from elmstream.state import Array, State, narrow

# Past this many classes a confusion matrix is too large to store on every commit, or to read.
_MATRIX_CLASSES = 64
_LEAST_PROBABILITY = 1e-15
_RARE_SHARE = 0.2


class _Rows(NamedTuple):
    """Scored rows, in types that keep a thousand of them small."""

    truth: Array = np.empty(0, np.uint8)
    guess: Array = np.empty(0, np.uint8)
    loss: Array = np.empty(0, np.float32)
    naive_hit: Array = np.empty(0, np.uint8)
    naive_loss: Array = np.empty(0, np.float16)
    weight: Array = np.empty(0)


@dataclass
class _Tally:
    """Weighted sums over scored rows.

    by_class   3×classes: rows of each class, rows guessed to be it, and rows that are both.
    confusion  true class by guessed class; empty when there are too many classes.
    histogram  see `score_histogram`; empty when there are more than two classes.
    """

    by_class: Array = field(default_factory=lambda: np.zeros((3, 0)))
    confusion: Array = field(default_factory=lambda: np.zeros((0, 0)))
    histogram: Array = field(default_factory=lambda: np.zeros((2, BINS)))
    rows: int = 0
    loss: float = 0.0
    naive_hits: float = 0.0
    naive_loss: float = 0.0

    def grow(self, classes: int) -> None:
        new = classes - self.by_class.shape[1]
        if new > 0:
            self.by_class = np.pad(self.by_class, ((0, 0), (0, new)))
            fits = classes <= _MATRIX_CLASSES
            self.confusion = np.pad(self.confusion, (0, new)) if fits else np.zeros((0, 0))
            self.histogram = self.histogram if classes <= 2 else np.zeros((2, 0))

    def add(self, rows: _Rows) -> None:
        classes, weight = self.by_class.shape[1], rows.weight
        self.by_class[0] += np.bincount(rows.truth, weight, classes)
        self.by_class[1] += np.bincount(rows.guess, weight, classes)
        self.by_class[2] += np.bincount(rows.truth, weight * (rows.truth == rows.guess), classes)
        if self.confusion.size:
            np.add.at(self.confusion, (rows.truth, rows.guess), weight)
        if self.histogram.size:
            self.histogram += score_histogram(rows.truth, rows.loss, weight)
        self.rows += len(weight)
        self.loss += float(weight @ rows.loss)
        self.naive_hits += float(weight @ rows.naive_hit)
        self.naive_loss += float(weight @ rows.naive_loss)

    def report(self, classes: Sequence[Label], order: Sequence[int], positive: int) -> State:
        support, guessed, hits = self.by_class
        per_class = [
            {
                "class": classes[i],
                "precision": ratio(hits[i], guessed[i]),
                "recall": ratio(hits[i], support[i]),
                "support": _count(support[i]),
            }
            for i in order
        ]
        matrix = None
        if self.confusion.size:
            matrix = [[_count(self.confusion[i, j]) for j in order] for i in order]
        binary = len(support) == 2
        auc, precision = ranking_figures(self.histogram, positive) if binary else (None, None)
        return {
            "rows": self.rows,
            "accuracy": ratio(hits.sum(), support.sum()),
            "log_loss": ratio(self.loss, support.sum()),
            "roc_auc": auc,
            "average_precision": precision,
            "positive_class": classes[positive] if binary else None,
            "per_class": per_class,
            "confusion_matrix": matrix,
        }

    def baseline(self) -> Figures:
        weight = self.by_class[0].sum()
        return {
            "accuracy": _share(ratio(self.naive_hits, weight)),
            "log_loss": ratio(self.naive_loss, weight),
        }


@dataclass
class ClassQuality:
    """Sums for the lifetime, the latest rows themselves, and each class's weight so far."""

    lifetime: _Tally = field(default_factory=_Tally)
    latest: _Rows = field(default_factory=_Rows)
    learned: Array = field(default_factory=lambda: np.zeros(0))

    def grow(self, classes: int) -> None:
        if classes > len(self.learned):
            self.learned = np.pad(self.learned, (0, classes - len(self.learned)))
            self.lifetime.grow(classes)

    def score(self, y: Array, predicted: Array, weights: Array) -> None:
        index = np.min_scalar_type(len(self.learned))
        # Half a row of each class keeps the baseline's loss finite on a new one.
        shares = (self.learned[y] + 0.5) / (self.learned.sum() + 0.5 * len(self.learned))
        rows = _Rows(
            truth=y.astype(index),
            guess=predicted.argmax(axis=1).astype(index),
            loss=_losses(y, predicted).astype(np.float32),
            naive_hit=(y == self.learned.argmax()).view(np.uint8),
            naive_loss=np.log(1 / shares).astype(np.float16),
            weight=weights,
        )
        self.lifetime.add(rows)
        joined = zip(self.latest, rows, strict=True)
        self.latest = _Rows(
            *(np.concatenate([old, new[-RECENT_ROWS:]])[-RECENT_ROWS:] for old, new in joined)
        )

    def learn_baseline(self, y: Array, weights: Array) -> None:
        self.learned += np.bincount(y, weights, len(self.learned))

    def recent(self) -> Figures:
        rows = self.latest
        return {
            "accuracy": weighted_mean(rows.truth == rows.guess, rows.weight),
            "log_loss": weighted_mean(rows.loss, rows.weight),
            "baseline_accuracy": weighted_mean(rows.naive_hit, rows.weight),
        }

    def report(self, classes: Sequence[Label], order: Sequence[int]) -> dict[str, Any]:
        recent = _Tally()
        recent.grow(len(self.learned))
        recent.add(self.latest)
        positive = self._positive(order)
        return {
            "lifetime": self.lifetime.report(classes, order, positive),
            "recent": recent.report(classes, order, positive),
            "baseline": {
                "method": "majority_class",
                **self.lifetime.baseline(),
                "recent": recent.baseline(),
            },
        }

    def to_state(self) -> State:
        return {
            "lifetime": _each_array(vars(self.lifetime), narrow),
            "latest": self.latest._replace(weight=narrow(self.latest.weight))._asdict(),
            "learned": self.learned,
        }

    @classmethod
    def from_state(cls, state: State) -> "ClassQuality":
        latest = _Rows(**state["latest"])
        return cls(
            _Tally(**_each_array(state["lifetime"], _widen)),
            latest._replace(weight=_widen(latest.weight)),
            _widen(state["learned"]),
        )

    def _positive(self, order: Sequence[int]) -> int:
        """The second class, as is usual, unless the first is the rare one ("fraud", "ok")."""
        if len(order) != 2:
            return 0
        return order[0] if self.learned[order[0]] < _RARE_SHARE * self.learned.sum() else order[1]


def class_score(y: Array, predicted: Array, weights: Array) -> Figures:
    return {
        "accuracy": weighted_mean(predicted.argmax(axis=1) == y, weights),
        "log_loss": weighted_mean(_losses(y, predicted), weights),
    }


def _losses(y: Array, predicted: Array) -> Array:
    """−log of each true class's probability. A class newer than the prediction had none."""
    known = y < predicted.shape[1]
    given = predicted[np.arange(len(y)), y * known] * known
    return np.asarray(np.abs(np.log(np.maximum(given, _LEAST_PROBABILITY, dtype=np.float64))))


def _count(weight: float) -> int | float:
    return int(weight) if weight < 2**53 and weight == int(weight) else float(weight)


def _share(value: float | None) -> float | None:
    """Sums taken in different orders can differ in the last place."""
    return None if value is None else min(value, 1.0)


def _widen(values: Array) -> Array:
    return values.astype(np.float64)


def _each_array(state: State, convert: Callable[[Array], Array]) -> State:
    return {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in state.items()}
