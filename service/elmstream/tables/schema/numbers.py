"""A column of cells as numbers. 1,234 gets the reading that the column, body or model shows."""

import math
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from elmstream.errors import InvalidInput
from elmstream.state import Array
from elmstream.tables.values.amounts import read_amount
from elmstream.tables.values.cells import Cell, Cells, is_missing_mark
from elmstream.tables.values.numerals import CsvText, Notation, Numeral, settle
from elmstream.tables.values.wording import quote

LARGEST = float(np.finfo(np.float32).max)

# The decimal mark that a model last saw with each CSV delimiter.
DecimalMarks = Mapping[str, str]

# With nothing else to go by, $1,020 is more than a thousand.
_GROUPED_BY_COMMAS = ("$", "US$", "£", "¥", "₹")


def is_missing(cell: Cell, untyped: bool) -> bool:
    """Whether a trimmed cell among numbers is missing. Typed formats have null, not "NaN"."""
    return cell is None or (is_missing_mark(cell) and (untyped or cell.lower() != "nan"))


def read_numbers(
    cells: Cells, marks: DecimalMarks, fix: Callable[[Cell], str], decimal: str | None = None
) -> Array:
    """Return each row's number, or NaN if it is missing.

    `fix` ends the error for any other cell. `decimal` is the mark that this column had before.
    """
    values = cells.values
    if not set(map(type, values)) <= {float}:
        values = _read_each(cells, marks, fix, decimal)
    numbers = np.array(values, np.float64)[cells.index]
    if out_of_range(numbers):
        row = int(np.argmax(np.abs(numbers) > LARGEST))
        raise too_large(cells.values[cells.index[row]], row, cells.name)
    return numbers


def _read_each(
    cells: Cells, marks: DecimalMarks, fix: Callable[[Cell], str], decimal: str | None
) -> list[float]:
    values: list[float] = []
    numerals: dict[int, Numeral] = {}
    for place, cell in enumerate(cells.scalars()):
        if type(cell) in (int, float):
            values.append(cell if abs(cell) <= LARGEST else math.inf)
        elif isinstance(cell, str) and (numeral := read_amount(cell)):
            values.append(numeral.value)
            if numeral.mark:
                numerals[place] = numeral
        elif is_missing(cell, cells.untyped):
            values.append(math.nan)
        else:
            raise cells.refuse(place, "not_a_number", f"is not a number. {fix(cell)}")
    if numerals:
        _settle_marks(cells, numerals, marks, decimal, values)
    return values


def out_of_range(numbers: Array) -> bool:
    if np.vdot(numbers, numbers) < LARGEST:  # one quick pass clears most blocks without gaps
        return False
    return bool(np.fmax.reduce(np.abs(numbers), axis=None, initial=0) > LARGEST)


def too_large(value: Cell, row: int, name: str) -> InvalidInput:
    return InvalidInput(
        "number_out_of_range",
        f"Row {row}, column {quote(name)}: {quote(value)} is not a finite number within float32's "
        "range, ±3.4e38. Correct it, or send it as a missing value.",
        row,
        name,
    )


def _settle_marks(
    cells: Cells,
    numerals: dict[int, Numeral],
    marks: DecimalMarks,
    decimal: str | None,
    values: list[float],
) -> None:
    """Give 1,234 and 1.234 the reading that the rest of the column, body or stream shows."""
    certain = {place: n.mark for place, n in numerals.items() if n.whole is None}
    shown = Counter(certain.values()).most_common()
    # Rows kept for late labels may come from files of both kinds.
    if len(shown) > 1 and not cells.notation.mixed:
        raise cells.refuse(
            next(place for place, mark in certain.items() if mark == shown[1][0]),
            "ambiguous_number",
            "has another decimal mark than the rest of the column. Use the point or the comma.",
        )
    column_mark = shown[0][0] if shown and not cells.notation.mixed else None
    may_be_grouped = False
    if cells.untyped and not shown and decimal is None:
        # A writer that pads 1.200 to three decimals would not leave 950 bare.
        texts = [str(cell).strip() for cell in cells.values]
        may_be_grouped = any(map(str.isdigit, texts)) and any(texts[i][-1] == "0" for i in numerals)
    for place, numeral in numerals.items():
        if numeral.whole is None:
            continue
        cell = cells.values[place]
        notation = cell.notation if isinstance(cell, CsvText) else cells.notation
        if notation.mark is not None:
            value = settle(numeral, column_mark, notation)
        elif column_mark or decimal:
            value = settle(numeral, column_mark or decimal, notation)
        else:
            value = _by_earlier_blocks(numeral, notation, marks, may_be_grouped)
        if value is None and numeral.mark == "," and numeral.symbol in _GROUPED_BY_COMMAS:
            value = numeral.whole
        if value is None:
            fix = "Send it as a number."
            if cells.untyped:
                fix = "Say which with Content-Type: text/csv; decimal=point (or decimal=comma)."
            raise cells.refuse(
                place,
                "ambiguous_number",
                f"could be {numeral.value:g} with a decimal mark, or {numeral.whole:g} with a "
                f"thousands separator. {fix}",
            )
        values[place] = value


def _by_earlier_blocks(
    numeral: Numeral, notation: Notation, marks: DecimalMarks, may_be_grouped: bool
) -> float | None:
    """Read 1,234 where neither its column nor its body shows a mark. None if that is unsafe."""
    if numeral.symbol not in ("", "%", *_GROUPED_BY_COMMAS):
        return None  # €1.200 is more often twelve hundred
    mark = marks.get(notation.delimiter or "")
    if may_be_grouped and mark is None and notation.delimiter != ",":
        return None
    value = settle(numeral, None, notation._replace(mark=mark))
    if value == numeral.whole and notation.delimiter != ",":
        return None  # this sender may write the other mark, and be misread a thousandfold
    return value
