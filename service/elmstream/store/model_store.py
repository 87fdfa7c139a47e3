"""One model in Redis: its head, view, log, checkpoints, history and receipts."""

import re
import zlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from itertools import chain

import msgspec

from elmstream.errors import Unavailable
from elmstream.settings import Settings
from elmstream.store import checkpoints
from elmstream.store.connection import Connection, Script
from elmstream.store.keys import Keys
from elmstream.store.lease import Lease
from elmstream.store.pending import Pending
from elmstream.store.records import (
    Checkpoint,
    Commit,
    Damaged,
    Head,
    LogEntry,
    Receipt,
    decode_head,
)

ENTRIES_PER_READ = 16
RECENT_POINTS = 64

_BEGIN = Script("begin")
_COMMIT = Script("commit")
_DELETE = Script("delete")
_TOUCH = Script("touch")
_VIEW = Script("view")

_decode_receipt = msgspec.json.Decoder(Receipt).decode


@dataclass(frozen=True)
class Beginning:
    head: Head
    leased: bool
    receipts: dict[str, Receipt]


@dataclass(frozen=True)
class ViewPart:
    token: str  # of the commit that last wrote it
    data: bytes


class ModelStore:
    def __init__(self, redis: Connection, settings: Settings, name: str) -> None:
        self.name = name
        self._redis = redis
        self._max_receipts = settings.idempotency_keys
        self._keys = Keys(settings.prefix, name)

    @property
    def pending(self) -> Pending:
        return Pending(self._redis, self._keys)

    def lease(self) -> Lease:
        return Lease(self._redis, self._keys)

    async def head(self) -> Head:
        return decode_head(await self._redis.command("HGET", self._keys.head, "json"))

    async def exists(self) -> bool:
        return bool(await self._redis.command("EXISTS", self._keys.head))

    async def view(
        self, token: str, known: dict[str, str]
    ) -> tuple[Head, dict[str, ViewPart]] | None:
        """Return None if `token` is current, else the head and the parts that `known` lacks."""
        keys = [self._keys.head, self._keys.view]
        reply = await self._redis.run(_VIEW, keys, [token, *chain(*known.items())])
        if reply is None:
            return None
        parts = {name.decode(): ViewPart(stamp.decode(), data) for name, stamp, data in reply[1:]}
        return decode_head(reply[0]), parts

    async def begin(self, idempotency_keys: Sequence[str]) -> Beginning:
        keys = [self._keys.head, self._keys.lease, self._keys.receipts]
        data, leased, found = await self._redis.run(_BEGIN, keys, idempotency_keys)
        head = decode_head(data)
        receipts = {
            key: _decode_receipt(receipt)
            for key, receipt in zip(idempotency_keys, found, strict=True)
            if receipt
        }
        return Beginning(head, bool(leased), receipts)

    async def commit(self, commit: Commit, lease: Lease) -> bool:
        """Write the commit and end the lease; or, if its parent is no longer the head, nothing."""
        own, head = self._keys, commit.head
        keys = [own.head, own.view, own.log, own.history, own.receipts, own.receipt_order]
        keys += [own.pending, own.pending_deadlines, own.lease]
        staged = own.checkpoint(head.checkpoints[-1].id)
        if commit.checkpoint is not None:
            dropped = [old for old in commit.parent.checkpoints if old not in head.checkpoints]
            keys += [staged, *(own.checkpoint(old.id) for old in dropped)]
        args = [self._plan(commit, lease), msgspec.json.encode(head), commit.entry or b""]
        args += commit.view.values()
        try:
            if commit.checkpoint is not None:
                await checkpoints.stage(self._redis, staged, commit.checkpoint)
            written = await self._redis.run(_COMMIT, keys, args, durable=True)
        except Unavailable as error:
            # A full Redis refused the commit whole. Don't leave it fuller than it was.
            if error.code == "redis_full" and commit.checkpoint is not None:
                await self._redis.command("UNLINK", staged)
            raise
        if written:
            lease.abandon()
        return bool(written)

    async def confirm(self, head: Head) -> bool:
        """Make sure that replicas hold `head`, whose writer may never have heard that they do."""
        if not self._redis.wait_replicas:
            return True
        return bool(await self._redis.run(_TOUCH, [self._keys.head], [head.token], durable=True))

    async def checkpoint(self, checkpoint: Checkpoint) -> bytes:
        return await checkpoints.read(self._redis, self._keys.checkpoint(checkpoint.id), checkpoint)

    async def log(self, sequence: int, token: str, head: Head) -> AsyncIterator[list[LogEntry]]:
        """Yield the unbroken chain of entries from after the given commit to `head`."""
        while sequence < head.sequence:
            found = await self._redis.command(
                "XRANGE", self._keys.log, sequence + 1, head.sequence, "COUNT", ENTRIES_PER_READ
            )
            entries = []
            for _, fields in found:
                entry = _decode_entry(fields)
                if entry is None or entry.parent != token:
                    break
                entries.append(entry)
                sequence, token = sequence + 1, entry.token
            if not entries:
                break
            yield entries
        if token != head.token:
            raise Damaged(f"the log has no intact entry for commit {sequence + 1}")

    async def history(self) -> list[bytes]:
        """The points, oldest first."""
        points = await self._redis.command("HGETALL", self._keys.history)
        return [points[sequence] for sequence in sorted(points, key=int)]

    async def receipts(self, prefix: str) -> dict[str, Receipt]:
        """The receipts whose keys start with `prefix`."""
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*"
        cursor = 0
        receipts: dict[str, Receipt] = {}
        while True:
            cursor, found = await self._redis.command(
                "HSCAN", self._keys.receipts, cursor, "MATCH", pattern, "COUNT", 1_000
            )
            receipts |= {key.decode(): _decode_receipt(data) for key, data in found.items()}
            if not cursor:
                return receipts

    async def delete(self) -> bool:
        """Remove every key. Return whether there was a model."""
        while True:
            head = await self.head()
            keys = self._keys.all_but_checkpoints()
            keys += [self._keys.checkpoint(checkpoint.id) for checkpoint in head.checkpoints]
            if await self._redis.run(_DELETE, keys, [_checkpoint_ids(head)], durable=True):
                return bool(head.token)

    def _plan(self, commit: Commit, lease: Lease) -> bytes:
        # Counters go as text, which Lua can't round. Its MessagePack has no binary type.
        head = commit.head
        plan = {
            "parent": commit.parent.token,
            "token": head.token,
            "sequence": str(head.sequence),
            "checkpoints": _checkpoint_ids(head),
            "parts": list(commit.view),
            "thinned": str(thinned_point(head.sequence)),
            "receipts": [
                (key, msgspec.json.encode(receipt).decode(), str(receipt.applied[-1][1]))
                for key, receipt in commit.receipts.items()
            ],
            "max_receipts": self._max_receipts,
            "labelled": commit.labelled,
            "holder": lease.holder,
        }
        if commit.entry is not None:
            plan["checksum"] = str(zlib.crc32(commit.entry))
        if commit.point is not None:
            plan["point"] = commit.point.decode()
        if commit.checkpoint is not None:
            plan["chunks"] = checkpoints.count_chunks(len(commit.checkpoint))
            # The log since the previous checkpoint stays, in case the new one is damaged.
            plan["log_start"] = str(head.checkpoints[-2:][0].sequence + 1)
        return msgspec.msgpack.encode(plan)


def thinned_point(sequence: int) -> int:
    """The history point that commit `sequence` removes: at twice the age, half as many stay."""
    lowest_bit = sequence & -sequence
    return sequence - RECENT_POINTS * lowest_bit


def _checkpoint_ids(head: Head) -> str:
    return ",".join(checkpoint.id for checkpoint in head.checkpoints)


def _decode_entry(fields: dict[bytes, bytes]) -> LogEntry | None:
    if str(zlib.crc32(fields[b"data"])).encode() != fields[b"checksum"]:
        return None
    return LogEntry(fields[b"parent"].decode(), fields[b"token"].decode(), fields[b"data"])
