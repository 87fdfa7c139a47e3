"""Internal. Messages on standard error."""

import sys


def printable(text: str) -> str:
    """Escape control characters, so that a column name or label can't steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    """Write one line."""
    print(printable(message), file=sys.stderr, flush=True)
