"""`elmstream demo`: made-up customers, whose reasons to leave change now and then."""

import time
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from elmstream.cli.arguments import add_service_arguments, at_least
from elmstream.cli.progress import Progress
from elmstream.cli.terminal import say
from elmstream.client import Client

BLOCK_ROWS = 100
ERA_ROWS = 7_500
ERAS = (
    "Customers leave over their bills.",
    "Now they leave over poor support.",
    "Now a rival wins the heavy users.",
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--rows", type=at_least(1), default=30_000, metavar="N", help="(default: 30000)")
    add("--rate", type=at_least(1), default=500, metavar="N", help="rows a second (default: 500)")
    add_service_arguments(parser, "demo")


def run(args: Namespace) -> None:
    rng = np.random.default_rng()
    with Client(args.url, args.model) as client, Progress(args.rows) as progress:
        client.health()
        say(f"Watch the model learn at {client.url}/#/{args.model} (Ctrl-C stops).")
        started = time.monotonic()
        for start in range(0, args.rows, BLOCK_ROWS):
            time.sleep(max(0, started + start / args.rate - time.monotonic()))
            era = start // ERA_ROWS % len(ERAS)
            if start % ERA_ROWS == 0:
                say(f"Row {start:,}: {ERAS[era]}")
            rows = min(BLOCK_ROWS, args.rows - start)
            progress.add(rows, client.learn(customers(rows, era, rng), target="outcome")["score"])
    print(f"Learned {progress.rows:,} rows at {progress.rate()}.")


def customers(rows: int, era: int, rng: np.random.Generator) -> dict[str, Any]:
    plan = rng.choice(["basic", "plus", "premium"], rows, p=[0.5, 0.3, 0.2])
    months = rng.integers(1, 72, rows)
    bill = rng.normal(45, 12, rows) + 15 * (plan == "plus") + 35 * (plan == "premium")
    calls = rng.poisson(2, rows)
    gigabytes = rng.lognormal(2.5, 0.6, rows)
    log_odds = (
        (bill - 55) / 5 - (months - 36) / 15,
        2 * (calls - 2.2) + 2 * (plan == "premium") - 0.5,
        6 * np.log(gigabytes / 14) + 2 * (plan == "basic") - 1,
    )[era]
    return {
        "plan": plan,
        "months": months,
        "monthly_bill": bill.round(2),
        "support_calls": calls,
        "gigabytes": gigabytes.round(1),
        "region": rng.choice(["north", "south", "east", "west"], rows),
        "outcome": np.where(log_odds + rng.logistic(0, 0.5, rows) > 0, "leaves", "stays"),
    }
