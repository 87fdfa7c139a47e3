"""Commits of made-up bytes, which the store never looks into."""

import secrets
import zlib

from elmstream.store.records import Checkpoint, Commit, Head


def commit_after(parent, checkpoint=None, view=None, receipts=None, labelled=()):
    """A model's first commit always has a checkpoint. The newest three stay."""
    sequence, token, kept = parent.sequence + 1, secrets.token_hex(4), parent.checkpoints
    if checkpoint is None and not parent.token:
        checkpoint = b"first"
    if checkpoint is not None:
        size, checksum = len(checkpoint), zlib.crc32(checkpoint)
        kept = [*kept[-2:], Checkpoint(token, sequence, token, sequence, 1, "", size, checksum)]
    head = Head(token=token, sequence=sequence, version=sequence, checkpoints=kept)
    entry, point = b"entry %d" % sequence, b"%d" % sequence
    view = view or {"moving": entry}
    return Commit(parent, head, view, entry, checkpoint, point, receipts or {}, list(labelled))


async def advance(model, **parts):
    """Make one more commit, and return the new head."""
    commit = commit_after(await model.head(), **parts)
    assert await model.commit(commit, model.lease())
    return commit.head
