import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmmnet
import reference_cells
from gmmnet import Mixture, RefusalError
from gmmnet.explaining import conditionals
from samples import mixed_mixture, random_mixture

pytestmark = pytest.mark.filterwarnings("error")
FAMILIES = ["full", "tied", "diag", "spherical", "low-rank"]
KINDS = {
    "numbers": lambda family: random_mixture(0, family=family),
    "warps": lambda family: mixed_mixture(1, sizes=(), family=family),
    "everything": lambda family: mixed_mixture(2, marked=2, family=family),
    "levels and numbers": lambda family: mixed_mixture(3, warped=False, family=family),
    "marks alone": lambda family: mixed_mixture(3, sizes=(), warped=False, marked=1, family=family),
    "levels alone": lambda family: mixed_mixture(4, 0, sizes=(3, 5, 2), family=family),
}


def rows_with_blanks(mixture, count):
    """The first is complete and the second is all blank. The third has unknown levels."""
    X = mixture.sample(count, 1)[0]
    X[1], X[3:][np.random.default_rng(0).random(X[3:].shape) < 0.3] = np.nan, np.nan
    X[2, list(mixture.levels)] = -1
    return X


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", KINDS)
def test_support_is_the_fall_in_log_odds_when_a_cell_is_blank(kind, family):
    mixture = KINDS[kind](family)
    X = rows_with_blanks(mixture, 12)
    assert_allclose(mixture.explain(X).support, reference_cells.support(mixture, X), atol=1e-10)


@pytest.mark.parametrize(
    "family", ["full", *(pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES[1:])]
)
@pytest.mark.parametrize("kind", KINDS)
def test_expected_values_and_surprises_are_what_quadrature_finds(kind, family):
    mixture = KINDS[kind](family)
    X = rows_with_blanks(mixture, 7)
    expected, surprise = reference_cells.expected_and_surprise(mixture, X)
    found = mixture.explain(X)
    assert_allclose(found.expected, expected, rtol=1e-8, atol=1e-10)
    assert_allclose(found.surprise, surprise, atol=1e-7)
    assert_allclose(mixture.impute(X)[np.isnan(X)], expected[np.isnan(X)], rtol=1e-8, atol=1e-10)


def test_under_one_gaussian_the_surprise_is_in_deviations():
    found = Mixture([1], [[0, 0]], [[[1, 0.6], [0.6, 1]]]).explain([[1, 3], [np.nan, -2]])
    assert_allclose(found.expected, [[1.8, 0.6], [-1.2, 0]], atol=1e-12)
    assert_allclose(found.surprise, [[1, 3], [0, 2]])
    assert not found.support.any()


def test_nearly_equal_columns_lose_no_digits():
    """The second is the first, plus 2⁻²⁰ times the third and as much noise."""
    tiny = 2.0**-20
    roots = np.array([[1, 0, 0], [1, tiny, tiny], [0, 1, 0]])
    mixture = Mixture([0.5, 0.5], [[0, 0, 0], [1, 1, 0]], [roots @ roots.T] * 2, ["a", "b"])
    found = mixture.explain([[0.3, 0.3 + 3 * tiny, 1]])
    assert (found.expected[0, 2], found.surprise[0, 1]) == pytest.approx((1.5, 2), rel=1e-3)
    assert found.support[0, 2] == pytest.approx(0, abs=1e-7)


def test_a_value_between_two_modes_is_surprising_though_it_is_the_mean():
    found = Mixture([0.5, 0.5], [[-10], [10]], [[1], [1]]).explain([[0]])
    assert (found.expected.item(), found.surprise.item()) == pytest.approx((0, 10))


