"""The task that targets suggest when none is named, and warnings about new classes."""

from collections.abc import Sequence

from elmstream.config import Label, Task
from elmstream.errors import Notice
from elmstream.tables.table import fold
from elmstream.tables.values.amounts import read_amount
from elmstream.tables.values.cells import Cell, Cells, is_missing_mark, parse_scalar, trim
from elmstream.tables.values.numerals import read_numeral, settle, share_a_unit
from elmstream.tables.values.wording import quote

LIKELY_CLASSES = range(-1, 10)
_MOST_AMOUNTS = 20  # sizes or versions; more than these are measurements


def guess_task(cells: Cells) -> Task:
    """Go by what most rows hold, so that a stray word among amounts gets reported."""
    numbers: dict[int, Cell] = {}
    margin = 0  # rows that hold a number, less those that hold anything else
    for place, (cell, rows) in enumerate(zip(cells.scalars(), cells.counts(), strict=True)):
        value = _from_csv(cell, cells) if cell and cells.untyped else cell
        if type(value) in (int, float):
            numbers[place] = value
            margin += rows
        elif value is not None and not is_missing_mark(value):
            margin -= rows
    if margin < 0:
        return "classification"
    if any(value % 1 for value in numbers.values()):
        return "regression"
    for place, value in numbers.items():
        if value not in LIKELY_CLASSES:
            raise cells.refuse(
                place,
                "ambiguous_task",
                "could be a class or an amount. "
                "Say which with ?task=classification or ?task=regression.",
            )
    return "classification"


def _from_csv(cell: Cell, cells: Cells) -> Cell:
    """Return the number that a cell spells: 2,000 is no class 2, and 05.5 is no code."""
    numeral = read_numeral(cell) if isinstance(cell, str) else None
    if numeral and numeral.whole:
        return settle(numeral, None, cells.notation) or numeral.whole
    return numeral.value if numeral and numeral.value % 1 > 0 else parse_scalar(cell, False)


def warn_of_amounts(classes: Sequence[Label], known: int, cells: Cells) -> list[Notice]:
    """Text is classes, but "1.5" and "$12.50" may be amounts that would become a class each."""
    amounts = [label for label in classes if _is_amount(label)]
    new = [label for label in classes[known:] if _is_amount(label)]
    numbers = sum(type(label) in (int, float) for label in classes)
    if not new or 2 * (len(amounts) + numbers) <= len(classes):
        return []
    fix = (
        "If they are classes, add ?task=classification. If they are amounts, use "
        "?task=regression, with a new model if this one has learned rows."
    )
    if len(amounts) > _MOST_AMOUNTS:
        places = (i for i, cell in enumerate(cells.values) if trim(str(cell)) == new[0])
        problem = f"is one of more than {_MOST_AMOUNTS} targets that look like amounts. {fix}"
        raise cells.refuse(next(places), "ambiguous_task", problem)
    detail = f"Targets such as {quote(new[0])} are text, so each is learned as a class. {fix}"
    return [Notice("numbers_as_classes", detail, cells.name)]


def _is_amount(label: Label) -> bool:
    if not isinstance(label, str):
        return False
    numeral = read_numeral(label)
    return numeral.value % 1 > 0 if numeral else bool(read_amount(label)) or share_a_unit([label])


def warn_of_typos(classes: Sequence[Label], known: int, name: str) -> list[Notice]:
    """Warn of a new class that may be a missing label, a word among numbers or a misspelling."""
    if mark := next(filter(is_missing_mark, classes[known:]), None):
        detail = (
            f"The target {quote(mark)} is learned as a class. If it marks a missing label, leave "
            'such rows out; declaring "classes" refuses them.'
        )
        return [Notice("missing_as_class", detail, name)]
    is_number = [read_numeral(str(label)) is not None for label in classes]
    if len(set(is_number[:known])) < 2 == len(set(is_number)):
        word = quote(classes[is_number.index(False)])
        return [Notice("mixed_labels", f"The classes mix numbers with {word}. Is it a slip?", name)]
    first: dict[str, Label] = {}
    for place, label in enumerate(classes):
        text = str(label)
        other = first.setdefault(fold(text).removesuffix("."), label)
        if place >= known and other is not label and len(text) > 1:  # a and A may be letters
            detail = (
                f"{quote(label)} and {quote(other)} are learned as two classes. If they are one, "
                'spell them alike; declaring "classes" refuses any other spelling.'
            )
            return [Notice("similar_classes", detail, name)]
    return []
