"""The numbers in a CSV's columns of text, converted without a Python loop."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elmstream.state import Array
from elmstream.tables.formats.arrow.columns import flags, floats, text_cells
from elmstream.tables.table import Table
from elmstream.tables.values.cells import MISSING_MARKS, ZERO_PADDED_CODE, is_missing_mark
from elmstream.tables.values.numerals import OTHER_MARK, Notation

_MISSING = rf"(?i)^\s*({'|'.join(map(re.escape, sorted(MISSING_MARKS)))})?\s*$"
_POINT_IN_COMMAS = re.compile(rb"\.(\d\d?|\d{4,99})[,\r\n]")
_GROUP_CELLS = 2**17


def find_mark(data: bytes, delimiter: str, columns: list[Any]) -> str | None:
    """Return the decimal mark that the table's cells agree on."""
    # Between commas, a decimal comma would need quotes.
    if delimiter == "," and not (b'"' in data and re.search(rb',\d+ *"', data)):
        return "." if _POINT_IN_COMMAS.search(data, 0, 2**13) else None
    return _shown_mark(columns, range(len(columns)))


def _shown_mark(columns: list[Any], positions: Sequence[int]) -> str | None:
    shown = [
        mark
        for mark in ".,"
        if any(_holds(cells, _unambiguous(mark)) for _, cells in _groups(columns, positions))
    ]
    return shown[0] if len(shown) == 1 else None


def table_of_text(names: tuple[str, ...] | None, columns: list[Any], notation: Notation) -> Table:
    numbers = np.full((len(columns), len(columns[0])), np.nan)
    plain = [i for i, column in enumerate(columns) if not _is_word(column[0].as_py() or "")]
    non_numeric = set(range(len(columns))).difference(plain)
    for group, cells in _groups(columns, plain):
        if (values := _plain_numbers(cells, notation)) is not None:
            numbers[group] = values.reshape(len(group), -1)
            continue
        for position in group:
            values = _plain_numbers(columns[position], notation)
            if values is None:
                marked = pc.replace_substring_regex(columns[position], _MISSING, "nan")
                values = _plain_numbers(marked, notation)
            if values is None:
                non_numeric.add(position)
            else:
                numbers[position] = values

    def with_decimal_of(positions: Sequence[int]) -> Table | None:
        mark = _shown_mark(columns, positions)
        if mark == notation.mark:
            return None
        return table_of_text(names, columns, notation._replace(mark=mark))

    return Table(
        names,
        numbers.T,
        frozenset(non_numeric),
        lambda position, name: text_cells(name, columns[position], notation),
        notation,
        zero_padded=lambda position: _holds(columns[position], ZERO_PADDED_CODE),
        with_decimal_of=with_decimal_of,
    )


def _groups(columns: list[Any], positions: Sequence[int]) -> Iterator[tuple[list[int], Any]]:
    """Concatenate short columns, since a call into pyarrow costs as much as a thousand cells."""
    size = max(1, _GROUP_CELLS // len(columns[0]))
    for start in range(0, len(positions), size):
        group = list(positions[start : start + size])
        yield group, pa.concat_arrays([columns[position] for position in group])


def _holds(cells: Any, pattern: str) -> bool:
    return bool(flags(pc.match_substring_regex(cells, pattern)).any())


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha() and not is_missing_mark(cell)


def _plain_numbers(cells: Any, notation: Notation) -> Array | None:
    """Convert text to numbers, or return None if any cell is not a plain number."""
    if notation.mark == "," or (notation.mark is None and notation.delimiter != ","):
        if flags(pc.match_substring(cells, ".")).any():
            return None  # it may group thousands
        if notation.mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
    try:
        values = floats(pc.ascii_trim_whitespace(cells).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(values).any() else values


def _unambiguous(mark: str) -> str:
    """Return a pattern for the cells that can only be read with this decimal mark."""
    point, group = re.escape(mark), re.escape(OTHER_MARK[mark])
    forms = (
        rf"(0|\d{{4,}})?{point}\d+",
        rf"\d+{point}(\d{{1,2}}|\d{{4,}})",
        rf"\d{{1,3}}([{group} '\xa0\x{{202f}}]\d{{3}})+{point}\d+",
        rf"\d{{1,3}}({group}\d{{3}}){{2}}",
    )
    return rf"^\s*[+-]?({'|'.join(forms)})([eE][+-]?\d+)?\s*$"
