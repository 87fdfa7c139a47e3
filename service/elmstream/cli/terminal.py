"""Messages on standard error."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping

from elmstream.cli.advice import reword

_args = Namespace()
_said: set[tuple[str, str | None]] = set()


def begin(args: Namespace) -> None:
    """Start the messages of a run with these arguments."""
    global _args
    _args = args
    _said.clear()


def printable(text: str) -> str:
    """Escape control characters, so that a column name or label can't steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    """Write one line, over the progress bar if there is one."""
    print("\r\x1b[K" * sys.stderr.isatty() + printable(message), file=sys.stderr, flush=True)


def counted(rows: int) -> str:
    return "1 row" if rows == 1 else f"{rows:,} rows"


def for_the_shell(detail: str) -> str:
    return reword(detail, _args)


def warn_once(detail: str) -> None:
    warn([{"code": detail, "detail": detail}])


def warn(warnings: Iterable[Mapping[str, str]]) -> None:
    """Say each of a reply's warnings, unless an earlier block brought it."""
    for warning in warnings:
        if (topic := (warning["code"], warning.get("column"))) not in _said:
            _said.add(topic)
            # Its row counts from the start of a block or a sample, and not of the file.
            detail = re.sub(r"^Row [\d,]+, column", "Column", warning["detail"])
            say(f"warning: {for_the_shell(detail)}")
