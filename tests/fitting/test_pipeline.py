"""The one fit: it takes any goal, and naming a default never changes its route."""

import numpy as np
import pytest

import gmmnet
from fitting_tables import surveyed
from gmmnet import cli
from gmmnet.fitting import pipeline
from gmmnet.fitting.likelihood.statistics import Gaussians
from gmmnet.fitting.prepare.prepared import ColumnRules
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.batches import Batch
from gmmnet.fitting.values import Candidate, EMResult, Refined, Thresholds, Trial


class Ball:
    """A toy goal: one round Gaussian on the rows' median, of whichever of three radii suits them."""

    kind, column_rules = "density", ColumnRules()

    def candidates(self, data):
        return [Candidate(data, np.array([1]), rank=radius) for radius in (3, 1, 9)]

    def evaluate(self, candidate):
        radius, rows = candidate.rank, candidate.data.batch.rows
        return Trial(candidate, np.log(radius) + np.mean(rows**2) / 2 / radius**2, plan=radius)

    def estimate(self, trial):
        width = trial.data.width
        ball = trial.plan**2 * np.eye(width)[None]
        return EMResult(
            Gaussians(trial.data.family, np.ones(1), np.zeros((1, width)), ball, np.arange(2), None), (), True
        )

    def refine(self, trial, result):
        return Refined(result.gaussians)

    def thresholds(self, trial, mixture):
        return Thresholds(-20.0)


def test_a_new_goal_needs_no_change_to_the_pipeline():
    X = np.random.default_rng(0).normal([5, -3], [2, 10], size=(2001, 2))
    table = surveyed(Batch(X, np.zeros(len(X), int), np.ones(len(X))))
    mixture = pipeline.fit(table, Ball(), Settings()).mixture
    np.testing.assert_allclose(mixture.means[0], np.median(X, axis=0))
    np.testing.assert_allclose(mixture.covariances[0], np.diag(X.var(axis=0)))
    assert (mixture.header.kind, mixture.outlier_threshold) == ("density", -20)


def test_a_stated_shrinkage_still_has_wild_cells_blanked():
    def table(seed, rows):
        rng = np.random.default_rng(seed)
        y = rng.integers(3, size=rows)
        return rng.normal(size=(rows, 4)) + 2 * np.eye(4)[y] * 2, y

    (X, y), fresh = table(0, 600), table(1, 3000)
    X[np.random.default_rng(2).random(X.shape) < 0.01] = -9999
    auto, stated = (gmmnet.MixtureClassifier(1, shrinkage=s).fit(X, y).score(*fresh) for s in ("auto", 1))
    assert auto > 0.98
    assert abs(stated - auto) < 0.02


def test_naming_the_default_dtype_fits_the_same_model():
    # The classes differ only in how their many columns go together, so whole matrices beat low rank.
    rng = np.random.default_rng(0)
    y = np.arange(900) % 2
    X = np.einsum(
        "rij,rj->ri", (np.eye(64) + 0.1 * rng.normal(size=(2, 64, 64)))[y], rng.normal(size=(900, 64))
    )
    plain, named = (
        gmmnet.MixtureClassifier(1, tune=False, dtype=t).fit(X, y).mixture_ for t in (None, "float32")
    )
    assert plain.metadata["fit"]["rank"] is None
    for name in ("weights", "means", "covariances"):
        np.testing.assert_array_equal(getattr(named, name), getattr(plain, name))


@pytest.mark.parametrize("label", [0, "only"])
def test_a_classifier_of_one_class_stays_a_classifier(label, tmp_path, capsys):
    X = np.random.default_rng(0).normal(size=(40, 2))
    gmmnet.save(gmmnet.MixtureClassifier(1).fit(X, [label] * 40), tmp_path / "one.gmmnet")
    assert cli.run(["show", str(tmp_path / "one.gmmnet")]) == 0
    assert "classifier" in capsys.readouterr().out.splitlines()[0]
