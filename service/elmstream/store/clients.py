"""The redis-py client for a single Redis, a Cluster or a Sentinel set, with no hidden retries."""

import asyncio
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import ConnectionPool, Redis, RedisCluster, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from elmstream.errors import InvalidInput
from elmstream.settings import Settings

CONNECTIONS = 64
SOCKET_SECONDS = 3.0
SENTINEL_SECONDS = 1.0

Command = Sequence[Any]


@contextmanager
def keeping_cancellation() -> Iterator[None]:
    """redis-py sends through `asyncio.wait_for`, which on Python 3.11 can lose a cancellation."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


class _Pool(ConnectionPool):
    async def disconnect(self, inuse_connections: bool = True) -> None:
        """redis-py leaves idle connections on offer as it closes them, which fails a command."""
        if inuse_connections:
            await super().disconnect()
            return
        idle, self._available_connections = self._available_connections, []
        closing = (connection.disconnect() for connection in idle)
        # Shielded, since nothing else can close them now.
        await asyncio.shield(asyncio.gather(*closing, return_exceptions=True))


class _SentinelPool(_Pool, SentinelConnectionPool):
    pass


class Client:
    """A single Redis, and the base of the Cluster and Sentinel clients."""

    def __init__(self, redis: Any) -> None:
        self._redis = redis

    async def send(self, command: Command) -> Any:
        return await self._redis.execute_command(*command)

    async def send_pair(self, key: str, first: Command, second: Command) -> Any:
        """Send both down one connection, to the primary that holds `key`."""
        pipeline = self._redis.pipeline(transaction=False)
        return await pipeline.execute_command(*first).execute_command(*second).execute()

    async def send_to_primaries(self, command: Command) -> list[Any]:
        return [await self.send(command)]

    async def reconnect(self) -> None:
        """Managed Redis fails over by moving a DNS name, and leaves us talking to a replica."""
        await self._redis.connection_pool.disconnect(inuse_connections=False)

    async def close(self) -> None:
        await self._redis.aclose()


class ClusterClient(Client):
    async def send_pair(self, key: str, first: Command, second: Command) -> Any:
        await self._redis.initialize()
        node = self._redis.get_node_from_key(key)
        pipeline = self._redis.pipeline()
        pipeline.execute_command(*first, target_nodes=node)
        pipeline.execute_command(*second, target_nodes=node)
        # A redirected command would go down another connection.
        return await pipeline.execute(allow_redirections=False)

    async def send_to_primaries(self, command: Command) -> list[Any]:
        await self._redis.initialize()
        # Through the client, not the node, so that a dead primary makes it look for the new one.
        return [
            await self._redis.execute_command(*command, target_nodes=node)
            for node in self._redis.get_primaries()
        ]

    async def reconnect(self) -> None:
        await self._redis.nodes_manager.initialize()


class SentinelClient(Client):
    def __init__(self, sentinel: Any, redis: Any) -> None:
        super().__init__(redis)
        self._sentinel = sentinel
        self._following: asyncio.Task[None] | None = None

    async def send(self, command: Command) -> Any:
        self._following = self._following or asyncio.create_task(self._follow())
        return await super().send(command)

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        await super().close()
        await self._sentinel.aclose()

    async def _follow(self) -> None:
        # redis-py asks only when it connects. But a replaced primary that is still alive takes
        # writes for ten seconds or more, and then throws them away.
        while True:
            await asyncio.sleep(SENTINEL_SECONDS)
            with keeping_cancellation(), suppress(RedisError, OSError):
                await self._redis.connection_pool.get_master_address()


def connect(settings: Settings) -> Client:
    """Nothing is sent until the first command."""
    url = settings.redis_url or ""
    try:
        if settings.redis_mode == "cluster":
            # By default redis-py forgets the URL's node once it knows the others, and can't find
            # the Cluster again after they have all moved.
            nodes = {"dynamic_startup_nodes": False, "require_full_coverage": False}
            return ClusterClient(RedisCluster.from_url(url, **nodes, **_tls(url), **_options()))
        if settings.redis_mode == "sentinel":
            return _through_sentinels(url, settings)
        pool: Any = _Pool(**{**parse_url(url), **_tls(url), **_options()})
        pool.make_connection()  # refuses an unknown option now, not on every request
        return Client(Redis.from_pool(pool))
    except (ValueError, TypeError, RedisError, RedisClusterException):
        # Never the URL or the cause: either may hold the password.
        raise InvalidInput(
            "invalid_redis_url",
            "ELMSTREAM_REDIS_URL must look like redis://user:password@host:6379/0, with rediss:// "
            "for TLS and the password percent-encoded. A Cluster has only database 0, and a list "
            "of hosts needs ELMSTREAM_REDIS_MODE=sentinel.",
        ) from None


def _options(seconds: float = SOCKET_SECONDS) -> dict[str, Any]:
    return {
        # redis-py would retry by itself, and could then run a script twice.
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": seconds,
        "socket_connect_timeout": seconds,
        "max_connections": 2 * CONNECTIONS,
        "protocol": 2,
        "decode_responses": False,
    }


def _tls(url: str) -> dict[str, Any]:
    """Python 3.13 refuses a CA with no key usage, as `openssl req -x509` makes by default."""
    if url.startswith("rediss://") and "ssl_ca_" in url.partition("?")[2]:
        return {"ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT]}
    return {}


def _through_sentinels(url: str, settings: Settings) -> Client:
    """The URL lists the sentinels, `redis://:password@a:26379,b:26379/0`, with Redis's login."""
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    given: dict[str, Any] = dict(parse_url(parts._replace(netloc=f"{login}{at}any").geturl()))
    given.pop("host", None)
    given |= _tls(url)
    given["ssl"] = given.pop("connection_class", None) is not None
    if not all(address.hostname for address in addresses):
        raise ValueError("a sentinel has no host")
    password = settings.sentinel_password
    sentinel = Sentinel(
        [(str(address.hostname), address.port or 26379) for address in addresses],
        sentinel_kwargs={
            **_options(SENTINEL_SECONDS),
            **{name: value for name, value in given.items() if name.startswith("ssl")},
            "password": password.get_secret_value() if password else None,
        },
    )
    primary = sentinel.master_for(
        settings.sentinel_master, connection_pool_class=_SentinelPool, **{**given, **_options()}
    )
    return SentinelClient(sentinel, primary)
