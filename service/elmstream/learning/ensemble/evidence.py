"""The newest rows, with what each expert predicted before it had learned them.

The blend and the intervals are functions of this window alone. Which rows enter it depends only on
the stream, and adopted trees fill in their own predictions. So it doesn't matter when a fit ends.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from elmstream.learning.arrays import padded, with_fields
from elmstream.learning.ensemble import stacking
from elmstream.learning.ensemble.blend import Blend, widened
from elmstream.learning.expert import Predictor
from elmstream.learning.quality import intervals
from elmstream.learning.quality.intervals import Intervals
from elmstream.state import Array, State

MOST_ROWS = 4_096
_FEWEST_ROWS = 512
_MOST_PREDICTIONS = 2**16
_MOST_CELLS = 2**20
_REFRESH_ROWS = 32
_UNSETTLED_SHARE = 1 / 8
_MOST_COPIES = 3
_FEW_RUNS = 8


@dataclass(frozen=True)
class Scored:
    """n rows, numbered as in the stream.

    X             their fields, where trees may have to predict them later. Otherwise n×0.
    fingerprints  a hash of each row.
    predicted     n×s for each expert, with NaN where it made no prediction.
    """

    numbers: Array
    X: Array
    y: Array
    weights: Array
    fingerprints: Array
    predicted: dict[str, Array]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Array) -> "Scored":
        arrays = self.numbers, self.X, self.y, self.weights, self.fingerprints
        numbers, X, y, weights, fingerprints = (array[rows] for array in arrays)
        predicted = {name: values[rows] for name, values in self.predicted.items()}
        return Scored(numbers, X, y, weights, fingerprints, predicted)

    @classmethod
    def joined(cls, pieces: Sequence["Scored"]) -> "Scored":
        """Stack rows, of which later ones may have more fields, classes or experts."""
        fields, outputs = pieces[-1].X.shape[1], pieces[-1].predicted["elm"].shape[1]

        def of_expert(piece: "Scored", name: str) -> Array:
            if name not in piece.predicted:
                return np.full((len(piece), outputs), np.nan, piece.predicted["elm"].dtype)
            return padded(piece.predicted[name], outputs)

        names = sorted({name for piece in pieces for name in piece.predicted})
        return cls(
            np.concatenate([piece.numbers for piece in pieces]),
            np.concatenate([with_fields(piece.X, fields)[:, :fields] for piece in pieces]),
            np.concatenate([piece.y for piece in pieces]),
            np.concatenate([piece.weights for piece in pieces]),
            np.concatenate([piece.fingerprints for piece in pieces]),
            {name: np.concatenate([of_expert(piece, name) for piece in pieces]) for name in names},
        )

    def to_state(self) -> State:
        return {
            "numbers": self.numbers,
            "X": self.X,
            "y": self.y,
            "weights": self.weights,
            "fingerprints": self.fingerprints,
            "predicted": self.predicted,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        keys = ("numbers", "X", "y", "weights", "fingerprints", "predicted")
        rows = cls(*(state[key] for key in keys))
        arrays = rows.numbers, rows.X, rows.weights, rows.fingerprints, *rows.predicted.values()
        weighed = ((rows.weights >= 0) & (rows.weights < np.inf)).all()
        if not weighed or any(len(array) != len(rows) for array in arrays):
            raise ValueError("its scored rows are malformed")
        return rows


@dataclass(frozen=True)
class Window:
    """The rows as of the last refresh, and the blend fitted to them.

    The weights for the long run change slowly, and are most of the work. So they are fitted only
    to the first `settled` rows, with the classes' `shares` of then, and kept in `long_run`.
    """

    rows: Scored
    shares: Array
    blend: Blend
    settled: int
    long_run: dict[tuple[str, ...], Array] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        rows: Scored,
        shares: Array,
        settled: int,
        long_run: dict[tuple[str, ...], Array] | None = None,
    ) -> Self:
        known = {name: ~np.isnan(values[:, 0]) for name, values in rows.predicted.items()}
        in_order = sorted(known, key=lambda name: (name != "elm", name))
        names = tuple(name for name in in_order if known[name].sum() >= stacking.FEWEST_ROWS)
        common = np.flatnonzero(np.logical_and.reduce([known[name] for name in names]))
        if len(names) < 2 or len(common) < stacking.FEWEST_ROWS:
            return cls(rows, shares, Blend(), settled)
        # A few long runs, as in a sorted file, would use the classes' shares to favour the last.
        is_mixed = rows.y.ndim == 2 or 1 + np.count_nonzero(np.diff(rows.y[:settled])) > _FEW_RUNS
        prior = shares if is_mixed else np.full(len(shares), 1 / len(shares))

        def record(some: Array) -> stacking.Record:
            predicted = {name: rows.predicted[name][some] for name in names}
            return stacking.Record(predicted, rows.y[some], rows.weights[some], prior)

        long_run, early = dict(long_run or {}), common[common < settled]
        if len(early) < stacking.FEWEST_ROWS or _has_outgrown(len(common), len(early)):
            best = stacking.long_run_weights(record(common))
        elif (kept := long_run.get(names)) is None:
            best = long_run[names] = stacking.long_run_weights(record(early))
        else:
            best = kept
        blend = stacking.fit_blend(best, record(common[-stacking.SPANS[0] :]), len(common))
        return cls(rows, shares, blend, settled, long_run)

    def refitted(self, rows: Scored) -> Self:
        """For the same rows, with other predictions."""
        return self.fit(rows, self.shares, self.settled)

    @cached_property
    def intervals(self) -> Intervals | None:
        rows, elm = self.rows, self.rows.predicted["elm"]
        if rows.y.ndim == 1 or len(rows) < intervals.FEWEST_ROWS:
            return None
        blended = self.blend(rows.predicted, classes=False)
        return Intervals.fit(np.where(np.isnan(blended), elm, blended), rows.y)


@dataclass
class Evidence:
    """`waiting` rows join the window once they are enough to be worth a new blend."""

    window: Window | None = None
    waiting: list[Scored] = field(default_factory=list)

    @property
    def blend(self) -> Blend:
        return self.window.blend if self.window else Blend()

    def add(self, rows: Scored, shares: Array, idle: Mapping[str, Predictor]) -> None:
        """The `idle` experts predict the waiting rows that lack them as those join the window."""
        self.waiting.append(rows)
        outputs = rows.predicted["elm"].shape[1]
        if sum(map(len, self.waiting)) < max(_REFRESH_ROWS, outputs // 2):
            return
        window, new = self.window, Scored.joined(self.waiting)
        for name, predictor in idle.items():
            lacking = [name not in piece.predicted for piece in self.waiting]
            asked = np.repeat(lacking, list(map(len, self.waiting)))
            elm = new.predicted["elm"]
            own = new.predicted.setdefault(name, np.full_like(elm, np.nan))
            own[asked] = widened(predictor.predict(new.X[asked]), elm[asked])
        held = [window.rows] if window else []
        joined = _without_floods(Scored.joined([*held, new]), sum(map(len, held)))
        self.waiting = []
        same_outputs = window and window.rows.predicted["elm"].shape[1] == outputs
        if window and same_outputs and not _has_outgrown(len(joined), window.settled):
            self.window = Window.fit(joined, window.shares, window.settled, window.long_run)
            return
        most = min(_MOST_PREDICTIONS // outputs, _MOST_CELLS // max(rows.X.shape[1], 1), MOST_ROWS)
        kept = joined[-max(most, _FEWEST_ROWS) :]
        self.window = Window.fit(kept, shares, len(kept))

    def adopt(
        self, name: str, predictor: Predictor, numbers: Array, predicted: Array, keep: bool
    ) -> None:
        """Give a refitted expert its record: `predicted` for the rows `numbers`, which it held
        out, and its own predictions for later rows. Those of its earlier fits stay if `keep`."""

        def filled(rows: Scored) -> Scored:
            elm = rows.predicted["elm"]
            own = np.full_like(elm, np.nan)
            places = numbers.searchsorted(rows.numbers)
            held_out, later = (
                numbers.take(places, mode="clip") == rows.numbers,
                places == len(numbers),
            )
            own[held_out] = widened(predicted[places[held_out]], elm[held_out])
            if later.any():
                own[later] = widened(predictor.predict(rows.X[later]), elm[later])
            if keep and name in rows.predicted:
                own = np.where(np.isnan(own), rows.predicted[name], own)
            return replace(rows, predicted={**rows.predicted, name: own})

        self.waiting = list(map(filled, self.waiting))
        self.window = self.window and self.window.refitted(filled(self.window.rows))

    def forget(self, name: str) -> None:
        def without(rows: Scored) -> Scored:
            return replace(rows, predicted={k: v for k, v in rows.predicted.items() if k != name})

        self.waiting = list(map(without, self.waiting))
        self.window = self.window and self.window.refitted(without(self.window.rows))

    @property
    def nbytes(self) -> int:
        if not self.window:
            return 0
        rows = self.window.rows
        return rows.X.nbytes + 32 * len(rows) + sum(each.nbytes for each in rows.predicted.values())

    def to_state(self) -> State:
        window = self.window and {
            "rows": self.window.rows.to_state(),
            "shares": self.window.shares,
            "blend": self.window.blend.to_state(),
            "settled": self.window.settled,
        }
        return {"window": window, "waiting": [rows.to_state() for rows in self.waiting]}

    @classmethod
    def from_state(cls, state: State) -> Self:
        held = state["window"]
        window = held and Window(
            Scored.from_state(held["rows"]),
            held["shares"],
            Blend.from_state(held["blend"]),
            held.get("settled", 0),
        )
        if window and not 0 <= window.settled <= len(window.rows):  # it would never be cut
            raise ValueError("its window of scored rows is malformed")
        return cls(window, list(map(Scored.from_state, state["waiting"])))


def _has_outgrown(rows: int, settled: int) -> bool:
    return rows > (1 + _UNSETTLED_SHARE) * settled


def _without_floods(rows: Scored, held: int) -> Scored:
    """Drop further copies of a row, which would crowd the others out and prove nothing.

    The first `held` rows stay. If they are mostly copies themselves, the stream has few distinct
    rows, and copies are ordinary.
    """
    prints = np.sort(rows.fingerprints)
    if not (prints[_MOST_COPIES:] == prints[:-_MOST_COPIES]).any():
        return rows
    if held < intervals.FEWEST_ROWS or 2 * len(np.unique(rows.fingerprints[:held])) <= held:
        return rows
    order = np.argsort(rows.fingerprints, kind="stable")
    kept = np.ones(len(rows), bool)
    kept[order[_MOST_COPIES:]] = prints[_MOST_COPIES:] != prints[:-_MOST_COPIES]
    kept[:held] = True
    return rows[kept]
