"""The main job: post blocks, predict, read the state."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.models import ModelRoutes, noisy_curve, ok, refused, two_classes

ALGORITHMS = [
    "auto",
    "rbm-os-elm",
    "os-elm",
    "rbm-elm",
    "elm",
    "gaussian-elm",
    "binary-elm",
    "ternary-elm",
]


def test_a_block_is_scored_then_learned(model):
    first = model.learn(*two_classes(200))
    assert first == {
        "model": model.name,
        "version": 1,
        "rows": 200,
        "rows_seen": 200,
        "task": "classification",
        "duplicate": False,
        "warnings": [],
        "score": None,
    }
    X, y = two_classes(100, seed=1)
    before = model.predict(X)
    second = model.learn(X, y)
    assert (second["version"], second["rows"], second["rows_seen"]) == (2, 100, 300)
    assert second["score"]["accuracy"] == pytest.approx(np.mean(before["predictions"] == y))
    assert second["score"]["log_loss"] < 0.3


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_and_is_served_alike_by_another_process(model, replica, algorithm):
    model.create(algorithm=algorithm, hidden_units=40, warmup_rows=200)
    for seed, rows in enumerate([1, 9, 250, 30]):
        (model.on(replica) if seed % 2 else model).learn(*two_classes(rows, seed))
    X, y = two_classes(200, seed=9)
    reply = model.predict(X)
    assert np.mean(reply["predictions"] == y) > 0.9
    assert reply["classes"] == ["high", "low"]
    np.testing.assert_allclose(np.sum(reply["probabilities"], axis=1), 1, atol=1e-5)
    assert model.on(replica).predict(X) == reply
    relevance = list(model.summary()["relevance"].values())
    assert len(relevance) == 4
    assert sum(relevance) == pytest.approx(1)


def test_regression_gives_intervals_on_request(model):
    for seed in range(3):
        learned = model.learn(*noisy_curve(200, seed))
    assert learned["task"] == "regression"
    assert learned["score"]["mae"] < learned["score"]["rmse"] < 0.2
    X, y = noisy_curve(400, seed=9)
    assert set(model.predict(X)) == {"model", "version", "predictions", "warnings"}
    low, high = np.transpose(model.predict(X, interval=0.9)["intervals"])
    assert 0.8 < np.mean((low <= y) & (y <= high)) < 0.98
    assert "classes" not in model.summary()


def test_a_wide_y_is_multi_output_regression(model):
    X, y = noisy_curve(200)
    model.learn(X, np.column_stack([y, -10 * y]))
    reply = model.predict(X[:5], interval=0.5)
    np.testing.assert_allclose(reply["predictions"], np.outer(y[:5], [1, -10]), atol=4)
    assert np.shape(reply["intervals"]) == (5, 2, 2)


def test_a_class_that_comes_late_takes_its_sorted_place(model):
    model.learn(*two_classes(100))
    model.learn(np.full((50, 4), 5.0), ["between"] * 50)
    reply = model.predict([[5, 5, 5, 5], [-1, -1, 0, 0]])
    assert reply["classes"] == ["between", "high", "low"]
    assert reply["predictions"] == ["between", "low"]
    assert np.argmax(reply["probabilities"], axis=1).tolist() == [0, 2]


@pytest.mark.parametrize("algorithm", ["os-elm", "rbm-os-elm"])
def test_the_arrays_follow_equation_5(model, replica, algorithm):
    model.create(algorithm=algorithm, hidden_units=24, scale="none", ridge=0.01, warmup_rows=50)
    X, y = two_classes(60)
    model.learn(X, np.where(np.arange(60) == 0, "low", y))  # first seen is not first in order
    before = {k: np.array(v) for k, v in model.summary(arrays="W,beta,P")["arrays"].items()}
    for seed, rows in enumerate([1, 7, 100, 2], start=1):
        X, y = two_classes(rows, seed)
        (model.on(replica) if seed % 2 else model).learn(X, y)
        after = {k: np.array(v) for k, v in model.summary(arrays="W,beta,P")["arrays"].items()}
        H = 1 / (1 + np.exp(-np.column_stack([X, np.ones(rows)]) @ after["W"]))
        Y, P, beta = y[:, None] == ["high", "low"], before["P"], before["beta"]
        P = P - P @ H.T @ np.linalg.inv(np.eye(rows) + H @ P @ H.T) @ H @ P
        beta = beta + P @ H.T @ (Y - H @ beta)
        assert np.linalg.norm(after["P"] - P) < 1e-3 * np.linalg.norm(P)
        assert np.linalg.norm(after["beta"] - beta) < 1e-3 * np.linalg.norm(beta)
        assert np.array_equal(after["W"], before["W"]) == (algorithm == "os-elm")
        before = after


def test_the_same_seed_and_blocks_give_the_same_model(service, replica):
    alone, shared, other = (ModelRoutes(service.http) for _ in range(3))
    for routes, seed in ((alone, 1), (shared, 1), (other, 2)):
        routes.create(seed=seed, hidden_units=32)
    for seed, rows in enumerate([40, 3, 10, 50, 1, 20]):
        for routes in (alone, shared.on(replica) if seed % 2 else shared, other):
            routes.learn(*two_classes(rows, seed))
    X, _ = two_classes(20, seed=9)
    assert alone.predict(X)["probabilities"] == shared.predict(X)["probabilities"]
    assert alone.predict(X)["probabilities"] != other.predict(X)["probabilities"]


def test_predicting_changes_nothing(model):
    model.learn(*two_classes(50))
    before = model.summary(arrays="W,beta,P")
    model.predict(two_classes(50, seed=1)[0] * 100)
    assert model.summary(arrays="W,beta,P") == before


def test_the_default_model_has_short_routes_and_always_exists(service):
    http = service.http
    assert http.delete("/model").status_code == 204
    empty = ok(http.get("/model"))
    assert (empty["model"], empty["version"], empty["rows_seen"]) == ("default", 0, 0)
    assert empty["config"]["algorithm"] == "auto"
    refused(http.post("/predict", json={"X": [[1, 2]]}), 409, "no_rows")
    ok(http.post("/blocks", json={"x": [[1, 2], [3, 4]], "y": ["a", "b"]}))
    assert ok(http.post("/predict", json={"X": [[1, 2]]}))["version"] == 1
    assert ok(http.get("/models/default")) == ok(http.get("/model"))
    assert http.delete("/model").status_code == 204


def test_requests_that_arrive_together_each_get_their_own_answer(model):
    notes = ["please call me back today", "thanks for all the help"]
    rows = [{"a": at % 7, "note": f"{notes[at % 2]} {at}"} for at in range(300)]
    model.create(columns={"note": "text"})
    ok(model.post("/blocks", json={"X": rows, "y": [at % 2 + at % 7 / 10 for at in range(300)]}))
    asked = [{"a": "many"} if at % 5 == 0 else rows[at] for at in range(60)]

    def answer(row):
        return model.post("/predict", json={"X": [row]}).json()

    alone = list(map(answer, asked))
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(answer, asked))
    assert sum("code" in reply for reply in alone) == 12
    for one, other in zip(alone, together, strict=True):
        assert other.get("code") == one.get("code")
        assert other.get("predictions") == pytest.approx(one.get("predictions"), abs=1e-3)
