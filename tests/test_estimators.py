import doctest
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from elmstream import Client, ELMClassifier, ELMRegressor
from elmstream.config import ModelConfig
from elmstream.errors import InvalidInput
from elmstream.estimators import classifier, regressor
from tests.support.models import noisy_curve, two_classes


def customers(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(40, 9, rows), "city": rng.choice(["A", "B"], rows)})
    churn = (frame.age > 40) ^ (frame.city == "A")
    frame.loc[::17, "age"] = None
    return frame, churn.rename("churn")


@parametrize_with_checks([ELMClassifier(), ELMRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("module", [classifier, regressor])
def test_the_docstring_example(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed


def test_every_config_key_is_an_argument():
    assert set(ELMClassifier().get_params()) == set(ModelConfig.model_fields)


def test_a_grid_search_over_a_pipeline():
    X, y = two_classes(200)
    pipeline = make_pipeline(StandardScaler(), ELMClassifier("os-elm"))
    grid = {"elmclassifier__hidden_units": np.array([1, 40])}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc").fit(X, y)
    assert search.best_params_ == {"elmclassifier__hidden_units": 40}
    assert search.best_score_ > 0.95


def test_a_frame_with_text_and_gaps_is_matched_by_name():
    model = ELMClassifier().fit(*customers(400))
    frame, churn = customers(200, seed=1)
    predicted = model.predict(frame)
    assert predicted.dtype == bool
    assert np.mean(predicted == churn) > 0.85
    assert model.feature_names_in_.tolist() == ["age", "city"]
    assert model.feature_importances_.sum() == pytest.approx(1)
    for same in (frame[["city", "age"]], frame.assign(churn=churn), pl.from_pandas(frame)):
        assert np.array_equal(model.predict(same), predicted)
    assert np.array_equal(model.predict(frame.to_dict("records")), predicted)


def test_fit_is_not_misled_by_a_table_sorted_by_class():
    X, y = two_classes(1_500)
    order = np.argsort(y)
    one, other = (
        ELMClassifier(hidden_units=32, memory_rows=400).fit(X[rows], y[rows])
        for rows in (order, order[::-1])
    )
    assert np.array_equal(one.predict_proba(X), other.predict_proba(X))
    assert one.score(X, y) > 0.9
    assert one.summary()["rows_seen"] == 1_500


def test_a_class_may_appear_later_or_be_announced():
    X, y = two_classes(100)
    model = ELMClassifier(hidden_units=32).partial_fit(X, y, classes=["high", "low", "zero"])
    assert not model.predict_proba(X)[:, 2].any()
    model.partial_fit(X + 9, ["far"] * 100)
    assert model.classes_.tolist() == ["far", "high", "low", "zero"]
    assert set(model.predict(X + 9)) == {"far"}


def test_labels_that_the_model_would_merge_are_refused():
    with pytest.raises(InvalidInput, match="one class"):
        ELMClassifier().fit([[0], [1]], ["1", "1.0"])


def test_a_bad_argument_is_named():
    with pytest.raises(ValueError, match="hidden_units"):
        ELMRegressor(hidden_units=0).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("dtype", "kind"), [("boolean", bool), ("Int64", int), ("string", str)])
def test_nullable_labels_keep_their_type(dtype, kind):
    frame, churn = customers(40)
    model = ELMClassifier(hidden_units=8).fit(frame, churn.astype(dtype))
    assert {type(label) for label in model.predict(frame).tolist()} == {kind}
    assert {type(label) for label in model.summary()["classes"]} == {kind}


def test_classes_that_cannot_be_used_stop_the_block():
    model = ELMClassifier(hidden_units=8).partial_fit([[0], [1]], [0, 1], classes=set(range(30)))
    with pytest.raises(ValueError, match="Mix"):
        model.partial_fit([[0], [1]], [0, 1], classes=["no", "yes"])
    assert (model.summary()["rows_seen"], len(model.classes_)) == (2, 30)


def test_intervals_hold_most_targets():
    model = ELMRegressor(hidden_units=64).fit(*noisy_curve(600))
    X, y = noisy_curve(600, seed=1)
    low, high = model.predict_interval(X, 0.8).T
    assert 0.7 < np.mean((low <= y) & (y <= high)) < 0.9


def test_a_pickle_holds_the_model_only_as_a_snapshot():
    X, y = noisy_curve(50)
    model = ELMRegressor(hidden_units=16).fit(X, y)
    data = pickle.dumps(model)
    assert b"elmstream.learning" not in data
    assert np.array_equal(pickle.loads(data).predict(X), model.predict(X))


def test_the_same_blocks_give_the_same_model_offline_and_served(service, model):
    offline = ELMRegressor(hidden_units=32)
    model.create(hidden_units=32)
    for seed in range(3):
        offline.partial_fit(*noisy_curve(60, seed))
        model.learn(*noisy_curve(60, seed))
    X, _ = noisy_curve(20, seed=9)
    assert model.predict(X)["predictions"] == pytest.approx(offline.predict(X), abs=1e-3)


def test_a_model_goes_up_to_the_service_and_comes_back(service, model):
    offline = ELMClassifier(hidden_units=64).fit(*customers(200))
    frame, churn = customers(50, seed=1)
    with Client(service.url, model.name) as client:
        client.restore(offline.to_snapshot())
        assert np.allclose(
            client.predict(frame).probabilities, offline.predict_proba(frame), 0, 1e-4
        )
        assert client.learn(frame.assign(churn=churn))["rows_seen"] == 250
        snapshot, served = client.snapshot(), client.predict(frame)
    downloaded = ELMClassifier.from_snapshot(snapshot)
    assert downloaded.predict(frame).tolist() == served
    assert downloaded.partial_fit(frame, churn).summary()["rows_seen"] == 300
    with pytest.raises(InvalidInput, match="ELMClassifier"):
        ELMRegressor.from_snapshot(snapshot)


def test_only_the_estimators_need_scikit_learn():
    script = (
        "import sys; sys.modules['sklearn'] = None; from elmstream import *; "
        "print(Client.__name__); ELMClassifier()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "Client\n"
    assert "pip install scikit-learn" in result.stderr
