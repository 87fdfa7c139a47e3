from decimal import Decimal

import pyarrow as pa
import pytest

from elmstream.tables.body import from_python
from tests.tables.reading import Stream, codes, learn, refusal


def as_json(y):
    return {"X": [[1]] * len(y), "y": y}


def as_csv(y):
    return "x0,y\n" + "".join(f'1,"{label}"\n' for label in y)


BOTH = pytest.mark.parametrize("body", [as_json, as_csv])


@BOTH
@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b"], "classification"),
        ([True, False], "classification"),
        ([-1, 9, 1.0], "classification"),
        ([16, 0.5], "regression"),
    ],
)
def test_the_task_is_guessed(body, y, task):
    assert learn(body(y)).schema.task == task


@pytest.mark.parametrize(
    "body", [as_json([3, 16]), as_csv([-2]), as_csv(["2,000"]), "a;y\n1;2.000\n"]
)
def test_other_whole_numbers_are_refused_with_both_fixes(body):
    error = refusal(learn, body)
    assert error.code == "ambiguous_task"
    assert "?task=classification or ?task=regression" in error.detail


@BOTH
@pytest.mark.parametrize("later", [16, 0.5])
def test_a_later_target_must_fit_the_guess_until_the_task_is_named(body, later):
    stream = Stream()
    stream.learn(body([3]))
    assert refusal(stream.learn, body([later])).code == "task_guess"
    assert refusal(stream.learn, body([later]), task="regression").status == 409
    assert stream.learn(body([later]), task="classification").schema.classes == (3, later)


@BOTH
def test_prices_are_not_learned_as_classes_unasked(body):
    assert refusal(learn, body(["$12.50", "$7"])).code == "ambiguous_task"
    assert learn(body(["$12.50"]), task="classification").schema.classes == ("$12.50",)
    assert codes(learn(body(["1 star", "2 stars"])).warnings) == ["numbers_as_classes"]


def test_one_class_has_many_spellings_and_keeps_its_first():
    stream = Stream()
    assert stream.learn(as_json([1, 1.0, "1", " 1.00", 0])).y.tolist() == [0, 0, 0, 0, 1]
    assert stream.learn(as_csv(["0.0", "1"])).y.tolist() == [1, 0]
    assert list(map(repr, stream.schema.classes)) == ["1", "0"]
    block = learn(as_json([True, "True", "false"]))
    assert (block.y.tolist(), block.schema.classes) == ([0, 0, 1], (True, "false"))
    assert repr(learn(as_csv(["1.0"])).schema.classes) == "(1,)"


def test_classes_are_listed_sorted_or_as_declared():
    assert learn(as_json(["b", "c", "a"])).schema.class_order == [2, 0, 1]
    assert learn(as_csv([10, 9]), task="classification").schema.class_order == [1, 0]
    stream = Stream(classes=["z", "a"])
    assert stream.learn(as_json(["a"])).schema.class_order == [0, 1]
    assert refusal(stream.learn, as_json(["a", "b"])).code == "unknown_class"


def test_a_class_that_differs_only_in_case_or_a_full_stop_brings_a_warning():
    stream = Stream()
    stream.learn(as_csv(["<=50K", ">50K"]))
    assert codes(stream.learn(as_csv([">50K."])).warnings) == ["similar_classes"]
    assert stream.learn(as_csv([">50K.", "a", "A"])).warnings == []


@BOTH
def test_na_is_a_class_among_words_and_a_gap_among_numbers(body):
    assert learn(body(["EU", "NA"])).schema.classes == ("EU", "NA")
    for y in ([1, "NA"], [1.5, "NA"], ["a", ""]):
        error = refusal(learn, body(y))
        assert (error.code, error.row) == ("missing_target", 1)


@BOTH
def test_the_first_word_among_numbered_classes_brings_a_warning(body):
    stream = Stream()
    stream.learn(body([0, 1]))
    assert codes(stream.learn(body([1, "oops"])).warnings) == ["mixed_labels"]


def test_decimals_are_amounts():
    for y in ([Decimal("12.50")], pa.array([Decimal("12.50")])):
        assert learn(from_python([[1]], y)).y.tolist() == [[12.5]]
    assert refusal(learn, from_python([[1]], [Decimal("16.00")])).code == "ambiguous_task"


def test_a_wide_target_is_a_regression_of_that_width():
    stream = Stream()
    assert stream.learn(as_json([[1, 2], [3, 4]])).y.tolist() == [[1, 2], [3, 4]]
    assert refusal(stream.learn, as_json([1.5])).code == "wrong_target_width"
    error = refusal(stream.learn, as_json([[1, 2], [3, "x"]]))
    assert (error.row, error.detail[:6]) == (1, "Row 1,")
    assert refusal(learn, as_json([[0, 1]]), task="classification").code == "wrong_target_width"
