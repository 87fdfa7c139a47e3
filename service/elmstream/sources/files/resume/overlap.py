"""The rows that a file shares with earlier ones, as exports of a rolling window do.

A key has no room for its block's ids, so it holds a sketch of them: hashes of the first and the
last row, a checksum, and a byte of some rows between. Where a file holds that first or last row,
the rest of the sketch shows whether the block's other rows lie beside it.
"""

import base64
import hashlib
import struct
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from elmstream.errors import ElmstreamError
from elmstream.sources.files.source import Source, column_cells
from elmstream.sources.files.streams import Table
from elmstream.state import Array
from elmstream.tables.roles import id_texts

Key = TypeVar("Key")

_LAYOUT = struct.Struct("<6s6sI23s")  # first, last, checksum, samples
_SPACED_SAMPLES = 19  # the other four are the second and third rows from each end
_FEWEST_ROWS = 10  # without ids, fewer equal rows may be chance
_SAME_VALUES = 0.8  # of the rows with the same ids. With fewer, the ids name customers, not rows
_BLOCKS_PER_ROW = 4  # bounds the search where rows repeat


class Sketch(NamedTuple):
    first: int
    last: int
    checksum: int
    samples: bytes


def row_hashes(source: Source, rows: Table, id_column: str | None) -> Array:
    """n×2: a 48-bit hash of each row's text, and one of its id, or 0 if there are no ids."""
    hashes = np.zeros((len(rows), 2), np.uint64)
    hashes[:, 0] = _hashed(source.texts(rows))
    if id_column is not None:
        with suppress(ElmstreamError):  # the service reports it
            if (ids := column_cells(source.body(rows), id_column)) is not None:
                hashes[:, 1] = _hashed([text.strip().encode() for text in id_texts(ids)])
    return hashes


def sketch_text(hashes: Array) -> str:
    """The sketch of some rows' text, and that of their ids if they have them."""
    packed = b"".join(
        _LAYOUT.pack(
            *(int(column[end]).to_bytes(6) for end in (0, -1)),
            _checksum(column),
            column[_sampled(len(column))].astype(np.uint8).tobytes(),
        )
        for column in hashes.T
        if column[0]
    )
    return base64.urlsafe_b64encode(packed).decode()


class _Block(NamedTuple, Generic[Key]):
    key: Key
    rows: int
    sketches: list[Sketch]


class SketchIndex(Generic[Key]):
    """Learned blocks by the hash of their first or last row, with that row's offset."""

    def __init__(self) -> None:
        self.by_row: dict[int, deque[tuple[_Block[Key], int]]] = defaultdict(
            partial(deque, maxlen=_BLOCKS_PER_ROW)
        )

    def add(self, key: Key, text: str, rows: int) -> None:
        with suppress(ValueError, struct.error):  # anyone may write a key
            sketches = [
                Sketch(int.from_bytes(first), int.from_bytes(last), checksum, samples)
                for first, last, checksum, samples in _LAYOUT.iter_unpack(
                    base64.urlsafe_b64decode(text)
                )
            ]
            block = _Block(key, rows, sketches)
            for sketch in sketches:
                self.by_row[sketch.first].append((block, 0))
                self.by_row[sketch.last].append((block, rows - 1))


class HashFile:
    """Row hashes in a temporary file, so that memory doesn't grow with the rows."""

    def __init__(self) -> None:
        self.rows = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, hashes: Array) -> None:
        self._file.write(hashes.tobytes())
        self.rows += len(hashes)

    def read(self) -> Array:
        self._file.flush()
        return np.asarray(np.memmap(self._file, np.uint64, "r", shape=(self.rows, 2)))

    def close(self) -> None:
        self._file.close()


@dataclass
class Overlap:
    """`runs` are the (start, end) of the rows that were learned before, in order and apart."""

    runs: list[tuple[int, int]] = field(default_factory=list)
    has_ids: bool = False
    known_ids: bool = False  # whether some other rows have ids that were learned

    @property
    def rows(self) -> int:
        return sum(end - start for start, end in self.runs)


class OverlapSearch(HashFile, Generic[Key]):
    """Finds learned blocks in a file: `add` the hashes of all its rows, and then `find`."""

    def __init__(self, index: SketchIndex[Key]) -> None:
        super().__init__()
        self._by_row = index.by_row
        self._places: dict[int, tuple[int, bool]] = {}  # hash: its first row, and if it is an id's

    def add(self, hashes: Array) -> None:
        for place, value in enumerate(hashes.ravel().tolist()):
            if value in self._by_row:
                self._places.setdefault(value, (self.rows + place // 2, bool(place % 2)))
        super().add(hashes)

    def find(self, counts: Callable[[Key], bool], first_row: int) -> Overlap:
        """Look for the blocks whose key `counts`, from `first_row` on."""
        if not self._places:
            return Overlap()
        hashes, found, id_rows = self.read(), [], []
        for value, (row, is_id) in self._places.items():
            for block, offset in self._by_row[value]:
                if counts(block.key):
                    start = row - offset
                    if _matches(block, hashes, start):
                        found.append((max(start, first_row), min(start + block.rows, self.rows)))
                    elif is_id and row >= first_row:
                        id_rows.append(row)
        runs: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if runs and start <= runs[-1][1]:
                runs[-1] = runs[-1][0], max(end, runs[-1][1])
            elif start < end:
                runs.append((start, end))
        known_ids = any(not any(start <= row < end for start, end in runs) for row in id_rows)
        return Overlap(runs, bool(hashes[0, 1]), known_ids)


def _matches(block: _Block[Key], hashes: Array, start: int) -> bool:
    """Whether the block lies in the file from `start`. The file's ends may cut it short."""
    present = hashes[max(start, 0) : start + block.rows]
    places = start + _sampled(block.rows)
    inside = (places >= 0) & (places < len(hashes))

    def agreement(column: int) -> Array:
        samples = np.frombuffer(block.sketches[column].samples, np.uint8)
        same: Array = hashes[places[inside], column].astype(np.uint8) == samples[inside]
        return same

    def is_same(column: int) -> bool:
        checksum = block.sketches[column].checksum
        return bool(agreement(column).all()) and (
            len(present) < block.rows or _checksum(present[:, column]) == checksum
        )

    has_ids = bool(present[0, 1])
    if has_ids and len(block.sketches) > 1:
        return is_same(1) and bool(agreement(0).mean() >= _SAME_VALUES)
    return (has_ids or len(present) >= _FEWEST_ROWS) and is_same(0)


def _sampled(rows: int) -> Array:
    spaced = np.arange(_SPACED_SAMPLES) * (rows - 1) // (_SPACED_SAMPLES - 1)
    return np.array([*spaced, 1, 2, rows - 3, rows - 2]).clip(0, rows - 1)


def _checksum(column: Array) -> int:
    return int(column.sum()) % 2**32


def _hashed(texts: Sequence[bytes]) -> Array:
    digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts])
    hashes: Array = np.frombuffer(digests, "<u8") >> np.uint64(16)
    return hashes
