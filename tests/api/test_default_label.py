"""Labels that never come, or come for one class first."""

import numpy as np
import pytest

from elmstream.store.keys import Keys
from tests.support.models import ModelRoutes, ok, refused
from tests.support.processes import Service, wait_for

SMALL = {"algorithm": "os-elm", "hidden_units": 4}
HOUR = 3_600


def payments(rows, seed, first=0, share=0.05):
    """Records a minute apart, and their labels. About `share` of them are fraud."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3)).round(3)
    fraud = rng.random(rows) < 1 / (1 + np.exp(-(1.2 * X[:, 0] + np.log(share) - 0.5)))
    times = np.datetime64("2026-03-01T00:00:00") + np.arange(first, first + rows) * 60
    records = [
        {"a": a, "b": b, "c": c, "at": f"{at}Z"}
        for (a, b, c), at in zip(X.tolist(), times, strict=True)
    ]
    return records, np.where(fraud, "fraud", "ok")


def keep(model, ids, records=None):
    records = records or [{"a": index} for index, _ in enumerate(ids)]
    return ok(model.post("/predict", json={"records": records, "ids": list(ids)}))


def label(model, ids, y, key=None, **more):
    body = {"ids": np.asarray(ids).tolist(), "y": np.asarray(y).tolist(), **more}
    return ok(model.post("/labels", json=body, key=key))


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


def patch(model, **keys):
    return ok(model.request("PATCH", json=keys))


@pytest.fixture
def let_time_pass(redis_server):
    """Moves a model's clock on by an hour, without waiting for it."""

    def move(model, prefix="elmstream"):
        redis, keys = redis_server.client, Keys(prefix, model.name)
        deadlines = redis.zrange(keys.pending_deadlines, 0, -1, withscores=True)
        with redis.pipeline() as together:
            if redis.hexists(keys.head, "default_since"):
                together.hincrby(keys.head, "default_since", -1_000 * HOUR)
            together.zadd(keys.pending_deadlines, {id: at - 1_000 * HOUR for id, at in deadlines})
            together.zadd(f"{prefix}:tasks", {model.name: 0})
            together.execute()

    return move


def drained(model):
    def summary_if_drained():
        labels = model.summary()["labels"]
        return not (labels["pending"] or labels["held"]) and model.summary()

    return wait_for(summary_if_drained)


def test_rows_are_learned_when_their_time_is_up_with_no_traffic(model):
    model.create(**SMALL, default_label="ok", label_ttl_seconds=1)
    keep(model, "ab")
    summary = drained(model)
    assert (summary["rows_seen"], summary["labels"]["defaulted"]) == (2, 2)


def test_rows_are_learned_once_in_the_order_predicted(model, service, replica, let_time_pass):
    config = {"algorithm": "os-elm", "hidden_units": 8, "half_life": 5, "task": "regression"}
    model.create(**config, default_label=0, label_ttl_seconds=HOUR)
    ids = [f"id {number}" for number in np.random.default_rng(0).permutation(40)]
    keep(model, ids)
    first = label(model.on(replica), [ids[37], ids[3], "ghost", ids[3]], [9, 1, 1, 2], key="k")
    assert (first["rows"], first["held"], first["unknown_ids"]) == (0, 2, ["ghost"])
    assert label(model, [ids[37]], [5], weights=[3])["held"] == 1
    again = label(model, [ids[37], ids[3], "ghost", ids[3]], [9, 1, 1, 2], key="k")
    assert again == {**first, "duplicate": True}
    let_time_pass(model)
    summary = drained(model)
    assert (summary["rows_seen"], summary["labels"]["defaulted"]) == (40, 38)
    assert label(model, ids[:1], [1])["unknown_ids"] == ids[:1]

    twin = ModelRoutes(service.http).create(**config)
    records = [{"a": index} for index in range(40)]
    y, weights = [{3: 2, 37: 5}.get(i, 0) for i in range(40)], [1] * 37 + [3, 1, 1]
    ok(twin.post("/blocks", json={"records": records, "y": y, "weights": weights}))
    served, expected = (ok(m.post("/predict", json={"records": records})) for m in (model, twin))
    assert served["predictions"] == pytest.approx(expected["predictions"])


