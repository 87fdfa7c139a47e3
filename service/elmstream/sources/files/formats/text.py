"""CSV and JSON Lines, whose rows are posted as they were written."""

from abc import abstractmethod
from collections.abc import Iterator

import pyarrow as pa

from elmstream.errors import ElmstreamError
from elmstream.sources.files.flushing import timed_batches
from elmstream.sources.files.formats.blocks import FileBlock, csv_blocks, json_lines_blocks
from elmstream.sources.files.formats.columns import csv_with, csv_without, json_with, json_without
from elmstream.sources.files.source import Source
from elmstream.sources.files.streams import Table


class TextSource(Source):
    """Its tables have the row's place, its text in UTF-8, and that text with any Hive keys."""

    unit = "line"

    @abstractmethod
    def _blocks(self, rows: int, keep_empty: bool) -> Iterator[FileBlock]: ...

    @abstractmethod
    def _with_keys(self, block: FileBlock) -> tuple[bytes, list[bytes]]:
        """The block's header and records, with a column for each of the partition's keys."""

    def _batches(self, rows: int, keep_empty: bool) -> Iterator[Table]:
        if self.rereadable:
            blocks = self._blocks(rows, keep_empty)
        else:
            single, seconds = self._blocks(1, keep_empty), self.options.flush_seconds
            blocks = map(_joined, timed_batches(single, _size, rows, seconds, read_ahead=rows))
        for block in blocks:
            self.content_type, self._head = block.content_type, block.head
            self.header = block.head.strip()
            texts = {"text": block.records}
            if self.partition.keys:
                self._head, texts["with keys"] = self._with_keys(block)
            columns = {name: pa.array(text, pa.large_binary()) for name, text in texts.items()}
            yield pa.table({"line": pa.array(block.lines, pa.int64()), **columns})

    def data(self, rows: Table) -> bytes:
        return self._head + b"\n".join([*rows.columns[-1].to_pylist(), b""])

    def texts(self, rows: Table) -> list[bytes]:
        return list(rows["text"].to_pylist())


class CsvSource(TextSource):
    def _blocks(self, rows: int, keep_empty: bool) -> Iterator[FileBlock]:
        return csv_blocks(self._file, rows, self.options, keep_empty)

    def _with_keys(self, block: FileBlock) -> tuple[bytes, list[bytes]]:
        return csv_with(block.head, block.records, self.partition.keys, block.content_type)

    def data_without(self, rows: Table, names: list[str]) -> bytes:
        return csv_without(self._head, rows.columns[-1].to_pylist(), names, self.content_type)


class JsonLinesSource(TextSource):
    def _blocks(self, rows: int, keep_empty: bool) -> Iterator[FileBlock]:
        return json_lines_blocks(self._file, rows, self.options)

    def _with_keys(self, block: FileBlock) -> tuple[bytes, list[bytes]]:
        return b"", [json_with(record, self.partition.keys) for record in block.records]

    def data_without(self, rows: Table, names: list[str]) -> bytes:
        return json_without(self.data(rows), names)

    def _find_row(self, error: ElmstreamError, rows: Table) -> int | None:
        """An error in parsing JSON names no row, so each line is tried alone."""
        for row in range(len(rows)):
            try:
                self.body(rows.slice(row, 1))
            except ElmstreamError as alone:
                if alone.code == error.code:
                    return row
        return None


def _size(single: FileBlock) -> tuple[int, int]:
    return 1, len(single.records[0])


def _joined(singles: list[FileBlock]) -> FileBlock:
    records, lines = [b.records[0] for b in singles], [b.lines[0] for b in singles]
    return FileBlock(singles[0].head, records, lines, singles[0].content_type)
