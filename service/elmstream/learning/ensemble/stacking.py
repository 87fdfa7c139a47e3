"""The blend's weights, fitted to predictions made before their rows were learned (Wolpert, 1992).

They start from the ELM alone, and move only as far as the gain is significant. Then ever shorter
spans of the newest rows may move them towards one expert, which follows drift within a block.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from elmstream.learning.ensemble.blend import Blend, log_probabilities
from elmstream.state import Array

FEWEST_ROWS = 48
SPANS = (1_024, 256, 64)
_MOVES = np.array([0.25, 0.5, 0.75, 1.0])
# The standard errors that a gain must pass. A best fit to noise has half those of its weights.
_TO_LEAVE_ELM = 0.7
_TO_FOLLOW_SPAN = 1.5
# Neighbouring rows are alike, so the standard error is that of this many runs of rows.
_RUNS = 32
# An expert with a smaller share isn't worth its time in a prediction.
_LEAST_SHARE = 0.08
# The prior's precision, about the ELM alone, and about weights that add up to 1.
_PRIOR = 1.0
_PRIOR_OF_SUM = 10.0
_HUBER = 4.0
_ITERATIONS = 8

_Fit = Callable[[], Array]
# From m×e weights to m×n losses on the newest n rows.
_Losses = Callable[[Array, int], Array]


class Record(NamedTuple):
    """n rows, with n×s predictions for each expert, the ELM first. `shares` are the classes'."""

    predicted: dict[str, Array]
    y: Array
    weights: Array
    shares: Array


def long_run_weights(record: Record) -> Array:
    """The weights for all these rows: one for each expert, and one for a model of no inputs."""
    fit, losses, weights = _problem(record)
    fitted = fit()
    return _towards(np.eye(len(fitted))[0], fitted[None], losses, weights, _TO_LEAVE_ELM)


def fit_blend(best: Array, newest: Record, rows: int) -> Blend:
    """Move the `best` weights in the long run, of so many `rows`, as the `newest` of them ask."""
    (_, losses, weights), (predicted, y, _, shares) = _problem(newest), newest
    experts = len(predicted)
    alone = np.eye(experts, len(best))
    for span in SPANS:
        if 2 * span <= rows:
            candidates = best + (_MOVES[:, None, None] * (alone - best)).reshape(-1, len(best))
            best = _towards(best, candidates, losses, weights[-span:], _TO_FOLLOW_SPAN)

    # Worse than no model at all means drift, and only the ELM will follow it soon.
    naive, last = np.eye(len(best))[-1:], weights[-SPANS[-1] :]
    if np.array_equal(_towards(best, naive, losses, last, _TO_FOLLOW_SPAN), naive[0]):
        return Blend()

    own = best[:experts] * (best[:experts] >= _LEAST_SHARE * best[:experts].sum())
    if not own[1:].any():
        return Blend()
    own *= best[:experts].sum() / own.sum() if y.ndim == 1 else 1 / own.sum()
    chosen = {name: weight for name, weight in zip(predicted, own.tolist(), strict=True) if weight}
    return Blend(chosen, best[-1] * log_probabilities(shares) if y.ndim == 1 else None)


def _problem(record: Record) -> tuple[_Fit, _Losses, Array]:
    """What finds the weights of least loss, the losses of any weights, and the rows' weights."""
    y, weights = record.y, record.weights / record.weights.mean()
    stacked = np.stack([each.T for each in record.predicted.values()])
    if y.ndim == 2:
        naive = np.broadcast_to(np.median(y, axis=0)[:, None], stacked[:1].shape)
        return *_for_values(np.concatenate([stacked, naive]) - y.T, weights), weights
    # A last term, the log of the classes' shares, lets experts add up their evidence.
    prior = np.broadcast_to(log_probabilities(record.shares)[:, None], stacked[:1].shape)
    terms = np.concatenate([log_probabilities(stacked), prior], dtype=np.float32)
    return *_for_classes(terms, y, weights), weights


