"""Cluster, Sentinel, TLS, logins and replicas. tests/faults has their failures under traffic."""

import asyncio
import shutil
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from redis.crc import key_slot

from elmstream.errors import InvalidInput, Unavailable
from elmstream.settings import Settings
from elmstream.store import connection
from elmstream.store.health import check_redis
from elmstream.tables.formats.body import from_python
from elmstream.tables.schema.schema import Roles
from elmstream.usecases.commits.jobs import IdempotencyKey, NewBlock
from elmstream.usecases.service import Models
from tests.faults.deployments import Cluster, Sentinel, Watched, cluster, replication, until
from tests.faults.proxy import Proxy
from tests.store.commits import advance
from tests.support.models import ModelRoutes, ok, two_classes
from tests.support.processes import RedisServer, Service, free_port, wait_for

pytestmark = pytest.mark.anyio

GUIDE = (Path(__file__).parents[2] / "docs" / "guarantees.md").read_text()
ACL = GUIDE.partition("ACL SETUSER elm on >PASSWORD")[2].partition("\n")[0].split()


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """Redis's options for a certificate from a plain CA. Clients must show one too."""
    if not shutil.which("openssl"):
        pytest.skip("openssl, which makes the certificates, is not installed")
    folder = tmp_path_factory.mktemp("tls")
    for options in (
        "-keyout ca-key.pem -out ca.pem -subj /CN=ca",
        "-keyout key.pem -out cert.pem -subj /CN=test -CA ca.pem -CAkey ca-key.pem "
        "-addext subjectAltName=IP:127.0.0.1",
    ):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 {options}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    cert, key = folder / "cert.pem", folder / "key.pem"
    return {"tls_cert_file": cert, "tls_key_file": key, "tls_ca_cert_file": folder / "ca.pem"}


def trusting(tls):
    cert, key = tls["tls_cert_file"], tls["tls_key_file"]
    return f"?ssl_ca_certs={tls['tls_ca_cert_file']}&ssl_certfile={cert}&ssl_keyfile={key}"


def use_every_route(model):
    model.create(algorithm="os-elm", hidden_units=8)
    X, y = two_classes(30)
    model.learn(X, y, key="first")
    assert model.learn(X, y, key="first")["duplicate"]
    model.learn(X[:2], y[:2])
    ok(model.post("/predict", json={"X": X[:2].tolist(), "ids": ["a", "b"]}))
    assert ok(model.post("/labels", json={"ids": ["a"], "y": ["low"]}))["rows_seen"] == 33
    assert len(ok(model.get("/history"))["points"]) == 3
    ok(model.put("/snapshot", content=model.get("/snapshot").content))
    assert ok(model.post("/rollback", json={"version": 1}))["rows_seen"] == 30
    assert model.summary()["labels"]["pending"] == 1


async def warning_codes(store):
    return [warning.code for warning in await check_redis(store.redis)]


async def refusal(store):
    with pytest.raises(Unavailable) as caught:
        await check_redis(store.redis)
    return caught.value.detail


