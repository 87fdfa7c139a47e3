"""Each acknowledged block is learned exactly once, whoever sends it and however often."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.models import ModelRoutes, noisy_curve, ok, refused, two_classes
from tests.support.processes import Service


def test_the_same_key_gets_the_first_reply_from_any_process(model, replica):
    model.learn(*two_classes(20))
    X, y = two_classes(10, seed=1)
    first = model.learn(X, y, key="a key, {with} *any* [text]")
    model.learn(*two_classes(5, seed=2))
    again = model.on(replica).learn(X, y, key="a key, {with} *any* [text]")
    assert again == {**first, "duplicate": True}
    assert model.summary()["rows_seen"] == 35


def test_compressing_a_retry_keeps_it_the_same_request(model):
    body = json.dumps({"X": [[1]], "y": ["a"]}).encode()
    headers = {"Content-Type": "application/json"}
    ok(model.post("/blocks", content=body, headers=headers, key="k"))
    headers["Content-Encoding"] = "gzip"
    assert ok(model.post("/blocks", content=gzip.compress(body), headers=headers, key="k"))[
        "duplicate"
    ]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/blocks", {"X": [[2]], "y": ["a"]}),
        ("/blocks?task=classification", {"X": [[1]], "y": ["a"]}),
        ("/labels", {"ids": ["1"], "y": ["a"]}),
        ("/rollback", {"version": 1}),
    ],
)
def test_the_same_key_with_another_request_is_refused(model, path, body):
    model.learn([[1]], ["a"], key="k")
    refused(model.post(path, json=body, key="k"), 422, "idempotency_key_reused")
    assert model.summary()["version"] == 1


def test_a_refused_block_does_not_use_up_its_key(model):
    model.learn([[1]], ["a"])
    refused(model.post("/blocks", json={"X": [[1, 2]], "y": ["a"]}, key="k"), 422)
    assert not model.learn([[2]], ["b"], key="k")["duplicate"]


def test_keys_can_be_listed_by_prefix(model):
    for key in ("feed*-1", "feed*-0", "feed-2"):
        model.learn([[1]], ["a"], key=key)
    assert ok(model.get("/keys", params={"prefix": "feed*"})) == {"keys": ["feed*-0", "feed*-1"]}


def test_only_the_newest_keys_are_remembered(started, tmp_path, redis_server):
    service = started(Service(tmp_path, redis_url=redis_server.url, idempotency_keys=3))
    model = ModelRoutes(service.http)
    for key in "abcd":
        model.learn([[1]], ["a"], key=key)
    assert [model.learn([[1]], ["a"], key=key)["duplicate"] for key in "dba"] == [True, True, False]


def test_eight_retrying_writers_on_two_processes_lose_and_double_nothing(model, service, replica):
    model.create(algorithm="os-elm", hidden_units=20, scale="none", ridge=0.1, warmup_rows=1)
    blocks = [noisy_curve(1 + seed % 7, seed) for seed in range(160)]

    def write(index):
        here, there = (model.on(p) for p in [service, replica][:: 1 if index % 3 else -1])
        reply = here.learn(*blocks[index // 2], key=f"block-{index // 2}")
        assert there.predict([[0, 0, 0, 0]])["version"] >= reply["version"]
        return reply

    with ThreadPoolExecutor(8) as pool:  # every block is sent twice, at about the same time
        replies = list(pool.map(write, range(2 * len(blocks))))

    fresh = [reply["version"] for reply in replies if not reply["duplicate"]]
    assert sorted(fresh) == list(range(1, len(blocks) + 1))
    assert [r["version"] for r in replies[::2]] == [r["version"] for r in replies[1::2]]
    X, y = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    summary = model.summary(arrays="W,beta")
    assert summary["rows_seen"] == len(y)
    H = 1 / (1 + np.exp(-np.column_stack([X, np.ones(len(X))]) @ summary["arrays"]["W"]))
    batch = np.linalg.solve(H.T @ H + 0.1 * np.eye(20), H.T @ y)
    np.testing.assert_allclose(np.ravel(summary["arrays"]["beta"]), batch, atol=1e-4)


def test_a_bad_block_among_waiting_ones_fails_alone(model):
    model.learn(*two_classes(20))

    def write(index):
        row = [0, 0, 0] if index % 4 == 0 else [index, 0, 0, 0]
        return model.post("/blocks", json={"X": [row], "y": [f"class {index % 5}"]}).status_code

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(write, range(48))) == [422, 200, 200, 200] * 12
    summary = model.summary()
    assert (summary["version"], summary["rows_seen"]) == (37, 56)


def test_labels_that_taught_nothing_are_remembered_too(model, replica):
    model.learn([[1]], ["a"])
    model.on(replica).learn([[2]], ["b"])
    body = {"ids": ["ghost"], "y": ["a"]}
    first = ok(model.post("/labels", json=body, key="k"))
    assert ok(model.post("/labels", json=body, key="k")) == {**first, "duplicate": True}
    assert model.on(replica).learn([[3]], ["b"])["version"] == 3
