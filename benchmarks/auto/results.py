"""Results kept in a file, so that a long run can be resumed and the peers need run only once."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.protocols import Result


class Results:
    """With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._known = {key: Result(*values) for key, *values in map(json.loads, lines)}

    def get(self, key: str, run: Callable[[], Result]) -> Result:
        if key not in self._known:
            self._known[key] = result = run()
            if self._path:
                with self._path.open("a") as file:
                    print(json.dumps([key, result.scores, result.times]), file=file)
        return self._known[key]


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """Print Markdown, each row as soon as it is known."""
    print("|", " | ".join(header), "|")
    print("|" + " --- |" * len(header))
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
