"""From a table's columns to X."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from elmstream.limits import Limits
from elmstream.state import Array
from elmstream.tables.schema.column import Column
from elmstream.tables.schema.fields import (
    advice,
    category_codes,
    encode,
    read_texts,
    without_declared_missing,
)
from elmstream.tables.schema.layout import Layout
from elmstream.tables.schema.numbers import (
    LARGEST,
    DecimalMarks,
    out_of_range,
    read_numbers,
    too_large,
)
from elmstream.tables.table import Table, past_limit
from elmstream.tables.values.cells import Cells

# For the field of each text column, one string a row.
Texts = dict[int, list[str]]


class Filled(NamedTuple):
    """X and its texts, and the cells that `checks.py` looks at.

    `categories` have the code of each of their values. `amounts` are number columns with text.
    """

    X: Array
    texts: Texts
    categories: list[tuple[Column, Cells, list[float]]]
    amounts: list[tuple[Column, Cells]]


@dataclass(frozen=True)
class FieldMap:
    """Plain number columns are copied all at once, and the rest are read one by one.

    `numbers` and `others` give the model's column for each position in the table.
    """

    field_columns: tuple[str, ...]
    numbers: dict[int, Column]
    others: dict[int, Column]
    text_fields: tuple[int, ...]
    positions: Array
    fields: Array
    run: slice | None  # set where X is simply a run of the table's columns

    @classmethod
    def plan(
        cls, columns: Sequence[Column], layout: Layout, field_columns: tuple[str, ...]
    ) -> Self:
        sources = {at: columns[i] for i, at in layout.sources if columns[i].start is not None}
        numbers = {
            at: column
            for at, column in sources.items()
            if column.type == "number" and not column.missing
        }
        positions, starts = list(numbers), [column.start for column in numbers.values()]
        first, count = min(positions, default=0), len(field_columns)
        is_run = starts == list(range(count)) and positions == list(range(first, first + count))
        return cls(
            field_columns,
            numbers,
            {at: column for at, column in sources.items() if at not in numbers},
            tuple(c.start for c in columns if c.type == "text" and c.start is not None),
            np.array(positions, np.intp),
            np.array(starts, np.intp),
            slice(first, first + count) if is_run else None,
        )

    def fill(self, table: Table, timezone: str, marks: DecimalMarks, limits: Limits) -> Filled:
        """X is always in row order, so that BLAS rounds alike."""
        shape = table.rows, len(self.field_columns)
        if shape[0] * shape[1] > limits.max_cells:
            raise past_limit("cells", limits.max_cells, "Send the rows in smaller blocks")
        if self.run is not None:
            X = np.array(table.numbers[:, self.run], order="C")
        else:
            X = np.full(shape, np.nan)
            X[:, self.fields] = table.numbers.take(self.positions, axis=1)
        if out_of_range(X):
            row, place = np.argwhere(np.abs(X) > LARGEST)[0].tolist()
            raise too_large(float(X[row, place]), row, self.field_columns[place])
        todo = self.others
        if table.non_numeric and (as_text := self.numbers.keys() & table.non_numeric):
            todo = todo | {at: self.numbers[at] for at in sorted(as_text)}
        filled = Filled(X, {field: [""] * table.rows for field in self.text_fields}, [], [])
        rows = 0 if len(X) == 1 else slice(None)  # numpy sets one cell far quicker than a slice
        for position, column in todo.items():
            if column.settled and (start := column.start) is not None:
                cells = table.read(position, column.name)
                if column.missing:
                    cells = without_declared_missing(cells, column)
                if column.type == "category":
                    codes = category_codes(cells, column)
                    X[rows, start] = _by_row(codes, cells)
                    filled.categories.append((column, cells, codes))
                elif column.type == "number":
                    fix = partial(advice, column)
                    X[:, start] = read_numbers(cells, marks, fix, column.decimal)
                    filled.amounts.append((column, cells))
                elif column.type == "text":
                    texts = read_texts(cells)
                    X[:, start] = _by_row([len(text) or math.nan for text in texts], cells)
                    filled.texts[start] = [texts[place] for place in cells.index.tolist()]
                else:
                    X[:, start : start + column.width] = encode(cells, column, timezone)
        return filled


def _by_row(values: list[float], cells: Cells) -> Array | float:
    return values[0] if len(values) == 1 else np.array(values, np.float64)[cells.index]
