"""What each part of `auto`'s ELM is worth: the score with that part switched off."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import datasets, protocols
from benchmarks.accuracy.results import print_table
from benchmarks.contenders import elmstream
from benchmarks.datasets import Dataset
from benchmarks.protocols import Result
from elmstream.learning.auto import schedule, search, units, validation
from elmstream.learning.elm import forgetting
from elmstream.learning.elm.rbm import RBM

Switch = Callable[[], AbstractContextManager]

_MOST_ROWS = 10_000
_ELM_ALONE = {"trees": False, "linear": False, "target_statistics": False}
_SETS = {"diabetic": 5, "madelon": 1, "covertype": 1, "california_housing": 1}
_STREAMS = ("elec2", "noaa_weather", "occupancy", "bike_sharing", "turning", "new column")


def _set(owner: object, name: str, value: object) -> Switch:
    return partial(patch.object, owner, name, value)


_LAYER_PARTS: dict[str, Switch] = {
    "nothing": nullcontext,
    "principal directions": _set(units, "principal", lambda Z: np.eye(Z.shape[1], dtype="f4")),
    "the RBM's steps": _set(RBM, "train", lambda *_: 0.0),
    "the redraw": _set(search, "_ROWS_TO_REDRAW", np.inf),
    "tuned units": _set(search, "_ROWS_TO_TUNE", np.inf),
    "rule units": _set(search, "_ROWS_FOR_RULES", np.inf),
}
_STREAM_PARTS: dict[str, Switch] = {
    "nothing": nullcontext,
    "leaving out runs": _set(validation, "_LONGEST_RUN", 1),
    "the slow correction": _set(forgetting.Forgetting, "_solve_slow", lambda *_: None),
    "the fast correction": _set(
        forgetting.Tracker, "track", lambda _self, beta, _constant: 0 * beta
    ),
    "refits on a change": _set(schedule.Schedule, "has_changed", lambda *_: False),
}


def _made_up(name: str) -> Dataset:
    """A noisy boundary in 20 normal inputs. It turns by 90°, or a main input comes halfway."""
    rng, n = np.random.default_rng(0), 2 * _MOST_ROWS
    X, noise = rng.standard_normal((n, 20)), rng.standard_normal(n)
    if name == "turning":
        angle = np.linspace(0, np.pi / 2, n)
        signal = X[:, :10].sum(axis=1) * np.cos(angle) + X[:, 10:].sum(axis=1) * np.sin(angle)
    else:
        signal = 2 * (X[:, 0] + X[:, 1])
        X[: n // 2, 0] = np.nan
    return Dataset(name, X, (signal > noise) * 1, tuple(map(str, range(20))), (False,) * 20, 2)


def report(folder: Path) -> None:
    """To keep it short, it uses the first seeds, and no more than 10,000 rows of a set."""

    def held_out(name: str) -> Result:
        data, seeds = datasets.load(folder, name), range(_SETS[name])
        if len(data.y) > 4 * _MOST_ROWS:
            data = protocols.split(data, 0)[0].take(slice(round(_MOST_ROWS / 0.7)))
        return protocols.held_out(elmstream(**_ELM_ALONE), data, seeds)

    def stream(name: str) -> Result:
        if name in ("turning", "new column"):
            return protocols.stream(elmstream(**_ELM_ALONE, memory_rows=4_096), _made_up(name))
        data = datasets.load(folder, name).take(slice(_MOST_ROWS))
        return protocols.stream(elmstream(**_ELM_ALONE), data)

    def cell(switch: Switch, name: str, run: Callable[[str], Result]) -> str:
        with switch():
            mean = run(name).mean
        return f"{mean:.3f}" if mean < 1 else f"{mean:.1f}"

    for parts, names, run in ((_LAYER_PARTS, _SETS, held_out), (_STREAM_PARTS, _STREAMS, stream)):
        rows = ([part, *(cell(parts[part], name, run) for name in names)] for part in parts)
        print_table(["Without", *names], rows)
        print()
