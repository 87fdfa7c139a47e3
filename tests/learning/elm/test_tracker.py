"""The tracker's kernel, extended row by row."""

import numpy as np
import pytest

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
