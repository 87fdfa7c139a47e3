"""Replaces the former names of renamed columns in a request with their present names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from elmstream.tables.roles import Roles
from elmstream.tables.schema.names import Names
from elmstream.tables.table import Body, Table
from elmstream.tables.values.cells import Cells, canonical


def with_present_names(names: Names, body: Body, roles: Roles) -> tuple[Body, Roles]:
    """`roles` must already hold what the body says of them."""
    target, weight, row_id = (
        name and names.present(name) for name in (roles.target, roles.weight, roles.id)
    )
    rebuild = body.rebuild
    body = replace(
        body,
        table=_renamed(names, body.table),
        target=None,
        weight=None,
        id_columns=tuple(names.present(name) for name in body.id_columns),
        rebuild=None if rebuild is None else lambda columns: _renamed(names, rebuild(columns)),
    )
    return body, Roles(target, roles.task, weight, row_id)


def _renamed(names: Names, table: Table) -> Table:
    if table.names is None:
        return table
    sent = tuple(names.present(name) for name in table.names)
    if len(set(sent)) < len(sent):
        return _merged(table, sent)
    if sent == table.names:
        return table

    def with_decimal_of(positions: Sequence[int]) -> Table | None:
        other = table.with_decimal_of(positions) if table.with_decimal_of else None
        return None if other is None else replace(other, names=sent)

    return replace(table, names=sent, with_decimal_of=with_decimal_of)


def _merged(table: Table, sent: tuple[str, ...]) -> Table:
    """Join the columns that now share a name, as records from before and after a rename have."""
    groups: dict[str, list[int]] = {}
    for position, name in enumerate(sent):
        groups.setdefault(name, []).append(position)
    sources = list(groups.values())
    place_of = {position: place for place, group in enumerate(sources) for position in group}

    def read(place: int, name: str) -> Cells:
        cells, *others = (table.cells(position, name) for position in sources[place])
        for other in others:
            cells = _coalesced(cells, other)
        return cells

    def keys() -> Iterator[list[int]]:
        for record in table.keys() if table.keys else ():
            yield [place_of[position] for position in record]

    joined = {place for place, group in enumerate(sources) if len(group) > 1}
    return Table(
        tuple(groups),
        np.ascontiguousarray(table.numbers[:, [group[0] for group in sources]]),
        frozenset(joined | {place_of[position] for position in table.non_numeric}),
        read,
        table.notation,
        keys if table.keys else None,
    )


def _coalesced(first: Cells, second: Cells) -> Cells:
    rows, one, two = first.by_row(), first.scalars(), second.scalars()
    for row, (a, b) in enumerate(zip(first.index.tolist(), second.index.tolist(), strict=True)):
        if one[a] is None:
            rows[row] = second.values[b]
        elif two[b] is not None and canonical(one[a]) != canonical(two[b]):
            cell = Cells(first.name, rows, np.arange(len(rows)), first.notation)
            problem = "differs from the value under the column's other name. Send one of them."
            raise cell.refuse(row, "duplicate_column", problem)
    return Cells.of(first.name, rows, first.notation)
