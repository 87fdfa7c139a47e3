"""Internal. Which rows of a file are yet to be learned, and the key to send each block under.

Nothing is kept on this machine. A block's idempotency key says how far the file had come, with a
hash of all its rows up to there, and the model lists the keys that it holds. So a feed resumes
from any machine, with any block size, after the file has grown and after a rollback.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import astuple, dataclass, replace
from itertools import chain

from elmstream.cli.sources import Source, Table
from elmstream.cli.streams import Spool, Stream, shuffled
from elmstream.errors import Conflict

# Files with the same columns that open with the same rows are taken for versions of one file.
OPENING_ROWS = 10


@dataclass(frozen=True)
class Span:
    """Of the rows from `start` to `end`, `done` are learned: all, unless they are being shuffled.

    `before` and `after` hash the file's rows up to `start` and up to `end`.
    """

    start: int
    end: int
    done: int
    before: str
    after: str

    @classmethod
    def parse(cls, key: str) -> "Span":
        start, end, done, before, after = key.split(":")[-5:]
        return cls(int(start), int(end), int(done), before, after)

    @property
    def left(self) -> int:
        return self.end - self.start - self.done


class Mark:
    """A place in the file, and the hash of the rows before it."""

    def __init__(self, source: Source) -> None:
        self.rows = 0
        self._source = source
        self._hash = hashlib.sha256(source.heading)

    def advance(self, rows: Table) -> None:
        self.rows += len(rows)
        self._hash.update(self._source.identity(rows))

    def copy(self) -> "Mark":
        other = Mark(self._source)
        other.rows, other._hash = self.rows, self._hash.copy()
        return other

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:16]


class Feed:
    """Yields (key, rows) for each block. `skipped` counts the rows found to be learned already."""

    def __init__(
        self,
        source: Source,
        list_keys: Callable[[str], list[str]],
        block_rows: int,
        number: int = 1,
        skip: int | None = None,
        shuffle: bool = False,
    ) -> None:
        self.skipped = 0
        self._source, self._block_rows = source, block_rows
        self._skip, self._shuffle = skip, shuffle
        self._rows = Stream(source.batches(block_rows))
        opening: Table = self._rows.peek(OPENING_ROWS)
        self._mark = Mark(source)
        # A file that was shorter than the opening is known by all the rows it had.
        mark, names = self._mark.copy(), []
        for row in range(len(opening)):
            mark.advance(opening.slice(row, 1))
            names.append(mark.digest)
        family = f"learn:{number}:{names[0]}:"
        self._prefix = family + mark.digest
        self._spans = [Span.parse(key) for key in list_keys(family) if key.split(":")[3] in names]

    def __iter__(self) -> Iterator[tuple[str, Table]]:
        with closing(Spool()) as held:
            yield from self._catch_up(held)
            rest = Stream(chain(held, self._rows))
            self._start(rest)
            yield from self._mixed(rest) if self._shuffle else self._in_order(rest)

    def _catch_up(self, held: Spool) -> Iterator[tuple[str, Table]]:
        """Move the mark to the furthest place that a key vouches for, leaving the rows read past it
        in `held`. A shuffle that was cut short is finished on the way."""
        by_end = defaultdict(list)
        for span in self._spans:
            by_end[span.end].append(span)
        read = self._mark.copy()
        for end in sorted(by_end):
            for rows in self._rows.take(end - read.rows):
                read.advance(rows)
                held.add(rows)
            if same := [span for span in by_end[end] if span.after == read.digest]:
                span = min(same, key=lambda span: span.left)
                self.skipped += held.rows - span.left
                if span.left:
                    yield from self._finish(span, Stream(held).skip(span.start - self._mark.rows))
                self._mark = read.copy()
                held.clear()

    def _start(self, rest: Stream) -> None:
        mark = self._mark
        if self._skip is not None:
            for rows in rest.take(self._skip - mark.rows):
                mark.advance(rows)
                self.skipped += len(rows)
        elif rest.peek(1) and (ahead := [s for s in self._spans if s.before == mark.digest]):
            raise Conflict(
                "file_changed",
                f"{self._source.name}: the model has learned from a file that starts like this "
                f"one and differs somewhere in its rows {mark.rows + 1:,} to {ahead[0].end:,}, so "
                "going on could learn rows twice. If that was another file, use --skip 0. If it "
                "was this one, use --skip ROWS to say how many of the first rows are learned "
                f"(the last run got to {max(s.end for s in self._spans):,}"
                f"{', shuffling' * any(s.left for s in ahead)}).",
            )

    def _in_order(self, rest: Stream) -> Iterator[tuple[str, Table]]:
        mark = self._mark
        for rows in rest.blocks(self._block_rows):
            start, before = mark.rows, mark.digest
            mark.advance(rows)
            yield self._key(Span(start, mark.rows, len(rows), before, mark.digest)), rows

    def _mixed(self, rest: Stream) -> Iterator[tuple[str, Table]]:
        mark = self._mark
        start, before = mark.rows, mark.digest

        def marked() -> Iterator[Table]:
            for rows in rest:
                mark.advance(rows)
                yield rows

        mixed = Stream(shuffled(marked()))
        mixed.peek(1)  # a shuffle reads every row before it yields one
        yield from self._blocks(Span(start, mark.rows, 0, before, mark.digest), mixed)

    def _finish(self, span: Span, rows: Iterable[Table]) -> Iterator[tuple[str, Table]]:
        return self._blocks(span, Stream(shuffled(rows)).skip(span.done))

    def _blocks(self, span: Span, mixed: Stream) -> Iterator[tuple[str, Table]]:
        for rows in mixed.blocks(self._block_rows):
            span = replace(span, done=span.done + len(rows))
            yield self._key(span), rows

    def _key(self, span: Span) -> str:
        return ":".join(map(str, (self._prefix, *astuple(span))))
