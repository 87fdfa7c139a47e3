"""A column's type and spelling, from the first cells that hold anything."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from elmstream.config import ColumnType, ModelConfig
from elmstream.errors import Notice
from elmstream.state import Array
from elmstream.tables.schema.checks import FEW, id_notice, is_text, mostly_new, text_notice
from elmstream.tables.schema.column import Column
from elmstream.tables.schema.fields import without_declared_missing
from elmstream.tables.schema.numbers import is_missing
from elmstream.tables.table import Table
from elmstream.tables.values.amounts import read_amount
from elmstream.tables.values.cells import (
    BOOLEANS,
    EXACT_BELOW,
    ZERO_PADDED_CODE,
    Cell,
    Cells,
    canonical,
    is_missing_mark,
    parse_scalar,
)
from elmstream.tables.values.date_formats import LOCAL_DATE, date_formats
from elmstream.tables.values.numerals import share_a_unit
from elmstream.tables.values.timestamps import PER_SECOND, read_clock, read_timestamp
from elmstream.tables.values.wording import declare, quote

_SEVERAL = 5  # this many words among numbers are not typos
_ID_NAME = re.compile(
    r"(.*[\W_])?(?i:id|sku|code|zip|(zip|post)code)|(?i:id)[\W_].*|.*[a-z](I[dD]|Code|Zip)"
)
_DATE_NAME = re.compile(r"date|day|time|_at$|^ts$", re.I)
_WHOLE_WITH_SCALE = re.compile(r"\d+[kKMB]")
_NAMED_ID_ROWS = 20

_Inferred = tuple[ColumnType | None, list[Notice]]


@dataclass
class _Kind:
    """The cells of one kind in a column."""

    places: list[int] = field(default_factory=list)
    rows: int = 0
    values: set[object] = field(default_factory=set)


def infer_type(table: Table, position: int, name: str, config: ModelConfig) -> _Inferred:
    """Return None while there is nothing to go by, as in a column of empty cells and "NA"."""
    values = table.numbers[:, position]
    is_plain = position not in table.non_numeric and not (
        table.zero_padded and not (values > np.floor(values)).any() and table.zero_padded(position)
    )
    if not is_plain:
        kind, notices = _from_cells(table.cells(position, name), config)
        if kind != "number":
            return kind, notices
    elif np.isnan(values).all():
        return None, []
    elif not _ID_NAME.fullmatch(name) and not (np.abs(values) >= EXACT_BELOW).any():
        return "number", _warn_of_dates(values, name)
    return _number_or_id(table.cells(position, name), config)


def with_spelling(column: Column, table: Table, position: int, config: ModelConfig) -> Column:
    """Settle how a column that is about to get its fields is read."""
    if column.type == "timestamp":
        column = replace(column, trend=config.trend)
        if not column.format and not column.unit:
            cells = without_declared_missing(table.cells(position, column.name), column)
            patterns, _ = date_formats(_texts(cells))
            return replace(column, format=patterns[0] if len(patterns) == 1 else None)
    if column.type == "category":
        if config.target_statistics:
            return replace(column, exact=True, values=())
        # Any other model stays in format 1 unless that would merge or split these very values.
        scalars = table.cells(position, column.name).scalars()
        return replace(column, exact=any(canonical(c) != canonical(c, False) for c in scalars))
    return column


def _warn_of_dates(values: Array, name: str) -> list[Notice]:
    """A spreadsheet's day numbers and Unix times are read as dates only if declared so."""
    if not _DATE_NAME.search(name):
        return []
    low, high = np.nanmin(values), np.nanmax(values)
    if 30_000 < low <= high < 60_000:
        fix = f"spreadsheet day numbers. If so, save them as dates and {declare(name, 'timestamp')}"
    elif units := [u for u, ticks in PER_SECOND.items() if 5e8 < low / ticks <= high / ticks < 4e9]:
        fix = f"Unix times. For their calendar, {declare(name, 'timestamp', unit=units[0])}"
    else:
        return []
    detail = f"Column {quote(name)} is learned as amounts, and may hold {fix}."
    return [Notice("dates_as_numbers", detail, name)]


def _number_or_id(cells: Cells, config: ModelConfig) -> _Inferred:
    name, values = cells.name, [parse_scalar(cell) for cell in cells.scalars()]
    if any(isinstance(value, float) and value % 1 for value in values):
        return "number", []
    if any(map(_is_too_long, values)):
        cause = "holds whole numbers that are too long for a float"
    elif _ID_NAME.fullmatch(name):
        cause = "is named like an id or a code"
    else:
        return "number", []
    if config.target_statistics:
        detail = (
            f"Column {quote(name)} {cause}, so its numbers are learned as categories. If they are "
            f"amounts, {declare(name, 'number')}."
        )
        return "category", [Notice("numbers_as_categories", detail, name)]
    if len(cells.index) >= _NAMED_ID_ROWS and mostly_new(cells):
        return "number", [id_notice(name, config)]
    if not any(map(_is_too_long, values)):
        return "number", []
    detail = (
        f"Column {quote(name)} {cause}, so near ones are learned as the same amount. If they are "
        f"ids, {declare(name, 'category')}."
    )
    return "number", [Notice("looks_like_id", detail, name)]


def _is_too_long(value: Cell) -> bool:
    return type(value) is int and value.bit_length() < 1_000 and float(value) != value


