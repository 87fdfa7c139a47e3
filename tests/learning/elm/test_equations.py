"""The readout against the paper's equations and against batch ridge regression."""

import numpy as np
import pytest

from elmstream.learning.elm.least_squares import RecursiveLeastSquares
from elmstream.learning.elm.single import ErrorBudget, Loading
from tests.support.learners import ArrayModel, bands, curve

AS_SENT = {"scale": "none", "ridge": 0.1, "half_life": None, "warmup_rows": 1, "hidden_units": 80}
SIZES = [1, 1, 3, 40, 2, 1, 200, 5, 5, 5, 1, 17, 300, 1, 4] * 2


def hidden(X, W):
    return 1 / (1 + np.exp(-np.column_stack([X, np.ones(len(X))]) @ W))


def targets(y, outputs):
    return y if y.ndim == 2 else np.eye(outputs)[y]


def distance(ours, truth):
    return np.linalg.norm(ours - truth) / np.linalg.norm(truth)


def ridge_regression(H, Y, weights=1.0):
    return np.linalg.solve(H.T * weights @ H + 0.1 * np.eye(H.shape[1]), H.T * weights @ Y)


def learn_in_mixed_blocks(model, X, y):
    for rows in np.split(np.arange(len(y)), np.cumsum(SIZES)[:-1]):
        model.learn(X[rows], y[rows], rows=len(rows))
        yield rows, model.learner.elm.arrays()


@pytest.mark.parametrize("stream", [bands, curve])
@pytest.mark.parametrize("algorithm", ["os-elm", "rbm-os-elm"])
def test_every_block_follows_equation_5(algorithm, stream):
    model = ArrayModel(algorithm=algorithm, **AS_SENT).learn(*stream(30, seed=1))
    first = model.learner.elm.arrays()
    beta, P = first["beta"], first["P"]
    X, y = stream(sum(SIZES))
    for rows, arrays in learn_in_mixed_blocks(model, X, y):
        H, Y = hidden(X[rows], arrays["W"]), targets(y[rows], 2)
        P = P - P @ H.T @ np.linalg.inv(np.eye(len(H)) + H @ P @ H.T) @ H @ P
        beta = beta + P @ H.T @ (Y - H @ beta)
        assert distance(arrays["P"], P) < 1e-4
        assert distance(arrays["beta"], beta) < 1e-4
    assert np.array_equal(arrays["W"], first["W"]) == (algorithm == "os-elm")


def test_os_elm_from_one_row_equals_batch_ridge_as_classes_appear():
    X, y = bands(sum(SIZES), cuts=(-1, 0, 1))
    order = np.argsort(y + np.linspace(0, 4, len(y)))
    X, y = X[order], y[order]
    *_, (_, arrays) = learn_in_mixed_blocks(ArrayModel(algorithm="os-elm", **AS_SENT), X, y)
    assert distance(arrays["beta"], ridge_regression(hidden(X, arrays["W"]), targets(y, 4))) < 1e-4


def test_a_half_life_equals_ridge_with_rows_weighted_by_age():
    X, y = curve(1_200)
    config = AS_SENT | {"half_life": 200.0, "warmup_rows": 300}
    arrays = ArrayModel(algorithm="os-elm", **config).learn(X, y, rows=100).learner.elm.arrays()
    weights = 0.5 ** (np.arange(len(y))[::-1] / 200)
    assert distance(arrays["beta"], ridge_regression(hidden(X, arrays["W"]), y, weights)) < 1e-4


def test_a_block_too_large_to_hold_at_once_is_learned_whole():
    X, y = curve(30_000)
    model = ArrayModel(algorithm="os-elm", **AS_SENT).learn(X[:1], y[:1])
    arrays = model.learn(X[1:], y[1:], rows=len(y)).learner.elm.arrays()
    assert distance(arrays["beta"], ridge_regression(hidden(X, arrays["W"]), y)) < 1e-4


@pytest.mark.parametrize("warmup_rows", [1, 100])
def test_weight_two_is_the_row_twice(warmup_rows):
    X, y = curve(300)
    weights = 1 + np.arange(300) % 2
    config = AS_SENT | {"algorithm": "os-elm", "warmup_rows": warmup_rows}
    weighted = ArrayModel(**config).learn(X, y, weights, rows=20).learner.elm.arrays()
    repeated = ArrayModel(**config).learn(X.repeat(weights, 0), y.repeat(weights, 0), rows=30)
    for name in ("beta", "P"):
        assert distance(weighted[name], repeated.learner.elm.arrays()[name]) < 1e-5


@pytest.mark.parametrize("algorithm", ["auto", "rbm-os-elm"])
def test_weight_zero_is_no_row(algorithm):
    X, y = curve(600)
    weights = np.arange(600) % 2
    y[weights == 0] = 1e6
    weighted = (
        ArrayModel(algorithm=algorithm).learn(X, y, 0 * weights).learn(X, y, weights, rows=100)
    )
    weighted.learn(X, y, 0 * weights)
    without = ArrayModel(algorithm=algorithm).learn(X[1::2], y[1::2], rows=50)
    assert weighted.saved() == without.saved()


def test_auto_moves_the_rbm_and_follows_the_recursion_between_refits():
    model = ArrayModel().learn(*bands(1_000), rows=1_000)
    before = model.learner.elm.arrays()
    X, y = bands(50, seed=1)
    after = model.learn(X, y).learner.elm.arrays()
    assert not model.steps[-1].refitted
    assert not np.array_equal(after["W"], before["W"])

    predictor = model.learner.elm.predictor()
    H, P = predictor.layer(predictor.encoder(X)).astype(float), before["P"]
    P = P - P @ H.T @ np.linalg.inv(np.eye(len(H)) + H @ P @ H.T) @ H @ P
    beta = before["beta"] + P @ H.T @ (targets(y, 2) - H @ before["beta"])
    assert distance(after["P"], P) < 1e-4
    assert distance(after["beta"], beta) < 1e-4


@pytest.mark.parametrize("rounding", [Loading, ErrorBudget])
def test_sums_in_float32_give_batch_ridge_and_keep_p_positive_on_a_repeated_row(rounding):
    rng = np.random.default_rng(0)
    H, Y = rng.random((3_000, 256), np.float32), rng.standard_normal((3_000, 2))
    readout = RecursiveLeastSquares.empty(256, 2, 0.1)
    readout.rounding = rounding()
    for rows in np.split(np.arange(3_000), 6):
        readout.update(H[rows], Y[rows])
        beta = readout.beta
    assert 1e-10 < distance(beta, ridge_regression(H.astype(float), Y)) < 1e-4
    for _ in range(20):
        readout.update(H[:1].repeat(2_000, axis=0), Y[:1].repeat(2_000, axis=0))
    assert np.linalg.eigvalsh(readout.P()).min() > 0
    assert H[0] @ readout.beta == pytest.approx(Y[0], abs=1e-2)
