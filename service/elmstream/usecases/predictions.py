"""Predicting from a model's latest view, and keeping the rows whose labels come later."""

import asyncio
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np

from elmstream.errors import Notice
from elmstream.model.cost import check_predicting_time, predicting_seconds
from elmstream.model.model import check_cells
from elmstream.model.view import Prediction, View
from elmstream.settings import Settings
from elmstream.state import Array
from elmstream.store.store import Store
from elmstream.tables.formats.body import Body, id_texts
from elmstream.tables.schema.schema import Inputs, Roles
from elmstream.usecases.commits.applying import describe
from elmstream.usecases.commits.jobs import Reply
from elmstream.usecases.commits.reader import Reader
from elmstream.usecases.commits.threads import LONG_JOBS, LONG_SECONDS
from elmstream.usecases.labels.rows import encode_rows

# So few rows take less time to predict than to hand to a thread.
INLINE_ROWS = 16
INLINE_SECONDS = 0.002


class _Batch:
    """Small requests to one view. One call predicts them all, in little more than one's time."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._inputs: list[Inputs] = []
        self._rows = 0

    def add(self, inputs: Inputs) -> slice:
        """Return the place of these rows in `values`."""
        self._inputs.append(inputs)
        first, self._rows = self._rows, self._rows + len(inputs.X)
        return slice(first, self._rows)

    @cached_property
    def values(self) -> Array:
        X = np.concatenate([inputs.X for inputs in self._inputs])
        texts = {
            field: [text for inputs in self._inputs for text in inputs.texts[field]]
            for field in self._inputs[0].texts
        }
        return self.view.trained.predict(X, texts)


class Predictions:
    def __init__(self, store: Store, reader: Reader, settings: Settings) -> None:
        self._store = store
        self._reader = reader
        self._settings = settings
        self._open_batch: _Batch | None = None
        # So that threads stay free for the short ones.
        self._long_jobs = asyncio.Semaphore(LONG_JOBS)

    async def predict(
        self,
        name: str,
        body: Body,
        roles: Roles,
        ids: list[Any] | None,
        interval: float | None,
        explain: int | None = None,
    ) -> Reply:
        """With `ids`, keep the rows for their labels."""
        latest = await self._reader.existing(name)
        view = latest.view
        check_cells(body.rows, view.schema, self._settings)
        check_predicting_time(view, body.rows, self._settings)
        seconds = predicting_seconds(view, body.rows)

        def replied(prediction: Prediction | None) -> tuple[Reply, list[tuple[str, bytes]]]:
            reply = {"model": name, "version": latest.head.version}
            reply |= _described(prediction, body.rows, explain)
            if ids is None:
                return reply, []
            rows = encode_rows(view.schema.rows_to_keep(body, roles, view.config), prediction)
            return reply | {"ids": ids}, list(zip(id_texts(ids), rows, strict=True))

        def in_thread() -> tuple[Reply, list[tuple[str, bytes]]]:
            if ids is not None and view.predictor is None:
                return replied(None)
            check_work = partial(check_predicting_time, view, body.rows, self._settings)
            return replied(view.predict(body, roles, interval, explain, check_work))

        is_quick = view.predictor and seconds < INLINE_SECONDS and explain is None
        if is_quick and body.rows <= (1 if view.schema.text_fields else INLINE_ROWS):
            reply, rows = replied(await self._in_batch(view, body, roles, interval))
        else:
            is_long = seconds >= LONG_SECONDS or (explain and body.rows > INLINE_ROWS)
            async with self._long_jobs if is_long else nullcontext():
                reply, rows = await asyncio.to_thread(in_thread)
        if not rows:
            return reply
        most, ttl = view.config.max_pending_rows, view.config.label_ttl_seconds
        not_kept = await self._store.model(name).pending.keep(rows, ttl, most, latest.head.epoch)
        if not_kept is None:  # the model was deleted or replaced in the meantime
            return await self.predict(name, body, roles, ids, interval, explain)
        if not_kept:
            detail = (
                f"{not_kept:,} of these rows were not kept for labelling, as {most:,} are "
                "pending. Send labels, or PATCH `max_pending_rows` or `label_ttl_seconds`."
            )
            reply["warnings"] += describe([Notice("pending_full", detail)])
        return reply

    async def _in_batch(
        self, view: View, body: Body, roles: Roles, interval: float | None
    ) -> Prediction:
        """Requests that shared a check with Redis wake together, so each gets to join the batch."""
        inputs = view.read(body, roles, interval)
        batch = self._open_batch
        if batch is None or batch.view is not view:
            batch = self._open_batch = _Batch(view)
        rows = batch.add(inputs)
        await asyncio.sleep(0)
        if self._open_batch is batch:
            self._open_batch = None
        return view.answer(inputs, batch.values[rows], interval)


def _described(prediction: Prediction | None, rows: int, explain: int | None) -> Reply:
    """A model that has learned nothing has no prediction, and only keeps the rows."""
    if prediction:
        return {**prediction.describe(), "warnings": describe(prediction.warnings)}
    explanations = {} if explain is None else {"explanations": [None] * rows}
    return {"predictions": [None] * rows, "warnings": [], **explanations}
