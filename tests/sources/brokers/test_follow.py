"""What holds for both kinds of source."""

import json
import os
import signal
import sys
import time

import httpx
import pytest

from elmstream import Client
from elmstream.client.transport import Transport
from elmstream.errors import TooLarge
from elmstream.sources.brokers import reader
from elmstream.sources.brokers.follower import Follower
from elmstream.sources.brokers.redis_stream import StreamReader
from tests.sources.brokers.support import records
from tests.support.processes import free_port, wait_for


def rows_seen(client):
    return client.summary()["rows_seen"]


def test_it_resumes_from_the_models_positions(follow, source, client):
    source.add(records(0, 50))
    assert "Learned 50 rows" in follow(source, "--block-rows", 20).out
    assert client.summary()["version"] == 3
    assert "Learned 0 rows" in follow(source).out
    version = client.checkpoint()["version"]
    source.add(records(50, 57))
    assert "Learned 7 rows" in follow(source).out
    client.rollback(version)
    assert "Learned 0 rows" in follow(source).out
    client.rollback(version, positions="rewind")
    assert "Learned 7 rows" in follow(source).out
    assert rows_seen(client) == 57
    client.delete()
    assert "Learned 57 rows" in follow(source, "--config", '{"hidden_units": 4}').out
    assert (client.summary()["hidden_units"], client.keys()) == (4, [])


def test_a_block_whose_reply_is_lost_is_learned_once(follow, source, client, monkeypatch):
    send = Transport.request

    def twice(self, method, path, *args, **options):
        if path.endswith("/blocks"):
            send(self, method, path, *args, **options)
        return send(self, method, path, *args, **options)

    monkeypatch.setattr(Transport, "request", twice)
    source.add(records(0, 30))
    follow(source, "--block-rows", 12)
    assert rows_seen(client) == 30


def test_until_end_ends_though_the_source_keeps_growing(follow, source, client, monkeypatch):
    def grow_and_run(follower, run=Follower.run):
        source.add(records(9, 99))
        return run(follower)

    monkeypatch.setattr(Follower, "run", grow_and_run)
    source.add(records(0, 9))
    assert "Learned 9 rows" in follow(source, "--block-rows", 4).out


def test_a_running_follower_flushes_rewinds_and_stops_at_a_delete(follow, stream, client):
    def meanwhile():
        stream.add(records(0, 5))
        wait_for(lambda: rows_seen(client) == 5)
        snapshot = client.snapshot()
        stream.add(records(5, 8))
        wait_for(lambda: rows_seen(client) == 8)
        assert client.restore(snapshot)["rows_seen"] == 5
        wait_for(lambda: rows_seen(client) == 8)
        client.delete()
        wait_for(lambda: signal.getsignal(signal.SIGALRM) == signal.SIG_DFL)  # it has ended

    result = follow(stream, "--flush-seconds", 0.1, meanwhile=meanwhile, status=1)
    assert "was deleted" in result.err
    assert "lag" not in result.err
    assert client.model not in [model["model"] for model in client.models()]


@pytest.fixture
def sigterm_after_a_read(monkeypatch):
    read = StreamReader.read

    def interrupted(*args):
        entries = read(*args)
        os.kill(os.getpid(), signal.SIGTERM)
        return entries

    monkeypatch.setattr(StreamReader, "read", interrupted)


def test_sigterm_sends_the_pending_block(follow, stream, client, monkeypatch):
    stream.add(records(0, 5))
    reads, read = [], StreamReader.read
    monkeypatch.setattr(StreamReader, "read", lambda *args: reads.append(1) or read(*args))

    def meanwhile():
        wait_for(lambda: len(reads) > 2)
        assert rows_seen(client) == 0

    assert "Learned 5 rows" in follow(stream, "--flush-seconds", 600, meanwhile=meanwhile).out


def test_until_end_does_not_exit_0_before_the_end(follow, stream, client, sigterm_after_a_read):
    stream.add(records(0, 30))
    with pytest.raises(SystemExit, match="143"):
        follow(stream, "--block-rows", 10)
    assert rows_seen(client) == 10


def test_a_bad_record_stops_it_after_those_before(follow, source, client, dead):
    good = records(0, 30)
    ids = source.add([*good[:13], {"n": 13, "x": "oops", "y": "a"}, *good[13:]])
    place = f"id {ids[13]}" if ids else "partition 1, offset 3"
    for _ in range(2):
        error = follow(source, status=1).err
        assert f"{place}: Column" in error
        assert "oops" in error
        assert rows_seen(client) == 13
    assert "Set 1 bad record aside" in follow(source, dead.flag).out
    assert rows_seen(client) == 30
    [letter] = dead.read()
    assert (letter["code"], letter["column"]) == ("not_a_number", "x")
    assert "oops" in json.dumps(letter["record"])


def test_bad_records_of_every_kind_leave_their_neighbours_learned(follow, source, client, dead):
    source.add(records(0, 10))
    follow(source)
    bad = [{"n": 1, "x": 1}, {"n": 1, "new": 1, "y": "a"}, {"x": "1e99", "y": "a"}, {"z": 1}]
    source.add([row for n, one in enumerate(bad) for row in (one, *records(9 * n, 9 * n + 9))])
    follow(source, dead.flag)
    assert (rows_seen(client), len(dead.read())) == (46, 4)
    source.add(bad)  # a block of nothing else still moves the positions
    assert "Set 4 bad records" in follow(source, dead.flag).out
    assert follow(source).out == "Learned 0 rows.\n"
    assert (rows_seen(client), len(dead.read())) == (46, 8)


