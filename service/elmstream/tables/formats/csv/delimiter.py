"""Which delimiter splits the first records of a CSV into a table."""

from collections import Counter
from typing import NamedTuple

from elmstream.tables.formats.csv.sample import Record, sample, single_spaced

DELIMITERS = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "pipe": "|",
    "colon": ":",
    "caret": "^",
    "tilde": "~",
    "space": " ",
}
DELIMITER_NAMES = {mark: name for name, mark in DELIMITERS.items()}
# The comma comes last in a tie, since it also occurs in numbers and titles.
_USUAL = (b"\t", b";", b"|", b",")
_ALIGNED_BYTES = 2**18


class Split(NamedTuple):
    """The first records under one delimiter. If `aligned`, `data` has been `single_spaced`."""

    delimiter: str
    aligned: bool
    data: bytes
    records: list[Record]


def split_at(data: bytes, start: int, delimiter: str) -> Split:
    records = sample(data, start, delimiter.encode())
    # Where single spaces make a table, two in a row have an empty cell between them.
    after_first = records[0].cells[1:] if records else []
    is_table = after_first and all(after_first) and _have_one_width(records)
    if delimiter != " " or not records or is_table:
        return Split(delimiter, False, data, records)
    data = single_spaced(data[: max(_ALIGNED_BYTES, records[-1].end)])
    return Split(" ", True, data, sample(data, start, b" "))


def find_delimiter(data: bytes) -> Split:
    samples = {d: sample(data, 0, d) for d in _USUAL if d == b"," or d in data}
    scores = {d: consistent_records(records) for d, records in samples.items()}
    if not any(scores.values()):
        spaced = single_spaced(data[:_ALIGNED_BYTES])
        records = sample(spaced, 0, b" ")
        if len(rows := records[1:]) > 1 and len(records[0].cells) > 1 and _have_one_width(rows):
            extra = len(rows[0].cells) - len(records[0].cells)
            if extra in (0, 1) and (rows[0].value_share or b"  " in data[: rows[0].end]):
                return Split(" ", True, spaced, records)
        return Split(",", False, data, samples[b","])
    tied = [d for d in scores if scores[d] == max(scores.values())]
    best = tied[0] if len(tied) == 1 else max(tied, key=lambda d: samples[d][-1].value_share)
    return Split(best.decode(), False, data, samples[best])


def consistent_records(records: list[Record]) -> int:
    """Score a delimiter: how many records have the commonest width above 1."""
    widths = Counter(len(record.cells) for record in records)
    unsplit = widths.pop(1, 0)
    best = max(widths.values(), default=0)
    # One stray semicolon in a single column of text does not make two columns.
    return best if best > 1 or best >= unsplit or widths.total() > 1 else 0


def _have_one_width(records: list[Record]) -> bool:
    return len({len(record.cells) for record in records}) == 1
