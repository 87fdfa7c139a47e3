"""Learning from ids, text and time."""

import numpy as np
import pyarrow as pa
import pytest

from tests.support.tables import TableModel, answer, demand, payments, with_column

WORDS = {
    "english": (["refund", "money back"], ["parcel", "not delivered"], list("abcdefgh"), " "),
    "chinese": (["退款", "还钱"], ["包裹", "没送到"], list("我的你好请问今天"), ""),
    "thai": (["คืนเงิน", "เงินทอน"], ["พัสดุ", "ไม่ได้รับ"], ["ครับ", "ผม", "ขอ", "วันนี้"], ""),
}


def clicks(rows, seed=0, ids=1_000):
    rng = np.random.default_rng(seed)
    user = rng.integers(ids, size=rows)
    keen = np.random.default_rng(7).random(ids)[user] < 0.5
    return pa.table(
        {"user_id": user, "x": rng.random(rows), "y": (keen ^ (rng.random(rows) < 0.1)) * 1}
    )


def tickets(rows, language="english", seed=0):
    """The topic decides, unless the amount is large."""
    rng, (*topics, filler, joiner) = np.random.default_rng(seed), WORDS[language]
    topic, amount = rng.integers(2, size=rows), rng.random(rows)
    texts = [
        joiner.join(rng.permutation([rng.choice(topics[t]), *rng.choice(filler, 7)])) for t in topic
    ]
    return pa.table({"body": texts, "amount": amount, "y": np.where(amount > 0.8, 2, topic)})


@pytest.fixture(scope="module")
def clicked():
    return TableModel(memory_rows=2_000).learn(clicks(8_000), 500)


def test_every_value_of_an_id_counts(clicked):
    assert clicked.accuracy(clicks(2_000, 1)) > 0.86
    assert clicked.summary()["relevance"]["user_id"] > 0.95
    assert clicked.predict(pa.table({"user_id": [5_000], "x": [0.5]})) == pytest.approx(
        0.5, abs=0.2
    )


def test_one_large_block_learns_as_many_small_ones_do(clicked):
    whole = TableModel(memory_rows=2_000).learn(clicks(8_000), 8_000)
    assert whole.accuracy(clicks(2_000, 1)) > clicked.accuracy(clicks(2_000, 1)) - 0.015


@pytest.mark.parametrize("rows", [500, 1_000])
def test_drift_within_a_block_is_followed(rows):
    x = np.random.default_rng(0).uniform(-1, 1, 1_000)
    model = TableModel().learn(pa.table({"x": x, "y": np.repeat([1, -1], 500) * x}), rows)
    assert model.predict(pa.table({"x": [0.9]})) == pytest.approx(-0.9, abs=0.1)


def test_a_column_of_unique_ids_does_no_harm():
    def table(rows, seed):
        x = np.random.default_rng(seed).standard_normal(rows)
        return pa.table(
            {"x": x, "y": np.sin(x) + np.random.default_rng(seed + 9).normal(0, 0.1, rows)}
        )

    def with_ids(rows, seed):
        return with_column(table(rows, seed), "order", [f"o{seed}-{row}" for row in range(rows)])

    model = TableModel().learn(with_ids(3_000, 0))
    assert model.error(with_ids(1_000, 1)) < 1.03 * TableModel().learn(table(3_000, 0)).error(
        table(1_000, 1)
    )
    assert model.summary()["relevance"]["order"] < 0.01


@pytest.mark.parametrize("language", WORDS)
def test_text_in_any_script_works_together_with_other_columns(language):
    model = TableModel(columns={"body": "text"}).learn(tickets(1_200, language))
    assert model.accuracy(tickets(500, language, 1)) > 0.93
    assert min(model.summary()["relevance"].values()) > 0.15


def test_a_small_block_changes_little_of_the_view_and_a_copy_follows_it():
    model, test = (
        TableModel().learn(with_column(clicks(3_000), "body", tickets(3_000)["body"])),
        clicks(50, 1),
    )
    test = with_column(test, "body", tickets(50)["body"])
    copy, revisions = TableModel().model.view(), {}
    for row in range(3):
        view = model.learn(test[row : row + 1]).model.view()
        changed = [name for name, now in view.revisions().items() if revisions.get(name) != now]
        copy, revisions = (
            copy.updated({name: view.part(name) for name in changed}),
            view.revisions(),
        )
    assert sorted(name.partition("/")[0] for name in changed) == ["linear", "moving", "statistics"]
    assert np.array_equal(answer(copy, test).values, model.answer(test).values)
    assert copy.summary() == view.summary()


def test_a_trend_is_as_good_as_a_day_counter_and_carries_on():
    past, future = demand(700), demand(30, 1, start=700)
    model = TableModel().learn(past, 100)
    counted = TableModel(trend=False).learn(with_column(past, "day", np.arange(700)), 100)
    assert model.error(future) < 1.1 * counted.error(
        with_column(future, "day", 700 + np.arange(30))
    )
    assert model.error(future) < 4
    assert model.predict(demand(1, start=700 + 4_018)) > model.predict(future[:1]) + 30


def test_without_a_trend_the_year_makes_no_difference():
    model = TableModel().learn(demand(700, growth=0), 100)
    assert model.predict(demand(1, start=700 + 4_018)) == pytest.approx(100, abs=2)


def test_a_timestamp_does_not_teach_when_a_label_arrived():
    table, test = payments(12_000, level=-3), payments(4_000, 1, 12_000, level=-3)
    delays = np.where(table["y"].to_numpy() == 1, 10, 4_000)
    arrived = table.take(np.argsort(np.arange(12_000) + delays, kind="stable"))[:8_000]
    model = TableModel().learn(arrived, 500)
    assert model.auc(test) > TableModel().learn(table[:8_000], 500).auc(test) - 0.02 > 0.66
    assert model.predict(test).mean() < 0.15


def test_a_retired_column_is_neutral_at_once_and_the_others_keep_what_they_know():
    model = TableModel().learn(tickets(1_200)).patch(columns={"amount": "ignore"})
    test = tickets(1_000, seed=1).drop_columns("amount")
    assert model.answer(test).values.mean(axis=0) == pytest.approx([0.4, 0.4, 0.2], abs=0.1)
    assert model.accuracy(test) > 0.75
    assert model.learn(test[:500], 100).accuracy(test[500:]) > 0.75


@pytest.mark.parametrize("rows", [50, 1_000])
def test_ids_that_change_their_meaning_are_relearned_for_good(rows):
    model = TableModel(memory_rows=2_000, trees=False).learn(clicks(5_000, ids=100), 1_000)
    after = clicks(8_000, 1, ids=100)
    after = with_column(after, "y", 1 - after["y"].to_numpy())
    model.learn(after[:1_000], rows).outcomes.clear()
    scores = [each.scores()[0]["accuracy"] for each in model.learn(after[1_000:], 1_000).outcomes]
    assert min(scores) > 0.84
