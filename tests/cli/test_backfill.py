"""`learn --dask`, on a real cluster of two worker processes and a real service."""

import json
import os
import signal
import sys
from contextlib import suppress

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from elmstream import Client, cli
from elmstream.errors import TooLarge
from elmstream.learning.backfill.reduction import Reduction
from elmstream.model.snapshot import read_snapshot
from elmstream.sources.backfill.cluster import local_cluster
from elmstream.state import pack, unpack
from elmstream.tables.formats.body import read_body
from elmstream.tables.roles import Roles
from elmstream.tables.table import NO_LIMITS
from tests.support.models import ModelRoutes, ok, refused

OS_ELM = {"algorithm": "os-elm", "hidden_units": 32, "warmup_rows": 200}
AUTO = {"memory_rows": 500, "hidden_units": 32}


@pytest.fixture(scope="module")
def cluster():
    before = listening()
    with local_cluster(2) as client:
        client.opened = listening() - before
        yield client


def listening():
    sockets = []
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):  # a fitter ends its subprocess when that is idle
            sockets += process.net_connections()
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


@pytest.fixture
def on_dask(command, cluster):
    def run(*words, **options):
        flags = ["--dask", cluster.scheduler.address, "--block-rows", 100, "--no-wait"]
        return command("learn", *flags, *words, config=False, **options)

    return run


@pytest.fixture
def in_order(service, model):
    """Learns paths into a second model with the same config, and returns that model."""
    twin = ModelRoutes(service.http)

    def run(*words, config=OS_ELM):
        twin.create(**config)
        flags = ["--url", service.url, "--model", twin.name, "--block-rows", "100", "--no-wait"]
        assert cli.main(["learn", *map(str, words), *flags]) == 0
        return twin

    yield run
    twin.request("DELETE")


@pytest.fixture
def before_merge(monkeypatch):
    """Takes functions, of which each merge first calls the next with what it is about to send."""
    actions, send = [], Client.backfill_bytes

    def watched(self, data, **query):
        if actions:
            actions.pop(0)(data)
        return send(self, data, **query)

    monkeypatch.setattr(Client, "backfill_bytes", watched)
    return actions.append


def table_of(rows, seed, **columns):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows)).round(4)
    own = {"a": a, "b": b, "kind": rng.choice(["x", "y"], rows)}
    return pa.table(own | {"label": np.where(a + b > 0, "high", "low")} | columns)


def save(folder, *tables, first=0, suffix="parquet"):
    folder.mkdir(exist_ok=True)
    for number, table in enumerate(tables, first):
        path = folder / f"part-{number}.{suffix}"
        if suffix == "csv":
            pyarrow.csv.write_csv(table, path)
        else:
            pyarrow.parquet.write_table(table, path, row_group_size=450)
    return folder


@pytest.fixture
def lake(tmp_path):
    return save(tmp_path / "lake", *(table_of(750, seed) for seed in range(3)))


def assert_same(model, twin):
    own, other = (each.summary(arrays="beta") for each in (model, twin))
    for key in ("rows_seen", "classes", "columns"):
        assert own.get(key) == other.get(key)
    np.testing.assert_allclose(own["arrays"]["beta"], other["arrays"]["beta"], rtol=0, atol=1e-6)


def post_live(model, table):
    return ok(model.post("/blocks", json={"records": table.to_pylist()}))


def test_os_elm_gets_the_beta_of_learning_in_order_with_later_classes_and_values(
    model, on_dask, in_order, tmp_path
):
    tables = [table_of(700, seed) for seed in range(5)]
    tables[1] = table_of(700, 1, label=["zebra", "low"] * 350, kind=["z"] * 700)
    tables[2] = table_of(700, 2, label=["ant", "zebra"] * 350)
    lake = save(tmp_path / "lake", *tables)
    model.create(**OS_ELM)
    assert "3,100 of them on Dask" in on_dask(lake).out
    twin = in_order(lake)
    assert_same(model, twin)
    assert model.summary()["version"] == 2 + 1 + 2
    row = {"records": [{"a": 0, "b": 0, "kind": "z"}]}
    own, other = (read_snapshot(each.get("/snapshot").content) for each in (model, twin))
    assert own.schema.classes == other.schema.classes
    assert own.learner.elm.predictor().trained_slots == other.learner.elm.predictor().trained_slots
    assert ok(model.post("/predict", json=row))["predictions"][0] in ("zebra", "low")


