"""A backfill: rows reduced under a snapshot of a model, and merged into the model as it is now.

docs/backfill.md describes what is sent.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Self

import msgspec
import numpy as np

from elmstream.errors import Conflict, ElmstreamError, InvalidInput, Notice
from elmstream.learning.backfill.merging import merge
from elmstream.learning.backfill.reduction import Counts, Reduction
from elmstream.limits import Limits
from elmstream.model.batch import LabelledBatch
from elmstream.model.configuring import check_limits
from elmstream.model.model import Model
from elmstream.model.snapshot import check_usable
from elmstream.state import State, pack, split_arrays, unpack
from elmstream.tables.schema.checks import MOST_VALUES
from elmstream.tables.schema.column import Column
from elmstream.tables.schema.schema import Schema
from elmstream.tables.values.cells import category_code

FORMAT = 1
MOST_FILES = 20_000
_MOST_HEADER_BYTES = 2**24
_Key = Annotated[str, msgspec.Meta(min_length=1, max_length=255)]

_REFITTED = Notice(
    "layer_refitted",
    "The ELM was refitted while the workers ran, so it learns their rows from a sample, as every "
    "refit does. The trees and the target statistics are not affected.",
)


class Basis(msgspec.Struct, frozen=True):
    """What a reduction rests on: a model's epoch, and hashes of its inputs and its hidden layer."""

    epoch: str = msgspec.field(name="epoch")
    inputs: str = msgspec.field(name="inputs")
    layer: str = msgspec.field(name="layer")

    @classmethod
    def of(cls, model: Model) -> Self:
        config, predictor = model.config, model.learner.elm.predictor()
        inputs = {
            "schema": structure(model.schema),
            "statistics": model.learner.counts()[1].layout_state(),
            "config": [config.half_life, config.trees],
        }
        layer = replace(predictor, trained_slots=()).fixed_state() if predictor else {}
        return cls(next(reversed(model.lineage), ""), _digest(inputs), _digest(layer))


@dataclass(frozen=True)
class Backfill:
    """`schema` is the model's once it has these rows.

    keys   The idempotency keys that record them, one for each file.
    known  `digest_of_keys` of the keys that the model had for those files.
    """

    basis: Basis
    schema: Schema
    counts: Counts
    reduction: Reduction
    keys: list[str]
    known: str

    def pack(self) -> bytes:
        state = {
            "format": FORMAT,
            "basis": msgspec.to_builtins(self.basis),
            "schema": self.schema.to_state(),
            "counts": self.counts.to_state(),
            "reduction": self.reduction.to_state(),
            "keys": self.keys,
            "known": self.known,
        }
        return pack(state)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        with _refusing_damage():
            if struct.unpack_from("<Q", data)[0] > _MOST_HEADER_BYTES:
                raise ValueError("its header is too long")
            if (state := unpack(data))["format"] != FORMAT:
                raise ValueError(f"its format is not {FORMAT}")
            schema = Schema.from_state(state["schema"])
            fields, classes = len(schema.categorical), schema.task == "classification"
            counts = Counts.from_state(state["counts"], fields)
            fields = max(fields, len(counts.statistics.sources))
            reduction = Reduction.from_state(state["reduction"], fields, schema.outputs, classes)
            keys = msgspec.convert(state["keys"], list[_Key])
            if not (0 < len(keys) <= MOST_FILES and reduction.rows):
                raise ValueError(f"it needs rows, and 1 to {MOST_FILES:,} keys")
            basis = msgspec.convert(state["basis"], Basis)
            return cls(basis, schema, counts, reduction, keys, msgspec.convert(state["known"], str))

    def merged_into(self, model: Model, limits: Limits) -> tuple[Model, list[Notice]]:
        """Return a copy of the model, which is of the same epoch, that has learned the rows."""
        now = Basis.of(model)
        same_layer, is_auto = now.layer == self.basis.layer, model.config.algorithm == "auto"
        if now.inputs != self.basis.inputs or not (same_layer or is_auto):
            raise changed("the model's columns, classes or settings changed")
        check_can_backfill(model)
        merged = Model.from_state(unpack(pack(model.to_state())))
        with _refusing_damage(), np.errstate(over="raise", invalid="raise"):
            if not _extends(self.schema, model.schema):
                raise ValueError("its columns or classes are not the model's")
            merged.schema = with_values_of(self.schema, model.schema)
            check_limits(merged, limits)
            like = LabelledBatch.empty(merged.schema).block
            merge(merged.learner, self.counts, self.reduction, like, same_layer)
            merged.rows_seen += self.reduction.rows
            if merged.schema.task == "classification":  # the baseline needs no predictions
                weights = self.reduction.totals.weights
                merged.quality.update(np.arange(len(weights)), None, weights, len(weights))
            check_usable(merged)
        if is_auto:
            return merged, [] if same_layer else [_REFITTED]
        names = dict.fromkeys(merged.schema.field_columns[at] for at in self.reduction.unused)
        detail = "varied only after the warm-up, so it isn't used. Use a longer `warmup_rows`."
        return merged, [Notice("unused_column", f"Column {n!r} {detail}", n) for n in names]


