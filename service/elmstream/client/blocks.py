"""Splitting rows held in Python into request bodies."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from elmstream.errors import ElmstreamError, InvalidInput
from elmstream.tables.formats.arrow.reader import Y_COLUMN
from elmstream.tables.formats.arrow.writer import to_arrow as to_arrow
from elmstream.tables.formats.arrow.writer import to_stream
from elmstream.tables.formats.body import ARROW, from_python
from elmstream.tables.roles import USUAL_TARGETS, checked_ids, find

# Well under the service's default limits on bytes and cells.
BLOCK_BYTES = 16 * 2**20


def encode(block: Any) -> tuple[bytes, str]:
    """Return a request's body and its content type."""
    return to_stream(block), ARROW


def split(table: Any, rows: int) -> Iterator[tuple[int, Any]]:
    """Yield the first row and the rows of each block of an Arrow table."""
    if rows < 1:
        raise InvalidInput("invalid_block_rows", "`block_rows` must be 1 or more.")
    rows = min(rows, max(1, BLOCK_BYTES * len(table) // max(table.nbytes, 1)))
    for start in range(0, len(table), rows):
        yield start, table.slice(start, rows)


def fingerprint(block: Any) -> str:
    """Hash a block's values, not its bytes: editing another block can change a column's type."""
    digest = hashlib.sha256(repr(block.column_names).encode())
    for column in block.columns:
        try:
            digest.update(column.cast(pa.float64()).fill_null(np.nan).to_numpy().tobytes())
        except pa.ArrowException:
            digest.update(repr(column.to_pylist()).encode())
    return digest.hexdigest()[:16]


def fractions_start_later(table: Any, target: str | None, first_rows: int) -> bool:
    """Whether some targets have fractions, but none in the first block.

    The service infers the task from the first block, and would take those targets for classes.
    """
    names = table.column_names
    places = [find(name, names) for name in (Y_COLUMN, target, *USUAL_TARGETS)]
    place = next((place for place in places if place is not None), None)
    if place is None or not pa.types.is_floating(table.schema.types[place]):
        return False
    values = table.column(place).to_numpy()
    fractions = np.isfinite(values) & (np.rint(values) != values)
    return bool(fractions.any() and not fractions[:first_rows].any())


def with_ids(block: Any, ids: list[Any]) -> bytes:
    """Encode a block as JSON, the only format that carries ids outside the columns."""
    table = from_python(block).table
    rows = list(zip(*(table.cells(place).by_row() for place in range(table.width)), strict=True))
    if table.names is None:
        return msgspec.json.encode({"X": rows, "ids": ids})
    if table.keys is None:
        return msgspec.json.encode({"X": rows, "columns": table.names, "ids": ids})
    records = [dict(zip(table.names, row, strict=True)) for row in rows]
    return msgspec.json.encode({"records": records, "ids": ids})


def as_list(values: Any) -> list[Any]:
    """Convert a list, array or series to a list of JSON values."""
    if not hasattr(values, "__len__"):
        values = list(values)
    cells = from_python(np.empty((len(values), 1)), values).y
    return cells.tolist() if isinstance(cells, np.ndarray) else list(cells or [])


def as_ids(ids: Any, rows: int | None = None) -> list[Any]:
    """Check ids and return them as JSON values. They keep their types, which the service echoes."""
    values = as_list(ids)
    checked_ids(values)  # refuses a bad one before any block is sent
    if rows not in (None, len(values)):
        detail = f"There are {len(values):,} ids for {rows:,} rows. Give one a row."
        raise InvalidInput("length_mismatch", detail)
    return values


@contextmanager
def offset_error_rows(start: int, note: str | None = None) -> Iterator[None]:
    """Add `start`, the block's first row in the caller's table, to the row that an error names."""
    try:
        yield
    except ElmstreamError as error:
        if not start:
            raise
        row, detail = error.row, error.detail
        if row is not None:
            detail = re.sub(
                rf"\b(row|record) {row}\b", rf"\1 {start + row}", detail, count=1, flags=re.I
            )
            row += start
        moved = type(error)(error.code, detail, row, error.column, **error.extensions)
        if note:
            moved.add_note(note)
        raise moved from None
