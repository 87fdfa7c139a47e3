"""What `auto` promises beyond the published algorithms."""

import numpy as np
import pytest

from elmstream.config import ModelConfig
from elmstream.learning.auto.search import choose_layer
from tests.support.learners import ArrayModel, bands, curve


@pytest.fixture(scope="module")
def mature():
    """Long past its last scheduled refit. Tests take a copy."""
    return ArrayModel(memory_rows=4_000).learn(*bands(30_000), rows=1_000)


def test_a_steady_stream_stops_refitting_and_stops_growing(mature):
    assert mature.refits == 3
    later = mature.reloaded().learn(*bands(20_000, 1), rows=1_000)
    assert later.refits == 0
    assert len(later.saved()) < 1.01 * len(mature.saved())
    assert 0.7 < later.nbytes / len(later.saved()) < 2
    assert later.accuracy(*bands(5_000, 2)) > 0.95


def test_flipped_labels_are_relearned(mature):
    X, y = bands(3_000, 1)
    model = mature.reloaded().learn(X[:1_500], 1 - y[:1_500])
    assert model.accuracy(X[1_500:], 1 - y[1_500:]) > 0.94
    assert not model.learn(X[1_500:], 1 - y[1_500:]).steps[-1].drift


@pytest.mark.parametrize("field", [0, 4])
def test_a_jump_in_an_inputs_level_is_relearned(mature, field):
    X, y = bands(4_000, 1)
    X[:, field] += 50
    model = mature.reloaded().learn(X[:600], y[:600], rows=100)
    assert model.accuracy(X[2_000:], y[2_000:]) > 0.94
    assert len(model.saved()) > 0.6 * len(mature.saved())  # the old rows are still of use


def test_a_far_level_that_means_something_is_not_taken_for_a_jump():
    X, y = curve(7_000)
    X[5_000:, 0], y[5_000:] = X[5_000:, 0] + 50, y[5_000:] + 5
    model = ArrayModel(memory_rows=2_000).learn(X[:6_500], y[:6_500])
    assert model.error(X[6_500:], y[6_500:]) < 0.4


def test_rows_from_a_new_region_do_not_erase_the_old_one():
    X, y = curve(8_000)
    order = np.argsort(X[:, 1] > 0, kind="stable")
    model = ArrayModel(memory_rows=3_000).learn(X[order], y[order])
    assert any(step.drift for step in model.steps)
    assert model.error(X[order[:1_000]], y[order[:1_000]]) < 0.3


def test_slow_drift_is_followed():
    X = np.random.default_rng(0).standard_normal((12_000, 3))
    angle = np.linspace(0, np.pi, len(X))
    y = (X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle) > 0) * 1
    model = ArrayModel(memory_rows=2_000).learn(X, y, rows=100)
    predicted = np.concatenate([step.predicted for step in model.steps[-60:]])
    assert np.mean(predicted.argmax(axis=1) == y[-6_000:]) > 0.93


def test_a_restless_stream_refits_ever_more_rarely():
    X, y = bands(60_000)
    y ^= np.arange(len(y)) // 1_500 % 2
    model = ArrayModel(memory_rows=1_000, hidden_units=16).learn(X, y, rows=500)
    early, late = (sum(s.refitted for s in steps) for steps in (model.steps[:60], model.steps[60:]))
    assert late <= 3 < early


@pytest.mark.parametrize("start", ["absent", "empty", "constant"])
def test_a_column_that_comes_late_soon_counts(start):
    X, y = bands(13_000)
    early = {"absent": X[:, 1:], "empty": X * [np.nan, 1, 1, 1, 1], "constant": X * [0, 1, 1, 1, 1]}
    X, early = np.roll(X, -1, axis=1), early[start]
    early = early if start == "absent" else np.roll(early, -1, axis=1)
    model = ArrayModel(memory_rows=2_000).learn(early[:10_000], y[:10_000], rows=1_000)
    assert model.accuracy(X[-2_000:], y[-2_000:]) < 0.8
    assert model.learn(X[10_000:11_000], y[10_000:11_000]).accuracy(X[-2_000:], y[-2_000:]) > 0.92


@pytest.mark.parametrize("known", [5, 200])
def test_a_category_that_comes_late_soon_counts(known):
    X, y = curve(13_000)
    X[:, 4] = np.random.default_rng(0).integers(known, size=len(X))
    new = (np.arange(len(X)) >= 10_000) & (np.arange(len(X)) % 10 == 0)
    X[new, 4], y[new] = 2**51 + 7, y[new] + 3
    model = ArrayModel([4], memory_rows=2_000).learn(X[:11_500], y[:11_500], rows=500)
    assert model.error(X[new][-100:], y[new][-100:]) < 1


def test_gaps_that_come_late_become_an_input(mature):
    X, y = bands(2_500, 1)
    X[::10, 4], y[::10] = np.nan, 1
    model = mature.reloaded().learn(X[:1_500], y[:1_500])
    assert model.accuracy(X[1_500::10], y[1_500::10]) > 0.9


