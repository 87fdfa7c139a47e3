"""CSV and TSV bodies. pyarrow splits the cells; what they mean is decided later."""

import itertools
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pyarrow.compute as pc

from elmstream.errors import InvalidInput, UnsupportedFormat
from elmstream.limits import Limits
from elmstream.tables.formats.arrow.columns import flags
from elmstream.tables.formats.csv.delimiter import DELIMITERS
from elmstream.tables.formats.csv.dialect import (
    Dialect,
    check_header,
    find_dialect,
    line_of,
)
from elmstream.tables.formats.csv.numbers import find_mark, table_of_text
from elmstream.tables.formats.csv.records import (
    Row,
    is_blank,
    numbered_lines,
    records,
    repeatable_header,
    with_quotes_checked,
    without_empty,
    without_repeats,
)
from elmstream.tables.formats.csv.report import Report
from elmstream.tables.formats.csv.sample import single_spaced
from elmstream.tables.formats.csv.splitting import (
    MOST_SKIPPED,
    drop_empty_rows,
    split_cells,
    unpadded_quotes,
)
from elmstream.tables.formats.csv.totals import ends_with_totals
from elmstream.tables.formats.scanning import unquoted
from elmstream.tables.table import Body, check_size, clean_names, no_rows, past_limit
from elmstream.tables.values.numerals import Notation

_PARAMETERS = {
    "header": ("present", "absent"),
    "decimal": ("point", "comma"),
    "delimiter": tuple(DELIMITERS),
    "columns": ("all", "some"),
    "quotes": ("checked", "trusted"),
}
_MARKS = {"point": ".", "comma": ","}
_LINES_PER_ROW = 8  # on average, where a body is gone through line by line
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|")
_SPLIT_HEADER = re.compile(rb"[^\r\n,;|]*+[,;|]")  # a CSV that was sent as TSV
_BLANK_LINE = re.compile(rb"(?:\A|\n|\r(?!\n))[ \t]*[\r\n]")


