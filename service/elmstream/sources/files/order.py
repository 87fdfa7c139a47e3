"""Whether rows are sorted or grouped by their target, which a model would take for drift."""

from typing import Literal

import numpy as np

from elmstream.state import Array

_MOST_STRETCHES = 40


def target_order(y: Array) -> Literal["sorted", "grouped"] | None:
    """`y` holds n class indices, or n×outputs amounts of which the first output is looked at.

    Sorted: each class is in one run of rows, or the amounts only rise or only fall.
    Grouped: each class, or third of the amounts, is in a few runs, or one of them lies mostly in
    stretches that hold little else. Seasons and drift move their shares, but leave them mixed.
    """
    if y.ndim == 2:
        steps = np.diff(y[:, 0])
        if len(y) >= 20 and (steps > 0).any() != (steps < 0).any():
            return "sorted"
        y = np.searchsorted(np.quantile(y[:, 0], [1 / 3, 2 / 3]), y[:, 0])
    elif 0 < np.count_nonzero(np.diff(y)) < len(np.unique(y)) <= len(y) // 10:
        return "sorted"
    totals, changes = np.bincount(y), np.count_nonzero(np.diff(y))
    changes_by_chance = len(y) - (totals**2).sum() / len(y)
    if len(y) >= 100 and changes < min(3 * len(totals), changes_by_chance / 5):
        return "grouped"
    stretches = np.array_split(y, max(1, min(_MOST_STRETCHES, len(y) // 100)))
    counts = np.array([np.bincount(stretch, minlength=len(totals)) for stretch in stretches])
    is_pure = counts >= 0.8 * counts.sum(axis=1, keepdims=True)
    is_grouped = (counts * is_pure).sum(axis=0) > 0.75 * totals
    # A class with most of the rows fills stretches in any order.
    return "grouped" if (is_grouped & (totals <= 0.55 * len(y))).any() else None
