"""A refused request says why, and changes nothing."""

import gzip
import json

import pytest

from tests.support.models import ModelRoutes, ok, refused, two_classes
from tests.support.processes import Service

JSON = {"Content-Type": "application/json"}
ROW = '{"X": [[1, 2, 3, 4]], "y": ["low"]}'


@pytest.fixture(scope="module")
def trained(service):
    model = ModelRoutes(service.http).create(hidden_units=16)
    model.learn(*two_classes(50))
    before = model.summary(arrays="W,beta,P")
    yield model
    assert model.summary(arrays="W,beta,P") == before


@pytest.mark.parametrize(
    ("body", "status", "row"),
    [
        ('{"X": [[1, 2, 3, 4], [1, 2]], "y": ["low", "low"]}', 422, 1),
        ('{"X": [[1, 2, 3]], "y": ["low"]}', 422, None),
        ('{"X": [[1, 2, 3, 4]], "y": ["low", "high"]}', 422, None),
        ('{"X": [], "y": []}', 422, None),
        ('{"X": [[1, 2, 3, 4]]}', 422, None),
        ('{"X": [[1, 2, 3, 4]], "y": [null]}', 422, 0),
        ('{"X": [1, 2, 3, 4], "y": ["low"]}', 422, None),
        ('{"X": [[1, 2, 3, 1e39]], "y": ["low"]}', 422, 0),
        ('{"X": [[1, 2, 3, "many"]], "y": ["low"]}', 422, 0),
        ('{"X": [[1, 2, 3, 4]], "y": ["low"], "weights": [-1]}', 422, 0),
        ('{"X": [[1, 2, 3, 4]], "y": ["low"], "weights": [1e30]}', 422, 0),
        ('{"X": [[1, 2, 3, 4]], "y": ["low"], "z": 1}', 422, None),
        ('{"X": [[1, 2, 3, NaN]], "y": ["low"]}', (400, 422), None),
        ('{"X": [[1, 2, 3, -Infinity]], "y": ["low"]}', (400, 422), None),
        ('{"X": [[1, 2, 3, 1e999]], "y": ["low"]}', (400, 422), None),
        ('{"X": [[1, 2, 3, 4]], "y": ["low"', 400, None),
    ],
)
def test_a_bad_block_is_refused(trained, body, status, row):
    response = trained.post("/blocks", content=body, headers=JSON)
    assert response.status_code in (status if isinstance(status, tuple) else [status])
    problem = refused(response, response.status_code)
    assert row is None or problem["row"] == row
    assert trained.summary()["version"] == 1


def test_a_bad_first_block_creates_no_model(model):
    refused(model.post("/blocks", json={"X": [[1], [2]], "y": [10, 200]}), 422)
    refused(model.get(), 404, "model_not_found")


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "text/plain", None])
@pytest.mark.parametrize("path", ["/blocks", "/predict", "/labels", "/rollback"])
def test_what_a_web_form_could_send_is_refused(trained, path, kind):
    response = trained.post(path, content=ROW, headers={"Content-Type": kind} if kind else {})
    assert "Content-Type: application/json" in refused(response, 415)["detail"]


@pytest.mark.parametrize(
    ("method", "path", "words"),
    [
        ("POST", "/blocks?taget=y", "Did you mean `target`?"),
        ("POST", "/blocks?task=ranking", "'classification' or 'regression'"),
        ("POST", "/blocks?target=a&target=b", "two values"),
        ("POST", "/predict?interval=1.5", "`interval`"),
        ("POST", "/predict?interval=nan", "`interval`"),
        ("POST", "/predict?interval=0.9", "`probabilities`"),
        ("GET", "?arrays=Q", "W|beta|P"),
        ("GET", "/history?x=1", "'x'"),
        ("DELETE", "?force=1", "'force'"),
    ],
)
def test_a_bad_query_is_refused(trained, method, path, words):
    body = '{"X": [[1, 2, 3, 4]]}' if "predict" in path else ROW
    response = trained.request(method, path, content=body, headers=JSON)
    assert words in refused(response, 422)["detail"]


@pytest.mark.parametrize("name", ["-a", "a%20b", "a%7Bb%7D", "a" * 65, "a%0A", "%C3%A9"])
def test_a_bad_name_is_refused(service, name):
    response = service.http.post(f"/models/{name}/blocks", content=ROW, headers=JSON)
    refused(response, 422, "invalid_name")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "", None),
        ("PATCH", "", {"half_life": 5}),
        ("DELETE", "", None),
        ("POST", "/predict", {"X": [[1]]}),
        ("POST", "/labels", {"ids": ["a"], "y": [1]}),
        ("GET", "/snapshot", None),
        ("GET", "/checkpoints", None),
        ("POST", "/checkpoints", None),
        ("POST", "/rollback", {"version": 1}),
        ("GET", "/history", None),
        ("GET", "/keys", None),
    ],
)
def test_an_unknown_model_is_not_found(model, redis_server, method, path, body):
    refused(model.request(method, path, json=body), 404, "model_not_found")
    assert redis_server.client.keys(f"*{model.name}*") == []


def test_a_wrong_route_or_method_is_a_problem_too(service):
    refused(service.http.get("/nothing"), 404, "not_found")
    refused(service.http.get("/static/nothing.js"), 404, "not_found")
    response = service.http.post("/model")
    refused(response, 405)
    assert response.headers["allow"] == "DELETE, GET, PATCH, PUT"


def test_gzip_is_read_and_broken_gzip_refused(model):
    packed, headers = gzip.compress(ROW.encode()), {**JSON, "Content-Encoding": "gzip"}
    refused(model.post("/blocks", content=packed[:-5], headers=headers), 400, "invalid_gzip")
    refused(model.post("/blocks", content=packed, headers={"Content-Encoding": "br"}), 415)
    assert ok(model.post("/blocks", content=packed, headers=headers))["rows_seen"] == 1


def test_each_limit_names_its_setting(started, tmp_path, redis_server):
    limits = {"max_body_bytes": 2_000, "max_snapshot_bytes": 3_000, "max_models": 1, "max_rows": 5}
    small = started(Service(tmp_path, redis_url=redis_server.url, prefix="limits", **limits))
    model = ModelRoutes(small.http)
    padded = (ROW + " " * 2_000).encode()
    for content, headers in (
        (padded, JSON),
        (iter([padded[:1_000], padded[1_000:]]), JSON),
        (gzip.compress(padded), {**JSON, "Content-Encoding": "gzip"}),
    ):
        problem = refused(model.post("/blocks", content=content, headers=headers), 413)
        assert "ELMSTREAM_MAX_BODY_BYTES" in problem["detail"]
    problem = refused(model.put("/snapshot", content=bytes(3_001)), 413)
    assert "ELMSTREAM_MAX_SNAPSHOT_BYTES" in problem["detail"]
    six = json.dumps({"X": [[1]] * 6, "y": ["a"] * 6})
    problem = refused(model.post("/blocks", content=six, headers=JSON), 413)
    assert "ELMSTREAM_MAX_ROWS" in problem["detail"]

    model.create()
    other = ModelRoutes(small.http)
    assert "ELMSTREAM_MAX_MODELS" in refused(other.put(json={}), 422)["detail"]
    model.request("DELETE")
    other.create()
