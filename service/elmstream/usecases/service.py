"""The use cases. Each takes a model's name and returns the reply as plain data."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from elmstream.errors import Notice
from elmstream.model import configuring
from elmstream.settings import Settings
from elmstream.store.health import check_redis
from elmstream.store.records import Head
from elmstream.store.store import Store
from elmstream.usecases.backfill import merge_backfill
from elmstream.usecases.background import Background
from elmstream.usecases.commits.jobs import Change, IdempotencyKey, LearnJob, Reply
from elmstream.usecases.commits.positions import Move
from elmstream.usecases.commits.reader import Reader
from elmstream.usecases.commits.transaction import Transaction
from elmstream.usecases.commits.writer import Observer, Writer
from elmstream.usecases.fits.adoption import check_trees, fit_error, request_fit
from elmstream.usecases.labels.defaults import check_default_label
from elmstream.usecases.labels.one_sided import LabelStatistics
from elmstream.usecases.names import DEFAULT, no_such_model, require
from elmstream.usecases.predictions import Predictions
from elmstream.usecases.versions import Versions

EVENTS = ("refit", "drift", "rollback", "restore")


class Models:
    """Predicting is under `predictions`. Checkpoints, rollbacks and snapshots: `versions`."""

    def __init__(self, settings: Settings, observe: Observer) -> None:
        self._settings = settings
        self._store = Store(settings)
        view_bytes = settings.cache_bytes // 4 or 1
        self._reader = Reader(self._store, view_bytes)
        self._writer = Writer(self._store, settings, 3 * view_bytes, observe)
        self._background = Background(self._store, self._writer)
        self.predictions = Predictions(self._store, self._reader, settings)
        self.versions = Versions(self._store, self._writer, settings)

    def start(self) -> None:
        """Begin the background work, in the running event loop."""
        self._background.start()

    async def close(self) -> None:
        await self._background.close()
        await self._writer.close()
        await self._store.redis.close()

    async def check(self) -> list[Notice]:
        return await check_redis(self._store.redis) + await asyncio.to_thread(check_trees)

    async def learn(self, name: str, job: LearnJob) -> Reply:
        return {"model": name, **await self._writer.submit(name, job)}

    async def backfill(
        self, name: str, data: bytes, moves: Sequence[Move], key: IdempotencyKey | None
    ) -> Reply:
        return await merge_backfill(self._writer, self._settings, name, data, moves, key)

    async def summary(self, name: str, arrays: Sequence[str] = ()) -> Reply:
        if arrays:  # only a writer's copy has P
            return await self._change(
                name, lambda transaction: {"arrays": transaction.model.arrays(arrays)}
            )
        latest = await self._reader.existing(name)
        summary = await asyncio.to_thread(latest.view.summary)
        return await self._complete(name, latest.head, {"version": latest.head.version, **summary})

    async def input_names(self, name: str) -> list[str]:
        """The present and former names of a model's inputs. There are none until it has rows."""
        return (await self._reader.latest(name)).view.schema.input_names

    async def configure(self, name: str, keys: dict[str, Any]) -> tuple[bool, Reply]:
        """Return whether the model was created, and its summary."""

        def put(transaction: Transaction) -> Reply:
            created, model = not transaction.parent.token, transaction.model
            if created:
                model = configuring.create(keys, self._settings)
            elif not model.rows_seen:
                model = configuring.reconfigure(model, keys, self._settings)
            elif configuring.confirm(model, keys):
                transaction.settings_changed()
            if model is not transaction.model:
                check_default_label(model.config.default_label, model.schema, self._settings)
                transaction.replace_model(model)
            return {"created": created}

        reply = await self._change(name, put, creates=True)
        return reply.pop("created"), reply

    async def amend(self, name: str, keys: dict[str, Any]) -> Reply:
        def patch(transaction: Transaction) -> Reply:
            model = transaction.model
            label = configuring.parse_config({"default_label": keys.get("default_label")})
            check_default_label(label.default_label, model.schema, self._settings)
            configuring.amend(model, keys, self._settings)
            transaction.settings_changed()
            return {}

        return await self._change(name, patch)

    async def delete(self, name: str) -> None:
        existed = await self._store.delete(name)
        self._reader.forget(name)
        self._writer.forget(name)
        if not existed and name != DEFAULT:
            raise no_such_model(name)

    async def refit(self, name: str) -> Reply:
        return await request_fit(self._store, self._writer, name)

    async def positions(self, name: str) -> Reply:
        head = await self._head(name)
        return {
            "model": name,
            "version": head.version,
            "rows_seen": head.overview.get("rows_seen", 0),
            "positions": head.positions,
        }

    async def remove_position(self, name: str, source: str) -> None:
        def remove(transaction: Transaction) -> Reply:
            if source in (positions := transaction.positions):
                transaction.positions = {key: at for key, at in positions.items() if key != source}
            return {}

        await self._writer.submit(name, Change(remove))

    async def page(self, limit: int, cursor: str | None) -> Reply:
        heads, following = await self._store.page(limit, cursor)
        models = [{"model": name, "version": h.version, **h.overview} for name, h in heads.items()]
        return {"models": models, "next": following}

    async def gauges(self) -> list[Reply]:
        """Every model's entry in the list, with how many of its fits have failed in a row."""
        models: list[Reply] = (await self.page(self._settings.max_models, None))["models"]
        for entry in models:
            fits = self._store.model(entry["model"]).fits()
            entry["fit_failures"] = (await fits.failures()).count if entry.get("fitting") else 0
        return models

    async def history(self, name: str) -> Reply:
        await self._head(name)
        points = [msgspec.json.decode(point) for point in await self._store.model(name).history()]
        before: dict[str, int] = {}
        for point in points:
            # Points hold running counts, so that thinning them loses no event.
            counts = point.pop("events")
            point |= {event: counts.get(event, 0) > before.get(event, 0) for event in EVENTS}
            before = counts
        return {"points": points}

    async def keys(self, name: str, prefix: str) -> Reply:
        head = await self._head(name)
        receipts = await self._store.model(name).receipts(prefix)
        return {"keys": sorted(k for k, found in receipts.items() if found.counts_in(head.lineage))}

    async def _change(
        self, name: str, apply: Callable[[Transaction], Reply], creates: bool = False
    ) -> Reply:
        """Return the summary that `apply` leaves, with what it returns."""
        head = Head()

        def summarise(transaction: Transaction) -> Reply:
            nonlocal head
            head, extra = transaction.parent, apply(transaction)
            return {"version": transaction.version, **transaction.model.view().summary(), **extra}

        summary = await self._writer.submit(name, Change(summarise, creates=creates))
        return await self._complete(name, head, summary)

    async def _complete(self, name: str, head: Head, summary: Reply) -> Reply:
        """Add to a view's summary what only the store knows."""
        pending = await self._store.model(name).pending.read()
        labels: Reply = {key: pending.counts[key] for key in ("pending", "expired", "not_kept")}
        if head.label_seconds or summary["config"]["default_label"] is not None:
            labels |= pending.counts
        if LabelStatistics.decode(pending.statistics).flagged is not None:
            labels["one_sided"] = True
        if summary["fitting"] and (error := await fit_error(self._store, name)):
            summary["experts"]["trees"]["error"] = error
        return {"model": name, **summary, "positions": head.positions, "labels": labels}

    async def _head(self, name: str) -> Head:
        head = await self._store.model(name).head()
        require(name, head)
        return head
