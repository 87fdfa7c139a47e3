import csv
import io
import subprocess
from contextlib import closing

import numpy as np
import pytest

from elmstream import Client
from elmstream.sources.brokers.redis_stream import StreamReader
from tests.sources.brokers.support import RedisStream, records
from tests.support.processes import RedisServer, free_port


def test_fields_are_typed_as_csv_cells_are(follow, stream, client, service):
    rows = [
        {
            "amount": ["1.5", "NA", "NaN", "-2e3"][n % 4],
            "zip": f"00{n % 5}",
            "city": ['Oslo, "Norge"', "Lima\nPerú", ""][n % 3],
            "member": ["true", "False"][n % 2],
            "at": f"2024-01-{n + 1:02}",
            "y": f"{n / 4}",
        }
        for n in range(24)
    ]
    stream.add(rows)
    follow(stream)
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(row.values() for row in rows)])
    with Client(service.url, f"{client.model}-csv") as twin:
        twin.configure(algorithm="os-elm", hidden_units=8)
        twin.learn_bytes(text.getvalue().encode(), "text/csv")
        expected, found = twin.summary(["beta"]), client.summary(["beta"])
        twin.delete()
    assert (found["task"], found["columns"]) == ("regression", expected["columns"])
    assert np.allclose(found["arrays"]["beta"], expected["arrays"]["beta"])


def test_entries_may_leave_fields_out_or_reorder_them(follow, stream, client, bodies):
    stream.add([{"a": 1, "b": 2, "y": 0}, {"y": 1, "b": 3}, {"b": 4, "y": 1}])
    assert "No row has" in follow(stream, "--block-rows", 2).err
    assert bodies == [b'"a","b","y"\n1,2,0\n,3,1\n', b'"b","y"\n4,1\n']


def test_entries_that_csv_would_misread_are_bad_records(follow, stream, client, dead):
    stream.add([*records(0, 3), {"n": "", "y": " "}, {"n": b"\xff", "y": "a"}])
    stream.client.execute_command("XADD", stream.name, "*", "n", 1, "n", 2, "y", "a")
    follow(stream, dead.flag)
    assert [letter["code"] for letter in dead.read()] == ["bad_entry"] * 3
    assert client.summary()["rows_seen"] == 3


def test_entries_removed_before_they_were_read_are_counted_once(follow, stream, client):
    stream.add(records(0, 9))
    stream.client.xtrim(stream.name, 5, approximate=False)
    assert follow(stream).err == ""  # a new source starts wherever the stream does
    stream.add(records(9, 19))
    stream.client.xtrim(stream.name, 3, approximate=False)
    assert "7 entries" in follow(stream, "--block-rows", 2).err
    ids = stream.add(records(19, 23))
    stream.client.xdel(stream.name, ids[1])
    assert "1 entries" in follow(stream).err
    stream.client.xdel(stream.name, ids[3])  # the entry at the position, which is learned
    assert follow(stream).err == ""
    assert client.summary()["rows_seen"] == 5 + 3 + 3


def test_the_group_shows_the_lag(follow, stream):
    stream.add(records(0, 5))
    follow(stream)
    stream.add(records(5, 8))
    assert [group["lag"] for group in stream.client.xinfo_groups(stream.name)] == [3]


@pytest.mark.parametrize("ids", [range(1, 3), range(1, 9)])
def test_a_stream_recreated_with_old_ids_is_refused(follow, stream, ids):
    for n, record in enumerate(records(0, 5), 1):
        stream.client.xadd(stream.name, record, f"{n}-0")
    follow(stream)
    stream.client.delete(stream.name)
    for n in ids:
        stream.client.xadd(stream.name, records(n + 10, n + 11)[0], f"{n}-0")
    assert "recreated" in follow(stream, status=1).err


def test_a_stream_recreated_with_later_ids_is_read_on(follow, stream, client):
    stream.add(records(0, 5))
    follow(stream)
    stream.client.delete(stream.name)
    assert "has no stream" in follow(stream, status=1).err
    stream.add(records(5, 14))
    assert "was deleted" in follow(stream).err
    assert client.summary()["rows_seen"] == 14


def test_a_position_can_be_set_by_hand(follow, stream, client):
    ids = stream.add(records(0, 9))
    client.move_positions(source=f"redis:{stream.name}", position=ids[2])
    result = follow(stream, "--block-rows", 2)
    assert (result.out, result.err) == ("Learned 6 rows.\n", "")


def test_tls_with_a_password_from_the_environment(follow, started, tmp_path, monkeypatch):
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj "
    request += "/CN=redis -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True
    )
    tls = {"tls_port": port, "tls_cert_file": cert, "tls_key_file": key, "tls_auth_clients": "no"}
    stream = RedisStream(started(RedisServer(tmp_path, requirepass="hunter2", **tls)))
    stream.add(records(0, 3))
    stream.url = f"rediss://127.0.0.1:{port}?stream={stream.name}"
    assert "ssl_ca_certs=FILE" in follow(stream, status=1).err
    monkeypatch.setenv("ELMSTREAM_OPTION_SSL_CA_CERTS", str(cert))
    assert "login" in follow(stream, status=1).err
    monkeypatch.setenv("ELMSTREAM_OPTION_PASSWORD", "hunter2")
    assert "login" in follow(stream, "--option", "password=wrong", status=1).err
    assert "Learned 3 rows" in follow(stream).out


def test_entries_fetched_ahead_follow_on_and_are_dropped_by_a_seek(stream):
    ids = stream.add(records(0, 9))
    with closing(StreamReader(stream.url, {}, "s", "group", until_end=False)) as reader:
        reader.seek({})
        first, second, shorter = (reader.read(rows, 0) for rows in (2, 2, 1))
        assert [entry.id for entry in (*first, *second, *shorter)] == ids[:5]
        reader.seek({"s": first[0].position()})
        assert [(entry.id, entry.number) for entry in reader.read(1, 0)] == [(ids[1], 2)]
