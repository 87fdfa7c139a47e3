"""The two ways that every benchmark scores a learner: on held-out rows, and along a stream."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from benchmarks.datasets import Dataset
from elmstream.config import ModelConfig
from elmstream.learning.block import Block
from elmstream.learning.learner import Learner
from elmstream.state import Array

LARGE_TRAINING_ROWS = 20_000
STREAM_BLOCK_ROWS = 50
_PREDICT_ROWS = 5_000


class Contender(Protocol):
    """Anything that can be scored: elmstream or a peer."""

    def learn(self, block: Dataset) -> None: ...

    def predict(self, X: Array) -> Array:
        """Return n class indices, or n×1 values."""


# Makes a fresh contender from the training rows (for their shape) and a seed.
Factory = Callable[[Dataset, int], Contender]


class Elmstream:
    """The service's learner, in process."""

    def __init__(self, **config: Any) -> None:
        self.learner = Learner(ModelConfig(**config))
        self._regression = False

    def learn(self, block: Dataset) -> None:
        self._regression = block.regression
        X, weights = block.X.astype(np.float64), np.ones(len(block.y))
        self.learner.learn(Block(X, block.y, weights, block.categorical, block.outputs))

    def predict(self, X: Array) -> Array:
        predicted = self.learner.predictor().predict(X.astype(np.float64))
        return predicted if self._regression else predicted.argmax(axis=1)


def elmstream(**config: Any) -> Factory:
    """A factory of learners with this config."""
    return lambda _train, seed: Elmstream(**config, seed=seed)


@dataclass(frozen=True)
class Result:
    """Accuracy in percent or an error, and the seconds spent learning, for each run."""

    scores: tuple[float, ...]
    times: tuple[float, ...]

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def spread(self) -> float:
        """The standard deviation over runs."""
        return float(np.std(self.scores, ddof=1)) if len(self.scores) > 1 else 0.0

    @property
    def seconds(self) -> float:
        return float(np.mean(self.times))


def training_rows(data: Dataset) -> int:
    return data.train_rows or data.random_train_rows or round(0.7 * len(data.y))


def split(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """The set's own training rows where it has them, or else random ones; shuffled either way."""
    order = np.random.default_rng(seed).permutation(data.train_rows or len(data.y))
    count = training_rows(data)
    test = slice(count, None) if data.train_rows else order[count:]
    return data.take(order[:count]), data.take(test)


def blocks(data: Dataset, rows: int) -> Iterator[Dataset]:
    return (data.take(slice(start, start + rows)) for start in range(0, len(data.y), rows))


def learn_once(model: Contender, train: Dataset) -> float:
    """One pass in blocks of 250 rows, or 1,000 for a large set. Return the processor seconds."""
    start = time.process_time()
    for block in blocks(train, 1_000 if len(train.y) > LARGE_TRAINING_ROWS else 250):
        model.learn(block)
    return time.process_time() - start


def score(model: Contender, test: Dataset, deviation: float = 1.0) -> float:
    """Accuracy in percent, or RMSE divided by `deviation`."""
    predicted = np.concatenate([model.predict(block.X) for block in blocks(test, _PREDICT_ROWS)])
    if test.regression:
        return float(np.sqrt(np.mean((predicted - test.y) ** 2)) / deviation)
    return 100 * float(np.mean(predicted == test.y))


def held_out(
    make: Factory, data: Dataset, seeds: Iterable[int] | None = None, noise: int = 0
) -> Result:
    """Score on the test rows over 10 seeds, or 3 for a large set, with `noise` columns added."""
    if seeds is None:
        seeds = range(3 if training_rows(data) > LARGE_TRAINING_ROWS else 10)
    scores, times = [], []
    for seed in seeds:
        train, test = split(data.with_noise(noise, seed), seed)
        model = make(train, seed)
        times.append(learn_once(model, train))
        scores.append(score(model, test, float(data.y.std())))
    return Result(tuple(scores), tuple(times))


def stream(make: Factory, data: Dataset, seed: int = 0, skip: int = 0) -> Result:
    """Predict each block in file order and then learn it. The first is not scored.

    The score is accuracy in percent or mean absolute error, and the time includes predicting.
    No row before `skip` is scored either.
    """
    model, start = make(data, seed), time.process_time()
    predictions = []
    for number, block in enumerate(blocks(data, STREAM_BLOCK_ROWS)):
        if number:
            predictions.append(model.predict(block.X))
        model.learn(block)
    y = data.y[max(skip, STREAM_BLOCK_ROWS) :]
    predicted = np.concatenate(predictions)[-len(y) :]
    value = np.abs(predicted - y).mean() if data.regression else 100 * np.mean(predicted == y)
    return Result((float(value),), (time.process_time() - start,))
