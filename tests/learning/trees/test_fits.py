"""When the trees are fitted, on what, and what share they earn."""

import gc
from functools import reduce
from operator import getitem

import numpy as np
import pyarrow as pa
import pytest

from elmstream.errors import InvalidInput
from elmstream.learning.trees.archive import read_segment
from elmstream.model.snapshot import read_snapshot, write_snapshot
from elmstream.state import unpack
from tests.support.tables import AS_FORMAT_1, TableModel, chessboard, payments, with_column

TEST = chessboard(2_000, 1)


@pytest.fixture(scope="module")
def mature():
    """Past the fits that run within a block. Tests take a copy."""
    return TableModel(memory_rows=2_000, task="classification").learn(chessboard(8_000), 500)


def flipped(table):
    return with_column(table, "y", 1 - table["y"].to_numpy())


def test_trees_earn_their_share_where_the_elm_falls_short(mature):
    alone = TableModel(memory_rows=2_000, task="classification", trees=False).learn(
        chessboard(8_000), 500
    )
    assert mature.accuracy(TEST) > 0.97 > 0.93 > alone.accuracy(TEST)
    assert mature.weight("trees") > 0.7
    assert list(alone.summary()["experts"]) == ["elm"] and not alone.model.segment_ids
    assert np.array_equal(*(each.model.arrays(["beta"])["beta"] for each in (mature, alone)))


def test_trees_get_no_share_where_the_elm_is_better():
    a, b = np.random.default_rng(0).standard_normal((2, 2_000))
    assert TableModel().learn(pa.table({"a": a, "b": b, "y": a - 2 * b})).weight("elm") > 0.9


def test_trees_lose_their_share_at_drift_and_win_it_back_on_the_new_rows(mature):
    model = mature.copy().learn(flipped(chessboard(100, 2)), 50)
    assert model.weight("trees") < 0.1
    assert model.learn(flipped(chessboard(4_000, 3)), 500).refit().accuracy(flipped(TEST)) > 0.93


def test_the_score_is_that_of_what_was_served(mature):
    for model, rows in ((mature.copy(), 250), (TableModel().learn(chessboard(800)), 600)):
        block = chessboard(rows, rows)
        served = model.accuracy(block)
        assert model.weight("trees") > 0.3
        assert model.learn(block, rows).outcomes[-1].scores()[0]["accuracy"] == served


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_it_makes_no_difference_when_a_fit_is_adopted(task):
    table, options = chessboard(9_000), {"interval": 0.9} if task == "regression" else {}
    prompt = TableModel(task=task, memory_rows=1_000).learn(table[:5_000], 1_000)
    late = prompt.copy().learn(table[5_000:6_000], 500, fit=False)
    late.model.request_fit()
    overtaken = late.artifact()
    late.learn(table[6_000:], 500, fit=False)
    prompt.learn(table[5_000:6_000], 500).refit().learn(table[6_000:], 500)
    assert late.model.adopt(overtaken) and late.summary()["fitting"]
    newest = late.artifact()
    for model in (late, prompt):
        model.learn(chessboard(70, 5), 7, fit=False)
    assert late.model.adopt(newest) and not late.model.adopt(overtaken)
    assert not late.summary()["fitting"]
    assert late.answer(TEST, **options).describe() == prompt.answer(TEST, **options).describe()


def test_a_refit_covers_every_row_and_a_second_does_nothing(mature):
    model = mature.copy().learn(chessboard(10, 2))
    assert model.model.request_fit() and not model.model.request_fit()
    assert model.refit().summary()["experts"]["trees"]["rows"] == 8_010


def test_a_saved_ensemble_carries_on_exactly_as_the_original(mature):
    original = mature.copy().learn(chessboard(40, 2), 9)
    copy = original.copy()
    assert copy.learn(chessboard(90, 3), 7).saved() == original.learn(chessboard(90, 3), 7).saved()


def test_the_archive_stays_within_its_bytes_with_the_newest_rows_and_some_of_all():
    model = TableModel(archive_bytes=100_000, memory_rows=500, hidden_units=8)
    for seed in range(6):
        held = model.learn(chessboard(5_000, seed), 1_000, fit=False).model.held_segments
        assert sum(len(held[name]) for name in model.model.segment_ids) <= 100_000
        assert set(held) == set(model.model.segment_ids)
    model.model.request_fit()
    numbers = np.concatenate([read_segment(held[name]).numbers for name in model.model.segment_ids])
    assert numbers[-2_000:].tolist() == list(range(28_000, 30_000))
    assert numbers[0] < 15_000


def test_a_new_class_and_a_new_column_count_before_the_trees_know_them(mature):
    model = mature.copy().patch(unknown_columns="add")
    rows = with_column(chessboard(1_300, 2), "d", np.arange(1_300) % 5 == 0)
    rows = with_column(rows, "y", np.where(rows["d"].to_numpy(), 2, rows["y"].to_numpy()))
    model.learn(rows[:1_000], 100, fit=False)
    assert np.mean(model.predict(rows[1_000:])[::5] > 0.5) > 0.9
    assert model.refit().accuracy(rows[1_000:]) > 0.85
    assert model.answer(rows).values.sum(axis=1) == pytest.approx(1)


def test_heavier_rows_decide():
    table = chessboard(3_000)
    both = pa.concat_tables([table, flipped(table)]).take(np.arange(6_000).reshape(2, -1).T.ravel())
    X = np.column_stack([both[name] for name in "abc"])
    model = TableModel(target=None).learn_arrays(
        X, both["y"].to_numpy(), np.tile([0.9, 0.1], 3_000)
    )
    assert model.weight("trees") > 0.5
    test = np.column_stack([TEST[name] for name in "abc"])
    assert np.mean(model.answer(test).labels == TEST["y"].to_numpy()) > 0.85


