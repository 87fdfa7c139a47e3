"""No row is learned twice, and what the whole file shows is put to use."""

import subprocess
import sys

import pyarrow as pa
import pytest

from elmstream.sources.files import streams
from tests.support.processes import wait_for

# Daily peaks whose height follows the season, as a bike-hire's do.
SEASONAL = [round(n % 24 * (1.2 - abs(n - 600) / 600) + 0.5, 2) for n in range(1_200)]


def lines(rows):
    return ["n,target", *(f"{n},{'ab'[n % 2]}" for n in range(rows))]


@pytest.mark.parametrize("first", [[], ["--shuffle"]], ids=["in order", "shuffled"])
@pytest.mark.parametrize("second", [[], ["--shuffle"]], ids=["in order", "shuffled"])
def test_a_run_resumes_on_a_longer_file_with_other_flags(command, write, sent, first, second):
    sent.stop_at = 40
    command("learn", write(lines(100)), "--block-rows", 20, *first, status=130)
    sent.stop_at = 110
    command("learn", write(lines(150)), "--block-rows", 13, *second, status=130)
    command("learn", write(lines(160), "renamed.csv"), "--block-rows", 31, *first)
    assert sorted(sent) == list(range(160))
    assert (sent != sorted(sent)) == bool(first or second)


def test_a_killed_run_resumes(command, write, model, service):
    model.create(algorithm="os-elm", hidden_units=16)
    file = write(lines(5_000))
    words = ["learn", file, "--block-rows", "5", "--model", model.name, "--url", service.url]
    with subprocess.Popen([sys.executable, "-m", "elmstream", *words]) as child:
        wait_for(lambda: model.summary()["rows_seen"])
        child.kill()
    assert "Skipped" in command("learn", file).out
    assert model.summary()["rows_seen"] == 5_000


def test_a_file_grows_from_a_single_row(command, write, sent):
    for rows in (1, 4, 12, 12, 30):
        command("learn", write(lines(rows)))
    assert sent == list(range(30))


def test_a_run_goes_on_after_the_bad_line_is_fixed(command, sent):
    bad = "\n".join([*lines(45), "oops,a", "45,b"])
    result = command("learn", "-", "--block-rows", 20, stdin=bad.encode(), status=1)
    assert "Got through 40 rows" in result.err
    command("learn", "-", stdin=bad.replace("oops,a\n", "").encode())
    assert sent == list(range(46))


def test_a_shuffle_finds_a_bad_line_before_it_learns_any(command, write, sent):
    command("learn", write(["n,target", "500,a", "501,b"], "other.csv"))
    file = write([*lines(99), "oops,a"])
    assert "line 101" in command("learn", file, "--shuffle", "--block-rows", 5, status=1).err
    assert sent == [500, 501]


def test_an_edit_among_the_learned_rows_is_refused_until_told(command, write, sent):
    command("learn", write(lines(60)), "--block-rows", 20)
    edited = lines(70)
    edited[30] = "29,a"
    assert "rows 21 to 40" in command("learn", write(edited), status=1).err
    command("learn", write(edited), "--skip", 60)
    command("learn", write(edited))
    assert sent == list(range(70))


def test_another_file_with_the_same_first_row_is_learned(command, write, sent):
    command("learn", write(lines(20)))
    command("learn", write(lines(1) + lines(40)[21:]))
    assert len(sent) == 41


def test_another_file_with_the_same_opening_is_learned_once_told(command, write, sent):
    first, second = lines(60), lines(25) + lines(130)[101:]
    command("learn", write(first), "--block-rows", 20)
    refusal = command("learn", write(second), status=1).err
    assert "--skip 0" in refusal
    assert "goes on from there" not in refusal
    assert "Skipped 20" in command("learn", write(second), "--skip", 0).out
    for file in (first, second):
        command("learn", write(file))
    assert sent == [*range(60), *range(20, 25), *range(100, 130)]


def test_a_daily_export_under_one_name_is_learned_each_day(command, write, sent):
    for day in range(3):
        command("learn", write(["n,target", *lines(90)[1 + 30 * day : 31 + 30 * day]]))
    assert sent == list(range(90))


