"""Requests that are too large, too slow or too many."""

import asyncio
import gc
import gzip
import http.client
import json
import select
import socket
import weakref
from contextlib import closing, suppress

import pytest

from elmstream.api import app  # noqa: F401  (importing it declares the routes)
from elmstream.api.http.access import Authenticator
from elmstream.api.http.bodies import BodyBudget, has_more_values
from elmstream.api.http.middleware import RequestMiddleware
from elmstream.api.http.routing import ROUTES
from elmstream.api.metrics import Metrics
from elmstream.errors import Busy
from elmstream.settings import Settings
from tests.support.models import ModelRoutes, ok, refused, two_classes
from tests.support.processes import Service

JSON = {"Content-Type": "application/json"}
X, Y = two_classes(1_000)  # about 40 kB


@pytest.fixture(scope="module")
def strict(tmp_path_factory, redis_server):
    settings = {
        "redis_url": redis_server.url,
        "fitters": 0,
        "body_timeout_seconds": 1.5,
        "max_waiting_bytes": 50_000,
        "max_body_bytes": 1_000_000,
        "max_config_bytes": 1_000,
    }
    with Service(tmp_path_factory.mktemp("strict"), **settings) as service:
        yield service


@pytest.fixture
def upload(strict, started):
    """Starts a request, and sends only the first bytes of its body."""

    def start(method, path, declared, sent):
        connection = started(closing(http.client.HTTPConnection("127.0.0.1", strict.port, 30)))
        connection.request(method, path, b" " * sent, {**JSON, "Content-Length": declared})
        return connection

    return start


def answer(connection):
    response = connection.getresponse()
    return response.status, json.load(response)["code"]


@pytest.mark.parametrize("sent", [1, 900_000])
def test_a_stalled_upload_holds_up_no_one_and_times_out(strict, upload, sent):
    model = ModelRoutes(strict.http).create(algorithm="os-elm", hidden_units=4)
    stalled = upload("PUT", f"{model.path}/snapshot", 600_000_000, sent)
    ok(strict.http.get("/health/ready"))
    assert model.learn(X, Y)["rows"] == 1_000
    assert answer(stalled) == (408, "body_timeout")
    assert stalled.sock is None  # the service said that it closes the connection


def test_a_trickle_times_out_and_a_slow_steady_upload_does_not(upload):
    # The steady one begins first, so it has outlasted the timeout once the trickle is answered.
    left, step = 1_000_000, 20_000
    steady = upload("POST", "/predict", left, 0)
    trickle = upload("POST", "/blocks", 1_000, 1)
    while not select.select([trickle.sock], [], [], 0.2)[0]:
        assert left > step, "the trickle was never cut off"
        steady.send(b" " * step)
        left -= step
        with suppress(ConnectionError):
            trickle.send(b" ")
    assert answer(trickle) == (408, "body_timeout")
    steady.send(b" " * left)
    assert answer(steady) == (400, "empty_body")


def test_bodies_in_memory_are_bounded_and_given_back(strict, upload):
    model = ModelRoutes(strict.http).create(algorithm="os-elm", hidden_units=4)
    uploads = [upload("POST", f"{model.path}/blocks", 900_000, size) for size in (90_000, 70_000)]
    assert sorted(map(answer, uploads)) == [(408, "body_timeout"), (429, "too_much_waiting")]
    assert model.learn(X, Y)["rows"] == 1_000


def test_the_budget_bounds_each_queue_and_all_of_them_but_for_the_largest_body():
    budget = BodyBudget(100)
    budget.reserve("largest", "a", 10_000)
    for queue in "abcd":
        budget.reserve(queue, queue, 100)
    for queue in "ae":
        with pytest.raises(Busy):
            budget.reserve("one more", queue, 1)
        budget.release("one more")
    budget.reserve("largest", "a", 20_000)
    budget.release("a")
    budget.reserve("one more", "a", 100)


@pytest.mark.parametrize(
    "route", [route for route, _ in ROUTES if route.body], ids=lambda r: f"{r.method} {r.path}"
)
def test_every_route_refuses_a_declared_excess_before_it_arrives(upload, route):
    response = upload(route.method, route.path.format(name="m"), 2**31, 0).getresponse()
    assert response.status == 413


@pytest.mark.parametrize(
    ("method", "path", "size", "setting"),
    [
        ("POST", "/blocks", 1_000_001, "MAX_BODY_BYTES"),
        ("PUT", "", 1_001, "MAX_CONFIG_BYTES"),
        ("PATCH", "", 1_001, "MAX_CONFIG_BYTES"),
        ("POST", "/checkpoints", 1_001, "MAX_CONFIG_BYTES"),
        ("POST", "/rollback", 1_001, "MAX_CONFIG_BYTES"),
    ],
)
def test_an_undeclared_excess_is_refused_too(strict, method, path, size, setting):
    model, body = ModelRoutes(strict.http), b" " * size
    chunked = model.request(method, path, headers=JSON, content=iter([body]))
    zipped = {**JSON, "Content-Encoding": "gzip"}
    compressed = model.request(method, path, headers=zipped, content=gzip.compress(body))
    for response in (chunked, compressed):
        assert setting in refused(response, 413, "body_too_large")["detail"]


def test_a_config_of_too_many_values_is_refused_before_it_is_validated(model):
    refused(model.put(json={"classes": [[]] * 60_000}), 413, "body_too_large")
    columns = {f"a, b, c, d, e, f, {i}": "number" for i in range(9_000)}
    ok(model.put(json={"columns": columns}), 201)


@pytest.mark.parametrize("values", [[1, None, []], ["a,b", '",",', ","], ["\\", ",", '\\",']])
def test_values_are_counted_whatever_their_text_holds(values):
    text = json.dumps(values).encode()
    assert (has_more_values(text, 2), has_more_values(text, 3)) == (True, False)


def test_refused_bodies_do_not_stay_in_memory():
    class Body:
        pass

    async def refuse(scope, receive, send):
        body = Body()
        held.append(weakref.ref(body))
        raise Busy("too_much_waiting", "Send it again.")

    async def send(message):
        pass

    held, scope = [], {"type": "http", "method": "POST", "path": "/blocks", "headers": []}
    middleware = RequestMiddleware(refuse, Authenticator(Settings()), Metrics())
    gc.disable()
    try:
        asyncio.run(middleware(scope, None, send))
        assert held[0]() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("start", [b"GET /model?", b"GET /model HTTP/1.1\r\nCookie: "])
def test_an_endless_url_or_header_is_cut_off(strict, start):
    with socket.create_connection(("127.0.0.1", strict.port), 30) as connection:
        connection.sendall(start)
        with pytest.raises(ConnectionError):
            for _ in range(64):
                connection.sendall(b"a" * 2**20)
    ok(strict.http.get("/health/live"))
