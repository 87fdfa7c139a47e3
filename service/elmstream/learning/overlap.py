"""Running two parts of a step at the same time."""

import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

# Runs some work, which may go on after this returns.
Start = Callable[[Callable[[], None]], None]


def at_once(work: Callable[[], None]) -> None:
    work()


@contextmanager
def overlapping() -> Iterator[Start]:
    """Work runs in another thread, and is done by the end. It gains if it releases the GIL."""
    started: list[Future[None]] = []
    with ThreadPoolExecutor(1) as pool:  # a shared pool would not survive a fork
        # The context holds numpy's error state.
        yield lambda work: started.append(pool.submit(contextvars.copy_context().run, work))
    for future in started:
        future.result()
