"""One column's values as they were sent, and what a single value means."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from elmstream.errors import InvalidInput
from elmstream.state import Array
from elmstream.tables.values.numerals import TYPED, Notation, read_numeral
from elmstream.tables.values.timestamps import read_timestamp
from elmstream.tables.values.wording import quote

# A JSON value. Every reader turns its format's values into these.
Cell = Any

ZERO_PADDED_CODE = r"^\s*0\d\d+\s*$"  # a code such as 007, rather than the hour or month 07
CODE_BITS = 52  # a float64 holds such a code exactly
EXACT_BELOW = 2**53  # a float64 holds every whole number below this
BOOLEANS = {"true": True, "false": False}

# Among numbers, booleans and timestamps these mean "missing". Among categories they are values.
MISSING_MARKS = frozenset(
    ["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", "--", "."]
)

_ONE_ROW = np.broadcast_to(np.intp(0), 1)  # read-only, since it is shared
_TEXT_TYPES = frozenset([str, type(None)])
_MERGEABLE: tuple[set[type], ...] = (set(), {int}, {float}, {bool})
_WHOLE = re.compile(r"([+-]?\d{1,300})(?:\.0*)?", re.ASCII)
_ZERO_PADDED = re.compile(r"0\d", re.ASCII)
_EXACT_CODE = re.compile(r"0\d|\d+[eE]\d+\Z", re.ASCII)
_ASCII_PUNCTUATION = str.maketrans("‘’“”–—\xa0", "''\"\"-- ")


@dataclass(slots=True)
class Cells:
    """A dictionary-encoded column: row i holds `values[index[i]]`, so each value is read once."""

    name: str
    values: Sequence[Cell]
    index: Array
    notation: Notation

    @classmethod
    def of(cls, name: str, cells: Sequence[Cell], notation: Notation = TYPED) -> "Cells":
        if len(cells) == 1:
            return cls(name, cells, _ONE_ROW, notation)
        # A dict would take 1, 1.0 and True for one key, so they must not meet in it.
        if set(map(type, cells)) - _TEXT_TYPES in _MERGEABLE:
            places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
            index = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
            return cls(name, list(places), index, notation)
        return cls(name, cells, np.arange(len(cells)), notation)

    @property
    def untyped(self) -> bool:
        """Whether the format has nothing but text, so that "1" may well mean 1."""
        return self.notation.delimiter is not None

    def by_row(self) -> list[Cell]:
        return [self.values[place] for place in self.index.tolist()]

    def counts(self) -> list[int]:
        """Return how many rows hold each value."""
        counts: list[int] = np.bincount(self.index, minlength=len(self.values)).tolist()
        return counts

    def refuse(self, place: int, code: str, problem: str) -> InvalidInput:
        """Make the error for `values[place]`, naming the first row that holds it."""
        row = int(np.argmax(self.index == place))
        value = self.values[place]
        shown = "an empty cell" if value is None and self.untyped else quote(value)
        detail = f"Row {row}, column {quote(self.name)}: {shown} {problem}"
        return InvalidInput(code, detail, row, self.name)

    def scalar(self, place: int) -> Cell:
        """Return `values[place]` with text trimmed, and None for an empty cell."""
        cell = self.values[place]
        if isinstance(cell, str):
            return trim(cell) or None
        if cell is None or isinstance(cell, int | float):
            return cell
        raise self.refuse(
            place,
            "nested_value",
            "is not a number, text or boolean. Give each part a column of its own, "
            'or declare the column as "ignore".',
        )

    def scalars(self) -> list[Cell]:
        return list(map(self.scalar, range(len(self.values))))


def number_cells(name: str, values: Array) -> Cells:
    distinct, index = (
        (values, _ONE_ROW) if len(values) == 1 else np.unique(values, return_inverse=True)
    )
    return Cells(name, [None if v != v else v for v in distinct.tolist()], index, TYPED)


def trim(text: str) -> str:
    """Strip whitespace and zero-width characters, and normalise to NFC."""
    text = text.strip().strip("\0").strip()
    if text.isascii():
        return text
    text = text.strip("\ufeff\u200b")
    # Sorting a long run of accents takes quadratic time.
    return unicodedata.normalize("NFC", text) if len(text) <= 1_000 else text


def is_missing_mark(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.lower() in MISSING_MARKS


def parse_scalar(cell: Cell, exact: bool = True) -> Cell:
    """Return the boolean or number that trimmed text spells, or else the cell itself.

    Zero-padded digits stay text, since 007 and 07 are different codes. So does 1,000, and if
    `exact`, 1E3: a program that means a number writes 1e+03.
    """
    if not isinstance(cell, str) or (_EXACT_CODE if exact else _ZERO_PADDED).match(cell):
        return cell
    if (boolean := BOOLEANS.get(cell.lower())) is not None:
        return boolean
    if whole := _WHOLE.fullmatch(cell):
        return int(whole[1])
    numeral = read_numeral(cell)
    if (
        numeral is None
        or not math.isfinite(numeral.value)
        or (numeral.whole and numeral.mark == ",")
    ):
        return cell
    return int(numeral.value) if numeral.value.is_integer() else numeral.value


def canonical(cell: Cell, exact: bool = True) -> str:
    """Return the text by which a category or class is known, whatever format it came in.

    Columns of format 1 were not `exact`: 1E3 was 1000, and a float32's 0.1 was 0.10000000149.
    """
    value = parse_scalar(cell, exact)
    if exact and isinstance(value, float) and abs(value) < 2**23:
        single = np.float32(value)
        value = float(str(single)) if float(single) == value else value
    if isinstance(value, str):
        if moment := read_timestamp(value):
            return moment.isoformat()
        return value if value.isascii() else value.translate(_ASCII_PUNCTUATION)
    return as_text(value)


def as_text(cell: Cell) -> str:
    """Write a scalar as text, with whole numbers in one form."""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def category_code(cell: Cell, exact: bool = True) -> int:
    """Hash a trimmed value the same way in every process and release."""
    is_short = len(cell) < 100 if isinstance(cell, str) else abs(cell) < 1e100
    return _cached_code(cell, exact) if is_short else _code(cell, exact)


def _code(cell: Cell, exact: bool) -> int:
    digest = blake2b(canonical(cell, exact).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> (64 - CODE_BITS)


_cached_code = lru_cache(maxsize=2**15, typed=True)(_code)


def merged_spellings(cells: Sequence[Cell], keys: Sequence[object]) -> tuple[str, str] | None:
    """Find two texts with one key that may be different codes, as 250.1 and 250.10 are."""
    if len(set(keys)) == len(keys):
        return None
    first: dict[object, str] = {}
    for cell, key in zip(cells, keys, strict=True):
        has_mark = isinstance(cell, str) and not cell.lstrip("+-").isdigit() and read_numeral(cell)
        if has_mark and first.setdefault(key, cell) != cell:
            return first[key], cell
    return None
