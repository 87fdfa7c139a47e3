"""A progress bar on a terminal, and a line every 10 seconds anywhere else."""

import shutil
import sys
import time
from collections.abc import Mapping
from typing import Any, Self

from tqdm import tqdm

LIVE_ROWS = 1_000  # about how many rows the live score covers
RARE_SHARE = 0.2

_BAR = "[{bar:20}] {percentage:3.0f}% "
_COUNTS = "{n:,} rows, {rate_noinv_fmt}{postfix}"


class _LogLines(tqdm):  # type: ignore[type-arg]
    """Whole lines, since a log can't be overwritten."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            print(self, file=sys.stderr, flush=True)


def progress_bar(layout: str, total: int | None = None) -> "tqdm[Any]":
    terminal, size = sys.stderr.isatty(), shutil.get_terminal_size()
    kind: type[tqdm[Any]] = tqdm if terminal else _LogLines
    return kind(
        total=total,
        bar_format=layout,
        mininterval=0.1 if terminal else 10,
        delay=0 if terminal else 10,
        miniters=0,
        leave=False,
        ascii="-#",
        unit=" rows",
        unit_scale=True,
        ncols=size.columns - 1 if terminal else 200,
        nrows=size.lines,
    )


class Progress:
    """Counts rows, and shows their rate and the test-then-train score of the latest."""

    def __init__(self, total: int | None = None) -> None:
        self.rows = 0
        self._score: tuple[str, float] | None = None
        self._scored = 0
        self._started = time.monotonic()
        self._bar = progress_bar(_BAR + _COUNTS if total else _COUNTS, total)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def clear(self) -> None:
        if sys.stderr.isatty():
            self._bar.clear()

    def set_total(self, rows: int) -> None:
        self._bar.total = rows

    def add(self, rows: int, score: Mapping[str, float | None] | None = None) -> None:
        self.rows += rows
        for name in ("accuracy", "mae"):
            if score and (value := score.get(name)) is not None:
                self._scored = max(rows, min(self._scored + rows, LIVE_ROWS))
                before = self._score[1] if self._score else value
                self._score = name, before + (value - before) * rows / self._scored
                self._bar.set_postfix_str(f"live {score_text(dict([self._score]))}", refresh=False)
        self._bar.update(rows)

    def rate(self) -> str:
        return f"{self.rows / max(time.monotonic() - self._started, 1e-3):,.0f} rows/s"


def score_text(figures: Mapping[str, Any]) -> str:
    """The figure to lead with, or nothing if no row has been scored.

    With a rare class that is average precision, beside the class's share, which chance would get.
    """
    precision, share = figures.get("average_precision"), figures.get("baseline_average_precision")
    if precision is not None and share is not None and share < RARE_SHARE:
        return f"average precision {precision:.3f} (chance {share:.3f})"
    if (accuracy := figures.get("accuracy")) is not None:
        return f"accuracy {accuracy:.1%}"
    return "" if (mae := figures.get("mae")) is None else f"MAE {mae:.4g}"


def headline(quality: Mapping[str, Any], period: str) -> str:
    """`score_text` for the `recent` or `lifetime` scores in a summary's `quality`."""
    baseline = quality["baseline"]
    share = (baseline.get(period) or baseline).get("average_precision")
    return score_text({**quality[period], "baseline_average_precision": share})
