"""Tables as they really come."""

import logging

import numpy as np
import pytest

import reference
from fitting_tables import FAMILIES, MAXIMUM_LIKELIHOOD, blanked, class_weights, fit, skewed_classes
from gmmnet import RefusalError

SUBSPACE = np.array([[0, 5], [1, 5], [2, 5], [10, 4], [11, 7], [12, 4]], float)
WIDE = np.eye(40)[:6] + np.repeat([0, 5], 3)[:, None]


@pytest.mark.parametrize("settings", [{}, MAXIMUM_LIKELIHOOD], ids=["defaults", "maximum likelihood"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("X", "y"),
    [
        pytest.param(SUBSPACE, [0, 0, 0, 1, 1, 1], id="a class in a subspace"),
        pytest.param(WIDE, [0, 0, 0, 1, 1, 1], id="more columns than rows"),
        pytest.param(SUBSPACE[:4], [0, 0, 0, 1], id="a class of one row"),
        pytest.param(SUBSPACE[3:], [0, 1, 2], id="only classes of one row"),
        pytest.param(SUBSPACE, [0] * 6, id="one class"),
        pytest.param(SUBSPACE[:1], [0], id="one row"),
        pytest.param(np.repeat(SUBSPACE[2:4], 50, axis=0), [0] * 50 + [1] * 50, id="only duplicates"),
        pytest.param(
            np.where(np.c_[[0] * 6, [1, 1, 1, 0, 0, 0]], np.nan, SUBSPACE),
            [0, 0, 0, 1, 1, 1],
            id="a column blank in a class",
        ),
    ],
)
@pytest.mark.slow
def test_degenerate_tables_fit_and_label_their_own_rows(X, y, family, settings):
    mixture = fit(X, y, covariance_type=family, **settings).mixture
    assert np.isfinite(mixture.log_joint(X)).all()
    assert mixture.predict(X).tolist() == y
    assert not mixture.outlier(X).any()


@pytest.mark.parametrize("family", FAMILIES)
def test_with_only_constant_columns_the_priors_decide(family, capfd):
    mixture = fit(np.full((10, 2), 3.0), [0] * 7 + [1] * 3, covariance_type=family, n_components=2).mixture
    np.testing.assert_allclose(mixture.predict_proba([[3, 3], [4, 3]]), [[0.7, 0.3]] * 2)
    assert mixture.outlier([[3, 3], [4, 3]]).tolist() == [False, True]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("value", [0.0, 0.1, 2024.0])
@pytest.mark.slow
def test_a_constant_column_changes_no_label_but_can_flag_a_row(family, value):
    X, y = skewed_classes(0, rows=200)
    settings = {"covariance_type": family, "n_components": 2, "shrinkage": 1}
    widened, differing = np.insert(X, 1, value, axis=1), np.insert(X, 1, value + 1, axis=1)
    plain, mixture = fit(X, y, **settings).mixture, fit(widened, y, **settings).mixture
    np.testing.assert_allclose(mixture.predict_proba(differing), plain.predict_proba(X), atol=1e-8)
    np.testing.assert_array_equal(mixture.outlier(widened), plain.outlier(X))
    assert mixture.outlier(differing).all()
    assert mixture.outlier(widened.astype(np.float32)).mean() <= 0.02
    rows = reference.full_covariances(mixture)[:, 1]
    assert (rows == rows[0]).all()
    assert np.flatnonzero(rows[0]).tolist() == [1]
    assert mixture.metadata["fit"]["constant_columns"] == [1]


def test_a_blank_column_changes_no_label():
    X, y = skewed_classes(1, rows=200)
    plain, mixture = fit(X, y).mixture, fit(np.insert(X, 0, np.nan, axis=1), y).mixture
    for cell in (np.nan, 12.0):
        np.testing.assert_allclose(
            mixture.predict_proba(np.insert(X, 0, cell, axis=1)), plain.predict_proba(X), atol=1e-8
        )
    assert mixture.metadata["fit"]["blank_columns"] == [0]


def test_blank_cells_in_training_cost_little_where_columns_repeat_each_other():
    """The label is in a small difference between columns, which filling in a mean would drown."""
    rng = np.random.default_rng(2)
    y = rng.integers(2, size=3000)
    X = (
        10 * rng.normal(size=(3000, 1))
        + 0.3 * rng.normal(size=(3000, 6))
        + y[:, None] * [1, 1, 1, -1, -1, -1]
    )
    X = blanked(X, 0.15)
    X[0] = np.nan
    mixture = fit(X[:600], y[:600]).mixture
    assert np.mean(mixture.predict(X[600:]) != y[600:]) < 0.015
    np.testing.assert_allclose(mixture.predict_proba(X[:1])[0], np.bincount(y[:600]) / 600)


@pytest.mark.parametrize("settings", [{}, {"tune": False}, MAXIMUM_LIKELIHOOD])
def test_classes_that_look_alike_get_their_priors(settings):
    mixture = fit(np.tile([-1.0, 1.0], 50), [0] * 90 + [1] * 10, n_components=1, **settings).mixture
    np.testing.assert_allclose(mixture.predict_proba([[-1], [0], [1], [2]])[:, 0], 0.9, atol=0.005)
    np.testing.assert_allclose(class_weights(mixture), [0.9, 0.1])
    assert not mixture.outlier(np.float32([[-1], [1]])).any()


def test_a_class_gets_no_more_components_than_it_has_distinct_rows(caplog):
    with caplog.at_level(logging.INFO, "gmmnet"):
        mixture = fit([0.0, 0, 1, 5, 6, 7, 8], [0, 0, 0, 1, 1, 1, 1], n_components=3).mixture
    assert np.bincount(mixture.labels).tolist() == [2, 3]
    assert "5 of the 6 components" in caplog.text


def test_one_wild_cell_does_not_spoil_the_fit():
    X, y = skewed_classes(3)
    X_new, y_new = skewed_classes(4, rows=2000)
    clean = np.mean(fit(X, y).mixture.predict(X_new) != y_new)
    X[0, 0] = 1e4
    assert np.mean(fit(X, y).mixture.predict(X_new) != y_new) < clean + 0.05


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_column_whose_variance_cannot_be_held_is_refused(scale):
    with pytest.raises(RefusalError, match=r"Column 1 .* Rescale"):
        fit(SUBSPACE * [1, scale])


def test_a_model_too_large_to_hold_is_refused_before_any_work():
    with pytest.raises(RefusalError, match="diag"):
        fit(np.zeros((100, 4000)), np.arange(100))


@pytest.mark.slow
def test_many_columns_and_classes_fit_with_defaults():
    rng = np.random.default_rng(5)
    y = np.arange(400) % 20
    X = rng.normal(size=(20, 160))[y] + rng.normal(size=(400, 160))
    assert (fit(X[:200], y[:200]).mixture.predict(X[200:]) == y[200:]).all()


def test_one_absurd_cell_does_not_stretch_a_warp():
    X, y = skewed_classes(0)
    X[5, 1] = 1e12
    mixture, blank = fit(X, y, warp=True, n_components=1).mixture, X[:50] * [1, np.nan, 1, 1]
    assert np.abs(mixture.impute(blank)[:, 1]).max() < 20
    assert mixture.outlier(X[[5]]).all()
    assert mixture.metadata["fit"]["wild_cells"] == [{"column": 1, "share": pytest.approx(1 / len(X))}]
