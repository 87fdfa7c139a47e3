"""A model's background fit in Redis: the request, the fitter's lease, and its result.

A commit writes the request, a fitter writes the result, and a later commit adopts that. A rollback,
restore or delete removes the lease and the result, so a fit of another history is never adopted.
"""

import secrets
import zlib
from dataclasses import dataclass
from typing import Literal

from elmstream.store import pieces
from elmstream.store.connection import Connection, Script
from elmstream.store.keys import Keys
from elmstream.store.records import Damaged

LEASE_SECONDS = 5
MAX_BACKOFF_SECONDS = 300

_CHUNK = Script("fits/chunk")
_FAIL = Script("fits/fail")
_FINISH = Script("fits/finish")
_HURRY = Script("fits/hurry")
_RENEW = Script("renew")
_START = Script("fits/start")


@dataclass(frozen=True)
class DueFit:
    """A packed request for trees on the first `rows` rows, and the segments that it reads."""

    request: bytes
    rows: int
    segment_ids: tuple[str, ...]

    def fields(self) -> dict[str, bytes]:
        ids = " ".join(self.segment_ids)
        return {"request": self.request, "rows": b"%d" % self.rows, "segments": ids.encode()}


@dataclass(frozen=True)
class NotStarted:
    """No fit is due; a finished one waits to be adopted; or the next must wait for `seconds`."""

    reason: Literal["none", "finished", "wait"]
    seconds: float = 0


@dataclass(frozen=True)
class Failures:
    """How many attempts have failed since a fit was last adopted, and the last one's error."""

    count: int
    error: str


class Fits:
    """An instance is one attempt: `start`, `renew` as it runs, and then `finish` or `fail`."""

    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis = redis
        self._fit, self._result, self._lease = keys.fit, keys.fit_result, keys.fit_lease
        self._holder = ""

    async def start(self) -> DueFit | NotStarted:
        self._holder = secrets.token_hex(8)
        reply = await self._redis.run(_START, self._keys, [self._holder, 1_000 * LEASE_SECONDS])
        if reply[0] != b"started":
            return NotStarted(reply[0].decode(), sum(reply[1:]) / 1_000)
        _, request, rows, ids = reply
        return DueFit(request, int(rows), tuple(ids.decode().split()))

    async def renew(self) -> bool:
        """Return False if the lease is lost."""
        args = [self._holder, 1_000 * LEASE_SECONDS]
        return bool(await self._redis.run(_RENEW, [self._lease], args))

    async def give_up(self) -> None:
        await self._redis.run(_RENEW, [self._lease], [self._holder, 0])

    async def finish(self, fit: DueFit, result: bytes, rest_seconds: float) -> bool:
        """Store the result, unless the lease is lost. The next fit waits for `rest_seconds`."""
        chunks = pieces.split(result)
        for index, chunk in enumerate(chunks):
            args = [self._holder, index, chunk, pieces.STAGED_SECONDS]
            if not await self._redis.run(_CHUNK, self._keys, args):
                return False
        args = [self._holder, fit.rows, len(chunks), zlib.crc32(result), int(1_000 * rest_seconds)]
        return bool(await self._redis.run(_FINISH, self._keys, args))

    async def fail(self, error: str, rest_seconds: float = 0) -> None:
        """Record that this attempt failed; or without `start`, that the result can't be adopted."""
        waits = [int(1_000 * rest_seconds), 1_000 * MAX_BACKOFF_SECONDS]
        await self._redis.run(_FAIL, self._keys, [self._holder, error, *waits])

    async def hurry(self) -> None:
        """Let the fit that is due skip its wait."""
        await self._redis.run(_HURRY, self._keys)

    async def failures(self) -> Failures:
        count, error = await self._redis.command("HMGET", self._fit, "failures", "error")
        return Failures(int(count or 0), (error or b"").decode())

    async def has_result(self) -> bool:
        return bool(await self._redis.command("HEXISTS", self._result, "chunks"))

    async def result(self) -> bytes | None:
        count, checksum = await self._redis.command("HMGET", self._result, "chunks", "checksum")
        if count is None:
            return None
        chunks = [await self._redis.command("HGET", self._result, i) for i in range(int(count))]
        if None in chunks:  # a commit has just removed it
            return None
        data = b"".join(chunks)
        if zlib.crc32(data) != int(checksum):
            raise Damaged("the fit's result fails its checksum")
        return data

    @property
    def _keys(self) -> list[str]:
        return [self._fit, self._result, self._lease]
