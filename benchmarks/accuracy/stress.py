"""Long, awkward and changing streams, and whether probabilities and intervals are honest.

Each check takes a set, and returns its figures by the names that the table shows.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import datasets, protocols
from benchmarks.contenders import Elmstream, elmstream
from benchmarks.datasets import Dataset
from benchmarks.protocols import blocks, learn_once, predict_all, score

Figures = dict[str, float]

_TEST_ROWS = 10_000
_LONG_ROWS = 100_000
_STORES, _DAYS, _FORECAST_DAYS = 10, 1_200, 90


def load(folder: Path, name: str) -> Dataset:
    return _demand() if name == "demand" else datasets.load(folder, name)


def growth(data: Dataset) -> Figures:
    """Accuracy at each doubling from 1,000 to 64,000 rows"""
    train, test = _split(data)
    model, scores = Elmstream(train), []
    for start, stop in pairwise([0, *(1_000 * 2**i for i in range(7))]):
        learn_once(model, train.take(slice(start, stop)), 1_000)
        scores.append(score(model, test))
    return {"largest fall": (np.maximum.accumulate(scores) - scores).max(), "last": scores[-1]}


def block_sizes(data: Dataset) -> Figures:
    """Score after up to 30,000 rows, by the size of block"""
    return {
        f"{rows:,} rows": protocols.held_out(
            elmstream(), data, [0], rows=30_000, block_rows=rows
        ).mean
        for rows in (10, 250, 30_000)
    }


def sorted_by_class(data: Dataset) -> Figures:
    """Accuracy after up to 50,000 rows, by their order"""
    train, test = _split(data)
    train = train.take(slice(50_000))
    orders = {"shuffled": train, "sorted by class": train.take(np.argsort(train.y, kind="stable"))}
    return {order: score(_trained(rows), test) for order, rows in orders.items()}


def changes(data: Dataset) -> Figures:
    """Accuracy after 100,000 rows, and 3,000 rows after each change"""
    train, test = _split(data)
    old = _trained(train.take(slice(_LONG_ROWS)))
    later = train.take(slice(_LONG_ROWS, _LONG_ROWS + 3_000))
    relevance = old.model.view().relevance()
    field = train.columns.index(max(relevance, key=relevance.get))
    jump = np.zeros(len(train.columns))
    jump[field] = 50 * train.X[:, field].std()

    def after(change: Callable[[Dataset], Dataset]) -> float:
        return score(_continued(deepcopy(old), change(later), 250), change(test))

    repeated = _continued(deepcopy(old), later.take(np.zeros(50_000, int)), 1_000)
    return {
        "before": score(old, test),
        "labels reversed": after(lambda rows: replace(rows, y=rows.outputs - 1 - rows.y)),
        "the main input 50 deviations higher": after(lambda rows: replace(rows, X=rows.X + jump)),
        "one row sent 50,000 times": score(_continued(repeated, later, 250), test),
    }


def calibration(data: Dataset) -> Figures:
    """The gap between confidence and accuracy, over 15 bins"""
    train, test = _split(data)
    p = predict_all(_trained(train), test)
    gaps = p.max(axis=1) - (p.argmax(axis=1) == test.y)
    binned = np.bincount((p.max(axis=1) * 15).astype(int), gaps)
    return {"expected calibration error": np.abs(binned).sum() / len(p)}


def coverage(data: Dataset) -> Figures:
    """Test rows inside the 90% interval"""
    train, test = _split(data)
    _, low, high = np.hsplit(_trained(train).predict_with_interval(test), 3)
    return {"percent": 100 * np.mean((low <= test.y) & (test.y <= high))}


def stream_coverage(data: Dataset) -> Figures:
    """Rows inside the 90% interval, along the stream in blocks of 1,000"""
    return {"percent": protocols.stream(elmstream(), data, block_rows=1_000).average("coverage")}


def rare_class(data: Dataset) -> Figures:
    """Log loss once thinned to 1% positives"""

    def thinned(rows: Dataset) -> Dataset:
        odds = (rows.y == 0).sum() / 99 / rows.y.sum()
        return rows.take((rows.y == 0) | (np.random.default_rng(0).random(len(rows.y)) < odds))

    train, test = map(thinned, protocols.split(data, seed=0))
    ours = -np.log(predict_all(_trained(train), test)[np.arange(len(test.y)), test.y]).mean()
    base = -np.log(np.bincount(train.y) / len(train.y))[test.y].mean()
    return {"percent below the base rate's": 100 * (1 - ours / base)}


def trend(data: Dataset) -> Figures:
    """Mean absolute error on 90 days to come, of which noise makes 4.0"""
    day = data.X[:, :1]  # the code of a date is its number, since the dates come in order
    counted = replace(
        data,
        X=np.hstack([data.X, day]),
        columns=(*data.columns, "day"),
        categorical=(*data.categorical, False),
    )
    past = _STORES * (_DAYS - _FORECAST_DAYS)

    def error(rows: Dataset) -> float:
        future = rows.take(slice(past, None))
        return np.abs(predict_all(_trained(rows.take(slice(past))), future) - future.y).mean()

    return {"from the date": error(data), "with a day counter added": error(counted)}


CHECKS: dict[Callable[[Dataset], Figures], tuple[str, ...]] = {
    trend: ("demand",),
    changes: ("covertype",),
    block_sizes: ("covertype", "amazon_access"),
    sorted_by_class: ("dna", "spambase", "covertype"),
    growth: ("covertype", "mnist"),
    calibration: ("spambase", "adult"),
    rare_class: ("adult",),
    coverage: ("california_housing",),
    stream_coverage: ("bike_sharing", "metro_traffic"),
}


def _split(data: Dataset) -> tuple[Dataset, Dataset]:
    train, test = protocols.split(data, seed=0)
    return train, test.take(slice(_TEST_ROWS))


def _trained(train: Dataset) -> Elmstream:
    learn_once(model := Elmstream(train), train)
    return model


def _continued(model: Elmstream, rows: Dataset, block_rows: int) -> Elmstream:
    """Learn more rows as a stream does, where no one asks for a refit."""
    for block in blocks(rows, block_rows):
        model.learn(block)
        model.fit(requested=False)
    return model


def _demand() -> Dataset:
    """Made-up daily sales of ten stores: a rising trend, a weekly and a yearly cycle, and noise."""
    rng = np.random.default_rng(0)
    day, store = np.divmod(np.arange(_DAYS * _STORES), _STORES)
    cycles = 15 * (day % 7 >= 5) + 10 * np.sin(2 * np.pi * day / 365.25)
    sales = rng.uniform(50, 150, _STORES)[store] + 0.1 * day + cycles + rng.normal(0, 5, len(day))
    strings = {
        "date": pa.array((np.datetime64("2021-01-04") + np.arange(_DAYS)).astype(str)),
        "store": pa.array(list("ABCDEFGHIJ")),
    }
    X, names = np.column_stack([day, store]), tuple(strings)
    return Dataset(
        "demand", X, sales[:, None], names, (True, True), 1, strings=strings, time_column="date"
    )
