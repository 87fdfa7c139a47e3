"""The flags and the types of value that subcommands share."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def add_service_arguments(parser: ArgumentParser, model: str | None = "default") -> None:
    parser.epilog = "A service that has a token needs it in ELMSTREAM_TOKEN."
    add = parser.add_argument
    add("--model", metavar="NAME", default=model, help=f"(default: {model or 'list them all'})")
    add("--url", help="(default: ELMSTREAM_URL, or else http://127.0.0.1:8000)")


def at_least(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"give a whole number, {least} or more")
        return int(text)

    return read


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 86_400:
            return float(text)
    raise ArgumentTypeError("give a number of seconds, from 0 to 86400")


def json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise ArgumentTypeError("""give a JSON object, as '{"algorithm": "os-elm"}'""")