def _from_cells(cells: Cells, config: ModelConfig) -> _Inferred:
    kinds = _by_kind(cells)
    numbers, booleans, words = kinds["number"], kinds["boolean"], kinds["word"]
    present = sum(kind.rows for kind in kinds.values())
    if not present:
        return None, []
    if booleans.rows == present:
        return "boolean", []
    if 2 * kinds["timestamp"].rows >= present:
        return "timestamp", []
    # Beside 45:10, which is no time of day, 12:34 is a duration or a score.
    if 2 * kinds["time"].rows >= present and not any(":" in str(word) for word in words.values):
        return "time", []
    if 2 * words.rows > present and is_text(cells):
        return ("text", []) if config.linear else ("category", [text_notice(cells.name, config)])
    if not numbers.rows:
        return "category", _check_words(cells, words)
    whole = all(isinstance(value, int | float) and value % 1 == 0 for value in numbers.values)
    padded = (p for p in numbers.places if re.match(ZERO_PADDED_CODE, str(cells.values[p])))
    examples, remark = list(padded) if whole else [], "looks like a code"
    others = present - numbers.rows
    if not examples:
        distinct = sum(len(kind.values) for kind in kinds.values()) - len(numbers.values)
        # A number column refuses a stray word and names its row. A category would take it.
        scaled = any(_WHOLE_WITH_SCALE.fullmatch(str(word)) for word in words.values)
        if not (scaled or _are_codes(numbers, whole, others, distinct)):
            return "number", []
        if others <= numbers.rows:
            examples = [p for kind in kinds.values() if kind is not numbers for p in kind.places]
        elif len(words.values) >= _SEVERAL:
            return "category", _check_words(cells, words)
        else:
            examples, remark = numbers.places, "is a number among words"
    row = int(np.argmax(cells.index == examples[0]))
    detail = (
        f"Row {row}, column {quote(cells.name)}: {quote(cells.values[examples[0]])} {remark}, so "
        "the column's numbers are learned as categories. If it is a mistake, correct it. If they "
        f"are amounts, {declare(cells.name, 'number')}."
    )
    return "category", [Notice("numbers_as_categories", detail, cells.name)]


def _texts(cells: Cells) -> list[str]:
    return [cell for cell in cells.scalars() if isinstance(cell, str)]


def _by_kind(cells: Cells) -> dict[str, _Kind]:
    kinds = {name: _Kind() for name in ("number", "word", "boolean", "timestamp", "time")}
    texts = [text for text in _texts(cells) if not is_missing_mark(text)]
    (patterns, dates), codes = date_formats(texts), _codes_like_amounts(texts)
    for place, (cell, count) in enumerate(zip(cells.scalars(), cells.counts(), strict=True)):
        if is_missing(cell, cells.untyped):
            continue
        if not isinstance(cell, str):
            name = "boolean" if isinstance(cell, bool) else "number"
        elif cell not in codes and (numeral := read_amount(cell)):
            name, cell = "number", numeral.value
        elif is_missing_mark(cell):  # "NaN" in JSON, which a number column refuses
            name, cell = "number", 0
        elif cell.lower() in BOOLEANS:
            name, cell = "boolean", BOOLEANS[cell.lower()]
        elif read_timestamp(cell) or (cell in dates and len(patterns) == 1):
            name = "timestamp"
        else:
            name = "word" if read_clock(cell) is None else "time"
        kind = kinds[name]
        kind.places.append(place)
        kind.rows += count
        kind.values.add(cell)
    return kinds


def _codes_like_amounts(texts: list[str]) -> set[str]:
    """A few values such as 2B or 4K are codes, unless the whole column is amounts."""
    codes = set(filter(_WHOLE_WITH_SCALE.fullmatch, texts))
    amounts = any(not code.endswith("B") for code in codes) or any("." in text for text in texts)
    return set() if len(codes) > FEW or (amounts and all(map(read_amount, texts))) else codes


def _are_codes(numbers: _Kind, whole: bool, word_rows: int, distinct_words: int) -> bool:
    """Tell codes such as 12, A7 and "5 or more" from numbers with typos or a word for unknown."""
    few_numbers = len(numbers.values) <= FEW
    if word_rows > numbers.rows:
        return few_numbers or distinct_words >= _SEVERAL
    common = word_rows >= _SEVERAL and 10 * word_rows >= word_rows + numbers.rows
    return whole and common and (few_numbers or distinct_words >= _SEVERAL)


def _check_words(cells: Cells, words: _Kind) -> list[Notice]:
    """Report numbers with a unit and dates that no pattern reads: categories have no order."""
    texts = [cells.scalar(place) for place in words.places]
    if not texts:
        return []
    name, example = cells.name, quote(texts[0])
    if all(map(LOCAL_DATE.fullmatch, texts)) and not date_formats(texts[:1])[0]:
        detail = (
            f"Column {quote(name)} holds dates such as {example}, which are learned as categories. "
            f"Write them as 2024-01-31, and {declare(name, 'timestamp')}."
        )
        return [Notice("dates_as_categories", detail, name)]
    if not share_a_unit(texts):
        return []
    if len(words.values) > FEW:
        problem = f"is a number with a unit. Write bare numbers, or {declare(name, 'category')}."
        raise cells.refuse(words.places[0], "not_a_number", problem)
    detail = (
        f"Column {quote(name)} holds numbers with a unit, such as {example}, which are learned as "
        f"categories. If they are amounts, write bare numbers and {declare(name, 'number')}."
    )
    return [Notice("numbers_as_categories", detail, name)]
