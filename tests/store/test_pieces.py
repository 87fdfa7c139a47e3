"""Views in any number of parts, archive segments, and fits, in a real Redis."""

import random

import pytest

from elmstream.errors import Unavailable
from elmstream.store import pieces
from elmstream.store.archive import plan_archive
from elmstream.store.fits import DueFit, NotStarted
from elmstream.store.keys import Keys
from elmstream.store.records import Checkpoint, Head
from tests.store.commits import advance, commit_after
from tests.support.processes import RedisServer

pytestmark = pytest.mark.anyio

LARGE = random.Random(0).randbytes(pieces.BYTES_PER_CALL + pieces.PIECE_BYTES + 5)
FIT = DueFit(b"request", 10, ("a", "b"))


@pytest.fixture
def stored(open_store, prefix):
    return open_store(prefix=prefix).model("m")


@pytest.mark.parametrize("stored_format", [1, 2])
async def test_a_reader_gets_only_the_parts_that_it_lacks(stored, stored_format):
    assert await stored.view("", {}) is None
    await advance(stored, view={"fixed": b"f", "moving": b"1"}, format=stored_format)
    first = await stored.view("", {})
    assert first.parts == {"fixed": b"f", "moving": b"1"}
    assert await stored.view(first.head.token, first.tokens) is None
    head = await advance(stored, view={"moving": b"2"})
    second = await stored.view(first.head.token, first.tokens)
    assert (second.head, second.parts) == (head, {"moving": b"2"})
    await stored.delete()
    gone = await stored.view(head.token, second.tokens)
    assert (gone.head, gone.tokens) == (Head(), {})


async def test_a_large_view_goes_in_pieces_and_leaves_none_behind(stored, redis, keys):
    await advance(stored, view={"setup": b"format 1", "moving": b"0"})
    many = {f"part {number}": b"%d" % number * 2_000 for number in range(1_500)}
    whole = {"trees": LARGE, **many, "moving": b"1"}
    await advance(stored, view=whole, removed_parts=None, format=2)
    first = await stored.view("", {})
    assert first.parts == whole
    assert max(map(len, redis.hvals(keys.pieces))) == pieces.PIECE_BYTES
    assert await stored.view(first.head.token, first.tokens) is None
    await advance(stored, view={"part 7": b"new", "moving": b"2"}, removed_parts=["trees"])
    second = await stored.view(first.head.token, first.tokens)
    assert second.parts == {"part 7": b"new", "moving": b"2"}
    assert second.tokens.keys() == {*many, "moving"}
    await advance(stored, view={"moving": b"3"}, removed_parts=None)
    assert redis.hvals(keys.pieces) == [b"3"]
    assert not redis.exists(keys.view, keys.staged)


async def test_a_reader_that_is_overtaken_gets_the_newer_view_whole(stored, monkeypatch):
    await advance(stored, view={"trees": LARGE, "moving": b"1"}, format=2)
    read = pieces.read

    async def read_after_a_commit(*args):
        monkeypatch.setattr(pieces, "read", read)
        await advance(stored, view={"trees": LARGE[1:], "moving": b"2"})
        return await read(*args)

    monkeypatch.setattr(pieces, "read", read_after_a_commit)
    update = await stored.view("", {})
    assert (update.head.version, update.parts) == (2, {"trees": LARGE[1:], "moving": b"2"})


async def test_what_a_dead_writer_staged_expires_or_goes_with_the_next_commit(
    open_store, stored, redis, keys
):
    connection = open_store().redis
    assert await pieces.stage(connection, keys, "", "dead", {"left": b"x"})
    assert redis.ttl(keys.pieces) > 0 and redis.ttl(keys.staged) > 0
    head = await advance(stored, view={"moving": b"1"}, format=2)
    assert (redis.ttl(keys.pieces), redis.hvals(keys.pieces)) == (-1, [b"1"])
    for writer in ("dead", "also dead"):
        assert await pieces.stage(connection, keys, head.token, writer, {writer: b"x"})
    assert redis.hlen(keys.pieces) == 2
    await advance(stored, view={"moving": b"2"})
    assert not await pieces.stage(connection, keys, head.token, "late", {"late": b"x"})
    assert redis.hvals(keys.pieces) == [b"2"]


