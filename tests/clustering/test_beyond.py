"""What scikit-learn's GaussianMixture lacks: blanks, weights, text, Dask, and the choice by BIC."""

import numpy as np
import pytest
import sklearn.mixture
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from cluster_tables import FAMILIES, birds, blobs
from gmmnet import GaussianMixture

X, truth = blobs()


def searched(rows, seed=0, **weights):
    return GaussianMixture("auto", covariance_type="auto", random_state=seed).fit(rows, **weights)


@pytest.fixture(scope="module")
def iris():
    rows = load_iris().data
    return rows, searched(rows)


def test_the_iris_get_mclust_s_choice(iris):
    rows, model = iris
    assert (model.covariance_type_, model.n_components_) == ("VEV", 2)
    assert model.bic(rows) == pytest.approx(561.73, abs=0.05)
    assert model.bic_scores_[0]["bic"] == pytest.approx(model.bic(rows), abs=0.05)
    tried = {(score["covariance_type"], score["n_components"]): score["bic"] for score in model.bic_scores_}
    assert set(tried) >= {(family, count) for family in FAMILIES for count in range(1, 10)}
    for family in FAMILIES:
        single = sklearn.mixture.GaussianMixture(covariance_type=family, reg_covar=0).fit(rows)
        assert tried[family, 1] == pytest.approx(single.bic(rows))


def test_units_and_the_order_of_rows_and_columns_change_no_cluster(iris):
    rows, model = iris
    changed = (rows * [1e-6, 1e5, 1, 1e-3] + [0, 0, 1e4, 0])[::-1, ::-1]
    np.testing.assert_array_equal(searched(changed, seed=1).predict(changed)[::-1], model.predict(rows))


def spiked(rows):
    return np.vstack([rows, np.repeat(rows[:1], 12, axis=0)])


def with_a_slip(rows):
    rows = rows.copy()
    rows[0, 1] = 99999
    return rows


DIRT = {
    "rounded": np.round,
    "a repeated row": spiked,
    "a slip": with_a_slip,
    "a flag": lambda rows: np.column_stack([rows, np.arange(len(rows)) % 2]),
    "a total": lambda rows: np.column_stack([rows, rows.sum(axis=1)]),
    "a constant and a blank column": lambda rows: np.column_stack(
        [rows, np.full((len(rows), 2), [7, np.nan])]
    ),
}


@pytest.mark.parametrize("spoil", DIRT.values(), ids=DIRT)
def test_dirt_does_not_fool_the_search(spoil):
    rows = spoil(X)
    model = searched(rows)
    assert model.n_components_ == 3
    assert adjusted_rand_score(truth[1:], model.predict(rows)[1 : len(X)]) > 0.97
    if spoil is not with_a_slip:
        assert model.bic_scores_[0]["bic"] == pytest.approx(model.bic(rows), abs=0.05)


def test_coarse_rounding_makes_no_clusters():
    assert searched(np.random.default_rng(0).normal(size=(2000, 2)).round()).n_components_ == 1


@pytest.mark.parametrize(("rows", "seed"), [(12, 1), (20, 1)])
def test_a_few_rows_of_noise_do_not_each_get_a_cluster(rows, seed):
    noise = np.random.default_rng(seed).normal(size=(rows, 2)) * [1, 2]
    for family in FAMILIES:
        assert GaussianMixture("auto", covariance_type=family, random_state=0).fit(noise).n_components_ == 1
    assert searched(noise).n_components_ <= 2  # of the 20 rows, mclust makes eight clusters


def test_a_collapsed_candidate_has_no_score_and_is_announced_if_it_must_do(caplog):
    rows = np.append(np.random.default_rng(0).normal(size=100), np.full(40, 6.0))[:, None]
    model = GaussianMixture("auto", random_state=0).fit(rows)
    assert model.covariances_.min() > 0.1
    assert {"covariance_type": "full", "n_components": 2, "bic": None} in model.bic_scores_
    GaussianMixture(3, covariance_type="auto").fit([[0.0, 0], [1, 5], [4, 2]])
    assert "collapsed" in caplog.text


def test_a_small_far_cluster_is_not_taken_for_slips():
    rows = np.vstack([X, X[:12] + 2000])
    model = searched(rows)
    assert model.weights_[-1] == pytest.approx(12 / 312)
    assert model.n_components_ == 4


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_family_that_made_the_rows_is_chosen(family):
    generator = np.random.default_rng(1)
    roots = {
        "full": generator.normal(size=(3, 3, 3)),
        "tied": generator.normal(size=(1, 3, 3)).repeat(3, axis=0),
        "diag": np.eye(3) * generator.permuted(np.outer([0.5, 1, 2], [0.3, 1, 2]), axis=1)[:, None],
        "spherical": np.eye(3) * np.array([0.5, 1, 2])[:, None, None],
    }[family]
    rows = np.vstack(
        [generator.normal(15 * at, size=(300, 3)) @ root + 40 * at for at, root in enumerate(roots)]
    )
    model = searched(rows)
    assert (model.covariance_type_, model.n_components_) == (family, 3)


