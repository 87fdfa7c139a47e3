"""How a CSV is laid out: its delimiter, and where its header is."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from elmstream.errors import InvalidInput, Notice
from elmstream.tables.formats.csv.sample import Record, is_value, sample, single_spaced
from elmstream.tables.table import fold
from elmstream.tables.values.cells import is_missing_mark
from elmstream.tables.values.numerals import read_numeral
from elmstream.tables.values.wording import listing

DELIMITERS = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "pipe": "|",
    "colon": ":",
    "caret": "^",
    "tilde": "~",
    "space": " ",
}
DELIMITER_NAMES = {mark: name for name, mark in DELIMITERS.items()}

# The comma comes last in a tie, since it also occurs in numbers and titles.
_USUAL = (b"\t", b";", b"|", b",")
_SEP_LINE = re.compile(rb'"?sep=([\t;|,:^~ ])"?[\t;,]*(\r\n?|\n)', re.I)
_LINE_END = re.compile(rb"\r\n?|\n|")
_SAMPLE_BYTES = 2**22
_ALIGNED_BYTES = 2**18


class NeedsColumns(Exception):
    """The layout is a guess, which a model's own column names may overrule."""


@dataclass(frozen=True)
class Dialect:
    """How to split a CSV.

    width       Of the rows, which a trailing delimiter may set apart from the header's.
    start, end  The bytes where the header begins and where the rows begin.
    aligned     Whether runs of spaces part the cells. The bytes are then of `single_spaced` data.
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


class _Split(NamedTuple):
    delimiter: str
    aligned: bool
    data: bytes
    records: list[Record]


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
    split = _find_delimiter(data) if delimiter is None else _split(data, start, delimiter)
    if not split.records:
        return None
    place = 0 if header else _find_header(split.records)
    like_data = header is None and _is_like_data(*split.records[place:])
    is_odd = split.aligned or len(split.records[0].cells) == 1 or header == "absent"
    if place or like_data or (is_odd and not (header and delimiter)):
        if columns is None:
            raise NeedsColumns
        splits = [split] if delimiter else [split, *(_split(data, 0, d) for d in ",\t;| ")]
        if columns and (known := _by_known_names(splits, header, columns)):
            (split, place), like_data = known, False
    top, *rows = split.records[place:]
    width = len(top.cells)
    if header == "absent":
        return Dialect(split.delimiter, ("",) * width, width, start, start, split.aligned)
    names, row_names, warnings = top.texts, False, []
    if rows and _differ_by_empty_cells(top, rows):
        width = len(rows[0].cells)
    elif row_names := not exact and _has_row_names(split, top, rows):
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


def _split(data: bytes, start: int, delimiter: str) -> _Split:
    records = sample(data, start, delimiter.encode())
    # Where single spaces make a table, two in a row have an empty cell between them.
    after_first = records[0].cells[1:] if records else []
    if delimiter != " " or not records or (_is_even(records) and after_first and all(after_first)):
        return _Split(delimiter, False, data, records)
    data = single_spaced(data[: max(_ALIGNED_BYTES, records[-1].end)])
    return _Split(" ", True, data, sample(data, start, b" "))


def _is_even(records: list[Record]) -> bool:
    return len({len(record.cells) for record in records}) == 1


def _find_delimiter(data: bytes) -> _Split:
    samples = {d: sample(data, 0, d) for d in _USUAL if d == b"," or d in data}
    fits = {d: _fit(records) for d, records in samples.items()}
    if not any(fits.values()):
        spaced = single_spaced(data[:_ALIGNED_BYTES])
        records = sample(spaced, 0, b" ")
        if len(rows := records[1:]) > 1 and len(records[0].cells) > 1 and _is_even(rows):
            spare = len(rows[0].cells) - len(records[0].cells)
            if spare in (0, 1) and (rows[0].value_share or b"  " in data[: rows[0].end]):
                return _Split(" ", True, spaced, records)
        return _Split(",", False, data, samples[b","])
    tied = [d for d in fits if fits[d] == max(fits.values())]
    best = tied[0] if len(tied) == 1 else max(tied, key=lambda d: samples[d][-1].value_share)
    return _Split(best.decode(), False, data, samples[best])


def _fit(records: list[Record]) -> int:
    """Count the records that a delimiter splits in the way it splits most."""
    widths = Counter(len(record.cells) for record in records)
    alone = widths.pop(1, 0)
    best = max(widths.values(), default=0)
    # One stray semicolon in a single column of text does not make two columns.
    return best if best > 1 or best >= alone or widths.total() > 1 else 0


def _by_known_names(
    splits: list[_Split], header: str | None, columns: Collection[str]
) -> tuple[_Split, int] | None:
    """Find the record that has the most of a model's names. The first of `splits` is the guess."""
    single = splits[min(1, len(splits) - 1)]  # a single column is not split at anything but commas
    if header == "absent":
        is_named = len(columns) == 1 and not re.fullmatch(r"x\d+", next(iter(columns)))
        return (single, 0) if is_named else None
    known = set(map(fold, columns))
    found = [
        (len(known.intersection(map(fold, record.texts))), split, place)
        for split in splits
        for place, record in enumerate(split.records[: 1 if header else None])
    ]
    matches, split, place = max(found, key=lambda candidate: candidate[0])
    top, *rows = split.records[place:]
    if 2 * matches <= min(len(known), len(top.cells)):
        return None
    if len(top.cells) == 1 and not place and not (rows and _differ_by_empty_cells(top, rows)):
        return single, 0
    return split, place