def test_a_column_that_varies_only_on_the_workers_is_warned_of(model, on_dask, tmp_path):
    lake = save(tmp_path / "lake", *(table_of(300, n, day=[n % 2] * 300) for n in range(3)))
    model.create(**OS_ELM)
    assert "'day' varied only after the warm-up" in on_dask(lake).err


def test_a_regression_keeps_its_weights_and_half_life(model, on_dask, in_order, tmp_path):
    rng = np.random.default_rng(0)
    weights = [rng.choice([0, 0.5, 2], 800) for _ in range(3)]
    weights[0][:150] = weights[1][:450] = 0  # so the first rows don't end the warm-up
    tables = (table_of(800, n, label=rng.normal(size=800), w=w) for n, w in enumerate(weights))
    lake, config = save(tmp_path / "lake", *tables), OS_ELM | {"half_life": 700}
    model.create(**config)
    on_dask(lake, "--weight", "w")
    assert_same(model, in_order(lake, "--weight", "w", config=config))


def test_runs_with_and_without_dask_skip_each_others_rows(
    model, command, on_dask, in_order, tmp_path
):
    tables = [table_of(900, seed) for seed in range(6)]
    lake = save(tmp_path / "lake", tables[0][:450], suffix="csv")
    model.create(**OS_ELM)
    command("learn", lake, "--block-rows", 100)
    save(lake, *tables[:3], suffix="csv")
    assert "Skipped 450 rows" in on_dask(lake).out
    assert "Learned" not in on_dask(lake).out + command("learn", lake).out
    assert "Learned" not in command("learn", lake / "part-1.csv").out
    save(lake, *tables[3:5], first=4, suffix="csv")
    assert "Learned 1,800 rows" in on_dask(lake).out
    save(lake, tables[5], first=3, suffix="csv")
    save(lake, tables[5], first=9, suffix="csv")
    result = on_dask(lake)
    assert "Learned 900 rows" in result.out
    assert "learned once" in result.err
    assert_same(model, in_order(lake))


def test_a_lost_worker_and_a_lost_reply_count_no_row_twice(
    model, cluster, on_dask, in_order, lake, monkeypatch
):
    extend, send, killed = Reduction.extend, Client.backfill_bytes, []

    def kill_a_worker(*args):
        if not killed:
            killed.append(next(iter(cluster.run(os.getpid).values())))
            os.kill(killed[0], signal.SIGKILL)
        extend(*args)

    def lose_the_reply(*args, **query):
        send(*args, **query)
        raise KeyboardInterrupt

    save(lake, *(table_of(900, seed) for seed in range(3, 8)), first=3)
    model.create(**OS_ELM)
    with monkeypatch.context() as patch:
        patch.setattr(Reduction, "extend", kill_a_worker)
        patch.setattr(Client, "backfill_bytes", lose_the_reply)
        on_dask(lake, status=130)
    assert killed
    assert "Learned 200 rows" in on_dask(lake).out
    assert_same(model, in_order(lake))
    cluster.wait_for_workers(2, timeout=120)


def test_live_blocks_count_and_a_new_class_starts_the_run_again(
    model, replica, on_dask, in_order, lake, before_merge
):
    live = [table_of(3, 8, label=["new"] * 3), table_of(3, 9, kind=["live"] * 3)]
    for table in live:
        before_merge(lambda _, table=table: post_live(model, table))
    model.create(**OS_ELM)
    assert "Starting again" in on_dask(lake).err
    twin = in_order(lake)
    for table in live:
        post_live(twin, table)
    assert_same(model.on(replica), twin)


def test_a_run_that_is_overtaken_by_another_merges_nothing(
    model, command, on_dask, lake, before_merge
):
    before_merge(lambda _: command("learn", lake))
    model.create(**OS_ELM)
    assert "another run learned" in on_dask(lake).err
    assert model.summary()["rows_seen"] == 2_250


@pytest.mark.parametrize("same_files", [True, False])
def test_a_run_that_starts_and_ends_between_anothers_blocks_counts_no_row_twice(
    model, on_dask, lake, tmp_path, before_second_block, same_files
):
    other = lake / "part-0.parquet" if same_files else save(tmp_path / "other", table_of(750, 9))
    before_second_block(lambda: on_dask(other, "--block-rows", 150))
    model.create(**OS_ELM)
    assert ("Starting again" in on_dask(lake).err) == same_files
    assert model.summary()["rows_seen"] == (2_250 if same_files else 3_000)