async def test_a_cluster_spreads_models_over_its_shards(started, tmp_path, open_store):
    shards = started(Cluster(tmp_path, shards=2, replicas=0, requirepass="pw"))
    for node in shards.nodes:
        node.client.execute_command("ACL", "SETUSER", "elm", "on", ">own", *ACL)
    url = shards.nodes[0].url.replace("//", "//elm:own@")
    service = started(Service(tmp_path, redis_url=url, redis_mode="cluster"))
    assert ok(service.http.get("/health/ready"))["warnings"] == []
    names = ["a", "b"]
    assert {key_slot(name.encode()) * 2 // 16_384 for name in names} == {0, 1}
    for name in names:
        use_every_route(ModelRoutes(service.http, name))
        assert shards.primary_of(name).client.exists(f"elmstream:{{{name}}}:head")
    assert [found["model"] for found in ok(service.http.get("/models"))["models"]] == names

    with pytest.raises(Unavailable, match="ELMSTREAM_REDIS_MODE is cluster"):
        await open_store(redis_url=url, prefix="elmstream").model("a").head()
    # As after a failover of the shard that holds the list of names.
    shards.primary_of("elmstream:models").client.zrem("elmstream:models", "a")
    ok(service.http.post("/models/a/checkpoints"))
    assert [found["model"] for found in ok(service.http.get("/models"))["models"]] == names

    for name in names:
        assert service.http.delete(f"/models/{name}").status_code == 204
    assert all(shards.keys().values())


async def test_a_user_confined_to_the_prefix_works_over_tls(started, tmp_path, tls, open_store):
    port = free_port()
    risky = {"appendonly": "no", "appendfsync": "everysec", "maxmemory_policy": "allkeys-lru"}
    server = started(RedisServer(tmp_path, tls_port=port, requirepass="admin", **tls, **risky))
    server.client.execute_command("ACL", "SETUSER", "elm", "on", ">p@ss/word", *ACL)
    url = f"rediss://elm:p%40ss%2Fword@127.0.0.1:{port}/3{trusting(tls)}"
    service = started(Service(tmp_path, redis_url=url))
    use_every_route(ModelRoutes(service.http))
    assert server.client.acl_log() == []
    assert list(server.client.info("keyspace")) == ["db3"]

    codes = ["redis_may_evict", "redis_not_persistent", "redis_syncs_late"]
    assert [found["code"] for found in ok(service.http.get("/health/ready"))["warnings"]] == codes
    wait_for(lambda: [line.get("code") for line in service.log() if line.get("code")] == codes)
    assert "word" not in service.output.read_text()

    assert "login" in await refusal(open_store(redis_url=url.replace("word", "wrong")))
    assert "ssl_ca_certs" in await refusal(open_store(redis_url=url.partition("?")[0]))
    server.client.execute_command("ACL", "SETUSER", "elm", "-config")
    assert await warning_codes(open_store(redis_url=url, prefix="elmstream")) == codes[:2]
    server.client.execute_command("ACL", "SETUSER", "elm", "-info")
    assert await warning_codes(open_store(redis_url=url, prefix="elmstream")) == ["redis_unchecked"]


async def test_a_plain_ca_is_trusted_as_before_python_3_13(
    started, tmp_path, tls, open_store, monkeypatch
):
    def strict_context(make=ssl.create_default_context):
        context = make()
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from 3.13 on
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    port = free_port()
    started(RedisServer(tmp_path, tls_port=port, **tls))
    url = f"rediss://127.0.0.1:{port}{trusting(tls)}"
    assert await warning_codes(open_store(redis_url=url)) == []
    other_name = open_store(redis_url=url.replace("127.0.0.1", "localhost"))
    assert "Hostname mismatch" in await refusal(other_name)


@pytest.fixture
def node(started, tmp_path):
    """A Cluster of one."""
    options = {"cluster_enabled": "yes", "cluster_port": free_port()}
    node = started(RedisServer(tmp_path, cluster_announce_ip="127.0.0.1", **options))
    cluster(node, "ADDSLOTSRANGE", 0, 16_383)
    until(lambda: b"cluster_state:ok" in cluster(node, "INFO"))
    return node


async def test_a_cluster_outlives_the_node_in_its_url(node, open_store):
    with Proxy(node.port) as seed:
        store = open_store(redis_url=seed.url, redis_mode="cluster")
        await check_redis(store.redis)
    node.client.client_kill_filter(_type="normal")
    await store.redis._client.reconnect()  # asks for the topology, as after a failover
    assert await check_redis(store.redis) == []


async def test_a_cluster_is_found_again_after_all_its_nodes_move(node, open_store):
    # The URL stays, as a DNS name does. The address that the node announces is a proxy's.
    store = open_store(redis_url=node.url, redis_mode="cluster")
    for _ in ("the first address", "the second"):
        with Proxy(node.port) as address:
            node.client.config_set("cluster-announce-port", address.url.rpartition(":")[2])
            async with asyncio.timeout(20):
                while not address.sent["health/access"]:
                    with suppress(Unavailable):
                        await check_redis(store.redis)
                    await asyncio.sleep(0.05)
        node.client.client_kill_filter(_type="normal")


async def test_a_cluster_works_over_tls(started, tmp_path, tls, open_store):
    port = free_port()
    options = {"cluster_enabled": "yes", "cluster_port": free_port(), "tls_cluster": "yes"}
    node = started(
        RedisServer(tmp_path, tls_port=port, cluster_announce_ip="127.0.0.1", **options, **tls)
    )
    cluster(node, "ADDSLOTSRANGE", 0, 16_383)
    until(lambda: b"cluster_state:ok" in cluster(node, "INFO"))
    store = open_store(redis_url=f"rediss://127.0.0.1:{port}{trusting(tls)}", redis_mode="cluster")
    assert await advance(store.model("m")) == await store.model("m").head()


async def test_sentinel_works_over_tls_with_two_passwords(started, tmp_path, tls, open_store):
    port, sentinel_port = free_port(), free_port()
    started(RedisServer(tmp_path, tls_port=port, requirepass="data", **tls))
    lines = [f"{name.replace('_', '-')} {value}" for name, value in tls.items()]
    lines += [f"tls-port {sentinel_port}", "tls-replication yes"]
    lines += [f"sentinel monitor elm 127.0.0.1 {port} 1", "sentinel auth-pass elm data"]
    ended = started(Sentinel(tmp_path))
    sentinel = started(Sentinel(tmp_path, *lines, password="watch"))
    ended.kill()
    hosts = f"127.0.0.1:{ended.port},127.0.0.1:{sentinel_port}"
    settings = {
        "redis_url": f"rediss://:data@{hosts}/2{trusting(tls)}",
        "redis_mode": "sentinel",
        "sentinel_master": "elm",
        "sentinel_password": "watch",
    }
    store = open_store(**settings)
    assert await advance(store.model("m")) == await store.model("m").head()
    assert await warning_codes(store) == []
    for mistake in ({"sentinel_master": "other"}, {"sentinel_password": "wrong"}):
        assert "ELMSTREAM_SENTINEL_MASTER" in await refusal(open_store(**settings | mistake))
    alone = open_store(redis_url=f"redis://:watch@127.0.0.1:{sentinel.port}")
    assert "Set ELMSTREAM_REDIS_MODE to sentinel" in await refusal(alone)


async def test_a_replaced_primary_is_left_though_it_still_answers(started, tmp_path, open_store):
    watched = started(Watched(tmp_path, sentinels=1))
    old, new = watched.nodes
    store = open_store(**watched.settings)
    assert await warning_codes(store) == ["redis_failover_may_lose"]
    # Sentinel demotes the old primary only after four of these periods.
    watched.sentinels[0].ask("DEBUG", "PUBLISH-PERIOD", 600_000)
    watched.switch(old)
    async with asyncio.timeout(60):
        while (await store.redis.command("INFO", "server"))["tcp_port"] != new.port:
            await asyncio.sleep(0.05)
    assert replication(old)["role"] == "master"


@pytest.mark.parametrize("mode", ["single", "sentinel"])
async def test_dropping_idle_connections_fails_no_command(started, tmp_path, open_store, mode):
    server = started(RedisServer(tmp_path))
    if mode == "sentinel":
        server = started(Sentinel(tmp_path, f"sentinel monitor mymaster 127.0.0.1 {server.port} 1"))
    redis = open_store(redis_url=f"redis://127.0.0.1:{server.port}", redis_mode=mode).redis

    async def after(turns, call):
        for _ in range(turns):
            await asyncio.sleep(0)
        return await call

    for lead in range(-4, 5):
        await redis.command("PING")
        calls = after(lead, redis.command("ECHO", "here")), after(-lead, redis.reconnect())
        assert await asyncio.gather(*calls) == [b"here", None]


async def test_waiting_for_only_some_replicas_is_warned_of(started, tmp_path, open_store):
    primary, *replicas = (started(RedisServer(tmp_path)) for _ in range(3))
    for replica in replicas:
        replica.client.replicaof("127.0.0.1", primary.port)
    until(lambda: replication(primary)["connected_slaves"] == 2)
    some, every = (open_store(redis_url=primary.url, wait_replicas=n) for n in (1, 2))
    assert await warning_codes(some) == ["redis_failover_may_lose"]
    assert await warning_codes(every) == []


async def test_a_connection_to_a_demoted_primary_is_dropped(started, tmp_path, open_store):
    primary, demoted = started(RedisServer(tmp_path)), started(RedisServer(tmp_path))
    store = open_store(redis_url=demoted.url)
    first = await store.redis.command("CLIENT ID")
    demoted.client.replicaof("127.0.0.1", primary.port)
    with pytest.raises(Unavailable, match="read-only"):
        await advance(store.model("m"))
    assert await store.redis.command("CLIENT ID") != first
    assert "connect to its primary" in await refusal(store)


async def test_nothing_is_acknowledged_until_a_replica_has_it(started, tmp_path, monkeypatch):
    primary = started(RedisServer(tmp_path, repl_diskless_sync_delay=0))
    replica = started(RedisServer(tmp_path))
    models = Models(Settings(redis_url=primary.url, wait_replicas=1), lambda *_: None)
    config = {"algorithm": "os-elm", "hidden_units": 8}

    def learn():
        block = NewBlock(
            Roles(), from_python(*two_classes(5)), idempotency_key=IdempotencyKey("key", "digest")
        )
        return models.learn("m", block)

    def follow():
        replica.client.replicaof("127.0.0.1", primary.port)
        until(lambda: replication(primary).get("slave0", {}).get("state") == "online")

    try:
        follow()
        for name in ("m", "gone"):
            await models.configure(name, config)
        replica.client.replicaof("no", "one")
        until(lambda: not replication(primary)["connected_slaves"])
        assert [warning.code for warning in await models.check()] == ["redis_lacks_replicas"]
        with monkeypatch.context() as patch:
            patch.setattr(connection, "WAIT_MILLISECONDS", 20)
            changed = {**config, "seed": 1}
            for write in (lambda: models.configure("m", changed), learn):
                for _ in ("the write", "its repeat, which finds it done"):
                    await models._store.redis.reconnect()  # WAIT knows only its own connection
                    with pytest.raises(Unavailable, match="0 of 1 Redis replicas"):
                        await write()
            for _ in range(2):
                await models._store.redis.reconnect()
                with pytest.raises(Unavailable, match="0 of 1 Redis replicas"):
                    await models.delete("gone")
        assert (await models.summary("m", ["beta"]))["version"] == 1
        follow()
        assert (await learn())["duplicate"]
        assert replica.client.hexists("elmstream:{m}:receipts", "key")
    finally:
        await models.close()


async def test_a_running_service_carries_on_from_a_restored_dump(started, tmp_path):
    server = started(RedisServer(tmp_path, appendonly="no"))
    models = Models(Settings(redis_url=server.url), lambda *_: None)

    async def learn(number):
        body = from_python(*two_classes(5, number))
        reply = await models.learn(
            "m", NewBlock(Roles(), body, idempotency_key=IdempotencyKey(str(number), ""))
        )
        return reply["version"], reply["duplicate"]

    try:
        await models.configure("m", {"algorithm": "os-elm", "hidden_units": 8})
        await learn(1)
        server.client.save()
        shutil.copy(server.folder / "dump.rdb", tmp_path / "backup.rdb")
        await learn(2)
        before = await models.summary("m", ["beta"])
        assert (await models.summary("m"))["version"] == 2
        server.kill()
        shutil.copy(tmp_path / "backup.rdb", server.folder / "dump.rdb")
        await asyncio.to_thread(server.start)
        assert (await models.summary("m"))["version"] == 1
        assert [await learn(1), await learn(2)] == [(1, True), (2, False)]
        after = await models.summary("m", ["beta"])
        assert after["arrays"]["beta"] == pytest.approx(before["arrays"]["beta"])
    finally:
        await models.close()


async def test_a_nearly_full_redis_and_a_wrong_mode_are_named(started, tmp_path, open_store):
    server = started(RedisServer(tmp_path, maxmemory="1gb"))
    store = open_store(redis_url=f"{server.url}?decode_responses=true")
    assert await advance(store.model("m"), checkpoint=b"\xff") == await store.model("m").head()
    assert await warning_codes(store) == []
    server.client.config_set("maxmemory", 1_000)
    assert await warning_codes(store) == ["redis_nearly_full"]
    assert "not a Cluster" in await refusal(open_store(redis_url=server.url, redis_mode="cluster"))


@pytest.mark.parametrize(
    ("url", "mode"),
    [
        (":secret@127.0.0.1:6379", "single"),
        ("http://:secret@127.0.0.1", "single"),
        ("redis://:secret/@127.0.0.1", "single"),
        ("redis://:secret@127.0.0.1:1,127.0.0.1:2", "single"),
        ("redis://:secret@127.0.0.1?colour=red", "single"),
        ("redis://:secret@127.0.0.1/1", "cluster"),
        ("redis://:secret@127.0.0.1:1,", "sentinel"),
    ],
)
async def test_a_malformed_url_is_refused_without_showing_it(open_store, url, mode):
    with pytest.raises(InvalidInput, match="must look like") as caught:
        open_store(redis_url=url, redis_mode=mode)
    assert "secret" not in caught.value.detail
    assert caught.value.__suppress_context__
