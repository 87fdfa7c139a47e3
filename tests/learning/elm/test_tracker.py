"""The tracker's kernel, extended row by row."""

import numpy as np
import pytest

from elmstream.learning.arrays import padded
from elmstream.learning.elm.tracker import Tracker
from elmstream.state import pack, unpack

RNG = np.random.default_rng(0)
H = np.column_stack([RNG.random((400, 11)), np.ones(400)]).astype(np.float32)
BETA, DRIFT = RNG.standard_normal((2, 12, 2)).astype(np.float32)
Y = H @ BETA + np.linspace(0, 1, 400)[:, None] * (H @ DRIFT)
WEIGHTS = RNG.uniform(0.5, 2, 400)


def changes(tracker, start, stop, rows=1):
    for at in range(start, stop, rows):
        tracker.remember(*(part[at : at + rows] for part in (H, Y, WEIGHTS)))
        yield tracker.track(BETA, constant=True)


@pytest.mark.parametrize("rows", [1, 5, 20])
def test_extending_the_kernel_tracks_as_a_new_kernel_does(rows):
    extended, anew = (
        np.array(list(changes(Tracker.empty(12, 2, extends), 0, 400, rows)))
        for extends in (True, False)
    )
    assert np.array_equal(extended, anew) == (rows == 20)
    assert np.abs(H @ (extended - anew)).max() < 0.03 * np.abs(H @ anew).max()
    assert np.abs(H @ (anew[-1] - DRIFT)).mean() < 0.2 * np.abs(H @ DRIFT).mean()


def test_a_tracker_saved_in_mid_extension_carries_on_exactly():
    tracker = Tracker.empty(12, 2, extends=True)
    list(changes(tracker, 0, 300))
    copy = Tracker.from_state(unpack(pack(tracker.to_state())))
    assert copy.added > 1
    assert np.array_equal(*(list(changes(each, 300, 400)) for each in (tracker, copy)))
    assert len(tracker.H) <= 256 + 32


def test_a_class_that_comes_without_rows_leaves_the_window_whole():
    """A backfill widens the tracker and asks it, with no row for it to remember."""
    tracker, beta, y = Tracker.empty(12, 2, extends=True), padded(BETA, 3), padded(Y, 3)
    list(changes(tracker, 0, 270))
    tracker.widen(3)
    tracker.track(beta, constant=True)
    tracker.remember(H[270:271], y[270:271], WEIGHTS[270:271])
    change = tracker.track(beta, constant=True)
    assert np.abs(H @ (change[:, :2] - 270 / 400 * DRIFT)).mean() < 0.2 * np.abs(H @ DRIFT).mean()


@pytest.mark.parametrize(
    "spoiled",
    [
        {"added": 1.5},
        {"added": -1},
        {"added": 33},
        {"added": 0},
        {"anchor": None},
        {"anchor": BETA[:, :1]},
        {"anchor": BETA * np.nan},
        {"H": H[:100]},
        {"Y": Y[:270] * np.nan},
        {"weights": -WEIGHTS[:270]},
    ],
)
def test_a_state_whose_parts_disagree_is_refused(spoiled):
    state = Tracker(H[:270], Y[:270], WEIGHTS[:270], True, BETA, 14).to_state()
    assert Tracker.from_state(state).added == 14
    with pytest.raises(ValueError, match="malformed"):
        Tracker.from_state(state | spoiled)
