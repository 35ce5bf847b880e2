"""Where teachers are clearly better than the Bayes mixture, the result is one mixture, their student."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import gmmnet
from fitting_tables import blanked, class_weights, fit, log_loss
from gmmnet.fitting.engine import Engine
from gmmnet.fitting.table.batches import Batch
from gmmnet.fitting.teaching import logistic
from gmmnet.fitting.teaching.lessons import Lessons
from gmmnet.fitting.teaching.trees import Trees
from gmmnet.fitting.validation.figures import figures
from gmmnet.fitting.validation.folds import Fold, split
from gmmnet.fitting.validation.losses import HeldOutLoss


def ruled(seed, rows):
    """Thresholds on skewed columns decide the label, which suits trees and not Gaussians."""
    X = np.random.default_rng(seed).lognormal(size=(rows, 4))
    return X, ((X[:, 0] > 1.5) | ((X[:, 1] < 0.8) & (X[:, 2] > 0.7))).astype(int)


def error(mixture, X, y):
    return np.mean(mixture.predict(X) != y)


def lessons_of(X, y, width):
    shares = (np.arange(len(y)) % 3 == np.arange(3)[:, None]).astype(float)
    return Lessons(X, width, y, np.ones(len(y)), shares)


@pytest.fixture(scope="module")
def student():
    return fit(*ruled(0, 600)).mixture


def test_the_student_follows_thresholds_that_the_bayes_mixture_cannot(student):
    X, y = ruled(1, 4000)
    plain = fit(*ruled(0, 600), tune=False).mixture
    assert error(student, X, y) < 0.025 < 0.08 < error(plain, X, y)
    assert not plain.header.columns.warps
    assert student.metadata["fit"]["validation"]["of"] == "teachers"
    assert student.metadata["fit"]["validation"]["error"] == pytest.approx(error(student, X, y), abs=0.015)
    np.testing.assert_allclose(class_weights(student), np.bincount(ruled(0, 600)[1]) / 600)


def test_the_student_integrates_blanks_out(student):
    X, y = ruled(1, 4000)
    X[:, 0], is_ruled = np.nan, (X[:, 1] < 0.8) & (X[:, 2] > 0.7)
    chances = student.predict_proba(X)[:, 1]
    assert chances[is_ruled].mean() > 0.93
    assert chances[~is_ruled].mean() == pytest.approx(y[~is_ruled].mean(), abs=0.1)


def test_the_student_flags_its_share_and_is_certified(student):
    X = ruled(1, 4000)[0]
    assert 0.002 < student.outlier(X).mean() < 0.03
    assert student.outlier(-3 - X[:100]).all()
    network = gmmnet.compile(student)
    certified = network.certified(X)
    assert certified.mean() > 0.98
    assert (network.predict(X) == student.predict(X))[certified].all()


def test_the_likelihood_fit_goes_with_the_student(student, tmp_path):
    gmmnet.save(student, tmp_path / "m.gmmnet")
    X, y = student.sample(4000, 0)
    assert len(student.likelihood_fit.weights) != len(student.weights)
    np.testing.assert_allclose(X.mean(axis=0), ruled(0, 600)[0].mean(axis=0), rtol=0.1)
    for copy in (gmmnet.load(tmp_path / "m.gmmnet"), pickle.loads(pickle.dumps(student))):
        np.testing.assert_array_equal(copy.sample(4000, 0)[1], y)
        np.testing.assert_array_equal(copy.impute(blanked(X[:20], 0.3)), student.impute(blanked(X[:20], 0.3)))


def test_gaussian_classes_keep_the_bayes_mixture_in_the_users_units():
    y = np.arange(600) % 2
    X = 100 + 10 * np.random.default_rng(0).normal(size=(600, 3)) + 15 * y[:, None]
    mixture = fit(X, y).mixture
    np.testing.assert_allclose(mixture.means, [[100] * 3, [115] * 3], atol=2.5)
    assert mixture.metadata["fit"]["validation"]["of"] == "model"


@pytest.mark.slow
def test_threads_leave_the_student_the_same():
    X, y = ruled(2, 3000)
    one, two = (fit(X, y, n_jobs=jobs).mixture for jobs in (1, 2))
    assert one.metadata["fit"]["teaching"]
    np.testing.assert_array_equal(one.means, two.means)


@pytest.mark.slow
def test_a_stated_count_and_no_warp_bind_the_student():
    mixture = fit(*ruled(0, 600), n_components={0: 3, 1: 2}, warp=False).mixture
    assert mixture.metadata["fit"]["teaching"]
    assert (np.bincount(mixture.labels).tolist(), mixture.header.columns.warps) == ([3, 2], ())
    assert error(mixture, *ruled(1, 4000)) < 0.06


@pytest.mark.slow
def test_weights_groups_and_unlabelled_rows_reach_the_student():
    X, y = ruled(0, 900)
    weights, labels = (
        np.repeat([1, 1e-3, 1], 300),
        np.concatenate([y[:300], 1 - y[300:600], np.full(300, -1)]),
    )
    mixture = fit(X, labels, weights, groups=np.arange(900) // 3).mixture
    assert mixture.metadata["fit"]["teaching"]
    assert error(mixture, *ruled(1, 4000)) < 0.05


@pytest.mark.slow
def test_heavy_tails_need_no_option():
    y = np.arange(5300) % 2
    X = np.random.default_rng(0).standard_cauchy((5300, 5)) + 2 * y[:, None]
    assert error(fit(X[:300], y[:300]).mixture, X[300:], y[300:]) < 0.15  # the Bayes error is about 0.08


def test_words_that_matter_together_are_not_hidden_by_equal_rows():
    first, second = np.random.default_rng(0).integers(6, size=(2, 200))
    X, y = pd.DataFrame({"a": [f"a{i}" for i in first], "b": [f"b{i}" for i in second]}), (first + second) % 2
    assert gmmnet.MixtureClassifier(random_state=0).fit(X, y).score(X, y) == 1


def test_chance_repeats_are_dealt_to_different_folds_but_stated_weights_are_not():
    rows, classes = np.arange(400.0).reshape(-1, 1), np.arange(400) // 200
    for weights, folds_of_a_row in (
        (np.tile([1.0, 2, 3, 1], 100), [1, 2, 3, 1]),
        (np.tile([1.0, 3], 200), [1] * 4),
    ):
        shares = np.array([fold.shares for fold in split(Batch(rows, classes, weights), 0, 5)])
        np.testing.assert_allclose(shares.sum(axis=0), 1)
        assert (shares > 0).sum(axis=0).tolist() == folds_of_a_row * 100


@pytest.mark.slow
def test_a_fit_to_thirty_rows_is_seldom_sure_and_wrong():
    X, y = load_breast_cancer(return_X_y=True)
    mistakes, losses = [], []
    for seed in range(6):
        few, rest, few_y, rest_y = train_test_split(X, y, train_size=30, random_state=seed, stratify=y)
        mixture = fit(few, few_y).mixture
        mistakes += [*(mixture.predict(rest) != rest_y)[mixture.predict_proba(rest).max(axis=1) > 0.999]]
        losses.append(log_loss(mixture, rest, rest_y))
    assert sum(mistakes) <= 0.02 * len(mistakes)  # those that remain lie far outside the thirty
    assert np.mean(losses) < 0.25


def test_a_small_column_that_tells_classes_apart_is_kept():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 40)), rng.integers(3, size=600)
    X[:, 0], X[:, 1], X[:, 2] = X[:, 0] + 6 * (y == 0), 1e-7 * (X[:, 1] + 5 * (y == 2)), 1e-7 * X[:, 2]
    mixture = fit(X[:300], y[:300], n_components=1, tune=False).mixture
    assert mixture.metadata["fit"]["faint_columns"] == [2]
    assert error(mixture, X[300:], y[300:]) < 0.03


@pytest.mark.parametrize("classes", [2, 3])
def test_both_backends_grow_trees_that_find_a_threshold_a_level_and_a_blank(classes, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.column_stack([blanked(rng.normal(size=(900, 2)), 0.1), rng.integers(-1, 4, size=900)])
    y = ((X[:, 0] > 0.3) * (1 + (classes - 2) * (X[:, 2] == 2)) * ~np.isnan(X[:, 1])).astype(int)
    monkeypatch.setattr("gmmnet.fitting.teaching.trees._STOPS", (10, 30))
    lessons, losses = lessons_of(X[:600], y[:600], 2), []
    for backend in ("numpy", "simd"):
        monkeypatch.setenv("GMMNET_BACKEND", backend)
        teacher = Trees(lessons, np.inf, np.random.default_rng(0), Engine(False, 1)).teacher
        assert np.mean(teacher.scores(X[600:]).argmax(axis=0) != y[600:]) < 0.03
        losses.append(lessons.loss(teacher.held_out))
    assert losses[0] == pytest.approx(losses[1], rel=0.1)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logistic_teacher_matches_scikit_learn(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)) + 3
    y = (0.5 * (X - 3)[:, :classes] + rng.gumbel(size=(300, classes))).argmax(axis=1)
    lessons = lessons_of(X, y, 5)
    scores = logistic.fit_logistic(lessons, X.astype(np.float32), ridges=[2.0]).held_out[:, :100]
    held = lessons.shares[0] > 0
    expected = (
        LogisticRegression(C=0.5, tol=1e-8, max_iter=1000).fit(X[~held], y[~held]).predict_proba(X[held])
    )
    np.testing.assert_allclose(np.exp(scores).T / np.exp(scores).sum(axis=0)[:, None], expected, atol=0.02)


def test_the_validation_figures_match_scikit_learns():
    rng = np.random.default_rng(0)
    y, weights = rng.integers(3, size=200), rng.uniform(1, 3, 200)
    odds = np.exp(rng.integers(3, size=(200, 3)) + np.eye(3)[y])
    batch, chances = Batch(odds, y, weights), odds / odds.sum(axis=1, keepdims=True)
    found = figures(
        HeldOutLoss.of([Fold(batch, batch, np.ones(200))], Engine(False, 1), True), np.log(odds).T, None
    )
    assert found["roc_area"] == pytest.approx(
        roc_auc_score(y, chances, multi_class="ovr", sample_weight=weights), abs=0.01
    )
    assert found["error"] == pytest.approx(np.average(odds.argmax(axis=1) != y, weights=weights))
    assert found["log_loss"] == pytest.approx(
        np.average(-np.log(chances[np.arange(200), y]), weights=weights)
    )
    assert found["baseline_error"] == pytest.approx(1 - np.bincount(y, weights).max() / weights.sum())
