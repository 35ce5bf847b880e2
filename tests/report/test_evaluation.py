import math
import pickle

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from sklearn import metrics

import gmmnet
import reference
from gmmnet.report import ranking
from gmmnet.report.evaluation import BLANK, UNSEEN, class_indices, evaluate
from gmmnet.report.sample import Sampler
from report_cases import coded
from samples import random_mixture

TWO_GAUSSIANS = gmmnet.Mixture([0.5, 0.5], [[-1], [1]], [[1], [1]], ["a", "b"], outlier_threshold=-5)


@pytest.mark.parametrize("pieces", [1, 7])
def test_totals_match_scikit_learn_however_the_table_is_cut(pieces):
    mixture = random_mixture(0, outlier_threshold=-9)
    X, y = mixture.sample(700, 1)
    X[::10, 1] = np.nan
    log_joint = reference.log_joint(mixture, X)
    predicted, log_density = log_joint.argmax(axis=1), logsumexp(log_joint, axis=1)

    found = evaluate(mixture, zip(np.split(X, pieces), map(coded, np.split(y, pieces)), strict=True))

    assert (found.rows, found.labelled, found.incomplete) == (700, 700, 70)
    assert found.error == pytest.approx(1 - metrics.accuracy_score(y, predicted))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, softmax(log_joint, axis=1)))
    assert (found.confusion == metrics.confusion_matrix(y, predicted)).all()
    assert found.mean_log_density == pytest.approx(log_density.mean())
    assert found.outliers == mixture.outlier(X).sum() > 0
    listed = [row.number - 1 for row in (*found.worst_outliers.rows, *found.least_likely.rows)]
    assert listed == mixture.outlier_scores(X).argsort()[: found.outliers + 100].tolist()
    odds = log_joint.max(axis=1) - log_joint[np.arange(700), y]
    assert [row.number - 1 for row in found.worst_mistakes.rows] == np.argsort(-odds)[:100].tolist()
    by_class = [[(y == label).sum(), mixture.outlier(X)[y == label].sum()] for label in range(3)]
    assert found.class_outliers.tolist() == [*by_class, [0, 0]]
    confidence = softmax(log_joint, axis=1).max(axis=1)
    assert found.calibration.sum(axis=0) == pytest.approx([700, confidence.sum(), (y == predicted).sum()])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("pieces", [1, 7])
def test_balanced_error_and_roc_area_match_scikit_learn_with_ties(classes, pieces):
    mixture = random_mixture(0, columns=2, classes=classes)
    X, y = mixture.sample(700, 1)
    X = X.round()
    probabilities = softmax(reference.log_joint(mixture, X), axis=1)
    assert len(np.unique(probabilities[:, 1])) < 100

    found = evaluate(mixture, zip(np.split(X, pieces), map(coded, np.split(y, pieces)), strict=True))

    scores = probabilities[:, 1] if classes == 2 else probabilities
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovr"), abs=1e-12)
    recall = metrics.balanced_accuracy_score(y, probabilities.argmax(axis=1))
    assert found.as_fields()["balanced_error"] == pytest.approx(1 - recall)


def test_only_the_classes_that_have_rows_are_averaged():
    mixture = random_mixture(0)
    X, y = mixture.sample(300, 1)
    X, y = X[y != 1], y[y != 1]
    found, probabilities = gmmnet.evaluate(mixture, X, y), mixture.predict_proba(X)
    areas = [metrics.roc_auc_score(y == label, probabilities[:, label]) for label in (0, 2)]
    recall = metrics.recall_score(y, mixture.predict(X), labels=[0, 2], average="macro")
    assert (found["roc_auc"], found["balanced_error"]) == pytest.approx((np.mean(areas), 1 - recall))
    assert gmmnet.evaluate(mixture, X[y == 0], y[y == 0])["roc_auc"] is None
    assert [gmmnet.evaluate(mixture, X)[key] for key in ("roc_auc", "balanced_error")] == [None, None]


@pytest.mark.parametrize(("gap", "shift"), [(1, 0), (4, 0), (1, 20), (1, -20)])
def test_a_long_table_s_roc_area_is_close_in_the_least_room(monkeypatch, gap, shift):
    monkeypatch.setattr(ranking, "_ROOM", 0)
    rng, ranked = np.random.default_rng(0), ranking.Ranking(2)
    truth = np.arange(60_000) // 40_000
    probabilities = softmax(np.outer(rng.normal(gap * truth + shift), [0, 1]), axis=1)
    for piece in np.split(np.arange(60_000), 60):
        ranked.add(probabilities[piece], truth[piece])
    assert ranked.area() == pytest.approx(metrics.roc_auc_score(truth, probabilities[:, 1]), abs=1e-5)
    assert len(pickle.dumps(ranked)) < 70_000


