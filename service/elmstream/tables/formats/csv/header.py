"""Which of the first records of a CSV is its header, and how that fits the rows."""

import re
from collections import Counter
from collections.abc import Collection

from elmstream.tables.formats.csv.delimiter import Split, consistent_records
from elmstream.tables.formats.csv.sample import Record, is_value
from elmstream.tables.table import fold
from elmstream.tables.values.cells import is_missing_mark
from elmstream.tables.values.numerals import read_numeral


def find_header(records: list[Record]) -> int:
    """Pass over titles, notes and group names, which fill fewer cells than the table does."""
    widths = Counter(len(record.cells) for record in records)
    usual = max(widths, key=lambda width: (widths[width], width))
    if usual == 1 and consistent_records(records):
        usual = max(widths.keys() - {1}, key=widths.__getitem__)
    full = max(record.filled for record in records if len(record.cells) == usual)
    # The header of a saved index is empty, and counts as filled.
    place = next(i for i, r in enumerate(records) if r.filled + (not r.cells[0].strip()) >= full)
    # A header may lack a name, or be shorter than a ragged row. So a record of words above
    # is the header, unless this one too has words where the rows have values.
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


def by_known_names(
    splits: list[Split], header: str | None, columns: Collection[str]
) -> tuple[Split, int] | None:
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
    if len(top.cells) == 1 and not place and not (rows and differ_by_empty_cells(top, rows)):
        return single, 0
    return split, place


def is_like_data(top: Record, *rows: Record) -> bool:
    """Whether `top` looks like a row of data.

    Distinct numbers can be names if they are whole, as years are, or a series, as wavelengths are.
    """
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


def has_row_names(split: Split, top: Record, rows: list[Record]) -> bool:
    """Whether each row starts with a name that the header has no cell for, as R writes them."""
    if not rows or any(len(row.cells) != len(top.cells) + 1 for row in rows):
        return False
    quoted = all(split.data[record.start] == ord('"') for record in (top, *rows))
    distinct = len({row.cells[0] for row in rows}) == len(rows)
    spaced = split.delimiter in "\t " and len(rows) > 1 and len(top.cells) > 1
    return distinct and (quoted or spaced)


def differ_by_empty_cells(header: Record, rows: list[Record]) -> bool:
    """Whether the header and the rows have the same width but for empty cells at the end."""
    shared = min(len(header.cells), len(rows[0].cells))
    return len(rows[0].cells) == len(rows[-1].cells) and not any(
        cell.strip() for record in (header, *rows) for cell in record.cells[shared:]
    )