def test_a_restarted_service_learns_what_fell_due_meanwhile(
    started, tmp_path, redis_server, let_time_pass
):
    own = started(Service(tmp_path, redis_url=redis_server.url, prefix="restarted"))
    model = ModelRoutes(own.http).create(**SMALL, default_label="ok", label_ttl_seconds=HOUR)
    keep(model, range(4_500))
    own.kill()
    let_time_pass(model, "restarted")
    redis_server.client.delete("restarted:tasks")  # the schedule is only a hint
    own.start()
    assert drained(model)["rows_seen"] == 4_500


def test_rows_past_the_cap_are_never_learned(model, let_time_pass):
    model.create(**SMALL, default_label="ok", label_ttl_seconds=HOUR, max_pending_rows=2)
    assert codes(keep(model, "abc")) == ["pending_full"]
    assert label(model, list("bc"), ["fraud"] * 2)["unknown_ids"] == ["c"]
    let_time_pass(model)
    assert drained(model)["rows_seen"] == 2


def test_turning_it_on_takes_the_pending_rows_but_not_the_expired(model, let_time_pass):
    model.create(**SMALL, label_ttl_seconds=HOUR)
    keep(model, "ab")
    patch(model, label_ttl_seconds=2 * HOUR)
    keep(model, "cde")
    let_time_pass(model)
    patch(model, default_label="ok")
    let_time_pass(model)
    summary = drained(model)
    assert (summary["rows_seen"], summary["labels"]["expired"]) == (3, 2)


@pytest.mark.parametrize("how", ["PATCH", "rollback"])
def test_turning_it_off_loses_no_label_that_was_held(model, let_time_pass, how):
    model.create(**SMALL, label_ttl_seconds=HOUR)
    ok(model.post("/blocks", json={"records": [{"a": 1}], "y": ["ok"]}))
    patch(model, default_label="ok")
    keep(model, "abcd")
    label(model, list("bc"), ["fraud", "fraud"])
    if how == "PATCH":
        patch(model, default_label=None)
    else:
        ok(model.post("/rollback", json={"version": 1}))
    assert label(model, ["c"], ["corrected"])["rows"] == 1
    let_time_pass(model)
    summary = drained(model)
    assert (summary["rows_seen"], summary["classes"]) == (3, ["corrected", "fraud", "ok"])
    assert (summary["labels"]["expired"], summary["labels"]["defaulted"]) == (2, 0)


def test_a_row_that_no_longer_fits_is_counted_and_holds_up_no_other(model, let_time_pass):
    model.create(**SMALL, default_label="ok", label_ttl_seconds=HOUR)
    for row_id, value in enumerate([1.5, "word", 2.5]):
        keep(model, [row_id], [{"a": value}])
    ok(model.post("/blocks", json={"records": [{"a": 0.5}], "y": ["fraud"]}))
    let_time_pass(model)
    summary = drained(model)
    assert (summary["rows_seen"], summary["labels"]["unfit"]) == (3, 1)


def test_a_default_or_a_label_that_could_not_be_learned_is_refused_at_once(model, service):
    body = {"classes": ["ok", "fraud"], "default_label": "fine"}
    assert "default_label" in refused(model.put(json=body), 422, "invalid_config")["detail"]
    model.create(**SMALL, classes=["ok", "fraud"], default_label="ok")
    refused(model.request("PATCH", json={"default_label": "fine"}), 422, "invalid_config")
    keep(model, "a")
    refused(model.post("/labels", json={"ids": ["a"], "y": ["fine"]}), 422, "unknown_class")
    assert model.summary()["labels"]["held"] == 0
    untold = ModelRoutes(service.http).create(default_label=0)
    keep(untold, "a")
    refused(untold.post("/labels", json={"ids": ["a"], "y": [35.2]}), 422, "task_needed")
    untold.request("DELETE")


def auc_and_level(model):
    """On later payments: the ROC AUC, and the mean probability over the share of fraud."""
    records, y = payments(6_000, seed=99, first=10_000)
    reply = ok(model.post("/predict", json={"records": records}))
    p = np.array(reply["probabilities"])[:, reply["classes"].index("fraud")]
    return (p[y == "fraud", None] > p[y == "ok"]).mean(), p.mean() / (y == "fraud").mean()


