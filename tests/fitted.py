"""Tables and comparisons for the tests of fitting at scale."""

import numpy as np

PLAIN = {"shrinkage": 0, "tune": False}  # maximum likelihood


def clustered_table(seed, rows, columns=3, classes=3):
    """Rows sorted by class, each class being two overlapping clusters."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes, 2, columns)) * 2.5
    y = np.sort(rng.integers(classes, size=rows))
    return centres[y, rng.integers(2, size=rows)] + rng.normal(size=(rows, columns)), y


def assert_same_mixture(found, expected, tolerance=1e-8):
    assert found.labels.tolist() == expected.labels.tolist()
    for name in ("weights", "means", "covariances", "outlier_threshold"):
        np.testing.assert_allclose(
            getattr(found, name), getattr(expected, name), rtol=tolerance, atol=tolerance, err_msg=name
        )
