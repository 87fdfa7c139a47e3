"""Whether Redis answers, and whether it is set up to keep what it is given."""

from elmstream.errors import Notice, Unavailable
from elmstream.store.connection import Connection


async def check_redis(redis: Connection) -> list[Notice]:
    """Raise `Unavailable` if Redis can't serve; else return what puts blocks at risk."""
    warnings = []
    for info in await redis.on_each_primary("INFO"):
        version = str(info.get("redis_version", "7"))
        if int(version.partition(".")[0]) < 7:
            raise Unavailable("redis_too_old", f"This is Redis {version}. Use 7.0 or newer.")
        if info.get("loading"):
            raise Unavailable("redis_loading", "Redis is still loading its data. Try again soon.")
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            detail = f"Redis may delete models ({policy}). Set maxmemory-policy to noeviction."
            warnings.append(Notice("redis_may_evict", detail))
        if not info.get("aof_enabled", True):
            detail = "A restart of Redis loses blocks. Set appendonly yes and appendfsync always."
            warnings.append(Notice("redis_not_persistent", detail))
    if await _syncs_late(redis):
        detail = "A power cut can lose the latest blocks. Set Redis's appendfsync to always."
        warnings.append(Notice("redis_syncs_late", detail))
    return list(dict.fromkeys(warnings))


async def _syncs_late(redis: Connection) -> bool:
    try:
        replies = await redis.on_each_primary("CONFIG GET", "appendfsync")
    except Unavailable:  # managed Redis may refuse CONFIG
        return False
    return any(reply.get("appendfsync", "always") != "always" for reply in replies)
