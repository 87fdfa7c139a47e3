"""uvicorn's HTTP protocol, with a limit on a request's line and headers, and fewer system calls.

With httptools, uvicorn has no such limit, and keeps whatever arrives.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 2**20
# Set in a request's scope once its whole body has arrived.
BODY_ARRIVED = "body_arrived"


class _JoiningTransport:
    """Sends a reply's head with its body, which saves a tenth of a small request's time."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None
        self._is_first = True

    def write(self, data: bytes) -> None:
        if self._is_first:
            self._head, self._is_first = data, False
            asyncio.get_running_loop().call_soon(self._flush)  # in case no body follows
        elif self._head:
            head, self._head = self._head, None
            self._transport.writelines([head, data])
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _flush(self) -> None:
        if self._head and not self._transport.is_closing():
            self._transport.write(self._head)
        self._head = None


class BoundedHeadProtocol(HttpToolsProtocol):
    _head_bytes: int | None = None  # None except while a head is being read

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()
        if self.cycle and self.scope["method"] == "POST":
            self.cycle.transport = cast(asyncio.Transport, _JoiningTransport(self.transport))

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self.scope[BODY_ARRIVED] = True  # type: ignore[literal-required]

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(
                    f"The URL and headers are over {MAX_HEAD_BYTES:,} bytes. Send rows in the body."
                )
