"""Internal. A progress bar on a terminal, and an occasional line anywhere else."""

import os
import sys
import time
from collections.abc import Mapping
from typing import Self

BAR_WIDTH = 20
LIVE_ROWS = 1_000  # about how many rows the live score covers


class Progress:
    def __init__(self, total: int | None = None) -> None:
        self.total = total
        self.rows = 0
        self._score: tuple[str, float] | None = None
        self._scored = 0
        self._terminal = sys.stderr.isatty()
        self._started = time.monotonic()
        self._shown = 0 if self._terminal else self._started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def add(self, rows: int, score: Mapping[str, float | None] | None = None) -> None:
        self.rows += rows
        for name in ("accuracy", "mae"):
            if score and (value := score.get(name)) is not None:
                self._scored = max(rows, min(self._scored + rows, LIVE_ROWS))
                before = self._score[1] if self._score else value
                self._score = name, before + (value - before) * rows / self._scored
        if time.monotonic() - self._shown >= (0.1 if self._terminal else 10):
            self._shown = time.monotonic()
            self._show()

    def rate(self) -> str:
        return f"{self.rows / max(time.monotonic() - self._started, 1e-3):,.0f} rows/s"

    def _show(self) -> None:
        line = f"{self.rows:,} rows, {self.rate()}"
        if self._score:
            line += f", live {score_text(dict([self._score]))}"
        if self.total:
            share = min(self.rows / self.total, 1)
            line = f"[{'#' * int(share * BAR_WIDTH):-<{BAR_WIDTH}}] {share:4.0%} {line}"
        if self._terminal:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(f"\r{line[-(width - 1) :]}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)


def score_text(figures: Mapping[str, float | None]) -> str:
    """The headline figure, or nothing if no row has been scored."""
    if (accuracy := figures.get("accuracy")) is not None:
        return f"accuracy {accuracy:.1%}"
    return "" if (mae := figures.get("mae")) is None else f"MAE {mae:.4g}"
