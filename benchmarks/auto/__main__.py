"""python -m benchmarks.auto DATA_FOLDER [held-out] [streams] [stress] [parts]"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.auto import parts, scores, stress
from benchmarks.auto.results import Results

REPORTS = {
    "held-out": scores.held_out,
    "streams": scores.streams,
    "stress": stress.report,
    "parts": parts.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.auto", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds catalog.json and the data sets")
    parser.add_argument("reports", nargs="*", help=f"any of {', '.join(REPORTS)} (default: all)")
    parser.add_argument("--keep", type=Path, help="a file of results, to add to and to reuse")
    arguments = parser.parse_args()
    if unknown := set(arguments.reports) - set(REPORTS):
        parser.error(f"no such report: {', '.join(sorted(unknown))}")
    results = Results(arguments.keep)
    with threadpool_limits(1):
        for name in arguments.reports or REPORTS:
            print(f"\n## {name}\n")
            REPORTS[name](arguments.folder, results)


if __name__ == "__main__":
    main()
