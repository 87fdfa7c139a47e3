"""What every file format's reader provides."""

import re
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from typing import IO

from elmstream.config import ColumnType
from elmstream.errors import ElmstreamError, Unreadable
from elmstream.sources.files.partitions import Partition
from elmstream.sources.files.streams import Table
from elmstream.tables.formats.body import Body, read_body
from elmstream.tables.roles import column_names, find
from elmstream.tables.table import NO_LIMITS
from elmstream.tables.values.cells import Cell

_ABOUT_THE_ROWS = (400, 413, 422)


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. None leaves it to be detected."""

    encoding: str | None = None
    decimal: str | None = None
    header: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    columns: Sequence[str] = ()  # the model's inputs, which overrule guesses at a CSV's layout
    flush_seconds: float = 1.0  # the longest that a pipe's rows wait for a batch to fill
    warn: Callable[[str], object] = warnings.warn


class Source(ABC):
    """An open file. Its rows are Arrow tables, whose first column is each row's place in the file.

    `content_type`, `header` and `declared_types` are known once a row has been read.
    """

    unit: str  # what a place counts: "line", "record" or "row"
    needs_plain_file = False  # whether a pipe or gzip is first copied to a temporary file
    content_type: str
    header: bytes  # the columns' names, as hashed to recognise the file

    def __init__(
        self, partition: Partition, file: IO[bytes], rereadable: bool, options: ReadOptions
    ) -> None:
        self.partition = partition
        self.name = partition.name
        self.rereadable = rereadable
        self.options = options
        self.declared_types: Mapping[str, ColumnType] = {}
        self._file = file

    def batches(self, rows: int, keep_empty: bool = False) -> Iterator[Table]:
        """Read from the start, up to `rows` at a time.

        A CSV's rows of empty cells are left out, unless `keep_empty`, which predicting needs.
        """
        with naming_errors(self.name):
            if self.rereadable:
                self._file.seek(0)
            yield from self._batches(rows, keep_empty)

    @abstractmethod
    def _batches(self, rows: int, keep_empty: bool) -> Iterator[Table]: ...

    @abstractmethod
    def data(self, rows: Table) -> bytes:
        """The request body for these rows."""

    @abstractmethod
    def data_without(self, rows: Table, names: list[str]) -> bytes:
        """The request body for these rows, less some columns."""

    @abstractmethod
    def texts(self, rows: Table) -> list[bytes]:
        """Each row as text, without Hive keys. Stored keys hash these exact bytes."""

    def body(self, rows: Table) -> Body:
        """The rows as the service will read them."""
        return read_body(self.data(rows), self.content_type, NO_LIMITS)

    @contextmanager
    def locating_errors(self, rows: Table, files: Sequence[str] = ()) -> Iterator[None]:
        """Rewrite an error about these rows so that it names the file, and the place in it.

        `files` names each row's file, if they are not all from this one.
        """
        try:
            yield
        except ElmstreamError as error:
            if error.status not in _ABOUT_THE_ROWS:
                raise
            row = self._find_row(error, rows) if error.row is None else error.row
            if row is None or row >= len(rows):
                detail = f"{self.name}: {error.detail}"
                raise type(error)(error.code, detail, column=error.column) from None
            place = f"{self.unit} {rows.column(0)[row].as_py()}"
            said = rf"\b(row|record) {row}\b|\bline [\d,]+(?=, character)"
            detail, found = re.subn(said, place, error.detail, count=1, flags=re.I)
            name = files[row] if files else self.name
            detail = f"{name}: {detail if found else f'{place}: {detail}'}"
            raise type(error)(error.code, detail, column=error.column) from None

    def _find_row(self, error: ElmstreamError, rows: Table) -> int | None:
        """Which of the rows caused an error that names none."""
        return None


def column_cells(body: Body, name: str) -> list[Cell] | None:
    """A column as it was written, with a cell for each empty row too. None if it is absent."""
    if (position := find(name, column_names(body))) is None:
        return None
    cells = body.table.cells(position).by_row()
    for row in body.empty_rows:
        cells.insert(row, None)
    return cells


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Put the file's name in any error from reading it."""
    try:
        yield
    except (EOFError, zlib.error, BadGzipFile):
        raise Unreadable("bad_gzip", f"{name}: the gzip data is damaged or cut short.") from None
    except OSError as error:
        raise Unreadable("unreadable_file", f"{name}: {error.strerror or error}.") from None
    except ElmstreamError as error:
        raise type(error)(error.code, f"{name}: {error.detail}") from None
