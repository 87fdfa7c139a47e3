"""Predict now, label later."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.models import ModelRoutes, noisy_curve, ok, refused, two_classes
from tests.support.processes import wait_for


def keep(model, X, ids):
    return ok(model.post("/predict", json={"X": np.asarray(X).tolist(), "ids": list(ids)}))


def label(model, ids, y, key=None, **more):
    body = {"ids": list(ids), "y": np.asarray(y).tolist(), **more}
    return ok(model.post("/labels", json=body, key=key))


def test_the_loop_starts_on_a_model_with_no_rows(model):
    model.create()
    X, y = two_classes(60)
    ids = [f"row {index}" for index in range(60)]
    reply = keep(model, X, ids)
    assert (reply["predictions"], reply["ids"], reply["version"]) == ([None] * 60, ids, 0)
    learned = label(model, ids, y)
    assert (learned["version"], learned["rows"], learned["score"]) == (1, 60, None)
    assert np.mean(model.predict(X)["predictions"] == y) > 0.9


def test_late_labels_teach_what_a_block_would(model, service, replica):
    twin = ModelRoutes(service.http)
    for routes in (model, twin):
        routes.learn(*noisy_curve(100))
    X, y = noisy_curve(30, seed=1)
    weights = [1 + index % 3 for index in range(30)]
    keep(model, X, range(30))
    late = label(model.on(replica), map(str, range(30)), y, weights=weights)
    block = ok(twin.post("/blocks", json={"X": X.tolist(), "y": y.tolist(), "weights": weights}))
    assert late["unknown_ids"] == []
    assert late["score"] == pytest.approx(block["score"])
    assert model.predict(X)["predictions"] == twin.predict(X)["predictions"]


def test_a_label_is_scored_against_the_prediction_that_was_served(model):
    X, y = two_classes(100)
    model.learn(X, y)
    served = keep(model, X, range(100))["predictions"]
    flipped = np.where(y == "high", "low", "high")
    model.learn(np.tile(X, (5, 1)), np.tile(flipped, 5))
    keep(model, -X, range(100))  # a pending id keeps its first row and prediction
    assert np.mean(model.predict(X)["predictions"] == y) < 0.5
    assert label(model, range(100), y)["score"]["accuracy"] == np.mean(served == y)


def test_each_row_is_learned_once(model):
    model.learn(*two_classes(20))
    keep(model, np.zeros((3, 4)), ["1", "01", "1.0"])
    first = label(model, [1, "1", "ghost", "01"], ["low"] * 4, key="k")
    assert (first["rows"], first["version"], first["unknown_ids"]) == (2, 2, ["1", "ghost"])
    assert label(model, [1, "1", "ghost", "01"], ["low"] * 4, key="k") == {
        **first,
        "duplicate": True,
    }
    again = label(model, ["1"], ["low"])
    assert (again["rows"], again["version"], again["unknown_ids"]) == (0, 2, ["1"])
    assert model.summary()["labels"] == {"pending": 1, "expired": 0, "not_kept": 0}


def test_concurrent_calls_learn_each_row_once(model, service, replica):
    model.create(algorithm="os-elm", hidden_units=8)
    X, y = two_classes(40)
    keep(model, X, range(40))

    def send(index):
        some = range(index, index + 10)
        return label(model.on([service, replica][index % 2]), some, y[some])["rows"]

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(send, range(31))) == 40
    assert model.summary()["rows_seen"] == 40


def test_an_id_column_is_remembered_and_never_an_input(model):
    headers = {"Content-Type": "text/csv"}
    ok(model.post("/blocks", content="size,y\n1,a\n2,a\n8,b\n9,b\n", headers=headers))
    reply = ok(model.post("/predict?id=order", content="order,size\n007,1\n7,9\n", headers=headers))
    assert (reply["ids"], reply["predictions"]) == (["007", "7"], ["a", "b"])
    assert label(model, ["007"], ["a"])["rows"] == 1
    ok(model.post("/blocks", content="order,size,y\n8,3,a\n", headers=headers))
    assert list(model.summary()["relevance"]) == ["size"]


def test_at_the_cap_it_predicts_warns_and_keeps_no_more(model):
    model.create(max_pending_rows=2).learn(*two_classes(20))
    reply = keep(model, np.zeros((3, 4)), "abc")
    assert None not in reply["predictions"]
    assert [warning["code"] for warning in reply["warnings"]] == ["pending_full"]
    assert model.summary()["labels"] == {"pending": 2, "expired": 0, "not_kept": 1}
    assert label(model, "abc", ["low"] * 3)["unknown_ids"] == ["c"]
    assert keep(model, np.zeros((1, 4)), "c")["warnings"] == []


def test_rows_expire(model):
    model.create(label_ttl_seconds=1)
    keep(model, [[1], [2]], "ab")
    wait_for(lambda: model.summary()["labels"] == {"pending": 0, "expired": 2, "not_kept": 0})
    assert label(model, "ab", ["x", "y"])["unknown_ids"] == ["a", "b"]


def test_a_bad_label_names_its_id_and_leaves_all_rows_pending(model):
    model.create(classes=["high", "low"])
    keep(model, np.zeros((2, 4)), "ab")
    body = {"ids": ["ghost", "a", "b"], "y": ["low", "low", "other"]}
    problem = refused(model.post("/labels", json=body), 422)
    assert problem["row"] == 2
    assert problem["detail"].startswith("For the id 'b': Row 2,")
    refused(model.post("/labels", json={"ids": ["a"], "y": []}), 422, "length_mismatch")
    assert label(model, "ab", ["low", "high"])["rows"] == 2


def keep_records(model, records, ids, **params):
    return model.post("/predict", json={"records": records, "ids": ids}, params=params)


def column_names(model):
    return [column["name"] for column in model.summary()["columns"]]


@pytest.mark.parametrize("started", [False, True])
@pytest.mark.parametrize("target", [{"label": "p"}, {"y": None}])
def test_a_target_column_in_a_kept_row_never_becomes_an_input(model, started, target):
    model.create(hidden_units=4)
    if started:
        ok(model.post("/blocks", json={"X": [{"a": 0}], "y": ["q"]}))
    ok(keep_records(model, [{"a": 1, **target}], [1]))
    assert label(model, [1], ["p"])["rows"] == 1
    assert column_names(model) == ["a"]


def test_the_labels_may_name_a_kept_column_as_the_target(model):
    ok(keep_records(model.create(hidden_units=4), [{"a": 1, "churn": None}], [1]))
    assert label(model, [1], ["p"], target="churn")["rows"] == 1
    assert column_names(model) == ["a"]


@pytest.mark.parametrize("record", [{"a": 1e300}, {"b": [1]}, {}, {"a": "oops"}])
def test_a_model_with_no_rows_keeps_only_what_it_could_learn(model, record):
    model.create(columns={"a": "number"})
    assert refused(keep_records(model, [{"a": 1}, record], [1, 2]), 422)["row"] == 1
    assert model.summary()["labels"]["pending"] == 0


def test_rows_that_no_longer_fit_stay_pending_and_block_no_others(model):
    model.create(hidden_units=4)
    for row_id, record in enumerate([{"a": 1}, {"a": "word"}, {"a": 2}, {"a": 3, "b": 1}]):
        ok(keep_records(model, [record], [row_id]))
    ok(model.post("/blocks", json={"records": [{"a": 0, "y": "p"}]}))
    body = {"ids": [0, 1, 2, 3], "y": ["p", "p", None, "p"]}
    assert refused(model.post("/labels", json=body), 422, "missing_target")["row"] == 2
    reply = label(model, range(5), ["p"] * 5)
    assert (reply["rows"], reply["unfit_ids"], reply["unknown_ids"]) == (2, [1, 3], [4])
    assert [warning["code"] for warning in reply["warnings"]] == ["unfit_rows"]
    ok(model.request("PATCH", json={"columns": {"b": "number"}}))
    reply = label(model, [1, 3], ["p", "p"])
    assert (reply["rows"], reply["unfit_ids"]) == (1, [1])
    assert label(model, [1], ["p"])["version"] == reply["version"]


def test_a_stray_word_among_the_first_kept_rows_is_the_one_left_out(model):
    model.create(hidden_units=4)
    for row_id, value in enumerate(["word", 1.5, 2.5, 3.5]):
        ok(keep_records(model, [{"a": value}], [row_id]))
    assert label(model, range(4), ["p"] * 4)["unfit_ids"] == [0]
    assert model.summary()["columns"] == [{"name": "a", "type": "number"}]


def test_a_task_that_contradicts_the_models_is_409_on_every_route(model):
    model.create(task="classification", hidden_units=4)
    refused(keep_records(model, [{"x0": 1}], [1], task="regression"), 409, "task_conflict")
    model.learn([[1]], ["p"])
    refused(model.post("/predict?task=regression", json={"X": [[1]]}), 409, "task_conflict")
    refused(model.post("/labels?task=regression", json={"ids": [9], "y": [1]}), 409)


def test_ids_come_back_as_they_were_sent(model):
    model.create(hidden_units=4)
    assert keep(model, [[1], [2]], [7, "08"])["ids"] == [7, "08"]
    for _ in range(2):
        reply = label(model, ["7", 8, 2**70], ["p"] * 3, key="k")
        assert (reply["rows"], reply["unknown_ids"]) == (1, [8, str(2**70)])


def test_an_id_column_that_was_learned_as_an_input_brings_a_warning(model):
    ok(model.post("/blocks", json={"records": [{"n": 1, "a": 1, "y": "p"}]}))
    reply = ok(model.post("/predict?id=n", json={"records": [{"n": 2, "a": 1}]}))
    assert (reply["ids"], reply["warnings"][0]["code"]) == ([2], "id_is_input")
