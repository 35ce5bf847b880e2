"""What the page says of columns, rows and calibration, before a browser lays it out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import gmmnet
import reference
from gmmnet import Mixture, plots
from gmmnet.report.evaluation import evaluate
from gmmnet.report.norms import spell_cell
from gmmnet.report.page import render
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
        ([0.929], [951], "cautious"),  # 71 mistakes were expected, and 49 made
    ],
)
def test_the_verdict_sees_gaps_that_cancel_and_rare_mistakes_that_are_not_so_rare(
    probabilities, right, verdict
):
    model = Mixture([0.5, 0.5], [[-0.5], [0.5]], [[1], [1]], ["a", "b"])  # the cell is the log-odds of b
    X = np.repeat(np.log(probabilities) - np.log1p(np.negative(probabilities)), 1000)[:, None]
    y = np.where(np.arange(1000) < np.array(right)[:, None], "b", "a").ravel()
    assert calibration_verdict(evaluate(model, [(X, coded(y))])) == verdict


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
        Mixture.of(**after | {"untuned": before.learnt}),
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
