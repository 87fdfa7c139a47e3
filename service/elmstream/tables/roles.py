"""The columns that are not inputs: the target, the row weights and the ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elmstream.config import Task
from elmstream.errors import InvalidInput
from elmstream.state import Array
from elmstream.tables.table import Body, fold, unnamed
from elmstream.tables.values.cells import Cell, Cells, as_text, number_cells, trim
from elmstream.tables.values.wording import listing, quote

USUAL_TARGETS = ("target", "label", "y")  # tried in this order, if no target is named
_LONGEST_ID = 1_000


@dataclass(frozen=True)
class Roles:
    """What a request's query parameters say."""

    target: str | None = None
    task: Task | None = None
    weight: str | None = None
    id: str | None = None

    def joined(self, body: "Body | Roles") -> "Roles":
        """Add what the body's keys say."""
        if body.target is None and body.task is None and body.weight is None:
            return self
        for key in ("target", "task", "weight"):
            query, sent = getattr(self, key), getattr(body, key)
            if query is not None and sent is not None and query != sent:
                raise InvalidInput(
                    "contradiction",
                    f"The query says {key} is {quote(query)}, and the body says {quote(sent)}. "
                    "Give it once.",
                )
        return Roles(
            self.target if body.target is None else body.target,
            body.task or self.task,
            self.weight if body.weight is None else body.weight,
            self.id,
        )


def find(name: str | None, names: Sequence[str] | None) -> int | None:
    """Return the place of a name: as it is spelled, or else in any case."""
    if name is None or names is None:
        return None
    if trim(name) in names:
        return names.index(trim(name))
    wanted = fold(name)
    alike = [place for place, other in enumerate(names) if fold(other) == wanted]
    return alike[0] if len(alike) == 1 else None


def column_names(body: Body) -> Sequence[str]:
    return body.table.names or [unnamed(place) for place in range(body.table.width)]


def absent(role: str, name: str, names: Sequence[str] | None) -> InvalidInput:
    found = (
        f"The columns are {listing(names)}." if names else "The columns have no names but x0, x1…"
    )
    return InvalidInput(
        f"missing_{role}",
        f"The {role} column {quote(name)} is missing. {found}",
        column=name[:1000],
    )


def row_ids(body: Body, roles: Roles) -> list[Cell] | None:
    """Return each row's id as it was sent, or None if the request asks for none."""
    if roles.id is None:
        return None if body.ids is None else checked_ids(body.ids)
    if body.ids is not None:
        raise InvalidInput("contradiction", 'Give either "ids" or ?id=, not both.')
    position = find(roles.id, column_names(body))
    if position is None:
        raise absent("id", roles.id, body.table.names)
    cells = body.table.cells(position)
    if cells.untyped:  # padding is the CSV's, not the id's
        cells.values = [cell and cell.strip() for cell in cells.values]
    return checked_ids(cells.by_row(), cells.name)


def id_texts(ids: Sequence[Cell]) -> list[str]:
    """Return ids as they compare: "007" stays as it is, and 7 is "7"."""
    return [as_text(cell) if isinstance(cell, str | int | float) else "" for cell in ids]


def checked_ids(ids: Sequence[Cell], column: str | None = None) -> list[Cell]:
    """Refuse a bad id. Whole numbers past 64 bits become text, which a stored reply can hold."""
    texts = id_texts(ids)
    for row, text in enumerate(texts):
        if not 0 < len(text) <= _LONGEST_ID:
            raise InvalidInput(
                "bad_id",
                f"The id of row {row} is {quote(ids[row])}. "
                f"Send a number, or text of 1 to {_LONGEST_ID:,} characters.",
                row,
                column,
            )
    return [str(cell) if type(cell) is int and cell.bit_length() > 63 else cell for cell in ids]


def as_cells(name: str, values: Sequence[Cell] | Array) -> Cells:
    """Return "y" or "weights" as a column."""
    if not isinstance(values, np.ndarray):
        return Cells.of(name, values)
    return number_cells(name, values) if values.ndim == 1 else Cells.of(name, values.tolist())
