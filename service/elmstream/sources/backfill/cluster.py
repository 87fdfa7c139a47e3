"""Internal. A Dask cluster, as a map that gives its results in order and holds few at a time."""

import logging
import re
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

import distributed

from elmstream.errors import ElmstreamError, InvalidInput, Unavailable

T = TypeVar("T")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120
_TASKS_A_THREAD = 3
_LOCAL = re.compile(r"local(?::([1-9]\d{0,3}))?")
_dask: Any = distributed  # most of it has no annotations


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def map(self, tasks: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
        """Tasks must be pure: Dask runs one again if its worker is lost. Each result comes once."""
        running: deque[Any] = deque()
        most = _TASKS_A_THREAD * max(sum(self._client.nthreads().values()), 1)
        try:
            for task in tasks:
                # As an argument, Dask would search the task's own arguments for its collections.
                running.append(self._client.submit(partial(_run, task), pure=False))
                if len(running) >= most:
                    yield _result(running.popleft())
            while running:
                yield _result(running.popleft())
        finally:
            running.clear()  # which releases them


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """`address` is a scheduler's, or `local` or `local:WORKERS` for a cluster of this run's own."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")  # each task's target statistics
        if local := _LOCAL.fullmatch(address):
            client = stack.enter_context(local_cluster(int(local[1]) if local[1] else None))
        else:
            client = stack.enter_context(_client_of(address))
            _check_workers(client)
        yield Cluster(client)


@contextmanager
def local_cluster(workers: int | None) -> Iterator[Any]:
    """A client of processes with one thread each, on loopback. By default there is one a core."""
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = _dask.LocalCluster(
        host="127.0.0.1",
        n_workers=workers,
        threads_per_worker=1,
        scheduler_kwargs=options,
        silence_logs=logging.CRITICAL,
        # Ctrl-C reaches the workers too, and each would print a traceback. The command stops them.
        preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
    )
    with cluster, _dask.Client(cluster, set_as_default=False) as client:
        # Dask opens a dashboard's port even when there is no dashboard.
        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_server.stop())
        client.run(lambda dask_worker: dask_worker.http_server.stop())
        yield client


def _client_of(address: str) -> Any:
    try:
        return _dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError, NotImplementedError):
        detail = "--dask takes local, local:WORKERS, or a scheduler's address: tcp://HOST:8786."
        raise InvalidInput("invalid_address", detail) from None
    except OSError:
        detail = f"No Dask scheduler answers at {address}. Check the address, or use --dask local."
        raise Unavailable("no_scheduler", detail) from None


def _check_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, _WORKER_SECONDS)
    except TimeoutError:
        detail = f"The Dask cluster had no worker for {_WORKER_SECONDS} s. Start some."
        raise Unavailable("no_workers", detail) from None
    own = version("elmstream")
    for worker, found in client.run(version, "elmstream", on_error="return").items():
        if found != own:
            detail = (
                f"Install elmstream {own} on the scheduler and every worker. {worker} lacks it."
            )
            raise InvalidInput("worker_version", detail)


def _run(task: Callable[[], T]) -> T | ElmstreamError:
    """A fault of the rows is returned, since a worker would log it with the task's arguments."""
    try:
        return task()
    except ElmstreamError as error:
        return error


def _result(future: Any) -> Any:
    try:
        result = future.result()
    except _dask.KilledWorker:
        raise Unavailable(
            "workers_died",
            "Several workers died on the same rows, most likely for lack of memory. Give them "
            "more, and run the command again.",
        ) from None
    except _dask.CancelledError:
        detail = "The Dask scheduler was lost. The same command goes on from what is learned."
        raise Unavailable("scheduler_lost", detail) from None
    if isinstance(result, ElmstreamError):
        raise result
    return result
