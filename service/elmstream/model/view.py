"""The light, unchanging part of a model that predictions and summaries are served from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from elmstream.config import Label, ModelConfig
from elmstream.errors import Conflict, InvalidInput, Notice
from elmstream.learning.ensemble.predictor import EnsemblePredictor
from elmstream.learning.expert import Part, identity
from elmstream.learning.quality import Quality, Threshold, predicted_classes
from elmstream.model import decisions
from elmstream.model.categories import known_codes
from elmstream.state import Array, State, pack, unpack
from elmstream.tables.formats.body import Body
from elmstream.tables.schema.schema import Inputs, Roles, Schema

NO_ROLES = Roles()
_FEW_ROWS = 100


@dataclass(frozen=True)
class Status:
    """`positive` is the index of the class that is looked for, if there are two."""

    rows_seen: int
    hidden_units: int | None
    ridge: float | None
    warming_up: bool
    drift: bool
    reconstruction_error: float | None
    experts: dict[str, State] = field(default_factory=lambda: {"elm": {"weight": 1.0}})
    fitting: bool = False
    positive: int | None = None

    def to_state(self) -> State:
        """Format 1 as first released takes no more keys under "status", and ignores the rest."""
        status = {
            "rows_seen": self.rows_seen,
            "hidden_units": self.hidden_units,
            "ridge": self.ridge,
            "warming_up": self.warming_up,
            "drift": self.drift,
            "reconstruction_error": self.reconstruction_error,
        }
        return {
            "status": status,
            "experts": self.experts,
            "fitting": self.fitting,
            "positive": self.positive,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        keys = ("rows_seen", "hidden_units", "ridge", "warming_up", "drift", "reconstruction_error")
        later = [state[key] for key in ("experts", "fitting", "positive") if key in state]
        return cls(*(state["status"][key] for key in keys), *later)


@dataclass(frozen=True)
class Prediction:
    """`values` is n×classes probabilities in the order of `classes`, or n×s for regression."""

    values: Array
    classes: list[Label] | None
    intervals: tuple[Array, Array] | None
    warnings: list[Notice]
    threshold: Threshold | None = None
    explanations: list[dict[str, Any]] | None = None

    @property
    def labels(self) -> list[Label]:
        """The predicted classes."""
        classes = self.classes or []
        return [classes[i] for i in predicted_classes(self.values, self.threshold).tolist()]

    def describe(self) -> dict[str, Any]:
        reasons = {} if self.explanations is None else {"explanations": self.explanations}
        if self.classes is not None:
            return {
                "predictions": self.labels,
                "classes": self.classes,
                "probabilities": self.values.tolist(),
                **reasons,
            }
        outputs = 0 if self.values.shape[1] == 1 else slice(None)
        described = {"predictions": self.values[:, outputs].tolist()}
        if self.intervals is not None:
            described["intervals"] = np.stack(self.intervals, axis=-1)[:, outputs].tolist()
        return described | reasons


@dataclass(frozen=True)
class View:
    config: ModelConfig
    schema: Schema
    predictor: EnsemblePredictor | None
    quality: State
    status: Status

    @cached_property
    def classes(self) -> list[Label] | None:
        if self.schema.task != "classification":
            return None
        return [self.schema.classes[index] for index in self.schema.class_order]

    @cached_property
    def positive(self) -> int | None:
        """The index of the class that is looked for, if there are two."""
        if self.status.positive is not None or len(self.schema.classes) != 2:
            return self.status.positive
        return Quality.from_state(self.quality).positive_class(None, self.schema.class_order)

    @cached_property
    def _known_codes(self) -> dict[int, frozenset[float]]:
        if self.config.target_statistics or self.predictor is None:
            return known_codes(self.schema, self.status.rows_seen)
        return known_codes(self.schema, self.status.rows_seen, self.predictor.elm.encoder)

    def predict(
        self,
        body: Body,
        roles: Roles = NO_ROLES,
        interval: float | None = None,
        explain: int | None = None,
        check_work: Callable[[float], None] | None = None,
    ) -> Prediction:
        """`check_work` is told how many plain rows these cost as much as, and may refuse them."""
        inputs = self.read(body, roles, interval)
        if check_work and len(inputs.X) > _FEW_ROWS:
            check_work(self.trained.work(inputs.X, inputs.texts))
        return self.answer(inputs, self.trained.predict(inputs.X, inputs.texts), interval, explain)

    @cached_property
    def trained(self) -> EnsemblePredictor:
        """The predictor, or an error for the user if there is none yet."""
        if self.predictor is None:
            raise Conflict(
                "no_rows",
                "This model has learned no rows yet. Post a block of labelled rows first"
                + (", with a weight above 0." if self.status.rows_seen else "."),
            )
        return self.predictor

    def read(self, body: Body, roles: Roles, interval: float | None) -> Inputs:
        """Check a request for predictions, and return its rows."""
        if self.trained.classifies and interval is not None:
            raise InvalidInput(
                "interval_needs_regression",
                "This model classifies. Leave `interval` out, and read `probabilities`.",
            )
        return self.schema.inputs(body, roles, self.config, self._known_codes)

    def answer(
        self, inputs: Inputs, values: Array, interval: float | None, explain: int | None = None
    ) -> Prediction:
        """`values` are the predictor's for these rows."""
        (X, texts, warnings), reasons = inputs, None
        if explain is not None:
            reasons = decisions.explanations(
                self.trained, self.schema, (X, texts), values, self.positive, explain
            )
        if self.classes is not None:
            values = values.take(self.schema.class_order, 1)
            return Prediction(values, self.classes, None, warnings, self._threshold, reasons)
        intervals = None if interval is None else self.trained.intervals(values, interval, X, texts)
        return Prediction(values, None, intervals, warnings, None, reasons)

    def summary(self) -> dict[str, Any]:
        schema, status = self.schema, self.status
        quality = Quality.from_state(self.quality)
        report = quality.report(list(schema.classes), schema.class_order, self.positive)
        return {
            "rows_seen": status.rows_seen,
            "task": schema.task,
            "target": schema.target,
            "config": self.config.model_dump(),
            "columns": [{"name": column.name, "type": column.type} for column in schema.columns],
            "values": schema.values,
            **(
                {"outputs": schema.outputs}
                if schema.task == "regression"
                else {"classes": self.classes or []}
            ),
            **({} if self.positive is None else {"positive_class": schema.classes[self.positive]}),
            "hidden_units": status.hidden_units,
            "ridge": status.ridge,
            "warming_up": status.warming_up,
            "experts": {name: dict(expert) for name, expert in status.experts.items()},
            "fitting": status.fitting,
            "relevance": self.relevance(),
            "quality": {
                **report,
                "drift": status.drift,
                "reconstruction_error": status.reconstruction_error,
            },
        }

    def relevance(self) -> dict[str, float]:
        """Each input column's share; equal shares while nothing tells them apart."""
        if self.predictor is None:
            return {}
        totals = {column.name: 0.0 for column in self.schema.columns if column.type != "ignore"}
        owners = self.schema.field_columns
        for name, value in zip(owners, self.predictor.relevance(len(owners)), strict=True):
            if name in totals:
                totals[name] += float(value)
        whole = sum(totals.values())
        return {name: part / whole if whole else 1 / len(totals) for name, part in totals.items()}

    def revisions(self) -> dict[str, object]:
        """For each part, a value that changes whenever it does, within one copy of a model."""
        return {name: part.revision for name, part in self._parts.items()}

    def part(self, name: str) -> bytes:
        return pack(self._parts[name].state())

    def updated(self, parts: dict[str, bytes]) -> Self:
        """This view with the parts that have changed, among which "moving" always is."""
        states = {name: unpack(data) for name, data in parts.items()}
        config, schema, moving = self.config, self.schema, states["moving"]
        if setup := states.get("setup"):
            config = ModelConfig.from_state(setup["config"])
            schema = Schema.from_state(setup["schema"])
        predictor = None
        if moving["predictor"] is not None:
            predictor = EnsemblePredictor.load(moving, states, self.predictor)
        status = Status.from_state(moving)
        return type(self)(config, schema, predictor, moving["quality"], status)

    @cached_property
    def _threshold(self) -> Threshold | None:
        """For probabilities in the order of `classes`."""
        if self.config.threshold is None or self.positive is None:
            return None
        return Threshold(self.schema.class_order.index(self.positive), self.config.threshold)

    @cached_property
    def _parts(self) -> dict[str, Part]:
        """No part refers back to the view: a cycle would keep its arrays until a collection."""
        config, schema, predictor = self.config, self.schema, self.predictor
        rest = {"quality": self.quality, **self.status.to_state()}

        def setup_state() -> State:
            return {"config": config.to_state(), "schema": schema.to_state()}

        def moving_state() -> State:
            return (predictor.moving_state() if predictor else {"predictor": None}) | rest

        return {
            "setup": Part((identity(config), identity(schema)), setup_state),
            "fixed": Part(None, lambda: {"predictor": None}),
            **(predictor.parts() if predictor else {}),
            "moving": Part(object(), moving_state),
        }
