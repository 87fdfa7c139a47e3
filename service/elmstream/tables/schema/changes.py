"""Declaring, retyping, retiring and renaming a model's columns."""

from collections.abc import Mapping
from dataclasses import replace

from elmstream.config import ColumnConfig, Declaration
from elmstream.errors import Conflict, InvalidInput
from elmstream.tables.roles import find
from elmstream.tables.schema.column import Column
from elmstream.tables.schema.matching import match_names
from elmstream.tables.schema.names import Names
from elmstream.tables.table import clean_names
from elmstream.tables.values.wording import declare, listing, quote


def with_declared(names: Names, declared: Mapping[str, Declaration]) -> tuple[Names, list[int]]:
    """Return the names with these types, and the fields of learned columns that this retires."""
    columns = {column.name: column for column in names.columns}
    retired: list[int] = []
    for name, declaration in zip(as_known(names, list(declared)), declared.values(), strict=True):
        if name in names.roles:
            continue
        new = ColumnConfig(type=declaration) if isinstance(declaration, str) else declaration
        column = columns.get(name, Column(name))
        if column.type != new.type:
            retired += column.fields if column.settled else ()
            column = Column(name, new.type)
        columns[name] = replace(
            column,
            settled=True,
            declared=True,
            format=None if new.unit else new.format or column.format,
            unit=None if new.format else new.unit or column.unit,
            missing=tuple(new.missing or ()),
        )
    if retired and all(column.type == "ignore" for column in columns.values()):
        raise InvalidInput("no_inputs", "That would leave the model no input column. Keep one.")
    return replace(names, columns=tuple(columns.values())), retired


def as_known(names: Names, sent: list[str]) -> list[str]:
    """Spell each name as the model does, if it knows it in another case or by a former name."""
    cleaned = clean_names([names.present(name) for name in sent])
    known = [column.name for column in names.columns] + names.roles
    spelled = {place: name for name, place in match_names(cleaned, known).items()}
    return [spelled.get(place, name) for place, name in enumerate(cleaned)]


def with_renamed(names: Names, former: str, name: str) -> tuple[Names, str]:
    """Return the names with one changed, and that one as the model spelled it."""
    (old,), (new,) = as_known(names, [former]), clean_names([name])
    known = [column.name for column in names.columns] + names.roles
    if old not in known:
        detail = f"The model has no column {quote(old)} to rename. It has {listing(known)}."
        raise InvalidInput("unknown_column", detail, column=old)
    if old == new:
        return names, old
    # A column that already has the new name is dropped, if nothing was learned from it.
    columns = [c for c in names.columns if c.name != new or c.start is not None]
    others = [other for other in [*(c.name for c in columns), *names.roles] if other != old]
    if find(new, others) is not None:
        raise Conflict(
            "column_conflict",
            f"The model has another column called {quote(new)}. Choose another name, or first "
            f"retire that one: {declare(new, 'ignore')}.",
            column=new,
        )

    def renamed(other: str) -> str:
        return new if other == old else other

    aliases = {alias: renamed(to) for alias, to in {**names.aliases, old: new}.items()}
    aliases.pop(new, None)
    changed = Names(
        columns=tuple(replace(c, name=new) if c.name == old else c for c in columns),
        target=names.target and renamed(names.target),
        weight=names.weight and renamed(names.weight),
        id_columns=tuple(map(renamed, names.id_columns)),
        started=names.started,
        aliases=aliases,
    )
    return changed, old
