"""Late labels: what is kept of a predicted row, and how it is learned once its label comes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from elmstream.errors import ElmstreamError
from elmstream.limits import Limits
from elmstream.models.jobs import Admitted, Learning
from elmstream.models.model import Model
from elmstream.models.view import Prediction
from elmstream.state import Array
from elmstream.tables.body import Body, from_records, to_records
from elmstream.tables.schema import Roles, Schema

# Served probabilities are kept for the likeliest classes, so that a row stays small.
KEPT_CLASSES = 32


class Kept(msgspec.Struct, array_like=True):
    """A row and its prediction. Classes go by `repr`, since a rollback can renumber them."""

    record: bytes
    values: list[float] | None = None
    classes: list[str] | None = None


def keep(body: Body, roles: Roles, prediction: Prediction | None) -> list[bytes]:
    rows = [Kept(record) for record in to_records(body, roles)]
    if prediction is not None:
        for row, values in zip(rows, prediction.values, strict=True):
            if prediction.classes is not None:
                likeliest = np.argsort(-values, kind="stable")[:KEPT_CLASSES]
                row.classes = [repr(prediction.classes[index]) for index in likeliest]
                values = values[likeliest]
            row.values = values.tolist()
    return [msgspec.msgpack.encode(row) for row in rows]


@dataclass(eq=False)
class LateLabels(Learning):
    ids: list[str]
    y: list[Any]
    weights: list[Any] | None

    @property
    def rows(self) -> int:
        return len(self.ids)

    @property
    def pending_ids(self) -> Sequence[str]:
        return self.ids

    def admit(
        self, model: Model, schema: Schema, pending: dict[str, bytes], limits: Limits
    ) -> Admitted:
        places: dict[str, int] = {}
        unknown = []
        for place, row_id in enumerate(self.ids):
            if row_id in pending and row_id not in places:
                places[row_id] = place
            else:
                unknown.append(row_id)
        if not places:
            return Admitted(None, [], extra={"unknown_ids": unknown})
        kept = [msgspec.msgpack.decode(pending[row_id], type=Kept) for row_id in places]
        rows = list(places.values())
        y = [self.y[row] for row in rows]
        weights = None if self.weights is None else [self.weights[row] for row in rows]
        try:
            body = from_records([row.record for row in kept], y, weights, limits)
            lesson, warnings = model.admit(body, self.roles, limits, schema)
        except ElmstreamError as error:
            if error.row is not None:  # it counts only the rows that were pending
                error.row = rows[error.row]
                error.detail = f"For the id {self.ids[error.row][:100]!r}: {error.detail}"
            raise
        lesson = replace(lesson, late=np.ones(len(kept), bool), served=_served(kept, lesson.schema))
        return Admitted(lesson, warnings, list(places), {"unknown_ids": unknown})


def _served(rows: list[Kept], schema: Schema) -> Array:
    """n×outputs, NaN for a row that got no prediction, or got it from another kind of model."""
    served = np.full((len(rows), schema.outputs), np.nan)
    places = {repr(label): place for place, label in enumerate(schema.classes)}
    for values, row in zip(served, rows, strict=True):
        if row.values is None or (row.classes is None) != (schema.task == "regression"):
            continue
        if row.classes is None:
            if len(row.values) == schema.outputs:
                values[:] = row.values
            continue
        values[:] = max(0.0, 1 - sum(row.values)) / max(1, schema.outputs - len(row.values))
        for label, probability in zip(row.classes, row.values, strict=True):
            if label in places:
                values[places[label]] = probability
    return served
