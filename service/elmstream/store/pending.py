"""Rows that were predicted and wait for their labels. Only a commit removes those it learns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from elmstream.store.connection import Connection, Script
from elmstream.store.keys import Keys
from elmstream.store.pieces import BYTES_PER_CALL

ROWS_PER_CALL = 500

_KEEP = Script("pending/keep")
_OVERDUE = Script("pending/overdue")
_READ = Script("pending/read")


@dataclass
class PendingChanges:
    """What a commit does to the pending rows.

    removed     The ids that are no longer pending.
    held        By id, labels to hold until their rows' time is up.
    counts      What to add to the summary's counts.
    statistics  The new value of `PendingState.statistics`.
    """

    removed: set[str] = field(default_factory=set)
    held: dict[str, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    statistics: str | None = None

    def __bool__(self) -> bool:
        return bool(self.removed or self.held)


class FoundRow(NamedTuple):
    data: bytes
    older_rows: int  # that are still pending


@dataclass(frozen=True)
class PendingState:
    """The summary's counts, the stored statistics of the labels so far, and the rows asked for."""

    counts: dict[str, int]
    statistics: str | None
    rows: dict[str, FoundRow]


class OverdueRow(NamedTuple):
    id: str
    data: bytes
    label: bytes | None


@dataclass(frozen=True)
class Overdue:
    """`seconds_to_next` is until a further row's time is up, or None if there is no such row."""

    rows: list[OverdueRow]
    seconds_to_next: float | None


class Pending:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis = redis
        self._keys = [
            keys.head,
            keys.pending,
            keys.pending_deadlines,
            keys.pending_labels,
            keys.pending_counts,
        ]

    async def keep(
        self, rows: Sequence[tuple[str, bytes]], seconds: int, most: int, epoch: str
    ) -> int | None:
        """Keep each (id, row) whose id is not pending yet. Return how many found no room.

        Return None if the model no longer descends from `epoch`, which is "" for any model.
        """
        not_kept = 0
        for start in range(0, len(rows), ROWS_PER_CALL):
            args = [seconds, most, epoch, *chain(*rows[start : start + ROWS_PER_CALL])]
            refused = await self._redis.run(_KEEP, self._keys, args, durable=True)
            if refused is None:
                return None
            not_kept += refused
        return not_kept

    async def read(self, ids: Sequence[str] = ()) -> PendingState:
        rows: dict[str, FoundRow] = {}
        for start in range(0, len(ids) or 1, ROWS_PER_CALL):
            some = ids[start : start + ROWS_PER_CALL]
            totals, fields, found = await self._redis.run(_READ, self._keys, some)
            rows.update((id, FoundRow(*row)) for id, row in zip(some, found, strict=True) if row)
        stored = dict(zip(fields[::2], fields[1::2], strict=True))
        pending, expired, held = totals
        counts = {
            "pending": pending,
            "expired": expired + int(stored.get(b"expired", 0)),
            "not_kept": int(stored.get(b"not_kept", 0)),
            "held": held,
            "defaulted": int(stored.get(b"defaulted", 0)),
            "unfit": int(stored.get(b"unfit", 0)),
        }
        return PendingState(counts, stored.get(b"statistics", b"").decode() or None, rows)

    async def overdue(self, most: int, epoch: str) -> Overdue:
        """Up to `most` rows whose time is up and that are to be learned, oldest first."""
        rows, expired, wait = await self._redis.run(_OVERDUE, self._keys, [most, BYTES_PER_CALL])
        if expired:  # keeping no rows removes those that have expired
            await self._redis.run(_KEEP, self._keys, [0, 0, epoch])
        found = [OverdueRow(id.decode(), data, label) for id, data, label in rows]
        return Overdue(found, None if wait is None else wait / 1_000)
