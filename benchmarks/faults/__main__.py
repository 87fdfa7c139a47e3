"""python -m benchmarks.faults [--seed N] [--without GUARD]

Exits with 1 if a promise was broken; with --without, if none was.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter

from benchmarks.faults.mutants import MUTANTS, run_on_mutant
from tests.faults import harness, replica_faults
from tests.faults.deployments import Cluster, Single, Watched
from tests.faults.stream import CONFIGS
from tests.support.processes import wait_for

ALONE = [*replica_faults.FAULTS, "kill -9 Redis", "fill Redis"]
FAILOVERS = ["kill -9 the primary", "SIGSTOP the primary", "planned failover"]
WAIT = {"wait_replicas": 1}

# The deployment, its faults and the service's settings.
RUNS = {
    "single": (Single, ALONE * 10, {}),
    "sentinel": (Watched, FAILOVERS * 8, WAIT),
    "cluster": (Cluster, FAILOVERS * 4 + ["move the slot"] * 16, WAIT),
}
# Set-ups that promise nothing in a failover, by the guard that they lack.
UNSAFE = {
    "wait": (Watched, FAILOVERS * 8, {}),
    "wait-for-all": (lambda folder: Watched(folder, replicas=2), FAILOVERS[:1] * 8, WAIT),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=RUNS, help="one deployment")
    parser.add_argument("--without", choices=[*MUTANTS, *UNSAFE], help="take this guard out")
    args = parser.parse_args()
    if args.without in MUTANTS:
        output = run_on_mutant(args.without, "--only", "single", "--seed", str(args.seed))
        sys.exit("BROKEN" not in output)
    if args.without:
        sys.exit(not run("sentinel", *UNSAFE[args.without], args.seed).findings)
    reports = [run(name, *RUNS[name], args.seed) for name in RUNS if args.only in (None, name)]
    totals = sum((report.counts for report in reports), Counter())
    print(
        f"\nIn all: {sum(report.fired.total() for report in reports)} faults, "
        f"{totals['blocks']} blocks, {totals['lost']} lost, {totals['doubled']} doubled"
    )
    sys.exit(any(report.findings for report in reports))


def run(name, deploy, faults, settings, seed):
    faults = random.Random(seed).sample(faults, len(faults))
    with tempfile.TemporaryDirectory() as folder, deploy(folder) as deployment:
        report = harness.run(deployment, faults, seed, **settings)
        if not report.findings:  # what was due to expire must do so
            wait_for(lambda: not deployment.keys(), 90)
    print(f"\n{name:28}", *(f"{algorithm:>7}" for algorithm in CONFIGS), " missed")
    for fault in sorted(set(faults)):
        fired = (f"{report.fired[fault, algorithm]:7}" for algorithm in CONFIGS)
        print(f"  {fault:26}", *fired, f"{report.missed[fault]:7}")
    print(f"  {report.fired.total()} faults fired;", dict(report.counts), flush=True)
    for finding in report.findings:
        print("  BROKEN", finding, flush=True)
    return report


if __name__ == "__main__":
    main()
