"""What an operator sees and does: metrics, logs, overload, outages, restarts."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.models import ModelRoutes, ok, refused, two_classes
from tests.support.processes import RedisServer, Service, wait_for

PROBE, _ = two_classes(20, seed=99)


def scrape(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_add_up_over_workers(started, tmp_path, redis_server):
    service = started(Service(tmp_path, redis_url=redis_server.url, prefix="metrics", workers=2))
    with service.connect(limits=httpx.Limits(max_keepalive_connections=0)) as http:
        model = ModelRoutes(http, "churn").create(hidden_units=8)
        blocks = 0

        def learned_on_both_workers():
            nonlocal blocks
            with ThreadPoolExecutor(4) as pool:
                blocks += len(list(pool.map(lambda s: model.learn(*two_classes(10, s)), range(4))))
            lines = [line for line in service.log() if line.get("route", "").endswith("/blocks")]
            return len(lines) == blocks and len({line["pid"] for line in lines}) == 2

        wait_for(learned_on_both_workers)
        accuracy = model.summary()["quality"]["recent"]["accuracy"]
        route = ("POST", "/models/{name}/blocks")
        for _ in range(4):
            metrics = scrape(http)
            assert metrics["elmstream_requests_total", *route, "200"] == blocks
            assert metrics["elmstream_request_seconds_count", *route] == blocks
            assert metrics["elmstream_rows_learned_total",] == 10 * blocks
            assert metrics["elmstream_refit_seconds_count",] >= 1
            assert metrics["elmstream_model_version", "churn"] == blocks
            assert metrics["elmstream_model_recent_quality", "accuracy", "churn"] == accuracy


def test_each_request_is_logged_under_its_id(service, model):
    given = model.get(headers={"X-Request-ID": "trace-1"})
    made = model.get(headers={"X-Request-ID": 'no "quotes"'})
    assert given.headers["x-request-id"] == "trace-1"
    for response in (given, made):
        wanted = response.headers["x-request-id"]
        [line] = wait_for(lambda id=wanted: [x for x in service.log() if x.get("request_id") == id])
        assert (line["route"], line["model"]) == ("/models/{name}", model.name)
        assert (line["status"], line["code"]) == (404, "model_not_found")


def test_a_full_queue_gets_429_and_holds_up_nothing_else(started, tmp_path, redis_server):
    service = started(Service(tmp_path, redis_url=redis_server.url, max_waiting_blocks=2))
    busy, other = ModelRoutes(service.http), ModelRoutes(service.http)
    busy.learn(*two_classes(20))
    lease = f"elmstream:{{{busy.name}}}:lease"
    redis_server.client.set(lease, "a replica in a long refit")

    def send():
        return busy.post("/blocks", json={"X": [[0, 0, 0, 0]], "y": ["low"]})

    with ThreadPoolExecutor(8) as pool:
        sent = [pool.submit(send) for _ in range(8)]
        turned_away = wait_for(lambda: [one.result() for one in sent if one.done()])[0]
        refused(turned_away, 429, "model_busy")
        assert turned_away.headers["retry-after"] == "1"
        assert busy.predict(PROBE)["version"] == 1
        assert other.learn(*two_classes(20))["version"] == 1
        redis_server.client.delete(lease)
    statuses = [one.result().status_code for one in sent]
    assert set(statuses) == {200, 429}
    assert busy.summary()["rows_seen"] == 20 + statuses.count(200)


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fragile")
    with RedisServer(folder) as redis, Service(folder, redis_url=redis.url) as service:
        yield redis, service


@pytest.mark.parametrize("trouble", ["down", "frozen", "full"])
def test_a_write_gets_503_while_redis_cannot_take_it_and_then_recovers(fragile, trouble):
    redis, service = fragile
    model = ModelRoutes(service.http)
    model.learn(*two_classes(50))
    before = model.predict(PROBE)
    begin, end = {
        "down": (redis.kill, redis.start),
        "frozen": (lambda: redis.signal(signal.SIGSTOP), lambda: redis.signal(signal.SIGCONT)),
        "full": (
            lambda: redis.client.config_set("maxmemory", 1),
            lambda: redis.client.config_set("maxmemory", 0),
        ),
    }[trouble]
    block = {"X": [[1, 1, 0, 0]], "y": ["high"]}
    begin()
    response = model.post("/blocks", json=block, key="k")
    if trouble == "full":
        assert model.predict(PROBE) == before
    elif trouble == "down":
        refused(service.http.get("/health/ready"), 503)
        assert scrape(service.http)["elmstream_redis_up",] == 0
    assert ok(service.http.get("/health/live")) == {"status": "live"}
    end()
    refused(response, 503, "redis_full" if trouble == "full" else "redis_unavailable")
    assert response.headers["retry-after"] == "1"
    wait_for(lambda: model.post("/blocks", json=block, key="k").is_success)
    assert model.summary()["rows_seen"] == 51
    assert ok(service.http.get("/health/ready")) == {"status": "ready", "warnings": []}


def test_killing_the_service_and_its_own_redis_loses_nothing(started, tmp_path):
    service = started(Service(tmp_path))
    model = ModelRoutes(service.http)
    for seed, rows in enumerate([200, 1, 30]):
        last = model.learn(*two_classes(rows, seed), key=str(seed))
    before = model.predict(PROBE), model.summary(arrays="W,beta,P")
    service.kill()
    service.start()
    assert (model.predict(PROBE), model.summary(arrays="W,beta,P")) == before
    assert model.learn(*two_classes(30, 2), key="2") == {**last, "duplicate": True}


def test_a_block_in_flight_is_finished_before_the_service_stops(
    started, tmp_path, redis_server, model
):
    leaving = started(Service(tmp_path, redis_url=redis_server.url))
    model.learn(*two_classes(20))
    lease = f"elmstream:{{{model.name}}}:lease"
    redis_server.client.set(lease, "a replica in a long refit")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(model.on(leaving).learn, *two_classes(5, seed=1))
        wait_for(lambda: redis_server.client.exists(f"{lease}-next"))
        os.kill(leaving.child.pid, signal.SIGTERM)
        wait_for(lambda: any("Shutting down" in line["message"] for line in leaving.log()))
        redis_server.client.delete(lease)
        assert waiting.result()["rows_seen"] == 25
    assert leaving.child.wait(30) == 0


@pytest.mark.parametrize("path", ["/", "/health/live", "/health/ready"])
def test_a_probe_may_send_head(service, path):
    assert service.http.head(path).status_code == 200