def _towards(
    start: Array, candidates: Array, losses: _Losses, weights: Array, standard_errors: float
) -> Array:
    """Move from `start` towards the best candidate, by more the surer its gain is."""
    all_losses = losses(np.vstack([start, candidates]), len(weights))
    gains = (all_losses[0] - all_losses[1:]) * weights
    best = int(gains.sum(axis=1).argmax())
    runs = np.add.reduceat(gains[best], np.arange(0, len(weights), max(len(weights) // _RUNS, 4)))
    z = runs.sum() / (runs.std(ddof=1) * len(runs) ** 0.5 + 1e-9)
    share = float(np.clip(z / standard_errors - 1, 0, 1))
    return np.asarray((1 - share) * start + share * candidates[best])


def _for_classes(terms: Array, y: Array, weights: Array) -> tuple[_Fit, _Losses]:
    """Minimise the log loss of softmax(Σ w·terms) by Newton's method. `terms` is e×s×n."""
    e, s, n = terms.shape
    terms = terms - terms[:, y, np.arange(n)][:, None]  # the true class's logit is then 0
    flat, weights = terms.reshape(e, -1), weights.astype(np.float32)

    def odds(logits: Array) -> tuple[Array, Array]:
        largest = logits.max(axis=-2)
        return np.exp(np.maximum(logits - largest[..., None, :], -30)), largest

    def losses(candidates: Array, rows: int) -> Array:
        logits = candidates.astype(np.float32) @ terms[:, :, -rows:].reshape(e, -1)
        scaled, largest = odds(logits.reshape(-1, s, rows))
        return np.asarray(np.log(scaled.sum(axis=1)) + largest)

    def fit() -> Array:
        w = np.eye(e)[0]
        for _ in range(_ITERATIONS):
            p = odds((w.astype(np.float32) @ flat).reshape(s, n))[0]
            weighed = terms * (p / p.sum(axis=0))
            means = weighed.sum(axis=1)
            hessian = (weighed * weights).reshape(e, -1) @ flat.T - (means * weights) @ means.T
            step = _minimum(hessian, hessian @ w - means @ weights, e - 1, _PRIOR_OF_SUM) - w
            size = float(np.abs(step).max())
            w = w + step / max(1, size)
            if size < 0.03:
                break
        return np.asarray(w)

    return fit, losses


def _for_values(residuals: Array, weights: Array) -> tuple[_Fit, _Losses]:
    """Minimise the Huber loss of Σ w·residuals, where Σ w = 1.

    `residuals` is e×s×n. The last are those of a constant, which gets no weight.
    """
    e, s, _ = residuals.shape
    sizes = np.abs(residuals[0])
    usual = np.minimum(sizes, np.quantile(sizes, 0.99, axis=1, keepdims=True)).mean(axis=1)
    residuals = residuals / np.maximum(usual, 1e-9 * np.abs(residuals).max() + 1e-300)[:, None]
    flat = residuals[:-1].reshape(e - 1, -1)

    def losses(candidates: Array, rows: int) -> Array:
        sizes = np.abs(candidates @ residuals[:, :, -rows:].reshape(e, -1)).reshape(-1, s, rows)
        inner = np.minimum(sizes, _HUBER)
        return np.asarray((inner * (sizes - inner / 2)).sum(axis=1))

    def fit() -> Array:
        w = np.eye(e - 1)[0]
        for _ in range(3):
            factors = np.tile(weights, s) * _HUBER / np.maximum(np.abs(w @ flat), _HUBER)
            hessian = (flat * factors) @ flat.T
            w = _minimum(hessian, np.zeros(e - 1), e - 1, 1e4 * (hessian.trace() + 1))
            w /= w.sum()
        return np.append(w, 0)

    return fit, losses


def _minimum(hessian: Array, linear: Array, experts: int, precision_of_sum: float) -> Array:
    """Minimise ½ wᵀ·hessian·w − linearᵀw plus the prior, with no expert's weight below 0."""
    counted = np.arange(len(linear)) < experts
    A = hessian + _PRIOR * np.eye(len(linear)) + precision_of_sum * np.outer(counted, counted)
    b = linear + _PRIOR * np.eye(len(linear))[0] + precision_of_sum * counted
    A += 1e-12 * A.trace() * np.eye(len(b))  # two experts may agree to the last digit
    free = np.ones(len(b), bool)
    while True:
        w = np.zeros(len(b))
        w[free] = np.linalg.solve(A[np.ix_(free, free)], b[free])
        if w[:experts].min() >= 0:
            return w
        free[w[:experts].argmin()] = False
