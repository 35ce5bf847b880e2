"""Counterfactuals keep their promises, and are about as near as an exhaustive search finds."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest

import customers
import reference
from gmmnet import Mixture, RefusalError
from samples import random_mixture


def changes(X, other):
    return (other != X) & ~(X.isna() & other.isna())


@pytest.mark.parametrize("most", [1, 3])
def test_a_counterfactual_has_another_label_and_only_values_that_training_could_have(most):
    model, training, X = customers.model(), customers.table(3000, 0)[0], customers.table(20, 1)[0]
    other = model.counterfactual(X, most, fixed=["spend"])
    changed = changes(X, other)
    assert ((model.predict(other) != model.predict(X)) == changed.any(axis=1)).all()
    assert changed.any(axis=1).sum() >= 18
    assert changed.sum(axis=1).max() <= most
    assert not changed.spend.any()
    assert other.dtypes.equals(X.dtypes)  # so the ages and the calls are still whole
    assert other.isna().equals(X.isna())
    for name in ("age", "calls", "debt", "score"):
        assert other[name][changed[name]].between(training[name].min(), training[name].max()).all()
    assert not (model.outlier(other) & ~model.outlier(X)).any()


def test_a_level_can_change_and_a_row_without_a_counterfactual_comes_back_as_it_is():
    rows = [
        {"age": age, "calls": 2, "spend": 50.0, "debt": 0.0, "score": None, "plan": "basic"}
        for age in (50, 79)
    ]
    rows[1]["calls"] = 0
    model, fixed = customers.model(), ["age", "calls", "spend", "debt"]
    expected = [rows[0] | {"plan": "family"}, rows[1]]
    assert model.counterfactual(rows, fixed=fixed) == expected
    assert model.counterfactual(pl.DataFrame(rows), fixed=fixed).to_dicts() == expected


def test_the_boundary_is_that_of_the_costs():
    # The log-odds of class 1 are 2x + y, so x is the cheaper cell to move.
    mixture = Mixture([0.5, 0.5], [[-1, -0.5], [1, 0.5]], np.ones((2, 2)), [0, 1])
    for model, x in [(mixture, 0.25), (mixture.with_costs({1: np.e}), -0.25)]:
        assert model.counterfactual(np.array([[-1, -0.5]]))[0] == pytest.approx([x, -0.5], abs=0.01)


def test_an_ordinary_row_is_preferred_to_a_nearer_outlier():
    covariance = [[[1, 0.95], [0.95, 1]]]
    plain = Mixture([0.5, 0.5], [[0, 0], [3, 2]], covariance, [0, 1])
    flagging, row = plain.replace(outlier_threshold=-3.5), np.array([[-0.5, -0.5]])
    assert flagging.outlier(plain.counterfactual(row))
    assert not flagging.outlier(other := flagging.counterfactual(row))
    assert flagging.predict(other) == 1


@pytest.mark.slow
def test_two_cells_are_about_as_near_as_an_exhaustive_search_finds():
    mixture = random_mixture(3, columns=5, components=8, classes=2, gap=5)
    rows, ratios = mixture.sample(25, 0)[0], []
    reaches = 2 * np.sqrt(np.diagonal(mixture.covariances, 0, 1, 2))
    low, high = (mixture.means - reaches).min(axis=0), (mixture.means + reaches).max(axis=0)
    for row, other, label in zip(rows, mixture.counterfactual(rows), mixture.predict(rows), strict=True):
        grids = []
        for pair in map(list, combinations(range(5), 2)):
            axes = [np.append(np.linspace(low[index], high[index], 50), row[index]) for index in pair]
            grids.append(np.tile(row, (51 * 51, 1)))
            grids[-1][:, pair] = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
        grid = np.concatenate(grids)
        others = grid[reference.log_joint(mixture, grid).argmax(axis=1) != label]
        ratios.append(
            (np.abs(other - row) / (high - low)).sum() / (np.abs(others - row) / (high - low)).sum(1).min()
        )
    assert 0 < min(ratios) <= np.median(ratios) <= 1
    assert np.quantile(ratios, 0.9) < 1.1


def test_a_wide_table_is_searched_in_the_columns_that_matter():
    means = np.zeros((2, 120))
    means[1] = np.where(np.arange(120) == 97, 3, 0.01)
    mixture = Mixture([0.5, 0.5], means, np.ones((2, 120)), [0, 1])
    assert np.flatnonzero(mixture.counterfactual(np.zeros((1, 120)))).tolist() == [97]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_changes": 0}, "max_changes"),
        ({"max_changes": 1.5}, "max_changes"),
        ({"fixed": ["aeg"]}, "no column"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(RefusalError, match=words):
        customers.model().counterfactual(customers.table(1, 1)[0], **options)


def test_a_density_has_no_other_label():
    with pytest.raises(RefusalError, match="only one class"):
        Mixture([1], [[0]], [[1]]).counterfactual([[0]])
