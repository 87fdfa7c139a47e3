"""Notices rows that both this run of `learn` and an earlier one have taught the model.

A killed run's last block may land after the next run has read the model's keys. It is learned once
if both runs give it one key, which takes the same flags and unchanged files.
"""

from contextlib import suppress

from elmstream.cli.terminal import warn_once
from elmstream.client import Client
from elmstream.errors import NotFound
from elmstream.sources.files.resume.keys import BlockKey, LearnedKeys


class LateBlocks:
    """A block that lands late begins at the row at which this run took up its file.

    `learned` has the keys that the model held at `version`, when this run began.
    """

    def __init__(self, client: Client, learned: LearnedKeys, version: int) -> None:
        self._client, self._learned, self._version = client, learned, version
        self._files: dict[tuple[str, str, str], str] = {}
        self._known: set[BlockKey] = set()

    def note(self, key: BlockKey, file: str, is_first: bool) -> None:
        """Is given each block that was learned. All those of a shuffle begin at one row."""
        if is_first:
            self._files[_beginning(key)] = file
            earlier = self._learned.starting_with(key.first, key.partition)
            self._known.update(other for other in earlier if other.before == key.before)
        if _beginning(key) in self._files:
            self._known.add(key)

    def warn(self) -> None:
        texts: list[str] = []
        if self._files:
            with suppress(NotFound):
                texts = self._client.keys(f"learn:{self._learned.number}:")
        for key in filter(None, map(BlockKey.parse, texts)):
            if key not in self._known and (file := self._files.get(_beginning(key))):
                warn_once(
                    f"Another run's block of {file} landed during this run, so some rows were "
                    f"learned twice. To undo that, roll back to version {self._version} or "
                    "earlier, or else delete the model, and run this again."
                )


def _beginning(key: BlockKey) -> tuple[str, str, str]:
    return key.first, key.partition, key.before
