import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from elmstream import Client
from elmstream.client import Predictions
from elmstream.errors import Conflict, InvalidInput, NotFound
from tests.support.models import noisy_curve, two_classes

RECORDS = [
    {"age": 20 + i % 40, "city": ["Oslo", "Lima", None][i % 3], "churn": i % 40 > 20}
    for i in range(90)
]


@pytest.mark.parametrize(
    "convert", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist], ids=lambda f: f.__module__
)
def test_every_kind_of_table_is_read_as_json_is(client, model, convert):
    client.configure(hidden_units=32)
    reply = client.learn(convert(RECORDS), target="churn", block_rows=40)
    assert (reply["rows"], reply["rows_seen"], reply["version"]) == (90, 90, 3)
    expected = model.post("/predict", json={"records": RECORDS}).json()
    predictions = client.predict(convert(RECORDS), block_rows=50)
    assert predictions == expected["predictions"]
    assert predictions.classes == [False, True]
    assert np.allclose(predictions.probabilities, expected["probabilities"], atol=1e-4)


def test_arrays_with_several_outputs_and_intervals(client):
    X, y = noisy_curve(200)
    client.learn(X, np.column_stack([y, -y]), weights=np.ones(200))
    predictions = client.predict(X, interval=0.9, block_rows=150)
    assert np.abs(np.array(predictions)[:, 1] + y).mean() < 0.3
    assert np.shape(predictions.intervals) == (200, 2, 2)
    assert predictions.probabilities is None


@pytest.mark.parametrize("convert", [list, np.float32, pd.Series, pl.Series])
def test_the_task_is_told_from_all_the_targets(client, convert):
    client.configure(hidden_units=8)
    reply = client.learn([[1], [2], [3], [4]], convert([1.0, 2.0, 3.0, 3.5]), block_rows=2)
    assert reply["task"] == "regression"


def test_a_target_may_be_named_by_a_number(client):
    frame = pd.DataFrame({"age": [20, 60], 2024: ["a", "b"]})
    client.learn(frame, target=2024)
    assert client.summary()["target"] == "2024"


def test_an_error_counts_rows_in_the_whole_input_and_the_call_can_be_repeated(client):
    client.configure(hidden_units=8)
    X, y = two_classes(30)
    bad = X.tolist()
    bad[25][0] = "oops"
    with pytest.raises(InvalidInput, match="Row 25,") as caught:
        client.learn(bad, y, block_rows=10, key="monday")
    assert (caught.value.code, caught.value.row) == ("not_a_number", 25)
    assert caught.value.__notes__ == ["The first 20 rows were learned."]
    assert client.learn(X, y, block_rows=10, key="monday")["rows_seen"] == 30
    assert client.learn(X, y, block_rows=10, key="monday")["duplicate"]
    with pytest.raises(InvalidInput, match="other rows"):
        client.learn(-X, y, block_rows=10, key="monday")
    assert client.summary()["rows_seen"] == 30


@pytest.mark.parametrize("X", [np.eye(3), pd.DataFrame(RECORDS[:3]).iloc[:, :2], [{"a": 1}] * 3])
def test_late_labels(client, X):
    client.configure(hidden_units=8)
    predictions = client.predict(X, ids=np.array([7, 8, 9]), block_rows=2)
    assert (predictions, predictions.ids) == ([None] * 3, [7, 8, 9])
    reply = client.label(pd.Series([7, 9, 11]), pd.Series(["a", "b", "a"]), weights=[1, 2, 1])
    assert (reply["rows"], reply["unknown_ids"]) == (2, [11])


def test_a_bad_id_is_refused_before_any_row_is_kept(client):
    client.configure(hidden_units=8)
    with pytest.raises(InvalidInput) as refused:
        client.predict([[1], [2], [3]], ids=["a", "b", ""], block_rows=2)
    assert (refused.value.code, refused.value.row) == ("bad_id", 2)
    assert client.summary()["labels"]["pending"] == 0


def test_checkpoints_snapshots_and_the_rest(client):
    client.configure({"algorithm": "os-elm"}, hidden_units=np.int64(8))
    client.learn(*two_classes(20))
    version, snapshot = client.checkpoint()["version"], client.snapshot()
    client.learn(*two_classes(20, seed=1))
    assert version in [checkpoint["version"] for checkpoint in client.checkpoints()]
    assert client.rollback(version)["rows_seen"] == 20
    assert client.update(half_life=500)["config"]["half_life"] == 500
    assert np.shape(client.summary(arrays=["P"])["arrays"]["P"]) == (8, 8)
    assert client.history()[-1]["rollback"]
    assert client.model in [model["model"] for model in client.models()]
    assert client.model in client.metrics()
    assert (client.health()["status"], client.health(ready=False)["status"]) == ("ready", "live")
    with pytest.raises(Conflict, match="hidden_units"):
        client.configure(hidden_units=9)
    client.delete()
    with pytest.raises(NotFound):
        client.summary()
    assert client.restore(snapshot)["rows_seen"] == 20


def test_explanations_are_joined_across_blocks(client):
    X, y = noisy_curve(300)
    client.learn(X, y)
    predictions = client.predict(X, explain=2)
    assert np.allclose([found["value"] for found in predictions.explanations], predictions)
    assert {len(found["contributions"]) for found in predictions.explanations} == {2}
    assert client.predict(X[:1]).explanations is None


def test_refit_returns_once_the_trees_hold_every_row(client):
    client.configure(hidden_units=8)
    client.learn(*two_classes(5_500), block_rows=5_500)
    assert client.refit(timeout=100)["experts"]["trees"]["rows"] == 5_500


def test_columns_are_renamed_retyped_and_retired(client):
    client.configure(hidden_units=8)
    client.learn(RECORDS, target="churn")
    client.update(rename={"age": "years"})
    summary = client.update(columns={"years": "category", "city": "ignore"})
    types = {column["name"]: column["type"] for column in summary["columns"]}
    assert types == {"years": "category", "city": "ignore"}


def test_labels_are_held_under_a_default_label(client):
    client.configure(hidden_units=8, default_label="no")
    client.predict([[1], [2]], ids=["a", "b"])
    reply = client.label(["a"], ["yes"])
    assert (reply["rows"], reply["held"]) == (0, 1)


def test_a_warning_is_logged_once(client, caplog):
    client.learn(RECORDS, target="churn")
    for _ in range(2):
        assert client.predict([{"age": 30}]).warnings[0]["column"] == "city"
    assert len([record for record in caplog.records if record.name == "elmstream"]) == 1


def test_probabilities_line_up_when_a_class_arrives_between_blocks():
    common = {"model": "m", "version": 1, "warnings": [], "predictions": ["b"]}
    early = {**common, "classes": ["b"], "probabilities": [[1.0]]}
    late = {**common, "classes": ["a", "b"], "probabilities": [[0.25, 0.75]]}
    assert Predictions([early, late]).probabilities == [[0, 1], [0.25, 0.75]]


@pytest.mark.parametrize("name", ["", "..", "a/snapshot", "a?b", "a#b", "a%2Fb"])
def test_a_name_never_reaches_another_route(service, name):
    with pytest.raises(InvalidInput, match="name"), Client(service.url, name) as client:
        client.summary()
