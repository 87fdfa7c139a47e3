"""What the store holds about a model, beside the opaque bytes that it is given."""

from typing import Any

import msgspec

from elmstream.errors import Conflict

FORMAT = 1


class Damaged(Exception):
    """Stored bytes are missing, or fail their checksum."""


class Checkpoint(msgspec.Struct, frozen=True):
    """Where the whole state after commit `sequence` is, and how to tell that it is intact."""

    id: str
    sequence: int
    token: str
    version: int
    rows_seen: int
    created_at: str
    size: int
    checksum: int
    listed: bool = True  # as one to roll back to; the others are kept only while they are newest
    pinned: bool = False  # taken by hand, so thinning spares it


class Head(msgspec.Struct, frozen=True):
    """The latest commit. The default stands for a model that doesn't exist.

    A version can come round again after a failover or a delete, so a random `token` names the
    commit. `lineage` maps each epoch whose blocks this state holds to the last such version;
    creating, restoring and rolling back each begin an epoch, and the current one is last.
    """

    format: int = FORMAT
    token: str = ""
    sequence: int = 0  # counts commits, which may hold several versions, or none
    version: int = 0
    lineage: dict[str, int] = {}
    checkpoints: list[Checkpoint] = []  # oldest first
    barrier: int = 0  # the last commit that can't be replayed, such as a refit
    log_bytes: int = 0  # since the newest checkpoint
    replay_seconds: float = 0.0  # likewise
    events: dict[str, int] = {}  # how many refits, drifts, rollbacks and restores so far
    brief: dict[str, Any] = {}  # what a list of models shows


class Receipt(msgspec.Struct, frozen=True):
    """The reply that an idempotency key got, and each (epoch, version) that applied it."""

    fingerprint: str
    reply: dict[str, Any]
    applied: list[tuple[str, int]]

    def counts_in(self, lineage: dict[str, int]) -> bool:
        """False once a rollback or restore has undone the request."""
        return any(version <= lineage.get(epoch, -1) for epoch, version in self.applied)


class LogEntry(msgspec.Struct, frozen=True):
    """Commit `token`, which followed commit `parent`."""

    parent: str
    token: str
    data: bytes


class Commit(msgspec.Struct):
    """Everything that one commit writes, all or nothing."""

    parent: Head
    head: Head
    view: dict[str, bytes]  # only the parts that changed
    entry: bytes | None
    checkpoint: bytes | None  # the last of `head.checkpoints`
    point: bytes | None
    receipts: dict[str, Receipt]
    labelled: list[str]  # ids that are no longer pending


class _Versioned(msgspec.Struct):
    format: int


def decode_head(data: bytes | None) -> Head:
    if not data:
        return Head()
    found = msgspec.json.decode(data, type=_Versioned).format
    if found > FORMAT:
        raise Conflict(
            "newer_format",
            f"This model is stored in format {found}, and this elmstream reads up to {FORMAT}. "
            "Upgrade elmstream; the model is untouched.",
        )
    return msgspec.json.decode(data, type=Head)
