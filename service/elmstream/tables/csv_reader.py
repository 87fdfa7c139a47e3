"""Internal. CSV and TSV bodies. pyarrow splits the cells; what they mean is decided later."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from elmstream.errors import InvalidInput, Notice, Unreadable, UnsupportedFormat
from elmstream.limits import Limits
from elmstream.state import Array
from elmstream.tables.arrow_columns import flags, floats, text_cells
from elmstream.tables.cells import trim
from elmstream.tables.dialect import Dialect, find_dialect
from elmstream.tables.numerals import Notation, proof_of, read_numeral
from elmstream.tables.table import Body, Table, check_size, clean_names, no_rows
from elmstream.tables.wording import listing

_MARKS = {None: None, "point": ".", ".": ".", "comma": ",", ",": ","}
_BLOCK_BYTES = 2**24  # limits are checked after each; also the longest row
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale|totalt)\s*:?", re.I)


def read_csv(data: bytes, options: Mapping[str, str], limits: Limits) -> Body:
    """Read UTF-8 `data`. `options` are the content type's parameters."""
    header = options.get("header")
    if header not in (None, "present", "absent") or options.get("decimal") not in _MARKS:
        raise UnsupportedFormat(
            "unsupported_parameter",
            "In Content-Type, header is present or absent, and decimal is point or comma.",
        )
    data = data.rstrip(b"\x1a")  # DOS's end-of-file mark
    dialect = find_dialect(data)
    if dialect is None:
        raise no_rows("Send a header and at least one row.")
    if header != "absent" and dialect.end >= len(data):
        raise _header_only(data)
    check_size(1, sum(map(bool, dialect.header)), limits)
    check_size(1, dialect.width // 2, limits)
    start = _first_cell(data) if header == "absent" else dialect.end
    batch = _split(data[start:], dialect, limits)
    batch, empty_rows = _drop_empty_rows(batch)
    columns = batch.columns
    names = None
    if header != "absent":
        if header is None:
            _check_has_header(dialect.header)
        names, columns = _named(dialect.header, columns)
    columns, warnings = _drop_totals(columns)
    check_size(len(columns[0]), len(columns), limits)
    mark = _MARKS[options.get("decimal")] or _find_mark(data, dialect.delimiter, columns)
    table = _table(names, columns, Notation(dialect.delimiter, mark))
    return Body(table, limits, warnings=warnings, empty_rows=empty_rows)


def _header_only(data: bytes) -> InvalidInput:
    if data.endswith((b"\n", b"\r")):
        return no_rows("The CSV has only a header.")
    return InvalidInput(
        "no_line_breaks",
        "The CSV is one line, so it has no rows. curl -d strips line breaks: "
        "use --data-binary @file.csv instead.",
    )


def _first_cell(data: bytes) -> int:
    sep_line = re.match(rb"(?i)sep=.[\r\n]+", data)
    return sep_line.end() if sep_line else 0


def _split(data: bytes, dialect: Dialect, limits: Limits) -> Any:
    """Return the rows as one Arrow batch of text."""
    delimiter = dialect.delimiter
    quoted = b'"' in data
    if quoted:
        data = _tidy_quotes(data, delimiter.encode())
    skipped = 0
    ragged: list[tuple[int, int]] = []

    def on_odd_row(row: Any) -> str:
        nonlocal skipped
        blank = not row.text.strip(f"{delimiter} \t\xa0\0") or row.text.startswith("```")
        if blank and skipped < limits.max_rows:
            skipped += 1
            return "skip"
        ragged.append((row.number - 1 - skipped, row.actual_columns))
        return "error"

    names = [str(position) for position in range(dialect.width)]
    batches, rows = [], 0
    try:
        for batch in pyarrow.csv.open_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=quoted, invalid_row_handler=on_odd_row
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ):
            rows += batch.num_rows
            check_size(rows, sum(map(bool, dialect.header)), limits)
            batches.append(batch)
    except pa.ArrowException:
        if not ragged:
            raise Unreadable(
                "bad_csv", "The CSV can't be split into rows. Check its quotes and line breaks."
            ) from None
        row, cells = ragged[0]
        raise InvalidInput(
            "ragged_rows",
            f"Row {row} has {cells:,} cells, and the header has {dialect.width:,}. Give every row "
            f"the same length, and put quotes around a cell that holds {delimiter!r}.",
            row,
        ) from None
    if not rows:
        raise no_rows("The CSV has only a header.")
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _tidy_quotes(data: bytes, delimiter: bytes) -> bytes:
    """Take the padding off quoted cells, and refuse a stray quote that would swallow rows."""
    ends = re.escape(delimiter) + rb"\r\n"
    padding = b"" if delimiter == b" " else b" *+"
    # A run of ordinary cells is passed over in one match, which keeps this at C speed.
    ordinary = rb'(?:(?:"[^"\r\n]*+"|[^"%b]*+)[%b])++' % (ends, ends)
    unusual = rb'%b("(?:[^"]++|"")*+("?))([^%b]*+)' % (padding, ends)

    def tidy(match: re.Match[bytes]) -> bytes:
        cell, closed, rest = match.groups()
        if cell is None:
            return match[0]
        if not closed or (rest.strip() and (b"\n" in cell or b"\r" in cell)):
            row = len(re.findall(rb"[\r\n]+", re.sub(rb'"[^"]*"', b"_", data[: match.start()])))
            raise Unreadable(
                "bad_csv",
                f'Row {row} opens a quote that it never closes. Close it, or write "" for a quote '
                "inside a quoted cell.",
                row,
            )
        return cell + rest

    return re.sub(rb"%b|%b|[^%b]++" % (ordinary, unusual, ends), tidy, data)


