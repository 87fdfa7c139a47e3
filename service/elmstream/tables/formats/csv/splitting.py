"""The rows of a CSV, split by pyarrow into columns of text."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from elmstream.errors import InvalidInput, Unreadable
from elmstream.limits import Limits
from elmstream.state import Array
from elmstream.tables.formats.arrow.columns import flags
from elmstream.tables.formats.csv.dialect import (
    Dialect,
)
from elmstream.tables.formats.csv.records import (
    is_blank,
)
from elmstream.tables.table import check_size, no_rows

_BLOCK_BYTES = 2**24  # limits are checked after each; also the longest row
MOST_SKIPPED = 50_000  # lines of spaces, each of which costs a call into Python


def split_cells(data: bytes, dialect: Dialect, exact: bool, limits: Limits) -> tuple[Any, bool]:
    """Return the rows as one Arrow batch of text, and whether a blank line was skipped."""
    delimiter = dialect.delimiter
    quoted = b'"' in data
    skipped = 0
    ragged: list[tuple[int, int]] = []

    def on_ragged_row(row: Any) -> str:
        nonlocal skipped
        line = row.text.replace("\xa0", " ").encode()
        # A program counts on a prediction for each row of empty cells.
        blank = not line.strip(b" ") if exact else is_blank(line, delimiter)
        if blank and skipped < MOST_SKIPPED:
            skipped += 1
            return "skip"
        ragged.append((row.number - 1 - skipped, row.actual_columns))
        return "error"

    block_size = min(_BLOCK_BYTES, len(data) + 1)
    names = [str(position) for position in range(dialect.width)]
    batches, rows = [], 0
    try:
        for batch in pyarrow.csv.open_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=block_size),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=quoted, invalid_row_handler=on_ragged_row
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ):
            rows += batch.num_rows
            check_size(rows, dialect.least_width, limits)
            batches.append(batch)
    except pa.ArrowException:
        if not ragged:
            raise Unreadable(
                "bad_csv", "The CSV can't be split into rows. Check its quotes and line breaks."
            ) from None
        row, cells = ragged[0]
        raise InvalidInput(
            "ragged_rows",
            f"Row {row} has {cells:,} cell{'s' * (cells > 1)}, and the header {dialect.width:,}. "
            f"Give every row the same length, and put quotes around a cell with {delimiter!r} or "
            "a quote in it.",
            row,
        ) from None
    if dialect.width == 1:  # a line of spaces has the right width here, and is as blank as any
        batches = [_without(b, flags(pc.match_substring_regex(b[0], r"^[ \t]+$"))) for b in batches]
    if not any(batch.num_rows for batch in batches):
        raise no_rows("The CSV has only a header.")
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches), skipped > 0


def unpadded_quotes(data: bytes, delimiter: bytes) -> tuple[bytes, bool]:
    """Strip spaces before quoted cells, refuse an open quote, and say if a cell spans lines."""
    ends = re.escape(delimiter) + rb"\r\n"
    padding = b"" if delimiter == b" " else b" *+"
    # A run of ordinary cells is passed over in one match, which keeps this at C speed.
    ordinary = rb'(?:(?:"[^"\r\n]*+"|[^"%b]*+)[%b])++' % (ends, ends)
    unusual = rb'%b("(?:[^"]++|"")*+("?))([^%b]*+)' % (padding, ends)

    has_multiline = False

    def unpad(match: re.Match[bytes]) -> bytes:
        nonlocal has_multiline
        cell, closed, rest = match.groups()
        if cell is None:
            return match[0]
        is_multiline = b"\n" in cell or b"\r" in cell
        has_multiline |= is_multiline
        if not closed or (rest.strip() and is_multiline):
            row = len(re.findall(rb"[\r\n]+", re.sub(rb'"[^"]*"', b"_", data[: match.start()])))
            raise Unreadable(
                "bad_csv",
                f'Row {row} opens a quote that it never closes. Close it, or write "" for a quote '
                "inside a quoted cell.",
                row,
            )
        return cell + rest

    return re.sub(rb"%b|%b|[^%b]++" % (ordinary, unusual, ends), unpad, data), has_multiline


def drop_empty_rows(batch: Any, exact: bool) -> tuple[Any, tuple[int, ...]]:
    """Drop rows of bare delimiters, and return the places of those that are not mere padding."""
    empty = np.ones(batch.num_rows, bool)
    for column in batch.columns:
        empty &= ~flags(pc.match_substring_regex(column, r"[^\s\xa0]"))
        if not empty.any():
            return batch, ()
    if empty.all():
        return batch, ()
    last = len(empty) if exact else np.flatnonzero(~empty)[-1]
    return _without(batch, empty), tuple(np.flatnonzero(empty[:last]).tolist())


def _without(batch: Any, dropped: Array) -> Any:
    kept = pa.py_buffer(np.packbits(~dropped, bitorder="little"))
    return batch.filter(pa.Array.from_buffers(pa.bool_(), len(dropped), [None, kept]))
