"""Labels, weights, groups and cells as they really come."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fitted import PLAIN, assert_same_mixture, clustered_table
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError
from gmmnet.fitting import pipeline

ROWS = [[0.0], [2.0], [100.0], [102.0], [4.0], [104.0]]
WORDS = ["a", "a", "b", "b", None, None]
PARTLY_LABELLED = {
    "list with None": WORDS,
    "list with NaN": ["a", "a", "b", "b", np.nan, np.nan],
    "object array": np.array(["a", "a", "b", "b", None, np.nan], object),
    "float array": np.array([0, 0, 1, 1, np.nan, np.nan]),
    "whole numbers with None": [-1, -1, 7, 7, None, None],
    "masked array": np.ma.masked_equal([0, 0, 1, 1, 9, 9], 9),
    "pandas text": pd.Series(WORDS),
    "pandas nullable": pd.Series([0, 0, 1, 1, pd.NA, pd.NA], dtype="Int64"),
    "pandas categories": pd.Series(pd.Categorical(WORDS, categories=["unused", "b", "a"])),
    "polars text": pl.Series(WORDS),
    "polars categories": pl.Series(WORDS, dtype=pl.Categorical),
    "polars NaN": pl.Series([0, 0, 1, 1, np.nan, None], dtype=pl.Float64),
}


@pytest.mark.parametrize("y", PARTLY_LABELLED.values(), ids=PARTLY_LABELLED)
def test_unlabelled_rows_take_part_and_are_counted(y):
    model = MixtureClassifier(1, **PLAIN).fit(ROWS, y)
    np.testing.assert_allclose(model.mixture_.means, [[2], [102]])
    assert model.mixture_.metadata["fit"]["unlabelled_rows"] == 2
    assert model.score(ROWS, y) == 1


@pytest.mark.parametrize("labels", [[False, True], [-1, 2**60 + 1], ["élm", "oak"], [1.0, 2.0], ["", "nan"]])
def test_labels_come_back_as_they_went_in(labels):
    predicted = MixtureClassifier(1).fit(ROWS[:4], np.repeat(labels, 2)).predict([[1], [101]]).tolist()
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in labels]


def test_accuracy_counts_an_unknown_label_as_wrong():
    model = MixtureClassifier(1).fit(ROWS, WORDS)
    assert model.score(ROWS, ["a", "c", "b", "a", None, "b"], sample_weight=[1, 2, 3, 4, 5, 6]) == 10 / 16


@pytest.mark.parametrize("family", ["full", "diag", "tied", "spherical"])
def test_a_weight_is_a_number_of_copies(family):
    mixture = (
        MixtureDensity(1, covariance_type=family, shrinkage=0)
        .fit([[0], [4], [100]], None, [3, 1, 0])
        .mixture_
    )
    assert (mixture.means.item(), mixture.covariances.item()) == pytest.approx((1, 3))


def test_weights_equal_copies_with_several_components():
    X, y = clustered_table(1, 200)
    weights = np.random.default_rng(0).integers(4, size=200)
    weighted = MixtureClassifier(2, **PLAIN).fit(X, y, weights)
    copied = MixtureClassifier(2, **PLAIN).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same_mixture(weighted.mixture_, copied.mixture_)


def test_a_class_without_weight_is_left_out():
    assert MixtureClassifier(1).fit(ROWS, list("aabbcc"), [1, 1, 1, 1, 0, 0]).classes_.tolist() == ["a", "b"]


def test_groups_reach_the_folds(monkeypatch):
    samples, fit = [], pipeline.fit
    monkeypatch.setattr(
        pipeline, "fit", lambda table, *rest: samples.append(table.sample) or fit(table, *rest)
    )
    MixtureClassifier(1).fit(ROWS, list("aabbab"), groups=["ann", "bo", "ann", None, None, "bo"])
    assert samples[0].groups.tolist() == [0, 1, 0, 3, 4, 1]


BLANKED = {
    "None in a list": [[1, 2], [None, 4], [3, 9]],
    "object array": np.array([[1, 2], [None, 4], [3, 9]], object),
    "masked array": np.ma.masked_equal([[1, 2], [0, 4], [3, 9]], 0),
    "pandas nullable": pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [2, 4, 9]}),
    "polars null": pl.DataFrame({"a": [1, None, 3], "b": [2, 4, 9]}),
    "polars lazy": pl.LazyFrame({"a": [1, None, 3], "b": [2, 4, 9]}),
}


@pytest.mark.parametrize("X", BLANKED.values(), ids=BLANKED)
def test_every_kind_of_blank_is_a_missing_cell(X):
    model = MixtureDensity(1, covariance_type="diag", tol=1e-12, shrinkage=0).fit(X)
    np.testing.assert_allclose(model.mixture_.means, [[2, 5]], rtol=1e-5)
    assert np.isfinite(model.score_samples(X)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": [1, 1]}, r"shape \(6,\)"),
        ({"sample_weight": [1, 1, -1, 1, 1, 1]}, "-1.0 at row 2"),
        ({"sample_weight": [1, 1, 1, np.nan, 1, 1]}, "nan at row 3"),
        ({"sample_weight": [0] * 6}, "weights are zero"),
        ({"groups": [1, 2]}, "groups have inconsistent"),
        ({"y": [None] * 6}, "No row has a label"),
        ({"y": ["a", 1, "a", 1, "a", 1]}, "all text or all numbers"),
        ({"y": [0.5, 1, 0, 1, 0, 1]}, "continuous"),
        ({"y": np.zeros((6, 2))}, "1d array"),
        ({"X": pd.DataFrame({"size": [0, 1, 2, -np.inf, 4, 5]})}, "infinity at row 3, column 'size'"),
        ({"X": pd.DataFrame({"colour": [[1]] * 6})}, "'colour'"),
        ({"X": pd.DataFrame(np.eye(6)[:, :2], columns=["a", "a"])}, "'a'"),
        ({"X": pd.DataFrame(np.eye(6)[:, :2], columns=["a", 1])}, "all text, or none"),
        ({"X": np.zeros((6, 1), "datetime64[s]")}, "real numbers"),
        ({"X": np.zeros((10_001, 1)), "y": np.arange(10_001)}, "classes is past the limit"),
    ],
)
def test_refusals_name_the_cause(arguments, message):
    with pytest.raises(RefusalError, match=message):
        MixtureClassifier(1).fit(**{"X": ROWS, "y": list("aabbab")} | arguments)


def test_a_series_of_priors_is_read_by_label_and_not_by_position():
    priors = pd.Series(["b", "b", "b", "a"]).value_counts(normalize=True)
    model = MixtureClassifier(1, priors=priors, **PLAIN).fit(ROWS[:4], WORDS[:4])
    np.testing.assert_allclose(model.mixture_.weights, [0.25, 0.75])
