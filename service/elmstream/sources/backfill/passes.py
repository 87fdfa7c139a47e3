"""Internal. The workers' passes over the rows: they check them, count them and reduce them.

A task's rows may hold a new class or column, which takes the next index. So the tasks' results are
taken in order, and after one that changes the schema, the later tasks start again from the new one.
A task is always parsed from the schema before it, since its first rows may lack a later column.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from elmstream.config import ModelConfig
from elmstream.errors import Notice
from elmstream.learning.arrays import with_fields
from elmstream.learning.backfill.reducing import Reducer, count
from elmstream.learning.backfill.reduction import Counts, Reduction
from elmstream.learning.block import Block
from elmstream.learning.ensemble.totals import Totals
from elmstream.learning.features.statistics import TargetStatistics
from elmstream.learning.features.targets import Targets, refuse_absurd
from elmstream.learning.features.vocabulary import Vocabulary
from elmstream.model.backfill import check_columns, structure, with_values_of
from elmstream.model.batch import LabelledBatch
from elmstream.model.model import Model
from elmstream.sources.backfill.cluster import Cluster
from elmstream.sources.backfill.reading import Span, read
from elmstream.sources.files.source import ReadOptions
from elmstream.state import Array
from elmstream.tables.schema.schema import Roles, Schema
from elmstream.tables.table import DEFAULT_LIMITS, NO_LIMITS

_BLOCK_ROWS = 8_000
_NO_KEYS = np.zeros(0, np.uint64)

Task = Sequence[Span]


@dataclass
class Parser:
    """Turns files' rows into blocks as the service would. Its schema grows with them."""

    options: ReadOptions
    roles: Roles
    config: ModelConfig
    schema: Schema
    largest: Array | None
    warnings: tuple[Notice, ...] = ()

    def blocks(self, task: Task, like: Schema | None = None) -> Iterator[Block]:
        """The blocks have at least the fields and classes of `like`, which is a later schema."""
        # A target that is taken for classes by mistake must not grow without end.
        most = max(self.schema.outputs, DEFAULT_LIMITS.max_classes, len(self.config.classes or ()))
        limits = NO_LIMITS.model_copy(update={"max_classes": most})
        options = replace(self.options, warn=lambda detail: self._note([Notice(detail, detail)]))
        for source, table in read(task, options, _BLOCK_ROWS):
            with source.locating_errors(table):
                rows = self.schema.admit(source.body(table), self.roles, self.config, limits)
                check_columns(rows.schema)
                if rows.y.ndim == 2:
                    refuse_absurd(rows.y, rows.weights, self.largest)
                    self._note_sizes(np.abs(rows.y[rows.weights > 0]).max(axis=0, initial=0))
            self.schema = rows.schema
            self._note(rows.warnings)
            schema = max(rows.schema, like or rows.schema, key=_size)
            X = with_fields(rows.X, len(schema.categorical))
            yield LabelledBatch.of(schema, X, rows.y, rows.weights).block

    def followed_by(self, later: "Parser") -> "Parser":
        joined = replace(self, schema=with_values_of(later.schema, self.schema))
        joined._note(later.warnings)
        if later.largest is not None:
            joined._note_sizes(later.largest)
        return joined

    def _note_sizes(self, sizes: Array) -> None:
        self.largest = np.maximum(sizes, 0 if self.largest is None else self.largest)

    def _note(self, warnings: Sequence[Notice]) -> None:
        """Keep one of each kind."""
        kinds = {(each.code, each.column): each for each in (*warnings, *self.warnings)}
        self.warnings = tuple(kinds.values())


class Reduced(NamedTuple):
    parser: Parser
    counts: Counts
    reduction: Reduction


def check(
    cluster: Cluster, parser: Parser, tasks: Sequence[Task], done: Callable[[int], None]
) -> None:
    """Raise the first error that learning these rows in order would."""
    place = 0
    while place < len(tasks):
        start = structure(parser.schema)
        with closing(cluster.map([partial(_check, parser, t) for t in tasks[place:]])) as results:
            for after in results:
                done(sum(span.rows for span in tasks[place]))
                parser, place = parser.followed_by(after), place + 1
                if structure(parser.schema) != start:
                    break


