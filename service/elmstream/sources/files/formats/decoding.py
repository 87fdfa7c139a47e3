"""A file's bytes as text, in the encoding that the user names or that its start shows."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from elmstream.errors import Unreadable
from elmstream.sources.files.source import ReadOptions
from elmstream.tables.formats.charsets import charset_warnings, find_encoding

_START_BYTES = 2**18


class Peekable(io.RawIOBase):
    """A file whose `start` can be looked at first, since a pipe can't seek."""

    def __init__(self, file: IO[bytes]) -> None:
        self._read = getattr(file, "read1", file.read)
        self.start: bytes = self._read(_START_BYTES)
        self._unread = io.BytesIO(self.start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def utf8_lines(source: Peekable, options: ReadOptions) -> Iterator[bytes]:
    """Yield UTF-8 lines with their ends. After an ASCII start, any line may show the encoding."""
    encoding = _encoding(source.start, options)
    known = bool(options.encoding) or not source.start.isascii()
    by_line = encoding in ("utf-8", "utf-8-sig", "cp1252")
    number = 0
    try:
        # latin-1 maps each byte to itself, so lines can be split before they are decoded.
        with io.TextIOWrapper(
            io.BufferedReader(source), "latin-1" if by_line else encoding, newline=""
        ) as text:
            for line in text:
                data = line.encode("latin-1" if by_line else "utf-8")
                if by_line and not line.isascii():
                    if not known:
                        encoding, known = _encoding(data, options), True
                    data = data.decode(encoding).encode()
                yield data if number else data.removeprefix(codecs.BOM_UTF8)
                number += 1
    except (UnicodeError, Unreadable):
        detail = f"Line {number + 1:,}{'' if by_line else ' or a later one'} is not valid "
        raise Unreadable("bad_encoding", f"{detail}{encoding}. Save the file as UTF-8.") from None


@contextmanager
def decoded(file: Any, options: ReadOptions) -> Iterator[IO[str]]:
    """A buffered file as text. It stays open afterwards."""
    text = io.TextIOWrapper(file, _encoding(file.peek(), options))
    try:
        yield text
    except UnicodeError:
        detail = "The text can't be decoded. Save the file as UTF-8, or name its --encoding."
        raise Unreadable("bad_encoding", detail) from None
    finally:
        if not text.closed:
            text.detach()


def _encoding(start: bytes, options: ReadOptions) -> str:
    encoding = find_encoding(start, options.encoding)
    for notice in charset_warnings(encoding, options.encoding):
        options.warn(notice.detail)
    return encoding
