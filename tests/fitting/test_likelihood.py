"""With no shrinkage and no tuning, a fit is maximum likelihood."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

import reference
from fitting_tables import (
    FAMILIES,
    MAXIMUM_LIKELIHOOD,
    blanked,
    class_weights,
    fit,
    fit_batch,
    skewed_classes,
)
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.batches import Batch


@pytest.mark.parametrize("family", FAMILIES)
def test_float32_rows_far_from_zero_keep_their_variance(family):
    rows = np.float32([29999, 30000, 30001])
    mixture = fit(rows, n_components=1, covariance_type=family, **MAXIMUM_LIKELIHOOD).mixture
    assert mixture.means.item() == pytest.approx(30000, abs=1e-9)
    assert mixture.covariances.item() == pytest.approx(2 / 3, rel=1e-12)


def test_weights_count_as_copies():
    mixture = fit([0.0, 4.0], weights=[3, 1], n_components=1, **MAXIMUM_LIKELIHOOD).mixture
    assert (mixture.means.item(), mixture.covariances.item()) == pytest.approx((1, 3))


@pytest.mark.parametrize("family", FAMILIES)
def test_one_component_a_class_has_the_textbook_covariances(family):
    X, y = skewed_classes(0)
    X = X * [1, 10, 100, 0.1] + 1000
    full = np.array([np.cov(X[y == label].T, bias=True) for label in range(3)])
    variances = np.diagonal(full, axis1=1, axis2=2)
    expected = {
        "full": full,
        "tied": np.average(full, axis=0, weights=np.bincount(y))[None],
        "diag": variances,
        "spherical": np.repeat(variances.mean(axis=1, keepdims=True), 4, axis=1),
    }
    result = fit(X, y, n_components=1, covariance_type=family, **MAXIMUM_LIKELIHOOD)
    assert (result.mixture.covariance_type, len(result.log_likelihoods), result.converged) == (
        family,
        1,
        True,
    )
    np.testing.assert_allclose(result.mixture.covariances, expected[family], rtol=1e-9)
    np.testing.assert_allclose(result.mixture.weights, np.bincount(y) / len(y))
    own = reference.log_joint(result.mixture, X)[np.arange(len(y)), y]
    assert result.log_likelihoods[-1] == pytest.approx(own.mean())


@pytest.mark.parametrize("family", FAMILIES)
def test_em_reaches_the_optimum_that_scikit_learn_does(family):
    rng = np.random.default_rng(1)
    X = np.vstack([rng.normal(size=(200, 2)) * [1, 2], rng.normal(size=(100, 2)) + 4])
    ours = fit(X, n_components=2, covariance_type=family, tol=1e-11, max_iter=500, **MAXIMUM_LIKELIHOOD)
    peer = GaussianMixture(2, covariance_type=family, reg_covar=0, tol=1e-11, max_iter=500, random_state=0)
    np.testing.assert_allclose(ours.mixture.score_samples(X), peer.fit(X).score_samples(X), atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("trouble", ["none", "blank cells", "unlabelled rows", "a singular column"])
def test_the_likelihood_never_falls(family, trouble):
    X, y = skewed_classes(2, rows=200)
    X = blanked(X, 0.15) if trouble == "blank cells" else X
    X = np.column_stack([X, X[:, 0] - X[:, 1]]) if trouble == "a singular column" else X
    y = np.where(np.arange(len(y)) % 2, -1, y) if trouble == "unlabelled rows" else y
    settings = {"n_components": 3, "tol": 0, "max_iter": 25, "contamination": None, **MAXIMUM_LIKELIHOOD}
    result = fit(X, y, covariance_type=family, **settings)
    assert (len(result.log_likelihoods), result.converged) == (25, False)
    # The determinant of a matrix that rests on the variance floor is known to only a few digits.
    assert np.diff(result.log_likelihoods).min() > (-1e-5 if trouble == "a singular column" else -1e-10)
    assert result.log_likelihoods[-1] > result.log_likelihoods[0]


def test_cells_missing_at_random_give_the_closed_form_estimate():
    """Where only the second column has gaps, the estimate is a regression. Filling them in would bias it."""
    X = multivariate_normal([1, 2], [[1, 0.8], [0.8, 1]]).rvs(500, random_state=3)
    seen = X[:, 0] < 1.3
    slope, intercept = np.polyfit(X[seen, 0], X[seen, 1], 1)
    residual, spread = np.var(X[seen, 1] - slope * X[seen, 0]), X[:, 0].var()
    X[~seen, 1] = np.nan
    mixture = fit(X, n_components=1, tol=1e-14, max_iter=1000, **MAXIMUM_LIKELIHOOD).mixture
    np.testing.assert_allclose(
        mixture.means[0], np.array([1, slope]) * X[:, 0].mean() + [0, intercept], rtol=1e-5
    )
    expected = [[spread, slope * spread], [slope * spread, residual + slope**2 * spread]]
    np.testing.assert_allclose(mixture.covariances[0], expected, rtol=1e-5)


def test_unlabelled_rows_move_the_estimates_and_are_counted():
    rng = np.random.default_rng(4)
    X = np.concatenate([[-3.5, -2.5, 2.5, 3.5], rng.normal(-4, 1, 1500), rng.normal(4, 1, 500)])
    mixture = fit(X, [0, 0, 1, 1] + [-1] * 2000, n_components=1, **MAXIMUM_LIKELIHOOD).mixture
    np.testing.assert_allclose(mixture.means[:, 0], [-4, 4], atol=0.1)
    np.testing.assert_allclose(class_weights(mixture), [0.75, 0.25], atol=0.01)
    assert mixture.metadata["fit"]["unlabelled_rows"] == 2000


def test_the_whole_table_decides_the_estimates_and_not_its_sample():
    X, y = skewed_classes(5, rows=2000)
    X[:, 3] = 0
    X[1, 3] = 1  # constant in the sample alone
    whole, sample = Batch(X, y, np.ones(2000)), Batch(X[::10], y[::10], np.full(200, 10.0))
    settings = Settings(n_components=1, covariance_type="tied", **MAXIMUM_LIKELIHOOD)
    result = fit_batch(sample, settings, whole=whole)
    means = np.array([X[y == label].mean(axis=0) for label in range(3)])
    np.testing.assert_allclose(result.mixture.means, means, atol=1e-12)
    np.testing.assert_allclose(result.mixture.covariances[0], np.cov((X - means[y]).T, bias=True), atol=1e-12)
    assert result.mixture.metadata["fit"]["rows"] == 2000
