"""Internal. A position that outlasts a lake's keys, so that their loss can't go unnoticed.

A model keeps only its newest keys, and a snapshot carries none. Without them, a run would learn the
whole lake again. The position is `EPOCH/VERSION/HASH`: where the model stood before the lake's
first merge, and a hash of the first key of that run.
"""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from elmstream.errors import Conflict
from elmstream.model.model import Model
from elmstream.sources.backfill.commits import Moves


class LakeRecord:
    def __init__(self, paths: Sequence[str], number: int) -> None:
        places = sorted(str(Path(path).resolve()) for path in paths)
        self.source = f"lake:{number}:{_digest(ascii(places))}"

    def check_keys_remain(self, model: Model, keys: Iterable[str]) -> None:
        first = self._first_key(model)
        if first and first not in map(_digest, keys):
            raise Conflict(
                "keys_lost",
                "The model has learned from these paths, but no longer has the keys that tell "
                "which files, so rows could be learned twice. Name only the new files. If they "
                f"are all new, DELETE /model/positions?source={self.source} first.",
            )

    def moves(self, model: Model, first_key: str) -> Moves:
        """Set the position in a merge, unless an earlier merge has."""
        if self._first_key(model):
            return {}
        epoch, version = next(reversed(model.lineage.items()))
        position = f"{epoch}/{version}/{_digest(first_key)}"
        return {self.source: (model.positions.get(self.source), position)}

    def _first_key(self, model: Model) -> str | None:
        """None if there was no merge, or a rollback has undone it."""
        epoch, version, first, *_ = [*model.positions.get(self.source, "").split("/"), "", ""]
        counts = version.isdecimal() and int(version) < model.lineage.get(epoch, 0)
        return first if counts else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
