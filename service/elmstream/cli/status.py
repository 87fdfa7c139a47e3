"""`elmstream status`."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from elmstream.cli.arguments import add_service_arguments
from elmstream.cli.progress import headline, score_text
from elmstream.cli.terminal import counted, printable, warn
from elmstream.client import Client


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write the service's reply")
    add_service_arguments(parser, None)


def run(args: Namespace) -> None:
    with Client(args.url, args.model or "default", retry_seconds=1) as client:
        warn(client.health().get("warnings", []))
        reply = client.summary() if args.model else {"models": client.models()}
    if args.json:
        print(json.dumps(reply, indent=2))
    elif args.model:
        _show_one(reply)
    elif reply["models"]:
        heads = ["MODEL", "TASK", "ALGORITHM", "VERSION", "ROWS", "RECENT", "UPDATED"]
        _table([heads, *map(_line, reply["models"])])
    else:
        print(f"{client.url} has no models yet. Try `elmstream demo` or `elmstream learn FILE`.")


def _line(model: dict[str, Any]) -> list[str]:
    return [
        model["model"],
        model["task"] or "-",
        model["algorithm"],
        str(model["version"]),
        str(model["rows_seen"]),
        (score_text(model["recent"]) or "-")
        + ", drifting" * model["drift"]
        + ", fitting" * model.get("fitting", False),
        model["updated_at"][:19] + "Z",
    ]


def _show_one(summary: dict[str, Any]) -> None:
    quality, relevance = summary["quality"], summary["relevance"]
    facts = {
        "model": summary["model"],
        "task": summary["task"],
        "target": summary["target"],
        "algorithm": summary["config"]["algorithm"],
        "version": summary["version"],
        "rows": summary["rows_seen"],
        "recent": (headline(quality, "recent") or "-") + ", drifting" * quality["drift"],
        "lifetime": headline(quality, "lifetime") or None,
        "baseline": score_text(quality["baseline"]) or None,
        "fitting": "yes" if summary.get("fitting") else "no",
    }
    _table([[name, "-" if value is None else str(value)] for name, value in facts.items()])
    columns = sorted(summary["columns"], key=lambda column: -relevance.get(column["name"], 0))
    experts = summary.get("experts", {}).items()
    _section(
        ["EXPERT", "WEIGHT", ""], [[name, f"{e['weight']:.0%}", _note(e)] for name, e in experts]
    )
    _section(["SOURCE", "POSITION"], sorted(map(list, summary.get("positions", {}).items())))
    _section(
        ["COLUMN", "TYPE", "RELEVANCE"],
        [[c["name"], c["type"], f"{relevance.get(c['name'], 0):.1%}"] for c in columns],
    )


def _note(expert: dict[str, Any]) -> str:
    fitted = expert.get("rows") and f"fitted at {counted(expert['rows'])}"
    return "; ".join(filter(None, [fitted, expert.get("reason"), expert.get("error")]))


def _section(heads: list[str], rows: list[list[str]]) -> None:
    if rows:
        print()
        _table([heads, *rows])


def _table(rows: list[list[str]]) -> None:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
