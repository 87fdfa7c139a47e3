"""Whether Redis answers, and whether it is set up to keep what it is given."""

from collections.abc import Iterator
from typing import Any

from elmstream.errors import Notice, Unavailable
from elmstream.store.connection import Connection


async def check_redis(redis: Connection) -> list[Notice]:
    """Raise `Unavailable` if Redis can't serve; else return what puts blocks at risk."""
    infos = await redis.on_each_primary("INFO")
    if not infos:
        detail = "Redis refuses INFO, so its eviction and persistence are unchecked. Allow it."
        return [Notice("redis_unchecked", detail)]
    warnings: list[Notice] = []
    for info in infos:
        if info.get("role") == "slave":
            await redis.reconnect()
        _require_service(info)
        warnings += _risks(info, redis.wait_replicas)
    syncs = await redis.on_each_primary("CONFIG GET", "appendfsync")
    if any(reply.get("appendfsync", "always") != "always" for reply in syncs):
        detail = "A power cut can lose the latest blocks. Set Redis's appendfsync to always."
        warnings.append(Notice("redis_syncs_late", detail))
    return list(dict.fromkeys(warnings))


def _require_service(info: dict[str, Any]) -> None:
    version = str(info.get("redis_version", "7"))
    if int(version.partition(".")[0]) < 7:
        raise Unavailable("redis_too_old", f"This is Redis {version}. Use 7.0 or newer.")
    if "sentinel_masters" in info:
        detail = "This is a sentinel, not a Redis. Set ELMSTREAM_REDIS_MODE to sentinel."
        raise Unavailable("redis_is_sentinel", detail)
    if info.get("role") == "slave":
        detail = "This Redis is a replica. Unless it is failing over, connect to its primary."
        raise Unavailable("redis_is_replica", detail)
    if info.get("loading"):
        raise Unavailable("redis_loading", "Redis is still loading its data. Try again soon.")


def _risks(info: dict[str, Any], wait_replicas: int) -> Iterator[Notice]:
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        detail = f"Redis may delete models ({policy}). Set maxmemory-policy to noeviction."
        yield Notice("redis_may_evict", detail)
    if not info.get("aof_enabled", True):
        detail = "A restart of Redis loses blocks. Set appendonly yes and appendfsync always."
        yield Notice("redis_not_persistent", detail)
    if info.get("used_memory", 0) > 0.9 * info.get("maxmemory", 0) > 0:
        detail = "Redis has used 90% of its maxmemory, where learning stops. Raise it."
        yield Notice("redis_nearly_full", detail)
    replicas = info.get("connected_slaves", wait_replicas)
    if replicas < wait_replicas:
        detail = (
            f"Redis has {replicas} of the {wait_replicas} replicas that writes wait for, so every "
            "write gets 503. Bring a replica back, or lower ELMSTREAM_WAIT_REPLICAS."
        )
        yield Notice("redis_lacks_replicas", detail)
    elif replicas > wait_replicas:
        detail = f"A failover can lose the latest blocks. Set ELMSTREAM_WAIT_REPLICAS={replicas}."
        yield Notice("redis_failover_may_lose", detail)
