"""Does relevance rank added noise columns below the real columns that matter?"""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.papers.settings import chosen, factory
from benchmarks.protocols import learn_once, score, split
from elmstream.state import Array

NOISE_COLUMNS = 30
SEEDS = range(3)
# A column matters if shuffling it among the test rows multiplies the error by this much.
MATTERS = 1.1


@dataclass(frozen=True)
class Ranking:
    """For each seed: every column's share of relevance, noise last, and which real ones matter."""

    shares: Array
    matters: Array

    @property
    def least_that_matters(self) -> Array:
        return np.where(self.matters, self.shares[:, :-NOISE_COLUMNS], np.inf).min(axis=1)

    @property
    def most_noise(self) -> Array:
        return self.shares[:, -NOISE_COLUMNS:].max(axis=1)


def rank(data: Dataset, algorithm: str) -> Ranking:
    shares, matters = [], []
    for seed in SEEDS:
        train, test = split(data.with_noise(NOISE_COLUMNS, seed), seed)
        model = factory(algorithm, chosen(data.name, algorithm))(train, seed)
        learn_once(model, train)
        relevance = model.model.learner.predictor().relevance(len(train.columns))
        shares.append(relevance / relevance.sum())
        errors = [score(model, _shuffled(test, column)) for column in range(len(data.columns))]
        matters.append(np.array(errors) >= MATTERS * score(model, test))
    return Ranking(np.array(shares), np.array(matters))


def _shuffled(data: Dataset, column: int) -> Dataset:
    X = data.X.copy()
    X[:, column] = np.random.default_rng(0).permutation(X[:, column])
    return replace(data, X=X)