def test_a_mistyped_weight_stops_it_on_a_model_that_has_rows_too(follow, stream, dead, client):
    stream.add(records(0, 5))
    follow(stream)
    stream.add(records(5, 10))
    assert "wt" in follow(stream, dead.flag, "--weight=wt", status=1).err
    assert (rows_seen(client), dead.read()) == (5, [])


def test_a_dead_letter_is_written_once_and_before_its_position_moves(follow, stream, dead, client):
    stream.add([*records(0, 5), {"n": 1, "x": 1}])

    def crash(self, data, *args, send=Client.learn_bytes, **query):
        if dead.path.stat().st_size:
            raise KeyboardInterrupt
        return send(self, data, *args, **query)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "learn_bytes", crash)
        follow(stream, dead.flag, status=130)
    assert (len(dead.read()), client.positions()) == (1, {})
    with dead.path.open("a") as file:
        file.write('{"cut short')
    stream.add([{"n": 2, "x": 2}])
    follow(stream, dead.flag)
    first, torn, second = dead.path.read_text().splitlines()
    assert [json.loads(line)["record"]["n"] for line in (first, second)] == ["1", "2"]
    assert (torn, rows_seen(client)) == ('{"cut short', 5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--target", "typo"], "'typo' is missing"), (["--target", "n"], "--task regression")],
)
def test_a_wrong_flag_sends_nothing_to_the_dead_letters(follow, stream, dead, flags, message):
    stream.add(records(0, 20))
    assert message in follow(stream, dead.flag, *flags, status=1).err.replace('"', "'")
    assert dead.read() == []


def test_a_block_past_a_limit_is_split(follow, stream, client, monkeypatch, bodies):
    send = Transport.request

    def limited(self, method, path, content=None, *args, **options):
        if content and content.count(b"\n") > 11:
            raise TooLarge("too_many_rows", "Send fewer.")
        return send(self, method, path, content, *args, **options)

    monkeypatch.setattr(Transport, "request", limited)
    stream.add(records(0, 45))
    follow(stream)
    sent = [int(line.split(b",")[0]) for body in bodies for line in body.splitlines()[1:]]
    assert (sent, rows_seen(client)) == (list(range(45)), 45)


@pytest.mark.parametrize(
    "words",
    [
        ["kafka://me:hunter2@{closed}/t"],
        ["kafka://{closed}/t?sasl.password=hunter2"],
        ["kafka://{closed}/t", "--option", "hunter2"],
        ["kafka://{closed}/t", "--option", "sasl.passwrd=hunter2"],
        ["kafka://{closed}/t", "--option", "sasl.password=hunter2", "--option", "debug=conf"],
        ["kafka://{closed}/t", "--option", "auto.offset.reset=latest"],
        ["redis://:hunter2@{closed}/0?stream=s"],
        ["redis://:hunter2@{closed}/0"],
        ["redis://:hunter2/x@{closed}/0?stream=s"],
        ["redis://{closed}/0?stream=s&ssl_password=hunter2"],
        ["amqp://me:hunter2@{closed}/t"],
    ],
)
def test_a_wrong_address_or_option_is_explained_without_its_secret(follow, words, monkeypatch):
    monkeypatch.setattr(reader, "FIRST_CONTACT_SECONDS", 0)
    closed = f"127.0.0.1:{free_port()}"
    result = follow(*(word.format(closed=closed) for word in words), status=1)
    assert result.err.splitlines()[-1].startswith("elmstream: ")
    assert "hunter2" not in result.out + result.err


def test_a_traceback_holds_no_secret(follow, stream, monkeypatch, capsys):
    stream.add(records(0, 1))
    monkeypatch.setattr(Follower, "run", lambda _: {}["key hunter2"])
    with pytest.raises(SystemExit, match="1"):
        follow(stream.url.replace("//", "//default:hunter2@"))
    assert "KeyError: 'key ***'" in capsys.readouterr().err


def test_the_missing_extra_is_named(follow, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    monkeypatch.delitem(sys.modules, "elmstream.sources.brokers.kafka", raising=False)
    assert "pip install confluent-kafka" in follow("kafka://127.0.0.1:1/t", status=1).err


def test_it_backs_off_on_429_and_503(follow, stream, client, monkeypatch):
    statuses, send, times = [429, 503], httpx.Client.send, []

    def busy(self, request, **options):
        if request.url.path.endswith("/blocks"):
            times.append(time.monotonic())
            if statuses:
                return httpx.Response(statuses.pop(), json={"code": "busy", "detail": "Busy."})
        return send(self, request, **options)

    monkeypatch.setattr(httpx.Client, "send", busy)
    stream.add(records(0, 5))
    assert follow(stream).err == "warning: Busy. Trying again.\n"
    assert times[2] - times[1] >= 0.1
    assert rows_seen(client) == 5