def _drop_empty_rows(batch: Any) -> tuple[Any, tuple[int, ...]]:
    """Drop rows of bare delimiters, and return the places of those above the last full row."""
    empty = np.ones(batch.num_rows, bool)
    for column in batch.columns:
        empty &= ~flags(pc.match_substring_regex(column, r"[^\s\xa0]"))
        if not empty.any():
            return batch, ()
    if empty.all():
        return batch, ()
    last = np.flatnonzero(~empty)[-1]
    kept = pa.py_buffer(np.packbits(~empty, bitorder="little"))
    mask = pa.Array.from_buffers(pa.bool_(), len(empty), [None, kept])
    return batch.filter(mask), tuple(np.flatnonzero(empty[:last]).tolist())


def _check_has_header(header: tuple[str, ...]) -> None:
    """Numbers can be names, as years, wavelengths and pandas' 0, 1, 2 are, but not just any."""
    numbers = [numeral.value for name in header if (numeral := read_numeral(name))]
    distinct = len(set(numbers)) == len(numbers)
    whole = all(number.is_integer() for number in numbers)
    series = len(numbers) > 4 and sorted(numbers) in (numbers, numbers[::-1])
    if not distinct or not (whole or series):
        raise InvalidInput(
            "no_header",
            f"The first row looks like data, not a header: {listing(header)}. Add a line of column "
            "names. If these are names, send Content-Type: text/csv; header=present.",
        )


def _named(header: tuple[str, ...], columns: list[Any]) -> tuple[tuple[str, ...], list[Any]]:
    """Drop a saved index, and the empty columns that trailing delimiters make."""
    first = 0
    while first < len(header) - 1 and _INDEX_NAME.fullmatch(header[first]):
        first += 1
    kept = [
        position
        for position in range(first, len(header))
        if header[position] or flags(pc.match_substring_regex(columns[position], r"\S")).any()
    ] or [first]
    return clean_names([header[i] for i in kept]), [columns[i] for i in kept]


def _drop_totals(columns: list[Any]) -> tuple[list[Any], tuple[Notice, ...]]:
    """Drop a last row that says "Total" and does hold the sum of a column."""
    rows = len(columns[0])
    if rows < 3 or not any(_TOTAL.fullmatch(trim(c[-1].as_py() or "")) for c in columns[:3]):
        return columns, ()
    for column in columns:
        *above, total = (read_numeral(trim(cell or "")) for cell in column.to_pylist())
        values = [numeral.value for numeral in above if numeral]
        if total and total.value and math.isclose(sum(values), total.value, rel_tol=1e-3):
            notice = Notice("totals_row", "The last row holds totals, so it was left out.")
            return [column.slice(0, rows - 1) for column in columns], (notice,)
    return columns, ()


def _find_mark(data: bytes, delimiter: str, columns: list[Any]) -> str | None:
    """Return the decimal mark that the table's cells agree on, where it could matter."""
    if delimiter == "," and not (b'"' in data and re.search(rb',\d{3} *"', data)):
        return None
    cells = pa.concat_arrays(columns)
    shown = [
        mark
        for mark in ".,"
        if (b"." in data or b"," in data)
        and flags(pc.match_substring_regex(cells, proof_of(mark))).any()
    ]
    return shown[0] if len(shown) == 1 else None


def _table(names: tuple[str, ...] | None, columns: list[Any], notation: Notation) -> Table:
    numbers = np.empty((len(columns), len(columns[0])))
    worded = set()
    for position, column in enumerate(columns):
        values = _plain_numbers(column, notation)
        numbers[position] = np.nan if values is None else values
        if values is None:
            worded.add(position)
    return Table(
        names,
        numbers.T,
        frozenset(worded),
        lambda position, name: text_cells(name, columns[position], notation),
        notation,
    )


def _plain_numbers(column: Any, notation: Notation) -> Array | None:
    """Convert a whole column at once, or return None if any cell needs a closer look."""
    first = column[0].as_py() or ""
    if first[:1].isalpha():
        return None
    if notation.delimiter != "," and notation.mark != ".":
        if flags(pc.match_substring(column, ".")).any():
            return None  # it may group thousands
        if notation.mark == ",":
            column = pc.replace_substring(column, ",", ".")
    if first != first.strip():
        column = pc.ascii_trim_whitespace(column)
    try:
        values = floats(column.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    finite = np.count_nonzero(np.isfinite(values))
    return values if finite == len(column) - column.null_count else None
