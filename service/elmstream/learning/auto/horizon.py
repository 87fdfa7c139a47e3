"""Whether a refit after a change should drop the older rows. A small trial decides.

Rows from a new region of the inputs are often best foretold by their neighbours alone, yet the
older rows are still true. So where the inputs have moved, it takes far more to forget.
"""

import numpy as np

from elmstream.config import Scale
from elmstream.learning.auto import search
from elmstream.learning.auto.validation import RIDGES, runs, validate
from elmstream.learning.encoder import Encoder
from elmstream.learning.memory import Rows
from elmstream.learning.press import fit_ridge
from elmstream.learning.targets import Targets
from elmstream.state import Array

MOST_ROWS = 4_096
_UNITS = 128
_TRIAL_ROWS = 2_048
_MOST_JUDGES = 512
# Old rows are dropped only if that leaves at most this share of the error.
_MARGIN = 0.8
# The inputs have moved if their means have, by this share of their variance.
_MOVED = 0.05


def misleads(
    rows: Rows, newer: Rows, encoder: Encoder, fields: tuple[bool, ...], rng: np.random.Generator
) -> bool:
    """Whether the last of `rows` are clearly better foretold from the `newer` ones alone.

    `encoder` is the one in use, and `fields` flags the categories.
    """
    count = min(len(newer) // 3, _MOST_JUDGES)
    if count < 16 or len(newer) == len(rows):
        return False
    judges, sample = newer[-count:], rows[:-count].sample(_TRIAL_ROWS, rng)
    with_old, naive = _errors(sample, judges, encoder.scaler.scale, fields, rng)
    far = encoder.scaler.far(judges.X[:, encoder.numbers]).mean(axis=0).max(initial=0) > 0.5
    if with_old < naive and not far and _moved(encoder(sample.X), encoder(newer.X[-_TRIAL_ROWS:])):
        return False
    sample = newer[:-count].sample(_TRIAL_ROWS, rng)
    return _errors(sample, judges, encoder.scaler.scale, fields, rng)[0] < _MARGIN * with_old


def _moved(old: Array, new: Array) -> bool:
    shifts = new.mean(axis=0, dtype=np.float64) - old.mean(axis=0, dtype=np.float64)
    return bool(shifts @ shifts > _MOVED * old.var(axis=0, dtype=np.float64).sum())


def _errors(
    rows: Rows, judges: Rows, scale: Scale, fields: tuple[bool, ...], rng: np.random.Generator
) -> tuple[float, float]:
    """The judges' mean squared error under a small model of `rows`, and under their mean."""
    weights = rows.weights / rows.weights.mean()
    outputs = 1 + int(max(rows.y.max(), judges.y.max())) if rows.y.ndim == 1 else rows.y.shape[1]
    encoder = Encoder.fit(rows.X, weights, fields, scale)
    targets = Targets.fit(rows.y, weights, centred=True, fenced=True)
    Z, Y = encoder(rows.X).astype(np.float32, copy=False), targets.encode(rows.y, outputs)
    layer = search.blind_layer(Z, Z[-_UNITS:].T, _UNITS, rng)
    order = runs(len(rows), rng)
    some = order.ravel()
    ridge = validate(layer(Z[some]), Y[some], weights[some], order.shape[1], RIDGES).ridge
    beta = fit_ridge(layer(Z), Y, weights, [ridge]).beta
    truth = judges.y if judges.y.ndim == 2 else targets.encode(judges.y, outputs)

    def error(scores: Array) -> float:
        squares = ((targets.decode(scores) - truth) ** 2).sum(axis=1)
        return float(np.average(squares, weights=judges.weights))

    return error(layer(encoder(judges.X)) @ beta), error(weights @ Y / len(Y))
