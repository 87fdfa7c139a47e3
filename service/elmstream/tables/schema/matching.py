"""Which of a table's columns is which of a model's."""

import difflib
from collections.abc import Collection, Sequence

from elmstream.errors import InvalidInput, Notice
from elmstream.tables.formats.csv.delimiter import DELIMITERS
from elmstream.tables.schema.column import Column
from elmstream.tables.schema.names import Names
from elmstream.tables.table import Table, fold, unnamed
from elmstream.tables.values.numerals import read_numeral
from elmstream.tables.values.wording import declare, listing, patch, quote

_MOST_WARNINGS = 20


def match_names(sent: Sequence[str], known: Sequence[str]) -> dict[str, int]:
    """Return the position of each known name that was sent: as spelled, or else in any case."""
    positions = {name: position for position, name in enumerate(sent)}
    found = {name: positions.pop(name) for name in known if name in positions}
    if positions and len(found) < len(known):
        wanted, left = _by_fold([n for n in known if n not in found]), _by_fold(positions)
        for key in wanted.keys() & left.keys():
            if len(wanted[key]) == len(left[key]) == 1:
                found[wanted[key][0]] = positions[left[key][0]]
    return found


def names_by_position(width: int, known: Names) -> tuple[str, ...]:
    """Name unnamed columns after the model's, in order."""
    columns = known.columns
    names = tuple(column.name for column in columns)
    if not known.started:
        fresh = tuple(map(unnamed, range(width)))
        if set(fresh).issuperset(names):
            return fresh
    # Columns that are ignored, or declared and yet to appear, may be left out.
    inputs = tuple(column.name for column in columns if column.type != "ignore")
    choices = [names, inputs, tuple(c.name for c in columns if c.start is not None)]
    # A table without a header may have its target, weights and ids in their places.
    places = map(unnamed, range(len(names) + len(known.roles)))
    whole = tuple(known.aliases.get(name, name) for name in places)
    if set(whole) == {*names, *known.roles}:
        choices += [whole, tuple(name for name in whole if name != known.target)]
    for choice in choices:
        if len(choice) == width:
            return choice
    raise InvalidInput(
        "wrong_width",
        f"The rows have {width:,} values, and the model has {len(names):,} columns: "
        f"{listing(names)}. Send a value for each, or name your columns.",
    )


def unknown_column(name: str, sent: Sequence[str], known: Sequence[str]) -> InvalidInput:
    unused = {fold(other)[:64]: other for other in set(known).difference(sent) or known}
    nearest = difflib.get_close_matches(fold(name)[:64], sorted(unused), 1, 0)
    hint = ""
    if nearest:
        old = unused[nearest[0]]
        hint = f" The nearest known name is {quote(old)}."
        if old not in sent:
            hint += f" If that was renamed, {patch({'rename': {old: name}})}."
    return InvalidInput(
        "unknown_column",
        f"The model has no column {quote(name)}.{hint}{header_hint(sent)} To add it and keep what "
        f"was learned, {declare(name, 'number')} (or its type). For any new column, "
        + patch({"unknown_columns": "ignore"})
        + ' (or "add").',
        column=name,
    )


def header_hint(names: Sequence[str]) -> str:
    if any(map(read_numeral, names)):
        return " The names look like data: does the table lack its header row?"
    if len(names) == 1 and (found := set(names[0]).intersection(DELIMITERS.values())):
        name = next(name for name, mark in DELIMITERS.items() if mark in found)
        return f" If that is several names, send them unquoted, as text/csv; delimiter={name}."
    return ""


def check_absent(absent: Sequence[Column], is_records: bool) -> list[Notice]:
    """A table must hold every column that the model has seen. Records may leave some out."""
    needed = [column.name for column in absent if column.start is not None]
    if needed and not is_records:
        raise InvalidInput(
            "missing_column",
            f"The table lacks the column {listing(needed)}. Add it; its cells may be empty. "
            f"If it is gone for good, {declare(needed[0], 'ignore')}.",
            column=needed[0],
        )
    notices = [
        Notice("missing_column", f"No row has {quote(c.name)}, so it counts as missing.", c.name)
        for c in absent[:_MOST_WARNINGS]
    ]
    if rest := [column.name for column in absent[_MOST_WARNINGS:]]:
        notices.append(Notice("missing_column", f"Nor has any row {listing(rest)}."))
    return notices


def check_records(table: Table, inputs: frozenset[int], others: frozenset[int]) -> None:
    """Refuse a record that has nothing to do with the model. `others` are known non-inputs."""
    if table.keys is None or (table.rows == 1 and inputs):
        return
    for row, present in enumerate(table.keys()):
        keys = list(present)
        if inputs.isdisjoint(keys) and not (inputs and keys and others.issuperset(keys)):
            raise InvalidInput(
                "no_known_column",
                f"Record {row} has none of the model's input columns. Check its keys against the "
                "columns in the model's summary.",
                row,
            )


def _by_fold(names: Collection[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(fold(name), []).append(name)
    return groups
