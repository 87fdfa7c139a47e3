"""The flags that name files and say how to read them, for `learn` and `predict`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from elmstream.cli.arguments import at_least, seconds
from elmstream.cli.terminal import warn_once
from elmstream.client import Client
from elmstream.errors import ElmstreamError, NotFound
from elmstream.sources.files.opening import Files
from elmstream.sources.files.partitions import Partition, list_partitions
from elmstream.sources.files.source import ReadOptions
from elmstream.tables.formats.csv.delimiter import DELIMITER_NAMES, DELIMITERS
from elmstream.tables.roles import find

_DELIMITER_SPELLINGS = DELIMITER_NAMES | {r"\t": "tab"}


def add_file_arguments(parser: ArgumentParser, block_rows: int) -> None:
    add = parser.add_argument
    add(
        "paths",
        metavar="PATH",
        nargs="+",
        help="CSV, JSON (Lines), Parquet, Arrow, Excel or ARFF, gzipped or not; "
        "a folder of them; or - for stdin",
    )
    add(
        "--block-rows",
        type=at_least(1),
        default=block_rows,
        metavar="N",
        help=f"rows in one request (default: {block_rows})",
    )
    add(
        "--flush-seconds",
        type=seconds,
        default=ReadOptions.flush_seconds,
        metavar="S",
        help="longest that a pipe's rows wait for a block to fill (default: 1)",
    )
    add("--encoding", metavar="NAME", help="such as shift_jis (default: detected)")
    add(
        "--delimiter",
        type=lambda text: _DELIMITER_SPELLINGS.get(text, text),
        choices=list(DELIMITERS),
        metavar="NAME",
        help=f"{', '.join(DELIMITERS)}, or the character (default: detected)",
    )
    add("--decimal", choices=["point", "comma"], help="a CSV's decimal mark (default: detected)")
    add("--header", choices=["present", "absent"], help="whether a CSV has one (default: checked)")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the one with a table)")


def open_files(args: Namespace, client: Client, rereadable: bool = False) -> "closing[Files]":
    partitions = list_partitions(args.paths)
    summary: dict[str, Any] = {"columns": [], "target": None, "rows_seen": 0}
    with suppress(NotFound):
        summary = client.summary()
    if args.paths == [partitions[0].path]:
        partitions = [_with_known_keys(partitions[0], summary)]
    inputs = [column["name"] for column in summary["columns"] if column["type"] != "ignore"]
    options = ReadOptions(
        encoding=args.encoding,
        decimal=args.decimal,
        header=args.header,
        delimiter=args.delimiter,
        sheet=args.sheet,
        columns=inputs if summary["rows_seen"] else (),
        flush_seconds=args.flush_seconds,
        warn=warn_once,
    )
    return closing(Files(partitions, options, rereadable))


def needs_fewer_rows(error: ElmstreamError, rows: int) -> bool:
    """Whether the service would take these rows in smaller blocks, as a very wide model may."""
    return error.code in ("too_much_work", "too_many_to_explain") and rows > 1


def _with_known_keys(partition: Partition, summary: dict[str, Any]) -> Partition:
    """A file that is given alone takes from its folders only the columns that the model has."""
    known = [column["name"] for column in summary["columns"]] + [summary["target"] or ""]
    keys = {name: value for name, value in partition.keys.items() if find(name, known) is not None}
    return replace(partition, keys=keys)
