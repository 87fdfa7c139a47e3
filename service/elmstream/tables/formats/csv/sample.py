"""The first records of a CSV, split in one way, from which its dialect is found."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice

from elmstream.tables.values.amounts import read_amount
from elmstream.tables.values.cells import trim
from elmstream.tables.values.date_formats import LOCAL_DATE
from elmstream.tables.values.timestamps import read_timestamp

_LINE = re.compile(rb"([^\r\n]*)[\r\n]*")
_SPACES = re.compile(rb'("[^"\r\n]*")|(?<![^\r\n])[ \t]++|[ \t]++(?![^\r\n])|([ \t])[ \t]*+')
_SAMPLE_RECORDS = 40
_SAMPLE_CELLS = 2_000
_MOST_CELLS = 2**17  # of one record; the rest of a wider one is not worth splitting


@dataclass(frozen=True)
class Record:
    """`filled` counts the cells that hold anything. `start` and `end` are bytes of the body."""

    cells: list[bytes]
    filled: int
    start: int
    end: int

    @cached_property
    def texts(self) -> tuple[str, ...]:
        return tuple(trim(cell.decode(errors="replace")) for cell in self.cells)

    @cached_property
    def value_share(self) -> float:
        """The share of the cells that hold a number or a date."""
        return sum(map(is_value, self.texts)) / len(self.cells)


def is_value(text: str) -> bool:
    return bool(read_amount(text) or read_timestamp(text) or LOCAL_DATE.fullmatch(text))


def single_spaced(data: bytes) -> bytes:
    """Leave one space between the cells of aligned columns. Each line is changed on its own."""
    return _SPACES.sub(lambda match: match[1] or (b" " if match[2] else b""), data)


def sample(data: bytes, start: int, delimiter: bytes) -> list[Record]:
    records: list[Record] = []
    cells = 0
    for record in islice(_records(data, start, delimiter), 1_000):
        if record.filled and not record.cells[0].startswith(b"```"):
            records.append(record)
            cells += len(record.cells) * (2 * record.filled > len(record.cells))
        if len(records) >= _SAMPLE_RECORDS or (cells > _SAMPLE_CELLS and len(records) > 4):
            break
    return records


def _records(data: bytes, start: int, delimiter: bytes) -> Iterator[Record]:
    """Split a sample. The csv module can't say at which byte a record ends."""
    while start < len(data):
        line = _LINE.match(data, start)
        assert line is not None
        cells, end = line[1].split(delimiter, _MOST_CELLS), line.end()
        if b'"' in line[1]:
            cells = []
            for cell in _cell_pattern(delimiter).finditer(data, start):
                cells.append((cell[1] or b"").replace(b'""', b'"') + cell[2])
                if cell[3] != delimiter or len(cells) > _MOST_CELLS:
                    end = max(end, cell.end())
                    break
        yield Record(cells, sum(map(bool, map(bytes.strip, cells))), start, end)
        start = end


@cache
def _cell_pattern(delimiter: bytes) -> re.Pattern[bytes]:
    d = re.escape(delimiter)
    padding = b"" if delimiter == b" " else b" *+"
    return re.compile(rb'(?:%b"((?:[^"]++|"")*+)"?)?([^%b\r\n]*)(%b|[\r\n]+|\Z)' % (padding, d, d))