def test_rows_are_learned_again_in_a_second_pass_or_after_a_rollback(command, write, model, sent):
    command("learn", write(lines(20)))
    version = model.post("/checkpoints").json()["version"]
    command("learn", write(lines(30)))
    model.post("/rollback", json={"version": version})
    command("learn", write(lines(30)))
    assert sent[30:] == list(range(20, 30))
    assert "--pass 2" in command("learn", write(lines(30))).out
    command("learn", write(lines(30)), "--pass", 2)
    assert model.summary()["rows_seen"] == 60


@pytest.mark.parametrize("event", ["rollback", "delete"])
def test_rows_undone_during_a_run_stop_it(command, write, model, before_second_block, event):
    def undo():
        if event == "rollback":
            model.post("/rollback", json={"version": version}).raise_for_status()
        else:
            model.request("DELETE").raise_for_status()

    command("learn", write(lines(20)))
    version = model.post("/checkpoints").json()["version"]
    before_second_block(undo)
    error = command("learn", write(lines(80)), "--block-rows", 20, status=1).err
    assert "Repeat the rollback" in error
    assert "goes on from there" not in error
    undo()
    command("learn", write(lines(80)))
    assert model.summary()["rows_seen"] == 80


def test_a_pipe_goes_on_after_a_rollback(command, write, model, before_second_block):
    command("learn", write(["n,target", "-1,a", "-2,b"]))
    version = model.post("/checkpoints").json()["version"]
    before_second_block(lambda: model.post("/rollback", json={"version": version}))
    result = command("learn", "-", "--block-rows", 20, stdin=write(lines(60)).read_bytes())
    assert "rolled back" in result.err
    assert model.summary()["rows_seen"] == 2 + 40


def test_another_target_is_refused_though_every_row_is_learned(command, write):
    command("learn", write(lines(20)))
    assert "'target'" in command("learn", write(lines(20)), "--target", "n", status=1).err


def test_a_shuffle_through_files_gives_the_order_of_one_in_memory(monkeypatch):
    def order(batch_rows):
        batches = pa.table({"n": range(3_000)}).to_batches(batch_rows)
        mixed = streams.shuffled(pa.Table.from_batches([batch]) for batch in batches)
        return pa.concat_tables(mixed)["n"].to_pylist()

    in_memory = order(3_000)
    monkeypatch.setattr(streams, "SORTED_BYTES", 700)
    assert order(70) == in_memory
    assert sorted(in_memory) == list(range(3_000)) != in_memory
    # A shuffle that one release began must resume in the next.
    assert streams.random_keys(0, 2).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_the_whole_file_decides_the_task_and_the_types(command, write, model):
    early = [f"{i % 3},{i},{i % 2}" for i in range(20)]
    late = [f"{'ABCDEF'[i % 6]}x,{i},{i / 7}" for i in range(60)]
    file = write(["code,ref,target", *early, *late])
    command("learn", file, "--block-rows", 20, "--ignore", "ref")
    summary = model.summary()
    assert (summary["task"], summary["rows_seen"]) == ("regression", 80)
    assert {c["name"]: c["type"] for c in summary["columns"]} == {
        "code": "category",
        "ref": "ignore",
    }


def test_a_warning_gives_no_row_of_a_block_as_if_of_the_file(command, write):
    codes = [i % 3 if i < 20 else f"q{i % 4}" for i in range(60)]
    file = write(["code,target", *(f"{code},{i % 2}" for i, code in enumerate(codes))])
    assert 'warning: Column "code"' in command("learn", file, "--block-rows", 10).err


@pytest.mark.parametrize(
    ("targets", "flags", "warned"),
    [
        ("a" * 30 + "b" * 30, [], True),
        ([n / 7 for n in range(60)], [], True),
        ("a" * 30 + "b" * 30, ["--shuffle"], False),
        ("a" * 20 + "b" * 20 + "a" * 20, [], False),
        ("ab" * 200 + "aab" * 10 + "c" * 100 + "ab" * 50, [], True),
        ("abc" * 200, [], False),
        ("".join(letter * 10 for letter in "abcdefghij") * 2, [], True),
        (SEASONAL, [], False),
        ("a" * 60, [], False),
    ],
)
@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
def test_a_file_sorted_by_its_target_brings_a_warning(
    command, write, targets, flags, warned, piped
):
    file = write(["n,target", *(f"{n},{target}" for n, target in enumerate(targets))])
    words, stdin = (["-"], file.read_bytes()) if piped else ([file], None)
    assert ("use --shuffle" in command("learn", *words, *flags, stdin=stdin).err) == warned
