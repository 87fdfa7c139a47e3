"""Cutting, holding and shuffling streams of Arrow tables, in bounded memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from elmstream.state import Array

Table = Any  # a pyarrow.Table, which has no type stubs

BLOCK_BYTES = 16 * 2**20
SORTED_BYTES = 16 * 2**20  # the most that a shuffle sorts in memory
_BUCKET_BITS = 6


class Stream:
    """Rows that can be taken in batches of any size."""

    def __init__(self, batches: Iterable[Table]) -> None:
        self._batches = iter(batches)
        self._front: list[Table] = []

    def __iter__(self) -> Iterator[Table]:
        return self.take(2**63)

    def take(self, rows: int) -> Iterator[Table]:
        """Yield the next `rows` rows, or as many as there are, in pieces."""
        while rows > 0:
            batch = self._front.pop() if self._front else next(self._batches, None)
            if batch is None:
                return
            if len(batch) > rows:
                self._front.append(batch.slice(rows))
                batch = batch.slice(0, rows)
            rows -= len(batch)
            if len(batch):
                yield batch

    def skip(self, rows: int) -> "Stream":
        for _ in self.take(rows):
            pass
        return self

    def peek(self, rows: int) -> Table | None:
        while (
            sum(map(len, self._front)) < rows and (batch := next(self._batches, None)) is not None
        ):
            self._front.insert(0, batch)
        if not any(map(len, self._front)):
            return None
        return pa.concat_tables(self._front[::-1]).slice(0, rows)

    def blocks(self, rows: int) -> Iterator[Table]:
        """Yield blocks of `rows` rows, or fewer where they are very wide."""
        while True:
            pieces, size = [], 0
            for piece in self.take(rows):
                pieces.append(piece)
                if (size := size + piece.nbytes) >= BLOCK_BYTES:
                    break
            if not pieces:
                return
            yield pa.concat_tables(pieces)


class Spool:
    """A buffer of rows: in memory while they are few, and then in a temporary file."""

    def __init__(self, memory_bytes: int = 2**22) -> None:
        self._file = tempfile.SpooledTemporaryFile(memory_bytes)  # noqa: SIM115
        self._sizes: list[int] = []
        self._schema = None
        self.rows = 0

    def add(self, table: Table) -> None:
        self._schema = table.schema
        self.rows += len(table)
        for batch in table.combine_chunks().to_batches():
            self._sizes.append(self._file.write(batch.serialize()))

    def __iter__(self) -> Iterator[Table]:
        self._file.seek(0)
        for size in self._sizes:
            batch = pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), self._schema)
            yield pa.Table.from_batches([batch])

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._sizes, self.rows = [], 0

    def close(self) -> None:
        self._file.close()


def random_keys(start: int, rows: int) -> Array:
    """Draw a distinct random number for each row.

    This is SplitMix64, not numpy's generator: a shuffle must resume in one order under any release.
    """
    z = np.arange(start + 1, start + rows + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    drawn: Array = z ^ (z >> np.uint64(31))
    return drawn


def shuffled(batches: Iterable[Table]) -> Iterator[Table]:
    """Yield the rows in a random order that depends only on how many there are."""

    def drawn() -> Iterator[Table]:
        start = 0
        for batch in batches:
            yield batch.add_column(0, "", [random_keys(start, len(batch))])
            start += len(batch)

    return (table.remove_column(0) for table in _sorted(drawn(), 64 - _BUCKET_BITS))


def _sorted(batches: Iterable[Table], shift: int) -> Iterator[Table]:
    """Sort by the first column: in memory if the rows fit, else by buckets of its leading bits."""
    runs = _runs(batches)
    first = [run for run in (next(runs, None), next(runs, None)) if run is not None]
    if len(first) < 2:
        yield from first
        return
    with ExitStack() as stack:
        buckets = [stack.enter_context(closing(Spool(1))) for _ in range(2**_BUCKET_BITS)]
        for run in chain((first.pop() for _ in range(2)), runs):
            places = (run.column(0).to_numpy() >> np.uint64(shift)) % np.uint64(len(buckets))
            ends = np.searchsorted(places, np.arange(len(buckets) + 1, dtype=np.uint64))
            for bucket, start, end in zip(buckets, ends, ends[1:], strict=False):
                bucket.add(run.slice(start, end - start))
        for bucket in buckets:
            yield from _sorted(bucket, max(shift - _BUCKET_BITS, 0))
            bucket.clear()


def _runs(batches: Iterable[Table]) -> Iterator[Table]:
    held, size = [], 0
    for batch in chain(batches, [None]):
        if batch is not None:
            held.append(batch)
            size += batch.nbytes
        if held and (batch is None or size >= SORTED_BYTES):
            run, held, size = pa.concat_tables(held), [], 0
            yield run.take(np.argsort(run.column(0).to_numpy()))
