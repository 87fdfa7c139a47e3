"""The blend that is served, as it stood after one block. Immutable, so any thread may use it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from elmstream.learning.arrays import chunks, padded
from elmstream.learning.block import NO_TEXTS, Texts, mean_characters, take_texts
from elmstream.learning.elm.predictor import ELMPredictor
from elmstream.learning.ensemble.background import MOST_ROWS, Background
from elmstream.learning.ensemble.blend import Blend, widened
from elmstream.learning.ensemble.members import OTHERS
from elmstream.learning.expert import Part, Predictor, identity
from elmstream.learning.features.statistics import TargetStatistics
from elmstream.learning.features.vocabulary import Vocabulary
from elmstream.learning.quality.intervals import Intervals
from elmstream.learning.trees import unavailable
from elmstream.learning.trees.predictor import TreesPredictor
from elmstream.state import Array, State

_CHARACTERS_A_ROW = 100


@dataclass(frozen=True)
class EnsemblePredictor:
    """It takes a block's own fields. With every default, it is the ELM alone.

    offsets     added to the log probabilities during a label shift.
    bounds      2×s: the least and the greatest value to predict.
    importance  for the first field of each column, what the blend loses without that column.
    conformal   gives the intervals, once there are rows for them. Few callers ever ask.
    """

    elm: ELMPredictor
    others: dict[str, Predictor] = field(default_factory=dict)
    blend: Blend = field(default_factory=Blend)
    statistics: TargetStatistics = field(default_factory=TargetStatistics)
    vocabulary: Vocabulary | None = None
    background: Background | None = None
    offsets: Array | None = None
    bounds: Array | None = None
    importance: Array | None = None
    conformal: Callable[[], Intervals | None] = lambda: None

    def predict(self, X: Array, texts: Texts = NO_TEXTS) -> Array:
        """Return n×s class probabilities or values for n×f fields."""
        return self.marginalised(self.predict_as_given(X, texts), X, texts)

    def predict_as_given(self, X: Array, texts: Texts) -> Array:
        """Each expert reads what it has never seen as best it can."""
        pieces = []
        for rows in chunks(len(X), 2 * X.shape[1] + 4 * self.outputs):
            F, some = self.statistics(X[rows]), take_texts(texts, rows)
            pieces.append(self.combine({name: p.predict(F, some) for name, p in self._needed}))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def combine(self, predictions: dict[str, Array]) -> Array:
        """From the experts' predictions to the one that is served."""
        if not self.classifies:
            values = self.blend(predictions, classes=False)
            return values if self.bounds is None else values.clip(*self.bounds)
        if len(predictions) > 1 and "elm" in predictions:
            predictions = {name: widened(p, predictions["elm"]) for name, p in predictions.items()}
        probabilities = self.blend(predictions, classes=True)
        if self.offsets is None:
            return probabilities
        odds = probabilities * np.exp(padded(self.offsets[None], probabilities.shape[1]))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def marginalised(self, predicted: Array, X: Array, texts: Texts) -> Array:
        """Redo the rows with unseen values, as the mean over the background's values there."""
        for rows, each, weights in self._over_background(X, texts):
            predicted[rows] = padded(weights @ each, predicted.shape[1])
        return predicted

    def unseen(self, X: Array) -> Array | None:
        """Flag the cells of X that nothing has been learned of. None if there are none."""
        if not (self.vocabulary and self.background):
            return None
        flags, known = self.vocabulary.unseen(X), self.background.known
        if not flags.any():
            return None
        flags = padded(flags[:, : len(known)] & known[: flags.shape[1]], X.shape[1])
        return flags if flags.any() else None

    def intervals(
        self, values: Array, level: float, X: Array, texts: Texts = NO_TEXTS
    ) -> tuple[Array, Array]:
        """Return the ends of the intervals that hold the truth with probability `level`.

        A row with unseen values is less certain, by as much as they could move its prediction.
        """
        low, high = (self.conformal() or self.elm.intervals)(values, level)
        for rows, each, weights in self._over_background(X, texts):
            centres = values[rows]
            extra = NormalDist().inv_cdf(min((1 + level) / 2, 0.9999)) * np.sqrt(
                weights @ (each - centres[:, None]) ** 2
            )
            low[rows] = centres - np.hypot(centres - low[rows], extra)
            high[rows] = centres + np.hypot(high[rows] - centres, extra)
        if self.bounds is None:
            return low, high
        return low.clip(*self.bounds), high.clip(*self.bounds)

    def work(self, X: Array, texts: Texts) -> float:
        """The cost of predicting these rows, as a number of whole rows with no text."""
        each = 1 + mean_characters(texts, len(X)) / _CHARACTERS_A_ROW
        unseen = self.unseen(X)
        repeats = 0 if unseen is None else np.count_nonzero(unseen.any(axis=1)) * MOST_ROWS
        return float(each * (len(X) + repeats))

    def relevance(self, fields: int) -> Array:
        """One value for each field. Until importance is measured, it is the ELM's own guess."""
        if self.importance is not None:
            return padded(self.importance[None], fields)[0, :fields]
        if not self.statistics.table:
            return self.elm.relevance(fields)
        sources = self.statistics.sources
        return np.bincount(sources, self.elm.relevance(len(sources)), fields)

    @property
    def classifies(self) -> bool:
        return self.elm.targets.centre is None

    @property
    def outputs(self) -> int:
        return self.elm.outputs

    @cached_property
    def tree_splits(self) -> float:
        """About how many splits a row passes, which is most of a large model's work."""
        trees = self.others.get("trees") if "trees" in self.blend.weights else None
        return trees.forest.cost if isinstance(trees, TreesPredictor) else 0.0

    @property
    def nbytes(self) -> int:
        others = sum(other.nbytes for other in self.others.values())
        return self.elm.nbytes + self.statistics.nbytes + others

    def in_double(self) -> Self:
        return replace(self, elm=self.elm.in_double())

    def moving_state(self) -> State:
        """The keys beside "predictor" are ones that the first release of format 1 ignores."""
        intervals = self.conformal()
        ensemble = {
            "others": {name: other.moving_state() for name, other in self.others.items()},
            "blend": self.blend.to_state(),
            "statistics": self.statistics.moving_state(),
            "offsets": self.offsets,
            "bounds": self.bounds,
            "importance": self.importance,
            "intervals": intervals and intervals.to_state(),
        }
        return {"predictor": self.elm.moving_state(), "ensemble": ensemble}

    def parts(self) -> dict[str, Part]:
        elm, statistics = self.elm.parts()["fixed"], self.statistics
        held = self.vocabulary, self.background, statistics.sources

        def fixed_state() -> State:
            inputs = {
                "vocabulary": self.vocabulary and self.vocabulary.to_state(),
                "background": self.background and self.background.to_state(),
                "layout": statistics.layout_state(),
            }
            return {**elm.state(), "inputs": inputs}

        parts = {"fixed": Part((elm.revision, *map(identity, held)), fixed_state)}
        for other in self.others.values():
            parts |= other.parts()
        return parts | (statistics.table.parts("statistics") if statistics.table else {})

    @classmethod
    def load(cls, moving: State, parts: Mapping[str, State], previous: Self | None) -> Self:
        """`parts` are those that have changed since `previous`."""
        known = previous or cls(ELMPredictor.load(moving["predictor"], parts, None))
        if previous:
            known = replace(known, elm=ELMPredictor.load(moving["predictor"], parts, previous.elm))
        layout = known.statistics.layout_state()
        if "fixed" in parts:
            inputs = parts["fixed"].get("inputs", {})
            vocabulary, background = inputs.get("vocabulary"), inputs.get("background")
            layout = inputs.get("layout", TargetStatistics().layout_state())
            known = replace(
                known,
                vocabulary=vocabulary and Vocabulary.from_state(vocabulary),
                background=background and Background.from_state(background),
            )
        if not (state := moving.get("ensemble")):
            return cls(known.elm, background=known.background)
        others = {
            name: OTHERS[name][1].load(own, parts, known.others.get(name))
            for name, own in state["others"].items()
        }
        intervals = state["intervals"] and Intervals.from_state(state["intervals"])
        return replace(
            known,
            others=others,
            blend=usable(Blend.from_state(state["blend"])),
            statistics=TargetStatistics.load(layout, state["statistics"], parts, known.statistics),
            offsets=state["offsets"],
            bounds=state["bounds"],
            importance=state["importance"],
            conformal=lambda: intervals,
        )

    def _over_background(self, X: Array, texts: Texts) -> Iterator[tuple[Array, Array, Array]]:
        """Rows with unseen values, n×k×s predictions with each background row's, and k weights."""
        unseen, background = self.unseen(X), self.background
        if unseen is None or background is None:
            return
        affected = np.flatnonzero(unseen.any(axis=1))
        others, k = background.rows(X.shape[1]), len(background.weights)
        for some in chunks(len(affected), k * (X.shape[1] + self.outputs)):
            rows = affected[some]
            filled = np.where(unseen[rows, None], others, X[rows, None]).reshape(-1, X.shape[1])
            each = self.predict_as_given(filled, take_texts(texts, rows.repeat(k)))
            yield rows, each.reshape(len(rows), k, -1), background.weights

    @cached_property
    def _needed(self) -> list[tuple[str, Predictor]]:
        """The experts that count, and the ELM if one of them lacks the newest classes."""
        experts: dict[str, Predictor] = {"elm": self.elm, **self.others}
        needed = {name: experts[name] for name in self.blend.weights}
        if any(expert.outputs < self.outputs for expert in needed.values()):
            needed["elm"] = self.elm
        return list(needed.items())


def usable(blend: Blend) -> Blend:
    """Another process may have fitted trees that this one can't run."""
    return Blend() if "trees" in blend.weights and unavailable() else blend
