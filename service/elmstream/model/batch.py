"""Rows that were checked and are ready to learn; also what the log holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from elmstream.learning.arrays import padded
from elmstream.learning.block import Block
from elmstream.state import Array, State, narrow
from elmstream.tables.schema.schema import Schema, Texts


@dataclass(frozen=True)
class LabelledBatch:
    """A block, and the model's schema once it is learned.

    Rows with late labels are flagged in `late`, and scored against the prediction that was
    `served` for them (n×outputs, NaN where there was none).
    """

    schema: Schema
    block: Block
    late: Array | None = None
    served: Array | None = None

    @classmethod
    def of(
        cls, schema: Schema, X: Array, y: Array, weights: Array, texts: Texts | None = None
    ) -> Self:
        columns = _first_fields(schema.field_columns)
        block = Block(
            X,
            y,
            weights,
            schema.categorical,
            schema.outputs,
            texts or {},
            schema.trend_fields,
            columns,
        )
        return cls(schema, block)

    @classmethod
    def empty(cls, schema: Schema) -> Self:
        y = np.zeros((0, schema.outputs)) if schema.task == "regression" else np.zeros(0, np.int64)
        texts: Texts = {field: [] for field in schema.text_fields}
        return cls.of(schema, np.zeros((0, len(schema.categorical))), y, np.zeros(0), texts)

    @property
    def rows(self) -> int:
        return len(self.block.y)

    def as_served(self, predicted: Array | None) -> Array | None:
        if self.late is None or self.served is None:
            return predicted
        return np.where(self.late[:, None], self.served, np.nan if predicted is None else predicted)

    def to_state(self, previous: Schema) -> State:
        texts = list(self.block.texts.items())
        return {
            "schema": None if self.schema is previous else self.schema.to_state(),
            "X": narrow(self.block.X),
            "y": self.block.y,
            "weights": narrow(self.block.weights),
            "late": self.late,
            "served": self.served,
            **({"texts": texts} if texts else {}),
        }

    @classmethod
    def from_state(cls, state: State, previous: Schema) -> Self:
        schema = previous if state["schema"] is None else Schema.from_state(state["schema"])
        X, weights = (np.asarray(state[name], np.float64) for name in ("X", "weights"))
        batch = cls.of(schema, X, state["y"], weights, dict(state.get("texts", ())))
        return replace(batch, late=state["late"], served=state["served"])


def join(batches: Sequence[LabelledBatch]) -> LabelledBatch:
    """Stack batches, of which a later one may have more fields or classes than an earlier."""
    if len(batches) == 1:
        return batches[0]
    schema = batches[-1].schema
    blocks = [batch.block for batch in batches]
    fields = len(schema.categorical)
    joined = LabelledBatch.of(
        schema,
        np.concatenate([padded(block.X, fields, np.nan) for block in blocks]),
        np.concatenate([block.y for block in blocks]),
        np.concatenate([block.weights for block in blocks]),
        {
            field: [text for b in blocks for text in b.texts.get(field) or [""] * len(b.y)]
            for field in schema.text_fields
        },
    )
    if all(batch.served is None for batch in batches):
        return joined
    late = np.repeat([one.served is not None for one in batches], [one.rows for one in batches])
    served = np.full((joined.rows, schema.outputs), np.nan)
    served[late] = np.concatenate(
        [padded(one.served, schema.outputs) for one in batches if one.served is not None]
    )
    return replace(joined, late=late, served=served)


@lru_cache(maxsize=64)
def _first_fields(field_columns: tuple[str, ...]) -> tuple[int, ...]:
    first: dict[str, int] = {}
    return tuple(first.setdefault(name, at) for at, name in enumerate(field_columns))
