"""The latest view of each model. Requests that wait together share one check with Redis."""

import asyncio
from collections import deque
from dataclasses import dataclass

from elmstream.config import ModelConfig
from elmstream.learning.trees.predictor import TreesPredictor
from elmstream.model.model import Model
from elmstream.model.view import View
from elmstream.store.records import Head
from elmstream.store.store import Store
from elmstream.tables.schema.schema import Schema
from elmstream.usecases.commits.batcher import Batcher
from elmstream.usecases.commits.cache import byte_cache
from elmstream.usecases.names import require

# An update this small takes less time than handing it to a thread.
_INLINE_BYTES = 2**19


@dataclass(frozen=True)
class Latest:
    """`part_tokens` names the commit that last wrote each part of the view."""

    head: Head
    view: View
    part_tokens: dict[str, str]


class Reader:
    def __init__(self, store: Store, cache_bytes: int) -> None:
        self._store = store
        self._batcher = Batcher(self._serve)
        self._cache = byte_cache(cache_bytes, _contents)
        self._absent = Latest(Head(), Model.new(ModelConfig()).view(), {})

    def latest(self, name: str) -> asyncio.Future[Latest]:
        """The result holds every commit that was acknowledged before this call, by any process."""
        future: asyncio.Future[Latest] = asyncio.get_running_loop().create_future()
        self._batcher.add(name, future)
        return future

    async def existing(self, name: str) -> Latest:
        """As `latest`, but raise if there is no such model."""
        latest = await self.latest(name)
        require(name, latest.head)
        return latest

    def forget(self, name: str) -> None:
        self._cache.pop(name, None)

    async def _serve(self, name: str, queue: deque[asyncio.Future[Latest]]) -> None:
        # A request that arrives during this check waits for the next, since its sender may know
        # of a commit that this one misses.
        futures = list(queue)
        queue.clear()
        try:
            latest = await self._refresh(name)
        except Exception as error:
            futures += queue  # they would wait as long again for the same error
            queue.clear()
            for future in futures:
                if not future.done():
                    future.set_exception(error)
            return
        for future in futures:
            if not future.done():
                future.set_result(latest)

    async def _refresh(self, name: str) -> Latest:
        known = self._cache.get(name, self._absent)
        update = await self._store.model(name).view(known.head.token, known.part_tokens)
        if update is None:
            return known
        if not update.head.token:
            self.forget(name)
            return self._absent
        # When every part is new, it may be another model, so nothing of the old view is used.
        base = self._absent.view if len(update.parts) == len(update.tokens) else known.view
        size = sum(map(len, update.parts.values()))
        if size > _INLINE_BYTES or update.parts.keys() & {"setup", "trees"}:
            view = await asyncio.to_thread(_updated_and_ready, base, update.parts)
        else:
            view = base.updated(update.parts)
        self._cache[name] = latest = Latest(update.head, view, update.tokens)
        return latest


def _updated_and_ready(view: View, parts: dict[str, bytes]) -> View:
    """LightGBM loads new trees on first use, which must not fall to the event loop."""
    view = view.updated(parts)
    if view.predictor and isinstance(trees := view.predictor.others.get("trees"), TreesPredictor):
        _ = trees.forest.boosters
    return view


def _contents(latest: Latest) -> tuple[int, Schema]:
    predictor = latest.view.predictor
    return predictor.nbytes if predictor else 0, latest.view.schema
