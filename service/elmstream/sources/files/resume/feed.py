"""Which rows of a file are yet to be learned, and the key to send each block under."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain

from elmstream.errors import Conflict
from elmstream.sources.files.resume.keys import BlockKey, LearnedKeys, partition_digest
from elmstream.sources.files.resume.overlap import (
    HashFile,
    Overlap,
    OverlapSearch,
    row_hashes,
    sketch_text,
)
from elmstream.sources.files.source import Source
from elmstream.sources.files.streams import Spool, Stream, Table, shuffled

# Files with the same columns that open with the same rows are taken for versions of one file.
OPENING_ROWS = 10
_SEARCHED_PIPE_ROWS = 1_000_000  # a pipe may never end

Blocks = Iterator[tuple[BlockKey, Table]]


@dataclass(frozen=True)
class FeedOptions:
    """`skip` is how many of the first rows to take as learned, whatever the keys say."""

    block_rows: int
    skip: int | None = None
    shuffle: bool = False
    id_column: str | None = None


class Cursor:
    """A place in the file, and the hash of the rows before it."""

    def __init__(self, source: Source) -> None:
        self.rows = 0
        self._source = source
        self._hash = hashlib.sha256(source.header)

    def advance(self, rows: Table) -> None:
        self.rows += len(rows)
        self._hash.update(b"\n".join([*self._source.texts(rows), b""]))

    def copy(self) -> "Cursor":
        other = Cursor(self._source)
        other.rows, other._hash = self.rows, self._hash.copy()
        return other

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:16]


class Feed:
    """Yields (key, rows) for each block that is yet to be learned.

    `skipped` counts the other rows. `matched` holds the keys that showed the file's start to be
    learned, and `overlap` what the rest of it shares with other files. If `block_rows` is lowered
    below the size of the block just yielded, that block's rows come again in smaller ones.
    """

    # Known once the first row is read.
    _first: str
    _opening: Cursor
    _cursor: Cursor
    _search: OverlapSearch[BlockKey]

    def __init__(
        self, source: Source, learned: LearnedKeys, options: FeedOptions, listing: str = ""
    ) -> None:
        self.block_rows = options.block_rows
        self.skipped = 0
        self.matched: set[BlockKey] = set()
        self.overlap = Overlap()
        self._source, self._learned, self._options = source, learned, options
        self._partition, self._listing = partition_digest(source.partition), listing

    def __iter__(self) -> Blocks:
        source, options = self._source, self._options
        with closing(Spool()) as held, closing(OverlapSearch(self._learned.sketches)) as search:
            self._search = search
            if source.rereadable and self._learned.sketches.by_row:
                for rows in source.batches(options.block_rows):
                    search.add(row_hashes(source, rows, options.id_column))
            unread = Stream(source.batches(options.block_rows))
            keys = self._keys_with_same_opening(unread)
            yield from self._skip_learned(keys, unread, held)
            rest = Stream(chain(held, unread))
            self._check_start(keys, rest)
            if not source.rereadable:
                yield from self._in_order(rest)  # in the batches that the timed flush has made
            self.overlap = search.find(
                self._is_of_another_file, self._cursor.rows * source.rereadable
            )
            if source.rereadable:
                yield from self._around_overlap(rest)

    def _keys_with_same_opening(self, unread: Stream) -> list[BlockKey]:
        """Return the keys of the files that open as this one does."""
        first = unread.peek(1)
        self._cursor, self._opening = Cursor(self._source), Cursor(self._source)
        self._opening.advance(first)
        self._first = self._opening.digest
        keys = self._learned.starting_with(self._first, self._partition)
        # A file that was shorter than the opening is known by all the rows it had.
        openings = [self._first]
        if keys or self._source.rereadable:  # a new pipe's first rows needn't wait for ten
            opening: Table = unread.peek(OPENING_ROWS)
            for row in range(1, len(opening)):
                self._opening.advance(opening.slice(row, 1))
                openings.append(self._opening.digest)
        return [key for key in keys if key.opening in openings]

    def _skip_learned(self, keys: list[BlockKey], unread: Stream, held: Spool) -> Blocks:
        """Move the cursor to the furthest place whose hash is in a key.

        The rows read past it are left in `held`. Yields the rest of an interrupted shuffle.
        """
        by_end = defaultdict(list)
        for key in keys:
            by_end[key.end].append(key)
        read = self._cursor.copy()
        for end in sorted(by_end):
            for rows in unread.take(end - read.rows):
                read.advance(rows)
                held.add(rows)
            if same := [key for key in by_end[end] if key.after == read.digest]:
                self.matched.update(same)
                key = min(same, key=lambda key: key.left)
                self.skipped += held.rows - key.left
                if key.left:
                    span = Stream(held).skip(key.start - self._cursor.rows)
                    yield from self._shuffled_blocks(key, Stream(shuffled(span)).skip(key.done))
                self._cursor = read.copy()
                held.clear()

    def _check_start(self, keys: list[BlockKey], rest: Stream) -> None:
        """Apply `skip`, or refuse a file whose learned rows have been edited."""
        cursor = self._cursor
        if self._options.skip is not None:
            self._skip(rest.take(self._options.skip - cursor.rows))
        elif (ahead := [key for key in keys if key.before == cursor.digest]) and rest.peek(1):
            raise Conflict(
                "file_changed",
                f"{self._source.name}: the model has learned from a file that starts like this "
                f"one and differs somewhere in its rows {cursor.rows + 1:,} to {ahead[0].end:,}, "
                "so going on could learn rows twice. If that was another file, learn this one with "
                "--skip 0. If it was this one, use --skip ROWS to say how many of the first rows "
                f"are learned (the last run got to {max(key.end for key in keys):,}"
                f"{', shuffling' * any(key.left for key in ahead)}).",
            )

    def _is_of_another_file(self, key: BlockKey) -> bool:
        return key not in self.matched and key.may_be_in(self._partition)

    def _around_overlap(self, rest: Stream) -> Blocks:
        """Only an id makes it certain that equal rows are the same rows, which can be skipped."""
        for start, end in self.overlap.runs if self.overlap.has_ids else ():
            yield from self._send(Stream(rest.take(start - self._cursor.rows)))
            self._skip(rest.take(end - start))
        yield from self._send(rest)

    def _skip(self, batches: Iterable[Table]) -> None:
        for rows in batches:
            self._advance(rows)
            self.skipped += len(rows)

    def _send(self, rows: Stream) -> Blocks:
        if self._options.shuffle:
            return self._shuffled(rows)
        return self._in_order(rows.blocks(self._options.block_rows))

    def _in_order(self, blocks: Iterable[Table]) -> Blocks:
        for block in blocks:
            while rows := block[: self.block_rows]:
                start = self._cursor.copy()
                self._advance(rows)
                hashes = row_hashes(self._source, rows, self._options.id_column)
                yield self._key(start, len(rows), sketch_text(hashes)), rows
                if len(rows) > self.block_rows:
                    self._cursor = start
                    continue
                block = block[len(rows) :]
                if not self._source.rereadable and self._search.rows < _SEARCHED_PIPE_ROWS:
                    self._search.add(hashes)

    def _shuffled(self, batches: Stream) -> Blocks:
        start = self._cursor.copy()
        with closing(HashFile()) as hashes:

            def hashed() -> Iterator[Table]:
                for rows in batches:
                    self._advance(rows)
                    hashes.add(row_hashes(self._source, rows, self._options.id_column))
                    yield rows

            permuted = Stream(shuffled(hashed()))
            if not permuted.peek(1):  # a shuffle reads every row before it yields one
                return
            key = self._key(start, 0, sketch_text(hashes.read()))
        yield from self._shuffled_blocks(key, permuted)

    def _shuffled_blocks(self, key: BlockKey, permuted: Stream) -> Blocks:
        for block in permuted.blocks(self._options.block_rows):
            while rows := block[: self.block_rows]:
                after = replace(key, done=key.done + len(rows))
                yield after, rows
                if len(rows) <= self.block_rows:
                    key, block = after, block[len(rows) :]

    def _advance(self, rows: Table) -> None:
        start, opening = self._cursor.rows, self._opening
        if start <= opening.rows < OPENING_ROWS:
            opening.advance(rows.slice(opening.rows - start, OPENING_ROWS - opening.rows))
        self._cursor.advance(rows)

    def _key(self, start: Cursor, done: int, sketch: str) -> BlockKey:
        end = self._cursor
        return BlockKey(
            self._learned.number,
            self._first,
            self._opening.digest,
            self._partition,
            self._listing,
            sketch,
            start.rows,
            end.rows,
            done,
            start.digest,
            end.digest,
        )
