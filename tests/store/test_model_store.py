"""One model in a real Redis."""

import asyncio
import itertools
import random
import time

import pytest

from elmstream.errors import Busy, InvalidInput, Unavailable
from elmstream.store import checkpoints, lease, pieces
from elmstream.store.checkpoints import thin
from elmstream.store.commit import RECENT_POINTS, thinned_point
from elmstream.store.pieces import PIECE_BYTES
from elmstream.store.records import Checkpoint, Damaged, Head, Receipt
from tests.store.commits import advance, commit_after
from tests.support.processes import RedisServer

pytestmark = pytest.mark.anyio

LARGE = random.Random(0).randbytes(2 * PIECE_BYTES + 5)


@pytest.fixture
def stored(open_store, prefix):
    return open_store(prefix=prefix, idempotency_keys=3).model("m")


def contents(redis, prefix):
    return {key: redis.dump(key) for key in redis.scan_iter(f"{prefix}:*", 1_000)}


def receipt(version):
    return Receipt("digest", {"version": version}, [("epoch", version)])


async def pending_rows(stored, ids):
    return {key: row.data for key, row in (await stored.pending.read(ids)).rows.items()}


async def pending_counts(stored):
    counts = (await stored.pending.read()).counts
    return {name: counts[name] for name in ("pending", "expired", "not_kept")}


async def entries(stored, start, head):
    batches = stored.log(start.sequence, start.token, head)
    return [entry.data async for batch in batches for entry in batch]


async def test_of_racing_commits_exactly_one_lands(stored):
    for parent in (Head(), None):
        parent = parent or await stored.head()
        rivals = [commit_after(parent) for _ in range(8)]
        landed = await asyncio.gather(*(stored.commit(one, stored.lease()) for one in rivals))
        assert sum(landed) == 1
        assert await stored.head() == rivals[landed.index(True)].head


async def test_a_refused_commit_changes_nothing(stored, redis, prefix):
    old = await advance(stored)
    await advance(stored)
    await stored.pending.keep([("id", b"row")], 60, 10, epoch="")
    before = contents(redis, prefix)
    late = commit_after(old, LARGE, receipts={"key": receipt(2)}, labelled=["id"])
    assert not await stored.commit(late, stored.lease())
    assert contents(redis, prefix) == before


async def test_the_same_version_of_another_history_is_refused(stored):
    old = await advance(stored)
    await stored.delete()
    assert (await advance(stored)).version == old.version
    assert not await stored.commit(commit_after(old), stored.lease())


async def test_a_checkpoint_goes_in_chunks_and_never_expires(stored, redis, keys):
    [checkpoint] = (await advance(stored, checkpoint=LARGE)).checkpoints
    key = keys.checkpoint(checkpoint.id)
    assert [redis.hstrlen(key, index) for index in range(4)] == [PIECE_BYTES, PIECE_BYTES, 5, 0]
    assert redis.ttl(key) == -1
    assert await stored.checkpoint(checkpoint) == LARGE
    redis.hdel(key, 1)
    with pytest.raises(Damaged):
        await stored.checkpoint(checkpoint)


async def test_chunks_that_no_commit_adopts_expire(open_store, redis, keys):
    await checkpoints.stage(open_store().redis, keys.checkpoint("left"), LARGE)
    assert 0 < redis.ttl(keys.checkpoint("left")) <= pieces.STAGED_SECONDS


async def test_a_checkpoint_whose_chunks_expired_is_not_adopted(stored, monkeypatch):
    head = await advance(stored)
    monkeypatch.setattr(pieces, "STAGED_SECONDS", 0)
    assert not await stored.commit(commit_after(head, LARGE), stored.lease())
    assert await stored.head() == head


async def test_the_log_reaches_back_to_the_checkpoint_before_the_newest(stored, redis, prefix):
    heads = [await advance(stored, checkpoint=b"c" if n % 10 == 0 else None) for n in range(50)]
    assert await entries(stored, heads[30], heads[-1]) == [b"entry %d" % n for n in range(32, 51)]
    with pytest.raises(Damaged):
        await entries(stored, heads[29], heads[-1])
    assert sum(b":checkpoint:" in key for key in contents(redis, prefix)) == 3


