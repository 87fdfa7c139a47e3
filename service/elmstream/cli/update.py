"""`elmstream update`: PATCH, for changing a model's columns and settings."""

from argparse import ArgumentParser, Namespace

from elmstream.cli.arguments import add_service_arguments, json_object
from elmstream.cli.refit import model_line
from elmstream.cli.terminal import warn
from elmstream.client import Client


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "changes",
        type=json_object,
        metavar="JSON",
        help="""such as '{"rename": {"old": "new"}}' or '{"threshold": 0.2}'""",
    )
    add_service_arguments(parser)


def run(args: Namespace) -> None:
    with Client(args.url, args.model) as client:
        summary = client.update(args.changes)
    warn(summary.get("warnings", []))
    print(model_line(summary))
