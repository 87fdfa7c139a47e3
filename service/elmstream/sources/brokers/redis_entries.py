"""A Redis stream's entry, its position, and entries as CSV, which is how their text gets typed."""

import base64
import re
import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import msgspec

from elmstream.errors import Unreadable
from elmstream.sources.brokers.reader import bad_position

CONTENT_TYPE = (
    "text/csv; header=present; delimiter=comma; columns=some; quotes=trusted; charset=utf-8"
)

# The last entry learned: its id, its number among all those ever added, and its checksum.
_POSITION = re.compile(r"(\d{1,19}-\d{1,19})(?:/(\d{0,19})/([0-9a-f]{8}))?", re.ASCII)
_NEEDS_QUOTES = re.compile(rb'[,"\r\n]')
_BLANK = re.compile(r"[\s,]*")

# The field names, their values, and the values as a line of CSV.
Row = tuple[list[bytes], list[bytes], bytes]


class Entry(msgspec.Struct, gc=False):
    """`fields` holds names and values in turn, as Redis sends them.

    `parsed` is their row, or why they are not a mapping of text to text.
    """

    source: str
    stream: str
    id: str
    fields: list[bytes]
    parsed: Row | str
    number: int | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.fields)) if isinstance(self.parsed, str) else len(self.parsed[2])

    def row(self) -> Row:
        if isinstance(self.parsed, str):
            raise Unreadable("bad_entry", self.parsed)
        if _BLANK.fullmatch(self.parsed[2].decode()):  # CSV would drop it
            raise Unreadable("bad_entry", "Every field is empty. Give the entry a target.")
        return self.parsed

    def checksum(self) -> str:
        return checksum(self.fields)

    def position(self) -> str:
        return f"{self.id}/{self.number or ''}/{self.checksum()}"

    def location(self) -> dict[str, Any]:
        return {"stream": self.stream, "id": self.id}

    def content(self) -> dict[str, Any]:
        if isinstance(self.parsed, str):
            return {"record_base64": [base64.b64encode(text).decode() for text in self.fields]}
        texts = [text.decode() for text in self.fields]
        return {"record": dict(zip(texts[::2], texts[1::2], strict=True))}


def read_entries(source: str, stream: str, reply: Iterable[Any]) -> list[Entry]:
    """The entries in a reply to XRANGE. Most have the names of the last, which are checked once."""
    entries, names, names_problem = [], list[bytes](), None
    for entry_id, fields in reply:
        if (own := fields[::2]) != names:
            names, names_problem = own, _problem_of_names(own)
        line = _line(values := fields[1::2])
        parsed = names_problem or _problem_of_text(line) or (names, values, line)
        entries.append(Entry(source, stream, entry_id.decode(), fields, parsed))
    return entries


def _problem_of_names(names: list[bytes]) -> str | None:
    if len(set(names)) < len(names):
        return "Two fields have the same name. Give each column once."
    return _problem_of_text(b" ".join(names))


def _problem_of_text(text: bytes) -> str | None:
    try:
        text.decode()
    except UnicodeDecodeError:
        return "A field is not UTF-8 text. Write numbers and text as UTF-8."
    return None


def checksum(fields: list[bytes]) -> str:
    return f"{zlib.crc32(b' '.join(fields)):08x}"


def parse_position(source: str, position: str | None) -> tuple[str, int | None, str | None]:
    """Return the id, number and checksum. A position that was set by hand has only the id.

    The number is then unknown until the reader has caught up.
    """
    if position is None:
        return "0-0", None, None
    if not (match := _POSITION.fullmatch(position)):
        raise bad_position(source, position, "an entry's id")
    return match[1], int(match[2]) if match[2] else None, match[3]


def to_csv(rows: Sequence[Row]) -> bytes:
    """A field that an entry lacks is an empty cell."""
    header = rows[0][0]
    if any(names != header for names, _, _ in rows):
        header = list(dict.fromkeys(chain.from_iterable(names for names, _, _ in rows)))
    lines = [b",".join(map(_quoted, header))]
    for names, values, line in rows:
        if names != header:
            cells = dict(zip(names, values, strict=True))
            line = _line([cells.get(name, b"") for name in header])
        lines.append(line)
    return b"\n".join(lines) + b"\n"


def _line(values: list[bytes]) -> bytes:
    """Much quicker than the csv module, which would have each value decoded first."""
    line = b",".join(values)
    if len(line) - len(line.translate(None, b',"\r\n')) < len(values):  # only the joining commas
        return line
    return b",".join([_quoted(value) if _NEEDS_QUOTES.search(value) else value for value in values])


def _quoted(value: bytes) -> bytes:
    return b'"%b"' % value.replace(b'"', b'""')
