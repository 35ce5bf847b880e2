"""The bounded sample is fair, keeps rare classes, and ignores how the table was cut."""

import functools
import operator
from itertools import pairwise

import numpy as np
import pytest

from gmmnet import RefusalError
from gmmnet.columns import Columns
from gmmnet.fitting.table.batches import Census
from gmmnet.fitting.table.chunks import Chunk, Coded
from gmmnet.fitting.table.survey import Survey

pytestmark = pytest.mark.usefixtures("small_sample")


def numbered(sizes, weights=None):
    """A table sorted by class, whose one column is the row's position."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    return Chunk(np.arange(len(codes), dtype=float)[:, None], Coded(range(len(sizes)), codes), weights)


def sample_of(survey):
    return survey.sample(survey.classes()[1])


def test_a_small_table_is_kept_as_it_is():
    weights = np.random.default_rng(0).uniform(1, 9, 500)
    survey = Survey.of(numbered([200, 300], weights), 0, 0)
    assert survey.reservoir.is_whole
    np.testing.assert_array_equal(sample_of(survey).rows[:, 0], np.arange(500))
    np.testing.assert_array_equal(sample_of(survey).weights, weights)


def test_a_sorted_table_is_sampled_evenly():
    table = numbered([6000, 3000, 1000])
    positions = np.concatenate([sample_of(Survey.of(table, 0, seed)).rows[:, 0] for seed in range(40)])
    in_each_tenth = np.bincount(positions.astype(int) // 1000) / 40
    np.testing.assert_allclose(in_each_tenth, 50, atol=5)  # the standard error is 1.1


def test_rare_classes_are_kept_and_every_class_has_its_true_weight():
    sizes = [50_000, 1, 7, 300, 20_000]
    sample = sample_of(Survey.of(numbered(sizes), 0, 0))
    assert len(sample.rows) <= 600
    assert np.bincount(sample.classes)[1:4].tolist() == [1, 7, 20]
    np.testing.assert_allclose(np.bincount(sample.classes, sample.weights), sizes)


def test_a_heavy_row_stands_for_itself_and_weighted_means_are_unbiased():
    weights = np.linspace(0, 2, 10_000) ** 2
    weights[123] = 5000
    samples = [sample_of(Survey.of(numbered([10_000], weights), 0, seed)) for seed in range(40)]
    assert all(sample.weights[sample.rows[:, 0] == 123].tolist() == [5000] for sample in samples)
    means = [np.average(sample.rows[:, 0], weights=sample.weights) for sample in samples]
    assert np.mean(means) == pytest.approx(np.average(np.arange(10_000), weights=weights), abs=40)


@pytest.mark.parametrize("seed", range(6))
def test_the_cuts_and_the_order_of_merging_change_nothing(seed):
    rng = np.random.default_rng(seed)
    codes = np.sort(rng.choice(np.arange(-1, 5), 4000, p=[0.3, 0.5, 0.15, 0.04, 0.008, 0.002]))
    groups = Coded(list("pqrstuvw"), rng.integers(-1, 8, 4000))
    table = Chunk(rng.normal(size=(4000, 2)), Coded(list("edcba"), codes), rng.poisson(2.0, 4000) / 2, groups)
    cuts = [0, *np.sort(rng.integers(4000, size=15)).tolist(), 4000]
    parts = [Survey.of(table.take(slice(start, stop)), start, seed) for start, stop in pairwise(cuts)]
    expected = sample_of(Survey.of(table, 0, seed))
    from_the_right = functools.reduce(lambda later, earlier: earlier + later, parts[::-1])
    for merged in (functools.reduce(operator.add, parts), from_the_right):
        found = sample_of(merged)
        for name in ("rows", "classes", "groups"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
        np.testing.assert_allclose(found.weights, expected.weights, rtol=1e-12)


def test_counts_and_ranges_cover_every_row_that_has_weight():
    rows, weights = np.ones((9000, 3)), np.ones(9000)
    rows[77, 0], rows[88, 1], weights[88], rows[:, 2] = 5, 6, 0, np.nan
    survey = Survey.of(Chunk(rows, Coded(["a"], np.where(np.arange(9000) < 10, -1, 0)), weights), 0, 0)
    assert survey.census == Census(rows=8999, unlabelled_rows=10, missing_cells=8999)
    assert (survey.lowest < survey.highest).tolist() == [True, False, False]


def test_infinity_is_placed_in_the_whole_table():
    rows = np.zeros((2**20 + 10, 2), np.float32)
    rows[2**20 + 3, 1] = np.inf
    with pytest.raises(RefusalError, match=f"row {2**20 + 1003}, column 'b'"):
        Survey.of(Chunk(rows, described=Columns(2, ("a", "b"))), 1000, 0)
