"""The writer: each model's queue of jobs, and the loop that turns a group of them into a commit.

Concurrency is optimistic. The writer reads the head, computes, and commits only if the head is
unchanged. Otherwise it catches up and tries again.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from cachetools import TTLCache

from elmstream.errors import Busy, PositionConflict, Unavailable
from elmstream.model import configuring
from elmstream.model.cost import learning_seconds
from elmstream.model.model import Model, ModelOverflow
from elmstream.settings import Settings
from elmstream.store.commit import Commit
from elmstream.store.lease import Lease
from elmstream.store.model_store import ModelStore, TransactionStart
from elmstream.store.records import Head
from elmstream.store.store import Store
from elmstream.tables.schema.schema import Schema
from elmstream.usecases.commits.applying import Outcomes, apply
from elmstream.usecases.commits.batcher import Batcher
from elmstream.usecases.commits.cache import byte_cache
from elmstream.usecases.commits.jobs import Change, Job, LearnJob, NewBlock, Reply
from elmstream.usecases.commits.loading import LoadedModel, WriteConflict, catch_up
from elmstream.usecases.commits.threads import NoPlace, Threads
from elmstream.usecases.commits.transaction import Transaction
from elmstream.usecases.names import require

GROUP_ROWS = 4_096
# Clients allow 30 s, and learning needs some of it.
WAIT_SECONDS = 20
# For this long after meeting another writer, a process takes the lease before each commit.
SHARED_SECONDS = 60

# Called after each commit with the rows learned, and the seconds of its refit if it had one.
Observer = Callable[[int, float | None], None]


class Writer:
    def __init__(self, store: Store, settings: Settings, cache_bytes: int, observe: Observer):
        self._store = store
        self._settings = settings
        self._observe = observe
        self._batcher = Batcher(self._serve)
        self._cache = byte_cache(cache_bytes, _contents)
        self._shared: TTLCache[str, bool] = TTLCache(settings.max_models, SHARED_SECONDS)
        self._threads = Threads()

    async def submit(self, name: str, job: Job) -> Reply:
        if not job.background and self._batcher.waiting(name) >= self._settings.max_waiting_blocks:
            raise _busy()
        self._batcher.add(name, job, first=job.background)
        return await job.result

    def is_writing(self, name: str) -> bool:
        """Whether this process has a copy of the model, or is at work on one."""
        return name in self._cache or self._batcher.is_serving(name)

    def forget(self, name: str) -> None:
        self._cache.pop(name, None)

    async def close(self) -> None:
        await self._batcher.finish()
        self._threads.close()

    async def _serve(self, name: str, queue: deque[Job]) -> None:
        if time.monotonic() > queue[0].arrived + WAIT_SECONDS:
            queue.popleft().settle(_busy())
            return
        jobs = _take_group(queue)
        try:
            await self._run_group(self._store.model(name), jobs)
        except Exception as error:
            if isinstance(error, Unavailable):  # the rest would wait as long again for the same
                jobs += queue
                queue.clear()
            for job in jobs:
                job.settle(error)

    async def _run_group(self, store: ModelStore, jobs: list[Job]) -> None:
        try:
            outcomes = await self._transact(store, jobs)
        except ModelOverflow as error:
            if len(jobs) > 1:  # find the block at fault, so that it fails alone
                for job in jobs:
                    await self._run_group(store, [job])
                return
            outcomes = {jobs[0]: error}
        for job, outcome in outcomes.items():
            job.settle(outcome)

    async def _transact(self, store: ModelStore, jobs: list[Job]) -> Outcomes:
        deadline = jobs[0].arrived + WAIT_SECONDS
        lease = store.lease()
        try:
            while True:
                try:
                    return await self._attempt(store, jobs, lease, deadline)
                except WriteConflict:
                    self._shared[store.name] = True
                    if time.monotonic() > deadline:
                        raise _busy() from None
                    await lease.release()  # it may have run out while this process was stopped
        except Unavailable as error:
            if error.code != "redis_full":  # releasing it would wait as long again
                lease.abandon()
            raise
        finally:
            await lease.release()

    async def _attempt(
        self, store: ModelStore, jobs: list[Job], lease: Lease, deadline: float
    ) -> Outcomes:
        start = await self._begin(store, jobs, lease, deadline)
        head = start.head
        outcomes: Outcomes = {
            job: reply
            for job in jobs
            if job.idempotency_key and (reply := job.idempotency_key.stored_reply(start))
        }
        commit = None
        if new := [job for job in jobs if job not in outcomes]:
            if not any(job.creates for job in new):
                require(store.name, head)
            await _prepare(new, store, head)
            # The copy leaves the cache, and returns only once it is known to match Redis.
            loaded = await self._load(store, head, new)
            try:
                async with self._threads.place_for(_seconds(loaded.model, new), jobs[0].arrived):
                    computed = await self._threads.run(self._compute, start, loaded, new)
            except NoPlace:
                if head.token:  # nothing has changed it
                    self._cache[store.name] = loaded
                raise _busy() from None
            transaction, done, commit = computed
            outcomes |= done
            if commit:
                await self._commit(store, commit, lease)
                self._observe(transaction.rows, transaction.refit_seconds)
            if commit or (head.token and not _replaces(new)):
                self._cache[store.name] = transaction.to_loaded(commit)
        # A reply that says its work is done already rests on an earlier commit, whose writer may
        # have died before Redis's replicas confirmed it.
        rests_on_head = any(_reports_a_write(job, outcome) for job, outcome in outcomes.items())
        if not commit and rests_on_head and head.token and not await store.confirm(head):
            raise WriteConflict
        return outcomes

    async def _begin(
        self, store: ModelStore, jobs: list[Job], lease: Lease, deadline: float
    ) -> TransactionStart:
        """A process that is a model's only writer saves the lease's round trip and fsync."""
        keys = [job.idempotency_key.key for job in jobs if job.idempotency_key]
        if store.name not in self._shared:
            start = await store.begin(keys)
            cached = self._cache.get(store.name)
            if start.leased or (cached and cached.token != start.head.token):
                self._shared[store.name] = True
            elif cached or not start.head.token:
                return start
        await lease.take(deadline)
        return await store.begin(keys)

    async def _load(self, store: ModelStore, head: Head, jobs: list[Job]) -> LoadedModel:
        cached = self._cache.pop(store.name, None)
        if not head.token or _replaces(jobs):
            segments = await store.archive.index() if head.format > 1 else {}
            blank = configuring.create({}, self._settings)
            return LoadedModel(blank, head.sequence, head.token, segments)
        if cached and cached.token != head.token:
            self._shared[store.name] = True
        return await catch_up(store, head, cached, self._threads.run)

    def _compute(
        self, start: TransactionStart, loaded: LoadedModel, jobs: list[Job]
    ) -> tuple[Transaction, Outcomes, Commit | None]:
        transaction = Transaction(start.head, loaded)
        outcomes = apply(transaction, jobs, start.receipts, self._settings)
        commit = transaction.to_commit(self._settings.checkpoints) if transaction.changed else None
        return transaction, outcomes, commit

    async def _commit(self, store: ModelStore, commit: Commit, lease: Lease) -> None:
        if not commit.parent.token:
            await self._store.check_room(store.name)
            await self._store.add_name(store.name, durable=True)
        if not await store.commit(commit, lease):
            raise WriteConflict
        with suppress(Unavailable):  # these are only hints, and the commit stands either way
            if commit.checkpoint is not None:  # a delete or a failover may have taken the name
                await self._store.add_name(store.name)
            if commit.checkpoint is not None and commit.head.label_seconds:
                await self._store.worker_schedule.add(store.name)
            if commit.head.fit and (commit.fit or commit.adopts_fit):
                await self._store.fitter_schedule.add(store.name)


def _take_group(queue: deque[Job]) -> list[Job]:
    """One change, or the blocks that come next. A retry waits for the outcome of its original."""
    group = [job := queue.popleft()]
    if not (isinstance(job, LearnJob) and job.can_share):
        return group
    rows, keys = job.rows, {job.idempotency_key and job.idempotency_key.key}
    while queue and isinstance(job := queue[0], LearnJob) and job.can_share:
        rows += job.rows
        key = job.idempotency_key and job.idempotency_key.key
        if rows > GROUP_ROWS or (key and key in keys):
            break
        keys.add(key)
        group.append(queue.popleft())
    return group


async def _prepare(jobs: list[Job], store: ModelStore, head: Head) -> None:
    jobs = [job for job in jobs if not isinstance(job, NewBlock)]  # each would cost a task
    if len(jobs) == 1:
        await jobs[0].prepare(store, head)
    else:
        await asyncio.gather(*(job.prepare(store, head) for job in jobs))


def _seconds(model: Model, jobs: list[Job]) -> float:
    blocks = [job for job in jobs if isinstance(job, LearnJob) and job.rows]
    if not blocks:
        return 0
    fields = max(len(model.schema.categorical), *(job.columns for job in blocks))
    return learning_seconds(model, sum(job.rows for job in blocks), fields)


def _reports_a_write(job: Job, outcome: Reply | Exception) -> bool:
    if isinstance(outcome, Exception):
        return isinstance(outcome, PositionConflict)
    return isinstance(job, LearnJob) or job.idempotency_key is not None or job.creates


def _replaces(jobs: list[Job]) -> bool:
    return isinstance(jobs[0], Change) and jobs[0].replaces


def _contents(loaded: LoadedModel) -> tuple[int, Schema]:
    return loaded.model.learner.nbytes, loaded.model.schema


def _busy() -> Busy:
    return Busy(
        "model_busy",
        "Blocks are arriving faster than this service learns them. "
        "Send this one again shortly; fewer, larger blocks are quicker.",
    )
