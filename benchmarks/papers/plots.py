"""Draw the plots of docs/papers.md, and print its table of relevance. Needs matplotlib."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Dataset, load
from benchmarks.papers.published import SCHEME_ALGORITHMS
from benchmarks.papers.relevance import NOISE_COLUMNS, SEEDS, Ranking, rank
from benchmarks.papers.settings import chosen, factory, print_header, print_row
from benchmarks.protocols import held_out

TITLES = {"abalone": "Abalone", "cpu_small": "ComputerActivity"}
HIDDEN_UNITS = (25, 50, 100, 200, 400, 1_000)
COLOURS = dict(zip(SCHEME_ALGORITHMS, ("#0072b2", "#e69f00", "#009e73"), strict=True))
MARKERS = dict(zip(SCHEME_ALGORITHMS, "os^", strict=True))


def error_by_units(sets: list[Dataset]) -> Figure:
    figure, panels = plt.subplots(1, len(sets), figsize=(8, 3), layout="constrained")
    for data, panel in zip(sets, panels, strict=True):
        for algorithm in SCHEME_ALGORITHMS:
            sizes = [chosen(data.name, algorithm) | {"hidden_units": k} for k in HIDDEN_UNITS]
            errors = [held_out(factory(algorithm, each), data, SEEDS).mean for each in sizes]
            style = {"color": COLOURS[algorithm], "marker": MARKERS[algorithm], "markersize": 4}
            panel.plot(HIDDEN_UNITS, errors, label=algorithm, **style)
        panel.set(title=TITLES[data.name], xlabel="Hidden units", xscale="log")
        panel.set_xticks(HIDDEN_UNITS, map(str, HIDDEN_UNITS))
        panel.minorticks_off()
    panels[0].set_ylabel("RMSE / deviation of the target")
    panels[-1].legend(frameon=False)
    return figure


def relevance_by_column(data: Dataset, rankings: dict[str, Ranking]) -> Figure:
    figure, panels = plt.subplots(
        len(rankings), figsize=(8, 4.4), sharex=True, sharey=True, layout="constrained"
    )
    real = len(data.columns)
    for (algorithm, ranking), panel in zip(rankings.items(), panels, strict=True):
        colours = [COLOURS[algorithm]] * real + ["#999999"] * NOISE_COLUMNS
        panel.bar(np.arange(real + NOISE_COLUMNS), 100 * ranking.shares.mean(axis=0), color=colours)
        panel.set_title(algorithm, loc="right", y=0.7)
        panel.margins(x=0.01)
        panel.tick_params(which="minor", length=0, pad=8)
    panels[-1].set_xticks(range(real), data.columns, rotation=90)
    panels[-1].set_xticks([real + NOISE_COLUMNS / 2], ["columns of noise"], minor=True)
    figure.supylabel(f"Relevance on {TITLES[data.name]}, %", fontsize="medium")
    return figure


def print_ranking(name: str, algorithm: str, ranking: Ranking) -> None:
    columns = f"{ranking.ahead.sum()} of {ranking.matters.sum()}"
    runs = f"{(ranking.ahead == ranking.matters).all(axis=1).sum()} of {len(SEEDS)}"
    print_row([name, algorithm, columns, runs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("images", type=Path, help="the folder to write the plots in")
    options = parser.parse_args()
    options.images.mkdir(parents=True, exist_ok=True)
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})
    sets = [load(options.data, name) for name in TITLES]

    print_header(["Set", "Algorithm", "Columns above all noise", "Runs where all are"])
    rankings = {data.name: {each: rank(data, each) for each in SCHEME_ALGORITHMS} for data in sets}
    for name, by_algorithm in rankings.items():
        for algorithm, ranking in by_algorithm.items():
            print_ranking(name, algorithm, ranking)
    relevance = relevance_by_column(sets[-1], rankings[sets[-1].name])
    relevance.savefig(options.images / "papers-relevance.png", dpi=100)
    error_by_units(sets).savefig(options.images / "papers-hidden-units.png", dpi=100)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
