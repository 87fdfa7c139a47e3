"""Internal. How a CSV is laid out: its delimiter, and where its header is."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from elmstream.tables.cells import trim
from elmstream.tables.numerals import read_numeral
from elmstream.tables.timestamps import read_timestamp

SAMPLE_BYTES = 2**22  # enough of a file's start for `find_dialect`

# In a tie the comma loses: it is the one that also turns up in numbers and titles.
_DELIMITERS = (b"\t", b";", b"|", b",")
_SEP_LINE = re.compile(rb'"?sep=([\t;|,:^~ ])"?[\t;,]*(\r\n?|\n)', re.I)
_SAMPLE_RECORDS = 40
_SAMPLE_CELLS = 2_000


@dataclass(frozen=True)
class Dialect:
    """`start` and `end` are the bytes where the header begins and where the rows begin."""

    delimiter: str
    header: tuple[str, ...]
    width: int  # of the rows, which a trailing delimiter may set apart from the header's
    start: int
    end: int


@dataclass(frozen=True)
class _Record:
    cells: list[bytes]
    filled: int
    start: int
    end: int

    def texts(self) -> tuple[str, ...]:
        return tuple(trim(cell.decode(errors="replace")) for cell in self.cells)

    def has_values(self) -> bool:
        return any(read_numeral(text) or read_timestamp(text) for text in self.texts())


def find_dialect(data: bytes) -> Dialect | None:
    """Find the layout from the start of UTF-8 `data`, or None if it holds no cells."""
    data, start = data[:SAMPLE_BYTES], 0
    candidates = [d for d in _DELIMITERS if d in data] or [b","]
    if sep := _SEP_LINE.match(data):
        candidates, start = [sep[1]], sep.end()
    samples = {d: _sample(data, start, d) for d in candidates}
    delimiter = max(samples, key=lambda d: _fit(samples[d]))
    if delimiter != b"," and not sep and not _fit(samples[delimiter]):
        delimiter = b","
    records = samples.get(delimiter) or _sample(data, start, delimiter)
    if not records:
        return None
    place = _find_header(records)
    header, rows = records[place], records[place + 1 :]
    width = len(header.cells)
    if rows and _differ_by_empty_cells(header, rows):
        width = len(rows[0].cells)
    names = (header.texts() + ("",) * width)[:width]
    return Dialect(delimiter.decode(), names, width, header.start, header.end)


def _fit(records: list[_Record]) -> int:
    """Count the records that a delimiter splits in the way it splits most."""
    widths = Counter(len(record.cells) for record in records)
    alone = widths.pop(1, 0)
    best = max(widths.values(), default=0)
    # One stray semicolon in a single column of text does not make two columns.
    return best if best > 1 or best >= alone or widths.total() > 1 else 0


def _find_header(records: list[_Record]) -> int:
    """Pass over titles, notes and group names, which fill fewer cells than the table does."""
    widths = Counter(len(record.cells) for record in records)
    usual = max(widths, key=lambda width: (widths[width], width))
    if usual == 1 and _fit(records):
        usual = max(widths.keys() - {1}, key=widths.__getitem__)
    full = max(record.filled for record in records if len(record.cells) == usual)
    # The header of a saved index is empty, and counts as filled.
    place = next(i for i, r in enumerate(records) if r.filled + (not r.cells[0].strip()) >= full)
    if place and records[place].has_values():
        # That is a data row, unless its names are numbers. Ragged rows must not hide the header.
        above = records[place - 1]
        names = [i for i in range(place) if records[i].filled > 1 and not records[i].has_values()]
        if names and 2 * records[names[-1]].filled > full:
            return names[-1]
        if above.filled == 1 and full == 2 and len(above.cells) == 1 and place == 1:
            return place if not all(map(read_numeral, records[place].texts())) else 0
    return place


def _differ_by_empty_cells(header: _Record, rows: list[_Record]) -> bool:
    shared = min(len(header.cells), len(rows[0].cells))
    return not any(cell.strip() for record in (header, *rows) for cell in record.cells[shared:])


def _sample(data: bytes, start: int, delimiter: bytes) -> list[_Record]:
    records: list[_Record] = []
    cells = 0
    for record in islice(_records(data, start, delimiter), 1_000):
        if record.filled and not record.cells[0].startswith(b"```"):
            records.append(record)
            cells += len(record.cells) * (2 * record.filled > len(record.cells))
        if len(records) >= _SAMPLE_RECORDS or (cells > _SAMPLE_CELLS and len(records) > 4):
            break
    return records


def _records(data: bytes, start: int, delimiter: bytes) -> Iterator[_Record]:
    """Split a sample. The csv module can't say at which byte a record ends."""
    while start < len(data):
        line = _LINE.match(data, start)
        assert line is not None
        cells, end = line[1].split(delimiter), line.end()
        if b'"' in line[1]:
            cells = []
            for cell in _cell_pattern(delimiter).finditer(data, start):
                cells.append((cell[1] or b"").replace(b'""', b'"') + cell[2])
                if cell[3] != delimiter:
                    end = cell.end()
                    break
        yield _Record(cells, sum(map(bool, map(bytes.strip, cells))), start, end)
        start = end


_LINE = re.compile(rb"([^\r\n]*)[\r\n]*")


@cache
def _cell_pattern(delimiter: bytes) -> re.Pattern[bytes]:
    d = re.escape(delimiter)
    padding = b"" if delimiter == b" " else b" *+"
    return re.compile(rb'(?:%b"((?:[^"]++|"")*+)"?)?([^%b\r\n]*)(%b|[\r\n]+|\Z)' % (padding, d, d))
