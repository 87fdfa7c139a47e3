"""Notices rows that both this run of `learn` and another have taught the model.

A killed run's last block may land after the next run has read the model's keys. If the two runs cut
their blocks alike, they have one key, and the service learns it once. Otherwise both are learned.
"""

from contextlib import suppress

from elmstream.cli.terminal import warn_once
from elmstream.client import Client
from elmstream.errors import NotFound
from elmstream.sources.files.resume.keys import BlockKey, LearnedKeys


class FirstBlock:
    """A run's first block, from the file `name`. A block that landed late starts where it does."""

    def __init__(self, key: BlockKey, name: str, learned: LearnedKeys) -> None:
        self._key, self._name = key, name
        self._known = set(filter(key.starts_as, learned.starting_with(key.first, key.partition)))

    def note(self, key: BlockKey) -> None:
        """Is given each key that this run sends. All those of a shuffle have one start."""
        if key.starts_as(self._key):
            self._known.add(key)

    def warn_if_learned_twice(self, client: Client) -> None:
        keys: set[BlockKey | None] = set()
        with suppress(NotFound):
            keys = set(map(BlockKey.parse, client.keys(self._key.prefix)))
        if any(key and key.starts_as(self._key) for key in keys - self._known):
            warn_once(
                f"Some rows of {self._name} were learned twice, as another run's block with other "
                "bounds landed during this run. To undo that, roll the model back to before this "
                "run, and run it again."
            )
