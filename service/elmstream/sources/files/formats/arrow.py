"""Parquet and Arrow IPC, whose rows are posted as Arrow."""

import io
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from elmstream.errors import Unreadable
from elmstream.sources.files.flushing import timed_batches
from elmstream.sources.files.formats.columns import keys_to_add, places_left
from elmstream.sources.files.source import Source
from elmstream.sources.files.streams import BLOCK_BYTES, Stream, Table
from elmstream.tables.formats.arrow.writer import to_stream
from elmstream.tables.formats.body import ARROW
from elmstream.tables.table import no_rows

_CSV_ROW = re.compile(rb'((?:[^"\n]++|"[^"]*+")*+)\n')
_VIEWS = ((pa.string_view(), pa.large_string()), (pa.binary_view(), pa.large_binary()))


class ArrowSource(Source):
    """Its tables have the row's number, then the file's columns, then any Hive keys."""

    unit = "row"
    content_type = ARROW
    format_name: str
    _first_row = 1

    @abstractmethod
    def _tables(self, rows: int) -> Iterator[Table]:
        """The file's rows, in tables of any size."""

    def _batches(self, rows: int, keep_empty: bool) -> Iterator[Table]:
        done = 0
        try:
            for table in self._tables(rows):
                names = table.column_names
                self.header, self._width = repr(names).encode(), len(names)
                keys = keys_to_add(self.partition.keys, names)
                for start in range(0, len(table), step := _most_rows(rows, len(names))):
                    part = table.slice(start, step)
                    numbers = np.arange(len(part)) + self._first_row + done
                    added = [pa.repeat(pa.scalar(v, pa.string()), len(part)) for v in keys.values()]
                    columns = [numbers, *map(_plain, part.columns), *added]
                    yield pa.table(columns, ["", *names, *keys])
                    done += len(part)
        except pa.ArrowException as error:
            detail = f"can't read this {self.format_name}: {error}"
            raise Unreadable(f"bad_{self.format_name.lower()}", detail) from None
        if not done:
            raise no_rows()

    def data(self, rows: Table) -> bytes:
        return to_stream(rows.remove_column(0))

    def data_without(self, rows: Table, names: list[str]) -> bytes:
        return self.data(rows.select(places_left(rows.column_names, names)))

    def texts(self, rows: Table) -> list[bytes]:
        own, sink = rows.select(range(1, 1 + self._width)), io.BytesIO()
        table = pa.table([_printable(column) for column in own.columns], own.column_names)
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
        return _CSV_ROW.findall(sink.getvalue())


class ParquetSource(ArrowSource):
    format_name = "Parquet"
    needs_plain_file = True

    def _tables(self, rows: int) -> Iterator[Table]:
        # Buffered, so that a row group needn't fit in memory.
        file = pyarrow.parquet.ParquetFile(self._file, buffer_size=2**14, pre_buffer=False)
        group, metadata = self.partition.row_group, file.metadata
        self._first_row = 1 + sum(metadata.row_group(i).num_rows for i in range(group or 0))
        groups = None if group is None else [group]
        if metadata.num_rows:
            batches = file.iter_batches(_most_rows(rows, len(file.schema)), groups, None, False)
            yield from (pa.Table.from_batches([batch]) for batch in batches)


class IpcFileSource(ArrowSource):
    format_name = "Arrow"
    needs_plain_file = True

    def _tables(self, rows: int) -> Iterator[Table]:
        file = pa.ipc.open_file(self._file)
        return Stream(_checked(map(file.get_batch, range(file.num_record_batches)))).blocks(rows)


class IpcStreamSource(ArrowSource):
    format_name = "Arrow"

    def _tables(self, rows: int) -> Iterator[Table]:
        tables = _checked(pa.ipc.open_stream(self._file))
        if self.rereadable:
            return Stream(tables).blocks(rows)
        seconds = self.options.flush_seconds
        batches = timed_batches(tables, lambda t: (len(t), t.nbytes), rows, seconds, read_ahead=1)
        return map(pa.concat_tables, batches)


def _checked(batches: Iterable[Any]) -> Iterator[Table]:
    for batch in batches:
        batch.validate(full=True)  # pyarrow trusts an IPC file's offsets
        yield pa.Table.from_batches([batch])


def _most_rows(rows: int, width: int) -> int:
    return min(rows, max(1, BLOCK_BYTES // (8 * max(width, 1))))


def _plain(column: Any) -> Any:
    """Give a column a type whose rows can be picked and joined freely."""
    if pa.types.is_dictionary(column.type):
        return pa.chunked_array([_plain(c.dictionary).take(c.indices) for c in column.chunks])
    return next((column.cast(to) for view, to in _VIEWS if column.type == view), column)


def _printable(column: Any) -> Any:
    kind, types = column.type, pa.types
    if types.is_integer(kind) or types.is_floating(kind) or types.is_string(kind):
        return column
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:
        return pa.array(map(repr, column.to_pylist()), pa.large_string())
