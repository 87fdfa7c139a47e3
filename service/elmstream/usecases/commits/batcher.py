"""A queue for each model, whose waiting requests are served in batches, one batch at a time."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")

# The turns of the event loop in which a batch's clients get their replies and send again. Without
# that pause, a crowd splits into batches that take turns, and each pays a batch's fixed cost.
_TURNS_TO_RETURN = 6


class Batcher(Generic[Item]):
    """`serve(name, queue)` must take at least one item from the queue, and never raise."""

    def __init__(self, serve: Callable[[str, deque[Item]], Awaitable[None]]) -> None:
        self._serve = serve
        self._queues: dict[str, deque[Item]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def waiting(self, name: str) -> int:
        return len(self._queues.get(name, ()))

    def is_serving(self, name: str) -> bool:
        return name in self._queues

    def add(self, name: str, item: Item, first: bool = False) -> None:
        if name not in self._queues:
            self._queues[name] = deque()
            # The task serves many requests, so it must not log under this one's id.
            task = asyncio.create_task(self._run(name), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        queue = self._queues[name]
        queue.insert(0 if first else len(queue), item)

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _run(self, name: str) -> None:
        try:
            while queue := self._queues[name]:
                crowded = len(queue) > 1
                await self._serve(name, queue)
                for _ in range(_TURNS_TO_RETURN if crowded else 0):
                    await asyncio.sleep(0)
        finally:
            del self._queues[name]
