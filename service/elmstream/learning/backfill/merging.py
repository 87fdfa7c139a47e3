"""Adding a reduction to a learner, as rows that follow all those it has."""

from dataclasses import replace

import numpy as np

from elmstream.learning.arrays import padded, with_fields
from elmstream.learning.auto.expert import AutoELM
from elmstream.learning.auto.schedule import SHIFT_ROWS, has_shifted
from elmstream.learning.backfill.reduction import LAST_ROWS, Counts, Reduction, renumbered
from elmstream.learning.block import Block
from elmstream.learning.elm.network import Network
from elmstream.learning.ensemble.learner import Learner
from elmstream.learning.rows import Rows


def merge(
    learner: Learner, counts: Counts, reduction: Reduction, like: Block, same_layer: bool
) -> None:
    """`like` is an empty block with the fields and classes that the learner has afterwards.

    Sums from another layer are left out. Only `auto` can do without them: it refits from its
    memory, where the sample stands for the rows, just as if its refit had come after them.
    """
    elm, network, count = learner.elm, learner.elm.network, reduction.totals.rows
    assert network and (same_layer or isinstance(elm, AutoELM))
    new_classes = like.outputs > network.predictor.outputs
    learner.add_counts(counts.vocabulary, counts.statistics, reduction.totals)
    learner.rows_seen += reduction.rows
    like, first = learner.counts()[1].block(like), elm.rows
    rng = np.random.default_rng([learner.config.seed, first])
    elm.rows += count
    if like.y.ndim == 1:
        elm.runs.counts = padded(elm.runs.counts[None], like.outputs)[0] + reduction.runs
    else:
        elm.largest = np.maximum(reduction.largest, 0 if elm.largest is None else elm.largest)

    network.widen(like.outputs)
    if same_layer:
        _add_sums(network, reduction, learner.config.fixed_half_life)
    network.publish()
    if isinstance(elm, AutoELM) and elm.memory:
        sample = _joined(reduction.memory, first, like)
        elm.memory = elm.memory.with_sample(sample, count, rng)
        some = sample.sample(SHIFT_ROWS, rng).X
        shifted = len(some) and has_shifted(network.predictor.encoder, some)
        if shifted or new_classes or not same_layer:
            elm.schedule.grow_at = elm.rows
    if (linear := learner.others.get("linear")) and reduction.newest:
        rows = _joined(reduction.newest, first, like)
        linear.learn(replace(like, X=rows.X, y=rows.y, weights=rows.weights), may_refit=False)
    if learner.trees:
        # The last rows are yet to come, and a fit without them would be done twice.
        sample = _joined(reduction.archive, first, like)
        learner.trees.add_sample(sample, elm.rows, like, wait=2 * LAST_ROWS)


def _add_sums(network: Network, reduction: Reduction, half_life: float | None) -> None:
    if reduction.slot_rows.shape != network.predictor.encoder.spare_slots.shape:
        raise ValueError("its sums are of another encoder")
    if reduction.B.shape != network.readout.B.shape:
        raise ValueError("its sums are of another layer")
    network.readout.add_sums(reduction.A, reduction.B, reduction.totals.rows, half_life)
    if reduction.slot_rows.any():
        network.add_slot_rows(reduction.slot_rows)
    if network.forgetting:  # what it took for recent is now this much older
        network.forgetting.add(0 * reduction.A, 0 * reduction.B, reduction.totals.rows)


def _joined(pieces: list[Rows], first: int, like: Block) -> Rows:
    rows = Rows.joined(pieces) if pieces else Rows.of(like, 0)
    return renumbered(replace(rows, X=with_fields(rows.X, like.X.shape[1])), first)
