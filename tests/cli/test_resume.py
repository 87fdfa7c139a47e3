"""Rows that an earlier file or an earlier release has taught, and pipes that don't end."""

import csv
import io
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest

from elmstream import Client
from elmstream.errors import TooLarge
from elmstream.sources.files.resume.keys import BlockKey
from tests.support.processes import wait_for


def export(ids, value=lambda n: n % 7):
    return ["n,x,target", *(f"{n},{value(n)},{'ab'[n % 2]}" for n in ids)]


@pytest.fixture
def learn(command, write):
    return lambda rows, *flags: command("learn", write(rows), "--block-rows", 40, *flags)


@pytest.mark.parametrize("flags", [[], ["--shuffle"]], ids=["in order", "shuffled"])
@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_with_ids_a_rolling_window_is_learned_once(learn, sent, step, flags):
    for start in (0, 30, 55, 154, 154):
        result = learn(export(range(start, start + 100)[::step]), "--id", "n", *flags)
        assert "warning" not in result.err
    assert sorted(sent) == list(range(254))


def test_a_window_resumes_and_a_corrected_row_is_not_learned_twice(command, write, learn, sent):
    learn(export(range(100)), "--id", "n")
    second = export(range(30, 200), lambda n: 99 if n == 99 else n % 7)
    sent.stop_at = 120
    command("learn", write(second), "--id", "n", "--block-rows", 20, status=130)
    assert "Skipped 90 rows" in learn(second, "--id", "n").out
    assert sent == list(range(200))


def test_without_ids_the_shared_rows_bring_a_warning(command, learn, sent):
    assert "shares" not in learn(export(range(100))).err
    assert "shares 70 rows with an earlier file" in learn(export(range(30, 130))).err
    piped = "\n".join(export(range(100, 200))).encode()
    assert "shares 30 rows" in command("learn", "-", stdin=piped).err
    assert len(sent) == 300
    learn(export(range(150, 210)), "--id", "n")
    assert sent[300:] == list(range(200, 210))


@pytest.mark.parametrize(
    ("second", "learned"),
    [
        (export(range(100), lambda n: n % 7 + 10), 100),
        (export(sorted(range(30, 130), key=lambda n: n % 10)), 100),
        (export([*range(30, 60), 999, *range(60, 130)]), 71),
    ],
    ids=["customers' ids", "another order", "a late row"],
)
def test_no_row_is_skipped_in_doubt(learn, sent, second, learned):
    learn(export(range(100)), "--id", "n")
    assert "has ids that were learned" in learn(second, "--id", "n").err
    assert len(sent) == 100 + learned


@pytest.mark.parametrize("flags", [[], ["--shuffle"]], ids=["in order", "shuffled"])
def test_blocks_that_are_too_much_work_are_halved(command, write, sent, monkeypatch, flags):
    def refusing(send):
        def limited(self, data, *args, **query):
            if data.count(b"\n") > 1 + 12:
                raise TooLarge("too_much_work", "Send fewer rows.")
            return send(self, data, *args, **query)

        return limited

    for method in ("learn_bytes", "predict_bytes"):
        monkeypatch.setattr(Client, method, refusing(getattr(Client, method)))
    file, sent.stop_at = write(export(range(50))), 20
    command("learn", file, *flags, status=130)
    command("learn", file, *flags)
    assert sorted(sent) == list(range(50))
    found = command("predict", file, "--keep", "n").out.split()[1:]
    assert [int(line.split(",")[0]) for line in found] == list(range(50))


@pytest.fixture
def killed_in_second_block(command, monkeypatch):
    """Runs `learn` in blocks of 20. The second lands just before the next run's first."""
    send, held = Client.learn_bytes, []

    def hold_second(client, *args, **query):
        held.append((args, query))
        if len(held) == 1:
            return send(client, *args, **query)
        raise KeyboardInterrupt

    def after_held(client, *args, **query):
        if held:
            late_args, late_query = held[-1]
            send(client, *late_args, **late_query)
            held.clear()
        return send(client, *args, **query)

    def run(*words):
        monkeypatch.setattr(Client, "learn_bytes", hold_second)
        command("learn", *words, "--block-rows", 20, status=130)
        monkeypatch.setattr(Client, "learn_bytes", after_held)

    return run


