"""Reading a Redis stream, which is one source.

It reads by id, with XRANGE. Its consumer group is only there to show the lag in XINFO GROUPS.
"""

import logging
import re
import ssl
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from elmstream.errors import ElmstreamError, InvalidInput, NotFound, Unavailable
from elmstream.sources.brokers import reader, redis_entries
from elmstream.sources.brokers.redis_entries import Entry, Row

POLL_SECONDS = 0.05
RETRY_SECONDS = 0.5
_OUTAGES = (redis.ConnectionError, redis.TimeoutError)

# Some entries, and the stream's counts at the same instant. None if there is no such stream.
Fetched = tuple[list[Entry], dict[str, Any] | None]

log = logging.getLogger(__name__)


class StreamReader:
    content_type = redis_entries.CONTENT_TYPE

    def __init__(
        self, url: str, options: Mapping[str, str], name: str | None, group: str, until_end: bool
    ) -> None:
        self._key, self._server, self._redis = _open(url, options)
        self._source = name or f"redis:{self._key}"
        self._group, self._until_end = group, until_end
        self._end = _order("0-0")
        self._caught_up = False
        self._committed: tuple[str, int | None] | None = None
        # The last entry read. Its number also counts the entries known to have been removed unread.
        self._id, self._number, self._checksum = redis_entries.parse_position(self._source, None)
        # During a backlog, the next entries are fetched while the service learns the last.
        self._fetcher = ThreadPoolExecutor(1)
        self._ahead: tuple[int, Future[Fetched]] | None = None
        self.sources = [self._source]
        self.needs_seek = True

    def connect(self) -> None:
        started = time.monotonic()
        while True:
            try:
                _, info = self._fetch(self._id, 0)
                break
            except _OUTAGES as error:
                late = time.monotonic() - started > reader.FIRST_CONTACT_SECONDS
                if late or "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise Unavailable(
                        "broker_unreachable",
                        f"Can't read from Redis at {self._server} ({error}). Check the address. "
                        "For TLS use rediss://, with --option ssl_ca_certs=FILE for a private CA.",
                    ) from None
                self._wait_after(error)
        missing = f"Redis at {self._server} has no stream {self._key!r}."
        if info:
            self._end = _order(info["last-generated-id"].decode())
        elif self._until_end:
            raise NotFound("stream_not_found", f"{missing} Check its key and the database.")
        else:
            log.warning(f"{missing} Waiting for it.")

    def seek(self, positions: Mapping[str, str]) -> None:
        position = redis_entries.parse_position(self._source, positions.get(self._source))
        self._id, self._number, self._checksum = position
        self._caught_up = self.needs_seek = False
        self._ahead = None

    def read(self, rows: int, seconds: float) -> Sequence[Entry]:
        if self._caught_up:
            time.sleep(min(seconds, POLL_SECONDS))
        ahead, self._ahead = self._ahead, None
        try:
            if ahead and ahead[0] == rows:
                entries, info = ahead[1].result()
            else:
                entries, info = self._fetch(self._id, rows)
        except _OUTAGES as error:
            self._wait_after(error)
            return []
        self._caught_up = len(entries) <= rows
        last = entries.pop(0).fields if entries and entries[0].id == self._id else None
        if info:
            self._verify(last, info)
            self._count_removed(len(entries), info)
        elif self._checksum:
            self._report_deleted()
            self._number = None
        else:
            self._number = 0
        if self._until_end and entries and _order(entries[-1].id) > self._end:
            entries = [entry for entry in entries if _order(entry.id) <= self._end]
            self._caught_up = True
        read = entries[:rows]
        if self._number is not None:
            for number, entry in enumerate(read, self._number + 1):
                entry.number = number
        if read:
            newest = read[-1]
            self._id, self._number, self._checksum = newest.id, newest.number, newest.checksum()
        if not self._caught_up:
            self._ahead = rows, self._fetcher.submit(self._fetch, self._id, rows)
        return read

    def reached_end(self) -> bool:
        return self._until_end and self._caught_up

    def encode(self, rows: Sequence[Row]) -> bytes:
        return redis_entries.to_csv(rows)

    def commit(self) -> None:
        if not self._number or self._committed == (self._id, self._number):
            return
        place = (self._key, self._group, self._id, "ENTRIESREAD", self._number)
        with suppress(*_OUTAGES):  # `read` reports those
            try:
                try:
                    self._redis.execute_command("XGROUP SETID", *place)
                except redis.ResponseError:
                    self._redis.execute_command("XGROUP CREATE", *place)
            except redis.ResponseError as error:
                detail = f"The consumer group won't show the lag: {error}"
                log.warning(detail, extra={"kind": "commit"})
            self._committed = self._id, self._number

    def close(self) -> None:
        self._redis.close()  # which ends a fetch that is waiting
        self._fetcher.shutdown(wait=False, cancel_futures=True)

    def _fetch(self, last_id: str, rows: int) -> Fetched:
        """Read the last entry read, and `rows` more."""
        pipeline = self._redis.pipeline()
        pipeline.xrange(self._key, last_id, count=rows + 1).xinfo_stream(self._key)
        try:
            reply, info = pipeline.execute(raise_on_error=False)
            if isinstance(reply, Exception):
                raise reply
        except (redis.ResponseError, redis.AuthenticationError, redis.InvalidResponse) as error:
            raise ElmstreamError(
                "broker_error",
                f"Can't read the stream {self._key!r} from Redis at {self._server} ({error}). "
                "Check the key and the login. In a Cluster, name the node that holds the key.",
            ) from None
        entries = redis_entries.read_entries(self._source, self._key, reply)
        if isinstance(info, Exception):  # there is no such key
            return entries, None
        if "entries-added" not in info:
            raise ElmstreamError("broker_error", "Following a stream needs Redis 7.0 or newer.")
        return entries, info

    def _verify(self, last: list[bytes] | None, info: dict[str, Any]) -> None:
        """Entries up to the position are passed over, so they must be those that were learned."""
        if self._checksum is None or self._all_unread(info):
            return
        what = f"The stream {self._key!r}"
        if last is not None and redis_entries.checksum(last) != self._checksum:
            raise reader.source_replaced(what, f"its entry {self._id} has other fields")
        if last is None and _order(info["max-deleted-entry-id"].decode()) < _order(self._id):
            raise reader.source_replaced(what, f"it has never had the entry {self._id}")

    def _count_removed(self, fetched: int, info: dict[str, Any]) -> None:
        """Each entry ever added has been read, is still ahead, or was removed unread."""
        if self._all_unread(info):
            ahead = info["length"]
        elif self._caught_up:
            ahead = fetched
        else:
            return  # Redis can't count the entries after an id
        behind = info["entries-added"] - ahead
        if self._number is not None and behind > self._number:
            log.warning(
                f"{behind - self._number:,} entries of {self._key!r} expired or were deleted "
                "before they were read, and are not learned. Keep a follower running, or trim the "
                "stream less."
            )
        elif behind < (self._number or 0):
            self._report_deleted()
        self._number = behind

    def _report_deleted(self) -> None:
        if self._number:
            log.warning(f"The stream {self._key!r} was deleted, with any entries not yet read.")

    def _all_unread(self, info: dict[str, Any]) -> bool:
        first = info["recorded-first-entry-id"].decode()
        return not info["length"] or _order(first) > _order(self._id)

    def _wait_after(self, error: Exception) -> None:
        log.warning(f"Redis at {self._server}: {error} Trying again.", extra={"kind": "broker"})
        time.sleep(RETRY_SECONDS)


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))


