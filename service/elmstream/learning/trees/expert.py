"""The trees as an expert: it archives each block, asks for fits, and adopts their trees."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.block import Block
from elmstream.learning.expert import Step
from elmstream.learning.rows import Rows
from elmstream.learning.trees.archive import Archive, as_float32, write_segment
from elmstream.learning.trees.fitting import FEWEST_ROWS, Fit
from elmstream.learning.trees.library import unavailable
from elmstream.learning.trees.predictor import TreesPredictor
from elmstream.learning.trees.request import FitRequest
from elmstream.state import State

_FIRST_FIT_ROWS = 500
# The next fit comes after this share of the rows since the last change, and no sooner than after
# the smaller share of the archive.
_GROWTH = 0.4
_LEAST_GROWTH = 0.1
# A fit of up to so many rows, and of rows × fields × trees a round, is as quick as the ELM's.
_INLINE_ROWS = 5_000
_INLINE_CELLS = 1_500_000
_MOST_CLASSES = 50
_MOST_OUTPUTS = 16


class _Shape(NamedTuple):
    """What the last block said of the fields and the target."""

    categorical: tuple[bool, ...] = ()
    columns: tuple[int, ...] = ()
    outputs: int = 0
    classes: bool = False


class TreesExpert:
    """When fits are asked for depends on the rows alone, never on when one was adopted.

    rows     the number of the next row.
    request  the newest request, until its fit is adopted.
    fit      the newest fit that was adopted.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.archive = Archive()
        self.rows = 0
        self.request: FitRequest | None = None
        self.fit = Fit(sequence=0, rows=0)
        self._shape = _Shape()
        self._requests = 0
        self._requested_at = 0
        self._due_at = _FIRST_FIT_ROWS

    def start_from(self, rows: Rows, count: int, like: Block) -> None:
        """Begin the archive with these, of the `count` rows that the model has learned."""
        self.archive = Archive(held=self.archive.held)
        self._archive(rows, like)
        self.rows = count

    def add_sample(self, rows: Rows, count: int, like: Block, wait: int) -> None:
        """Archive a sample of the rows up to number `count`. No fit is due for `wait` more."""
        if len(rows):
            self._archive(rows, like)
        self.archive.thin(self.config.archive_bytes, len(self._shape.columns))
        self._drop_unused_segments()
        self.rows, self._due_at = count, max(self._due_at, count + wait + 1)

    def keep_segments(self, stored: Collection[str]) -> bool:
        """Forget those that are not stored, and put off a fit that needs one. False if all are."""
        if not (gone := {name for name in self.segment_ids if name not in stored}):
            return False
        self.archive.segments = [each for each in self.archive.segments if each.id not in gone]
        if self.request and gone & set(self.request.segment_ids):
            self.request, self._requested_at, self._due_at = None, 0, self.rows
        return True

    def learn(self, block: Block, may_refit: bool) -> Step:
        self._archive(Rows.of(block, self.rows), block)
        self.rows += len(block)
        return Step(None)

    def predictor(self) -> TreesPredictor | None:
        return self.fit.predictor if self.fit.predictor and not unavailable() else None

    def is_due(self, more_rows: int = 0) -> bool:
        return self.is_overfull or self.rows + more_rows >= self._due_at

    @property
    def is_overfull(self) -> bool:
        return self.archive.is_full(self.config.archive_bytes, len(self._shape.columns))

    @property
    def is_small(self) -> bool:
        """Whether a fit is quick enough to run within a block. If so, no segment is made."""
        shape, rows = self._shape, self.archive.tail_rows
        trees = 1 if shape.classes and shape.outputs == 2 else shape.outputs
        cells = rows * len(shape.columns) * trees
        return not self.archive.segments and rows <= _INLINE_ROWS and cells <= _INLINE_CELLS

    @property
    def can_fit_new_rows(self) -> bool:
        return self.rows > self._requested_at and self.can_fit()

    def ask(self, rows_seen: int, excluded: tuple[int, ...], change_at: int) -> bool:
        """Make a request for all the rows so far, in place of any other. False if none can be."""
        archive, shape, config = self.archive, self._shape, self.config
        archive.thin(config.archive_bytes, len(shape.columns))
        since_change = min(self.rows - change_at, len(archive))
        wait = int(max(_GROWTH * since_change, _LEAST_GROWTH * len(archive)))
        self._due_at = max(self.rows + wait + 1, _FIRST_FIT_ROWS)
        possible = self.can_fit()
        self.request = None
        if possible:
            names = [segment.id for segment in archive.segments]
            if archive.tail:
                name, archive.held[name] = write_segment(Rows.joined(archive.tail))
                names.append(name)
            self._requests, self._requested_at = self._requests + 1, self.rows
            self.request = FitRequest(
                self._requests,
                rows_seen,
                tuple(names),
                shape.categorical,
                shape.columns,
                shape.outputs,
                excluded,
                change_at if config.half_life == "auto" else 0,
                config.fixed_half_life,
                config.seed,
            )
        self._drop_unused_segments()
        return possible

    def adopt(self, fit: Fit) -> bool:
        """Take the trees of any request that is newer than the one whose trees it has."""
        if not self.fit.sequence < fit.sequence <= self._requests:
            return False
        self.fit = replace(fit, numbers=None, predicted=None)
        if fit.sequence == self._requests:
            self.request = None
            self._drop_unused_segments()
        return True

    @property
    def segment_ids(self) -> tuple[str, ...]:
        names = [segment.id for segment in self.archive.segments]
        return tuple(dict.fromkeys([*names, *(self.request.segment_ids if self.request else ())]))

    def check(self, fields: int, outputs: int) -> None:
        """Raise ValueError unless a state from elsewhere, and its held segments, are in bounds."""
        names, request = [segment.id for segment in self.archive.segments], self.request
        asked = request.segment_ids if request else ()
        read = self.fit.predictor.inputs.fields if self.fit.predictor else np.zeros(0)
        shapes = [(len(each.categorical), each.outputs) for each in (self._shape, request) if each]
        if (
            len(set(names)) < len(names)
            or len(set(asked)) < len(asked)
            or len(asked) > len(names) + 1
            or not ((read >= 0) & (read < fields)).all()
            or any(width > fields or count > outputs for width, count in shapes)
            or not all(self.archive.matches(segment, fields) for segment in self.archive.segments)
        ):
            raise ValueError("its trees or their archive don't fit the model")

    def describe(self) -> State:
        """For the summary: the rows that the trees were fitted on, or why there are none."""
        if self.predictor():
            return {"rows": self.fit.rows}
        waiting = "The first fit is under way." if self.request else None
        problem = self._too_many() or (self._due_at > _FIRST_FIT_ROWS and unavailable())
        reason = problem or waiting or self.fit.reason
        return {"rows": 0, "reason": reason or f"The first fit comes at {_FIRST_FIT_ROWS} rows."}

    @property
    def nbytes(self) -> int:
        return self.archive.nbytes + (self.fit.predictor.nbytes if self.fit.predictor else 0)

    def to_state(self) -> State:
        return {
            "archive": self.archive.to_state(),
            "rows": self.rows,
            "request": self.request and self.request.to_state(),
            "fit": self.fit.to_state(),
            "categorical": self._shape.categorical,
            "columns": self._shape.columns,
            "outputs": self._shape.outputs,
            "classes": self._shape.classes,
            "requests": self._requests,
            "requested_at": self._requested_at,
            "due_at": self._due_at,
        }

    @classmethod
    def from_state(cls, state: State, config: ModelConfig) -> Self:
        expert = cls(config)
        expert.archive, expert.rows = Archive.from_state(state["archive"]), state["rows"]
        expert.request = state["request"] and FitRequest.from_state(state["request"])
        expert.fit = Fit.from_state(state["fit"])
        fields = tuple(state["categorical"]), tuple(state["columns"])
        expert._shape = _Shape(*fields, state["outputs"], state["classes"])
        expert._requests, expert._requested_at = state["requests"], state["requested_at"]
        expert._due_at = state["due_at"]
        return expert

    def _archive(self, rows: Rows, like: Block) -> None:
        self._shape = _Shape(like.categorical, like.columns, like.outputs, like.y.ndim == 1)
        if self._too_many():
            self.archive, self.request = Archive(held=self.archive.held), None
            self.archive.held.clear()
            self.fit = Fit(self._requests, rows=0)
        elif like.categorical:
            X = as_float32(rows.X, np.array(like.categorical))
            self.archive.add(Rows(X, rows.y.copy(), rows.weights.copy(), rows.numbers))
            if not self.is_small:
                self.archive.seal(self.config.archive_bytes)

    def can_fit(self) -> bool:
        return len(self.archive) >= FEWEST_ROWS and not (self._too_many() or unavailable())

    def _too_many(self) -> str | None:
        classes, outputs = self._shape.classes, self._shape.outputs
        what, most = ("classes", _MOST_CLASSES) if classes else ("outputs", _MOST_OUTPUTS)
        if outputs <= most:
            return None
        return f"Each of the {outputs:,} {what} would need its own trees, and the limit is {most}."

    def _drop_unused_segments(self) -> None:
        for name in self.archive.held.keys() - set(self.segment_ids):
            del self.archive.held[name]