async def test_a_gap_or_a_foreign_start_in_the_log_is_noticed(stored, redis, keys):
    heads = [await advance(stored) for _ in range(4)]
    with pytest.raises(Damaged):
        await entries(stored, Head(token="other", sequence=2), heads[-1])
    redis.xdel(keys.log, "3-0")
    with pytest.raises(Damaged):
        await entries(stored, heads[0], heads[-1])


async def test_an_entry_that_fails_its_checksum_is_noticed(stored, redis, keys):
    first, second = await advance(stored), await advance(stored)
    [(_, fields)] = redis.xrange(keys.log)
    redis.delete(keys.log)
    redis.xadd(keys.log, {**fields, b"data": b"entry ?"}, "2-0")
    with pytest.raises(Damaged):
        await entries(stored, first, second)


def test_thinning_keeps_the_newest_two_checkpoints_and_an_old_one():
    kept = []
    for version in range(1, 2_001):
        kept = thin([*kept, Checkpoint("", version, "", version, 1, "", 0, 0)], 8)
    versions = [checkpoint.version for checkpoint in kept]
    assert len(versions) == 8
    assert versions[-2:] == [1_999, 2_000]
    assert versions[0] < 1_500


async def test_history_keeps_recent_points_and_ever_fewer_old_ones(stored):
    for _ in range(2 * RECENT_POINTS):
        await advance(stored)
    expected = [*range(2, RECENT_POINTS + 1, 2), *range(RECENT_POINTS + 1, 2 * RECENT_POINTS + 1)]
    assert list(map(int, await stored.history())) == expected
    commits = range(1, 1_000_001)
    assert len(set(commits) - set(map(thinned_point, commits))) < 600


async def test_only_the_newest_receipts_stay(stored, redis, keys):
    names = [f"key {n}" for n in range(1, 13)]  # "key 10" sorts before "key 9"
    for version, name in enumerate(names, 1):
        await advance(stored, receipts={name: receipt(version)})
    assert (await stored.begin(names)).receipts == {f"key {n}": receipt(n) for n in (10, 11, 12)}
    assert redis.hlen(keys.receipts) == redis.zcard(keys.receipt_order) == 3


async def test_keys_are_matched_as_plain_text(stored):
    names = ["a*[é]\\1", "a*[é]\\2", "abé1"]
    await advance(stored, receipts=dict.fromkeys(names, receipt(1)))
    assert sorted(await stored.receipts("a*[é]\\")) == names[:2]


