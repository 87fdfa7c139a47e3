"""A JSON array of records, read in bounded memory and posted as JSON Lines."""

import re
from collections.abc import Iterator
from functools import partial
from typing import IO

import ijson

from elmstream.errors import Unreadable
from elmstream.sources.files.formats.blocks import FileBlock, in_blocks
from elmstream.sources.files.formats.decoding import decoded
from elmstream.sources.files.formats.text import JsonLinesSource
from elmstream.tables.formats.body import JSON_LINES

READ_CHARACTERS = 2**16

_UP_TO_A_BRACE = re.compile(rb"[^}]*\}|[^}]+")
_LINE_BREAK = re.compile(rb"[\r\n][ \t\r\n]*")


class JsonArraySource(JsonLinesSource):
    unit = "record"
    needs_plain_file = True  # only its end shows that an array is whole

    def _blocks(self, rows: int, keep_empty: bool) -> Iterator[FileBlock]:
        with decoded(self._file, self.options) as array:
            yield from in_blocks(b"", enumerate(records(array), 1), rows, JSON_LINES)


def records(array: IO[str]) -> Iterator[bytes]:
    """Yield each record's own text on one line, so that its values are read as they were written.

    ijson gives no offsets. It is fed up to each `}`, so a record that it yields ends there.
    """
    parsed = ijson.sendable_list()
    parser, held, count = ijson.items_coro(parsed, "item"), bytearray(), 0
    try:
        for chunk in iter(partial(array.read, READ_CHARACTERS), ""):
            for piece in _UP_TO_A_BRACE.findall(chunk.encode()):
                parser.send(piece)
                held += piece
                if parsed:
                    if not isinstance(parsed[0], dict):
                        raise ijson.JSONError('Expecting an object, such as {"age": 31}')
                    yield _LINE_BREAK.sub(b"", held[held.index(b"{") :])
                    count += 1
                    parsed.clear()
                    held.clear()
        parser.close()
    except ijson.JSONError as error:
        cause = str(error).splitlines()[0].rstrip(".")
        detail = f"The JSON is malformed or cut short at record {count + 1:,}: {cause}."
        raise Unreadable("bad_json", detail) from None
