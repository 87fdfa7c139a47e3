"""A delay queue of the models that have background work, which all processes share.

On a Cluster it is in another slot than the models, so it is only a hint. What there is to do
stands in each model's own keys, and workers put back the names that were lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from elmstream.store.connection import Connection, Script

# If the process that claimed a name dies, the name is due again after this long.
CLAIM_SECONDS = 3

_ADD = Script("schedule/add")
_DUE = Script("schedule/due")
_MOVE = Script("schedule/move")
_POSTPONE = Script("schedule/postpone")
_UNATTENDED = Script("schedule/unattended")


@dataclass(frozen=True)
class Due:
    name: str
    time: int  # by Redis's clock, in milliseconds
    seconds_late: float


class Schedule:
    def __init__(self, redis: Connection, key: str) -> None:
        self._redis = redis
        self._key = key

    async def add(self, name: str) -> None:
        """Make the name due now, if it isn't yet."""
        await self._redis.run(_ADD, [self._key], ["LT", name])

    async def add_missing(self, names: Sequence[str]) -> None:
        if names:
            await self._redis.run(_ADD, [self._key], ["NX", *names])

    async def remove(self, name: str) -> None:
        await self._redis.command("ZREM", self._key, name)

    async def due(self, most: int) -> list[Due]:
        """The names that have waited longest."""
        now, found = await self._redis.run(_DUE, [self._key], [most])
        pairs = zip(found[::2], map(int, found[1::2]), strict=True)
        return [Due(name.decode(), time, (now - time) / 1_000) for name, time in pairs]

    async def claim(self, due: Due) -> Due | None:
        """Return the claim to `release`, or None if another process was quicker."""
        time = await self._postpone(due, CLAIM_SECONDS)
        return None if time is None else replace(due, time=time)

    async def release(self, claim: Due, seconds: float | None) -> None:
        """Make the name due after `seconds`, or with None never; unless it was added meanwhile."""
        await self._postpone(claim, seconds)

    async def move(self, name: str, seconds: float) -> None:
        """Make the name due after `seconds`, unless it has been removed. This renews a claim."""
        await self._redis.run(_MOVE, [self._key], [name, round(1_000 * seconds)])

    async def seconds_unattended(self) -> float:
        """How long every name has been due. It stays low while any process claims names."""
        milliseconds: int = await self._redis.run(_UNATTENDED, [self._key])
        return milliseconds / 1_000

    async def _postpone(self, due: Due, seconds: float | None) -> int | None:
        delay = "" if seconds is None else round(1_000 * seconds)
        time: int | None = await self._redis.run(
            _POSTPONE, [self._key], [due.name, due.time, delay]
        )
        return time
