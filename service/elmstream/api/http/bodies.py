"""Reads a request's body within the limits on its size and on how slowly it may arrive."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

import msgspec
import numpy as np
from starlette.requests import Request

from elmstream.api.http.protocol import BODY_ARRIVED
from elmstream.errors import (
    Busy,
    ElmstreamError,
    InvalidInput,
    TooLarge,
    Unreadable,
    UnsupportedFormat,
)
from elmstream.settings import Settings

T = TypeVar("T")

# Work on a body this small takes less time than handing it to a thread.
SMALL_BYTES = 16_384
# What must arrive within each timeout, so that a trickle of bytes counts as a stall.
PROGRESS_BYTES = 16_384
# A process holds this many full queues' worth of bodies at once.
QUEUES = 4


class RequestTimeout(ElmstreamError):
    status = 408


class BodyBudget:
    """Bounds the bytes of request bodies in memory: for each queue, and for all of them.

    The largest body doesn't count. So one request always makes progress, and no upload, however
    large or slow, gets the others refused.
    """

    def __init__(self, queue_bytes: int) -> None:
        self._most = queue_bytes
        self._held: dict[Hashable, tuple[str, int]] = {}

    def reserve(self, request: Hashable, queue: str, size: int) -> None:
        """Note that `request` now holds `size` bytes. After `Busy`, it must still be released."""
        self._held[request] = queue, size
        everywhere = [held for _, held in self._held.values()]
        in_queue = [held for name, held in self._held.values() if name == queue]
        for sizes, most in ((in_queue, self._most), (everywhere, QUEUES * self._most)):
            largest = max(sizes)
            if size < largest and sum(sizes) - largest > most:
                raise Busy(
                    "too_much_waiting",
                    "Too many large requests are waiting. Send this one again shortly.",
                )

    def release(self, request: Hashable) -> None:
        self._held.pop(request, None)


async def receive(
    request: Request,
    headers: Mapping[bytes, bytes],
    settings: Settings,
    limit: str,
    reserve: Callable[[int], None],
) -> bytes:
    """Return the body, decompressed. `limit` names the setting that bounds its size.

    `reserve` is called with the number of bytes received so far, never with what a header declares.
    """
    most = getattr(settings, limit)
    encoding = headers.get(b"content-encoding", b"").decode("latin-1").strip().lower()
    if encoding not in ("identity", "gzip", "x-gzip", ""):
        raise UnsupportedFormat(
            "unsupported_encoding",
            f"The Content-Encoding {encoding[:50]!r} is not supported. Send gzip, or none.",
        )
    if int(headers.get(b"content-length", 0)) > most:
        raise _too_large(most, limit)

    def check(size: int) -> None:
        if size > most:
            raise _too_large(most, limit)
        if size > SMALL_BYTES:
            reserve(size)

    data = await _read(request, settings.body_timeout_seconds, check)
    return await _decompress(data, check) if "gzip" in encoding else data


async def _read(request: Request, seconds: float, check: Callable[[int], None]) -> bytes:
    body, more = io.BytesIO(), True
    timeout = None if BODY_ARRIVED in request.scope else seconds  # a timer is costly
    while more:
        goal = body.tell() + PROGRESS_BYTES
        try:
            async with asyncio.timeout(timeout) if timeout else nullcontext():
                while more and body.tell() < goal:
                    message = await request.receive()
                    if message["type"] == "http.disconnect":
                        detail = "The connection closed mid-body. Send it again."
                        raise Unreadable("incomplete_body", detail)
                    body.write(message.get("body", b""))
                    more = message.get("more_body", False)
        except TimeoutError:
            raise RequestTimeout(
                "body_timeout",
                f"The body stalled after {body.tell():,} bytes: less than {PROGRESS_BYTES:,} more "
                f"came in {seconds:g} s. Check its Content-Length and send it again, or raise "
                "ELMSTREAM_BODY_TIMEOUT_SECONDS.",
            ) from None
        check(body.tell())
    return body.getvalue()


async def _decompress(data: bytes, check: Callable[[int], None]) -> bytes:
    body = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            while body.write(await asyncio.to_thread(file.read, 4 * 2**20)):
                check(max(body.tell(), len(data)))
    except (OSError, EOFError, zlib.error):
        raise Unreadable(
            "invalid_gzip",
            "The body is not whole gzip data. Send it with curl's --data-binary, "
            "or leave out `Content-Encoding: gzip`.",
        ) from None
    return body.getvalue()


def _too_large(most: int, limit: str) -> TooLarge:
    fix = "Send less"
    if limit == "max_body_bytes":
        fix += " at a time (`elmstream learn` splits a file into blocks)"
    return TooLarge(
        "body_too_large",
        f"The body, decompressed, is over {most:,} bytes. "
        f"{fix}, or raise ELMSTREAM_{limit.upper()}.",
    )


async def off_loop_if_large(data: bytes, work: Callable[[], T]) -> T:
    return work() if len(data) <= SMALL_BYTES else await asyncio.to_thread(work)


def has_more_values(text: bytes, most: int) -> bool:
    """Whether JSON has more than `most` values, by its commas. Much cheaper than decoding it."""
    if text.count(b",") < most:
        return False
    codes = np.frombuffer(text.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    in_string = np.logical_xor.accumulate(codes == ord('"'))
    return int(np.count_nonzero(codes[~in_string] == ord(","))) >= most


def read_object(data: bytes, content_type: str | None) -> dict[str, Any]:
    """A JSON object. No body at all is an empty one."""
    if not data:
        return {}
    if (content_type or "").partition(";")[0].strip().lower() != "application/json":
        raise UnsupportedFormat(
            "unsupported_media_type",
            "This route takes JSON. Send the header `Content-Type: application/json`.",
        )
    try:
        value = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Unreadable("invalid_json", f"The body is not valid UTF-8 JSON: {error}.") from None
    if not isinstance(value, dict):
        raise InvalidInput("invalid_body", "The body must be a JSON object: {…}.")
    return value