def test_a_model_deleted_between_blocks_stays_deleted(model, on_dask, lake, before_second_block):
    before_second_block(lambda: model.request("DELETE"))
    model.create(**OS_ELM)
    assert "deleted, restored or rolled back" in on_dask(lake, status=1).err
    assert model.get().status_code == 404


def test_blocks_that_are_too_much_work_are_halved(model, on_dask, lake, before_second_block):
    def refuse():
        raise TooLarge("too_much_work", "Send fewer rows.")

    before_second_block(refuse)
    model.create(**OS_ELM)
    assert "Learned 2,250 rows" in on_dask(lake).out
    assert model.summary()["version"] == 1 + 2 + 1 + 4  # 100 rows, and then blocks of 50


@pytest.mark.parametrize("event", ["rollback", "delete", "recreate"])
def test_a_replaced_model_refuses_the_merge(model, on_dask, lake, before_merge, event):
    def replace(_):
        if event == "rollback":
            ok(model.post("/rollback", json={"version": 2}))
        else:
            model.request("DELETE")
        if event == "recreate":
            post_live(model.create(**OS_ELM), table_of(200, 0))

    before_merge(replace)
    model.create(**OS_ELM)
    assert "deleted, restored or rolled back" in on_dask(lake, status=1).err
    assert model.get().json().get("rows_seen") == (None if event == "delete" else 200)


def test_a_rollback_during_the_last_blocks_is_reported(model, on_dask, lake, before_second_block):
    def roll_back():
        ok(model.post("/rollback", json={"version": version}))

    post_live(model.create(**OS_ELM), table_of(200, 9))
    version = ok(model.post("/checkpoints"))["version"]
    before_second_block(roll_back)
    error = on_dask(lake, status=1).err
    assert "Repeat the rollback" in error
    assert "goes on from there" not in error
    roll_back()
    on_dask(lake)
    assert model.summary()["rows_seen"] == 200 + 2_250


def test_a_rollback_undoes_the_merge_and_lost_keys_are_noticed(service, model, on_dask, lake):
    model.create(**OS_ELM)
    on_dask(lake)
    ok(model.post("/rollback", json={"version": 2}))
    assert "Learned 2,050 rows" in on_dask(lake).out
    with Client(service.url, model.name) as client:
        snapshot = client.snapshot()
        client.delete()
        client.restore(snapshot)
    assert "no longer has the keys" in on_dask(lake, status=1).err
    assert model.summary()["rows_seen"] == 2_250


@pytest.mark.parametrize(("learned", "row"), [(1, 500), (300, 500), (300, 749)])
def test_a_bad_row_is_named_and_changes_nothing(model, on_dask, lake, learned, row):
    labels = ["low"] * 750
    labels[row] = None
    save(lake, table_of(750, 7, label=labels), first=2)
    post_live(model.create(**OS_ELM), table_of(learned, 9))
    error = on_dask(lake, status=1).err
    assert "part-2.parquet" in error
    assert f"row {row + 1}" in error.lower()
    assert model.summary()["version"] == 1


def test_what_can_not_be_done_is_refused(model, command, on_dask, lake, tmp_path, monkeypatch):
    assert "Leave out --shuffle" in on_dask(lake / "part-0.parquet", "--shuffle", status=1).err
    assert "a pipe" in on_dask("-", stdin=b"a,label\n1,x\n", status=1).err
    reviews = table_of(50, 0, review=[f"the order {n} came very late" for n in range(50)])
    assert "'review' is text" in on_dask(save(tmp_path / "text", reviews), status=1).err
    versions = save(tmp_path / "versions", table_of(50, 0), table_of(50, 0)[:40])
    assert "and then differs" in on_dask(versions, status=1).err
    assert (
        "local:WORKERS" in command("learn", lake, "--dask", "local:x", status=1, config=False).err
    )
    monkeypatch.delattr(cli, "backfill")
    for name in ("elmstream.cli.backfill", "elmstream.sources.backfill.cluster"):
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install distributed" in on_dask(lake, status=1).err
    assert model.get().status_code == 404


