"""Trees as plain arrays, against LightGBM's own."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import lightgbm
import numpy as np
import pytest

from elmstream.learning.trees.forest import Forest
from elmstream.state import pack, unpack


@pytest.fixture(scope="module")
def trained():
    rng = np.random.default_rng(0)
    T = np.column_stack([rng.normal(size=(3_000, 2)), rng.integers(64, size=3_000)])
    y = (T[:, 0] > 0) * 1 + (T[:, 2] % 3 == 0)
    T[::9, 0] = np.nan
    T = T.astype(np.float32)
    settings = {"objective": "multiclass", "num_class": 4, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(T, y, categorical_feature=[2]), 5)
    return T, booster, Forest.from_lightgbm(booster.model_to_string(), 3, 4)


def test_the_arrays_predict_as_the_booster_does(trained):
    T, booster, forest = trained
    assert forest.sets.max() > 2**32 and forest.leaves.min() == 1
    restored = Forest.from_state(unpack(pack(forest.to_state())))
    assert restored.scores(T) == pytest.approx(booster.predict(T, raw_score=True), abs=1e-5)
    assert np.array_equal(deepcopy(restored).scores(T), restored.scores(T))


def test_threads_that_share_a_forest_of_several_boosters_get_its_scores(trained, monkeypatch):
    T, booster, forest = trained
    monkeypatch.setattr("elmstream.learning.trees.forest._CACHED_LEAVES", 100)
    forest, sizes = replace(forest), [1, 3_000, 30] * 30
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda rows: forest.scores(T[:rows]), sizes))
    expected = booster.predict(T, raw_score=True)
    assert len(forest.boosters) > 1
    assert max(np.abs(scores - expected[: len(scores)]).max() for scores in found) < 1e-5


@pytest.mark.parametrize(
    ("key", "place", "value"),
    [
        ("children", (0, 0), 0),  # a loop
        ("children", (0, 0), 300),
        ("children", (0, 0), -300),
        ("children", (slice(None), 0), 1),  # two parents
        ("splits_on", 0, 3),
        ("splits_on", 0, -1),
        ("decisions", slice(None), 1),  # categorical, without a set
        ("decisions", 0, 200),
        ("leaves", 0, 0),
        ("values", 0, np.nan),
        ("thresholds", 0, np.inf),
    ],
)
def test_malformed_trees_are_refused(trained, key, place, value):
    state = unpack(pack(trained[2].to_state()))
    state[key][place] = value
    with pytest.raises(ValueError, match="malformed"):
        Forest.from_state(state)
