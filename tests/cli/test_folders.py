"""Many files, and folders with Hive-style partitions."""

import gzip
import json
import pickle
import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet
import pytest

from elmstream import Client
from elmstream.sources.files.opening import open_source
from elmstream.sources.files.partitions import list_partitions
from elmstream.sources.files.source import ReadOptions


def lines(start, end):
    return ["n,target", *(f"{n},{'ab'[n % 2]}" for n in range(start, end))]


def records(start, end):
    return [{"n": n, "target": "ab"[n % 2]} for n in range(start, end)]


@pytest.fixture
def lake(write, tmp_path):
    for day, name in enumerate(["day=2/part-9", "day=2/part-10", "day=10/part-0"]):
        write(lines(20 * day, 20 * day + 20), f"lake/{name}.csv")
    for name in ("_SUCCESS", "day=2/.part-9.csv.crc", "_temporary/0/part-0.csv"):
        write("not,rows", f"lake/{name}")
    write("", "lake/day=2/part-0.csv")
    return tmp_path / "lake"


def test_paths_go_in_the_order_given_and_folders_in_natural_order(command, write, lake, sent):
    command("learn", lake / "day=10", lake, lake / "day=2/part-9.csv")
    assert sent == [*range(40, 60), *range(40)]


def test_keys_become_columns_in_every_format(command, write, tmp_path, posted):
    write(["n;target", "0;a"], 'lake/town=a%2F"b;/year=2023/0.csv')
    write(gzip.compress(json.dumps(records(1, 2)[0]).encode()), "lake/town=c/year=2023/0.gz")
    write(["n,target,year", "2,a,2024"], "lake/town=d/year=1/0.csv")
    file = write(b"", "lake/town=e/year=__HIVE_DEFAULT_PARTITION__/0")
    pyarrow.parquet.write_table(pa.Table.from_pylist(records(3, 4)), file)
    command("learn", tmp_path / "lake")
    keys = [(row["town"], row["year"]) for row in posted]
    assert keys == [('a/"b;', "2023"), ("c", "2023"), ("d", "2024"), ("e", None)]
    found = command("predict", tmp_path / "lake", "--keep", "year").out.splitlines()
    assert [line.split(",")[0] for line in found] == ["year", "2023", "2023", "2024", ""]
    assert command("predict", file).out.count("\n") == 2


def test_a_file_given_alone_gains_no_column_that_the_model_lacks(command, lake, model):
    command("learn", lake / "day=2/part-9.csv")
    assert [column["name"] for column in model.summary()["columns"]] == ["n"]


def test_a_run_resumes_and_finds_new_files_anywhere(command, write, lake, sent):
    sent.stop_at = 30
    command("learn", lake, "--block-rows", 5, status=130)
    assert "Skipped 30 rows" in command("learn", lake, "--block-rows", 7).out
    write(lines(60, 70), "lake/day=1/late.csv")
    write(lines(20, 40) + lines(70, 75)[1:], "lake/day=2/part-10.csv")
    assert "Skipped 60 rows" in command("learn", lake).out
    moved = lake.rename(lake.with_name("moved"))
    for path in (moved, moved / "day=2", moved / "day=10/part-0.csv"):
        assert "Learned" not in command("learn", path).out
    assert sent == list(range(75))


def test_a_run_resumes_though_the_model_has_dropped_its_oldest_keys(
    command, lake, sent, monkeypatch
):
    sent.stop_at = 50
    command("learn", lake, "--block-rows", 5, status=130)
    keys, newest = Client.keys, re.compile(r"\.40:.*:5:10:5:")  # the third file's second block
    monkeypatch.setattr(Client, "keys", lambda *args: list(filter(newest.search, keys(*args))))
    assert "Skipped 50 rows" in command("learn", lake).out
    assert sent == list(range(60))


def test_a_rollback_makes_later_files_new_again(command, lake, model, sent):
    sent.stop_at = 20
    command("learn", lake, status=130)
    version = model.post("/checkpoints").json()["version"]
    command("learn", lake)
    model.post("/rollback", json={"version": version})
    command("learn", lake)
    assert sent == [*range(60), *range(20, 60)]


def test_equal_files_count_once_within_a_partition(command, write, tmp_path, sent):
    for name in ("day=1/a", "day=2/a", "day=2/copy"):
        write(lines(0, 20), f"lake/{name}")
    result = command("learn", tmp_path / "lake")
    assert sent == [*range(20)] * 2
    assert "copy starts with the rows of" in result.err
    assert "shares" not in result.err


def test_all_the_files_decide_the_task_and_an_error_names_its_own(command, write, model, tmp_path):
    write(["n,target", *(f"{n},{n % 2}" for n in range(20))], "lake/1.csv")
    write(["n,target", "1,0.5", "oops,1"], "lake/2.csv")
    assert "2.csv: line 3" in command("learn", tmp_path / "lake", status=1).err
    write(["n,target", "1,0.5"], "lake/2.csv")
    command("learn", tmp_path / "lake")
    assert (model.summary()["task"], model.summary()["rows_seen"]) == ("regression", 21)


@pytest.mark.parametrize(
    ("names", "flags", "message"),
    [
        (["_SUCCESS"], [], "there are no files"),
        (["a", "b"], [], "All 2 files are empty"),
        (["a", "_delta_log/0.json"], [], "Delta Lake"),
        (["a", "b"], ["--shuffle"], "--shuffle takes one file"),
        (["a"], ["-"], "give it alone"),
    ],
)
def test_what_cannot_be_learned_is_refused(command, write, tmp_path, names, flags, message):
    for name in names:
        write("", name)
    assert message in command("learn", tmp_path, *flags, config=False, status=1).err


def test_each_row_group_can_be_read_by_itself(write, tmp_path):
    table = pa.Table.from_pylist(records(0, 25))
    pyarrow.parquet.write_table(table, write(b"", "day=1/a"), row_group_size=10)
    write(lines(25, 30), "day=2/a")
    found = []
    parquet, text = list_partitions([str(tmp_path)])
    for partition in [*(replace(parquet, row_group=group) for group in range(3)), text]:
        with open_source(pickle.loads(pickle.dumps(partition)), ReadOptions()) as source:
            (rows,) = source.batches(100)
            body = source.body(rows).table
            found.append((rows[0][0].as_py(), body.numbers[0, 0], body.cells(2).by_row()))
    assert found == [
        (1, 0, ["1"] * 10),
        (11, 10, ["1"] * 10),
        (21, 20, ["1"] * 5),
        (2, 25, ["2"] * 5),
    ]
