"""Integer networks against the plain reference, in Python and as C."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import gmmnet
import intervals
import reference
from definition_one import FAMILIES, LAYOUTS, TRAITS, hard_mixture, mixture_with
from gmmnet.compiler.integer.build import snapped
from gmmnet.integer import units
from samples import random_mixture

DTYPES = ("int16", "int8")
CASES = [(trait, family) for trait in TRAITS for family in FAMILIES]
CASES += [(layout, FAMILIES[turn % 3]) for turn, layout in enumerate(LAYOUTS)]
QUICK_IN_C = [("plain", "full"), ("apart", "tied"), ("mixed", "full"), ("levels", "diag")]


def case(name, family, dtype, seed=0):
    """Some have one threshold, some one for each class, and some none."""
    turn = CASES.index((name, family)) + seed
    if name in TRAITS:
        mixture = hard_mixture(turn, (1, 3, 7, 26)[turn % 4], name, family, labels=(0, 1, 1, 2, 2, 2))
    else:
        mixture = mixture_with(name, turn, family=family)
    rows = np.asarray(mixture.sample(300, turn)[0])
    level = float(np.median(mixture.score_samples(rows))) - 3
    thresholds = [(level, level + np.array([-30, 0, 4])), (level, None), (None, None)][turn // 2 % 3]
    mixture = mixture.replace(outlier_threshold=thresholds[0], class_thresholds=thresholds[1])
    return mixture, gmmnet.compile(mixture, dtype=dtype), intervals.hard_rows(mixture, rows, 100)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "family"), CASES)
def test_every_score_is_in_its_interval_and_every_certified_label_right(name, family, dtype):
    mixture, network, rows = case(name, family, dtype)
    answers = intervals.in_python(network, rows)
    assert intervals.violations(mixture, rows, answers) == (0, 0)
    assert answers[1][:300].mean() > (0.85 if dtype == "int16" else 0.3)


@pytest.mark.parametrize(
    ("name", "family", "dtype"),
    [
        pytest.param(*each, dtype, marks=[pytest.mark.slow] * (each not in QUICK_IN_C or dtype == "int8"))
        for each in CASES
        for dtype in DTYPES
    ],
)
def test_the_header_gives_the_same_bits_with_no_undefined_behaviour(name, family, dtype, tmp_path):
    mixture, network, rows = case(name, family, dtype, seed=1)
    broken = np.repeat(rows[:1], 8 * rows.shape[1], axis=0)
    for index, row in enumerate(broken):
        row[index // 8] = (np.inf, -np.inf, 1e39, 3.4e38, -3.4e38, 1e-45, -2, 0.5)[index % 8]
    given = np.vstack([rows, broken])
    answers = intervals.in_c(network, tmp_path, given)
    for found, expected in zip(answers, intervals.in_python(network, given), strict=True):
        np.testing.assert_array_equal(found, expected)
    assert intervals.violations(mixture, rows, [each[: len(rows)] for each in answers]) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "options"),
    [("gcc", "-O3 -march=native -ffp-contract=fast"), ("clang", "-O2"), ("gcc", "-Os")],
)
def test_optimisers_change_no_bit(compiler, options, tmp_path):
    _, network, rows = case("mixed", "full", "int16")
    answers = intervals.in_c(network, tmp_path, rows, options.split(), compiler)
    for found, expected in zip(answers, intervals.in_python(network, rows), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_tenth_of_the_bound_does_not_hold(family, dtype):
    mixture, network, rows = case("apart", family, dtype)
    cut = intervals.with_a_tenth_of_the_bound(network)
    assert intervals.violations(mixture, rows, intervals.in_python(cut, rows))[0] > 0


def test_the_cast_to_float32_is_inside_the_intervals():
    mixture = gmmnet.Mixture([0.5, 0.5], [[51.5, -110.1], [51.5, -110.0999]], np.full((2, 2), 1e-8), [0, 1])
    rows = mixture.sample(20_000, 0)[0]
    answers = intervals.in_python(gmmnet.compile(mixture, dtype="int16"), rows)
    assert intervals.violations(mixture, rows, answers) == (0, 0)
    assert answers[1].mean() > 0.5


def test_the_sum_of_two_scores_is_bounded_at_every_gap():
    gaps = np.arange(20_000)
    truth = 1024 * np.logaddexp2(0, -gaps / 1024)
    low, near, high = (
        units.log_add(0 * gaps, -gaps, nudge) for nudge in (units.DOWN, units.NEAREST, units.UP)
    )
    assert ((low <= truth) & (truth <= high)).all()
    assert np.abs(near - truth).max() < 2


@pytest.mark.parametrize("by_class", [None, [-40.0, -9.0, -6.0]])
def test_probabilities_and_outliers_are_close_to_the_mixtures(by_class):
    mixture = random_mixture(0, gap=8, outlier_threshold=-9.0).replace(class_thresholds=by_class)
    rows = mixture.sample(3000, 0)[0] + np.random.default_rng(0).normal(size=(3000, 4))
    network, truth = gmmnet.compile(mixture, dtype="int16"), reference.log_joint(mixture, rows)
    room = logsumexp(truth, axis=1) + 9 if by_class is None else (truth - by_class).max(axis=1)
    assert 10 < (room < 0).sum() < 2500
    assert (network.outlier(rows) == (room < 0))[np.abs(room) > 0.02].all()
    np.testing.assert_allclose(network.predict_proba(rows), softmax(truth, axis=1), atol=0.005)


def test_a_row_off_the_grid_is_an_uncertified_outlier_and_a_blank_has_no_score():
    network = gmmnet.compile(random_mixture(0, 2, outlier_threshold=-1e6), dtype="int16")
    rows = [[0, 0], [0, 40], [0, np.nan]]
    assert (network.certified(rows).tolist(), network.outlier(rows).tolist()) == ([1, 0, 0], [0, 1, 1])
    assert np.isfinite(network.log_joint(rows)).all(axis=1).tolist() == [1, 1, 0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_snapped_mixture_rounds_to_itself_and_so_certifies_more(family):
    mixture = hard_mixture(0, 12, "correlated", family)
    own, rows = snapped(mixture, np.dtype("int8")), mixture.sample(500, 0)[0]
    before, after = (gmmnet.compile(each, dtype="int8") for each in (mixture, own))
    assert after.certificate.relative < before.certificate.relative / 2
    assert intervals.violations(own, rows, intervals.in_python(after, rows)) == (0, 0)
    assert (own.predict(rows) == mixture.predict(rows)).mean() > 0.97
