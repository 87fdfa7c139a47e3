"""Test-then-train: what the experts, and the blend, predicted for rows before they learned them."""

from dataclasses import dataclass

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
from elmstream.state import Array


@dataclass(frozen=True)
class StepScores:
    """One step's rows, numbered from `first`, as they were sent and as the experts took them.

    known    n×s for each expert that predicted the rows in the course of learning them.
    lacking  the predictors of the others, which are asked only for the rows that are needed.

    Trees stay as they are between fits. So while they have no share, the evidence asks them
    about many rows at once.
    """

    raw: Block
    block: Block
    first: int
    known: dict[str, Array]
    lacking: dict[str, Predictor]

    def record(
        self, evidence: Evidence, shares: Array, scored: Array | None, keep_fields: bool
    ) -> dict[str, Array]:
        """Add a sample to the evidence. Return predictions that cover the `scored` rows too."""
        block, known, elm = self.block, dict(self.known), self.known["elm"]
        numbers = np.arange(self.first, self.first + len(block))
        taken, factors = sampling.rows_for_evidence(numbers, block.y, shares)
        idle = {}
        for name, predictor in self.lacking.items():
            served = name in evidence.blend.weights
            if name == "trees" and not served:
                idle[name] = predictor
                continue
            rows = taken | (True if scored is None else scored) if served else taken
            known[name] = np.full_like(elm, np.nan)
            if rows.any():
                some = block if rows.all() else block[rows]
                known[name][rows] = widened(predictor.predict(some.X, some.texts), elm[rows])
        if taken.any():
            X = np.zeros((np.count_nonzero(taken), 0), np.float32)
            if keep_fields:
                X = as_float32(block.X[taken], np.array(block.categorical, bool))
            y, weights = block.y[taken], (block.weights * factors)[taken]
            prints = fingerprints(np.column_stack([self.raw.X[taken], y]))
            predicted = {name: values[taken].astype(elm.dtype) for name, values in known.items()}
            evidence.add(Scored(numbers[taken], X, y, weights, prints, predicted), shares, idle)
        return known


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
