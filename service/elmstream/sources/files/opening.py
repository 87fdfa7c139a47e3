"""Opens a file or a pipe with the reader for its format, which its content tells."""

import gzip
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from elmstream.errors import InvalidInput, Unreadable
from elmstream.sources.files.formats.arff import ArffSource
from elmstream.sources.files.formats.arrow import IpcFileSource, IpcStreamSource, ParquetSource
from elmstream.sources.files.formats.json_array import JsonArraySource
from elmstream.sources.files.formats.text import CsvSource, JsonLinesSource
from elmstream.sources.files.formats.workbook import WorkbookSource
from elmstream.sources.files.partitions import STDIN, Partition
from elmstream.sources.files.source import ReadOptions, Source, naming_errors
from elmstream.tables.formats.charsets import find_encoding

_BUFFER_BYTES = 2**18  # a file's format is told from its first buffer
_PROBE_ROWS = 100
_SIGNATURES: dict[bytes, type[Source]] = {
    b"PAR1\x15": ParquetSource,
    b"ARROW1\0\0": IpcFileSource,
    b"\xff\xff\xff\xff": IpcStreamSource,
    b"PK\x03\x04": WorkbookSource,
    b"\xd0\xcf\x11\xe0": WorkbookSource,
}
_ARFF = re.compile(r"(%[^\r\n]*+\s*+)*+@(relation|attribute)\b", re.I)
_ARRAY = re.compile(r"\[\s*([]{[]|$)")
# A comment above the records is then reported as such, and not as a ragged CSV.
_RECORDS = re.compile(r'((#|//|```).*+\s*+)*+\{\s*["}]')
_DOCUMENT = re.compile(r'\{(\s*[\r\n]|[^][{}]*"(records|X)"\s*:\s*\[\s*[{[])')


@contextmanager
def open_source(
    partition: Partition, options: ReadOptions, rereadable: bool = False
) -> Iterator[Source]:
    """A pipe is copied to a temporary file if it must be `rereadable`."""
    path, name, warn = partition.path, partition.name, options.warn
    options = replace(options, warn=lambda detail: warn(f"{name}: {detail}"))
    with ExitStack() as stack:
        with naming_errors(name):
            raw = io.FileIO(sys.stdin.fileno(), closefd=False) if path == STDIN else io.FileIO(path)
            # Only `raw` is closed: a buffer would wait for the thread that reads a pipe.
            file: Any = io.BufferedReader(stack.enter_context(raw), _BUFFER_BYTES)
            seekable = file.seekable() and not file.tell()
            if zipped := file.peek().startswith(b"\x1f\x8b"):
                unzipped: Any = gzip.GzipFile(fileobj=file)
                file = io.BufferedReader(unzipped, _BUFFER_BYTES)
            kind = _find_format(file.peek(), options.encoding)
            if kind.needs_plain_file:
                rereadable, seekable = True, seekable and not zipped
            if rereadable and not seekable:
                copy = stack.enter_context(tempfile.TemporaryFile(buffering=_BUFFER_BYTES))
                shutil.copyfileobj(file, copy)
                copy.seek(0)
                file, seekable = copy, True
        yield kind(partition, file, seekable, options)


class Files:
    """The sources of some partitions, to be gone through more than once.

    Several are opened one at a time, and those with no rows are left out. A single one stays open
    throughout, since it may be a pipe.
    """

    def __init__(
        self, partitions: list[Partition], options: ReadOptions, rereadable: bool = False
    ) -> None:
        self.partitions, self.options = partitions, options
        self._stack = ExitStack()
        self._single = None
        if len(partitions) == 1:
            self._single = self._stack.enter_context(
                open_source(partitions[0], options, rereadable)
            )
        self.rereadable = self._single is None or self._single.rereadable

    def close(self) -> None:
        self._stack.close()

    def sources(self, start: int = 0) -> Iterator[tuple[int, Source]]:
        """Yield each with its place among the partitions, from `start` on."""
        if self._single:
            yield 0, self._single
            return
        any_rows = start > 0
        for place, partition in enumerate(self.partitions[start:], start):
            with open_source(partition, self.options) as source:
                if _has_rows(source):
                    any_rows = True
                    yield place, source
        if not any_rows:
            raise InvalidInput("empty_block", f"All {len(self.partitions):,} files are empty.")


def _has_rows(source: Source) -> bool:
    try:
        next(source.batches(_PROBE_ROWS))
    except InvalidInput as error:
        if error.code != "empty_block":
            raise
        return False
    return True


def _find_format(start: bytes, charset: str | None) -> type[Source]:
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return kind
    text = start.decode(find_encoding(start, charset), "ignore").lstrip("\ufeff \t\r\n")
    if _DOCUMENT.match(text):
        raise Unreadable(
            "not_records",
            "This JSON is neither an array of records nor a record a line. If an object holds the "
            "array, take it out, as `jq .records` does.",
        )
    if _ARFF.match(text):
        return ArffSource
    if _ARRAY.match(text):
        return JsonArraySource
    return JsonLinesSource if _RECORDS.match(text) else CsvSource
