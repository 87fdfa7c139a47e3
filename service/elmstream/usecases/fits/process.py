"""The subprocess in which a fit runs.

It can be killed when its fit is no longer wanted, a crash in it counts as that fit's failure, and
its memory goes back to the system. Messages on its pipes are MessagePack, each after its length.
"""

import asyncio
import os
import signal
import struct
import sys
import threading
import time
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

_LENGTH = struct.Struct("<Q")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class FitFailed(Exception):
    """Its message says why, for the summary."""


class FitProcess:
    """It starts with the first fit, and stays for later ones until it is stopped."""

    def __init__(self) -> None:
        self._child: asyncio.subprocess.Process | None = None

    async def fit(self, request: bytes, segments: dict[str, bytes]) -> tuple[bytes, float]:
        """Return the artifact and the CPU seconds that it took. This empties `segments`."""
        if self._child is None or self._child.returncode is not None:
            self._child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env=os.environ | _ONE_THREAD,
            )
        child = self._child
        assert child.stdin and child.stdout
        try:
            child.stdin.write(_frame([request, len(segments)]))
            while segments:
                child.stdin.write(_frame(segments.popitem()))
                await child.stdin.drain()
            (length,) = _LENGTH.unpack(await child.stdout.readexactly(_LENGTH.size))
            artifact, seconds, error = msgspec.msgpack.decode(
                await child.stdout.readexactly(length)
            )
        except (asyncio.IncompleteReadError, ConnectionError):
            raise FitFailed(
                f"The fit's process ended with status {await child.wait()}. If memory ran out, "
                "give the service more, or PATCH a lower `archive_bytes`."
            ) from None
        if error:
            raise FitFailed(error)
        return artifact, seconds

    async def stop(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()


def _frame(message: Any) -> bytes:
    data = msgspec.msgpack.encode(message)
    return _LENGTH.pack(len(data)) + data


def _receive() -> Any:
    header = sys.stdin.buffer.read(_LENGTH.size)
    if len(header) < _LENGTH.size:  # the fitter has ended
        os._exit(0)
    return msgspec.msgpack.decode(sys.stdin.buffer.read(*_LENGTH.unpack(header)))


def _fit(request: bytes, segments: dict[str, bytes], replies: BinaryIO) -> None:
    reply: tuple[bytes, float, str | None]
    try:
        # Imported here, so that the fitter, which imports this module, stays small.
        from elmstream.learning.trees import FitRequest, fit_trees, unavailable
        from elmstream.learning.trees.library import skip_optional_imports

        skip_optional_imports()
        started = time.process_time()
        if reason := unavailable():
            reply = b"", 0, reason
        else:
            artifact = fit_trees(FitRequest.unpack(request), segments)
            reply = artifact, time.process_time() - started, None
    except Exception as error:
        reply = b"", 0, f"The fit failed with {type(error).__name__}: {str(error)[:300]}"
    segments.clear()
    replies.write(_frame(reply))
    replies.flush()


def _serve() -> None:
    """The main thread keeps reading, so that it notices the fitter's end in mid-fit."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service to act on
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the replies
    while True:
        request, count = _receive()
        segments = dict(_receive() for _ in range(count))
        threading.Thread(target=_fit, args=(request, segments, replies), daemon=True).start()


if __name__ == "__main__":
    _serve()
