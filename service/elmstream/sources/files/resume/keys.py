"""The idempotency keys of `learn`. Models store them, so their layout is a format."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from elmstream.sources.files.partitions import Partition
from elmstream.sources.files.resume.overlap import SketchIndex
from elmstream.sources.files.source import ReadOptions

# The first release wrote no partition, listing or sketch. It reads these keys too.
_KEY = re.compile(
    r"learn:(\d+):(\w+):(\w+):(?:(\w*):([\w.]*):([\w-]*):)?(\d+):(\d+):(\d+):(\w+):(\w+)", re.ASCII
)


@dataclass(frozen=True)
class BlockKey:
    """Of the rows from `start` to `end`, `done` are learned: all, unless they are being shuffled.

    number          The pass.
    first, opening  Hashes of the header with the first row, and with the first few rows.
    partition       A hash of the file's Hive keys, if it has any.
    listing         `HASH.ROWS` of the files that came before this one in its run, if any did.
    sketch          A `Sketch` of the rows from `start` to `end`.
    before, after   Hashes of the file's rows up to `start` and up to `end`.
    """

    number: int
    first: str
    opening: str
    partition: str
    listing: str
    sketch: str
    start: int
    end: int
    done: int
    before: str
    after: str

    @classmethod
    def parse(cls, text: str) -> "BlockKey | None":
        if not (match := _KEY.fullmatch(text)):
            return None
        number, first, opening, partition, listing, sketch, *span, before, after = match.groups("")
        start, end, done = map(int, span)
        return cls(
            int(number), first, opening, partition, listing, sketch, start, end, done, before, after
        )

    def __str__(self) -> str:
        return (
            f"learn:{self.number}:{self.first}:{self.opening}:{self.partition}:{self.listing}:"
            f"{self.sketch}:{self.start}:{self.end}:{self.done}:{self.before}:{self.after}"
        )

    @property
    def left(self) -> int:
        return self.end - self.start - self.done

    def may_be_in(self, partition: str) -> bool:
        """Equal rows in two partitions are different rows. A file with no keys may be either's."""
        return not partition or self.partition in ("", partition)


class LearnedKeys:
    """A model's keys from one pass, and those that this run adds."""

    def __init__(self, number: int, texts: Iterable[str]) -> None:
        self.number = number
        self.sketches: SketchIndex[BlockKey] = SketchIndex()
        self._by_first: dict[str, list[BlockKey]] = defaultdict(list)
        self._rows_by_listing: dict[str, int] = {}
        for key in map(BlockKey.parse, texts):
            if key and key.number == number:
                self.add(key)

    def add(self, key: BlockKey) -> None:
        self._by_first[key.first].append(key)
        if key.sketch and not key.left:
            self.sketches.add(key, key.sketch, key.end - key.start)
        digest, _, rows = key.listing.partition(".")
        if rows.isdecimal():
            self._rows_by_listing[digest] = int(rows)

    def starting_with(self, first: str, partition: str) -> list[BlockKey]:
        return [key for key in self._by_first.get(first, ()) if key.may_be_in(partition)]

    def finished_files(self, listings: Sequence[str]) -> tuple[int, int]:
        """How many of the first files a run finished just as they are now, and their rows.

        Those need not be read, and stay known after the model has dropped their own keys.
        """
        known = (n for n in range(len(listings))[::-1] if listings[n] in self._rows_by_listing)
        files = next(known, 0)
        return files, self._rows_by_listing.get(listings[files], 0)


def partition_digest(partition: Partition) -> str:
    keys = sorted(partition.keys.items())
    return hashlib.sha256(ascii(keys).encode()).hexdigest()[:10] if keys else ""


def listing_digests(partitions: Sequence[Partition], options: ReadOptions) -> Iterator[str]:
    """For each file, a hash of the paths, sizes and times of the files before it."""
    yield ""
    digest = hashlib.sha256(ascii((options.sheet, options.header, options.delimiter)).encode())
    for partition in partitions[:-1]:
        path = Path(partition.path).absolute()
        status = path.stat()
        digest.update(ascii((str(path), status.st_size, status.st_mtime_ns)).encode())
        yield digest.hexdigest()[:12]
