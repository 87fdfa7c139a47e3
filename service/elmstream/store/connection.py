"""One way to talk to a single Redis, a Cluster or a Sentinel set, with no hidden retries."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from elmstream.errors import Unavailable
from elmstream.settings import Settings

CONNECTIONS = 64
# A write must hear of a dead Redis within five seconds.
SOCKET_SECONDS = 3.0
CALL_SECONDS = 4.0
WAIT_MILLISECONDS = 2_000

_RETRY = "Send the request again, with the same Idempotency-Key if it had one."


class Script:
    """A Lua script from the `lua` folder."""

    def __init__(self, name: str) -> None:
        self.source = (files(__package__) / "lua" / f"{name}.lua").read_bytes()
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest()


class Connection:
    """Every failure of Redis leaves here as `Unavailable`."""

    def __init__(self, settings: Settings) -> None:
        self._client = _connect(settings)
        self._replicas = settings.wait_replicas
        self._slots = asyncio.Semaphore(CONNECTIONS)

    @property
    def waits_for_replicas(self) -> bool:
        return self._replicas > 0

    async def command(self, *args: Any) -> Any:
        async with self._call():
            return await self._client.execute_command(*args)

    async def on_each_primary(self, *args: Any) -> list[Any]:
        async with self._call():
            if not isinstance(self._client, RedisCluster):
                return [await self._client.execute_command(*args)]
            await self._client.initialize()
            return [await node.execute_command(*args) for node in self._client.get_primaries()]

    async def run(
        self, script: Script, keys: Sequence[str], args: Sequence[Any] = (), durable: bool = False
    ) -> Any:
        """Run a script. If `durable`, return only once the replicas asked for have its writes."""
        send = self._send_and_wait if durable and self._replicas else self._client.execute_command
        async with self._call():
            try:
                return await send("EVALSHA", script.sha, len(keys), *keys, *args)
            except exceptions.NoScriptError:
                return await send("EVAL", script.source, len(keys), *keys, *args)

    async def close(self) -> None:
        await self._client.aclose()

    async def _send_and_wait(self, *command: Any) -> Any:
        # WAIT covers only its own connection's writes, so both go down one pipeline.
        if isinstance(self._client, RedisCluster):
            result, replicas = await _wait_on_cluster(self._client, command, self._replicas)
        else:
            pipeline = self._client.pipeline(transaction=False)
            pipeline.execute_command(*command)
            pipeline.execute_command("WAIT", self._replicas, WAIT_MILLISECONDS)
            result, replicas = await pipeline.execute()
        if replicas < self._replicas:
            raise Unavailable(
                "replicas_behind",
                f"{replicas} of {self._replicas} Redis replicas confirmed the write. {_RETRY}",
            )
        return result

    @asynccontextmanager
    async def _call(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(CALL_SECONDS), self._slots:
                yield
        except exceptions.OutOfMemoryError as error:
            raise Unavailable(
                "redis_full",
                f"Redis is out of memory. Raise its maxmemory or delete a model. {_RETRY}",
            ) from error
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            raise Unavailable(
                "redis_unavailable",
                f"Redis is not answering as it should ({type(error).__name__}). {_RETRY}",
            ) from error


async def _wait_on_cluster(client: RedisCluster, command: Sequence[Any], replicas: int) -> Any:
    key = command[3]
    await client.initialize()
    node = client.get_node_from_key(key)
    pipeline = client.pipeline()
    pipeline.execute_command(*command, target_nodes=node)
    pipeline.execute_command("WAIT", replicas, WAIT_MILLISECONDS, target_nodes=node)
    # A redirected script would part from its WAIT.
    return await pipeline.execute(allow_redirections=False)


def _connect(settings: Settings) -> Any:
    url = settings.redis_url
    if url is None:
        raise ValueError("Set ELMSTREAM_REDIS_URL, or start the service with `elmstream serve`.")
    options: dict[str, Any] = {
        # redis-py would retry by itself, and could then run a script twice.
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": SOCKET_SECONDS,
        "socket_connect_timeout": SOCKET_SECONDS,
        "max_connections": 2 * CONNECTIONS,
        "protocol": 2,
    }
    if settings.redis_mode == "cluster":
        return RedisCluster.from_url(url, require_full_coverage=False, **options)
    if settings.redis_mode == "sentinel":
        return _through_sentinels(url, settings, options)
    return Redis.from_url(url, **options)


def _through_sentinels(url: str, settings: Settings, options: dict[str, Any]) -> Any:
    """The URL lists the sentinels, `redis://:password@a:26379,b:26379/0`, with Redis's login."""
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    given: dict[str, Any] = dict(parse_url(parts._replace(netloc=f"{login}{at}any").geturl()))
    del given["host"]
    given["ssl"] = given.pop("connection_class", None) is not None
    password = settings.sentinel_password
    sentinel = Sentinel(
        [(address.hostname or "", address.port or 26379) for address in addresses],
        sentinel_kwargs={
            **options,
            **{name: value for name, value in given.items() if name.startswith("ssl")},
            "password": password.get_secret_value() if password else None,
            "socket_timeout": 0.5,
            "socket_connect_timeout": 0.5,
        },
    )
    return sentinel.master_for(settings.sentinel_master, **{**options, **given})
