"""The default config on held-out rows and along streams, beside its peers."""

from functools import partial
from pathlib import Path

from benchmarks import datasets, protocols
from benchmarks.auto.peers import STREAM_PEERS, Boosting
from benchmarks.auto.results import Results, print_table

# What `auto` must reach: accuracy in percent, or at most this relative RMSE.
FLOORS = {
    "australian": 86.0,
    "diabetic": 73.5,
    "dna": 95.0,
    "urban_land_cover": 81.0,
    "abalone": 0.644,
    "abalone+30": 0.660,
    "cpu_small": 0.160,
    "cpu_small+30": 0.170,
    "spambase": 94.0,
    "sick": 95.5,
    "adult": 84.5,
    "madelon": 80.0,
    "covertype": 75.3,
    "isolet": 94.8,
    "mnist": 95.7,
    "california_housing": None,
    "house_8l": None,
    "delta_elevators": None,
    "higgs_subset": None,
}
STREAMS = (
    "elec2",
    "noaa_weather",
    "occupancy",
    "gas_drift_partial",
    "outdoor",
    "bank_marketing",
    "bike_sharing",
)
_DEVELOPMENT_ROWS = 10_000
# Boosting takes minutes on these, so it runs with the first seed only.
_SLOW_TO_BOOST = ("covertype", "isolet", "mnist")


def held_out(folder: Path, results: Results) -> None:
    def row(name: str, floor: float | None) -> list[str]:
        base, _, noise = name.partition("+")
        data = datasets.load(folder, base)
        run = partial(protocols.held_out, data=data, noise=int(noise or 0))
        ours = results.get(f"{name}/auto", partial(run, protocols.elmstream()))
        seeds = [0] if name in _SLOW_TO_BOOST else None
        peer = results.get(f"{name}/Boosting", partial(run, Boosting, seeds=seeds))
        digits = 3 if data.regression else 1
        missed = floor and (ours.mean > floor if data.regression else ours.mean < floor)
        return [
            name,
            f"{ours.mean:.{digits}f} ± {ours.spread:.{digits}f}",
            f"{floor:.{digits}f}{' (missed)' if missed else ''}" if floor else "",
            f"{peer.mean:.{digits}f}",
        ]

    header = ["Set", "auto", "Floor", "HistGradientBoosting"]
    print_table(header, (row(*entry) for entry in FLOORS.items()))


def streams(folder: Path, results: Results) -> None:
    contenders = {"auto": protocols.elmstream(), **STREAM_PEERS}
    later = ("auto", "River forest")

    def row(name: str) -> list[str]:
        data = datasets.load(folder, name)
        runs = {key: partial(protocols.stream, make, data) for key, make in contenders.items()}
        means = [results.get(f"{name}/{key}", run).mean for key, run in runs.items()]
        # The defaults were chosen on each stream's first rows, so the rest are also scored alone.
        skip = min(len(data.y) // 2, _DEVELOPMENT_ROWS)
        means += [
            results.get(f"{name}/{key}, later", partial(runs[key], skip=skip)).mean for key in later
        ]
        return [name, *(f"{mean:.1f}" if mean < 1e6 else "diverges" for mean in means)]

    header = ["Stream", *contenders, *(f"{key}, later rows" for key in later)]
    print_table(header, map(row, STREAMS))
