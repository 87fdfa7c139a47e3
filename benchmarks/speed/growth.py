"""How the time of a request grows when one thing about it is ten times larger."""

import statistics
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.speed import load
from benchmarks.speed.bench import Bench, report
from tests.support.models import ModelRoutes

TIMED_TURNS = 10


@dataclass(frozen=True)
class Size:
    rows: int = 500
    columns: int = 50
    classes: int = 10
    models: int = 4


def tenfold(bench: Bench) -> None:
    base = Size()
    learn, predict = _milliseconds(bench, base)
    work = "{rows} rows, {columns} columns, {classes} classes, {models} models".format(**vars(base))
    report(f"`auto`, k = 512: {work}", f"learn {learn:.1f} ms, predict {predict:.1f} ms")
    for name, value in vars(base).items():
        more = _milliseconds(bench, replace(base, **{name: 10 * value}))
        times = "learn {:.1f} ms, predict {:.1f} ms".format(*more)
        ratios = f"{more[0] / learn:.1f}× and {more[1] / predict:.1f}×"
        report(f"Ten times the {name}", times, "", ratios)


def _milliseconds(bench: Bench, size: Size) -> tuple[float, float]:
    """The median block and the median prediction of as many rows. Models take turns."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(size.columns, size.classes))
    columns = tuple(f"x{index}" for index in range(size.columns))

    def block(model: str) -> bytes:
        X = rng.normal(size=(size.rows, size.columns))
        y = (X @ directions).argmax(axis=1)
        rows = Dataset("", X, y, columns, (False,) * size.columns, size.classes)
        return load.post_block(model, rows)

    with bench.serving() as (service, _):
        models = [ModelRoutes(service.http).create(hidden_units=512) for _ in range(size.models)]
        names = [model.name for model in models]
        load.in_turn(service.port, [block(name) for name in names * 2])
        learning, predicting = [], []
        for name in names * TIMED_TURNS:
            request = block(name)
            learning.append(load.in_turn(service.port, [request]))
            request = request.replace(b"/blocks", b"/predict", 1)
            predicting.append(load.in_turn(service.port, [request]))
    return 1e3 * statistics.median(learning), 1e3 * statistics.median(predicting)
