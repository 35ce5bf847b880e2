"""What a fit makes of missing codes and absurd cells, judged against the same table with blanks."""

import logging
import pickle

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import adjusted_rand_score

import gmmnet
from gmmnet.columns import Columns
from gmmnet.fitting.prepare.wild import WildRules, find_blanking
from gmmnet.fitting.table import reservoir
from gmmnet.fitting.table.batches import Batch


def classifier(X, y):
    return gmmnet.MixtureClassifier(1, tune=False).fit(X, y).mixture_


def blanking_of(column, classes=None, **rules):
    """Beside an ordinary column."""
    rows = np.column_stack([column, np.random.default_rng(1).normal(size=len(column))])
    classes = np.arange(len(rows)) % 2 if classes is None else classes
    return find_blanking(Batch(rows, classes, np.ones(len(rows))), Columns(2), (), WildRules(**rules))


def blanked_in(column, *options, **rules):
    rows = np.column_stack([column, np.zeros(len(column))])
    return np.isnan(blanking_of(column, *options, **rules).without_wild(rows)[:, 0])


@pytest.mark.parametrize("cell", [-9999, 1e6, 1e200])
def test_one_absurd_cell_does_not_decide_the_label(cell):
    X, y = load_wine(return_X_y=True)
    model, spoilt = (
        classifier(X[::2], y[::2]),
        np.random.default_rng(0).integers(13, size=(89, 1)) == range(13),
    )
    rows = np.where(spoilt, cell, X[1::2])
    np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(np.where(spoilt, np.nan, rows)))
    assert (model.predict(rows) != y[1::2]).mean() < 0.1
    assert model.outlier(rows).all()


@pytest.mark.parametrize(("code", "share"), [(-9999, 0.01), (-9999, 0.15), (-999, 0.33), (-777777, 0.2)])
def test_a_code_is_found_and_is_blank_in_the_fit_and_after_it(code, share, caplog):
    X, y = load_breast_cancer(return_X_y=True)
    spoilt = np.random.default_rng(0).random((569, 10)) < share
    coded, blank = (np.where(spoilt, cell, X[:, :10]) for cell in (code, np.nan))
    model, same = (classifier(rows[::2], y[::2]) for rows in (coded, blank))
    np.testing.assert_allclose(model.predict_proba(coded[1::2]), same.predict_proba(blank[1::2]), atol=1e-9)
    assert (model.outlier(coded[1::2]) == same.outlier(blank[1::2])).all()
    assert model.metadata["fit"]["most_blanks"] == spoilt[::2].sum(axis=1).max()
    assert f"other values of their columns: {code}." in caplog.text


@pytest.mark.parametrize("share", [0.02, 0.08])
@pytest.mark.parametrize("count", [pytest.param("auto", marks=pytest.mark.slow), 3])
def test_a_code_makes_no_cluster(count, share):
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    X = rng.normal(size=(300, 4)) + 8 * truth[:, None]
    X[rng.random(X.shape) < share] = -999
    assert adjusted_rand_score(truth, gmmnet.GaussianMixture(count, random_state=0).fit_predict(X)) > 0.98


def test_a_wild_cell_does_not_sway_an_imputed_one():
    rng = np.random.default_rng(0)
    age = rng.normal(40, 10, 300)
    model = gmmnet.MixtureDensity(1).fit(np.column_stack([age, 1000 * age + rng.normal(0, 3000, 300)]))
    assert model.mixture_.impute([[-9999, np.nan]])[0] == pytest.approx([-9999, 40_000], rel=0.05)
    assert model.outlier([[-9999, np.nan]]).all()


@pytest.mark.parametrize("draw", ["normal", "lognormal", "exponential", "poisson"])
def test_fresh_cells_of_a_true_tail_stay_inside(draw):
    cells = getattr(np.random.default_rng(0), draw)(size=20_300) ** (2 if draw == "lognormal" else 1)
    low, high = blanking_of(cells[:300].astype(float)).fences[0]
    assert ((cells < low) | (cells > high)).mean() < 2e-4


def test_far_cells_are_kept_where_they_mark_a_class_or_make_a_cluster():
    rng, is_far = np.random.default_rng(0), np.arange(1000) < 20
    column = rng.normal(size=1000) + 1000 * is_far
    assert (blanked_in(column) == is_far).all()
    assert not blanked_in(column, is_far.astype(int)).any()
    assert not blanked_in(column, group_reach=np.inf).any()


def test_a_code_that_tells_the_class_keeps_its_evidence():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 2))
    X[(y == 1) & (rng.random(400) < 0.4), 0] = 99999
    assert classifier(X, y).predict_proba([[99999, 0]])[0, 1] > 0.9


@pytest.mark.parametrize(
    "column",
    [
        np.arange(300) % 120,
        np.r_[np.arange(200) % 10, 97 + np.arange(100) % 5],
        np.r_[np.zeros(290), np.ones(9), 0.01],
        np.r_[np.full(200, -999), np.arange(100)],
    ],
    ids=["99 among others", "a group from 97", "a rare flag", "most of the column"],
)
def test_these_are_no_codes(column):
    assert not blanked_in(column.astype(float)).any()


def test_two_codes_are_found_behind_a_slip():
    column = np.r_[np.random.default_rng(0).normal(size=200), [-999] * 30, [-9999] * 30, -123456]
    assert [*blanking_of(column).codes] == [-9999, -999]
    assert blanked_in(column).sum() == 61


def test_fences_follow_the_units_and_give_no_extreme_cell_away():
    column = np.random.default_rng(0).lognormal(size=301)
    fences = np.array(blanking_of(column).fences[0])
    np.testing.assert_allclose(blanking_of(7 - 1e5 * column).fences[0], (7 - 1e5 * fences)[::-1])
    np.testing.assert_allclose(blanking_of(1e-9 * column).fences[0], 1e-9 * fences)
    assert blanking_of(np.where(column == column.max(), 1.01 * column, column)).fences[0] == (*fences,)


def test_only_the_notice_quotes_a_wild_cell(caplog, tmp_path):
    X, y = load_wine(return_X_y=True)
    X[5, 2] = 78051120
    with caplog.at_level(logging.INFO, "gmmnet"):
        fitted = gmmnet.MixtureClassifier(1, tune=False).fit(X, y)
    assert caplog.text.count("78051120") == 1
    gmmnet.save(fitted.mixture_, tmp_path / "m.gmmnet")
    for content in ((tmp_path / "m.gmmnet").read_bytes(), pickle.dumps(fitted)):
        assert not any(form in content for form in (b"78051120", X[5, 2].tobytes(), X[5, 2].tobytes()[::-1]))


@pytest.mark.slow
def test_rows_outside_the_sample_count_too(monkeypatch):
    monkeypatch.setattr(reservoir, "capacity", lambda _width: 300)
    rng, y = np.random.default_rng(0), np.arange(20_000) % 2
    X = rng.normal(size=(20_000, 4)) + y[:, None]
    X[rng.random(20_000) < 0.1, 0] = -999
    X[12_345] = -999, np.nan, 1e9, 0
    model = classifier(X, y)
    assert model.metadata["fit"]["most_blanks"] == 3
    assert model.metadata["fit"]["wild_cells"] == [{"column": 2, "share": 0}]
    np.testing.assert_allclose(model.means, [[0] * 4, [1] * 4], atol=0.05)
