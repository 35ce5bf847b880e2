"""The outlier flag on rows with blank cells."""

import numpy as np
import pytest

import gmmnet
from gmmnet import cli
from samples import random_mixture


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_blank_cell_counts_as_a_typical_one(unit, tmp_path, capfd):
    """Given x, y has deviation 0.8 units. A typical y costs 1/2 of the 4, so the cut is at x² = 7."""
    covariance = [[1, 0.6 * unit], [0.6 * unit, unit**2]]
    threshold = -np.log(2 * np.pi * 0.8 * unit) - 4
    mixture = gmmnet.Mixture([1], [[0, 0]], [covariance], columns=["x", "y"], outlier_threshold=threshold)
    rows = [[2.64, np.nan], [2.65, np.nan], [np.nan, np.nan], [2.8, 0.6 * 2.8 * unit]]
    assert mixture.outlier(rows).tolist() == [False, True, False, False]

    model, table = tmp_path / "model.gmmnet", tmp_path / "rows.csv"
    gmmnet.save(mixture, model)
    table.write_text("x,y\n2.64,\n2.65,\n")
    assert cli.run(["predict", str(model), str(table)]) == 0
    assert [line.split(",")[-1] for line in capfd.readouterr().out.split()] == ["outlier", "false", "true"]
    assert cli.run(["evaluate", str(model), str(table), "--json"]) == 0
    assert '"outliers": 1' in capfd.readouterr().out


@pytest.mark.parametrize("unit", [1e-4, 1e4])
@pytest.mark.parametrize("blank_in_training", [0, 0.2])
def test_a_fitted_threshold_keeps_its_rate_with_or_without_blanks(unit, blank_in_training):
    rng = np.random.default_rng(0)
    rows = unit * np.column_stack([random_mixture(0, columns=8).sample(6000, 0)[0], np.ones(6000)])
    training, fresh = np.where(rng.random((3000, 9)) < blank_in_training, np.nan, rows[:3000]), rows[3000:]
    density = gmmnet.MixtureDensity(n_components=2, shrinkage=1, contamination=0.05).fit(training)
    for table in (fresh, np.where(rng.random(fresh.shape) < 0.2, np.nan, fresh)):
        assert 0.02 < density.outlier(table).mean() < 0.1
        np.testing.assert_array_equal(density.decision_function(table) < 0, density.predict(table) == -1)
