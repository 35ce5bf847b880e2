"""Tables and comparisons for the tests of fitting at scale."""

import numpy as np

from gmmnet.fitting import pipeline
from gmmnet.fitting.goals import goal_for
from gmmnet.fitting.table.streaming import in_memory, streamed

PLAIN = {"shrinkage": 0, "tune": False}  # maximum likelihood


def clustered_table(seed, rows, columns=3, classes=3):
    """Rows sorted by class, each class being two overlapping clusters."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes, 2, columns)) * 2.5
    y = np.sort(rng.integers(classes, size=rows))
    return centres[y, rng.integers(2, size=rows)] + rng.normal(size=(rows, columns)), y


def fit_table(table, settings):
    """A classifier if the table has several classes."""
    kind = "classifier" if len(table.classes) > 1 else "density"
    return pipeline.fit(table, goal_for(kind, table, settings), settings)


def fit_array(chunk, settings):
    return fit_table(in_memory(chunk, settings.seed()), settings)


def fit_stream(read, settings, class_values=None, survey=streamed):
    with survey(read, settings.seed(), class_values) as table:
        return fit_table(table, settings)


def assert_same_mixture(found, expected, tolerance=1e-8):
    assert found.labels.tolist() == expected.labels.tolist()
    for name in ("weights", "means", "covariances", "outlier_threshold"):
        np.testing.assert_allclose(
            getattr(found, name), getattr(expected, name), rtol=tolerance, atol=tolerance, err_msg=name
        )
