"""`partial_fit` sees each row once, and is not misled by their order."""

import pickle

import numpy as np
import pandas as pd
import pytest

from fitted import PLAIN, assert_same_mixture, clustered_table
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError

pytestmark = pytest.mark.usefixtures("small_sample")
FAMILIES = ["full", "diag", "tied", "spherical"]


def fed(model, size, X, y=None, sample_weight=None):
    for start in range(0, len(X), size):
        rows, labels, weights = (
            None if part is None else part[start : start + size] for part in (X, y, sample_weight)
        )
        model.partial_fit(rows, labels, sample_weight=weights)
    return model


def by_mean(mixture):
    order = np.argsort(mixture.means[:, 0])
    return np.stack([mixture.weights[order], mixture.means[order, 0], mixture.covariances[order].ravel()])


@pytest.mark.parametrize("first", ["partial_fit", "fit"])
def test_the_first_chunk_does_not_lock_the_components_in(first):
    model = getattr(MixtureDensity(2, shrinkage=0), first)([[0], [1], [2]])
    assert np.isfinite(model.score_samples([[1]])).all()
    model.partial_fit([[100], [101], [102]])
    np.testing.assert_allclose(by_mean(model.mixture_), [[0.5, 0.5], [1, 101], [2 / 3, 2 / 3]], rtol=1e-9)


def test_a_cluster_that_comes_late_in_a_long_stream_is_found():
    X = np.random.default_rng(0).normal(size=(10_000, 1)) + np.repeat([0, 100], [8000, 2000])[:, None]
    found = by_mean(fed(MixtureDensity(2, shrinkage=0), 250, X).mixture_)
    assert (
        np.abs(found - [[0.8, 0.2], [0, 100], [1, 1]]) < [[0.06], [0.3], [0.45]]
    ).all()  # 3 standard errors


@pytest.mark.parametrize("size", [1, 100, 333])
def test_an_ordered_stream_has_the_moments_of_the_whole(size):
    mixture = fed(MixtureDensity(1, shrinkage=0), size, np.arange(1000)[:, None]).mixture_
    assert (mixture.means.item(), mixture.covariances.item()) == pytest.approx((499.5, 83333.25), rel=1e-12)


def test_while_the_rows_fit_in_the_sample_it_is_fit():
    X, y = clustered_table(0, 450)
    assert_same_mixture(
        fed(MixtureClassifier(), 70, X, y).mixture_, MixtureClassifier().fit(X, y).mixture_, 0
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_single_components_are_exact_on_a_stream_sorted_by_class(family):
    X, y = clustered_table(1, 5000)
    X, weights = X * [1e-3, 1, 1e3] + [0, 1e6, 0], np.random.default_rng(0).poisson(2.0, 5000)
    found = fed(MixtureClassifier(1, covariance_type=family, **PLAIN), 300, X, y, weights).mixture_
    expected = MixtureClassifier(1, covariance_type=family, **PLAIN).fit(X, y, weights).mixture_
    assert_same_mixture(found, expected)
    np.testing.assert_allclose(
        found.means[2], np.average(X[y == 2], axis=0, weights=weights[y == 2]), rtol=1e-10
    )


def test_a_single_component_chosen_by_the_search_is_exact_too():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    mixture = fed(MixtureDensity(max_components=1), 900, X).mixture_
    np.testing.assert_allclose(mixture.means[0], X.mean(axis=0))
    assert mixture.metadata["fit"]["components_from"] == "search"


def test_blank_cells_and_labels_are_taken_in():
    X, y = clustered_table(3, 5000)
    rng = np.random.default_rng(0)
    untidy, labels = (
        np.where(rng.random(X.shape) < 0.05, np.nan, X),
        np.where(np.arange(5000) < 300, np.nan, y),
    )
    model = fed(MixtureClassifier(2), 300, untidy, labels)
    assert model.mixture_.metadata["fit"]["unlabelled_rows"] == 300
    assert model.score(X, y) > MixtureClassifier(2).fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("family", FAMILIES)
def test_it_goes_on_from_fit(family):
    X, y = clustered_table(2, 3000)
    X[:2000, 1] = 7  # constant until after the first fit
    model = MixtureClassifier(1, covariance_type=family, contamination=0.1, **PLAIN)
    expected = model.fit(X, y).mixture_
    found = model.fit(X[:1500], y[:1500]).partial_fit(X[1500:], y[1500:]).mixture_
    assert_same_mixture(found.replace(outlier_threshold=expected.outlier_threshold), expected)
    assert found.metadata["fit"]["rows"] == 3000


def test_a_column_that_fit_found_blank_starts_afresh():
    model = MixtureDensity(1, covariance_type="diag", tol=1e-12, shrinkage=0).fit([[0, None], [2, None]])
    np.testing.assert_allclose(model.partial_fit([[4, 50], [6, 52]]).mixture_.means, [[3, 51]], rtol=1e-5)


def test_declared_classes_fix_the_columns():
    model = MixtureClassifier({"c": 1}, priors=[0.1, 0.6, 0.3], **PLAIN)
    model.partial_fit([[-1], [1], [-1], [1]], list("aacc"), classes=list("cba"))
    assert model.classes_.tolist() == list("abc")
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.25, 0, 0.75]])
    assert model.predict_log_proba([[0]])[0, 1] == -np.inf
    model.partial_fit([[-1], [1]], list("bb"))
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.1, 0.6, 0.3]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": ["a", "z"]}, "not in classes"),
        ({"y": [1, 2]}, "all text"),
        ({"classes": ["a", "b", "z"]}, "must stay"),
        ({"X": pd.DataFrame({"size": [np.inf, 0]})}, "infinity at row 0, column 'size'"),
        ({"X": pd.DataFrame({"mass": [1, 0]})}, "lacks"),
    ],
)
def test_a_refused_chunk_loses_nothing(arguments, message):
    X = pd.DataFrame({"size": [0.0, 10.0]})
    model = MixtureClassifier(1, **PLAIN).partial_fit(X, ["a", "b"], classes=["a", "b"])
    with pytest.raises(RefusalError, match=message):
        model.partial_fit(**{"X": X, "y": ["a", "b"]} | arguments)
    np.testing.assert_allclose(model.partial_fit(X + 2, ["a", "b"]).mixture_.means, [[1], [11]])


def test_a_reused_buffer_is_safe():
    model, buffer, weights = MixtureDensity(1, shrinkage=0), np.zeros((2, 1)), np.ones(2)
    for value in (1, 3):
        buffer[:] = weights[:] = value
        model.partial_fit(buffer, sample_weight=weights)
    assert model.mixture_.means.item() == pytest.approx(2.5)


def test_a_checkpoint_is_bounded_and_resumes():
    X, y = clustered_table(0, 20_000)
    early, late = (
        pickle.dumps(fed(MixtureClassifier(2), 1000, X[:stop], y[:stop])) for stop in (2000, 19_000)
    )
    assert len(late) < 1.2 * len(early)
    resumed = pickle.loads(late).partial_fit(X[19_000:], y[19_000:])
    assert_same_mixture(resumed.mixture_, fed(MixtureClassifier(2), 1000, X, y).mixture_, 0)
