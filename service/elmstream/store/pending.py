"""Rows that were predicted, and wait for their labels."""

from collections.abc import Sequence
from itertools import chain

from elmstream.store.connection import Connection, Script
from elmstream.store.keys import Keys

ROWS_PER_CALL = 500

_KEEP = Script("keep")
_PENDING = Script("pending")


class Pending:
    """A commit removes the rows that it learns."""

    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis = redis
        self._head = keys.head
        self._keys = [keys.pending, keys.pending_deadlines, keys.pending_counts]

    async def keep(
        self, rows: Sequence[tuple[str, bytes]], seconds: int, most: int, must_exist: bool
    ) -> int:
        """Keep each (id, row) whose id is not pending yet. Return how many found no room."""
        not_kept = 0
        for start in range(0, len(rows), ROWS_PER_CALL):
            args = [seconds, most, int(must_exist), *chain(*rows[start : start + ROWS_PER_CALL])]
            not_kept += await self._redis.run(_KEEP, [self._head, *self._keys], args, durable=True)
        return not_kept

    async def find(self, ids: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(ids), ROWS_PER_CALL):
            some = ids[start : start + ROWS_PER_CALL]
            _, rows = await self._redis.run(_PENDING, self._keys, some)
            found.update((row_id, row) for row_id, row in zip(some, rows, strict=True) if row)
        return found

    async def count(self) -> dict[str, int]:
        counts, _ = await self._redis.run(_PENDING, self._keys)
        return dict(zip(("pending", "expired", "not_kept"), counts, strict=True))
