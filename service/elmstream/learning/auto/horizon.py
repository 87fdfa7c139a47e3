"""How far back a refit should look after a change: a small trial on the newest rows decides."""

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


def misleads(
    rows: Rows, newer: Rows, scale: Scale, categorical: tuple[bool, ...], rng: np.random.Generator
) -> bool:
    """Whether the last of `rows` are clearly better foretold from the `newer` ones alone."""
    count = min(len(newer) // 3, _MOST_JUDGES)
    if count < 16 or len(newer) == len(rows):
        return False
    judges = newer[-count:]
    with_old, without = (
        _error(some[:-count].sample(_TRIAL_ROWS, rng), judges, scale, categorical, rng)
        for some in (rows, newer)
    )
    return without < _MARGIN * with_old


def _error(
    rows: Rows, judges: Rows, scale: Scale, categorical: tuple[bool, ...], rng: np.random.Generator
) -> float:
    """The judges' mean squared error under a small model of `rows`."""
    weights = rows.weights / rows.weights.mean()
    outputs = 1 + int(max(rows.y.max(), judges.y.max())) if rows.y.ndim == 1 else rows.y.shape[1]
    encoder = Encoder.fit(rows.X, weights, categorical, scale)
    targets = Targets.fit(rows.y, weights, centred=True, fenced=True)
    Z = encoder(rows.X).astype(np.float32, copy=False)
    layer = search.blind_layer(Z, np.eye(Z.shape[1], dtype=np.float32), _UNITS, rng)
    order, Y = runs(len(rows), rng), targets.encode(rows.y, outputs)
    some = order.ravel()
    ridge = validate(layer(Z[some]), Y[some], weights[some], order.shape[1], RIDGES).ridge
    beta = fit_ridge(layer(Z), Y, weights, [ridge]).beta
    predicted = targets.decode(layer(encoder(judges.X)) @ beta)
    truth: Array = judges.y if judges.y.ndim == 2 else targets.encode(judges.y, outputs)
    return float(np.average(((predicted - truth) ** 2).sum(axis=1), weights=judges.weights))
