"""Internal. Which rows are yet to be learned, and which of those the workers get.

Rows are recorded under the keys of `files/resume`, so runs with and without --dask skip each
other's rows.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

from elmstream.errors import Conflict, InvalidInput
from elmstream.sources.backfill.cluster import Cluster
from elmstream.sources.backfill.reading import File, Span, whole_spans
from elmstream.sources.files.opening import open_source
from elmstream.sources.files.resume.feed import OPENING_ROWS, Cursor, Feed, FeedOptions
from elmstream.sources.files.resume.keys import BlockKey, LearnedKeys, partition_digest
from elmstream.sources.files.source import ReadOptions, Source
from elmstream.sources.files.streams import Stream

_PROBE_ROWS = 1_000
_TASKS = 256
_MOST_TASK_ROWS = 2**18


class Mark(NamedTuple):
    """A place in a file, and the hash of the rows before it."""

    row: int
    digest: str


@dataclass(frozen=True)
class Survey:
    """A file's rows from its first mark to its last, which is the end, are yet to be learned.

    Near either end there is a mark for each block, since those rows may be learned in order.
    """

    file: File
    first: str
    opening: str
    marks: list[Mark]
    spans: list[Span]
    listing: str = ""

    @property
    def rows(self) -> int:
        return self.marks[-1].row - self.marks[0].row

    def spans_left(self) -> list[Span]:
        spans = (span.within(self.marks[0].row, self.marks[-1].row) for span in self.spans)
        return [span for span in spans if span.rows]

    def key(self, number: int, start: Mark, end: Mark, sketch: str = "") -> str:
        hashes = self.first, self.opening, partition_digest(self.file.partition)
        rows = start.row, end.row, end.row - start.row
        return str(BlockKey(number, *hashes, self.listing, sketch, *rows, start.digest, end.digest))

    def whole_key(self, number: int) -> str:
        return self.key(number, self.marks[0], self.marks[-1])


def find_new_rows(
    cluster: Cluster,
    files: Sequence[tuple[File, str]],
    learned: LearnedKeys,
    options: ReadOptions,
    block_rows: int,
    in_order: int,
) -> Iterator[Survey]:
    """Survey the files that have rows. Each comes with the hash of the listing before it."""
    quiet = replace(options, warn=lambda _: None)  # the later passes report it
    firsts = list(cluster.map(partial(_first_row_digest, file, quiet) for file, _ in files))
    found = [(*pair, first) for pair, first in zip(files, firsts, strict=True) if first]

    def task(file: File, first: str) -> Callable[[], Survey]:
        keys = learned.starting_with(first, partition_digest(file.partition))
        return partial(_survey, file, keys, quiet, block_rows, in_order)

    surveys = cluster.map(task(file, first) for file, _, first in found)
    for (_, listing, _), survey in zip(found, surveys, strict=True):
        yield replace(survey, listing=listing)


def without_copies(files: Iterable[Survey], warn: Callable[[str], object]) -> list[Survey]:
    """The files with rows to learn. Those that open with the same rows are versions of one."""
    kept: dict[tuple[str, str], Survey] = {}
    for new in (file for file in files if file.rows):
        old = kept.setdefault((partition_digest(new.file.partition), new.opening), new)
        subject = f"{new.file.partition.name} starts with the rows of {old.file.partition.name}"
        if old.marks[-1] != new.marks[-1]:
            raise Conflict(
                "files_overlap",
                f"{subject} and then differs, so rows could be learned twice. Leave one out, or "
                "learn them without --dask.",
            )
        if old is not new:
            warn(f"{subject}, which are learned once.")
    return list(kept.values())


@dataclass(frozen=True)
class Plan:
    """The `head` and the `tail` are learned in order, and the `middle` by the workers."""

    head: list[Survey]
    middle: list[Survey]
    tail: list[Survey]

    @classmethod
    def of(cls, files: Sequence[Survey], head_rows: int, tail_rows: int) -> Self:
        head, rest = _split([file for file in files if file.rows], head_rows, round_up=True)
        return cls(head, *_split(rest, rows_of(rest) - tail_rows, round_up=False))


def rows_of(files: Iterable[Survey]) -> int:
    return sum(file.rows for file in files)


def tasks_of(files: Sequence[Survey], block_rows: int) -> list[list[Span]]:
    """Group spans into tasks. They don't depend on the cluster, so neither does the result."""
    size = min(max(rows_of(files) // _TASKS, 4 * block_rows), _MOST_TASK_ROWS)
    tasks: list[list[Span]] = []
    rows = size
    for span in (span for file in files for span in file.spans_left()):
        if rows >= size:
            tasks.append([])
            rows = 0
        tasks[-1].append(span)
        rows += span.rows
    return tasks


def _split(files: list[Survey], rows: int, round_up: bool) -> tuple[list[Survey], list[Survey]]:
    """Cut at a mark, after at least or at most so many rows."""
    for place, file in enumerate(files):
        if rows < file.rows:
            target, marks = file.marks[0].row + max(rows, 0), file.marks
            places = [mark.row for mark in marks]
            cut = bisect_left(places, target) if round_up else bisect_right(places, target) - 1
            early = [*files[:place], replace(file, marks=marks[: cut + 1])]
            late = [replace(file, marks=marks[cut:]), *files[place + 1 :]]
            return [each for each in early if each.rows], [each for each in late if each.rows]
        rows -= file.rows
    return files, []


def _first_row_digest(file: File, options: ReadOptions) -> str | None:
    """None if the file has no rows."""
    try:
        with open_source(file.partition, options) as source:
            return _digest_of_start(source, 1)
    except InvalidInput as error:
        if error.code != "empty_block":
            raise
        return None


def _survey(
    file: File, keys: list[BlockKey], options: ReadOptions, block_rows: int, in_order: int
) -> Survey:
    """Hash a file. `keys` are those that may be its own. Up to `in_order` rows get marks."""
    with open_source(file.partition, options) as source:
        start = _first_new_row(source, keys, block_rows) if keys else 0
        first, opening = (_digest_of_start(source, rows) for rows in (1, OPENING_ROWS))
        cursor, stream = Cursor(source), Stream(source.batches(block_rows))
        for rows in stream if start is None else stream.take(start):
            cursor.advance(rows)
        early, late = [Mark(cursor.rows, cursor.digest)], deque[Mark]()
        for rows in stream.blocks(block_rows):
            cursor.advance(rows)
            marks = early if early[-1].row - early[0].row < in_order else late
            marks.append(Mark(cursor.rows, cursor.digest))
            while len(late) > 1 and cursor.rows - late[1].row >= in_order:
                late.popleft()
        spans = whole_spans(file, source, cursor.rows)
    file.check_unchanged()
    return Survey(file, first, opening, [*early, *late], spans)


def _digest_of_start(source: Source, rows: int) -> str:
    opening = Stream(source.batches(_PROBE_ROWS)).peek(rows)
    cursor = Cursor(source)
    cursor.advance(opening)
    return cursor.digest


def _first_new_row(source: Source, keys: list[BlockKey], block_rows: int) -> int | None:
    learned = LearnedKeys(keys[0].number, ())
    for key in keys:
        learned.add(replace(key, sketch=""))  # rows shared with other files are not looked for
    feed = Feed(source, learned, FeedOptions(block_rows))
    new = next((key for key, _ in feed), None)
    if new and any((new.start, new.end) == (old.start, old.end) for old in feed.matched):
        raise Conflict(
            "unfinished_shuffle",
            f"{source.name} is partly learned in a shuffled order. Finish it without --dask.",
        )
    return new.start if new else None
