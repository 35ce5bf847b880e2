"""Seeded tables, and a short way to fit them."""

import numpy as np

from gmmnet.columns import Columns
from gmmnet.fitting import pipeline
from gmmnet.fitting.goals import goal_for
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.batches import Batch, Census, InMemory
from gmmnet.fitting.table.survey import SurveyedTable

FAMILIES = ("full", "tied", "diag", "spherical")
MAXIMUM_LIKELIHOOD = {"shrinkage": 0, "tune": False}


def fit(X, y=None, weights=None, groups=None, **settings):
    """A density if there is no `y`. Labels count from 0, and -1 is an unlabelled row."""
    X = np.asarray(X).reshape(len(X), -1)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    batch = Batch(X, np.zeros(len(X), int) if y is None else np.asarray(y), weights, groups)
    return fit_batch(batch, Settings(**settings), "density" if y is None else "classifier")


def fit_batch(sample, settings, kind="classifier", whole=None):
    table = surveyed(sample, settings.seed(), whole)
    return pipeline.fit(table, goal_for(kind, table, settings), settings)


def surveyed(sample, seed=0, whole=None):
    """`sample` stands for the batch `whole`, if there is one."""
    every, classes = whole or sample, np.arange(sample.classes.max() + 1)
    ends = np.fmin.reduce(every.rows, initial=np.inf), np.fmax.reduce(every.rows, initial=-np.inf)
    source, columns = whole and InMemory(whole), Columns(sample.rows.shape[1])
    return SurveyedTable(sample, classes, source, columns, {}, Census.of(every), *ends, seed)


def skewed_classes(seed, rows=400, columns=4, classes=3):
    """Overlapping classes of unequal size that no few Gaussians describe, so that tuning has work to do."""
    rng = np.random.default_rng(seed)
    y = np.minimum(rng.integers(classes + 1, size=rows), classes - 1)
    mixing = np.eye(columns) + 0.5 * np.random.default_rng(0).normal(size=(classes, columns, columns))
    return np.einsum("rij,rj->ri", mixing[y], rng.exponential(size=(rows, columns))) + 0.5 * y[:, None], y


def blanked(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def class_weights(mixture):
    return np.bincount(mixture.labels, mixture.weights)


def log_loss(mixture, X, y):
    return -np.log(mixture.predict_proba(X)[np.arange(len(y)), y] + 1e-15).mean()