def test_trees_predict_several_outputs():
    table = chessboard(3_000)
    X, y = np.column_stack([table["a"], table["b"]]), table["y"].to_numpy()
    Y = np.column_stack([y, 1_000 - 50 * y])
    model = TableModel(target=None, task="regression").learn_arrays(X, Y)
    assert model.weight("trees") > 0.5
    assert (np.abs(model.answer(X).values - Y).mean(axis=0) < [0.2, 10]).all()


def test_with_very_many_classes_the_trees_stay_out_and_say_why():
    table = with_column(chessboard(700), "y", [f"c{row % 60}" for row in range(700)])
    model = TableModel().learn(table).refit()
    assert "60 classes" in model.summary()["experts"]["trees"]["reason"]
    assert not model.summary()["fitting"] and not model.model.segment_ids


def test_trees_can_be_switched_on_and_off():
    model = TableModel(**AS_FORMAT_1).learn(chessboard(3_000), 1_000)
    before = model.predict(TEST)
    assert model.model.format == 1
    assert np.array_equal(model.patch(trees=True).predict(TEST), before)
    assert model.summary()["experts"]["trees"]["rows"] == 3_000
    assert model.learn(chessboard(600, 2)).refit().accuracy(TEST) > 0.93
    assert list(model.patch(trees=False).summary()["experts"]) == ["elm"]
    assert model.accuracy(TEST) < 0.93


def test_trees_that_were_switched_on_later_are_stored_as_after_a_load():
    model = TableModel(trees=False).learn(chessboard(50)).patch(trees=True)
    assert model.saved() == model.copy().saved()


def test_a_model_carries_on_when_its_classes_outgrow_its_trees(mature):
    many = with_column(chessboard(60, 2), "y", np.arange(60))
    model = mature.copy().learn(many[:40]).learn(many[40:])
    assert model.summary()["experts"]["elm"]["weight"] == 1
    assert model.learn(chessboard(100, 3)).accuracy(TEST) > 0.6


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("others/trees/fit/predictor/inputs/fields", np.array([0, 1, 20_000_000])),
        ("others/trees/fit/predictor/forest/leaves", np.array([3], np.int32)),
        ("others/trees/rows", "x"),
        ("others/trees/outputs", 10**6),
        ("others/trees/archive/segments", [["a", 0, 1, 0]] * 2),
        ("background/weights", np.full(16, np.nan)),
        ("totals/weights", np.ones((2, 2))),
        ("evidence/window/settled", 10**9),
        ("evidence/window/rows/weights", lambda weights: weights * np.nan),
    ],
)
def test_a_snapshot_whose_parts_are_out_of_bounds_is_refused(mature, path, value, monkeypatch):
    model, state = mature.copy().model, unpack(mature.saved())
    *folders, key = path.split("/")
    folder = reduce(getitem, folders, state["learner"]["ensemble"])
    folder[key] = value(folder[key]) if callable(value) else value
    assert read_snapshot(write_snapshot(model)).rows_seen == 8_000
    monkeypatch.setattr(model, "to_state", lambda: state)
    with pytest.raises(InvalidInput, match="not an intact"):
        read_snapshot(write_snapshot(model))


def test_an_archive_whose_segments_are_gone_starts_again_from_the_elms_memory(mature):
    model = mature.copy().learn(chessboard(10, 2))
    model.model.request_fit()
    model.model.learner.trees.archive.tail, model.model.learner.trees.archive.tail_rows = [], 0
    model.model.keep_segments(())
    assert not model.summary()["fitting"] and model.accuracy(TEST) == mature.accuracy(TEST)
    assert len(model.model.learner.trees.archive) == 2_000
    assert model.refit().accuracy(TEST) > 0.93


def test_trees_with_no_share_win_it_from_one_row_blocks(mature):
    model = mature.copy().learn(flipped(chessboard(100, 2)), 50)
    assert model.weight("trees") == 0
    assert model.learn(chessboard(250, 3), 1).weight("trees") > 0.5


def test_the_trees_predict_the_same_in_a_thread(mature, monkeypatch):
    plain = mature.copy().learn(chessboard(100, 2), 20)
    monkeypatch.setattr("elmstream.learning.ensemble.scoring._SPLITS_FOR_A_THREAD", 0)
    assert mature.copy().learn(chessboard(100, 2), 20).saved() == plain.saved()
    # Once the main thread has ended, pools take no more work from those that go on.
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)
    assert mature.copy().learn(chessboard(100, 2), 20).saved() == plain.saved()


def test_a_commit_leaves_nothing_for_the_garbage_collector(mature):
    model, block = mature.copy().learn(chessboard(100, 2), 100), chessboard(100, 3)
    gc.collect()
    gc.disable()
    try:
        view = model.learn(block, 100).model.view()
        stored = [view.part(name) for name in view.revisions()]
        del view
        assert stored and model.saved() and gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("parts", [1, 3])
def test_on_rows_sorted_by_class_the_blend_is_no_worse_than_the_elm(first, parts):
    table, test = payments(3_000, level=-1), payments(2_000, 1, level=-1)
    order = np.lexsort((table["y"].to_numpy() != first, np.arange(3_000) * parts // 3_000))
    rows = table.take(order).drop_columns("at")
    blend, alone = (
        TableModel(task="classification", **config).learn(rows).accuracy(test.drop_columns("at"))
        for config in ({}, AS_FORMAT_1)
    )
    assert blend > alone - 0.03