async def test_a_commit_whose_pieces_another_writer_removed_is_refused(stored, monkeypatch):
    head = await advance(stored, format=2)
    stage = pieces.stage

    async def stage_before_a_rival(redis, keys, parent, token, own):
        await stage(redis, keys, parent, token, own)
        return await stage(redis, keys, parent, "rival", {"rival's": b"x"})

    monkeypatch.setattr(pieces, "stage", stage_before_a_rival)
    assert not await stored.commit(commit_after(head, view={"moving": LARGE}), stored.lease())
    assert await stored.head() == head


async def test_a_full_redis_keeps_no_piece_of_a_refused_view(open_store, started, tmp_path):
    server = started(RedisServer(tmp_path))
    stored = open_store(redis_url=server.url, prefix="p").model("m")
    await advance(stored, view={"moving": b"1"}, format=2)
    server.client.config_set("maxmemory", server.client.info("memory")["used_memory"] + 12 * 2**20)
    with pytest.raises(Unavailable, match="out of memory"):
        await advance(stored, view={"moving": LARGE * 5})
    assert server.client.hvals(Keys("p", "m").pieces) == [b"1"]


def test_a_segment_stays_while_a_checkpoint_refers_to_it_and_there_is_room():
    def head(sequence, *checkpoints):
        kept = [Checkpoint("", at, "", at, 1, "", 0, 0) for at in checkpoints]
        return Head(sequence=sequence, checkpoints=kept)

    def step(index, in_use, at, max_bytes=30):
        in_memory = dict.fromkeys(in_use, bytes(10))
        return plan_archive(index, in_use, in_memory, at, max_bytes)

    first = step({}, "ab", head(1, 1))
    assert step(first.index, "ab", head(2, 1)) is None
    second = step(first.index, "bc", head(3, 1))
    assert (set(second.index), list(second.added), second.removed) == (set("abc"), ["c"], [])
    assert step(second.index, "bd", head(4, 1)).removed == ["c"]  # which no checkpoint has
    assert step(second.index, "bcd", head(4, 1)).removed == ["a"]  # for which there is no room
    assert step(second.index, "bc", head(4, 4)).removed == ["a"]  # whose checkpoint has gone
    rolled_back = step(second.index, "ab", head(4, 1, 3))
    assert (rolled_back.added, rolled_back.index["a"].last, rolled_back.index["c"].last) == (
        {},
        None,
        3,
    )


async def test_one_fitter_holds_a_fit_and_its_result_waits_for_a_commit(stored):
    assert await stored.fits().start() == NotStarted("none")
    await advance(stored, fit="1", request=FIT)
    attempt = stored.fits()
    assert await attempt.start() == FIT
    assert (await stored.fits().start()).reason == "wait"
    await advance(stored, fit="2", request=DueFit(b"later", 20, ()))  # it is not cancelled
    assert await attempt.finish(FIT, LARGE, rest_seconds=60)
    assert await stored.fits().start() == NotStarted("finished")
    assert await stored.fits().result() == LARGE
    await advance(stored, fit="2", adopts_fit=True)
    assert await stored.fits().result() is None
    assert 50 < (await stored.fits().start()).seconds <= 60
    await stored.fits().hurry()
    assert (await stored.fits().start()).request == b"later"


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("event", ["new epoch", "delete", "trees off"])
async def test_a_fit_of_another_history_leaves_no_result(stored, redis, keys, event, finished):
    await advance(stored, fit="1", request=FIT)
    attempt = stored.fits()
    await attempt.start()
    if finished:
        assert await attempt.finish(FIT, b"trees", 0)
    if event == "delete":
        await stored.delete()
    await advance(stored, **({} if event == "trees off" else {"lineage": {"new": 0}, "fit": "1"}))
    assert not await attempt.renew()
    assert not await attempt.finish(FIT, b"trees", 0)
    await attempt.fail("too late")
    assert not redis.exists(keys.fit_result, keys.fit_lease)
    assert (await stored.fits().failures()).count == 0
