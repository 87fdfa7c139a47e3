"""Whether Redis answers, and whether it is set up to keep what it is given."""

from collections.abc import Iterator
from typing import Any

from elmstream.errors import Notice, Unavailable
from elmstream.store.connection import Connection, Script, write_refusal

_ACCESS = Script("health/access")
_WRITABLE = Script("health/writable")
# Each option of Redis's, the one value at which it syncs every write, and the risk at any other.
_SYNCING = [
    ("appendfsync", "always", "A power cut can lose the latest blocks."),
    ("no-appendfsync-on-rewrite", "no", "A power cut during a rewrite can lose the latest blocks."),
]


async def check_redis(redis: Connection) -> list[Notice]:
    """Raise `Unavailable` if Redis can't serve; else return what puts blocks at risk."""
    infos = await redis.on_each_primary("INFO")
    warnings: list[Notice] = []
    for info in infos:
        if info.get("role") == "slave":
            await redis.reconnect()
        _require_service(info)
        warnings += _risks(info, redis.wait_replicas)
    if not infos:
        detail = "Redis refuses INFO, so its eviction and persistence are unchecked. Allow it."
        warnings.append(Notice("redis_unchecked", detail))
    await _require_access(redis)
    warnings += await _late_syncs(redis) + await _refused_writes(redis)
    return list(dict.fromkeys(warnings))


async def _require_access(redis: Connection) -> None:
    if not await redis.run(_ACCESS, [f"{redis.prefix}:models"]):
        raise Unavailable("redis_denies_writes", "The Redis user may not write. Give it +@write.")


async def _late_syncs(redis: Connection) -> list[Notice]:
    replies = await redis.on_each_primary("CONFIG GET", *(option for option, *_ in _SYNCING))
    return [
        Notice("redis_syncs_late", f"{risk} Set Redis's {option} to {safe}.")
        for option, safe, risk in _SYNCING
        if any(reply.get(option, safe) != safe for reply in replies)
    ]


async def _refused_writes(redis: Connection) -> list[Notice]:
    """Only a warning, since a replica that is not ready would serve no predictions either."""
    try:
        await redis.on_each_primary("EVAL", _WRITABLE.source, 0)
    except Unavailable as error:
        if not (refusal := write_refusal(error.__cause__)):
            raise
        return [Notice("redis_refuses_writes", refusal)]
    return []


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
