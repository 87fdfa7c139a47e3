"""Test-then-train: what the experts, and the blend, predicted for rows before they learned them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property

import numpy as np

from elmstream.learning.arrays import padded
from elmstream.learning.block import Block
from elmstream.learning.ensemble import sampling
from elmstream.learning.ensemble.blend import widened
from elmstream.learning.ensemble.evidence import Evidence, Scored
from elmstream.learning.ensemble.predictor import EnsemblePredictor
from elmstream.learning.expert import Predictor
from elmstream.learning.features.hashing import fingerprints
from elmstream.learning.trees.archive import as_float32
from elmstream.learning.trees.predictor import TreesPredictor
from elmstream.state import Array

# With less work for LightGBM, which leaves the GIL free, a thread costs more than it saves.
_SPLITS_FOR_A_THREAD = 100_000


class StepScores:
    """One step's rows, numbered from `first`. Those flagged in `scored`, or all, get a score."""

    def __init__(
        self, raw: Block, first: int, scored: Array | None, evidence: Evidence, shares: Array
    ) -> None:
        self._raw, self._scored, self._evidence, self._shares = raw, scored, evidence, shares
        self._numbers = np.arange(first, first + len(raw))
        self._asked: dict[str, tuple[Array, Callable[[], Array]]] = {}
        self._idle: dict[str, Predictor] = {}

    def ask(self, name: str, predictor: Predictor, block: Block) -> None:
        """Have an expert predict those rows of `block` that are needed."""
        rows = self._sample[0]
        if name in self._evidence.blend.weights:
            rows = rows | (True if self._scored is None else self._scored)
        some = block if rows.all() else block[rows]
        self._asked[name] = rows, lambda: predictor.predict(some.X, some.texts)

    def ask_trees(self, trees: TreesPredictor, block: Block) -> None:
        """They learn nothing from a step, so they can predict it while the others learn.

        While they have no share, the evidence asks them about many steps at once.
        """
        if "trees" not in self._evidence.blend.weights:
            self._idle["trees"] = trees
            return
        self.ask("trees", trees, block)
        rows, predict = self._asked["trees"]
        if np.count_nonzero(rows) * trees.forest.cost > _SPLITS_FOR_A_THREAD:
            with suppress(RuntimeError):  # no thread is to be had, as after the main one has ended
                self._asked["trees"] = rows, _threads(os.getpid()).submit(predict).result

    def record(
        self, block: Block, known: dict[str, Array], counts: bool, keep_fields: bool
    ) -> dict[str, Array]:
        """If it `counts`, add a sample to the evidence. Return predictions of the scored rows too.

        `known` is n×s for each expert that predicted the rows in the course of learning them.
        """
        known, elm, (taken, factors) = dict(known), known["elm"], self._sample
        for name, (rows, result) in self._asked.items():
            known[name] = np.full_like(elm, np.nan)
            if rows.any():
                known[name][rows] = widened(result(), elm[rows])
        if counts and taken.any():
            X = np.zeros((np.count_nonzero(taken), 0), np.float32)
            if keep_fields:
                X = as_float32(block.X[taken], np.array(block.categorical, bool))
            y, weights = block.y[taken], (block.weights * factors)[taken]
            prints = fingerprints(np.column_stack([self._raw.X[taken], y]))
            predicted = {name: values[taken].astype(elm.dtype) for name, values in known.items()}
            sample = Scored(self._numbers[taken], X, y, weights, prints, predicted)
            self._evidence.add(sample, self._shares, self._idle)
        return known

    @cached_property
    def _sample(self) -> tuple[Array, Array]:
        return sampling.rows_for_evidence(self._numbers, self._raw.y, self._shares)


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """Kept, since Linux often starts a new thread on the busy core. A fork needs its own."""
    return ThreadPoolExecutor(os.cpu_count(), "trees")


def as_served(
    predictor: EnsemblePredictor, block: Block, known: dict[str, Array], scored: Array | None
) -> Array:
    """What the predictor would have answered, from the experts' `known` predictions if any."""
    some = block if scored is None else block[scored]
    if known:
        own = {name: values if scored is None else values[scored] for name, values in known.items()}
        values = predictor.marginalised(predictor.combine(own).copy(), some.X, some.texts)
    else:
        values = padded(predictor.predict(some.X, some.texts), block.outputs)
    if scored is None:
        return values
    whole = np.full((len(block), block.outputs), np.nan)
    whole[scored] = values
    return whole
