import json
import math

import numpy as np
import pytest

from elmstream.tables.schema.schema import Schema
from elmstream.tables.values.cells import category_code
from tests.tables.reading import Stream, codes, column, in_every_format, learn, refusal


@pytest.mark.parametrize(
    ("values", "kind", "warning"),
    [
        (["1", "2.5", "NA", "?", ""], "number", None),
        (["01", "09", "12"], "number", None),
        (["NA", "DE", "US"], "category", None),
        (["TRUE", "false", "", "N/A"], "boolean", None),
        (["2024-01-31", "2024-02-01T10:00:00+01:00", "NaT"], "timestamp", None),
        (["A1", "B2", "C3", "D4", "E5", "7"], "category", None),
        (["01234", "90210"], "category", "numbers_as_categories"),
        (["1", "2", "3+"] * 5, "category", "numbers_as_categories"),
        (["5 kg", "7.5 kg"], "category", "numbers_as_categories"),
        (["$5", "$7.50", "NA"], "number", None),
        (["12A", "12B", "14K", "3C", "7D", "9E", "1F"], "category", None),
        (["ABC 123", "XYZ 987", "QRS 555"], "category", None),
        (["31/01/2024", "01/02/2024"], "timestamp", None),
        (["03/01/2024", "01/02/2024"], "category", "dates_as_categories"),
        (["3 März 2024", "1 Okt 2024"], "category", "dates_as_categories"),
        (["14:30", "9:05:59", "2:30 PM", "NA"], "time", None),
        (["12:34", "45:10", "03:59"], "category", None),
        (
            ["my new card has still not arrived", "where is my refund?", "thanks", "42"],
            "text",
            None,
        ),
        (["我的卡还没有到", "请问怎么退款", "谢谢你们的帮助"], "text", None),
        (["บัตรของฉันยังมาไม่ถึง", "ขอเงินคืนได้อย่างไร"], "text", None),
        (["Pacific Time (US & Canada)", "Central Time (US & Canada)"] * 9, "category", None),
        (["Ada Lovelace", "Alan Turing", "Grace Hopper"], "category", None),
        ([f"user{i}" for i in range(500)], "category", "looks_like_id"),
    ],
)
def test_a_type_is_inferred_alike_from_csv_and_from_json_text(values, kind, warning):
    for sent in (column(values), [{"a": value, "y": "yes"} for value in values]):
        block = learn(sent)
        assert block.schema.columns[0].type == kind
        assert codes(block.warnings) == [warning] * bool(warning)


@pytest.mark.parametrize(
    ("values", "row", "code"),
    [
        (["oops", "1.5", "2.5"], 0, "not_a_number"),
        ([1, 2, 3, "three"], 3, "not_a_number"),
        ([*range(100), *["unknown"] * 30], 100, "not_a_number"),
        ([f"{i} kg" for i in range(20)], 0, "not_a_number"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], 1, "not_a_timestamp"),
    ],
)
def test_a_stray_value_in_the_first_block_is_reported(values, row, code):
    error = refusal(learn, column(values))
    assert (error.code, error.row, error.column) == (code, row, "a")


@pytest.mark.parametrize(
    ("first", "later", "code"),
    [
        ("1", "one", "not_a_number"),
        ("1", "true", "not_a_number"),
        ("true", "maybe", "not_a_boolean"),
        ("2024-01-31", "31.01.2024", "not_a_timestamp"),
        ("2024-01-31", "45322", "not_a_timestamp"),
    ],
)
def test_a_later_block_is_held_to_the_type(first, later, code):
    stream = Stream()
    stream.learn(column([first]))
    for action in (stream.learn, stream.inputs):
        error = refusal(action, column([first, later]))
        assert (error.code, error.row, error.column) == (code, 1, "a")


def test_a_single_row_is_read_by_the_models_types_not_its_own_looks():
    stream = Stream()
    X = stream.learn(column(["NA", "DE", "US", "FR", "7", "007", "true", "2024-01-31"])).X
    assert len(np.unique(X)) == 8
    for row, value in ((0, "NA"), (4, "7.0"), (5, "007"), (6, "TRUE"), (7, "2024-01-31")):
        assert stream.inputs(f"a\n{value}\n")[0, 0] == X[row, 0]
    assert stream.inputs({"X": [[7], [True]]})[:, 0].tolist() == [X[4, 0], X[6, 0]]


def test_long_codes_stay_exact():
    stream, ids = Stream(columns={"a": "category"}), [2**63 + 1, 2**63 + 2, 10**25 + 1, 10**25 + 2]
    X = stream.learn(column(ids)).X
    assert len(np.unique(X)) == 4
    np.testing.assert_array_equal(stream.inputs([{"a": value} for value in ids]), X)


