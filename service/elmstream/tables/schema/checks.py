"""What each block shows about a column whose type is settled: warnings, and values to remember."""

import math
import re
from dataclasses import replace

from elmstream.config import ModelConfig
from elmstream.errors import Notice
from elmstream.tables.schema.column import Column
from elmstream.tables.schema.fields import format_advice
from elmstream.tables.values.amounts import SYMBOL, read_amount
from elmstream.tables.values.cells import (
    CODE_BITS,
    EXACT_BELOW,
    Cell,
    Cells,
    is_missing_mark,
    merged_spellings,
    parse_scalar,
    trim,
)
from elmstream.tables.values.date_formats import LOCAL_DATE, date_formats, may_be_date
from elmstream.tables.values.numerals import read_numeral
from elmstream.tables.values.wording import declare, listing, quote

FEW = 10  # distinct numbers that lose nothing by being categories
MOST_VALUES = 64  # that are remembered of a category
_LONGEST_VALUE = 100

# One code in 512 is sampled, so 16 of them stand for about 8,000 distinct values.
_SAMPLED_BELOW = 2**CODE_BITS // 512
_MOST_SAMPLED = 16
_ID_ROWS = 500

_SAMPLE = 50  # values that stand for a column's words or dates
_TEXT_WORDS = 3
_TEXT_ROWS = 1_000  # in more rows than these, even free text repeats
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han, which have no spaces between words.
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")

_Checked = tuple[Column, list[Notice]]


def is_text(cells: Cells) -> bool:
    """Whether the values have several words, and most of them are distinct."""
    texts = [cell for cell in cells.values[:_SAMPLE] if isinstance(cell, str)]
    sample = " ".join(text[:200] for text in texts)
    words = len(sample.split()) + (0 if sample.isascii() else len(_UNSPACED.findall(sample)) / 2)
    if not texts or words < _TEXT_WORDS * len(texts) or all(map(LOCAL_DATE.fullmatch, texts)):
        return False
    counts = [n for cell, n in zip(cells.values, cells.counts(), strict=True) if cell]
    return 2 * len(counts) > min(sum(counts), _TEXT_ROWS)


def mostly_new(cells: Cells) -> bool:
    return len(set(cells.values)) > 0.95 * len(cells.index)


def check_category(
    column: Column, cells: Cells, codes: list[float], config: ModelConfig
) -> _Checked:
    """Remember a category's few values, and warn if it holds something else. State is bounded."""
    name, notices = column.name, []
    if column.values is not None and not column.value_codes.issuperset(codes):
        column = _with_values(column, cells, codes)
    if not config.target_statistics and len(column.sampled_codes) < _MOST_SAMPLED:
        sampled = {*column.sampled_codes, *(int(code) for code in codes if code < _SAMPLED_BELOW)}
        if len(sampled) > len(column.sampled_codes):
            column = replace(column, sampled_codes=tuple(sorted(sampled)[:_MOST_SAMPLED]))
    if len(set(codes)) < len(codes) and (pair := merged_spellings(cells.scalars(), codes)):
        detail = (
            f"In column {quote(name)}, {quote(pair[0])} and {quote(pair[1])} are the same number, "
            "so they are one category. If they are different codes, put a letter before each."
        )
        notices.append(Notice("merged_categories", detail, name))
    if not column.declared and (notice := _other_type(cells, config)):
        return column, [*notices, notice]
    if column.declared and config.target_statistics:
        return column, notices
    many = len(cells.index) >= _ID_ROWS and mostly_new(cells)
    if many or len(column.sampled_codes) == _MOST_SAMPLED:
        notices.append(id_notice(name, config))
    return column, notices


def check_amounts(column: Column, cells: Cells, learned: bool) -> _Checked:
    """Remember the symbol and decimal mark of a number column's amounts, and warn of another."""
    texts = [cell for cell in cells.values if isinstance(cell, str)]
    found = [symbol.removeprefix("US") for symbol in SYMBOL.findall("\n".join(texts))]
    if not found:
        return column, []
    if learned and column.symbol is None and "%" in found:
        detail = (
            f"Column {quote(column.name)} was learned from bare numbers, and 12% is read as 12. "
            "If those were fractions, send 0.12."
        )
        return column, [Notice("mixed_units", detail, column.name)]
    if column.decimal is None:
        amounts = filter(None, map(read_amount, map(trim, texts)))
        if mark := next((a.mark for a in amounts if a.mark and a.whole is None), None):
            column = replace(column, decimal=mark)
    if column.symbol is None:
        column = replace(column, symbol=found[0])
    if len(symbols := list(dict.fromkeys([column.symbol, *found]))) == 1:
        return column, []
    detail = (
        f"Column {quote(column.name)} has amounts in {listing(symbols)}, and they are not "
        "converted. Send one unit, or the unit in a column of its own."
    )
    return column, [Notice("mixed_units", detail, column.name)]