async def test_one_writer_holds_the_lease_until_its_commit(stored, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_MILLISECONDS", 60_000)
    holder = stored.lease()
    await holder.take(time.monotonic())
    with pytest.raises(Busy):
        await stored.lease().take(time.monotonic())
    assert (await stored.begin([])).leased
    assert await stored.commit(commit_after(Head()), holder)
    assert not holder.held
    assert not (await stored.begin([])).leased


async def test_a_lease_is_renewed_until_it_is_abandoned(stored, redis, keys):
    holder = stored.lease()
    await holder.take(time.monotonic())
    redis.pexpire(keys.lease, 600_000)
    async with asyncio.timeout(30):
        while redis.pttl(keys.lease) > lease.LEASE_MILLISECONDS:
            await asyncio.sleep(0.02)
    assert redis.get(keys.lease) == holder.holder.encode()
    holder.abandon()
    redis.pexpire(keys.lease, 50)
    successor = stored.lease()
    await successor.take(time.monotonic() + 30)
    await successor.release()
    assert not redis.exists(keys.lease)


async def test_a_writer_never_ends_a_lease_that_has_passed_to_another(stored, redis, keys):
    for finish in (lambda old: old.release(), lambda old: stored.commit(commit_after(Head()), old)):
        redis.delete(keys.lease)
        old = stored.lease()
        await old.take(time.monotonic())
        redis.set(keys.lease, "another", ex=60)
        await finish(old)
        assert redis.get(keys.lease) == b"another"


async def test_a_waiting_writer_has_the_next_turn(stored, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_MILLISECONDS", 60_000)
    monkeypatch.setattr(lease, "NEXT_TURN_MILLISECONDS", 60_000)
    busy, waiting = stored.lease(), stored.lease()
    await busy.take(time.monotonic())
    with pytest.raises(Busy):
        await waiting.take(time.monotonic())
    await busy.release()
    with pytest.raises(Busy):
        await stored.lease().take(time.monotonic())
    await waiting.take(time.monotonic())
    await waiting.release()


async def test_pending_rows_are_capped_and_an_id_keeps_its_first_row(stored):
    await advance(stored)
    rows = [(str(n), b"row %d" % n) for n in range(1_200)]
    assert await stored.pending.keep(rows, 60, 1_100, epoch="") == 100
    assert await stored.pending.keep([("0", b"again")], 60, 1_100, epoch="") == 0
    assert await pending_rows(stored, [row_id for row_id, _ in rows]) == dict(rows[:1_100])
    await advance(stored, labelled=["0", "1"])
    assert await pending_rows(stored, ["0", "1", "2"]) == {"2": b"row 2"}
    assert await pending_counts(stored) == {"pending": 1_098, "expired": 0, "not_kept": 100}


async def test_expired_rows_are_counted_once_and_make_room(stored, redis, keys):
    await stored.pending.keep([("a", b"old"), ("b", b"old")], 0, 2, epoch="")
    assert await pending_rows(stored, ["a", "b"]) == {}
    assert await pending_counts(stored) == {"pending": 0, "expired": 2, "not_kept": 0}
    assert await stored.pending.keep([("a", b"new"), ("c", b"new")], 60, 2, epoch="") == 0
    assert await pending_counts(stored) == {"pending": 2, "expired": 2, "not_kept": 0}
    assert redis.hgetall(keys.pending) == {b"a": b"new", b"c": b"new"}


async def test_deleting_removes_every_key_of_that_model_alone(open_store, redis, prefix):
    store = open_store(prefix=prefix)
    await advance(store.model("m.2"))
    before = contents(redis, prefix)
    stored = store.model("m")
    await store.add_name("m")
    for version in range(1, 6):
        await advance(stored, checkpoint=b"c", receipts={str(version): receipt(version)})
    await stored.pending.keep([("a", b"row"), ("b", b"row")], 60, 1, epoch="")
    epoch = (await stored.head()).epoch
    assert await store.delete("m")
    assert await stored.pending.keep([("late", b"row")], 60, 1, epoch) is None
    assert not await store.delete("m")
    assert contents(redis, prefix) == before


async def test_a_name_with_no_model_is_not_listed_and_takes_no_room(open_store):
    store = open_store(max_models=2)
    for name in ("failed", "real"):
        await store.add_name(name)
    head = await advance(store.model("real"))
    assert await store.page(10, None) == ({"real": head}, None)
    await store.check_room("second")
    await store.add_name("second")
    await advance(store.model("second"))
    with pytest.raises(InvalidInput, match="already holds 2"):
        await store.check_room("third")
    await store.check_room("real")


async def test_a_full_redis_refuses_commits_whole_and_allows_the_rest(
    open_store, started, tmp_path
):
    server = started(RedisServer(tmp_path))
    stored = open_store(redis_url=server.url, prefix="p").model("m")
    head = await advance(stored)
    before = contents(server.client, "p")
    # With ever more room: the first chunk is refused, then a later one, then the commit itself.
    for room in itertools.count(-PIECE_BYTES // 2, PIECE_BYTES // 4):
        server.client.config_set("maxmemory", server.client.info("memory")["used_memory"] + room)
        try:
            head = await advance(stored, checkpoint=LARGE)
            break
        except Unavailable as error:
            assert error.code == "redis_full"
            assert contents(server.client, "p") == before
    assert room > PIECE_BYTES
    server.client.config_set("maxmemory", 1)
    assert (await stored.view("", {})).head == head
    assert await stored.checkpoint(head.checkpoints[-1]) == LARGE
    assert await stored.delete()
    assert server.client.dbsize() == 0
