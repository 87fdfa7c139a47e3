"""Batches from a pipe, cut by size or by time, so that a slow one's rows don't wait."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from elmstream.sources.files.streams import BLOCK_BYTES

T = TypeVar("T")


def timed_batches(
    items: Iterable[T],
    size: Callable[[T], tuple[int, int]],
    rows: int,
    seconds: float,
    read_ahead: int,
) -> Iterator[list[T]]:
    """Yield a batch once it has `rows` rows, or its first item has waited for `seconds`.

    `size` gives an item's rows and bytes. A read can't time out, so a thread does the reading.
    """
    arrived: queue.Queue[T | Exception] = queue.Queue(read_ahead)

    def read() -> None:
        try:
            for item in items:
                arrived.put(item)
            arrived.put(StopIteration())
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        batch: list[T] = []
        batch_rows, batch_bytes, deadline = 0, 0, None
        while batch_rows < rows and batch_bytes < BLOCK_BYTES:
            try:
                item = arrived.get(timeout=deadline and max(0, deadline - time.monotonic()))
            except queue.Empty:
                break
            if isinstance(item, StopIteration):
                if batch:
                    yield batch
                return
            if isinstance(item, Exception):
                raise item
            batch.append(item)
            more_rows, more_bytes = size(item)
            batch_rows, batch_bytes = batch_rows + more_rows, batch_bytes + more_bytes
            deadline = deadline or time.monotonic() + seconds
        yield batch
