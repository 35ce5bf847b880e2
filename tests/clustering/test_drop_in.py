"""GaussianMixture against scikit-learn's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gmmnet
from cluster_tables import FAMILIES, blobs
from gmmnet import GaussianMixture, RefusalError

ATTRIBUTES = [
    "weights_",
    "means_",
    "covariances_",
    "precisions_",
    "precisions_cholesky_",
    "lower_bound_",
    "lower_bounds_",
]
X, truth = blobs()


def start_for(rows, family, count=3):
    width, precision = rows.shape[1], 1 / (rows.var(axis=0) + 1e-3)
    precisions = {
        "full": np.tile(np.diag(precision), (count, 1, 1)),
        "tied": np.diag(precision),
        "diag": np.tile(precision, (count, 1)),
        "spherical": np.full(count, width / (1 / precision).sum()),
    }
    return {
        "n_components": count,
        "covariance_type": family,
        "weights_init": np.arange(1, count + 1) / (count * (count + 1) / 2),
        "means_init": rows[np.linspace(0, len(rows) - 1, count).astype(int)],
        "precisions_init": precisions[family],
    }


def assert_alike(ours, theirs, rows):
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    assert type(ours.lower_bound_) is type(theirs.lower_bound_)
    for name in ATTRIBUTES:
        wanted = np.asarray(getattr(theirs, name))
        np.testing.assert_allclose(
            getattr(ours, name), wanted, rtol=1e-8, atol=1e-9, err_msg=name, strict=True
        )
    for method in ("bic", "aic", "score", "score_samples", "predict_proba", "predict"):
        wanted = getattr(theirs, method)(rows)
        np.testing.assert_allclose(getattr(ours, method)(rows), wanted, rtol=1e-10, atol=1e-8, strict=True)


def test_the_parameters_and_their_defaults_are_the_same():
    assert GaussianMixture().get_params() == sklearn.mixture.GaussianMixture().get_params() | {
        "criterion": "bic"
    }


@pytest.mark.parametrize("backend", ["numpy", "simd"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_same_start_gives_the_same_fit(family, backend, monkeypatch):
    monkeypatch.setenv("GMMNET_BACKEND", backend)
    rows = blobs(gap=2.5)[0] * [1, 20, 0.05] + [0, 50, 1]
    settings = start_for(rows, family) | {"tol": 1e-5, "reg_covar": 1e-4, "max_iter": 500}
    theirs = sklearn.mixture.GaussianMixture(**settings).fit(rows)
    assert theirs.n_iter_ > 5
    assert_alike(GaussianMixture(**settings).fit(rows), theirs, rows)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_constant_column_and_repeated_rows_are_modelled_alike(family):
    rows = np.column_stack([X, np.zeros(len(X))])[np.r_[:300, :40]]
    settings = start_for(rows, family)
    assert_alike(
        GaussianMixture(**settings).fit(rows), sklearn.mixture.GaussianMixture(**settings).fit(rows), rows
    )


@pytest.mark.slow
def test_a_table_larger_than_the_sample_is_fitted_alike():
    rows = blobs((30_000, 20_000, 10_000), gap=3)[0]
    settings = start_for(rows, "full")
    assert_alike(
        GaussianMixture(**settings).fit(rows), sklearn.mixture.GaussianMixture(**settings).fit(rows), rows
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_warm_start_goes_on_alike_with_other_rows():
    settings = start_for(X, "full") | {"warm_start": True, "max_iter": 2}
    ours, theirs = GaussianMixture(**settings), sklearn.mixture.GaussianMixture(**settings)
    for rows in (X, X[::2], X[::2], X[::2]):
        assert_alike(ours.fit(rows), theirs.fit(rows), rows)
    with pytest.raises(RefusalError, match="warm_start needs the columns"):
        ours.fit(X[:, :2])
    with pytest.raises(RefusalError, match="warm_start cannot change"):
        ours.set_params(n_components=2).fit(X)


@parametrize_with_checks([GaussianMixture(), GaussianMixture(2)])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips itself
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([GaussianMixture("auto", covariance_type="auto")])
def test_scikit_learn_checks_of_the_search(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.slow
def test_scikit_learn_s_own_tests_pass(tmp_path):
    paths = os.pathsep.join(
        [str(Path(__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    )
    command = "-m pytest -q -p swap_gaussian_mixture -p no:cacheprovider --pyargs"
    done = subprocess.run(
        [sys.executable, *command.split(), "sklearn.mixture.tests.test_gaussian_mixture"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": paths, "SKLEARN_RUN_FLOAT32_TESTS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 50


@pytest.mark.parametrize("method", ["k-means++", "random_from_data"])
def test_some_starts_put_the_means_on_rows(method):
    means = GaussianMixture(3, init_params=method, max_iter=0, random_state=0).fit(X).means_
    assert np.abs(means[:, None] - X).max(axis=2).min(axis=1).max() < 1e-12


def test_numpy_s_global_seed_repeats_a_fit(monkeypatch):
    def fitted(seed):
        monkeypatch.setattr(np.random.mtrand, "_rand", np.random.RandomState(seed))
        return GaussianMixture(3, init_params="random", max_iter=0).fit(X).means_.tolist()

    assert fitted(1) == fitted(1) != fitted(2)


def test_more_components_than_distinct_rows_keep_their_shapes_and_are_announced(caplog):
    model = GaussianMixture(4, random_state=0).fit(np.repeat([[0.0, 0], [1e7, 1]], [6, 4], axis=0))
    np.testing.assert_allclose(model.weights_, [0.6, 0.4, 0, 0], atol=1e-12)
    np.testing.assert_allclose(model.means_[:2], [[0, 0], [1e7, 1]], atol=1e-6)
    assert "2 clusters got no rows" in caplog.text


def test_the_model_follows_attributes_that_a_script_sets():
    model = GaussianMixture(3, random_state=0).fit(X)
    before, restored = model.predict_proba(X), GaussianMixture(3)
    for name in ("weights_", "means_", "covariances_"):
        setattr(restored, name, getattr(model, name))
        setattr(model, name, getattr(model, name)[::-1])
    np.testing.assert_allclose(restored.predict_proba(X), before, atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(X), before[:, ::-1], atol=1e-12)


def test_a_float32_frame_gives_float32_attributes():
    assert GaussianMixture().fit(pd.DataFrame(X.astype(np.float32))).precisions_.dtype == np.float32


def test_verbose_prints_every_so_many_iterations(capsys):
    GaussianMixture(3, verbose=2, verbose_interval=2, n_init=2, random_state=0).fit(X)
    assert re.findall(r"Start \d|Iteration 1|Iteration 2: mean", capsys.readouterr().out) == [
        *("Start 0", "Iteration 2: mean", "Start 1", "Iteration 2: mean")
    ]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"n_components": 0}, "n_components must"),
        ({"n_components": 301}, "at least as many rows"),
        ({"covariance_type": "round"}, "covariance_type must"),
        ({"n_components": range(3)}, "n_components must"),
        ({"n_components": []}, "n_components must"),
        ({"criterion": "aic"}, "criterion must be bic or icl"),
        ({"reg_covar": -1}, "reg_covar must"),
        ({"init_params": "ward"}, "init_params must"),
        ({"warm_start": "yes"}, "warm_start must"),
        ({"random_state": "seed"}, "random_state must"),
        ({"means_init": [[0, 0]]}, r"means_init must have shape \(1, 3\)"),
        ({"weights_init": [0.5]}, "sum to 1"),
        ({"precisions_init": -np.eye(3)[None]}, "positive definite"),
        ({"n_components": "auto", "weights_init": [1]}, "cannot go with"),
        ({"n_components": "auto", "max_iter": 0}, "Raise max_iter"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(settings, complaint):
    with pytest.raises(RefusalError, match=complaint):
        GaussianMixture(**settings).fit(X)


def test_a_pipeline_compiles_to_a_network_of_its_clusters():
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(3, random_state=0)).fit(X)
    assert adjusted_rand_score(truth, pipeline.predict(X)) == 1
    np.testing.assert_array_equal(gmmnet.compile(pipeline).predict(X), pipeline.predict(X))


def test_a_mixture_for_each_class_is_imported():
    models = {label: GaussianMixture(2, random_state=0).fit(X[truth == label]) for label in range(3)}
    wanted = np.column_stack([model.score_samples(X) for model in models.values()]) - np.log(3)
    np.testing.assert_allclose(gmmnet.from_sklearn(models).log_joint(X), wanted)
