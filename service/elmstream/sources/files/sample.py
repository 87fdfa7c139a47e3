"""A sample of all the rows, from which a new model takes its column types and task."""

from collections import defaultdict
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from elmstream.config import ModelConfig
from elmstream.errors import ElmstreamError
from elmstream.sources.files.source import Source
from elmstream.sources.files.streams import Table, random_keys
from elmstream.state import Array
from elmstream.tables.roles import USUAL_TARGETS, find
from elmstream.tables.schema.schema import Labelled, Roles, Schema
from elmstream.tables.table import NO_LIMITS

SAMPLE_ROWS = 10_000
SAMPLE_BYTES = 2**21


class _Part(NamedTuple):
    source: Source
    keys: Array
    rows: Table


class Sample:
    """A uniform sample of rows, in their order. A row is in it while its random key is small."""

    def __init__(self, config: ModelConfig, roles: Roles) -> None:
        self.rows = 0
        self._config, self._roles = config, roles
        self._declared: dict[str, Any] = {}
        self._parts: list[_Part] = []
        self._held_rows = self._held_bytes = 0
        self._greatest_key = 2**64 - 1

    def add(self, source: Source, rows: Table) -> None:
        if not self.rows:
            self._declared = _declared_config(source, self._config, self._roles)
            self._config = ModelConfig(**self._config.model_dump() | self._declared)
        self._hold(_Part(source, random_keys(self.rows, len(rows)), rows))
        self.rows += len(rows)
        while self._held_rows > 2 * SAMPLE_ROWS or self._held_bytes > 2 * SAMPLE_BYTES:
            parts, self._parts, self._held_rows, self._held_bytes = self._parts, [], 0, 0
            self._greatest_key //= 2
            for own, group in groupby(parts, lambda part: part.source):
                _, keys, tables = zip(*group, strict=True)
                self._hold(_Part(own, np.hstack(keys), pa.concat_tables(tables).combine_chunks()))

    def _hold(self, part: _Part) -> None:
        if (kept := part.keys <= self._greatest_key).any():
            self._parts.append(_Part(part.source, part.keys[kept], rows := part.rows.filter(kept)))
            self._held_rows += len(rows)
            self._held_bytes += rows.nbytes

    def read(self) -> Labelled | None:
        """The sample as a new model would read it, which raises the errors that it would.

        One body has one header and format. Where files differ, those with the most rows are read.
        """
        # A CSV of whole numbers names no decimal mark, and goes with those that name one.
        kinds = sorted({part.source.content_type for part in self._parts})
        joined = {kind: max(k for k in kinds if k.startswith(kind)) for kind in kinds}
        layouts = defaultdict(list)
        for part in self._parts:
            layouts[joined[part.source.content_type], part.source.data(part.rows[:0])].append(part)
        if not layouts:
            return None
        parts = max(layouts.values(), key=lambda parts: sum(len(part.rows) for part in parts))
        source = max((part.source for part in parts), key=lambda source: source.content_type)
        rows = pa.concat_tables(part.rows for part in parts)
        with source.locating_errors(rows, [p.source.name for p in parts for _ in p.keys]):
            return self._admit(Schema.new(self._config), source, rows)

    def admit(self, schema: Schema, source: Source, rows: Table) -> Labelled:
        with source.locating_errors(rows):
            return self._admit(schema, source, rows)

    def _admit(self, schema: Schema, source: Source, rows: Table) -> Labelled:
        return schema.admit(source.body(rows), self._roles, self._config, NO_LIMITS)

    def new_config(self, whole: Labelled | None, source: Source, block: Table) -> dict[str, Any]:
        """The config that a new model needs before its first block.

        It holds what the file declares, and what the `whole` sample shows and `block` doesn't.
        """
        keys = dict(self._declared)
        if whole is None or len(block) >= self.rows:
            return keys
        first = Schema()
        with suppress(ElmstreamError):
            first = self._admit(Schema.new(self._config), source, block).schema
        seen = {column.name: column.declaration for column in first.columns}
        columns = {
            column.name: column.declaration
            for column in whole.schema.columns
            if column.settled and not column.declared
            if seen.get(column.name) != column.declaration
        }
        if columns:
            # If every column is declared, the model takes their order from here.
            declared = self._config.model_dump()["columns"] | columns
            in_order = {
                c.name: declared[c.name] for c in whole.schema.columns if c.name in declared
            }
            keys["columns"] = in_order | declared
        return keys if first.task == (task := whole.schema.task) else {**keys, "task": task}


def _declared_config(source: Source, config: ModelConfig, roles: Roles) -> dict[str, Any]:
    """The categories and the task that a file declares, where the user has declared nothing."""
    types, keys = source.declared_types, dict[str, Any]()
    names = list(types)
    targets = [roles.target or config.target] if roles.target or config.target else USUAL_TARGETS
    target = next((names[at] for name in targets if (at := find(name, names)) is not None), None)
    if target and not (roles.task or config.task):
        keys["task"] = "regression" if types[target] == "number" else "classification"
    taken = {find(name, names) for name in (target, roles.weight, roles.id, *config.columns)}
    categories = [n for at, n in enumerate(names) if types[n] == "category" and at not in taken]
    if categories:
        keys["columns"] = config.model_dump()["columns"] | dict.fromkeys(categories, "category")
    return keys
