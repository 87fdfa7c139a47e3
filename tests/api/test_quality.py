"""Live quality and its history."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from tests.support.models import noisy_curve, ok, two_classes


def test_quality_is_test_then_train_and_counts_a_retry_once(model, replica):
    model.learn(*two_classes(50))
    hits = []
    for seed in range(1, 5):
        X, y = two_classes(40, seed)
        hits += list(model.predict(X)["predictions"] == y)
        model.learn(X, y, key=str(seed))
        model.on(replica).learn(X, y, key=str(seed))
    quality = model.summary()["quality"]
    assert quality == model.on(replica).summary()["quality"]
    lifetime = quality["lifetime"]
    assert lifetime["accuracy"] == pytest.approx(np.mean(hits))
    assert np.sum(lifetime["confusion_matrix"]) == lifetime["rows"] == 160
    assert lifetime["roc_auc"] > 0.9
    assert quality["baseline"]["accuracy"] < 0.7
    assert quality["reconstruction_error"] > 0


def test_regression_quality_is_in_the_targets_units(model):
    model.learn(*noisy_curve(200))
    X, y = noisy_curve(100, seed=1)
    errors = model.predict(X)["predictions"] - y
    model.learn(X, y)
    quality = model.summary()["quality"]
    assert quality["recent"]["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)
    assert quality["lifetime"]["r2"] == pytest.approx(1 - np.mean(errors**2) / y.var(), rel=1e-4)
    assert quality["baseline"]["mae"] > 3 * quality["lifetime"]["mae"]


def test_history_thins_old_points_and_loses_no_event(model):
    model.create(algorithm="os-elm", hidden_units=4, warmup_rows=8)
    for seed in range(300):
        model.learn(*two_classes(1, seed))
    points = ok(model.get("/history"))["points"]
    versions = [point["version"] for point in points]
    assert versions == sorted(versions)
    assert versions[-60:] == list(range(241, 301))
    assert versions[0] < 20
    assert len(points) < 160
    assert points[0]["refit"]
    assert not any(point["refit"] for point in points[5:])
    assert datetime.fromisoformat(points[-1]["created_at"]).utcoffset() == timedelta(0)
    assert points[-1]["accuracy"] == model.summary()["quality"]["recent"]["accuracy"]
