"""The warnings that name the lines of a CSV that were left out or are doubtful."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from elmstream.errors import Notice

_LISTED = 12


class Report:
    """Collects lines by their warning's code. `on_first` is called at each code's first line."""

    def __init__(self, on_first: Callable[[str], object] | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self._lines: dict[str, list[int]] = defaultdict(list)
        self._on_first = on_first

    def add(self, code: str, lines: Iterable[int]) -> None:
        for line in lines:
            self.counts[code] += 1
            if self.counts[code] <= _LISTED:
                self._lines[code].append(line)
            if self._on_first and self.counts[code] == 1:
                self._on_first(self.notice(code).detail)

    def notices(self) -> tuple[Notice, ...]:
        return tuple(map(self.notice, self.counts))

    def notice(self, code: str) -> Notice:
        count, lines = self.counts[code], ", ".join(map(str, self._lines[code]))
        rest = f" and {count - _LISTED:,} more" * (count > _LISTED)
        where = f"line {lines}" if count == 1 else f"{count:,} lines ({lines}{rest})"
        notices = [
            Notice("empty_rows", f"Left out {where}, where every cell is empty."),
            Notice("totals_row", f"Left out {where}, which holds totals."),
            Notice(
                "skipped_lines",
                f"Left out {where} above the header. If the first line is the header, send "
                "Content-Type: text/csv; header=present.",
            ),
            Notice(
                "repeated_header",
                f"Left out {where}, where the header is repeated. If the first line is a row, "
                "send Content-Type: text/csv; header=absent.",
            ),
            Notice(
                "multiline_cell",
                f"A quote on {where} joins lines that could each be a row. If they are rows, put "
                'quotes around that cell, and write its own quote as "".',
            ),
        ]
        return next(notice for notice in notices if notice.code == code)
