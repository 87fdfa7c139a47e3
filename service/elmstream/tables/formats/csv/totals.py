"""A last row of totals, as spreadsheets add.

There are two rules. A body may be any block of a stream, so its last row must also hold a column's
sum. A file is read once in bounded memory, so no sum is at hand. But it has only one end, and its
other rows show whether "Total" is an ordinary value.
"""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from elmstream.tables.formats.csv.records import Row
from elmstream.tables.formats.csv.report import Report
from elmstream.tables.values.amounts import read_amount
from elmstream.tables.values.cells import trim

_LABEL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale|totalt)\s*:?", re.I)


def ends_with_totals(columns: list[Any]) -> bool:
    """Whether a body's last row says "Total" in its first cells, and holds the sum of a column."""
    last = (trim(column[-1].as_py() or "") for column in columns[:3])
    if len(columns[0]) < 3 or not any(map(_LABEL.fullmatch, last)):
        return False
    for column in columns:
        *above, total = (read_amount(trim(cell or "")) for cell in column.to_pylist())
        values = [numeral.value for numeral in above if numeral]
        if total and total.value and math.isclose(sum(values), total.value, rel_tol=1e-3):
            return True
    return False


def without_totals(rows: Iterable[Row], delimiter: str, report: Report) -> Iterator[Row]:
    """Drop a file's last row if it follows others, and is the only one to begin with "Total"."""
    d = re.escape(delimiter)
    total = re.compile(rf'(?:[ "]*{d}){{0,2}}[ "]*(?:{_LABEL.pattern})[ "]*{d}'.encode(), re.I)
    rows = iter(rows)
    for place, row in enumerate(rows):
        if total.match(row[1]):
            following = list(islice(rows, 1))
            if place and not following:
                report.add("totals_row", row[:1])
            else:
                yield from chain([row], following, rows)
            return
        yield row
