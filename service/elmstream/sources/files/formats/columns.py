"""Adds and removes columns in rows of text, and leaves the others as they were."""

import re
from collections.abc import Mapping
from functools import cache

import msgspec

from elmstream.tables.formats.csv.delimiter import DELIMITERS
from elmstream.tables.roles import find

Keys = Mapping[str, str | None]


def places_left(columns: list[str], names: list[str]) -> list[int]:
    trimmed = [column.strip() for column in columns]
    dropped = {find(name, trimmed) for name in names}
    return [place for place in range(len(columns)) if place not in dropped]


def keys_to_add(keys: Keys, columns: list[str]) -> Keys:
    """Some writers leave a partition's key in its files as well."""
    return {name: value for name, value in keys.items() if find(name, columns) is None}


def csv_cell(text: str | None) -> str:
    return '"' + text.replace('"', '""') + '"' if text else ""


def csv_with(
    head: bytes, rows: list[bytes], keys: Keys, content_type: str
) -> tuple[bytes, list[bytes]]:
    """Return the header and the rows with a column for each key."""
    delimiter, line = _delimiter(content_type), head.rstrip(b"\r\n")
    keys = keys_to_add(keys, _names(line, delimiter))
    values = list(keys.values())
    if "decimal=comma" in content_type:
        values = [value and re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", value) for value in values]
    names, cells = (
        b"".join(delimiter + csv_cell(text).encode() for text in texts) for texts in (keys, values)
    )
    return head and line + names + b"\n", [row + cells for row in rows]


def csv_without(head: bytes, rows: list[bytes], names: list[str], content_type: str) -> bytes:
    delimiter, line = _delimiter(content_type), head.rstrip(b"\r\n")
    header = _names(line, delimiter)
    dropped = set(range(len(header))).difference(places_left(header, names))
    table = (_cell(delimiter).findall(row + delimiter) for row in [line, *rows])
    left = ([text for place, text in enumerate(row) if place not in dropped] for row in table)
    return b"".join((delimiter.join(row) or b'""') + b"\n" for row in left)


def json_with(record: bytes, keys: Keys) -> bytes:
    try:
        own = msgspec.json.decode(record, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:
        return record  # the service says what is wrong with it
    added = msgspec.json.encode(keys_to_add(keys, list(own)))
    return record.rstrip()[:-1] + b"," * (bool(own) and added != b"{}") + added[1:]


def json_without(data: bytes, names: list[str]) -> bytes:
    lines = []
    for record in msgspec.json.Decoder(dict[str, msgspec.Raw]).decode_lines(data):
        items = list(record.items())
        left = places_left([key for key, _ in items], names)
        lines.append(msgspec.json.encode(dict(items[place] for place in left)))
    return b"\n".join(lines)


def _delimiter(content_type: str) -> bytes:
    return next(
        m for name, m in DELIMITERS.items() if f"delimiter={name};" in content_type
    ).encode()


def _names(line: bytes, delimiter: bytes) -> list[str]:
    return [text.decode().strip().strip('"') for text in _cell(delimiter).findall(line + delimiter)]


@cache
def _cell(delimiter: bytes) -> re.Pattern[bytes]:
    return re.compile(rb'( *+(?:"(?:[^"]++|"")*+")?[^%b]*+)%b' % ((re.escape(delimiter),) * 2))
