"""`elmstream predict`."""

import csv
import io
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from elmstream.cli.arguments import add_service_arguments, at_least
from elmstream.cli.files import add_file_arguments, needs_fewer_rows, open_files
from elmstream.cli.progress import Progress
from elmstream.cli.terminal import warn
from elmstream.client import Client
from elmstream.client.client import EXPLAINED_BLOCK_ROWS
from elmstream.client.predictions import probabilities_of
from elmstream.config import Label
from elmstream.errors import InvalidInput, TooLarge
from elmstream.sources.files.opening import Files
from elmstream.sources.files.source import Source, column_cells
from elmstream.sources.files.streams import Table
from elmstream.tables.roles import absent, column_names, find

Reply = dict[str, Any]
Columns = list[tuple[str, list[Any]]]

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
_NUMBER = re.compile(r"\s*[+-](\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?\s*", re.ASCII | re.I)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--probabilities", action="store_true", help="add a column for each class")
    add("--interval", type=float, metavar="P", help="add the ends of an interval, such as 0.9")
    add("--explain", type=at_least(1), metavar="N", help="add the N columns that count most")
    add("--keep", metavar="COL", action="append", default=[], help="copy; may be repeated")
    add("--id", metavar="COL", help="have the service keep the rows, by this id, for late labels")
    add_service_arguments(parser)
    add_file_arguments(parser, block_rows=5_000)


def run(args: Namespace) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    classes: list[Label] | None = None
    with (
        Client(args.url, args.model) as client,
        open_files(args, client) as files,
        Progress() as progress,
    ):
        for columns, reply in _replies(client, files, args):
            warn(reply["warnings"])
            if args.id and args.id not in args.keep:
                columns.insert(0, (args.id, reply["ids"]))
            columns += _predicted(reply)
            if args.probabilities:
                classes = classes or _classes(reply)  # the header can't gain a column later
                by_class = zip(*probabilities_of(reply, classes), strict=True)
                names = (f"probability_{_cell(label, as_is=True)}" for label in classes)
                columns += zip(names, map(list, by_class), strict=True)
            if args.explain:
                columns += _explained(reply, args.explain)
            progress.clear()
            if not progress.rows:
                _write([[name] for name, _ in columns])
            _write([values for _, values in columns])
            progress.add(len(reply["predictions"]))


def _replies(client: Client, files: Files, args: Namespace) -> Iterator[tuple[Columns, Reply]]:
    """For each block, the columns to copy and the service's reply."""
    dropped = _not_inputs(client, args)
    query = {"interval": args.interval, "id": args.id, "explain": args.explain}
    block_rows = min(args.block_rows, EXPLAINED_BLOCK_ROWS) if args.explain else args.block_rows
    for _, source in files.sources():
        for block in source.batches(block_rows, keep_empty=True):
            while rows := block[:block_rows]:
                try:
                    with source.locating_errors(rows):
                        columns = _kept(source, rows, args.keep)
                        data = source.data_without(rows, dropped) if dropped else source.data(rows)
                        reply = client.predict_bytes(data, source.content_type, **query)
                except TooLarge as error:
                    if not needs_fewer_rows(error, len(rows)):
                        raise
                    block_rows = len(rows) // 2
                else:
                    yield columns, reply
                    block = block[len(rows) :]


def _not_inputs(client: Client, args: Namespace) -> list[str]:
    """The columns to copy that the model doesn't have, and would refuse."""
    if not args.keep or args.header == "absent":
        return []
    known = [column["name"] for column in client.summary()["columns"]]
    if not known:  # rows that are kept for a new model's labels need all their columns
        return []
    known += [args.id] if args.id else []
    return [name for name in args.keep if find(name, known) is None]


def _kept(source: Source, rows: Table, names: list[str]) -> Columns:
    if not names:
        return []
    body, columns = source.body(rows), []
    for name in names:
        cells = column_cells(body, name)
        if cells is None and body.table.keys is None:  # records may leave a column out
            raise absent("kept", name, column_names(body))
        columns.append((name, cells or [None] * len(rows)))
    return columns


def _explained(reply: Reply, count: int) -> Columns:
    """`count` reasons a row, the largest first. A model with too few columns leaves gaps."""
    rows = [row or {} for row in reply.get("explanations") or [{}] * len(reply["predictions"])]
    keys = ["class"] * ("classes" in reply) + ["value", "base"]
    columns = [(f"explained_{key}", [row.get(key) for row in rows]) for key in keys]
    reasons = [row.get("contributions", []) + [{}] * count for row in rows]
    for place in range(count):
        for name, key in (("reason", "column"), ("contribution", "contribution")):
            columns.append((f"{name}_{place + 1}", [row[place].get(key) for row in reasons]))
    return [*columns, ("contribution_rest", [row.get("rest") for row in rows])]


def _predicted(reply: Reply) -> Columns:
    predictions, intervals = reply["predictions"], reply.get("intervals")
    if not isinstance(predictions[0], list):
        return _with_interval("", predictions, intervals)
    return [
        column
        for output in range(len(predictions[0]))
        for column in _with_interval(
            f"_{output}",
            [row[output] for row in predictions],
            intervals and [row[output] for row in intervals],
        )
    ]


def _with_interval(suffix: str, values: list[Any], intervals: list[Any] | None) -> Columns:
    columns = [(f"prediction{suffix}", values)]
    for end, name in enumerate(("low", "high") if intervals else ()):
        columns.append((name + suffix, [interval[end] for interval in intervals or []]))
    return columns


def _classes(reply: Reply) -> list[Label]:
    if not reply.get("classes"):
        raise InvalidInput(
            "no_classes", "This model has no classes. Leave out --probabilities, or try --interval."
        )
    return list(reply["classes"])


def _write(columns: list[list[Any]]) -> None:
    # Python before 3.13 quotes only the line breaks that its own terminator holds.
    line = io.StringIO()
    writer = csv.writer(line, lineterminator="\r\n")
    for row in zip(*(map(_cell, column) for column in columns), strict=True):
        writer.writerow(row)
        line.seek(line.tell() - 2)
        line.write("\n")
    sys.stdout.write(line.getvalue()[: line.tell()])
    sys.stdout.flush()


def _cell(value: Any, as_is: bool = False) -> Any:
    """A spreadsheet would run text that starts as a formula does. An apostrophe keeps it text."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if as_is or not isinstance(value, str):
        return value
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
