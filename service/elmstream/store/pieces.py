"""Views and archive segments, stored as immutable values of about 1 MB in one hash.

No call to Redis carries more than a few of them, so none stalls it or runs into a timeout. Those
that don't fit in their commit are staged before it, and the next commit or delete removes any
that a failed writer left.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from elmstream.store.connection import Connection, Script
from elmstream.store.keys import Keys

PIECE_BYTES = 2**20  # part of the stored format: a checkpoint's size gives its number of chunks
BYTES_PER_CALL = 4 * 2**20
STAGED_SECONDS = 60  # until what was written ahead of a commit expires

Data = bytes | memoryview

_STAGE = Script("stage")
_UNSTAGE = Script("unstage")


def split(data: bytes) -> list[memoryview]:
    view = memoryview(data)
    return [view[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]


async def stage(
    redis: Connection, keys: Keys, parent: str, token: str, pieces: Mapping[str, Data]
) -> bool:
    """Write pieces for commit `token`. Return False if `parent` is no longer the head."""
    sizes = {name: len(data) for name, data in pieces.items()}
    for number, names in enumerate(_in_calls(sizes)):
        args = [parent, token, int(number == 0), STAGED_SECONDS]
        pairs = chain.from_iterable((name, pieces[name]) for name in names)
        if not await redis.run(_STAGE, [keys.head, keys.pieces, keys.staged], [*args, *pairs]):
            return False
    return True


async def unstage(redis: Connection, keys: Keys) -> None:
    """Remove what is staged. This works in a full Redis."""
    await redis.run(_UNSTAGE, [keys.pieces, keys.staged])


async def read(redis: Connection, keys: Keys, sizes: Mapping[str, int]) -> dict[str, bytes]:
    """The pieces with these names and approximate sizes, less those that have been removed."""
    found: dict[str, bytes] = {}
    for names in _in_calls(sizes):
        values = await redis.command("HMGET", keys.pieces, *names)
        found.update((name, data) for name, data in zip(names, values, strict=True) if data)
    return found


def _in_calls(sizes: Mapping[str, int]) -> Iterator[Sequence[str]]:
    names: list[str] = []
    total = 0
    for name, size in sizes.items():
        if names and total + size > BYTES_PER_CALL:
            yield names
            names, total = [], 0
        names.append(name)
        total += size
    if names:
        yield names
