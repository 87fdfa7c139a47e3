import json

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn import metrics

from elmstream.learning.quality import Quality, Threshold, block_scores
from elmstream.state import pack, unpack


def classified(n, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    predicted = softmax(rng.standard_normal((n, classes)) + 2 * np.eye(classes)[y], axis=1)
    return y, predicted, rng.uniform(0.5, 2, n)


def imbalanced(n, share, seed=0):
    """Class 1 has this share of the rows, and its probabilities are calibrated."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share).astype(int)
    score = expit(2 * (rng.standard_normal(n) + 2 * y - 1) + logit(share))
    return y, np.c_[1 - score, score], rng.uniform(0.5, 2, n)


def regressed(n, outputs=1, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.standard_normal((n, outputs)) * np.arange(1, outputs + 1) + np.arange(n)[:, None] / 500
    return y, y + 0.5 * rng.standard_normal(y.shape), rng.uniform(0.5, 2, n)


def fed(y, predicted, weights=None, block=250, quality=None):
    quality = quality or Quality()
    weights = np.ones(len(y)) if weights is None else weights
    for start in range(0, len(y), block):
        rows = slice(start, start + block)
        quality.update(y[rows], predicted[rows], weights[rows], predicted.shape[1])
    return quality


def report(quality, classes=(), order=None):
    """As a client would read it."""
    figures = quality.report(list(classes), order or list(range(len(classes))))
    return json.loads(json.dumps(figures, allow_nan=False))


SPANS = pytest.mark.parametrize(("span", "rows"), [("lifetime", 2_500), ("recent", 1_000)])
BLOCKS = pytest.mark.parametrize("block", [7, 250, 2_500])


@SPANS
@BLOCKS
def test_class_figures_agree_with_scikit_learn(span, rows, block):
    y, predicted, weights = classified(2_500)
    order = [2, 0, 1]
    found = report(fed(y, predicted, weights, block), "abc", order)[span]

    y, predicted, weights = y[-rows:], predicted[-rows:], weights[-rows:]
    guess, options = predicted.argmax(axis=1), {"labels": order, "sample_weight": weights}
    precision, recall, _, support = metrics.precision_recall_fscore_support(y, guess, **options)
    assert found["rows"] == rows
    assert found["accuracy"] == pytest.approx(np.average(y == guess, weights=weights))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, predicted, sample_weight=weights))
    assert [entry.pop("class") for entry in found["per_class"]] == ["c", "a", "b"]
    per_class = [list(entry.values()) for entry in found["per_class"]]
    np.testing.assert_allclose(per_class, np.c_[precision, recall, support])
    matrix = metrics.confusion_matrix(y, guess, **options)
    np.testing.assert_allclose(found["confusion_matrix"], matrix)
    assert found["roc_auc"] is None


@SPANS
@BLOCKS
@pytest.mark.parametrize("outputs", [1, 3])
def test_regression_figures_agree_with_scikit_learn(span, rows, block, outputs):
    y, predicted, weights = regressed(2_500, outputs)
    found = report(fed(y + 1e9, predicted + 1e9, weights, block))[span]

    pair, options = (y[-rows:], predicted[-rows:]), {"sample_weight": weights[-rows:]}
    r2 = metrics.r2_score(*pair, multioutput="variance_weighted", **options)
    assert found["rows"] == rows
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(*pair, **options))
    assert found["rmse"] ** 2 == pytest.approx(metrics.mean_squared_error(*pair, **options))
    assert found["r2"] == pytest.approx(r2)


@pytest.mark.parametrize("separation", [0.3, 2.5])
@pytest.mark.parametrize("rare", [0, 1])
def test_ranking_is_right_at_one_percent_positives(separation, rare):
    rng = np.random.default_rng(0)
    positive = rng.random(50_000) < 0.01
    score = expit(separation * (rng.standard_normal(50_000) + separation * (positive - 0.5)) - 4.6)
    y, predicted = positive.astype(int), np.c_[1 - score, score]
    if rare == 0:
        y, predicted = 1 - y, predicted[:, ::-1]

    found = report(fed(y, predicted, block=5_000), ["a", "b"])["lifetime"]

    precision = metrics.average_precision_score(positive, score)
    assert found["positive_class"] == "ab"[rare]
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(positive, score), abs=0.002)
    assert found["average_precision"] == pytest.approx(precision, abs=0.005)


@pytest.mark.parametrize(
    ("y", "chosen", "positive"),
    [([0, 0, 1], None, "b"), ([0, 1, 1], None, "a"), ([0, 0, 1], 0, "a")],
)
def test_the_positive_class_is_the_rarer_unless_chosen(y, chosen, positive):
    quality = fed(np.array(y), np.full((3, 2), 0.5))
    found = quality.report("ab", [0, 1], chosen)
    assert found["recent"]["positive_class"] == "ab"[quality.positive_class(chosen)] == positive
    assert found["baseline"]["average_precision"] == y.count("ab".index(positive)) / 3


def test_a_tie_makes_the_second_class_shown_positive_and_three_classes_have_none():
    quality = fed(np.array([0, 1]), np.eye(2))
    assert report(quality, "ab", order=[1, 0])["recent"]["positive_class"] == "a"
    assert fed(*classified(9)).positive_class(1) is None


@pytest.mark.parametrize(("share", "block"), [(0.01, 37), (0.01, 60_000), (0.1, 500), (0.4, 500)])
def test_recent_reaches_back_for_200_rows_of_a_rare_class(share, block):
    y, predicted, weights = imbalanced(60_000, share)
    quality = fed(y, predicted, weights, block)
    found = report(quality, "ab")

    rows = found["recent"]["rows"]
    y, predicted, weights = y[-rows:], predicted[-rows:], weights[-rows:]
    assert rows == 1_000 if share > 0.2 else 200 <= y.sum() < 250
    expected = {
        "accuracy": np.average(y == predicted.argmax(axis=1), weights=weights),
        "log_loss": metrics.log_loss(y, predicted, sample_weight=weights),
        "baseline_accuracy": np.average(y == 0, weights=weights),
        "average_precision": pytest.approx(
            metrics.average_precision_score(y, predicted[:, 1], sample_weight=weights), abs=0.01
        ),
        "baseline_average_precision": np.average(y, weights=weights),
    }
    baseline = {f"baseline_{name}": value for name, value in found["baseline"]["recent"].items()}
    assert {name: (found["recent"] | baseline)[name] for name in expected} == pytest.approx(
        expected
    )
    if share > 0.2:
        del expected["average_precision"], expected["baseline_average_precision"]
    assert quality.recent() == pytest.approx(expected)
    matrix = metrics.confusion_matrix(y, predicted.argmax(axis=1), sample_weight=weights)
    np.testing.assert_allclose(found["recent"]["confusion_matrix"], matrix)


def test_recent_is_bounded_and_shrinks_when_the_class_is_no_longer_rare():
    quality = fed(*imbalanced(1_300_000, 1e-5), block=100_000)
    assert 800_000 < report(quality, "ab")["recent"]["rows"] <= 1_001_000
    assert report(fed(*classified(1_000, 2), quality=quality), "ab")["recent"]["rows"] == 1_000


def test_a_third_class_ends_the_long_window_and_the_thresholds():
    quality = fed(*imbalanced(5_000, 0.01))
    quality.update(np.array([2]), None, np.ones(1), 3)
    found = report(quality, "abc")
    assert (found["recent"]["rows"], found["thresholds"]) == (1_000, [])


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("share", [0.002, 0.3])
def test_each_threshold_gives_the_precision_and_recall_listed(positive, share):
    is_positive, predicted, weights = imbalanced(100_000, share)
    y, ordered = (is_positive, predicted) if positive else (1 - is_positive, predicted[:, ::-1])
    found = report(fed(y, ordered, weights, 20_000), "ab")

    rows, curve = slice(-found["recent"]["rows"], None), found["thresholds"]
    is_positive, score, weights = is_positive[rows], predicted[rows, 1], weights[rows]
    for point in curve:
        flagged = score >= point["threshold"]
        assert point == pytest.approx(
            {
                "threshold": point["threshold"],
                "precision": np.average(is_positive, weights=weights * flagged),
                "recall": np.average(flagged, weights=weights * is_positive),
                "flagged": np.average(flagged, weights=weights),
            },
            abs=1e-4,
        )
    thresholds, recalls = ([point[key] for point in curve] for key in ("threshold", "recall"))
    assert thresholds == sorted(set(thresholds))
    assert 50 < len(curve) < 130
    assert recalls[0] == 1
    assert -np.diff(recalls).min() < 0.06


def test_rows_are_scored_by_the_threshold_that_was_served():
    y, predicted = np.array([0, 0, 1, 1]), np.array([[0.1, 0.9], [0.05, 0.95], [0, 1], [0, 1]])
    threshold, quality = Threshold(positive=0, probability=0.1), Quality()
    quality.update(y, predicted, np.ones(4), 2, threshold)
    assert report(quality, "ab")["recent"]["confusion_matrix"] == [[1, 1], [0, 2]]
    assert block_scores(y, predicted, np.ones(4), threshold)[0]["accuracy"] == 0.75


@pytest.mark.parametrize("classes", [40, 300])
def test_the_most_confused_pairs_are_listed_whatever_the_number_of_classes(classes):
    y, guess = np.array([[5, 5]] * 9 + [[7, 39]] * 2 + [[39, 7]] * 3 + [[0, 1]]).T
    found = report(fed(y, np.eye(classes)[guess]), range(classes))
    pairs = [tuple(pair.values()) for pair in found["recent"]["most_confused"]]
    assert pairs == [(39, 7, 3), (7, 39, 2), (0, 1, 1)]


def test_the_long_window_is_one_extra_key_that_format_1_can_do_without():
    state = fed(*imbalanced(9_000, 0.01)).to_state()
    assert set(state["classification"]) == {"lifetime", "latest", "learned", "spans"}
    del state["classification"]["spans"]
    assert report(Quality.from_state(state), "ab")["recent"]["rows"] == 1_000


def test_the_class_baseline_is_scored_before_it_learns():
    quality = Quality()
    quality.update(np.array([0, 0, 1]), None, np.ones(3), 2)
    fed(np.array([1, 1, 1, 0]), np.full((4, 2), 0.5), quality=quality)

    baseline = report(quality, "ab")["baseline"]
    assert quality.class_counts().tolist() == [3, 4]
    assert baseline["accuracy"] == baseline["recent"]["accuracy"] == 0.25
    assert baseline["log_loss"] == pytest.approx(-np.log([3 / 8] * 3 + [5 / 8]).mean(), rel=1e-3)
    assert quality.recent()["baseline_accuracy"] == 0.25


def test_the_regression_baseline_is_scored_before_it_learns():
    quality = Quality()
    quality.update(np.array([[1.0], [4.0]]), None, np.array([2.0, 1.0]), 1)
    fed(np.array([[5.0], [7.0]]), np.array([[4.0], [8.0]]), quality=quality)

    assert quality.recent() == {"mae": 1, "rmse": 1, "baseline_mae": 4}
    assert report(quality)["baseline"]["r2"] == -16


def test_a_class_that_appears_mid_stream_counts_as_a_miss():
    quality = fed(np.array([0, 1]), np.eye(2))
    assert report(quality, "ab")["lifetime"]["roc_auc"] == 1

    quality.update(np.array([2]), np.array([[0.2, 0.8]]), np.ones(1), 3)

    found = report(quality, "abc")["lifetime"]
    assert found["confusion_matrix"] == [[1, 0, 0], [0, 1, 0], [0, 1, 0]]
    assert found["per_class"][2] == {"class": "c", "precision": None, "recall": 0, "support": 1}
    assert found["log_loss"] == pytest.approx(-np.log(1e-15) / 3)
    assert found["roc_auc"] is None


@pytest.mark.parametrize(("make", "classes"), [(classified, "abc"), (regressed, "")])
def test_rows_with_no_prediction_or_no_weight_are_not_scored(make, classes):
    y, predicted, weights = make(30)
    predicted[:10], weights[10:20] = np.nan, 0

    (expected,) = block_scores(y[20:], predicted[20:], weights[20:])
    found = report(fed(y, predicted, weights), classes)["lifetime"]

    assert found["rows"] == 10
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert block_scores(y, predicted, weights) == [expected]
    assert block_scores(y, predicted, weights, starts=[0, 10, 20]) == [None, None, expected]
    assert block_scores(y[:20], predicted[:20], weights[:20]) == [None]
    assert block_scores(y, None, weights) == [None]


@pytest.mark.parametrize(
    ("y", "classes", "figure"),
    [([0], "a", "accuracy"), ([0], "ab", "roc_auc"), ([[1.0]], "", "r2")],
)
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_figures_are_null_before_any_prediction(y, classes, figure, weight):
    quality = Quality()
    quality.update(np.array(y), None, np.array([weight]), len(classes) or 1)
    found = report(quality, classes)
    assert found["lifetime"][figure] is found["recent"][figure] is None
    assert set(quality.recent().values()) == {None}


def test_a_constant_target_has_no_r2():
    y = np.full((250, 1), 0.1)
    found = report(fed(y, y + 1, block=30))
    assert found["lifetime"]["r2"] is found["recent"]["r2"] is None


def test_huge_values_neither_overflow_nor_outstay_the_recent_rows():
    quality = fed(np.array([[1.7e308], [-1.7e308]]), np.array([[-1e308], [0]]), np.full(2, 1e308))
    assert report(quality)["recent"]["rmse"] >= 1e100

    recent = report(fed(*regressed(1_200), quality=quality))["recent"]
    assert recent["rmse"] == pytest.approx(0.5, rel=0.1)
    assert 0.7 < recent["r2"] < 0.9


def test_the_residual_histogram_shows_a_bias_despite_an_outlier():
    y, predicted, _ = regressed(1_500)
    y[-1] = 1e6
    histogram = report(fed(y + 1, predicted))["recent"]["residuals"]
    peak = np.argmax(histogram["counts"])
    assert sum(histogram["counts"]) == 1_000
    assert np.mean(histogram["edges"][peak : peak + 2]) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("make", "width", "most_bytes"),
    [
        (classified, 2, 14_000),
        (imbalanced, 0.07, 18_000),
        (classified, 1_000, 30_000),
        (regressed, 1, 6_000),
    ],
)
def test_the_state_is_small_and_resumes_exactly(make, width, most_bytes):
    quality = fed(*make(3_000, width)[:2])
    state = pack(quality.to_state())
    resumed = Quality.from_state(unpack(state))

    for each in (quality, resumed):
        fed(*make(130, width, seed=1), quality=each)

    assert len(state) < most_bytes
    assert pack(resumed.to_state()) == pack(quality.to_state())
    classes = range(max(int(width), 2))
    assert report(resumed, classes) == report(quality, classes)