@pytest.mark.slow
def test_the_search_goes_past_nine_clusters():
    rows, groups = blobs([60] * 17, gap=8)
    model = searched(rows)
    assert model.n_components_ == 17
    assert adjusted_rand_score(groups, model.predict(rows)) > 0.99


def test_clusters_are_numbered_by_size_and_then_by_place():
    even = blobs((50, 50, 50), gap=12)[0]
    first = GaussianMixture(3, random_state=0).fit_predict(even)
    for seed in range(1, 6):
        np.testing.assert_array_equal(GaussianMixture(3, random_state=seed).fit(X[::-1]).predict(X), truth)
        np.testing.assert_array_equal(GaussianMixture(3, random_state=seed).fit_predict(even), first)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_weight_counts_as_copies(family):
    weights = np.arange(len(X)) % 4
    copies = np.repeat(X, weights, axis=0)
    settings = {"n_components": 3, "covariance_type": family, "random_state": 0, "tol": 1e-9}
    ours = GaussianMixture(**settings).fit(X, sample_weight=weights)
    theirs = sklearn.mixture.GaussianMixture(**settings, means_init=ours.means_).fit(copies)
    np.testing.assert_allclose(ours.covariances_, theirs.covariances_, atol=1e-5)
    assert ours.bic(X, weights) == pytest.approx(theirs.bic(copies))


def test_blanks_are_integrated_out():
    """With only the second column ever blank, the maximum is a regression on the first."""
    first, noise = np.random.default_rng(0).normal(size=(2, 400))
    second, seen = 30 * first + 10 * noise, first < 0.5
    rows = np.column_stack([first, np.where(seen, second, np.nan)])
    model = GaussianMixture(tol=1e-13, reg_covar=0, max_iter=1000).fit(rows)
    slope, intercept = np.polyfit(first[seen], second[seen], 1)
    np.testing.assert_allclose(model.means_[0], [first.mean(), intercept + slope * first.mean()], atol=1e-4)
    mean, covariance = model.means_[0], model.covariances_[0]
    whole = multivariate_normal(mean, covariance).logpdf(rows[seen]).sum()
    partial = multivariate_normal(mean[0], covariance[0, 0]).logpdf(first[~seen]).sum()
    assert model.lower_bound_ == pytest.approx((whole + partial) / 400)


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_takes_text_and_blanks(method):
    table = birds()
    kinds = table.pop("kind")
    table.loc[::9, "mass"] = np.nan
    model = GaussianMixture(3, init_params=method, n_init=3, tol=1e-5, max_iter=500, random_state=0).fit(
        table
    )
    assert adjusted_rand_score(kinds, model.predict(table)) > 0.95
    np.testing.assert_allclose(model.means_[:, 1], [3500, 5200, 3500], atol=100)


def test_levels_count_as_parameters():
    table = birds().drop(columns="kind")
    model = searched(table)
    assert (model.n_components_, model.mixture_.levels) == (3, {"island": ["east", "north", "south"]})
    spreads = {"tied": 6, "diag": 9, "EEI": 3}[model.covariance_type_]
    assert model.aic(table) == pytest.approx(2 * (2 + 9 + spreads + 6) - 600 * model.score(table))
    assert model.bic_scores_[0]["bic"] == pytest.approx(model.bic(table), abs=0.05)
    before = model.predict(table)
    np.testing.assert_array_equal(model.set_params(warm_start=True).fit_predict(table), before)


def test_a_table_of_text_alone_is_clustered():
    generator = np.random.default_rng(0)
    sides = np.arange(300) % 2
    votes = np.where((generator.random((300, 8)) < 0.1) ^ (sides == 1)[:, None], "yes", "no")
    model = searched(votes)
    assert model.n_components_ == 2
    assert adjusted_rand_score(sides, model.predict(votes)) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, "auto"])
def test_dask_gives_the_fit_that_memory_does(count):
    dask_array = pytest.importorskip("dask.array")
    rows, groups = blobs((30_000, 20_000, 10_000))
    lazy = dask_array.from_array(rows, chunks=(7000, 2))
    ours, whole = (GaussianMixture(count, random_state=0).fit(each) for each in (lazy, rows))
    np.testing.assert_allclose(ours.covariances_, whole.covariances_, atol=1e-10)
    np.testing.assert_allclose(ours.means_, [rows[groups == at].mean(axis=0) for at in range(3)], atol=0.003)
    assert ours.bic(lazy) == pytest.approx(whole.bic(rows))
    np.testing.assert_array_equal(ours.predict(lazy).compute(), whole.predict(rows))
