"""Internal. A run's commits, which land only while no other run has learned from its files.

Keys alone can't ensure that, since two runs may cut the same rows into different blocks. So every
commit of every run also moves one position, `dask`, to a random value. A run that finds it moved
compares the keys of its own files with those it knows, and goes on if they are the same.
"""

import json
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from elmstream.client import Client
from elmstream.errors import Conflict, InvalidInput, NotFound, PositionConflict
from elmstream.model.backfill import digest_of_keys, replaced

SOURCE = "dask"

# For each source, the position that it must have and the one that it gets.
Moves = Mapping[str, tuple[str | None, str]]


class Commits:
    """`known` are the model's keys of one pass, and `posted` those that this run has added.

    The `position` must have been read before the keys were.
    """

    def __init__(self, client: Client, number: int, position: str | None) -> None:
        self._client, self._prefix, self._position = client, f"learn:{number}:", position
        self.known, self.posted = self._held_keys(), list[str]()
        # Any key of each file that this run learns from.
        self.files: Sequence[str] = ()

    def digest(self, files: Iterable[str]) -> str:
        """Of the keys that the model should have for these files."""
        return digest_of_keys([*self.known, *self.posted], files)

    def send(
        self, request: Callable[..., dict[str, Any]], keys: Sequence[str], moves: Moves
    ) -> dict[str, Any]:
        """Make a request that takes `positions`, and that records these keys."""
        position = secrets.token_hex(8)
        while True:
            try:
                reply = request(positions=json.dumps({**moves, SOURCE: (self._position, position)}))
            except PositionConflict as error:
                self._position, held = error.position, self.checked_keys()
                same_keys = digest_of_keys(held, self.files) == self.digest(self.files)
                if not (error.source == SOURCE and same_keys):
                    raise _overtaken() from None
            except InvalidInput as error:
                if error.code == "idempotency_key_reused":  # the other run sent this very block
                    raise _overtaken() from None
                raise
            else:
                self._position = position
                self.posted += keys
                return reply

    def checked_keys(self) -> list[str]:
        """The model's keys now. Later keys will say that the `posted` rows are learned, so they
        must still be."""
        if not set(held := self._held_keys()).issuperset(self.posted):
            raise replaced()
        return held

    def _held_keys(self) -> list[str]:
        try:
            return self._client.keys(self._prefix)
        except NotFound:
            return []


def _overtaken() -> Conflict:
    return Conflict("overtaken", "Another run has learned from the same files.")
