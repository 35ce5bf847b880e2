"""The Mixture value: what it accepts, what it gives back, and how it reads rows."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import polars as pl
import pytest

import reference
from gmmnet import Mixture, RefusalError
from samples import random_mixture

VALID = {"weights": [0.25, 0.75], "means": [[0, 0], [1, 2]], "covariances": [[1, 2], [3, 4]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [0.5, 0.6]}, "sum to 1"),
        ({"weights": [-0.5, 1.5]}, "negative"),
        ({"weights": [1]}, "shape"),
        ({"weights": [0, 1], "labels": ["a", "b"]}, "Class 'a' has no weight"),
        ({"means": [0, 1]}, "shape"),
        ({"means": [[0, np.nan], [1, 2]]}, "finite"),
        ({"means": [["a", "b"], ["c", "d"]]}, "real numbers"),
        ({"covariances": [[1, 2]]}, "shape"),
        ({"covariances": [[1, 2], [0, 4]]}, "component 1 in column 0"),
        ({"covariances": [[[1, 0.5], [0, 1]]]}, "not symmetric"),
        ({"covariances": [[[1, 2], [2, 1]]]}, "not positive definite"),
        ({"labels": ["a"]}, "1 labels for 2 components"),
        ({"labels": ["a", 1]}, "all text"),
        ({"labels": "ab"}, "labels must be a list"),
        ({"labels": {"a", "b"}}, "labels must be a list"),
        ({"labels": {0: "b", 1: "a"}}, "labels must be a list"),
        ({"columns": {"x", "y"}}, "columns must be a list"),
        ({"columns": 2}, "columns must be a list"),
        ({"columns": ["x", "x"]}, "repeated"),
        ({"outlier_threshold": np.nan}, "finite"),
        ({"metadata": {"a": object()}}, "JSON"),
        ({"covariance_type": "spherical"}, "covariances are 'diag'"),
    ],
)
def test_faulty_parameters_are_refused_by_name(change, message):
    with pytest.raises(RefusalError, match=message):
        Mixture(**VALID | change)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1, 2], r"pass \[row\]"),
        (np.zeros((1, 3)), "3 columns, but the model has 2"),
        (np.zeros((1, 2, 2)), "shape"),
        ([["a", "b"]], "Column 'x' of X, row 0.*'a' is not a number"),
        ([[1, 2], [3]], "real numbers"),
        (np.ones((1, 2), complex), "real numbers"),
        (pd.DataFrame({"x": [1.0], "z": [2.0]}), "lacks these columns of the model: 'y'"),
        (pl.DataFrame({"x": [1.0], "y": ["tall"]}), "Column 'y'"),
    ],
)
def test_faulty_rows_are_refused_by_name(X, message):
    with pytest.raises(RefusalError, match=message):
        Mixture(**VALID, columns=["x", "y"]).predict(X)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_faulty_number_of_threads_is_refused(n_jobs):
    with pytest.raises(RefusalError, match="n_jobs"):
        Mixture(**VALID).predict([[0, 0]], n_jobs=n_jobs)


def test_outlier_needs_a_threshold():
    with pytest.raises(RefusalError, match="no outlier threshold"):
        Mixture(**VALID).outlier([[0, 0]])


def test_nothing_can_change_a_mixture():
    means = np.array(VALID["means"], float)
    mixture = Mixture(**VALID | {"means": means}, metadata={"target": "kind"})
    means[:], mixture.metadata["target"] = 9, "other"
    assert mixture.means.tolist() == VALID["means"]
    assert mixture.metadata == {"target": "kind"}
    with pytest.raises(FrozenInstanceError):
        mixture.means = means
    for name in ("weights", "means", "covariances", "labels", "classes"):
        assert not getattr(mixture, name).flags.writeable


def test_a_pickle_keeps_everything_but_the_packed_kernels():
    mixture = random_mixture(0, labels=list("abcabc"), outlier_threshold=-9, metadata={"seed": 1})
    X, unused = mixture.sample(20, 0)[0], pickle.dumps(mixture)
    scores = mixture.log_joint(X)
    assert pickle.dumps(mixture) == unused
    copy = pickle.loads(unused)
    np.testing.assert_array_equal(copy.log_joint(X), scores)
    assert (copy.classes.tolist(), copy.outlier_threshold, copy.metadata) == (list("abc"), -9, {"seed": 1})


def test_a_component_of_no_weight_is_kept_but_never_scores():
    mixture = Mixture([0, 1], [[0], [5]], [[1], [1]])
    assert mixture.weights.tolist() == [0, 1]
    assert mixture.score_samples([[0]])[0] == pytest.approx(-12.5 - np.log(2 * np.pi) / 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_a_frame_is_matched_by_name_and_its_empty_cells_are_missing(frame):
    mixture = Mixture(**VALID, labels=["oak", "élm"], columns=["x", "y"])
    table = frame({"note": ["a", "b"], "y": [2.0, None], "x": [1, -3]})
    np.testing.assert_allclose(mixture.log_joint(table), reference.log_joint(mixture, [[1, 2], [-3, np.nan]]))
    assert mixture.predict(table).tolist() == ["élm", "élm"]


@pytest.mark.parametrize("family", ["full", "diag", "tied"])
def test_samples_have_each_components_weight_mean_and_covariance(family):
    mixture = random_mixture(1, columns=3, components=2, family=family, labels=["b", "a"])
    X, labels = mixture.sample(100_000, random_state=0)
    for index, covariance in enumerate(reference.full_covariances(mixture)):
        own = X[labels == mixture.labels[index]]
        assert len(own) / len(X) == pytest.approx(mixture.weights[index], abs=0.01)
        np.testing.assert_allclose(own.mean(axis=0), mixture.means[index], atol=0.04)
        np.testing.assert_allclose(np.cov(own.T), covariance, atol=0.08)
    np.testing.assert_array_equal(mixture.sample(5, 7)[0], mixture.sample(5, 7)[0])