@pytest.mark.parametrize("negatives_come", [False, True])
def test_the_remedy_matches_a_model_that_was_given_every_label(
    model, service, let_time_pass, negatives_come
):
    """Positives are labelled at once. Negatives are labelled three rounds later, or never."""
    model.create(default_label="ok", label_ttl_seconds=4 * HOUR)
    twin, rounds = ModelRoutes(service.http), []
    for number in range(8):
        records, y = payments(500, number, first=500 * number)
        ids = np.arange(500) + 500 * number
        keep(model, ids.tolist(), records)
        assert codes(label(model, ids[y == "fraud"], y[y == "fraud"])) == []
        rounds.append(ids[y == "ok"])
        if negatives_come and number >= 3:
            assert label(model, rounds[-4], ["ok"] * len(rounds[-4]))["held"] == len(rounds[-4])
        let_time_pass(model)
        wait_for(lambda: model.summary()["labels"]["pending"] <= 1_500)
        ok(twin.post("/blocks", json={"records": records, "y": y.tolist()}))
    for left in (1_000, 500, 0):
        let_time_pass(model)
        wait_for(lambda left=left: model.summary()["labels"]["pending"] == left)
    (auc, level), (twin_auc, twin_level) = auc_and_level(model), auc_and_level(twin)
    assert auc > 0.7
    assert (auc, level) == pytest.approx((twin_auc, twin_level), abs=1e-3)
    twin.request("DELETE")


def warned_rounds(model, rounds, delay_of):
    """Predict 200 rows a round. `delay_of(y, rng)` gives the rounds until each one's label."""
    waiting, warned = [], []
    for number in range(rounds):
        records, y = payments(200, number, first=200 * number)
        ids = np.arange(200) + 200 * number
        keep(model, ids.tolist(), records)
        due = number + delay_of(y, np.random.default_rng([number, 1]))
        waiting += zip(due.tolist(), ids.tolist(), y.tolist(), strict=True)
        if now := [(row_id, truth) for at, row_id, truth in waiting if at == number]:
            warnings = label(model, *zip(*now, strict=True))["warnings"]
            for warning in (w for w in warnings if w["code"] == "one_sided_labels"):
                assert "fraud" in warning["detail"] and "`default_label`" in warning["detail"]
                warned.append(number)
    return warned


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize(
    ("delay_of", "one_sided"),
    [
        pytest.param(lambda y, _: np.where(y == "fraud", 0, 99), True, id="only positives"),
        pytest.param(lambda y, _: np.where(y == "fraud", 0, 5), True, id="positives sooner"),
        pytest.param(lambda y, _: np.full(len(y), 5), False, id="equal delays"),
        pytest.param(lambda y, rng: rng.integers(6, size=len(y)), False, id="random delays"),
        pytest.param(lambda y, rng: 99 * (rng.random(len(y)) < 0.7), False, id="a random sample"),
    ],
)
def test_one_sided_labels_bring_a_warning_and_others_do_not(model, trained, delay_of, one_sided):
    model.create(**SMALL)
    if trained:
        records, y = payments(1_000, seed=50)
        ok(model.post("/blocks", json={"records": records, "y": y.tolist()}))
    warned = warned_rounds(model, 12, delay_of)
    assert set(warned) >= set(range(3, 12)) if one_sided else not set(warned) - {0}
    assert model.summary()["labels"].get("one_sided", False) == one_sided


def test_a_default_label_must_be_one_of_a_models_classes(model):
    model.create(**SMALL).learn([[1], [2]], [0, 1])
    problem = refused(model.request("PATCH", json={"default_label": "O"}), 422, "invalid_config")
    assert "not a class" in problem["detail"]
    patch(model, default_label="0")


def test_a_new_model_learns_rows_that_have_more_columns_than_its_first(model, let_time_pass):
    model.create(**SMALL, default_label="ok", label_ttl_seconds=HOUR)
    keep(model, ["first"])
    patch(model, label_ttl_seconds=2 * HOUR)
    keep(model, ["second"], [{"a": 1, "coupon": "A"}])
    label(model, ["second"], ["fraud"])
    for rows in (1, 2):
        let_time_pass(model)
        wait_for(lambda rows=rows: model.summary()["rows_seen"] == rows)
    assert model.summary()["classes"] == ["fraud", "ok"]
