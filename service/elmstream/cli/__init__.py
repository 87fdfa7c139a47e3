"""The `elmstream` command. Its flags are public; these modules are internal."""

import importlib
import os
import sys
from collections.abc import Sequence

from elmstream.cli.arguments import build_parser
from elmstream.cli.terminal import for_the_shell, say
from elmstream.errors import ElmstreamError, Unauthorized


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    args = build_parser().parse_args(argv)
    try:
        # Imported only now, so that no subcommand waits for another's libraries.
        importlib.import_module(f"elmstream.cli.{args.command}").run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `elmstream predict rows.csv | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Unauthorized:
        say("elmstream: The service wants a token. Put the right one in ELMSTREAM_TOKEN.")
        return 1
    except (ElmstreamError, OSError) as error:
        say(f"elmstream: {for_the_shell(str(error))}")
        return 1
    return 0
