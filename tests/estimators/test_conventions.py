"""The estimators behave as scikit-learn's own do."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import reference
from fitted import PLAIN, assert_same_mixture, clustered_table
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError

NAMES = ["height", "width", "depth"]
X, y = clustered_table(0, 300)
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def named(make, names=NAMES):
    return make({name: X[:, NAMES.index(name)] for name in names})


@parametrize_with_checks([MixtureClassifier(), MixtureDensity()])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips itself
    check(estimator)


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_a_frame_is_matched_by_name(make):
    plain = MixtureClassifier(2, **PLAIN).fit(X, y)
    model = MixtureClassifier(2, **PLAIN).fit(named(make), y)
    assert model.feature_names_in_.tolist() == NAMES
    assert model.mixture_.columns == tuple(NAMES)
    np.testing.assert_allclose(
        model.predict_proba(named(make, NAMES[::-1])), plain.predict_proba(X), atol=1e-9
    )
    with pytest.raises(RefusalError, match="'width'"):
        model.predict(named(make, ["height", "depth"]))


def test_names_on_one_side_only_are_warned_of():
    model = MixtureDensity(1).fit(named(pd.DataFrame))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(named(pd.DataFrame))


@pytest.mark.parametrize(
    "series", [pd.Series(y, name="kind"), pl.Series("kind", y)], ids=["pandas", "polars"]
)
def test_a_named_series_names_the_target(series):
    assert MixtureClassifier(1).fit(X, series).mixture_.metadata["target"] == "kind"


def test_a_pipeline_is_searched_by_grid():
    grid = {"mixtureclassifier__n_components": [1, 2]}
    rings = np.repeat([[-6.0], [0.0], [6.0], [12.0]], 40, axis=0) + np.random.default_rng(0).normal(
        size=(160, 1)
    )
    order = np.random.default_rng(1).permutation(160)
    search = GridSearchCV(make_pipeline(StandardScaler(), MixtureClassifier(**PLAIN)), grid, cv=3)
    search.fit(rings[order], np.repeat(["a", "b", "a", "b"], 40)[order])
    assert search.best_params_ == {"mixtureclassifier__n_components": 2}
    assert search.best_score_ > 0.97


def test_a_density_is_cross_validated_by_its_likelihood():
    rows = np.random.default_rng(0).normal(size=(3000, 1))
    entropy = np.log(2 * np.pi * np.e) / 2
    assert cross_val_score(MixtureDensity(1), rows, cv=3).mean() == pytest.approx(-entropy, abs=0.05)


def test_a_clone_fits_alike_and_a_pickle_predicts_alike():
    model = MixtureClassifier({0: 2}, priors=[0.2, 0.3, 0.5]).fit(X, y)
    twin = clone(model)
    with pytest.raises(NotFittedError):
        twin.predict(X)
    assert not hasattr(twin, "mixture_")
    assert_same_mixture(twin.fit(X, y).mixture_, model.mixture_, tolerance=0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_a_fitted_estimator_holds_no_rows():
    rows, labels = clustered_table(0, 5000)
    assert len(pickle.dumps(MixtureClassifier(1).fit(rows, labels))) < rows.nbytes / 10


def test_a_refused_fit_leaves_the_last_one_in_place():
    model = MixtureClassifier(1).fit(named(pd.DataFrame), y)
    before = model.mixture_
    with pytest.raises(RefusalError):
        model.fit(X[:, :2], y[:-1])
    assert (model.mixture_, model.n_features_in_, model.feature_names_in_.tolist()) == (before, 3, NAMES)


def test_stopping_early_is_warned_of():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = MixtureDensity(4, max_iter=2, tol=0).fit(X)
    assert (model.n_iter_, model.converged_) == (2, False)


def test_log_probabilities_outlast_probabilities():
    model = MixtureClassifier(1, **PLAIN).fit([[-1], [1], [9], [11]], list("aabb"))
    assert model.predict_proba([[-100.0]])[0, 1] == 0
    np.testing.assert_allclose(model.predict_log_proba([[-100.0]]), [[0, -(110**2 - 100**2) / 2]])
    np.testing.assert_allclose(model.predict_log_proba([[1e300]]), np.log([[0.5, 0.5]]))


def test_a_density_flags_its_tails():
    model = MixtureDensity(1).fit(np.random.default_rng(0).normal(size=(20_000, 1)))
    rows = [[0.0], [2.4], [-2.8], [3.0]]  # the cut for 1% is at 2.576
    assert model.predict(rows).tolist() == [1, 1, -1, -1]
    assert (model.decision_function(rows) < 0).tolist() == model.outlier(rows).tolist() == [0, 0, 1, 1]
    log_densities = reference.log_joint(model.mixture_, rows)[:, 0]
    assert model.score(rows, sample_weight=[3, 1, 0, 0]) == pytest.approx(log_densities[:2] @ [0.75, 0.25])


def test_samples_follow_the_model_and_the_seed():
    model = MixtureDensity(2, shrinkage=0).fit(X)
    drawn, _ = model.sample(20_000)
    np.testing.assert_allclose(drawn.mean(axis=0), X.mean(axis=0), atol=0.1)
    np.testing.assert_array_equal(model.sample(20_000)[0], drawn)
    assert (model.sample(20_000, random_state=1)[0] != drawn).all()