def _open(url: str, options: Mapping[str, str]) -> tuple[str, str, Any]:
    """Return the stream's key, the server's address and a client that has yet to connect."""
    try:
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query, errors="strict"))
        key = query.pop("stream")
        if parts.fragment or not parts.hostname or not re.fullmatch(r"/?\d*", parts.path):
            raise ValueError
        server = f"{parts.hostname}:{parts.port or 6379}"
    except (ValueError, KeyError):
        # Neither the URL nor the cause is shown, since either may hold the password.
        raise InvalidInput(
            "invalid_source",
            "A stream's URL is redis://HOST:PORT/DB?stream=KEY, with rediss:// for TLS. "
            "Percent-encode the key, and the password in redis://USER:PASSWORD@HOST.",
        ) from None
    settings: dict[str, Any] = {"socket_timeout": 10, "socket_connect_timeout": 3}
    if parts.scheme == "rediss":
        # Python 3.13 sets this flag, which refuses a CA made by a plain `openssl req -x509`.
        settings["ssl_exclude_verify_flags"] = [ssl.VERIFY_X509_STRICT]
    try:
        # redis-py gives its options their types when they come in a URL.
        settings |= parse_url(parts._replace(query=urlencode({**query, **options})).geturl())  # type: ignore[no-untyped-call]
        settings |= {"retry": Retry(NoBackoff(), 0), "protocol": 2, "decode_responses": False}
        pool: Any = redis.ConnectionPool(**settings)
        pool.connection_class(**pool.connection_kwargs)  # refuses an unknown option now
    except (ValueError, TypeError, redis.RedisError) as error:
        detail = f"redis-py refused the options: {error}. Those for TLS need rediss://."
        raise InvalidInput("invalid_option", detail) from None
    client = redis.Redis.from_pool(pool)
    # As lists: a dict would hide a field that is given twice, and takes longer to build.
    client.set_response_callback("XRANGE", lambda response, **_: response)
    return key, server, client
