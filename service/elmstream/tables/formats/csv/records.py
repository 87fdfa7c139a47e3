"""A CSV's records line by line, and filters for those that are not rows."""

import codecs
import re
from collections.abc import Iterable, Iterator

from elmstream.errors import Unreadable
from elmstream.tables.formats.csv.dialect import Dialect
from elmstream.tables.formats.csv.report import Report
from elmstream.tables.values.numerals import read_numeral

_LONGEST_RECORD = 2**24  # bytes

Row = tuple[int, bytes]  # its first line, from 1, and its text

_LINES = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")


def numbered_lines(data: bytes, first: int) -> Iterator[Row]:
    return enumerate((line[0] for line in _LINES.finditer(data)), first)


def records(lines: Iterator[Row], delimiter: str) -> Iterator[Row]:
    """Join the lines of a quoted cell."""
    d = re.escape(delimiter.encode())
    quote = b'"' if delimiter == " " else b' *+"'
    inside = rb'%b(?:[^"]++|"")*+' % quote
    left_open = re.compile(rb'(?:(?:%b"|(?!%b))[^%b]*+%b)*+%b' % (inside, quote, d, d, inside))
    for number, line in lines:
        if b'"' in line and left_open.fullmatch(line):
            whole = bytearray(line)
            while (more := next(lines, (0, b""))[1]) and len(whole) < _LONGEST_RECORD:
                whole += more
                if not left_open.fullmatch(b'"' + more):
                    break
            else:
                detail = f"Line {number:,} opens a quote that is never closed. Close it."
                raise Unreadable("bad_csv", detail)
            line = bytes(whole)
        yield number, line


def with_quotes_checked(
    rows: Iterable[Row], head: bytes, dialect: Dialect, report: Report
) -> Iterator[Row]:
    """Refuse or report a quoted cell whose lines look like rows.

    Two stray quotes make valid CSV, in which the rows between them are one cell.
    """
    delimiter, per_row = dialect.delimiter.encode(), dialect.width - 1
    # In prose, a space follows a comma. A delimiter has none, unless the header's have.
    prose = delimiter + b" " if delimiter in b",;" and delimiter + b" " not in head else b"\n"

    previous = b""

    def like_rows(counts: list[int]) -> bool:
        return min(counts[0], counts[-1]) >= per_row and 2 * counts.count(per_row) >= len(counts)

    for row in rows:
        lines = list(filter(bytes.strip, row[1].splitlines())) if b'"' in row[1] else []
        if len(lines) < 2:
            previous = row[1]
        else:
            bare = [
                line.count(delimiter) - line.count(prose) - line.endswith(b",") for line in lines
            ]
            if per_row and like_rows(bare) and (len(lines) > 2 or delimiter == b"\t"):
                raise Unreadable(
                    "bad_csv",
                    f"Line {row[0]:,} opens a quote that makes one row of {len(lines):,} lines, "
                    "which each look like a row. Put quotes around that cell, and write its own "
                    'quote as "".',
                )
            spaced = previous.count(prose) >= per_row > 0  # then the rows' delimiters have spaces
            if like_rows([line.count(delimiter) for line in lines] if spaced else bare):
                report.add("multiline_cell", row[:1])
        yield row


def repeatable_header(head: bytes, dialect: Dialect) -> bytes | None:
    """Return the header's line, if a copy of it below can only come from joining files."""
    is_distinct = dialect.width > 1 and not any(map(read_numeral, dialect.header))
    return head.rstrip(b"\r\n") if is_distinct else None


def without_repeats(rows: Iterable[Row], header: bytes, report: Report) -> Iterator[Row]:
    copies = (header, codecs.BOM_UTF8 + header)
    for row in rows:
        if row[1].rstrip(b"\r\n") in copies:
            report.add("repeated_header", row[:1])
        else:
            yield row


def is_blank(line: bytes, delimiter: str) -> bool:
    """Whether a line has nothing in its cells, or ends a pasted code block."""
    if line.startswith(b"```"):
        return not line.strip(b"` \r\n")
    rest = line.strip(b' \t\r\n\0\x1a"' + delimiter.encode())
    if rest.startswith(b"\xc2\xa0"):
        return is_blank(rest.replace(b"\xc2\xa0", b""), delimiter)
    return not rest


def without_empty(
    rows: Iterable[Row], dialect: Dialect, keep_inner: bool, report: Report
) -> Iterator[Row]:
    """Drop blank lines and rows of empty cells. `keep_inner` keeps such rows above a full one."""
    delimiter, width = dialect.delimiter.encode(), dialect.width
    held: list[Row] = []
    for row in rows:
        text = row[1]
        if not is_blank(text, dialect.delimiter):
            yield from held
            held = []
            yield row
        elif keep_inner and width == 1 and text.lstrip(b" ").rstrip(b"\r\n") == b'""':
            yield row
        elif keep_inner and text.count(delimiter) + 1 == width > 1:
            held.append(row)
        # In a single column, some writers leave a blank line for a missing value.
        elif (width == 1 or delimiter in text or b'"' in text) and not text.startswith(b"```"):
            report.add("empty_rows", row[:1])
    report.add("empty_rows", (line for line, _ in held))
