"""A whole model in memory: what it was told, what it has seen and what it has learned."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Self

from elmstream.config import ModelConfig
from elmstream.errors import InvalidInput, Notice, TooLarge
from elmstream.learning.ensemble.learner import Learner, NotFinite
from elmstream.learning.expert import Step
from elmstream.learning.quality import Quality, Threshold, block_scores
from elmstream.learning.trees import FitRequest
from elmstream.learning.trees.fitting import Fit, fit
from elmstream.limits import Limits
from elmstream.model import decisions
from elmstream.model.batch import LabelledBatch, join
from elmstream.model.view import Status, View
from elmstream.state import Array, State
from elmstream.tables.formats.body import Body
from elmstream.tables.schema.schema import Roles, Schema

_ROWS_TO_SETTLE = 1_000
_CLEAR_MAJORITY = 2 / 3


class ModelOverflow(InvalidInput):
    """A block overflowed the model in memory, which must be dropped and never committed."""


@dataclass(frozen=True)
class Outcome:
    """`batch` joins the blocks at the rows `starts`. Its rows were scored against `predicted`."""

    batch: LabelledBatch
    starts: list[int]
    predicted: Array | None
    refitted: bool
    warnings: list[Notice]
    threshold: Threshold | None = None

    def scores(self) -> list[dict[str, Any] | None]:
        """One for each block."""
        block = self.batch.block
        return block_scores(block.y, self.predicted, block.weights, self.threshold, self.starts)


@dataclass
class Model:
    config: ModelConfig
    schema: Schema
    learner: Learner
    quality: Quality = field(default_factory=Quality)
    rows_seen: int = 0
    drift: bool = False
    reconstruction_error: float | None = None
    # Travels with checkpoints and snapshots, and tells which stored blocks they hold.
    lineage: dict[str, int] = field(default_factory=dict)
    # Likewise, how far each source had been learned.
    positions: dict[str, str] = field(default_factory=dict)
    # The config keys that the user chose, as against the defaults that follow from them.
    declared: dict[str, Any] = field(default_factory=dict)
    # The class that a threshold applies to, once that must no longer change with the counts.
    settled_positive: int | None = None

    @classmethod
    def new(cls, config: ModelConfig) -> Self:
        return cls(config, Schema.new(config), Learner(config))

    @property
    def format(self) -> int:
        """The oldest stored format that can hold this model."""
        return max(self.config.format, self.schema.format, 2 if self.positions else 1)

    def admit(
        self, body: Body, roles: Roles, limits: Limits, schema: Schema | None = None
    ) -> tuple[LabelledBatch, list[Notice]]:
        """Check one block without changing anything. `schema` is that of a block still waiting."""
        rows = (schema or self.schema).admit(body, roles, self.config, limits)
        check_cells(body.rows, rows.schema, limits)
        batch = LabelledBatch.of(rows.schema, rows.X, rows.y, rows.weights, rows.texts)
        self.learner.check(batch.block)
        return batch, rows.warnings

    def learn(self, batches: Sequence[LabelledBatch], may_refit: bool = True) -> Outcome:
        """Score the batches, then learn them as one block."""
        batch = join(batches)
        block = batch.block
        try:
            step = self.learner.learn(block, may_refit)
        except NotFinite as error:
            raise ModelOverflow(
                "not_finite",
                "Learning this block would overflow the model, so it was not learned. "
                "Look for huge values or weights, or use a model with a `scale` other than none.",
            ) from error
        predicted, threshold = batch.as_served(step.predicted), self._threshold()
        self.quality.update(block.y, predicted, block.weights, block.outputs, threshold)
        self.schema = batch.schema
        self.rows_seen += batch.rows
        self.drift = step.drift
        self.reconstruction_error = step.reconstruction_error
        self._settle_positive()
        warnings = self._unused_columns(step) + self._smaller_memory(step)
        warnings += decisions.unusable_decisions(self.config, self.schema)
        starts = [0, *accumulate(one.rows for one in batches[:-1])]
        return Outcome(batch, starts, predicted, step.refitted, warnings, threshold)

    def adjust(self, config: ModelConfig, schema: Schema, declared: dict[str, Any]) -> None:
        """Take changed settings and added columns, keeping what was learned."""
        if config.positive_class != self.config.positive_class:
            self.settled_positive = None
        self.config, self.schema, self.declared = config, schema, declared
        like = LabelledBatch.empty(schema).block
        self.learner.reconfigure(config, like, schema.retired_fields)
        self._settle_positive()

    def refit_is_due(self, rows: int) -> bool:
        """Whether learning so many more rows is likely to refit an expert within the block."""
        return self.learner.refit_is_due(rows)

    @property
    def segment_ids(self) -> tuple[str, ...]:
        """The segments of the archive that this state refers to, and doesn't hold."""
        return self.learner.trees.segment_ids if self.learner.trees else ()

    @property
    def held_segments(self) -> dict[str, bytes]:
        """Those that this copy has in memory. Whoever stores them elsewhere may clear it."""
        return self.learner.trees.archive.held if self.learner.trees else {}

    @property
    def fit_request(self) -> FitRequest | None:
        """The fit that is due, which `trees.fit_trees` makes and `adopt` takes."""
        return self.learner.trees.request if self.learner.trees else None

    def keep_segments(self, stored: Collection[str]) -> None:
        """An earlier state may name segments that have been removed since."""
        self.learner.keep_segments(stored, LabelledBatch.empty(self.schema).block)

    def request_fit(self) -> bool:
        """Ask for trees on all the rows so far. False if that changed nothing."""
        trees = self.learner.trees
        return bool(trees and trees.can_fit_new_rows and self.learner.request_fit())

    def adopt(self, artifact: bytes) -> bool:
        """Take the trees of a fit of this model, unless it has newer ones."""
        return self.learner.adopt(Fit.unpack(artifact))

    def fit_due_trees(self) -> None:
        """Do a fitter's work in this process."""
        if request := self.fit_request:
            self.learner.adopt(fit(request, self.held_segments))

    def expert_weights(self) -> dict[str, float]:
        return {name: expert["weight"] for name, expert in self.learner.describe().items()}

    def recent_quality(self) -> dict[str, Any]:
        return self.quality.recent(self._positive())

    def view(self, with_quality: bool = True) -> View:
        """Without quality, it is quicker to make, and serves only to predict."""
        learner = self.learner
        status = Status(
            self.rows_seen,
            learner.elm.hidden_units,
            learner.elm.ridge,
            learner.elm.warming_up,
            self.drift,
            self.reconstruction_error,
            learner.describe(),
            self.fit_request is not None,
            self._positive(),
        )
        return View(
            self.config,
            self.schema,
            learner.predictor(),
            self.quality.to_state() if with_quality else {},
            status,
        )

    def arrays(self, names: Sequence[str]) -> dict[str, Array | None]:
        """The paper's matrices, with beta's columns in the order of `classes`."""
        if self.learner.predictor() is None:
            return dict.fromkeys(names)
        arrays = self.learner.elm.arrays()
        if self.schema.task == "classification":
            arrays["beta"] = arrays["beta"][:, self.schema.class_order]
        return {name: arrays[name].copy() for name in names}

    def to_state(self) -> State:
        return {
            "config": self.config.to_state(),
            "schema": self.schema.to_state(),
            "learner": self.learner.to_state(),
            "quality": self.quality.to_state(),
            "rows_seen": self.rows_seen,
            "drift": self.drift,
            "reconstruction_error": self.reconstruction_error,
            "lineage": self.lineage,
            "declared": self.declared,
            **({"positions": self.positions} if self.positions else {}),
            **({} if self.settled_positive is None else {"positive": self.settled_positive}),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        config = ModelConfig.from_state(state["config"])
        return cls(
            config=config,
            schema=Schema.from_state(state["schema"]),
            learner=Learner.from_state(state["learner"], config, state["rows_seen"]),
            quality=Quality.from_state(state["quality"]),
            rows_seen=state["rows_seen"],
            drift=state["drift"],
            reconstruction_error=state["reconstruction_error"],
            lineage=state["lineage"],
            positions=state.get("positions", {}),
            declared=state["declared"],
            settled_positive=state.get("positive"),
        )

    def _positive(self) -> int | None:
        if len(self.schema.classes) != 2:
            return None
        chosen = decisions.chosen_class(self.config, self.schema)
        chosen = self.settled_positive if chosen is None else chosen
        rarer = self.quality.positive_class(None, self.schema.class_order)
        return rarer if chosen is None else chosen

    def _settle_positive(self) -> None:
        """Of two even classes the rarer may change, which would turn a threshold around."""
        counts, held = self.quality.class_counts(), self.settled_positive
        if held is not None and counts[held] > _CLEAR_MAJORITY * counts.sum():
            self.settled_positive = None
        settled = self.config.threshold is not None and self.rows_seen >= _ROWS_TO_SETTLE
        self.settled_positive = self._positive() if settled else None

    def _threshold(self) -> Threshold | None:
        if self.config.threshold is None or (positive := self._positive()) is None:
            return None
        return Threshold(positive, self.config.threshold)

    def _smaller_memory(self, step: Step) -> list[Notice]:
        memory, wanted = self.learner.elm.memory, self.declared.get("memory_rows", 0)
        if not (step.refitted and memory and memory.capacity < wanted):
            return []
        detail = (
            f"`memory_rows` is {wanted:,}, but the ELM keeps {memory.capacity:,} rows of this "
            "width, to bound its memory. The trees have a larger archive: see `archive_bytes`."
        )
        return [Notice("memory_rows_lowered", detail)]

    def _unused_columns(self, step: Step) -> list[Notice]:
        names = dict.fromkeys(self.schema.field_columns[index] for index in step.unused_fields)
        detail = (
            f"{self.config.algorithm} fixed its inputs when its warm-up ended, before this column "
            "varied, so it can't use it. Use `auto`, or a longer `warmup_rows`."
        )
        return [Notice("unused_column", detail, name) for name in names]


def check_cells(rows: int, schema: Schema, limits: Limits) -> None:
    """Each row gets a probability for every class, and those take memory as cells do."""
    if rows * schema.outputs > limits.max_cells:
        raise TooLarge(
            "too_many_cells",
            f"{rows:,} rows of {schema.outputs:,} classes are more than {limits.max_cells:,} "
            "cells. Send fewer rows at a time, or raise ELMSTREAM_MAX_CELLS.",
        )
