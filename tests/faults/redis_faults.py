"""Faults in Redis itself. Each returns whether it landed."""

import itertools
import time
from contextlib import suppress

import redis
from redis.crc import key_slot

from tests.faults.deployments import CALM_MILLISECONDS, cluster, replication, until
from tests.faults.replica_faults import MOMENTS, caught, stopped
from tests.support.processes import wait_for

HURRIED_MILLISECONDS = 1_000


def kill_redis(deployment, stream, victim, rng):
    [node] = deployment.nodes
    with caught(stream, victim, rng.choice(list(MOMENTS))) as trap:
        if trap:
            node.kill()
    if trap:
        time.sleep(rng.uniform(0, 0.3))
        node.start()
    return bool(trap)


def fill_redis(deployment, stream, victim, rng):
    """Ballast takes the last of the memory, until blocks are refused. Predictions must go on."""
    client = deployment.nodes[0].client
    refused, numbers = stream.counts["redis_full"], itertools.count()

    def top_up():
        with suppress(redis.OutOfMemoryError):
            while True:
                client.hset("ballast", next(numbers), bytes(8_000))
        return stream.counts["redis_full"] >= refused + 3

    client.config_set("maxmemory", client.info("memory")["used_memory"] + 500_000)
    try:
        stream.wait_for(top_up)
        reads = stream.counts["reads"]
        stream.wait_for(lambda: top_up() and stream.counts["reads"] >= reads + 6)
    finally:
        client.config_set("maxmemory", 0)
        client.delete("ballast")
    return True


def kill_primary(deployment, stream, victim, rng):
    """One replica is cut off first, so the primary dies with commits that this replica lacks."""
    primary = deployment.primary_of(stream.name)
    replicas = deployment.replicas_of(primary)
    behind = rng.choice(replicas)
    deployment.hurry(HURRIED_MILLISECONDS)
    with stopped(behind):
        _cut_off(primary, behind)
        head = f"elmstream:{{{stream.name}}}:head"
        token = primary.client.hget(head, "token")
        stream.wait_for(lambda: primary.client.hget(head, "token") != token)
        time.sleep(rng.uniform(0.1, 0.4))
        primary.kill()
    try:
        until(lambda: deployment.has_replaced(primary, replicas))
    finally:
        primary.start()
    return _settle(deployment)


def freeze_primary(deployment, stream, victim, rng):
    """It wakes after it was replaced, still thinking that it is the primary."""
    primary = deployment.primary_of(stream.name)
    replicas = deployment.replicas_of(primary)
    deployment.hurry(HURRIED_MILLISECONDS)
    with stopped(primary):
        until(lambda: deployment.has_replaced(primary, replicas))
    return _settle(deployment)


def switch_primary(deployment, stream, victim, rng):
    """The failover that an operator asks for, with every node alive."""
    primary = deployment.primary_of(stream.name)
    deployment.switch(primary)
    with suppress(TimeoutError):  # Redis gives up on one that takes too long
        wait_for(lambda: replication(primary)["role"] == "slave", 20, (redis.RedisError,))
    return _settle(deployment) and primary not in deployment.primaries()


def move_slot(deployment, stream, victim, rng):
    """Key by key, as `redis-cli --cluster reshard` does, but slowly."""
    slot, source = key_slot(stream.name.encode()), deployment.primary_of(stream.name)
    others = [node for node in deployment.primaries() if node is not source]
    target = rng.choice(others)
    cluster(target, "SETSLOT", slot, "IMPORTING", cluster(source, "MYID"))
    cluster(source, "SETSLOT", slot, "MIGRATING", cluster(target, "MYID"))
    moved = 0
    while keys := cluster(source, "GETKEYSINSLOT", slot, 100):
        source.client.migrate("127.0.0.1", target.port, [rng.choice(keys)], 0, 60_000)
        moved += 1
        time.sleep(rng.uniform(0, 0.1))
    for node in (target, source, *others):
        cluster(node, "SETSLOT", slot, "NODE", cluster(target, "MYID"))
    return _settle(deployment) and moved > 0


def _cut_off(primary, replica):
    # The replica is stopped, so only the order of the primary's two lists tells which link it is.
    info = replication(primary)
    ports = [info[f"slave{index}"]["port"] for index in range(info["connected_slaves"])]
    links = primary.client.client_list("replica")
    primary.client.client_kill_filter(_id=links[ports.index(replica.port)]["id"])


def _settle(deployment):
    until(deployment.is_settled)
    deployment.hurry(CALM_MILLISECONDS)
    return until(deployment.is_settled)


FAULTS = {
    "kill -9 Redis": kill_redis,
    "fill Redis": fill_redis,
    "kill -9 the primary": kill_primary,
    "SIGSTOP the primary": freeze_primary,
    "planned failover": switch_primary,
    "move the slot": move_slot,
}
