"""What stands for a set of rows: sums, counts and samples."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elmstream.learning.arrays import padded
from elmstream.learning.elm import lapack
from elmstream.learning.elm.least_squares import RecursiveLeastSquares
from elmstream.learning.ensemble.totals import Totals
from elmstream.learning.features.statistics import TargetStatistics
from elmstream.learning.features.vocabulary import Vocabulary
from elmstream.learning.rows import Rows
from elmstream.state import Array, State

# The most rows that are learned in order after a merge. The trees hold out as many.
LAST_ROWS = 16_384


@dataclass(frozen=True)
class Counts:
    """What the rows say of their fields' values. It needs no hidden layer."""

    vocabulary: Vocabulary
    statistics: TargetStatistics

    def followed_by(self, later: "Counts") -> "Counts":
        vocabulary = self.vocabulary.joined(later.vocabulary)
        return Counts(vocabulary, self.statistics.added(later.statistics))

    def to_state(self) -> State:
        return {"vocabulary": self.vocabulary.to_state(), "statistics": self.statistics.to_state()}

    @classmethod
    def from_state(cls, state: State, fields: int) -> Self:
        """Raise ValueError unless these are counts of so many fields."""
        own, table = Vocabulary.from_state(state["vocabulary"]), state["statistics"]["table"]
        _require(own.keys, np.uint64, (len(own.owners),))
        _require(own.gaps, np.int64, (min(len(own.gaps), fields),))
        statistics = TargetStatistics.from_state(state["statistics"])
        for places in (own.few, own.ids, own.owners, statistics.sources):
            _require(places, np.int64, (len(places),), below=fields)
        _require(statistics.totals, np.float64, (width := len(statistics.totals),))
        _require(statistics.kinds, np.int64, statistics.sources.shape, below=width)
        if table:
            _require(table["rows"], np.float64, (len(table["keys"]), width))
        return cls(own, statistics)


@dataclass
class Reduction:
    """For k hidden units and s outputs. Only rows with weight are in `totals`, and numbered.

    rows             all of them, with or without weight.
    A, B             k×k HᵀH (its upper triangle) and k×s HᵀY, decayed under a fixed half-life.
    slot_rows        as in `Network`.
    unused           the fields that vary in these rows, and that the encoder doesn't read.
    runs, largest    as in `ELM`: s of the one for classes, or of the other for regression.
    memory, archive  samples, in pieces, with the experts' fields and numbered from 0.
    newest           likewise the last rows, for the linear expert. The archive cuts ids short.
    """

    rows: int
    A: Array
    B: Array
    slot_rows: Array
    unused: Array
    runs: Array
    largest: Array
    totals: Totals
    memory: list[Rows]
    archive: list[Rows]
    newest: list[Rows]

    def extend(self, later: "Reduction", half_life: float | None) -> None:
        """Add the rows that follow these. They may have more fields and classes."""
        readout, outputs = RecursiveLeastSquares(0, self.A, self.B), later.B.shape[1]
        readout.add_sums(later.A, later.B, later.totals.rows, half_life)
        self.A, self.B = readout.A, readout.B
        self.memory += [renumbered(rows, self.totals.rows) for rows in later.memory]
        self.archive += [renumbered(rows, self.totals.rows) for rows in later.archive]
        self.newest += [renumbered(rows, self.totals.rows) for rows in later.newest]
        self.slot_rows = self.slot_rows + later.slot_rows
        self.unused = np.union1d(self.unused, later.unused)
        self.runs = padded(self.runs[None], outputs)[0] + later.runs
        self.largest = np.maximum(padded(self.largest[None], outputs)[0], later.largest)
        self.rows, self.totals = self.rows + later.rows, self.totals.joined(later.totals)

    def to_state(self) -> State:
        return {
            "rows": self.rows,
            "A": lapack.to_triangle(self.A),
            "B": self.B,
            "slot_rows": self.slot_rows,
            "unused": self.unused,
            "runs": self.runs,
            "largest": self.largest,
            "totals": self.totals.to_state(),
            "memory": [rows.to_state() for rows in self.memory],
            "archive": [rows.to_state() for rows in self.archive],
            "newest": [rows.to_state() for rows in self.newest],
        }

    @classmethod
    def from_state(cls, state: State, fields: int, outputs: int, classes: bool) -> Self:
        """Raise ValueError unless this reduces rows of at most so many fields and outputs."""
        rows, k, totals = state["rows"], len(state["B"]), Totals.from_state(state["totals"])
        if not (type(rows) is type(totals.rows) is int and 0 <= totals.rows <= rows < 2**53):
            raise ValueError("its rows can't be counted")
        _require(state["A"], np.float64, (k * (k + 1) // 2,))
        _require(state["B"], np.float64, (k, outputs))
        _require(state["slot_rows"], np.int64, (len(state["slot_rows"]),), below=rows + 1)
        _require(state["unused"], np.int64, (len(state["unused"]),), below=fields)
        _require(state["runs"], np.int64, (outputs,), below=rows + 1)
        _require(state["largest"], np.float64, (outputs,), below=np.inf)
        _require(totals.weights, np.float64, (outputs if classes else 1,), below=np.inf)
        if totals.lowest is not None:
            _require(totals.lowest, np.float64, (outputs,))
        A = lapack.from_triangle(state["A"], k)
        _require(A.diagonal(), np.float64, (k,), below=np.inf)
        memory, archive = (list(map(Rows.from_state, state[key])) for key in ("memory", "archive"))
        newest = list(map(Rows.from_state, state.get("newest", ())))
        for sample, dtype in ((memory, np.float64), (archive, np.float32), (newest, np.float64)):
            _check_sample(sample, dtype, totals.rows, fields, outputs, classes)
        B, runs, largest = state["B"], state["runs"], state["largest"]
        inputs = state["slot_rows"], state["unused"]
        return cls(rows, A, B, *inputs, runs, largest, totals, memory, archive, newest)


def renumbered(rows: Rows, first: int) -> Rows:
    return replace(rows, numbers=rows.numbers + first)


def _check_sample(
    sample: list[Rows], dtype: Any, count: int, fields: int, outputs: int, classes: bool
) -> None:
    last = -1
    for rows in sample:
        X, n = rows.X, len(rows)
        _require(rows.numbers, np.int64, (n,), below=count)
        _require(rows.weights, np.float64, (n,), below=np.inf)
        if classes:
            _require(rows.y, np.int64, (n,), below=outputs)
        else:
            _require(rows.y, np.float64, (n, outputs))
        shaped = X.dtype == dtype and X.ndim == 2 and len(X) == n > 0 and X.shape[1] <= fields
        in_order = (np.diff(rows.numbers, prepend=last) > 0).all()
        if not (shaped and in_order and rows.weights.all()) or np.isinf(X).any():
            raise ValueError("a sample holds no proper rows")
        last = rows.numbers[-1]


def _require(array: Array, dtype: Any, shape: tuple[int, ...], below: float | None = None) -> None:
    """The values must be finite and, if there is a `below`, from 0 up to it."""
    if array.dtype != dtype or array.shape != shape:
        raise ValueError(f"an array is not {np.dtype(dtype)} of shape {shape}")
    if not (np.isfinite(array) if below is None else (array >= 0) & (array < below)).all():
        raise ValueError("an array has values out of range")