def _find_header(records: list[Record]) -> int:
    """Pass over titles, notes and group names, which fill fewer cells than the table does."""
    widths = Counter(len(record.cells) for record in records)
    usual = max(widths, key=lambda width: (widths[width], width))
    if usual == 1 and _fit(records):
        usual = max(widths.keys() - {1}, key=widths.__getitem__)
    full = max(record.filled for record in records if len(record.cells) == usual)
    # The header of a saved index is empty, and counts as filled.
    place = next(i for i, r in enumerate(records) if r.filled + (not r.cells[0].strip()) >= full)
    # A header may lack a name, or be shorter than a ragged row. A record below it wins only by
    # having words where the rows have values.
    for above in reversed(range(place)):
        names, first = records[above], records[place]
        if names.filled > 1 and not names.value_share:
            all_words = len(names.cells) == usual and not records[-1].value_share
            if 2 * names.filled > full and (first.value_share or all_words):
                return above
            break
    return place + _is_title(records[place:])


def _is_title(records: list[Record]) -> bool:
    """Whether the first is a title such as "Sales, May", as wide as its table by chance."""
    if len(records) < 3 or len(records[0].cells) < 2:
        return False
    title, header, *rows = records
    return (
        all(cell.startswith(b" ") for cell in title.cells[1:])
        and not any(cell.startswith(b" ") for cell in header.cells)
        and all(text and not is_missing_mark(text) for text in header.texts)
        and not header.value_share
        and all(row.value_share for row in rows)
    )


def _is_like_data(top: Record, *rows: Record) -> bool:
    """Numbers can be names, as years, wavelengths and pandas' 0, 1, 2 are, but not just any."""
    numbers = [numeral.value for name in top.texts if (numeral := read_numeral(name))]
    whole = all(number.is_integer() for number in numbers)
    series = len(numbers) > 4 and sorted(numbers) in (numbers, numbers[::-1])
    if len(set(numbers)) < len(numbers) or not (whole or series):
        return True
    # Nor is it a header if each of its words is also a value of the column below.
    others = [row.cells for row in rows if row.cells != top.cells]
    words = (at for at, text in enumerate(top.texts) if text and not is_value(text))
    recurs = (any(cells[at : at + 1] == [top.cells[at]] for cells in others) for at in words)
    return next(recurs, False) and all(recurs)


def _has_row_names(split: _Split, top: Record, rows: list[Record]) -> bool:
    if not rows or any(len(row.cells) != len(top.cells) + 1 for row in rows):
        return False
    quoted = all(split.data[record.start] == ord('"') for record in (top, *rows))
    distinct = len({row.cells[0] for row in rows}) == len(rows)
    return distinct and (quoted or (split.delimiter in "\t " and len(rows) > 1 < len(top.cells)))


def _differ_by_empty_cells(header: Record, rows: list[Record]) -> bool:
    shared = min(len(header.cells), len(rows[0].cells))
    return len(rows[0].cells) == len(rows[-1].cells) and not any(
        cell.strip() for record in (header, *rows) for cell in record.cells[shared:]
    )
