"""A model's whole state, written and read in chunks so that Redis never stalls on it."""

import asyncio
import zlib

from elmstream.store import pieces
from elmstream.store.connection import Connection, Script
from elmstream.store.records import Checkpoint, Damaged

KEPT_PINS = 2

_CHUNK = Script("chunk")


def count_chunks(size: int) -> int:
    return -(-size // pieces.PIECE_BYTES)


async def stage(redis: Connection, key: str, data: bytes) -> None:
    """Write the chunks with an expiry, which the commit that adopts them removes."""
    for index, chunk in enumerate(pieces.split(data)):
        await redis.run(_CHUNK, [key], [index, chunk, pieces.STAGED_SECONDS])


async def read(redis: Connection, key: str, checkpoint: Checkpoint) -> bytes:
    indices = range(count_chunks(checkpoint.size))
    chunks = [await redis.command("HGET", key, index) or b"" for index in indices]
    data = await asyncio.to_thread(b"".join, chunks)
    if await asyncio.to_thread(zlib.crc32, data) != checkpoint.checksum:
        raise Damaged(f"the checkpoint of version {checkpoint.version} fails its checksum")
    return data


def listed(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Those to roll back to, oldest first: the last that was taken of each version."""
    return list({c.version: c for c in checkpoints if c.listed}.values())


def thin(checkpoints: list[Checkpoint], most: int) -> list[Checkpoint]:
    """Keep the newest two, and the rest ever further apart, so that one is always usefully old."""
    kept = list(checkpoints)
    pinned = [checkpoint for checkpoint in kept if checkpoint.pinned][-KEPT_PINS:]
    while len(kept) > most:
        versions = [0, *(checkpoint.version for checkpoint in kept)]
        # Drop the one that leaves the smallest gap, measured against that gap's age.
        gaps = [
            (checkpoint in pinned, (after - before) / (versions[-1] - before + 1))
            for checkpoint, before, after in zip(kept, versions, versions[2:-1], strict=False)
        ]
        del kept[gaps.index(min(gaps))]
    return kept