def unseen_values(cells: Cells, codes: list[float], known: frozenset[float]) -> list[Notice]:
    places = [i for i, code in enumerate(codes) if code not in known and not math.isnan(code)]
    if not places:
        return []
    detail = (
        f"Column {quote(cells.name)} has {listing([cells.scalar(i) for i in places[:5]])}, which "
        "the model has not learned. Check the spelling and the case."
    )
    return [Notice("unseen_category", detail, cells.name)]


def id_notice(name: str, config: ModelConfig) -> Notice:
    if config.target_statistics:
        detail = (
            f"Nearly every value of column {quote(name)} is new. Each counts once it recurs. "
            f"If none ever will, as with a row's own id, {declare(name, 'ignore')}."
        )
    else:
        detail = (
            f"Column {quote(name)} has so many distinct values that it looks like an id, of which "
            f"this {config.algorithm} model tells only the commonest apart. A new `auto` model "
            f"uses them all. To leave the column out, {declare(name, 'ignore')}."
        )
    return Notice("looks_like_id", detail, name)


def text_notice(name: str, config: ModelConfig) -> Notice:
    fix = f"This {config.algorithm} model can't read words, and a new `auto` model can."
    if config.linear:
        fix = f"To learn from its words, {declare(name, 'text')}."
    detail = f"Column {quote(name)} looks like free text, and each value is learned as a category."
    return Notice("text_as_categories", f"{detail} {fix}", name)


def _with_values(column: Column, cells: Cells, codes: list[float]) -> Column:
    new: dict[float, Cell] = {}
    for place in dict.fromkeys(cells.index.tolist()):  # in row order, which all formats share
        if codes[place] not in column.value_codes and not math.isnan(codes[place]):
            value = parse_scalar(cells.scalar(place))
            # JSON readers would round a larger number, so it is kept as text.
            is_word = isinstance(value, str) or not abs(value) < EXACT_BELOW
            new.setdefault(codes[place], str(value) if is_word else value)
            if len(column.value_codes) + len(new) > MOST_VALUES or len(str(value)) > _LONGEST_VALUE:
                return replace(column, values=None)
    return replace(column, values=(*(column.values or ()), *new.values())) if new else column


def _other_type(cells: Cells, config: ModelConfig) -> Notice | None:
    """Warn of an inferred category whose values are now amounts, dates or free text."""
    name = cells.name
    if _all_fractions(cells):
        detail = (
            f"Column {quote(name)} began with codes or words, so its numbers are learned as "
            f"categories. If they are amounts, {declare(name, 'number')}."
        )
        return Notice("numbers_as_categories", detail, name)
    texts = [cell.strip() for cell in cells.values[:_SAMPLE] if isinstance(cell, str)]
    if any(map(may_be_date, texts[:2])):
        patterns, dates = date_formats(texts)
        if 2 * len(dates) >= len(texts):
            detail = f"Column {quote(name)} holds dates, which are learned as categories."
            return Notice("dates_as_categories", f"{detail} {format_advice(name, patterns)}", name)
    return text_notice(name, config) if len(texts) > 2 * FEW and is_text(cells) else None


def _all_fractions(cells: Cells) -> bool:
    """Whether every cell that holds anything is a number, and one has a fraction."""
    if set(map(type, cells.values)) == {int}:
        return False
    fraction = False
    for place in range(len(cells.values)):
        cell = cells.scalar(place)
        if cell is None or is_missing_mark(cell) or (isinstance(cell, str) and cell.isdigit()):
            continue
        if isinstance(cell, str):
            if (numeral := read_numeral(cell)) is None:
                return False
            cell = numeral.value
        fraction = fraction or (isinstance(cell, float) and not cell.is_integer())
    return fraction