def test_units_and_the_order_of_columns_change_nothing_but_the_expected_values():
    mixture, scales, order = random_mixture(0), np.array([1e-9, 1, 1e12, 3]), [2, 0, 3, 1]
    X = rows_with_blanks(mixture, 20)
    covariances = (mixture.covariances * np.outer(scales, scales))[:, order][:, :, order]
    moved = Mixture(mixture.weights, ((mixture.means + 1e4) * scales)[:, order], covariances, mixture.labels)
    before, after = mixture.explain(X), moved.explain(((X + 1e4) * scales)[:, order])
    assert_allclose(after.support, before.support[:, order], atol=1e-8)
    assert_allclose(after.surprise, before.surprise[:, order], atol=1e-8)
    assert_allclose(after.expected / scales[order] - 1e4, before.expected[:, order], atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("absurd", [-9999, 1e12, 1e300])
def test_an_absurd_cell_is_the_most_surprising_and_has_the_expected_value_of_a_sane_one(family, absurd):
    mixture = random_mixture(0, family=family)
    X = mixture.sample(8, 1)[0]
    X[::2, 3] = np.nan
    sane = mixture.explain(X).expected[:, 1]
    X[:, 1] = absurd
    found = mixture.explain(X)
    assert (found.surprise.argmax(axis=1) == 1).all()
    assert_allclose(found.expected[:, 1], sane, atol=1e-9)
    assert all(np.isfinite(values).all() for values in vars(found).values())
    if absurd == -9999:
        assert_allclose(found.support, reference_cells.support(mixture, X), rtol=1e-7, atol=1e-5)


@pytest.mark.parametrize("family", ["full", "diag"])
def test_a_constant_column_is_surprising_when_it_moves_and_changes_nothing_else(family):
    X, y = random_mixture(0).sample(200, 1)
    X[:, 2] = 7
    mixture = gmmnet.MixtureClassifier(1, covariance_type=family, tune=False).fit(X, y).mixture_
    before, X[:, 2] = mixture.explain(X), 1e12
    after = mixture.explain(X)
    assert_allclose(after.expected, before.expected)
    assert_allclose(after.expected[:, 2], 7)
    assert_allclose(after.support, before.support)
    assert_allclose(after.support[:, 2], 0, atol=1e-12)
    assert_allclose(np.delete(after.surprise, 2, 1), np.delete(before.surprise, 2, 1))
    assert before.surprise[:, 2].max() < 1e-6 < 1e6 < after.surprise[:, 2].min()


def test_support_is_the_tuned_model_s_and_expected_values_are_from_before_tuning():
    before, after = mixed_mixture(2, marked=1), mixed_mixture(2, marked=1).arguments
    after["described"]["warps"][0]["heights"][0] -= 1
    after |= {"covariances": 5 * before.covariances, "means": before.means[::-1]}
    tuned, X = Mixture.of(**after | {"untuned": before.learnt}), rows_with_blanks(before, 4)
    expected, surprise = reference_cells.expected_and_surprise(before, X)
    found = tuned.explain(X)
    assert_allclose(found.support, reference_cells.support(Mixture.of(**after), X), atol=1e-10)
    assert_allclose(found.expected, expected, rtol=1e-8)
    assert_allclose(found.surprise, surprise, atol=1e-7)
    assert_allclose(tuned.impute(X)[1], expected[1], rtol=1e-8)


def test_chunks_and_threads_change_nothing(monkeypatch):
    mixture = KINDS["everything"]("full")
    X = rows_with_blanks(mixture, 50)
    whole = mixture.explain(X, n_jobs=1)
    monkeypatch.setattr(conditionals, "CPU_CHUNK_VALUES", 1)
    monkeypatch.setattr(conditionals, "_FEWEST_ROWS", 7)
    for name, values in vars(mixture.explain(X, n_jobs=2)).items():
        assert_allclose(values, getattr(whole, name), atol=1e-10)


@pytest.mark.parametrize("kind", ["numbers", "everything"])
def test_no_rows_have_an_empty_explanation(kind):
    mixture = KINDS[kind]("full")
    X = mixture.sample(0)[0]
    assert {values.shape for values in (*vars(mixture.explain(X)).values(), mixture.impute(X))} == {X.shape}


@pytest.mark.parametrize("method", [Mixture.explain, Mixture.impute])
@pytest.mark.parametrize(
    ("X", "message"), [([[0, np.inf, 0, 0]], "row 0, column 1"), ([[0, 1]], "2 columns")]
)
def test_bad_rows_are_refused(method, X, message):
    with pytest.raises(RefusalError, match=message):
        method(random_mixture(0), X)
