"""Internal. Every subcommand's flags."""

import argparse
import json
from collections.abc import Callable
from typing import Any

from elmstream import __version__


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="elmstream", description="Streaming online learning for tabular data."
    )
    parser.add_argument("--version", action="version", version=f"elmstream {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _serve(command("serve", "Run the service."))
    _learn(command("learn", "Teach a model the rows of a file. Run again, it skips those learned."))
    _predict(command("predict", "Write CSV with a prediction for each row of a file."))
    _status(command("status", "Show the models."))
    _demo(command("demo", "Feed a model a generated, drifting stream, to see the dashboard move."))
    return parser


def _serve(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each flag overrides a variable: --data-dir overrides ELMSTREAM_DATA_DIR."
    add = parser.add_argument
    add("--host", help="address to listen on (default: 127.0.0.1)")
    add("--port", type=int, help="port to listen on (default: 8000)")
    add("--workers", type=int, metavar="N", help="number of processes (default: 1)")
    add("--redis-url", metavar="URL", help="Redis to use (default: run a private one)")
    add("--data-dir", metavar="DIR", help="where the private Redis keeps its data")
    add(
        "--allow-open",
        action="store_const",
        const=True,
        help="listen beyond this machine even though ELMSTREAM_TOKEN is not set",
    )


def _learn(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COL", help="column to predict (default: target, label or y)")
    add("--task", choices=["classification", "regression"], help="(default: inferred)")
    add("--weight", metavar="COL", help="column of row weights")
    add("--id", metavar="COL", help="column of row ids, which is never an input")
    add("--ignore", metavar="COL", action="append", default=[], help="leave out; may be repeated")
    add("--config", type=_json_object, default={}, metavar="JSON", help="the model's config")
    add("--shuffle", action="store_true", help="learn the rows in a random order")
    add("--skip", type=_at_least(0), metavar="ROWS", help="take the first ROWS rows as learned")
    add(
        "--pass",
        dest="number",
        type=_at_least(1),
        default=1,
        metavar="N",
        help="with 2 or more, learn rows again that an earlier pass learned",
    )
    _service(parser, "default")
    _file(parser, block_rows=1_000)


def _predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--probabilities", action="store_true", help="add a column for each class")
    add("--interval", type=float, metavar="P", help="add the ends of an interval, such as 0.9")
    add("--keep", metavar="COL", action="append", default=[], help="copy; may be repeated")
    add("--id", metavar="COL", help="have the service keep the rows, by this id, for late labels")
    _service(parser, "default")
    _file(parser, block_rows=5_000)


def _status(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write the service's reply")
    _service(parser, None)


def _demo(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rows", type=_at_least(1), default=30_000, metavar="N", help="(default: 30000)")
    add("--rate", type=_at_least(1), default=500, metavar="N", help="rows a second (default: 500)")
    _service(parser, "demo")


def _service(parser: argparse.ArgumentParser, model: str | None) -> None:
    parser.epilog = "A service that has a token needs it in ELMSTREAM_TOKEN."
    add = parser.add_argument
    add("--model", metavar="NAME", default=model, help=f"(default: {model or 'list them all'})")
    add("--url", help="(default: ELMSTREAM_URL, or else http://127.0.0.1:8000)")


def _file(parser: argparse.ArgumentParser, block_rows: int) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV, JSON (Lines) or Parquet, gzipped or not; - for stdin")
    add(
        "--block-rows",
        type=_at_least(1),
        default=block_rows,
        metavar="N",
        help=f"rows in one request (default: {block_rows})",
    )
    add("--encoding", metavar="NAME", help="such as shift_jis (default: detected)")
    add("--decimal", choices=["point", "comma"], help="a CSV's decimal mark (default: detected)")
    add("--header", choices=["present", "absent"], help="whether a CSV has one (default: checked)")


def _at_least(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"give a whole number, {least} or more")
        return int(text)

    return read


def _json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("""give a JSON object, as '{"algorithm": "os-elm"}'""")
