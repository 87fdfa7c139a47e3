"""Users' values, made safe and short for an error's detail."""

import json
from collections.abc import Sequence

_LONGEST = 60
PATCH = "PATCH the model with"
PUT = "PUT the config"  # for a model that has learned no rows, and may not exist


def quote(value: object) -> str:
    """Show a value as JSON would, cut short and with nothing unprintable left in it."""
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, str):
        text = json.dumps(value[:_LONGEST] + "…" * (len(value) > _LONGEST), ensure_ascii=False)
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    if isinstance(value, int) and abs(value) >= 10**_LONGEST:
        return f"a number of more than {_LONGEST} digits"
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    return f"a value of type {type(value).__name__}"


def listing(values: Sequence[object], most: int = 12) -> str:
    """Quote the first few values, and count the rest."""
    shown = ", ".join(map(quote, values[:most]))
    rest = len(values) - most
    return f"{shown} and {rest:,} more" if rest > 0 else shown or "none"


def printable_json(keys: dict[str, object]) -> str:
    text = json.dumps(keys, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(keys)


def patch(keys: dict[str, object]) -> str:
    """Advise a change to a model. The command turns this phrase into its own flags."""
    return f"{PATCH} {printable_json(keys)}"


def declare(name: str, kind: str, **options: object) -> str:
    """Advise giving a column a type."""
    return patch({"columns": {name: {"type": kind, **options} if options else kind}})