def read_csv(
    data: bytes,
    options: Mapping[str, str],
    limits: Limits,
    tabs: bool = False,
    known: Collection[str] | None = (),
) -> Body:
    """Read UTF-8 `data`. `options` are the content type's parameters, and `tabs` means TSV."""
    for key, choices in _PARAMETERS.items():
        if options.get(key, choices[0]) not in choices:
            raise UnsupportedFormat(
                "unsupported_parameter", f"In Content-Type, {key} is one of: {', '.join(choices)}."
            )
    header = options.get("header")
    data = data.rstrip(b"\x1a")  # DOS's end-of-file mark
    delimiter = DELIMITERS.get(options.get("delimiter", ""))
    if tabs and delimiter is None and (b"\t" in data or not _SPLIT_HEADER.match(data)):
        delimiter = "\t"
    # A sender who spells out the layout is a program, whose last rows are neither padding nor sums.
    exact = header is not None and "delimiter" in options
    dialect = find_dialect(data, delimiter, header, known, exact)
    if dialect is None:
        raise no_rows("Send a header and at least one row.")
    if dialect.aligned:
        check_size(data.count(b"\n") // _LINES_PER_ROW, dialect.least_width, limits)
        data = single_spaced(data)
    rows = data[dialect.end :]
    if not rows.lstrip(b"\r\n"):
        raise _header_only(data)
    _check_size(rows, dialect, limits)
    check_header(dialect)
    report = Report()
    report.add("skipped_lines", dialect.skipped)
    batch, skipped = split_cells(
        _checked_rows(data, rows, dialect, options, limits, report), dialect, exact, limits
    )
    # In a single column, pandas writes a missing value as "", which is no padding either.
    full, empty_rows = drop_empty_rows(batch, exact or dialect.width == 1)
    empty = Report()
    if skipped or len(full) < len(batch) or (dialect.width == 1 and _BLANK_LINE.search(rows)):
        _report_empty(_records(data, dialect, limits), dialect, exact, report, empty)
    names, columns = None, full.columns
    if header != "absent":
        names, columns = _named_columns(dialect.header, columns)
    if not exact and ends_with_totals(columns):
        columns = [column.slice(0, len(column) - 1) for column in columns]
        filled = without_empty(_records(data, dialect, limits), dialect, False, Report())
        report.add("totals_row", deque(filled, 1)[0][:1])
    check_size(len(columns[0]), len(columns), limits)
    if "decimal" in options:
        notation = Notation(dialect.delimiter, _MARKS[options["decimal"]], declared=True)
    else:
        notation = Notation(dialect.delimiter, find_mark(data, dialect.delimiter, columns))
    table = table_of_text(names, columns, notation)
    if options.get("columns") == "some":  # as records, which may leave columns out
        table.keys = lambda: itertools.repeat(range(table.width), table.rows)
    warnings = (*dialect.warnings, *report.notices())
    return Body(
        table, limits, warnings=warnings, empty_rows=empty_rows, empty_row_warnings=empty.notices()
    )


def _check_size(rows: bytes, dialect: Dialect, limits: Limits) -> None:
    """Refuse too many rows by counting delimiters, which takes a fraction of parsing's time."""
    width = dialect.least_width or 1
    check_size(1, width, limits)
    most = min(limits.max_rows, limits.max_cells // width)
    if len(rows) <= most * dialect.width or line_of(rows, len(rows)) <= most:
        return
    if dialect.width > 1:
        count = sum(map(len, unquoted(rows, dialect.delimiter.encode()))) // (dialect.width - 1)
    else:
        blank = sum(map(rows.count, (b"\n\n", b"\n\r", b"\n ", b"\n\t")))
        count = sum(map(len, unquoted(rows, b"\n"))) - 2 * blank - 1
    check_size(count, width, limits)


def _records(data: bytes, dialect: Dialect, limits: Limits) -> Iterator[Row]:
    """Go through the rows in Python, which only a body with something to report needs."""
    if line_of(data, len(data)) > _LINES_PER_ROW * max(limits.max_rows, MOST_SKIPPED):
        raise past_limit("rows", limits.max_rows, "Send them in smaller blocks")
    lines = numbered_lines(data[dialect.end :], line_of(data, dialect.end))
    return records(lines, dialect.delimiter)


def _checked_rows(
    data: bytes,
    rows: bytes,
    dialect: Dialect,
    options: Mapping[str, str],
    limits: Limits,
    report: Report,
) -> bytes:
    """Return the rows with their quotes checked, and without copies of the header."""
    head, delimiter = data[dialect.start : dialect.end], dialect.delimiter.encode()
    rows, has_multiline = unpadded_quotes(rows, delimiter) if b'"' in rows else (rows, False)
    if has_multiline and options.get("quotes") != "trusted":
        deque(with_quotes_checked(_records(data, dialect, limits), head, dialect, report), 0)
    repeat = None if "header" in options else repeatable_header(head, dialect)
    if repeat and repeat in rows:
        kept = without_repeats(_records(data, dialect, limits), repeat, report)
        return unpadded_quotes(b"".join(text for _, text in kept), delimiter)[0]
    return rows


def _report_empty(
    rows: Iterator[Row], dialect: Dialect, exact: bool, report: Report, predicted: Report
) -> None:
    """`predicted` takes the rows of empty cells that are not learned, and yet get a prediction."""
    kept = without_empty(rows, dialect, True, predicted if exact and dialect.width > 1 else report)
    predicted.add("empty_rows", (line for line, text in kept if is_blank(text, dialect.delimiter)))


def _header_only(data: bytes) -> InvalidInput:
    if data.endswith((b"\n", b"\r")):
        return no_rows("The CSV has only a header.")
    return InvalidInput(
        "no_line_breaks",
        "The CSV is one line, so it has no rows. curl -d strips line breaks: "
        "use --data-binary @file.csv instead.",
    )


def _named_columns(
    header: tuple[str, ...], columns: list[Any]
) -> tuple[tuple[str, ...], list[Any]]:
    """Drop a saved index, and empty columns with no name. Name any other as pandas does."""
    first = 0
    while first < len(header) - 1 and _INDEX_NAME.fullmatch(header[first]):
        first += 1
    kept = [
        position
        for position in range(first, len(header))
        if header[position] or flags(pc.match_substring_regex(columns[position], r"\S")).any()
    ] or [first]
    return clean_names([header[i] or f"Unnamed: {i}" for i in kept]), [columns[i] for i in kept]
