"""Internal. What a whole file shows and its first block may not: types, the task and the order."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from elmstream.cli.sources import Source, Table
from elmstream.cli.streams import lots
from elmstream.config import ModelConfig
from elmstream.errors import ElmstreamError
from elmstream.tables.schema import Labelled, Roles, Schema
from elmstream.tables.table import NO_LIMITS

SAMPLE_ROWS = 10_000
SAMPLE_BYTES = 2**22


class Survey:
    """A uniform sample of a file's rows, in the file's order."""

    def __init__(self, source: Source, config: ModelConfig, roles: Roles) -> None:
        self.rows = 0
        self._source, self._config, self._roles = source, config, roles
        self._held: list[Table] = []
        self._bytes = 0
        self._below = 2**64 - 1

    def add(self, rows: Table) -> None:
        drawn = lots(self.rows, len(rows))
        self.rows += len(rows)
        self._hold(rows.add_column(0, "", [drawn]))
        while sum(map(len, self._held)) > 2 * SAMPLE_ROWS or self._bytes > 2 * SAMPLE_BYTES:
            sample, self._held, self._bytes = pa.concat_tables(self._held), [], 0
            self._below //= 2
            self._hold(sample.combine_chunks())

    def _hold(self, rows: Table) -> None:
        if len(kept := rows.filter(rows.column(0).to_numpy() <= self._below)):
            self._held.append(kept)
            self._bytes += kept.nbytes

    def read(self) -> Labelled | None:
        """The sample as a new model would read it, which raises the errors that it would."""
        if not self._held:
            return None
        return self.admit(Schema.new(self._config), pa.concat_tables(self._held).remove_column(0))

    def admit(self, schema: Schema, rows: Table) -> Labelled:
        with self._source.blaming(rows):
            return schema.admit(self._source.body(rows), self._roles, self._config, NO_LIMITS)

    def corrections(self, whole: Schema, first_block: Table) -> dict[str, Any]:
        """The config that a new model needs, where its first block would mislead it."""
        first = Schema()
        with suppress(ElmstreamError):
            first = self.admit(Schema.new(self._config), first_block).schema
        seen = {column.name: column for column in first.columns}
        columns = {
            column.name: column.type
            for column in whole.columns
            if column.settled and not column.declared
            if column.name not in seen or seen[column.name].type != column.type
        }
        keys: dict[str, Any] = {"columns": {**self._config.columns, **columns}} if columns else {}
        return keys if first.task == whole.task else {**keys, "task": whole.task}


def is_sorted_by_target(sample: Labelled) -> bool:
    """Whether each class is in one run of rows, or the amounts only rise or only fall."""
    y = sample.y
    if y.ndim == 1:
        classes = len(np.unique(y))
        return 1 < classes <= len(y) // 10 and bool(np.count_nonzero(np.diff(y)) < classes)
    steps = np.diff(y[:, 0])
    return len(y) >= 20 and bool((steps > 0).any() != (steps < 0).any())
