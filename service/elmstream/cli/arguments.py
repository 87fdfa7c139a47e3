"""Internal. Every subcommand's flags."""

import argparse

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
