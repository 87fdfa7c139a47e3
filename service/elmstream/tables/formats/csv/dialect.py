"""How a CSV is laid out: its delimiter, and where its header is."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from elmstream.errors import InvalidInput, Notice
from elmstream.tables.formats.csv.delimiter import find_delimiter, split_at
from elmstream.tables.formats.csv.header import (
    by_known_names,
    differ_by_empty_cells,
    find_header,
    has_row_names,
    is_like_data,
)
from elmstream.tables.values.wording import listing

_SEP_LINE = re.compile(rb'"?sep=([\t;|,:^~ ])"?[\t;,]*(\r\n?|\n)', re.I)
_LINE_END = re.compile(rb"\r\n?|\n|")
_SAMPLE_BYTES = 2**22


class NeedsColumns(Exception):
    """The layout is a guess, which a model's own column names may overrule."""


@dataclass(frozen=True)
class Dialect:
    """How to split a CSV.

    width       Of the rows, which a trailing delimiter may set apart from the header's.
    start, end  The bytes where the header begins and where the rows begin.
    aligned     Whether runs of spaces separate the cells. The bytes are of `single_spaced` data.
    row_names   Whether each row begins with a cell that the header has no name for, as in R.
    like_data   Whether the header, which was not declared, looks like a row of data.
    skipped     The lines above the header that have several cells.
    """

    delimiter: str
    header: tuple[str, ...]
    width: int
    start: int
    end: int
    aligned: bool = False
    row_names: bool = False
    like_data: bool = False
    skipped: tuple[int, ...] = ()
    warnings: tuple[Notice, ...] = ()

    @property
    def least_width(self) -> int:
        """The columns that count towards limits. Unnamed ones may be empty, so they count half."""
        return max(sum(map(bool, self.header)), self.width // 2)


def find_dialect(
    data: bytes,
    delimiter: str | None = None,
    header: str | None = None,
    columns: Collection[str] | None = (),
    exact: bool = False,
) -> Dialect | None:
    """Find what the caller doesn't say from the start of `data`. None if it holds no cells.

    A model's input `columns` overrule a guess. If they are None, a guess raises `NeedsColumns`.
    An `exact` body comes from a program, and has no row names.
    """
    data, start = data[:_SAMPLE_BYTES], 0
    if sep := _SEP_LINE.match(data):
        delimiter, start = delimiter or sep[1].decode(), sep.end()
    split = find_delimiter(data) if delimiter is None else split_at(data, start, delimiter)
    if not split.records:
        return None
    place = 0 if header else find_header(split.records)
    like_data = header is None and is_like_data(*split.records[place:])
    is_unusual = split.aligned or len(split.records[0].cells) == 1 or header == "absent"
    if place or like_data or (is_unusual and not (header and delimiter)):
        if columns is None:
            raise NeedsColumns
        splits = [split] if delimiter else [split, *(split_at(data, 0, d) for d in ",\t;| ")]
        if columns and (known := by_known_names(splits, header, columns)):
            (split, place), like_data = known, False
    top, *rows = split.records[place:]
    width = len(top.cells)
    if header == "absent":
        return Dialect(split.delimiter, ("",) * width, width, start, start, split.aligned)
    names, row_names, warnings = top.texts, False, []
    if rows and differ_by_empty_cells(top, rows):
        width = len(rows[0].cells)
    elif row_names := not exact and has_row_names(split, top, rows):
        names, width = ("", *names), width + 1
        if not all(split.data[row.start] == ord('"') and row.cells[0].isdigit() for row in rows):
            detail = "The header is a cell short, so each row's first cell is taken for its name."
            warnings.append(Notice("row_names", detail))
    end = top.start + len(split.data[top.start : top.end].rstrip(b"\r\n"))
    return Dialect(
        split.delimiter,
        (names + ("",) * width)[:width],
        width,
        top.start,
        end + len(_LINE_END.findall(split.data, end, end + 2)[0]),
        split.aligned,
        row_names,
        like_data,
        tuple(line_of(split.data, r.start) for r in split.records[:place] if r.filled > 1),
        tuple(warnings),
    )


def line_of(data: bytes, at: int) -> int:
    """Return the line, from 1, that a byte is on."""
    return 1 + data.count(b"\n", 0, at) + data.count(b"\r", 0, at) - data.count(b"\r\n", 0, at)


def check_header(dialect: Dialect) -> None:
    if dialect.like_data:
        raise InvalidInput(
            "no_header",
            f"The first row looks like data, not a header: {listing(dialect.header)}. Add a line "
            "of column names, or send Content-Type: text/csv; header=absent. If these are names, "
            "send Content-Type: text/csv; header=present.",
        )