def is_warming_up(model: Model) -> bool:
    elm = model.learner.elm
    return not elm.network or (elm.warming_up and model.config.algorithm != "auto")


def check_can_backfill(model: Model) -> None:
    check_columns(model.schema)
    if is_warming_up(model):
        raise Conflict(
            "warming_up",
            "The model has too few rows with weight to fix its hidden layer, which the workers "
            "need. Learn more rows in order first.",
        )


def check_columns(schema: Schema) -> None:
    if schema.text_fields:
        name = schema.field_columns[schema.text_fields[0]]
        raise InvalidInput(
            "text_needs_order",
            f"Column {name!r} is text, which Dask's workers can't reduce to sums. Learn these "
            "files without --dask, or leave the column out with --ignore.",
            column=name,
        )


def replaced() -> Conflict:
    return Conflict(
        "model_replaced",
        "The workers' rows were not merged, because the model was deleted, restored or rolled back "
        "while they ran. If it should still learn them, run the command again.",
    )


def changed(what: str) -> Conflict:
    detail = f"The workers' rows were not merged, because {what} while they ran."
    return Conflict("model_changed", detail)


def file_of_key(key: str) -> str:
    """The start that the keys of one file share: the command, the pass and its first row's hash."""
    return ":".join(key.split(":", 3)[:3])


def digest_of_keys(held: Iterable[str], new: Iterable[str]) -> str:
    """A hash of those `held` keys that are of the same files as the `new` ones."""
    files = set(map(file_of_key, new))
    return _digest({"keys": sorted({key for key in held if file_of_key(key) in files})})


def structure(schema: Schema) -> str:
    """A hash of all that decides how rows become fields and class indices."""
    columns = tuple(replace(c, values=None, sampled_codes=()) for c in schema.names.columns)
    names = replace(schema.names, columns=columns)
    return _digest(replace(schema, names=names, decimal_marks={}).to_state())


def with_values_of(schema: Schema, earlier: Schema) -> Schema:
    """Return the schema with the categories' values that an earlier form of it has seen too."""
    others = {(column.name, column.start, column.type): column for column in earlier.columns}
    columns = tuple(_joined(others.get((c.name, c.start, c.type), c), c) for c in schema.columns)
    marks = schema.decimal_marks | earlier.decimal_marks
    return replace(schema, names=replace(schema.names, columns=columns), decimal_marks=marks)


def _joined(earlier: Column, later: Column) -> Column:
    if earlier.values is None or later.values is None:
        return replace(later, values=None)
    known = earlier.value_codes
    new = [value for value in later.values if category_code(value, later.exact) not in known]
    values = (*earlier.values, *new)
    return replace(later, values=values if len(values) <= MOST_VALUES else None)


def _extends(schema: Schema, old: Schema) -> bool:
    fields, classes = len(old.categorical), len(old.classes)
    return (
        (schema.task, schema.targets.width) == (old.task, old.targets.width)
        and schema.classes[:classes] == old.classes
        and schema.categorical[:fields] == old.categorical
        and schema.field_columns[:fields] == old.field_columns
        and not schema.text_fields
    )


def _digest(state: State) -> str:
    tree, arrays = split_arrays(state)
    digest = hashlib.sha256(msgspec.json.encode(tree))
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:32]


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except ElmstreamError:
        raise
    except Exception as error:  # numpy and every from_state each fail in their own way
        raise InvalidInput(
            "invalid_backfill",
            f"This backfill can't be merged ({str(error)[:200]}). Make it with `elmstream learn "
            "--dask`, from the release that the service runs.",
        ) from error