def test_blank_labels_are_left_out_and_unseen_ones_are_errors():
    found = evaluate(TWO_GAUSSIANS, [(np.array([[-1.0], [1], [1], [1]]), coded(["a", "b", "", "c"]))])
    assert (found.rows, found.labelled, found.unseen, found.unseen_labels) == (4, 3, 1, ("c",))
    assert found.error == pytest.approx(1 / 3)
    assert found.log_loss == pytest.approx(math.log1p(math.exp(-2)))
    assert found.confusion.tolist() == [[1, 0], [0, 1]]


def test_a_table_without_labels_has_no_accuracy():
    found = evaluate(TWO_GAUSSIANS, [(np.array([[-1.0], [9]]), None)])
    assert (found.error, found.log_loss, found.outliers, found.predictions.tolist()) == (
        None,
        None,
        1,
        [1, 1],
    )


def test_log_loss_is_not_clipped():
    found = evaluate(TWO_GAUSSIANS, [(np.array([[1000.0]]), coded(["a"]))])
    assert found.log_loss == pytest.approx(2000)


def test_a_row_that_a_network_cannot_score_has_equal_probabilities():
    found = evaluate(gmmnet.compile(TWO_GAUSSIANS), [(np.array([[np.nan], [1]]), coded(["b", "b"]))])
    assert found.log_loss == pytest.approx((math.log(2) + math.log1p(math.exp(-2))) / 2, rel=1e-5)
    assert (found.certified, found.outliers) == (1, 1)


@pytest.mark.parametrize(
    ("classes", "labels", "expected"),
    [
        ([-1, 7], ["7", "7.0", "007", "-1", "x", "nan", ""], [1, 1, 1, 0, UNSEEN, UNSEEN, BLANK]),
        (["007", "7"], ["7", "007", "07"], [1, 0, UNSEEN]),
        ([False, True], ["TRUE", "false", "1"], [1, 0, 1]),
        ([2**60, 2**60 + 1], [str(2**60 + 1), "+-1"], [1, UNSEEN]),
    ],
)
def test_text_matches_text_as_typed_and_numbers_by_value(classes, labels, expected):
    assert class_indices(np.array(classes), coded(labels), len(labels)).tolist() == expected


def test_the_sample_of_a_sorted_table_is_bounded_and_fair():
    sampler = Sampler(TWO_GAUSSIANS)
    for batch in np.split(np.arange(200_000.0), 10):
        sampler.add((batch[:, None], coded(np.where(batch < 50_000, "a", "b"))))
    rows, truth = sampler.sample.rows[:, 0], sampler.sample.truth
    assert len(np.unique(rows)) == len(rows) == 20_000
    assert (truth == (rows >= 50_000)).all()
    assert truth[:4000].mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    ("classes", "labels", "expected"),
    [
        (["0.0", "1.0"], ["1", "0", "1.0", "2"], [1, 0, 1, UNSEEN]),
        (["false", "true"], ["True", "FALSE"], [1, 0]),
        (["007", "1.10", "a"], ["7", "1.1e0", "A", "a.0"], [0, 1, UNSEEN, UNSEEN]),
        (["1", "1.0", "TRUE", "true"], ["1.0", "1", "True"], [1, 0, UNSEEN]),
    ],
)
def test_text_classes_match_another_programs_spelling(classes, labels, expected):
    assert class_indices(np.array(classes), coded(labels), len(labels)).tolist() == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_far_off_in_a_constant_column_is_judged_as_it_is_predicted(dtype):
    X, y = np.array([[-2, 5], [0, 5], [0, 5], [2, 5]]), [*"aabb"]
    classifier = gmmnet.MixtureClassifier(1, shrinkage=0, tune=False).fit(X.repeat(25, 0), np.repeat(y, 25))
    far, surprise = np.array([[0.5, 1e12]], dtype), math.log1p(math.exp(-1))
    found = evaluate(classifier.mixture_, [(far, coded(["b"]))])
    assert (found.error, found.outliers, found.log_loss) == (0, 1, pytest.approx(surprise, rel=1e-4))
    assert classifier.predict_log_proba(far)[0, 1] == pytest.approx(-surprise, rel=1e-4)
