"""mclust's fourteen models and the search among them. mclust/record.R made the stored figures."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import gmmnet
from cluster_tables import blobs
from gmmnet import GaussianMixture, RefusalError, plots
from gmmnet.fitting.goals.clusters.constraints import MODELS_BY_NAME

FOLDER = Path(__file__).parent / "mclust"
FIGURES = pd.read_csv(FOLDER / "figures.csv")
SEEDED = pd.read_csv(FOLDER / "seeded.csv").to_numpy()
TABLES = {"iris": load_iris(return_X_y=True), "seeded": (SEEDED[:, :-1], SEEDED[:, -1])}


def from_known_groups(rows, groups, name):
    parts = [rows[groups == group] for group in range(3)]
    variances = np.array([part.var(axis=0) for part in parts])
    covariances = np.array([np.cov(part.T, bias=True) for part in parts])
    weights = np.array([len(part) for part in parts]) / len(rows)
    if name[2] == "I":
        precisions = 1 / (variances.mean(axis=1) if name[1] == "I" else variances)
    else:
        precisions = np.linalg.inv(np.tensordot(weights, covariances, 1) if name == "EEE" else covariances)
    start = {"weights_init": weights, "means_init": [part.mean(axis=0) for part in parts]}
    exact = {"reg_covar": 0, "tol": 1e-9, "max_iter": 1000}
    return GaussianMixture(3, covariance_type=name, precisions_init=precisions, **start, **exact).fit(rows)


@pytest.mark.parametrize("figure", [*FIGURES.itertuples()], ids=FIGURES["table"] + " " + FIGURES["model"])
def test_the_same_start_reaches_mclust_s_fit(figure):
    rows, groups = TABLES[figure.table]
    model = from_known_groups(rows, groups, figure.model)
    log_likelihood = len(rows) * model.score(rows)
    assert model.aic(rows) / 2 + log_likelihood == pytest.approx(figure.parameters)
    if figure.model == "VVE":  # mclust stops short of the best axes. The next test shows that ours are those.
        assert 0 < log_likelihood - figure.log_likelihood < 2
        first, second, _ = model.covariances_
        np.testing.assert_allclose(first @ second, second @ first, atol=1e-9 * np.abs(first @ second).max())
    else:
        assert log_likelihood == pytest.approx(figure.log_likelihood, abs=1e-3)
        assert model.icl(rows) == pytest.approx(figure.icl, abs=0.2)


def test_common_axes_are_those_that_a_general_optimiser_finds():
    rows, groups = TABLES["iris"]
    stack = np.array([np.cov(rows[groups == group, 1:].T) for group in range(3)])
    mass = np.array([20.0, 50, 80])

    def loss(turn):
        axes = Rotation.from_rotvec(turn).as_matrix()
        return mass @ np.log((axes.T @ stack @ axes).diagonal(0, 1, 2)).sum(axis=1)

    least = min(minimize(loss, start).fun for start in np.eye(3) / 2)
    found = MODELS_BY_NAME["VVE"].maximise(stack, mass, np.array([0, 3]), stack, 200)
    assert mass @ np.linalg.slogdet(found)[1] == pytest.approx(least, abs=1e-5)


@pytest.mark.parametrize(
    ("asked", "named", "shape"),
    [("VVV", "full", (3, 3, 3)), ("EEE", "tied", (3, 3)), ("EII", "EII", (3,)), ("VEI", "VEI", (3, 3))],
)
def test_a_model_gives_an_ordinary_mixture(asked, named, shape):
    rows, groups = blobs()
    model = GaussianMixture(3, covariance_type=asked, random_state=0, warm_start=True).fit(rows)
    assert (model.covariance_type_, model.covariances_.shape) == (named, shape)
    np.testing.assert_array_equal(gmmnet.compile(model).predict(rows), groups)
    resumed = pickle.loads(pickle.dumps(model)).fit(rows)
    assert resumed.bic(rows) == pytest.approx(model.bic(rows), abs=0.01)
    with pytest.raises(RefusalError, match="warm_start cannot change"):
        model.set_params(covariance_type="VVE").fit(rows)


def test_units_too_unlike_for_common_axes_are_refused():
    with pytest.raises(RefusalError, match="VVE compares the columns in their own units"):
        GaussianMixture(2, covariance_type="VVE").fit(blobs()[0] * [1, 1e9, 1])


@pytest.fixture(scope="module")
def overlapping():
    """Two of the three groups overlap, so BIC finds three clusters and ICL two."""
    generator = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2], [400, 400, 100])
    rows = generator.normal(size=(900, 2)) + np.array([[0, 0], [2.8, 0], [0, 12]])[groups]
    searches = (GaussianMixture(range(2, 5), criterion=name, random_state=0) for name in ("bic", "icl"))
    return rows, groups, *(each.fit(rows) for each in searches)


def test_icl_joins_clusters_that_overlap(overlapping):
    rows, _, by_bic, by_icl = overlapping
    assert (by_bic.n_components_, by_icl.n_components_) == (3, 2)
    assert sorted(score["n_components"] for score in by_icl.bic_scores_) == [2, 3, 4]
    assert by_icl.bic_scores_[0]["icl"] == pytest.approx(by_icl.icl(rows), abs=0.05)


def test_the_plots_show_the_criterion_and_each_row_s_doubt(overlapping):
    rows, _, by_bic, by_icl = overlapping
    ax = plots.criterion(by_icl)
    assert ax.get_ylabel().startswith("ICL")
    assert ax.lines[0].get_ydata()[0] == pytest.approx(by_icl.icl(rows), abs=0.05)
    heights = [top for _, (_, top) in plots.uncertainty(by_bic, rows).collections[0].get_segments()]
    np.testing.assert_allclose(heights, np.sort(1 - by_bic.predict_proba(rows).max(axis=1)), atol=1e-12)
    with pytest.raises(RefusalError, match="not chosen among"):
        plots.criterion(GaussianMixture().fit(rows))


def test_a_clustering_s_rows_are_coloured_by_known_groups(overlapping):
    rows, groups, _, two_clusters = overlapping
    ax = plots.classes(two_clusters, rows, np.array(["ash", "elm", "oak"])[groups])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["ash", "elm", "oak"]
    dots = max(ax.collections, key=lambda each: len(each.get_offsets()))
    assert sorted(np.unique(dots.get_facecolors(), axis=0, return_counts=True)[1]) == [100, 400, 400]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_long_parallel_groups_are_found(seed):
    generator, groups = np.random.default_rng(seed), np.arange(300) % 3
    along, across = generator.normal(size=(2, 300)) * [[10], [0.3]]
    rows = np.column_stack([along, across + 3 * groups]) @ [[0.8, 0.6], [-0.6, 0.8]]
    model = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(rows)
    assert (model.n_components_, adjusted_rand_score(groups, model.predict(rows))) == (3, 1)


@pytest.mark.parametrize("name", ["VEI", "tied"])
def test_a_search_with_many_blanks_scores_what_the_model_does(name):
    rows, groups = blobs((300, 200, 100), width=24, gap=12)
    rows[np.random.default_rng(0).random(rows.shape) < 0.4] = np.nan
    model = GaussianMixture([2, 3, 4], covariance_type=name, random_state=0).fit(rows)
    assert adjusted_rand_score(groups, model.predict(rows)) > 0.97
    assert model.bic_scores_[0]["bic"] == pytest.approx(model.bic(rows), abs=1.2)  # twice tol for each row


def test_clusters_that_differ_only_in_a_rating_are_announced(caplog):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(size=400), "rating": rng.integers(1, 6, 400)})
    GaussianMixture([2], covariance_type="EEI", random_state=0).fit(table)
    assert "even if it is noise: 'rating'." in caplog.text


def test_no_cluster_is_one_row():
    rows = np.vstack([blobs()[0], [30, -25, 28]])
    model = GaussianMixture("auto", covariance_type="tied", random_state=0).fit(rows)
    assert np.abs(model.means_ - rows[-1]).max(axis=1).min() > 1
