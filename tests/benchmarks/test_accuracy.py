import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks import metrics, protocols
from benchmarks.accuracy import results, tables
from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.peers.batch import LightGBM
from benchmarks.accuracy.peers.inputs import Inputs
from benchmarks.contenders import Contender, Elmstream
from benchmarks.datasets import Dataset, load

PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds a made-up "sick": 200 rows whose colour gives the class away."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    rows = [
        f"{['red', 'blue'][i % 2]},{700 + i % 7},{i or 'NA'},2024-01-{i % 28 + 1:02} 09:00,{i % 2}"
        for i in range(200)
    ]
    text = "\n".join(["colour,shop,size,at,target", *rows])
    (tmp_path / "set.csv.gz").write_bytes(gzip.compress(text.encode()))
    entry = {"file": "set.csv.gz", "task": "classification", "classes": 2, "time_column": "at"}
    entry |= {"string_columns": ["colour", "at"], "id_columns": ["shop"]}
    (tmp_path / "catalog.json").write_text(json.dumps({"sick": entry}))
    return tmp_path


class Recorder(Contender):
    """Predicts 0, and notes each call with the numbers of its rows."""

    def __init__(self):
        self.calls = []

    def learn(self, block):
        self.calls.append(("learn", block.X[:, 0].tolist()))

    def predict(self, block):
        self.calls.append(("predict", block.X[:, 0].tolist()))
        return np.zeros((len(block.y), 1))

    def fit(self, requested):
        self.calls.append(("refit" if requested else "due fits", []))

    def rows(self, kind):
        return {row for call, rows in self.calls if call == kind for row in rows}


def numbered(rows):
    numbers = np.arange(rows, dtype=float)[:, None]
    return Dataset("numbered", numbers, numbers, ("number",), (False,), 1)


def recorded(protocol, data, **options):
    recorder = Recorder()
    return recorder, protocol(lambda *_: recorder, data, [0], **options)


def test_the_model_gets_raw_columns_with_only_the_ids_declared(folder):
    data = load(folder, "sick")
    first = {"colour": "red", "shop": 700, "size": None, "at": "2024-01-01 09:00"}
    assert data.table().to_pylist()[0] == first
    ours = Elmstream(data)
    ours.learn(data)
    assert ours.model.declared == {"task": "classification", "columns": {"shop": "category"}}
    types = {column.name: column.type for column in ours.model.schema.columns}
    assert types == {"colour": "category", "shop": "category", "size": "number", "at": "timestamp"}


def test_peers_get_codes_for_ids_and_calendar_fields_for_times(folder):
    data = load(folder, "sick")
    inputs = Inputs(data.take(slice(3)))
    assert inputs.levels == {0: 2, 1: 4}
    assert inputs.matrix(data.take([1, 5])).tolist() == [[1, 1, 1, 9, 1, 1], [1, 3, 5, 9, 5, 5]]


def test_held_out_rows_are_scored_after_a_refit_and_validation_leaves_them_alone():
    usual, _ = recorded(protocols.held_out, numbered(1_000))
    assert [(call, len(rows)) for call, rows in usual.calls] == [
        *[("learn", 250), ("learn", 250), ("learn", 200), ("refit", 0), ("predict", 300)]
    ]
    assert not usual.rows("learn") & usual.rows("predict")
    validated, _ = recorded(protocols.held_out, numbered(1_000), validation=True)
    assert len(validated.rows("predict")) == 140
    assert validated.rows("learn") ^ validated.rows("predict") == usual.rows("learn")


@pytest.mark.parametrize(("rows", "block"), [(60_000, 50), (60_002, 200)])
def test_a_stream_is_predicted_before_it_is_learned(rows, block):
    recorder, result = recorded(protocols.stream, numbered(rows), validation=True)
    first, second = list(range(block)), list(range(block, 2 * block))
    assert recorder.calls[:4] == [
        *[("learn", first), ("due fits", []), ("predict", second), ("learn", second)]
    ]
    assert recorder.rows("learn") == set(range(rows // 2))
    assert result.mean == np.mean(range(block, rows // 2))


def test_a_retrained_peer_is_fitted_on_past_rows_alone(monkeypatch):
    fits = []
    monkeypatch.setattr(LightGBM, "_fitted", lambda _, train: fits.append(train.y.max() + 1))
    monkeypatch.setattr(LightGBM, "predict", lambda _, block: np.zeros((len(block.y), 1)))
    protocols.stream(LightGBM, numbered(16_000))
    assert fits == [50, 100, 200, *range(400, 16_001, 400)]


def test_auc_counts_ties_as_scikit_learn_does():
    y, scores = np.random.default_rng(0).integers((2, 5), size=(100, 2)).T
    assert metrics.auc(y == 1, scores) == pytest.approx(roc_auc_score(y, scores))


def test_a_miss_counts_in_its_quartile_and_twenty_times_in_the_interval_score():
    predicted = np.array([4.0, 3, 2, 1])
    y = predicted + np.array([3, 0, 0, 0])
    assert metrics.intervals(y, predicted, predicted - 1, predicted + 1) == pytest.approx(
        {"coverage": 75, "q1": 100, "q2": 100, "q3": 100, "q4": 0, "interval_score": 12}
    )


def test_the_page_gets_results_by_the_protocol_and_no_experiment(folder):
    file, page = folder / "results.jsonl", folder / "page.md"
    old = "| Set | `auto` |\n| --- | --- |\n| sick | stale |\n| adult | kept |\n"
    page.write_text(f"Above\n\n<!-- table: classes -->\n{old}\nBelow\n")
    command = ["score", str(folder), "sick", "--seeds", "1", "--results", str(file)]
    main(command)
    main([*command, "--learner", "lightgbm-tuned"])
    main([*command, "--learner", "hist-gradient-boosting", "--validation"])
    main(["tables", str(file), "--page", str(page)])
    text = page.read_text()
    assert len(results.read(file)) == 3
    assert "| sick | 100.0 | 100.0 |  |" in text and "| adult | kept |" in text
    assert text.startswith("Above\n") and text.endswith("|\n\nBelow\n") and "stale" not in text


def test_the_docs_have_a_place_for_each_table():
    page = PAGE.read_text("utf-8")
    assert [name for name in tables.tables({}) if f"<!-- table: {name} -->" not in page] == []