def test_a_damaged_backfill_is_refused(model, on_dask, lake, before_merge):
    def damage(data):
        bodies = [b"", data[:-100], b"\xff" * 100]
        for change in (
            lambda state: state["reduction"]["B"].fill(np.nan),
            lambda state: state["reduction"]["A"].fill(-1),
            lambda state: state["reduction"].update(A=np.ones(1), B=np.ones((1, 2))),
            lambda state: state["reduction"].update(rows=-1),
            lambda state: state["schema"]["targets"]["classes"].reverse(),
        ):
            change(state := unpack(data))
            bodies.append(pack(state))
        for body in bodies:
            refused(model.post("/backfill", content=body), 422, "invalid_backfill")
        assert model.summary()["version"] == 2

    before_merge(damage)
    model.create(**OS_ELM)
    on_dask(lake)
    assert model.summary()["rows_seen"] == 2_250


def with_users(rows, seed, **columns):
    """Half of the 300 users are nearly always "high". Each visit is new, and says nothing."""
    rng = np.random.default_rng(seed)
    users = rng.integers(300, size=rows)
    labels = np.where((users % 2 == 0) ^ (rng.random(rows) < 0.05), "high", "low")
    own = {"user": [f"u{n}" for n in users], "visit": [f"v{seed}-{n}" for n in range(rows)]}
    return table_of(rows, seed, **own | {"label": labels} | columns)


def test_auto_learns_ids_and_later_columns_and_goes_on(
    service, model, on_dask, tmp_path, before_merge
):
    first = with_users(500, 0, user=["u0", "u1"] * 250)
    later = [with_users(1_000, seed, extra=np.arange(1_000.0)) for seed in (1, 2, 3)]
    model.create(**AUTO, unknown_columns="add")
    before_merge(lambda _: post_live(model, first[:20]))
    lake = save(tmp_path / "lake", first, *later)
    assert "2,500 of them on Dask" in on_dask(lake, "--block-rows", 500).out
    with Client(service.url, model.name) as client:
        summary = client.refit()
        assert summary["rows_seen"] == summary["experts"]["trees"]["rows"] == 3_520
        assert summary["columns"][-1]["name"] == "extra"
        test = with_users(500, 9, extra=np.zeros(500))
        predicted = np.array(list(client.predict(test.drop_columns("label"))))
        assert np.mean(predicted == test["label"].to_numpy()) > 0.9
    assert post_live(model, test[:5])["rows_seen"] == 3_525


def test_an_id_column_may_begin_within_a_task_and_the_linear_expert_learns_it(
    model, on_dask, tmp_path
):
    def with_shops(rows, seed, shops):
        shop = np.random.default_rng(seed).choice(shops, rows)
        labels = np.where(shop % 2, "high", "low")
        return with_users(rows, seed, shop=[f"s{n}" for n in shop], label=labels)

    # Only the workers see the first 100 shops, and their first task has rows with no such column.
    early, late = np.arange(100), np.arange(100, 200)
    tables = with_users(700, 0), with_shops(1_500, 1, early), with_shops(500, 2, late)
    model.create(**AUTO, trees=False)
    assert "1,700 of them on Dask" in on_dask(save(tmp_path / "lake", *tables)).out
    learned, test = read_snapshot(model.get("/snapshot").content), with_shops(200, 3, early)
    body = read_body(
        json.dumps({"records": test.to_pylist()}).encode(), "application/json", NO_LIMITS
    )
    block = learned.admit(body, Roles(), NO_LIMITS)[0].block
    predictor = learned.learner.predictor()
    predicted = predictor.others["linear"].predict(predictor.statistics(block.X))
    assert np.mean(predicted.argmax(axis=1) == block.y) > 0.95
    assert predictor.others["linear"].totals.sum() == pytest.approx(2_700, abs=200)


def test_auto_refits_from_the_sample_if_its_layer_changed(model, on_dask, lake, before_merge):
    before_merge(lambda _: post_live(model, table_of(600, 9, a=np.linspace(500, 600, 600))))
    post_live(model.create(**AUTO), table_of(500, 8))
    assert "was refitted while the workers ran" in on_dask(lake, "--block-rows", 250).err
    elm = read_snapshot(model.get("/snapshot").content).learner.elm
    assert elm.rows == 3_350
    assert elm.network.readout.B[-1].sum() == pytest.approx(elm.memory.offered, rel=0.01)


def test_a_local_clusters_workers_leave_ctrl_c_to_the_command(cluster):
    assert set(cluster.run(signal.getsignal, signal.SIGINT).values()) == {signal.SIG_IGN}


def test_a_local_cluster_listens_on_loopback_and_has_no_dashboard(cluster):
    # The scheduler, and each worker with the process that restarts it.
    assert [address.ip for address in cluster.opened] == ["127.0.0.1"] * 5