def reduce(
    cluster: Cluster,
    parser: Parser,
    model: Model,
    tasks: Sequence[Task],
    done: Callable[[int], None],
) -> Reduced:
    """Each task is counted, and then reduced with the counts of all the rows before it."""
    sizes = [sum(span.rows for span in task) for task in tasks]
    reducer, counting = Reducer.of(model.learner, sum(sizes)), _Counting(parser, model)

    def reductions() -> Iterator[Callable[[], Reduction]]:
        first = 0
        for task, size, before in zip(tasks, sizes, counting.run(cluster, tasks), strict=True):
            yield partial(_reduce, task, *before, counting.parser.schema, reducer, first)
            first += size

    whole = None
    for part in cluster.map(reductions()):
        done(part.rows)
        if whole:
            whole.extend(part, reducer.half_life)
        whole = whole or part
    assert whole
    return Reduced(counting.parser, counting.new, whole)


class _Counting:
    """`new` are the counts of the tasks so far, and `_all` are those with the model's own."""

    def __init__(self, parser: Parser, model: Model) -> None:
        vocabulary, statistics, self._totals = model.learner.counts()
        predictor = model.learner.elm.predictor()
        assert predictor
        self.parser, self.new = parser, Counts(Vocabulary(), TargetStatistics())
        self._all, self._targets = Counts(vocabulary, statistics), predictor.targets
        self._layout = statistics.only(_NO_KEYS)

    def run(
        self, cluster: Cluster, tasks: Sequence[Task]
    ) -> Iterator[tuple[Parser, TargetStatistics]]:
        """Yield for each task the parser, and its values' statistics, as they were before it."""
        place, like = 0, self.parser.schema
        while place < len(tasks):
            start = structure(self.parser.schema)
            arguments = self.parser, like, self._all.vocabulary.ids, self._layout, self._targets
            work = [partial(_count, task, *arguments, self._totals) for task in tasks[place:]]
            with closing(cluster.map(work)) as results:
                for after, counts in results:
                    like = after.schema
                    if self._extend_layout(counts.vocabulary, like):
                        break  # this task too must be counted again
                    table = counts.statistics.table
                    before = self._all.statistics.only(table.distinct_keys() if table else _NO_KEYS)
                    parser, self.parser = self.parser, self.parser.followed_by(after)
                    self._all = self._all.followed_by(counts)
                    self.new, place = self.new.followed_by(counts), place + 1
                    yield parser, before
                    if structure(self.parser.schema) != start:
                        break

    def _extend_layout(self, vocabulary: Vocabulary, schema: Schema) -> bool:
        """Give statistics to any new ids, fields and classes. False if there are none."""
        ids = self._all.vocabulary.joined(vocabulary).ids
        if not (self.parser.config.target_statistics and len(ids)):
            return False
        like, old = LabelledBatch.empty(schema).block, self._layout
        self._layout = old.extended(like, ids)
        if self._layout is not old:
            known = self._all.vocabulary.joined(Vocabulary(ids=ids))
            self._all = Counts(known, self._all.statistics.extended(like, ids))
        return self._layout is not old


def _check(parser: Parser, task: Task) -> Parser:
    parser = replace(parser)
    for _ in parser.blocks(task):
        pass
    return parser


def _count(
    task: Task,
    parser: Parser,
    like: Schema,
    ids: Array,
    layout: TargetStatistics,
    targets: Targets,
    totals: Totals,
) -> tuple[Parser, Counts]:
    if not parser.config.is_ensemble:
        return _check(parser, task), Counts(Vocabulary(), TargetStatistics())
    parser = replace(parser)
    return parser, count(parser.blocks(task, like), ids, layout, targets, totals)


def _reduce(
    task: Task,
    parser: Parser,
    statistics: TargetStatistics,
    like: Schema,
    reducer: Reducer,
    first: int,
) -> Reduction:
    return reducer.reduce(replace(parser).blocks(task, like), first, statistics, like.outputs)


def _size(schema: Schema) -> tuple[int, int]:
    return len(schema.categorical), schema.outputs