def test_category_codes_never_change_since_models_store_them():
    assert category_code("x") == 1395859800880189
    assert category_code("Zürich") == 155407393727367


def test_codes_that_differ_in_case_or_a_full_stop_stay_apart():
    values = ["AaBb", "AABB", "aabb", "aabb.", "mPa", "MPa", "m2", "m²"]
    assert len(np.unique(learn(column(values)).X)) == len(values)


def test_a_column_that_starts_empty_takes_its_type_when_it_fills():
    stream = Stream()
    stream.learn("a,b,y\n,1,p\nNA,2,q\n")
    block = stream.learn("a,b,y\nOslo,3,p\n")
    assert stream.types == {"a": "category", "b": "number"}
    np.testing.assert_array_equal(block.X, [[np.nan, 3, category_code("Oslo")]])
    assert block.schema.field_columns == ("a", "b", "a")


def test_amounts_in_a_column_that_began_with_a_word_bring_a_warning():
    stream = Stream()
    stream.learn(column(["unknown"]))
    assert codes(stream.learn(column(["1.5"])).warnings) == ["numbers_as_categories"]


def test_a_declared_type_overrides_what_is_inferred():
    stream = Stream(columns={"Zip": "category", "id": "ignore", "ok": "boolean", "n": "number"})
    block = stream.learn([{"id": {"any": 1}, "zip": 150, "ok": "yes", "n": "007", "y": "p"}])
    assert block.X.tolist() == [[category_code(150), 1, 7]]
    assert block.warnings == []


@pytest.mark.parametrize("name", ["user_id", "ID", "shopId", "zip", "Postal Code", "id_shop"])
def test_whole_numbers_under_the_name_of_an_id_are_categories_with_a_warning(name):
    block = learn(column([7, 12], name))
    assert block.X[:, 0].tolist() == [category_code(7), category_code(12)]
    assert codes(block.warnings) == ["numbers_as_categories"]
    assert learn(column([7.5, 12], name)).X[:, 0].tolist() == [7.5, 12]


def test_other_whole_numbers_stay_numbers():
    for name in ("paid", "valid", "idle", "unzip"):
        assert learn(column([7, 10**20], name)).X[:, 0].tolist() == [7, 1e20]


def test_whole_numbers_that_a_float_would_merge_are_categories():
    ids = [1790000000000000001, 1790000000000000002]
    for body in in_every_format({"shop": ids, "y": ["p", "q"]}):
        assert learn(*body).X[:, 0].tolist() == list(map(category_code, ids))
    assert codes(Stream(algorithm="os-elm").learn(column(ids)).warnings) == ["looks_like_id"]


@pytest.mark.parametrize("algorithm", ["auto", "os-elm"])
def test_the_warning_of_a_unique_id_says_how_to_leave_it_out(algorithm):
    [warning] = Stream(algorithm=algorithm).learn(column(f"u{i}" for i in range(500))).warnings
    assert '{"columns": {"a": "ignore"}}' in warning.detail


def test_a_published_algorithm_keeps_ids_as_numbers_and_warns():
    block = Stream(algorithm="os-elm").learn(column(range(50), "user_id"))
    assert (block.X[7, 0], codes(block.warnings)) == (7, ["looks_like_id"])
    assert Stream(algorithm="os-elm").learn(column([1, 2] * 25, "shop_id")).warnings == []


def test_many_values_that_recur_bring_no_warning_where_each_counts():
    stream = Stream()
    for start in range(0, 16_000, 2_000):
        assert stream.learn(column(f"u{start + i // 2}" for i in range(4_000))).warnings == []


def test_many_distinct_values_in_small_blocks_warn_and_leave_the_state_small():
    stream = Stream(algorithm="os-elm")
    for start in range(0, 16_000, 400):
        block = stream.learn(column(f"u{i}" for i in range(start, start + 400)))
    assert codes(block.warnings) == ["looks_like_id"]
    state = json.dumps(stream.schema.to_state())
    assert len(state) < 1_000
    assert Schema.from_state(json.loads(state)) == stream.schema


def test_calendar_features():
    hour, day_sin, _, week_sin, _, weekend, day, year_sin, _, trend = learn(
        column(["2024-02-03T06:00:00"])
    ).X[0]
    assert (hour, day_sin, weekend, day, trend) == (6, 1, 1, 3, 19_756.25)
    assert week_sin == pytest.approx(math.sin(math.tau * 5 / 7))
    assert year_sin == pytest.approx(math.sin(math.tau * 33 / 366))


def test_zoned_times_move_to_the_models_zone_and_naive_ones_stay():
    times = ["2024-07-01T10:00:00Z", "2024-01-01 10:00+00:00", "2024-07-01T10:00", "9999-12-31T23Z"]
    assert Stream(timezone="Europe/Oslo").learn(column(times)).X[:, 0].tolist() == [12, 11, 10, 23]
