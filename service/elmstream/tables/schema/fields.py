"""Cells to the numbers that a learner takes, for each column type."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

import numpy as np

from elmstream.state import Array
from elmstream.tables.schema.column import Column
from elmstream.tables.values.cells import (
    BOOLEANS,
    Cell,
    Cells,
    as_text,
    canonical,
    category_code,
    is_missing_mark,
    parse_scalar,
    trim,
)
from elmstream.tables.values.date_formats import date_formats
from elmstream.tables.values.timestamps import (
    calendar_fields,
    clock_fields,
    from_unix,
    read_clock,
    read_formatted,
    read_timestamp,
)
from elmstream.tables.values.wording import declare, patch, quote

LONGEST_TEXT = 100_000  # characters
_SHORT_TEXT = 100

_YES_NO = BOOLEANS | {"yes": True, "y": True, "t": True, "no": False, "n": False, "f": False}


def without_declared_missing(cells: Cells, column: Column) -> Cells:
    if not column.missing:
        return cells
    marks = {canonical(trim(as_text(mark))) for mark in column.missing}
    values = [
        None if scalar is None or canonical(scalar) in marks else cell
        for cell, scalar in zip(cells.values, cells.scalars(), strict=True)
    ]
    return replace(cells, values=values)


def category_codes(cells: Cells, column: Column) -> list[float]:
    """Return the code of each of `cells.values`."""
    exact = column.exact
    return [
        _code_of_text(cell, exact)
        if type(cell) is str and len(cell) < _SHORT_TEXT
        else _code_of(cells.scalar(place), exact)
        for place, cell in enumerate(cells.values)
    ]


def _code_of(scalar: Cell, exact: bool) -> float:
    return math.nan if scalar is None else category_code(scalar, exact)


@lru_cache(maxsize=2**12)
def _code_of_text(text: str, exact: bool) -> float:
    """Trimming takes longer than the lookup of a common value."""
    return _code_of(trim(text) or None, exact)


def read_texts(cells: Cells) -> list[str]:
    """Return the text of each of `cells.values`, which is "" for a missing one."""
    texts = ["" if cell is None else as_text(cell) for cell in cells.scalars()]
    for place, text in enumerate(texts):
        if len(text) > LONGEST_TEXT:
            problem = f"has {len(text):,} characters. Cut a text to {LONGEST_TEXT:,} or fewer."
            raise cells.refuse(place, "text_too_long", problem)
    return texts


def encode(cells: Cells, column: Column, timezone: str) -> Array:
    """Return the n×width fields of a boolean, timestamp or time column."""
    read: Callable[[Cell], tuple[float, ...] | None] = _boolean
    if column.type == "timestamp":
        read = partial(_calendar, column, ZoneInfo(timezone))
    elif column.type == "time":
        read = partial(_clock, column)
    values, width = [], column.width
    for place, cell in enumerate(cells.scalars()):
        fields = (math.nan,) * width if cell is None or is_missing_mark(cell) else read(cell)
        if fields is None:
            raise cells.refuse(place, f"not_a_{column.type}", _problem(column, cell))
        values.append(fields[:width])
    return np.array(values)[cells.index]


def advice(column: Column, cell: Cell) -> str:
    """Say what to do about a cell that doesn't fit its column's type."""
    if not isinstance(cell, str) or len(cell) > 100:
        return f"Correct it. If the column holds codes, {declare(column.name, 'category')}."
    as_missing = replace(column, missing=(*column.missing, cell)).declaration
    return (
        "Correct it. If it stands for a missing value, "
        f"{patch({'columns': {column.name: as_missing}})}. "
        f"If the column holds codes, {declare(column.name, 'category')}."
    )


def format_advice(name: str, patterns: list[str]) -> str:
    """Name the declaration that reads dates by the first of some patterns."""
    fix = declare(name, "timestamp", format=patterns[0])
    if len(patterns) == 1:
        return f"To read them as timestamps, {fix}."
    return (
        f"They could be {' or '.join(patterns)}, where %d is the day and %m the month. "
        f"To say which, {fix}, or with the other format."
    )


def _boolean(cell: Cell) -> tuple[float, ...] | None:
    value = _YES_NO.get(cell.lower(), parse_scalar(cell)) if isinstance(cell, str) else cell
    return (float(value),) if value in (0, 1) else None


def _clock(column: Column, cell: Cell) -> tuple[float, ...] | None:
    text = as_text(cell)
    clock = (read_formatted(text, column.format) if column.format else None) or read_clock(text)
    return None if clock is None else clock_fields(clock)


def _calendar(column: Column, zone: ZoneInfo, cell: Cell) -> tuple[float, ...] | None:
    text = as_text(cell)
    moment: datetime | None = None
    if column.format:
        moment = read_formatted(text, column.format)
    elif column.unit and type(ticks := parse_scalar(cell)) in (int, float):
        moment = from_unix(ticks, column.unit)
    moment = moment or read_timestamp(text)  # ISO 8601 has one reading, so any column takes it
    return None if moment is None else calendar_fields(moment, zone)


def _problem(column: Column, cell: Cell) -> str:
    if column.type == "boolean":
        return f"is not true or false. {advice(column, cell)}"
    if column.format:
        return f"does not fit this column's format, {quote(column.format)}. {advice(column, cell)}"
    if column.type == "time":
        return f"is not a time of day, such as 14:30 or 2:30 PM. {advice(column, cell)}"
    if column.unit:
        return f"is not a Unix time in {column.unit} within the years 1 to 9999. Check the unit."
    problem = "is not an ISO 8601 time, such as 2024-01-31 or 2024-01-31T14:30:00Z."
    if patterns := date_formats([as_text(cell)])[0]:
        return f"{problem} Are the others like it? {format_advice(column.name, patterns)}"
    if type(parse_scalar(cell)) in (int, float):
        fix = declare(column.name, "timestamp", unit="s")
        return f"{problem} If it is Unix time in seconds, {fix}. The other units are ms, us and ns."
    return f"{problem} {advice(column, cell)}"
