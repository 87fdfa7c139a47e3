"""What each column of a request is for. It depends on names alone, so it is cached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from elmstream.errors import Conflict, InvalidInput, Notice
from elmstream.tables.roles import USUAL_TARGETS, absent
from elmstream.tables.schema.column import Column
from elmstream.tables.schema.matching import (
    check_absent,
    header_hint,
    match_names,
    names_by_position,
    unknown_column,
)
from elmstream.tables.schema.names import Names
from elmstream.tables.table import clean_names, fold, unnamed
from elmstream.tables.values.cells import trim
from elmstream.tables.values.wording import declare, listing, quote


class Request(NamedTuple):
    """All of a request that its layout depends on. `sent` is None where its columns are unnamed."""

    sent: tuple[str, ...] | None
    width: int
    is_records: bool
    is_csv: bool
    target: str | None
    weight: str | None
    ids: tuple[str, ...]
    has_y: bool
    learning: bool
    unknown_columns: str


@dataclass(frozen=True)
class Layout:
    """`sources` pairs the place of each input in `names.columns` with its place in the table."""

    names: Names
    sources: tuple[tuple[int, int], ...]
    inputs: frozenset[int]
    others: frozenset[int]
    target: int | None
    weight: int | None
    warnings: tuple[Notice, ...]


def make_layout(names: Names, request: Request) -> Layout:
    sent, learning = request.sent, request.learning
    if sent is None:
        sent = names_by_position(request.width, names)
    names = _with_roles(names, request)
    found = _match(names, sent)
    warnings: list[Notice] = []
    if names.target is None and not (learning and request.has_y):
        names, warnings = _guess_target(names, sent, found, learning)
        found = _match(names, sent)
    if learning:
        _check_roles(names, request, found)

    taken = set(found.values())
    unknown = [name for position, name in enumerate(sent) if position not in taken]
    if learning and (request.unknown_columns == "add" or not names.started):
        names = _with_columns(names, sent, found, unknown)
        found = _match(names, sent)
    elif unknown and request.unknown_columns == "error" and names.started:
        raise unknown_column(unknown[0], sent, [column.name for column in names.columns])

    inputs = [(i, column) for i, column in enumerate(names.columns) if column.type != "ignore"]
    sources = tuple((i, found[column.name]) for i, column in inputs if column.name in found)
    if not sources and not names.started and (learning or not request.width):
        raise InvalidInput(
            "no_inputs", "The rows have no input columns. Send at least one beside the target."
        )
    for name in match_names([column.name for _, column in inputs], request.ids):
        detail = (
            f"The id column {quote(name)} was learned as an input, and stays one. To keep it out, "
            f"{declare(name, 'ignore')}."
        )
        warnings.append(Notice("id_is_input", detail, name))
    warnings += check_absent([c for _, c in inputs if c.name not in found], request.is_records)
    positions = frozenset(position for _, position in sources)
    return Layout(
        names,
        sources,
        positions,
        frozenset(found.values()) - positions,
        found.get(names.target or ""),
        found.get(names.weight or ""),
        tuple(warnings),
    )


def _match(names: Names, sent: Sequence[str]) -> dict[str, int]:
    return match_names(sent, [column.name for column in names.columns] + names.roles)


def _with_roles(names: Names, request: Request) -> Names:
    """Take in the roles that a request names. Only learning is held to the model's own."""
    inputs = {c.name for c in names.columns if c.start is not None}
    id_columns = list(names.id_columns)
    chosen = {"target": names.target, "weight": names.weight}
    for role, name in (("target", request.target), ("weight", request.weight)):
        held = chosen[role]
        if name is None or (held is not None and fold(name) == fold(held)):
            continue
        (name,) = clean_names([name])
        if not request.learning:
            id_columns.append(name)
        elif held is not None or name in inputs:
            cause = f"The model's {role} column is {quote(held)}, not {quote(name)}"
            if held is None:
                cause = f"{quote(name)} is an input of the model, so it can't be the {role}"
            raise Conflict(
                f"{role}_conflict", f"{cause}. Use another model name, or DELETE this model first."
            )
        else:
            chosen[role] = name
    # An id that was already learned as an input has to stay one.
    learned = set(map(fold, inputs))
    id_columns += [name for name in map(trim, request.ids) if fold(name) not in learned]
    if chosen["target"] is not None and chosen["target"] == chosen["weight"]:
        raise InvalidInput("contradiction", "One column can't be both the target and the weight.")
    id_columns = [name for name in dict.fromkeys(id_columns) if name not in inputs]
    return _without_roles(
        replace(
            names, target=chosen["target"], weight=chosen["weight"], id_columns=tuple(id_columns)
        )
    )


def _without_roles(names: Names) -> Names:
    """Drop a declared column that turns out to be the target, the weight or an id."""
    roles = {names.target, names.weight, *names.id_columns}
    return replace(names, columns=tuple(c for c in names.columns if c.name not in roles))


def _guess_target(
    names: Names, sent: Sequence[str], found: dict[str, int], learning: bool
) -> tuple[Names, list[Notice]]:
    free = {c.name for c in names.columns if c.start is None and c.type != "ignore"}
    spelled = {position: name for name, position in found.items()}
    candidates = [
        spelled.get(position, name)
        for usual in USUAL_TARGETS
        for position, name in enumerate(sent)
        if name.lower() == usual and (position not in spelled or spelled[position] in free)
    ]
    if not candidates:
        return names, []
    warnings = []
    if learning and len(candidates) > 1:
        detail = f"{quote(candidates[0])} was taken as the target, rather than "
        detail += f"{listing(candidates[1:])}. To choose, start the model with ?target=."
        warnings.append(Notice("target_guessed", detail, candidates[0]))
    return _without_roles(replace(names, target=candidates[0])), warnings


def _check_roles(names: Names, request: Request, found: dict[str, int]) -> None:
    sent = request.sent
    if request.weight is not None and names.weight not in found:
        raise absent("weight", request.weight, sent)
    if request.has_y or names.target in found:
        return
    if sent is None:
        last = unnamed(request.width - 1)
        fix = f"The columns are called x0 to {last}: name one, as in ?target={last}."
        if names.target is not None:
            fix = f"Add the column {quote(names.target)}, and a header that names the columns."
        fix = fix if request.is_csv else 'Send "y", with a value a row.'
        raise InvalidInput("missing_target", f"There is no target. {fix}")
    if names.target is not None:
        raise absent("target", names.target, sent)
    raise InvalidInput(
        "missing_target",
        f"There is no target. Name one of the columns with ?target=: {listing(sent, 100)}."
        + header_hint(sent),
    )


def _with_columns(
    names: Names, sent: Sequence[str], found: dict[str, int], new: list[str]
) -> Names:
    """Append new columns. The first block sets the order, unless all of it was declared."""
    columns = [*names.columns, *map(Column, new)]
    if new and not names.started:
        positions = {name: position for position, name in enumerate(sent)} | found
        columns.sort(key=lambda column: positions.get(column.name, len(sent)))
    return replace(names, columns=tuple(columns))
