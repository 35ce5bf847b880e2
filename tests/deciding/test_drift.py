"""Drift names the columns that changed, and no others."""

import json
import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import customers
import gmmnet
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError
from samples import random_mixture


@pytest.mark.parametrize("count", [1, 5, 40, 300, 3000])
def test_no_column_of_a_table_like_training_has_drifted(count):
    for seed in range(1, 9):
        assert gmmnet.drift(customers.model(), customers.table(count, seed)[0]).drifted == []


def test_a_real_change_that_is_too_small_to_matter_is_not_named():
    X = customers.table(60_000, 1)[0]
    assert gmmnet.drift(customers.model(), X.assign(score=X.score + 0.2)).drifted == []


@pytest.mark.parametrize("name", ["age", "calls", "spend", "debt", "score"])
@pytest.mark.parametrize(
    ("shift", "words"), [(0.5, "above"), (-0.5, "below"), (np.nan, "blank in 100% of rows")]
)
def test_a_shifted_or_blank_column_is_named(name, shift, words):
    X = customers.table(600, 1)[0]
    found = gmmnet.drift(customers.model(), X.assign(**{name: X[name] + shift * X[name].std()}))
    assert found.drifted == [name]
    assert words in found.changes[0].sentence


@pytest.mark.parametrize("level", ["basic", "pro"])
def test_a_respelt_level_is_named_with_its_shares(level):
    X, training = customers.table(1000, 1)[0], customers.table(3000, 0)[0]
    found = gmmnet.drift(customers.model(), X.replace(level, level + " plan"))
    assert found.drifted == ["plan"]
    share = float(str(found).partition(f"'{level}' in 0% of rows, against ")[2].partition("%")[0])
    assert share == pytest.approx(100 * (training.plan == level).mean(), abs=0.5)


def test_the_worst_comes_first_and_a_change_of_spread_or_of_units_counts():
    X = customers.table(1000, 1)[0]
    found = gmmnet.drift(customers.model(), X.assign(score=X.score * 1.8, spend=X.spend * 100, age=X.age + 6))
    assert found.drifted[0] == "spend"
    assert sorted(found.drifted) == ["age", "score", "spend"]


def test_the_profile_goes_with_the_model_and_holds_no_lone_cell(tmp_path):
    X, y = customers.table(500, 2)
    model = MixtureClassifier(1, tune=False).fit(X, y)
    gmmnet.save(gmmnet.compile(model), tmp_path / "n.gmmnet")
    for copy in (gmmnet.load(tmp_path / "n.gmmnet"), pickle.loads(pickle.dumps(model))):
        assert gmmnet.drift(copy, X.assign(age=X.age + 20)).drifted == ["age"]
    stored = json.dumps(model.mixture_.header.profile.to_fields())
    assert not any(f"{cell:.6g}"[:-1] in stored for cell in X.debt[X.debt > 0])
    assert str(X.spend.max()) not in stored


@pytest.mark.slow
def test_arrays_pipelines_dask_and_partial_fits_have_drift():
    rng = np.random.default_rng(0)
    X, new = rng.normal([5, 100], [1, 30], (2, 800, 2))
    streamed = MixtureDensity(1)
    for part in np.split(X[np.argsort(X[:, 0])], 4):
        streamed.partial_fit(part)
    for model in (make_pipeline(StandardScaler(), MixtureDensity(1)).fit(X), streamed):
        assert gmmnet.drift(model, new.astype(np.float32)).drifted == []
        assert gmmnet.drift(model, da.from_array(new + np.array([0, 15]), 300)).drifted == [1]


def test_a_model_without_a_profile_and_a_table_without_rows_are_refused():
    with pytest.raises(RefusalError, match="no profile"):
        gmmnet.drift(random_mixture(0), np.zeros((3, 4)))
    with pytest.raises(RefusalError, match="no rows"):
        gmmnet.drift(customers.model(), customers.table(0, 0)[0])
