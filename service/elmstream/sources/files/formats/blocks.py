"""A text file of any size, cut into request bodies that read as the whole file would."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

from elmstream.errors import ElmstreamError
from elmstream.sources.files.formats.decoding import Peekable, utf8_lines
from elmstream.sources.files.source import ReadOptions
from elmstream.sources.files.streams import BLOCK_BYTES
from elmstream.tables.formats.body import CSV, JSON_LINES, read_body
from elmstream.tables.formats.csv.delimiter import DELIMITER_NAMES, DELIMITERS
from elmstream.tables.formats.csv.dialect import (
    Dialect,
    check_header,
    find_dialect,
    line_of,
)
from elmstream.tables.formats.csv.records import (
    Row,
    is_blank,
    records,
    repeatable_header,
    with_quotes_checked,
    without_empty,
    without_repeats,
)
from elmstream.tables.formats.csv.report import Report
from elmstream.tables.formats.csv.sample import single_spaced
from elmstream.tables.formats.csv.totals import without_totals
from elmstream.tables.table import DEFAULT_LIMITS, no_rows

_SAMPLE_ROWS = 40


@dataclass(frozen=True)
class FileBlock:
    """Rows in UTF-8. `head` and any of a file's `records`, a line each, make a valid body.

    `lines` holds the line of the file, from 1, on which each record begins.
    """

    head: bytes
    records: list[bytes]
    lines: list[int]
    content_type: str

    @property
    def data(self) -> bytes:
        return self.head + b"\n".join(self.records) + b"\n"


def in_blocks(
    head: bytes, rows: Iterable[Row], most: int, content_type: str
) -> Iterator[FileBlock]:
    """Group (place, text) pairs into blocks of up to `most` rows, or about `BLOCK_BYTES`."""
    block, size, any_rows = FileBlock(head, [], [], content_type), 0, False
    for line, text in rows:
        block.lines.append(line)
        block.records.append(text.rstrip(b"\r\n"))
        size, any_rows = size + len(text), True
        if len(block.lines) >= most or size >= BLOCK_BYTES:
            yield block
            block, size = FileBlock(head, [], [], content_type), 0
    if not any_rows:
        raise no_rows()
    if block.lines:
        yield block


def json_lines_blocks(file: IO[bytes], rows: int, options: ReadOptions) -> Iterator[FileBlock]:
    lines = enumerate(utf8_lines(Peekable(file), options), 1)
    return in_blocks(b"", (row for row in lines if not is_blank(row[1], "")), rows, JSON_LINES)


def csv_blocks(
    file: IO[bytes], rows: int, options: ReadOptions, keep_empty: bool = False
) -> Iterator[FileBlock]:
    """Repeat the header in each block, and name the delimiter and the decimal mark.

    `keep_empty` keeps the rows of empty cells above the last full one, as predicting needs.
    `options.warn` is called for the lines that are left out.
    """
    header, delimiter, warn = options.header, options.delimiter, options.warn
    source = Peekable(file)
    lines = utf8_lines(source, options)
    # What has arrived, but no less than a few rows: a live pipe must not be waited on for more.
    sample = b"".join(islice(lines, max(source.start.count(b"\n"), min(rows, _SAMPLE_ROWS) + 1)))
    dialect = find_dialect(sample, DELIMITERS.get(delimiter or ""), header, options.columns)
    if dialect is None:
        raise no_rows("Send a header and at least one row.")
    check_header(dialect)
    if dialect.aligned:
        sample, lines = single_spaced(sample), map(single_spaced, lines)
    name = DELIMITER_NAMES[dialect.delimiter]
    content_type = f"{CSV}; delimiter={name}; header={header or 'present'}; quotes=trusted"
    head, rest = sample[dialect.start : dialect.end], sample[dialect.end :]
    full_head = _header_at_width(head, dialect)
    if decimal := options.decimal or _find_decimal(full_head + rest, content_type):
        content_type += f"; decimal={decimal}"
    for notice in dialect.warnings:
        warn(notice.detail)
    numbered = enumerate(chain(rest.splitlines(True), lines), line_of(sample, dialect.end))
    repeat = None if header else repeatable_header(head, dialect)

    def data_rows() -> Iterator[Row]:
        report = Report(warn)
        report.add("skipped_lines", dialect.skipped)
        found = with_quotes_checked(records(numbered, dialect.delimiter), head, dialect, report)
        found = without_repeats(found, repeat, report) if repeat else found
        found = without_empty(found, dialect, keep_empty, report)
        yield from (
            found if header and delimiter else without_totals(found, dialect.delimiter, report)
        )
        for notice in report.notices():
            if report.counts[notice.code] > 1:
                warn(notice.detail)

    return in_blocks(full_head, data_rows(), rows, content_type)


def _header_at_width(head: bytes, dialect: Dialect) -> bytes:
    """Make the header as wide as the rows, which a single block can't be relied on to show."""
    delimiter = dialect.delimiter.encode()
    if dialect.row_names:
        return b'""' + delimiter + head
    own = find_dialect(head, dialect.delimiter, "present")
    if own is None or own.width == dialect.width:
        return head
    line, extra = head.rstrip(b"\r\n"), own.width - dialect.width
    return (line.rsplit(delimiter, extra)[0] if extra > 0 else line + delimiter * -extra) + b"\n"


def _find_decimal(data: bytes, content_type: str) -> str | None:
    try:
        delimiter, mark, *_ = read_body(data, content_type, DEFAULT_LIMITS).table.notation
    except ElmstreamError:
        return None  # the block that holds the fault will report it
    # Between commas, a quoted "1,2" is too little to go by for the whole file.
    return {".": "point", ",": "comma"}[mark] if mark and mark != delimiter else None
