"""What the page says of columns, rows and calibration, before a browser lays it out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import gmmnet
import reference
import reference_cells
from gmmnet import Mixture, plots
from gmmnet.report import importance
from gmmnet.report.evaluation import evaluate
from gmmnet.report.page import render
from gmmnet.report.reasons import reasons, spell_cell
from gmmnet.report.verdict import calibration_verdict
from report_cases import Page, coded
from samples import mixed_mixture, random_mixture

pytestmark = pytest.mark.filterwarnings("error")
MIXTURE = random_mixture(0)


@pytest.mark.parametrize(
    ("widths", "rows", "verdict"),
    [(1, 5000, "good"), (1, 30, "unsure"), (0.25, 300, "confident"), (4, 300, "cautious")],
)
def test_the_verdict_on_calibration(widths, rows, verdict):
    X, y = MIXTURE.sample(rows, 2)
    model = MIXTURE.replace(covariances=widths * MIXTURE.covariances)
    assert calibration_verdict(evaluate(model, [(X, coded(y))])) == verdict


@pytest.mark.parametrize(
    ("probabilities", "right", "verdict"),
    [
        ([0.6, 0.9], [900, 600], "uneven"),
        ([0.999], [985], "confident"),
        ([0.999], [998], "good"),
        ([0.7], [675], "unsure"),
    ],
)
def test_the_verdict_sees_gaps_that_cancel_and_rare_mistakes_that_are_not_so_rare(
    probabilities, right, verdict
):
    model = Mixture([0.5, 0.5], [[-0.5], [0.5]], [[1], [1]], ["a", "b"])  # the cell is the log-odds of b
    X = np.repeat(np.log(probabilities) - np.log1p(np.negative(probabilities)), 1000)[:, None]
    y = np.where(np.arange(1000) < np.array(right)[:, None], "b", "a").ravel()
    assert calibration_verdict(evaluate(model, [(X, coded(y))])) == verdict


def test_columns_are_ranked_by_their_support_whatever_their_units_and_one_absurd_cell():
    scales = np.array([1e6, 1, 1e-6])
    variances = np.array([[1, 1, 1], [1.01, 1, 1]]) * scales**2
    model = Mixture(
        [0.5, 0.5], np.array([[0, 0, 0], [0, 1, 3]]) * scales, variances, [0, 1], columns=[*"abc"]
    )
    X = model.sample(300, 0)[0]
    X[0, 0] = 1e12
    ranked = importance.by_support(model, X).columns
    assert [column.name for column in ranked] == [*"cba"]
    sizes = np.minimum(np.abs(reference_cells.support(model, X)), 20).mean(axis=0)
    assert_allclose([column.size for column in ranked], sizes[::-1], atol=1e-4)
    changed = model.predict(X * [1, 1, np.nan]) != model.predict(X)
    assert ranked[0].share == pytest.approx(changed.mean())


def test_a_column_gets_no_rank_from_a_blank_that_no_row_has():
    described = {"levels": [], "warps": [], "marked": [0]}
    marks = np.log([[0.999, 0.001], [0.99, 0.01]])
    arguments = {"weights": [0.5, 0.5], "means": [[0, 0], [0, 1]], "covariances": np.ones((2, 2))}
    model = Mixture.of(**arguments, labels=[0, 1], described=described, log_levels=marks)
    useless = importance.by_support(model, model.sample(50, 0)[0]).columns[1]
    assert (useless.name, useless.size) == ("x[0]", pytest.approx(np.log(0.999 / 0.99)))


def test_a_mistake_is_explained_against_its_true_class_and_two_wrong_cells_are_both_found():
    model = Mixture([1 / 3] * 3, [[0, 0, 0], [1, 0, 0], [0, 5, 0]], np.ones((3, 3)), [*"abc"])
    (usual,), (against,) = (reasons(model, np.zeros((1, 3)), truth) for truth in (None, np.array([2])))
    assert [(cell.column, cell.support) for cell in usual.deciding] == [("x[0]", pytest.approx(0.5))]
    assert [(cell.column, cell.support) for cell in against.deciding] == [("x[1]", pytest.approx(12.5))]
    linked = Mixture([1], [[0, 0, 0]], [0.9 + 0.1 * np.eye(3)])
    (found,) = reasons(linked, np.array([[1, 9000, -70]]))
    cells = [(cell.column, cell.value, cell.expected) for cell in found.surprising]
    assert cells == [("x[1]", "9000", "0.9"), ("x[2]", "-70", "0.9")]


@pytest.mark.parametrize(
    ("value", "spelt"),
    [
        (1700000123, "1700000123"),
        (float(np.float32(0.1)), "0.1"),
        (-0.0, "0"),
        (2e-7, "2e-07"),
        (np.nan, "blank"),
    ],
)
def test_a_number_is_spelt_as_a_table_would(value, spelt):
    assert spell_cell(MIXTURE.header.columns, 0, float(value)) == spelt


@pytest.mark.parametrize("with_rows", [False, True])
def test_nothing_is_drawn_from_tuned_widths(with_rows):
    before = mixed_mixture(0, 2, sizes=(), gap=8)
    after = before.arguments | {
        "covariances": 30 * before.covariances,
        "metadata": {"fit": {"tuning": 1}},
    }
    after["described"]["warps"][0]["heights"][0] -= 5
    tuned, X = (
        Mixture.of(**after, untuned=before.learnt),
        before.sample(99, 0)[0] if with_rows else None,
    )
    ours, theirs = (plots.classes(model, X) for model in (tuned, before))
    assert_allclose([patch.xy for patch in ours.patches], [patch.xy for patch in theirs.patches])
    assert_allclose(ours.collections[0].get_offsets(), theirs.collections[0].get_offsets())


def test_the_score_figure_is_true_to_each_class_s_threshold():
    by_class, (X, y) = np.array([-7.5, -9, -12]), MIXTURE.sample(400, 1)
    model = MIXTURE.replace(outlier_threshold=-9, class_thresholds=by_class)
    log_joint = reference.log_joint(MIXTURE, X)
    flagged = (log_joint < by_class).all(axis=1)
    assert 0 < flagged.sum() != (logsumexp(log_joint, axis=1) < -9).sum()
    (bars,) = plots.outliers(model, X).containers
    assert sum(bar.get_height() for bar in bars if bar.get_facecolor()[0] > 0.5) == flagged.sum()
    text = Page(render(model, [(X, coded(y))], title="m")).text
    assert "Each class has a threshold of its own" in text
    assert "whose log-density is below" not in text
    assert all(f"{label} {flagged[y == label].sum()} of {(y == label).sum()}" in text for label in range(3))


@pytest.mark.slow
def test_a_fit_that_flags_nothing_says_so():
    classifier = gmmnet.MixtureClassifier().fit([[0, 0], [1, 1]], ["a", "b"])
    text = Page(render(classifier.mixture_, [(np.eye(2), None)], title="m")).text
    assert "no outlier threshold, so it flags no row" in text
    assert "The most unusual rows" in text
    assert "Pass them as y" in text
