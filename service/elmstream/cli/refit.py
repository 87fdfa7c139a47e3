"""`elmstream refit`, which is also how `elmstream learn` ends."""

from argparse import ArgumentParser, Namespace
from typing import Any

from elmstream.cli.arguments import add_service_arguments, seconds
from elmstream.cli.progress import headline, progress_bar
from elmstream.cli.terminal import counted, say, warn_once
from elmstream.client import Client
from elmstream.errors import ElmstreamError, NotFound

_GOES_ON = "The rows are learned, and the fit goes on: `elmstream status` shows when it ends."


def add_arguments(parser: ArgumentParser) -> None:
    add_wait_arguments(parser)
    add_service_arguments(parser)


def add_wait_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--no-wait", action="store_true", help="ask for the trees' fit, but don't wait for it")
    add(
        "--wait-seconds",
        type=seconds,
        default=1_800,
        metavar="S",
        help="longest wait for the trees' fit (default: 1800)",
    )


def run(args: Namespace) -> None:
    with Client(args.url, args.model) as client:
        summary = refit(client, args)
    if not summary["config"].get("trees"):
        warn_once('This model has no trees. To add them, PATCH the model with {"trees": true}.')
    print(model_line(summary))


def refit(client: Client, args: Namespace) -> dict[str, Any]:
    """Ask for trees on all the rows so far, if the model has trees. Returns its summary."""
    summary = client.summary()
    if not summary["config"].get("trees"):
        return summary
    layout = f"Fitting trees on {counted(summary['rows_seen'])}: {{elapsed}} (--no-wait skips this)"
    try:
        if args.no_wait:
            client.refit(wait=False)
            return client.summary()
        with progress_bar(layout) as bar:
            return client.refit(timeout=args.wait_seconds, progress=lambda _: bar.update())
    except KeyboardInterrupt:
        say(_GOES_ON)
        raise
    except NotFound as error:
        if error.code == "model_not_found":
            raise
        return summary  # a replica of the first release has no such route
    except ElmstreamError as error:
        if error.code not in ("fit_failed", "fit_timeout"):
            raise
        warn_once(error.detail)  # the model serves all the same, from its other experts
        return client.summary()


def model_line(summary: dict[str, Any]) -> str:
    facts = [counted(summary["rows_seen"]), f"version {summary['version']}"]
    if score := headline(summary["quality"], "recent"):
        facts.append(f"recent {score}")
    facts += ["fitting"] * summary.get("fitting", False)
    return f"Model {summary['model']}: {', '.join(facts)}."
