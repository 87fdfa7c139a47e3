"""Reducing blocks under a learner's hidden layer, which stays fixed. Any process can do it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from elmstream.learning.arrays import chunks
from elmstream.learning.backfill.reduction import Counts, Reduction
from elmstream.learning.block import Block
from elmstream.learning.elm.class_runs import ClassRuns
from elmstream.learning.elm.least_squares import RecursiveLeastSquares, weighted
from elmstream.learning.elm.predictor import ELMPredictor
from elmstream.learning.ensemble.learner import Learner
from elmstream.learning.ensemble.totals import Totals
from elmstream.learning.features.hashing import uniform
from elmstream.learning.features.statistics import TargetStatistics
from elmstream.learning.features.targets import Targets
from elmstream.learning.features.vocabulary import Vocabulary
from elmstream.learning.linear.expert import LinearPredictor
from elmstream.learning.rows import Rows
from elmstream.learning.trees.archive import as_float32, rows_worth_keeping
from elmstream.state import Array

# A row's target statistics count every row before its step, as when learning in order.
_STEP_ROWS = 1_000
# The linear expert learns in the merge, while other blocks wait. These keep that to a few seconds.
_LINEAR_ROWS, _LINEAR_CELLS = 2**17, 2**23


def linear_rows(learner: Learner, fields: int) -> int:
    """How many of the newest rows the linear expert learns. Its steps can't be added up."""
    linear = learner.others.get("linear")
    if not (linear and isinstance(predictor := linear.predictor(), LinearPredictor)):
        return 0
    return min(_LINEAR_ROWS, _LINEAR_CELLS // max(fields, predictor.features.width))


def count(
    blocks: Iterable[Block], ids: Array, layout: TargetStatistics, targets: Targets, totals: Totals
) -> Counts:
    """Count these rows alone. `layout` knows no values, and its totals centre the targets."""
    vocabulary, statistics, totals = Vocabulary(ids=ids), layout, replace(totals)
    for block in _with_weight(blocks):
        totals.add(block)
        vocabulary = vocabulary.added(block.X, block.categorical)
        y, weights = targets.fenced(block.y), totals.relative(block.weights)
        statistics = statistics.learned(block.X, y, weights)
    return Counts(vocabulary, replace(statistics, totals=statistics.totals - layout.totals))


@dataclass(frozen=True)
class Reducer:
    """What is needed of a learner to reduce any stretch of so many `rows`.

    The samples are to hold `memory_rows`, `archive_rows` and `newest_rows` of them all.
    """

    predictor: ELMPredictor
    half_life: float | None
    totals: Totals
    rows: int
    memory_rows: int
    archive_rows: int
    newest_rows: int

    @classmethod
    def of(cls, learner: Learner, rows: int) -> Self:
        predictor, memory, config = learner.elm.predictor(), learner.elm.memory, learner.config
        assert predictor
        fields = len(predictor.encoder.constants)
        archived = rows_worth_keeping(config.archive_bytes, fields) if learner.trees else 0
        # A sample's size varies by about its root, and the memory must get enough.
        remembered = memory.capacity + 8 * round(memory.capacity**0.5) if memory else 0
        newest = linear_rows(learner, fields)
        half_life, totals = config.fixed_half_life, learner.counts()[2]
        return cls(predictor, half_life, totals, rows, remembered, archived, newest)

    def reduce(
        self, blocks: Iterable[Block], first: int, statistics: TargetStatistics, outputs: int
    ) -> Reduction:
        """Reduce the rows from place `first` on. `statistics` are those of all before them."""
        p, runs = self.predictor, ClassRuns(np.zeros(outputs, np.int64))
        readout = RecursiveLeastSquares.empty(p.layer.width, outputs, ridge=0)
        slot_rows, largest = np.zeros(len(p.encoder.spare_slots), np.int64), np.zeros(outputs)
        totals = Totals(weights=np.zeros(outputs if p.targets.centre is None else 1))
        place, unused, memory, archive, newest = first, np.zeros(0, np.int64), [], [], []
        for step in _steps(blocks):
            places, place = place + np.flatnonzero(step.weights), place + len(step)
            if not len(raw := step[step.weights > 0]):
                continue
            block = statistics.block(raw)
            rows = Rows.of(block, totals.rows)
            totals.add(block)
            if raw.y.ndim == 1:
                runs.add(rows.y, outputs)
            else:
                largest = np.maximum(largest, np.abs(rows.y).max(axis=0))
            relative = self.totals.joined(totals).relative(rows.weights)
            statistics = statistics.learned(raw.X, p.targets.fenced(raw.y), relative)
            slot_rows += self._add(readout, rows)
            unused = np.union1d(unused, np.flatnonzero(p.encoder.unused(rows.X).any(axis=0)))
            memory.append(rows[uniform(places) < self.memory_rows / self.rows])
            rows = replace(rows, weights=relative)
            newest.append(rows[places >= self.rows - self.newest_rows])
            kept = rows[self._archived(places)]
            archive.append(replace(kept, X=as_float32(kept.X, np.array(block.categorical, bool))))
        sums = readout.A, readout.B, slot_rows, unused, runs.counts, largest
        return Reduction(place - first, *sums, totals, *map(_as_one, (memory, archive, newest)))

    def _add(self, readout: RecursiveLeastSquares, rows: Rows) -> Array:
        """Return how many of the rows have each spare slot on."""
        p, slots = self.predictor, self.predictor.encoder.spare_slots
        on = np.zeros(len(slots), np.int64)
        for some in map(rows.__getitem__, chunks(len(rows), p.encoder.width + p.layer.width)):
            Z, Y = p.encoder(some.X), p.targets.encode(some.y, readout.B.shape[1])
            readout.update(*weighted(p.layer(Z), Y, some.weights), self.half_life)
            on += (Z.take(slots, axis=1) > 0).sum(axis=0)
        return on

    def _archived(self, places: Array) -> Array:
        """As the archive thins itself: half is the newest rows, and half a sample of the rest."""
        half = self.archive_rows // 2
        older = self.rows - half
        return np.asarray((places >= older) | (uniform(places) * older < half))


def _with_weight(blocks: Iterable[Block]) -> Iterator[Block]:
    return (block[block.weights > 0] for block in blocks if block.weights.any())


def _steps(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from (block[at : at + _STEP_ROWS] for at in range(0, len(block), _STEP_ROWS))


def _as_one(pieces: list[Rows]) -> list[Rows]:
    return [Rows.joined(pieces)] if any(map(len, pieces)) else []
