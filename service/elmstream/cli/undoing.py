"""Notices that a model lost rows while `learn` ran.

A block's key says that all the rows before it are learned. So a block that lands after a rollback
would make the next run skip the rows that the rollback undid.
"""

from typing import Any

from elmstream.errors import Conflict


class RowsUndone(Conflict):
    def __init__(self) -> None:
        super().__init__(
            "rows_undone",
            "The model was rolled back, restored or deleted during this run. It has learned more "
            "of the run's rows since, so the next run would skip those that were undone. Repeat "
            "the rollback, restore or delete. If the model should learn them, then run this again.",
        )


class RowCount:
    """The most rows that the model is known to have had."""

    def __init__(self, rows: int) -> None:
        self._most = rows

    def fell_before(self, reply: dict[str, Any]) -> bool:
        """A duplicate's reply may be an old one, and so shows nothing."""
        fell = not reply["duplicate"] and reply["rows_seen"] - reply["rows"] < self._most
        self._most = max(self._most, reply["rows_seen"])
        return bool(fell)
