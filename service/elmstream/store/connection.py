"""Commands and scripts, each bounded in time, and what their failures mean to a caller."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from typing import Any

from redis import exceptions
from redis.asyncio.sentinel import MasterNotFoundError

from elmstream.errors import Unavailable
from elmstream.settings import Settings
from elmstream.store.clients import CONNECTIONS, Command, connect, keeping_cancellation
from elmstream.store.erasure import Eraser

# A write must fail within five seconds when Redis is down.
CALL_SECONDS = 4.0
WAIT_MILLISECONDS = 2_000

_RETRY = "Send the request again, with the same Idempotency-Key if it had one."
_FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
_CAUSES: dict[type[BaseException], str] = {
    exceptions.AuthenticationError: "Redis refused the login. Check ELMSTREAM_REDIS_URL.",
    exceptions.NoPermissionError: "The Redis user may not use a command or key. Its ACL needs "
    "+@read +@write +@scripting on the keys under ELMSTREAM_PREFIX.",
    exceptions.BusyLoadingError: "Redis is still loading its data.",
    exceptions.ReadOnlyError: "Redis is a read-only replica, or is failing over.",
    exceptions.AskError: "The model is on another Cluster shard. If this goes on, check that "
    "ELMSTREAM_REDIS_MODE is cluster.",
    MasterNotFoundError: "No sentinel names a working primary. If this goes on, check "
    "ELMSTREAM_SENTINEL_MASTER and ELMSTREAM_SENTINEL_PASSWORD.",
}
# The errors with which Redis refuses writes and still serves reads.
_WRITE_REFUSALS = {
    "NOREPLICAS": "Redis refuses writes, as it has fewer replicas than its min-replicas-to-write. "
    "Bring a replica back, or lower that.",
    "MISCONF": "Redis refuses writes, as it can't write to its disk. Free some space there, and "
    "see Redis's log.",
}


class Script:
    """A Lua script, named by its path in the `lua` folder without the suffix."""

    def __init__(self, name: str) -> None:
        self.source = (files(__package__) / "lua" / f"{name}.lua").read_bytes()
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest()


class Connection:
    """Every failure of Redis leaves here as `Unavailable`."""

    def __init__(self, settings: Settings) -> None:
        self.wait_replicas = settings.wait_replicas
        self.prefix = settings.prefix
        self._erase_on_delete = settings.erase_on_delete
        self._eraser = Eraser(lambda: self.on_each_primary("BGREWRITEAOF"))
        self._client = connect(settings)
        self._semaphore = asyncio.Semaphore(CONNECTIONS)

    async def command(self, *args: Any) -> Any:
        async with self._call():
            return await self._client.send(args)

    async def on_each_primary(self, *args: Any) -> list[Any]:
        """Return no replies if the command is forbidden, as on managed Redis or under an ACL."""
        async with self._call():
            try:
                return await self._client.send_to_primaries(args)
            except exceptions.ResponseError as error:
                if isinstance(error, exceptions.NoPermissionError) or "unknown" in str(error):
                    return []
                raise

    async def run(
        self, script: Script, keys: Sequence[str], args: Sequence[Any] = (), durable: bool = False
    ) -> Any:
        """Run a script. If `durable`, return only once the replicas asked for have its writes."""
        send = self._send_and_wait if durable and self.wait_replicas else self._client.send
        async with self._call():
            try:
                return await send(("EVALSHA", script.sha, len(keys), *keys, *args))
            except exceptions.NoScriptError:
                return await send(("EVAL", script.source, len(keys), *keys, *args))

    def erase_deleted(self) -> None:
        """Call after deleting a model. With `erase_on_delete`, it soon leaves Redis's disk too."""
        if self._erase_on_delete:
            self._eraser.request()

    async def reconnect(self) -> None:
        with suppress(*_FAILURES):
            await self._client.reconnect()

    async def close(self) -> None:
        await self._eraser.close()
        await self._client.close()

    async def _send_and_wait(self, script: Command) -> Any:
        # WAIT covers only the writes of its own connection.
        wait = ("WAIT", self.wait_replicas, WAIT_MILLISECONDS)
        result, replicas = await self._client.send_pair(script[3], script, wait)
        if replicas < self.wait_replicas:
            raise Unavailable(
                "replicas_behind",
                f"{replicas} of {self.wait_replicas} Redis replicas confirmed the write. {_RETRY}",
            )
        return result

    @asynccontextmanager
    async def _call(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(CALL_SECONDS), self._semaphore:
                try:
                    with keeping_cancellation():
                        yield
                except exceptions.ReadOnlyError:
                    await self.reconnect()
                    raise
        except exceptions.OutOfMemoryError as error:
            raise Unavailable(
                "redis_full",
                f"Redis is out of memory. Raise its maxmemory or delete a model. {_RETRY}",
            ) from error
        except _FAILURES as error:
            raise Unavailable("redis_unavailable", f"{_cause(error)} {_RETRY}") from error


def failure_for_log(error: BaseException) -> str:
    """What Redis or the network said. redis-py's `repr` leaves the message out."""
    cause = error.__cause__ or error
    # Redis repeats the arguments of a command that it doesn't know, and AUTH's is the password.
    message = str(cause).partition(", with args beginning with")[0]
    return f"{type(cause).__name__}: {message}".removesuffix(": ")[:500]


def write_refusal(error: BaseException | None) -> str | None:
    """The cause and the fix, if Redis refused a command because it takes no writes at present."""
    return next((cause for word, cause in _WRITE_REFUSALS.items() if word in str(error)), None)


def _cause(error: BaseException) -> str:
    """Describe a failure without Redis's message, which may quote keys, rows or addresses."""
    for kind, cause in _CAUSES.items():
        if isinstance(error, kind) or isinstance(error.__cause__, kind):
            return cause
    if refusal := write_refusal(error):
        return refusal
    if reason := re.search(r"certificate verify failed: ([^(]+)", str(error)):
        return (
            f"Redis's certificate is not trusted ({reason[1].strip(' .')}). It must be in date, "
            "name the host in ELMSTREAM_REDIS_URL, and be signed by a CA that the system or that "
            "URL's ?ssl_ca_certs=FILE holds."
        )
    if "Cluster mode is not enabled" in str(error):
        return "This Redis is not a Cluster. Leave ELMSTREAM_REDIS_MODE out."
    return f"Redis is not answering as it should ({type(error).__name__})."
