"""The files under some paths, in order, with the keys of their Hive-style folders."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from elmstream.errors import InvalidInput, Unreadable

STDIN = "-"

_KEY = re.compile(r"([^=]+)=(.*)", re.S)
_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class Partition:
    """A file, or one row group of a Parquet file, which `open_source` can read in any process.

    `keys` are the columns that its folders give, as in `lake/day=2024-01-31/part-0.parquet`.
    """

    path: str
    keys: Mapping[str, str | None] = field(default_factory=dict)
    row_group: int | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else self.path


def list_partitions(paths: Sequence[str]) -> list[Partition]:
    """One partition a file: the paths in the order given, and a folder in natural order."""
    partitions: list[Partition] = []
    seen: set[Path] = set()
    try:
        for path in paths:
            mode = stat.S_IFIFO if path == STDIN else Path(path).stat().st_mode
            if stat.S_ISDIR(mode):
                partitions += _in_folder(Path(path), seen)
            elif stat.S_ISREG(mode):
                if _first_visit(Path(path), seen):
                    partitions.append(Partition(path, _keys_above(_absolute(path).parent)))
            elif len(paths) == 1:
                partitions.append(Partition(path))
            else:
                raise InvalidInput("pipe_among_files", f"{path} is a pipe, so give it alone.")
    except OSError as error:
        raise Unreadable("unreadable_file", f"{error.filename}: {error.strerror}.") from None
    if not partitions:
        detail = f"{paths[0]}: there are no files, but for any whose names start with . or _."
        raise InvalidInput("no_files", detail)
    return partitions


def _in_folder(folder: Path, seen: set[Path]) -> Iterator[Partition]:
    above = _keys_above(_absolute(folder))
    for file in _walk(folder, seen):
        yield Partition(str(file), above | _keys(file.relative_to(folder).parent.parts))


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    if not _first_visit(path, seen):
        return
    if not stat.S_ISDIR(path.stat().st_mode):
        if path.is_file():
            yield path
        return
    for child in sorted(path.iterdir(), key=_natural):
        if child.name in _TABLE_LOGS:
            raise InvalidInput(
                "table_format",
                f"{path} is a {_TABLE_LOGS[child.name]} table, whose files may hold rows that were "
                "deleted or replaced. Export it as plain Parquet, or name its current files.",
            )
        # Spark's markers and checksums, and Excel's locks. A key may start with an underscore.
        if not re.match(r"\.|~\$|_[^=]*$", child.name):
            yield from _walk(child, seen)


def _first_visit(path: Path, seen: set[Path]) -> bool:
    """Links and overlapping paths can lead to one file twice."""
    before = len(seen)
    seen.add(Path(os.path.realpath(path)))
    return len(seen) > before


def _natural(path: Path) -> tuple[list[str | int], str]:
    """Runs of digits compare as numbers, so that `part-2` comes before `part-10`."""
    pieces = re.split(r"(\d+)", unquote(path.name))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))  # links stay: their names are the keys


def _keys_above(folder: Path) -> dict[str, str | None]:
    """The keys that end this path, so that one partition of a lake can be given by itself."""
    return _keys(list(takewhile(_KEY.fullmatch, reversed(folder.parts)))[::-1])


def _keys(folders: Sequence[str]) -> dict[str, str | None]:
    printable = (os.fsencode(name).decode(errors="replace") for name in folders)
    pairs = (match.groups() for match in map(_KEY.fullmatch, printable) if match)
    return {unquote(key): None if value in ("", _NULL) else unquote(value) for key, value in pairs}