def test_a_column_of_ids_leaves_the_state_bounded():
    X, y = bands(100_000)
    X[:, 4] = np.random.default_rng(0).integers(2**52, size=len(X))
    model = ArrayModel([4], memory_rows=2_000).learn(X[:10_000], y[:10_000], rows=2_000)
    size = len(model.saved())
    assert len(model.learn(X[10_000:], y[10_000:], rows=5_000).saved()) < 1.05 * size
    assert model.accuracy(*bands(1_000, 1)) > 0.93


@pytest.mark.parametrize("cuts", [(0,), (-1, 0, 1)])
def test_rows_sorted_by_class_do_about_as_well_as_shuffled(cuts):
    X, y = bands(8_000, cuts=cuts)
    order, test = np.argsort(y, kind="stable"), bands(3_000, 1, cuts)
    shuffled = ArrayModel(memory_rows=3_000).learn(X, y).accuracy(*test)
    assert ArrayModel(memory_rows=3_000).learn(X[order], y[order]).accuracy(*test) > shuffled - 0.07


def test_a_wild_target_is_contained():
    X, y = curve(3_000)
    y[[100, 2_900]] = 1e8
    assert ArrayModel().learn(X, y).error(*curve(1_000, 1)) < 0.6


def test_rules_catch_a_threshold():
    X = np.random.default_rng(0).uniform(size=(4_000, 6))
    y = ((X[:, 0] > 0.6) & (X[:, 1] < 0.5) & (X[:, 2] > 0.3))[:, None] * 1.0
    model = ArrayModel().learn(X[:1_200], y[:1_200], rows=1_200)
    assert model.learner.elm.predictor().layer.rules
    assert model.error(X[1_200:], y[1_200:]) < 0.4 * y.std()


def test_noise_columns_cost_little():
    X, y = curve(4_000)
    X = np.hstack([X, np.random.default_rng(1).standard_normal((4_000, 40))])
    assert (
        ArrayModel(hidden_units=128).learn(X[:2_000], y[:2_000]).error(X[2_000:], y[2_000:]) < 0.3
    )


@pytest.mark.parametrize("offset", [0, -6])
def test_probabilities_are_calibrated_for_common_and_rare_classes(offset):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 3))
    truth = 1 / (1 + np.exp(-2 * X[:, 0] - offset))
    y = (rng.random(len(X)) < truth) * 1
    answered = ArrayModel(memory_rows=4_000).learn(X, y, rows=1_000).predict(X)[:, 1]

    def log_loss(p):
        return -np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p))

    assert log_loss(answered) < 1.15 * log_loss(truth)
    assert answered.mean() == pytest.approx(truth.mean(), rel=0.3)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_what_they_promise(level):
    predictor = ArrayModel().learn(*curve(3_000)).learner.predictor()
    X, y = curve(4_000, 1)
    low, high = predictor.intervals(predictor.predict(X), level, X)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(level, abs=0.04)


@pytest.mark.parametrize("change", ["glitch", "ramp"])
def test_targets_that_settle_after_an_upset_are_relearned(change):
    X, y = curve(8_000)
    since = np.arange(len(y))[:, None] - 3_000
    shift = 50 * ((since >= 0) & (since < 100) if change == "glitch" else (since / 300).clip(0, 1))
    y += shift
    model = ArrayModel(memory_rows=2_000).learn(X[:7_000], y[:7_000], rows=100)
    assert model.error(X[7_000:], y[7_000:]) < 0.3


def test_weights_too_small_for_float32_do_not_stop_a_refit(mature):
    X, y = bands(3_000, 1)
    weights = np.where(np.arange(2_000) % 20, 1, 1e-50)
    model = mature.reloaded().learn(X[:2_000], 1 - y[:2_000], weights)
    assert model.accuracy(X[2_000:], 1 - y[2_000:]) > 0.93


def test_beside_trees_a_brief_refit_still_learns_wide_rows():
    X, y = bands(2_500)
    wide = np.tanh(X @ np.random.default_rng(0).standard_normal((5, 300)) / 2)
    model = ArrayModel(trees=True, hidden_units=64).learn(wide[:2_000], y[:2_000], rows=2_000)
    elm = model.learner.elm.predictor()
    assert elm.layer.rules is None
    assert np.mean(elm.predict(wide[2_000:]).argmax(axis=1) == y[2_000:]) > 0.9


@pytest.mark.parametrize("spread", [0, 1e-13, 1e11])
def test_a_brief_refit_takes_unscaled_inputs_of_any_spread(spread):
    X, y = bands(1_600)
    wide = spread * X @ np.random.default_rng(0).standard_normal((5, 260)) + (spread == 0)
    config = ModelConfig(scale="none", hidden_units=8)
    Z, Y = wide.astype(np.float32), np.eye(2)[y]
    with np.errstate(over="raise", invalid="raise"):
        choice = choose_layer(config, Z, Y, np.ones(1_600), True, None, np.random.default_rng(0))
    assert np.isfinite(choice.layer(Z)).all()
