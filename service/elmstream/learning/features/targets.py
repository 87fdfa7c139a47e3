"""Labels to the readout's Y and back, and the guard against absurd regression targets."""

from dataclasses import dataclass

import numpy as np

from elmstream.errors import InvalidInput
from elmstream.state import Array, State

_ABSURD = 1e9
_FENCE = 10
_FAR_WIDER = 2


@dataclass(frozen=True)
class Targets:
    """Y = (y − centre) / spread for regression. For classes both are None, and Y is 0/1.

    With a `fence` (2×s), a value beyond it is learned as if it were on it.
    """

    centre: Array | None = None
    spread: Array | None = None
    fence: Array | None = None

    @classmethod
    def fit(cls, y: Array, weights: Array, centred: bool, fenced: bool = False) -> "Targets":
        if y.ndim == 1:
            return cls()
        fence = _fence(y) if fenced else None
        y = y if fence is None else y.clip(*fence)
        shares = weights / weights.sum()
        centre = shares @ y if centred else np.zeros(y.shape[1])
        deviation = np.sqrt(shares @ (y - centre) ** 2)
        deviation = np.where(deviation > 1e-12 * np.abs(centre), deviation, np.abs(centre))
        # A power of two changes no digit of β. It keeps β within float32, and outputs comparable.
        return cls(centre, np.ldexp(1.0, np.frexp(deviation)[1].clip(-60)), fence)

    def has_scale_of(self, other: "Targets") -> bool:
        return bool(np.all(self.spread == other.spread))

    def is_far_wider_than(self, other: "Targets") -> bool:
        if self.spread is None or other.spread is None:
            return False
        return bool(np.any(self.spread >= _FAR_WIDER * other.spread))

    def is_near(self, other: "Targets") -> bool:
        """Whether targets of the other's level and spread are of a usual size in this encoding."""
        if self.centre is None or self.spread is None or other.spread is None:
            return True
        alike = np.abs(np.log2(other.spread / self.spread)) <= 1
        return bool(np.all(alike & (np.abs(self.centre - other.centre) <= 2 * self.spread)))

    def fenced(self, y: Array) -> Array:
        return y if self.fence is None else np.asarray(y.clip(*self.fence))

    def encode(self, y: Array, outputs: int) -> Array:
        if self.centre is None:
            return np.asarray(y[:, None] == np.arange(outputs), np.float64)
        return np.asarray((self.fenced(y) - self.centre) / self.spread)

    def decode(self, scores: Array) -> Array:
        return scores if self.centre is None else np.asarray(scores * self.spread + self.centre)

    def to_state(self) -> State:
        return {"centre": self.centre, "spread": self.spread, "fence": self.fence}

    @classmethod
    def from_state(cls, state: State) -> "Targets":
        return cls(state["centre"], state["spread"], state["fence"])


def _fence(y: Array) -> Array:
    """Far outside the range of all but a few values, so that only a wild one is touched."""
    trim = min(1 + len(y) // 1_000, (len(y) - 1) // 2)
    low, high = np.sort(y, axis=0)[[trim, -1 - trim]]
    reach = np.where((high > low) & (len(y) >= 32), _FENCE * (high - low), np.inf)
    return np.stack([low - reach, high + reach])


def refuse_absurd(y: Array, weights: Array, largest: Array | None) -> None:
    """Refuse a target a billion times the size of the rest: least squares would never recover.

    y is n×s. `largest` is each output's largest size so far, if any row has been learned.
    """
    if not (np.abs(y) > _ABSURD).any():
        return
    sizes = np.abs(y) * (weights[:, None] > 0)
    for output in np.flatnonzero(sizes.max(axis=0, initial=0) > _ABSURD):
        column = sizes[:, output]
        others = np.sort(column[column > 0])
        if largest is not None and largest[output] > 0:
            usual = float(largest[output])
        else:  # a lone value has only itself to be compared with
            usual = float(others[(len(others) - 1) // 2]) if len(others) > 1 else _ABSURD
        absurd = column > _ABSURD * max(usual, 1)
        if absurd.any():
            row = int(absurd.argmax())
            raise InvalidInput(
                "absurd_target",
                f"The target {y[row, output]:g} in row {row} is over a billion times the usual "
                "size, and would spoil every later prediction. Correct or remove the row. "
                "If targets really vary so much, send their logarithms.",
                row=row,
            )