@pytest.mark.parametrize("flags", [[], ["--shuffle"]], ids=["in order", "shuffled"])
@pytest.mark.parametrize(("block_rows", "rows_seen"), [(20, 100), (30, 120)])
def test_a_block_that_lands_late_is_learned_once_or_warned_of(
    command, write, model, killed_in_second_block, flags, block_rows, rows_seen
):
    file = write(export(range(100)))
    killed_in_second_block(file, *flags)
    result = command("learn", file, "--block-rows", block_rows, *flags)
    assert model.summary()["rows_seen"] == rows_seen
    assert ("learned twice. To undo that, roll back to version 1 " in result.err) == (
        rows_seen > 100
    )


def test_a_late_block_is_warned_of_when_its_key_stops_a_shuffle(
    command, write, killed_in_second_block
):
    file = write(export(range(100)))
    killed_in_second_block(file, "--shuffle")
    assert "twice" in command("learn", file, "--shuffle", "--block-rows", 10, status=1).err


def test_a_late_block_of_a_later_file_is_warned_of(command, write, killed_in_second_block):
    folder = write(export(range(100)), "lake/b.csv").parent
    killed_in_second_block(folder)
    write(export(range(100, 150)), "lake/a.csv")
    assert "b.csv landed during this run" in command("learn", folder, "--block-rows", 20).err


def test_the_longest_key_fits():
    rows, digest = 10**10 - 1, "f" * 16
    names = digest, digest, "f" * 10, f"{'f' * 12}.{rows}", "A" * 104
    key = BlockKey(999, *names, rows, rows, rows, digest, digest)
    assert len(str(key)) <= 255
    assert BlockKey.parse(str(key)) == key


ROWS = [{"n": n, "note": f'a "{n}"\nb', "x": n / 4, "target": "ab"[n % 2]} for n in range(20)]
# What the first release sent the first 12 of those rows under.
RELEASED_KEYS = {
    "csv": "d0463d6a3c3cdc82:e24e81d99851dab3:0:12:12:13238a9e7baf55c8:9e37e289bc2eb547",
    "lines": "68730b16efaa06b3:51e901179adf51d1:0:12:12:e3b0c44298fc1c14:9da5fdf12c764fb4",
    "array": "7aa1c4207350bf00:9ace5c699bb12dd6:0:12:12:e3b0c44298fc1c14:031292b317dc3f79",
    "parquet": "d807ac6e77275c6a:def56583c2e838b6:0:12:12:403f7f9f3c9a5b54:670dc7cfb6d1df54",
}


@pytest.mark.parametrize("form", RELEASED_KEYS)
def test_a_run_of_the_first_release_resumes(command, write, model, form):
    text, parquet = io.StringIO(), io.BytesIO()
    csv.writer(text).writerows([ROWS[0], *(row.values() for row in ROWS)])
    pyarrow.parquet.write_table(pa.Table.from_pylist(ROWS), parquet)
    content = {
        "csv": text.getvalue(),
        "lines": list(map(json.dumps, ROWS)),
        "array": json.dumps(ROWS, indent=1),
        "parquet": parquet.getvalue(),
    }[form]
    model.create(algorithm="os-elm", hidden_units=8)
    model.post("/blocks", json={"records": ROWS[:12]}, key=f"learn:1:{RELEASED_KEYS[form]}")
    assert "Skipped 12 rows" in command("learn", write(content)).out
    assert model.summary()["rows_seen"] == 20


def test_a_slow_pipes_rows_are_learned_as_they_come(command, write, model, service):
    model.create(algorithm="os-elm", hidden_units=8)
    rows = [f"{line}\n".encode() for line in export(range(14))]
    words = ["learn", "-", "--flush-seconds", "0.05", "--model", model.name, "--url", service.url]
    with subprocess.Popen([sys.executable, "-m", "elmstream", *words], 0, stdin=-1) as child:
        for start, end in ((0, 3), (3, 4), (4, 13)):
            child.stdin.write(b"".join(rows[start:end]))
            wait_for(lambda end=end: model.summary()["rows_seen"] == end - 1)
        child.stdin.write(b"oops,1,a\n")
        assert child.wait(60) == 1  # though the pipe is still open
    assert "Skipped 12 rows" in command("learn", write(b"".join(rows))).out
