"""Fitting one shared covariance and a few directions for each component."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import gmmnet
import reference
import reference_moments
from fitting_tables import blanked, class_weights, fit
from gmmnet import MixtureClassifier, MixtureDensity
from gmmnet.fitting.description import describe
from gmmnet.fitting.table import reservoir
from gmmnet.scoring.e_step import expectation
from gmmnet.scoring.sketches import probes
from samples import random_mixture


def wide(seed, sizes, columns=80, directions=3, gap=0.35):
    """Rows whose classes each spread along a few directions of their own, on top of white noise."""
    truth, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    means = gap * truth.normal(size=(len(sizes), columns))
    loadings = 0.5 * truth.normal(size=(len(sizes), directions, columns))
    y = np.repeat(np.arange(len(sizes)), sizes)
    along = np.einsum("rd,rdn->rn", rng.normal(size=(len(y), directions)), loadings[y])
    return means[y] + along + rng.normal(size=(len(y), columns)), y


@cache
def fitted():
    return MixtureClassifier().fit(*wide(0, [40] * 6))


def rank_of(mixture):
    return mixture.metadata["fit"]["rank"]


def test_the_e_step_sums_what_the_reference_does():
    mixture, rng = random_mixture(0, 9, 5, family="low-rank"), np.random.default_rng(0)
    rows, labels = mixture.sample(120, 0)
    rows, weights = blanked(rows, 0.1), rng.uniform(0.5, 2, 120)
    labels = np.where(rng.random(120) < 0.3, -1, labels)
    mass, first, second, log_likelihood = reference_moments.e_step(mixture, rows, labels, weights)
    moments = expectation(mixture.components, rows, labels, weights)
    sketches = probes(mixture.components.whiteners) @ second
    for ours, wanted in zip(
        (moments.mass, moments.first, moments.second[0], moments.sketches, moments.log_likelihood),
        (mass, first, second.sum(axis=0), sketches, log_likelihood),
        strict=True,
    ):
        np.testing.assert_allclose(ours, wanted, atol=1e-5)


def test_full_rank_is_plain_shrinkage_and_rank_zero_is_tied():
    X, y = wide(0, [50, 50], columns=5)
    own = np.stack([np.cov(X[y == label].T, bias=True) for label in (0, 1)])
    settings = {"n_components": 1, "shrinkage": 0, "tune": False}
    np.testing.assert_allclose(fit(X, y, rank=5, **settings).mixture.covariances, own, atol=1e-3)
    tied = fit(X, y, rank=0, **settings).mixture.covariances
    assert np.array_equal(tied[0], tied[1])


def test_a_wide_table_is_fitted_in_low_rank_and_labelled_better_for_it():
    model, (X, y) = fitted(), wide(1, [300] * 6)
    mixture = model.mixture_
    assert 0 < rank_of(mixture) <= 16
    assert (mixture.covariance_type, mixture.covariances.shape) == ("full", (6, 80, 80))
    assert any(line.startswith("Rank: one shared") for line in describe(mixture.metadata))
    np.testing.assert_allclose(class_weights(mixture), 1 / 6)
    np.testing.assert_allclose(mixture.log_joint(X[::30]), reference.log_joint(mixture, X[::30]), rtol=1e-9)
    tied = MixtureClassifier(1, covariance_type="tied", tune=False).fit(*wide(0, [40] * 6))
    assert 1 - model.score(X, y) < 0.5 * (1 - tied.score(X, y))
    assert model.outlier(X).mean() < 0.05
    assert model.outlier(X + 2).mean() > 0.95


@pytest.mark.slow
def test_whole_matrices_win_where_the_classes_differ_in_every_direction():
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 2
    assert rank_of(fit(rng.normal(size=(1200, 64)) * (1 + 0.3 * y[:, None]), y).mixture) is None


def test_a_file_and_a_pickle_keep_the_form_and_every_digit(tmp_path):
    mixture, X = fitted().mixture_, wide(1, [5] * 6)[0]
    gmmnet.save(mixture, tmp_path / "m.gmmnet")
    assert (tmp_path / "m.gmmnet").stat().st_size < mixture.covariances.nbytes * 0.7
    for copy in (gmmnet.load(tmp_path / "m.gmmnet"), pickle.loads(pickle.dumps(mixture))):
        assert np.array_equal(copy.log_joint(X), mixture.log_joint(X))
        assert np.array_equal(copy.sample(5, 0)[0], mixture.sample(5, 0)[0])


def test_neither_units_nor_the_columns_order_matter():
    (X, y), fresh, rng = wide(0, [40] * 6), wide(1, [50] * 6)[0], np.random.default_rng(0)
    order, units = rng.permutation(80), 10 ** rng.uniform(-8, 8, 80)
    moved = MixtureClassifier().fit((X * units)[:, order], y)
    np.testing.assert_allclose(
        moved.predict_proba((fresh * units)[:, order]), fitted().predict_proba(fresh), atol=1e-3
    )


@pytest.mark.parametrize("settings", [{}, {"covariance_type": "full", "rank": None}])
def test_small_classes_keep_their_rows(settings):
    sizes = [15, 15, 15, 90, 90, 90]
    model = MixtureClassifier(1, priors="balanced", **settings).fit(*wide(0, sizes, gap=0.45))
    assert (model.predict(wide(1, [300] * 6, gap=0.45)[0]) < 3).mean() > 0.42


def test_blanks_levels_and_unlabelled_rows_take_part():
    def frame(seed, sizes):
        X, y = wide(seed, sizes, columns=12, gap=0.3)
        colour = np.where(np.random.default_rng(seed + 9).random(len(y)) < 0.9, y, 0)
        return pd.DataFrame(blanked(X, 0.1)).add_prefix("x").assign(colour=np.array([*"rgb"])[colour]), y

    (X, y), fresh = frame(0, [80] * 3), frame(1, [1200] * 3)
    model = MixtureClassifier(2, rank=3).fit(X, np.where(np.arange(240) % 5, y, np.nan))
    assert (rank_of(model.mixture_), list(model.mixture_.levels)) == (3, ["colour"])
    # Green and blue are never wrong, so the numbers must show their worth among the red rows.
    rows, truth = fresh[0][fresh[0].colour == "r"], fresh[1][fresh[0].colour == "r"]
    assert model.score(*fresh) > 0.935
    assert roc_auc_score(truth == 0, model.predict_proba(rows)[:, 0]) > 0.75  # the colour alone gives 0.5


def test_passes_over_a_whole_table_find_what_its_sample_cannot(monkeypatch):
    (X, y), fresh = wide(0, [600] * 3, columns=20), wide(1, [300] * 3, columns=20)
    settings = {"n_components": 1, "rank": 3, "shrinkage": 0.01, "tune": False}

    def likelihood(model):
        return model.mixture_.score_samples(fresh[0]).mean()

    whole, sample = (MixtureClassifier(**settings).fit(X[::step], y[::step]) for step in (1, 12))
    monkeypatch.setattr(reservoir, "SAMPLE_ROWS", 150)
    streamed = MixtureClassifier(**settings).fit(X, y)
    assert likelihood(whole) - likelihood(streamed) < 0.1 * (likelihood(whole) - likelihood(sample))


@pytest.mark.slow
def test_dask_gives_the_array_s_model(monkeypatch):
    array = pytest.importorskip("dask.array")
    monkeypatch.setattr(reservoir, "SAMPLE_ROWS", 200)
    X, y = wide(0, [300] * 3, columns=20)
    lazy = MixtureClassifier(rank=3).fit(array.from_array(X, (250, 20)), array.from_array(y, 250))
    np.testing.assert_allclose(
        lazy.predict_proba(X), MixtureClassifier(rank=3).fit(X, y).predict_proba(X), atol=1e-4
    )


def test_partial_fit_goes_on_from_a_fit():
    model, fresh = pickle.loads(pickle.dumps(fitted())), wide(1, [300] * 6)
    assert model.partial_fit(*wide(2, [40] * 6)).score(*fresh) > fitted().score(*fresh) - 0.005
    assert rank_of(model.mixture_) is not None


@pytest.mark.slow
def test_a_density_flags_the_asked_share():
    model = MixtureDensity(rank=4).fit(wide(0, [400], columns=30)[0])
    assert 0.002 < model.outlier(wide(1, [3000], columns=30)[0]).mean() < 0.03


@pytest.mark.slow
def test_memory_never_holds_a_matrix_for_each_class():
    X, y = wide(0, [8] * 150, columns=256)
    tracemalloc.start()
    gmmnet.compile(MixtureClassifier().fit(X, y))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * 256 * 256 * 8


@pytest.mark.parametrize("rank", [0, 2, 50])
@pytest.mark.parametrize("rows", [2, 3, 12])
def test_tiny_and_repeated_tables_fit(rows, rank):
    X = np.repeat(np.random.default_rng(0).normal(size=(rows, 6)), 2, axis=0)
    y = np.arange(2 * rows) // 2 % 2
    assert np.isfinite(
        fit(np.c_[X, X[:, 0], np.ones(len(X))], y, rank=rank).mixture.score_samples(np.zeros((1, 8)))
    )


def test_all_but_zero_columns_are_named_and_leave_float32_possible(caplog):
    X, y = wide(0, [30] * 3, columns=40)
    X[:, 5], X[:, 9] = X[:, 5] * 1e-33, y * 1e-12 + X[:, 9] * 1e-14
    mixture = MixtureClassifier(1, tune=False).fit(X, y).mixture_
    assert mixture.metadata["fit"]["faint_columns"] == [5]  # the other is the most telling of all
    assert "all but zero" in caplog.text
    assert gmmnet.compile(MixtureClassifier(1).fit(np.delete(X, 9, 1), y)).dtype == np.float32


@pytest.mark.parametrize(
    "settings", [{"rank": -1}, {"rank": 1.5}, {"rank": True}, {"rank": 2, "covariance_type": "diag"}]
)
def test_a_rank_that_cannot_be_is_refused(settings):
    with pytest.raises(gmmnet.RefusalError, match="rank"):
        MixtureClassifier(**settings).fit(*wide(0, [10, 10], columns=4))
