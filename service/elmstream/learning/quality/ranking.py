"""ROC AUC and average precision of two classes, from a histogram of each class's scores."""

import numpy as np

from elmstream.state import Array

BINS = 512
# Bins are even in asinh(log odds / 4): 0.045 wide at even odds and 0.07 at 1%, out to ±36.
_KNEE = 4.0
_REACH = 2.9


def score_histogram(truth: Array, losses: Array, weights: Array) -> Array:
    """Return 2×BINS weights: by true class, then by the log odds that class 1 was given."""
    losses = np.maximum(losses, 1e-15, dtype=np.float64)
    against_truth = np.log(np.expm1(losses))
    log_odds = np.where(truth, -against_truth, against_truth)
    bins = ((np.arcsinh(log_odds / _KNEE) + _REACH) * (BINS / 2 / _REACH)).astype(np.intp)
    return np.bincount(bins + BINS * truth.astype(np.intp), weights, 2 * BINS).reshape(2, BINS)


def ranking_figures(histogram: Array, positive: int) -> tuple[float | None, float | None]:
    """Return the ROC AUC and the `positive` class's average precision. A bin's rows are tied."""
    if not histogram.any(axis=1).all():
        return None, None
    # Put the bins that most favour the positive class first.
    positives, negatives = histogram[::-1, ::-1] if positive else histogram
    recall = positives / positives.sum()
    auc = (recall.cumsum() - recall / 2) @ (negatives / negatives.sum())
    found = positives > 0
    precision = positives.cumsum()[found] / (positives + negatives).cumsum()[found]
    return min(float(auc), 1.0), min(float(precision @ recall[found]), 1.0)
