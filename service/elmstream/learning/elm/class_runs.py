"""Telling a stream in which classes come and go from a file that is sorted by class."""

from dataclasses import dataclass, field

import numpy as np

from elmstream.state import Array

_RUNS_TO_RECUR = 3


@dataclass
class ClassRuns:
    """`counts` is how many runs of each class have begun. `last` is the last row's class."""

    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    last: int = -1

    def add(self, y: Array, outputs: int) -> None:
        starts = y[y != np.concatenate([[self.last], y[:-1]])]
        counts = np.bincount(starts, minlength=outputs)
        counts[: len(self.counts)] += self.counts
        self.counts, self.last = counts, int(y[-1])

    def recurring(self, y: Array) -> Array:
        """Flag the rows of classes that come back. In a file sorted by class, none does."""
        if y.ndim == 2:
            return np.ones(len(y), bool)
        return np.asarray(self.counts[y] >= _RUNS_TO_RECUR)

    def may_be_sorted(self, y: Array) -> bool:
        """Whether the stream that `y` is from may be sorted by class: until any class recurs."""
        return y.ndim == 1 and not (self.counts >= _RUNS_TO_RECUR).any()

    def is_mixed(self, y: Array) -> bool:
        """Whether rows could train a model alone. A run of one class, or of new ones, could not."""
        return y.ndim == 2 or len(np.unique(y[self.recurring(y)])) > 1
