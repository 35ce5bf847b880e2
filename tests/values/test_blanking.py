"""A missing code is blank everywhere, and a wild cell is blank for the label and makes an outlier."""

import pickle

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import gmmnet
import reference
from fenced import spoilt_rows, with_fences
from gmmnet.columns.blanking import Blanking
from samples import mixed_mixture, random_mixture

PLAIN = random_mixture(0, outlier_threshold=-1e6)
MIXTURES = {"plain": PLAIN, "mixed": mixed_mixture(1, marked=1, outlier_threshold=-1e6)}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", MIXTURES)
def test_a_mixture_scores_spoilt_cells_as_blank(name, dtype):
    mixture = pickle.loads(pickle.dumps(with_fences(MIXTURES[name])))
    rows, blanked, wild = spoilt_rows(mixture, 90)
    truth, rows = reference.log_joint(MIXTURES[name], blanked), rows.astype(dtype)
    given = rows.copy()
    np.testing.assert_allclose(mixture.log_joint(rows), truth, atol=2e-3)
    np.testing.assert_allclose(mixture.predict_proba(rows), softmax(truth, axis=1), atol=1e-3)
    assert (mixture.predict(rows) == mixture.classes[truth.argmax(axis=1)]).all()
    assert (mixture.outlier(rows) == wild).all()
    assert (np.isnan(mixture.encode(rows)) == np.isnan(np.where(wild[:, None], rows, blanked))).all()
    assert (rows == given).all()


@pytest.mark.parametrize("order", "CF")
def test_a_long_table_has_its_one_wild_cell_found_wherever_it_is(order):
    mixture = with_fences(PLAIN)
    rows = np.tile(PLAIN.means[0], (20_001, 1))
    for place in (0, 7777, 20_000):
        spoilt = rows.copy(order)
        spoilt[place, 2] = 1e9
        assert np.flatnonzero(mixture.outlier(spoilt)).tolist() == [place]
        assert mixture.predict(spoilt)[place] == PLAIN.predict([rows[0] * [1, 1, np.nan, 1]])[0]


def test_the_density_counts_a_wild_cell_as_it_stands():
    mixture = with_fences(PLAIN)
    rows, blanked, wild = spoilt_rows(mixture, 30)
    truth = logsumexp(reference.log_joint(PLAIN, np.where(wild[:, None], rows, blanked)), axis=1)
    np.testing.assert_allclose(mixture.score_samples(rows), truth, rtol=1e-9)


@pytest.mark.slow
def test_tensors_are_read_alike():
    torch = pytest.importorskip("torch")
    mixture = with_fences(PLAIN)
    rows, blanked, wild = spoilt_rows(mixture, 30)
    np.testing.assert_allclose(mixture.log_joint(torch.tensor(rows)), reference.log_joint(PLAIN, blanked))
    assert mixture.outlier(torch.tensor(rows)).tolist() == wild.tolist()


def test_infinity_is_still_refused():
    with pytest.raises(ValueError, match="infinity at row 0, column 1"):
        with_fences(PLAIN).predict([[1e9, np.inf, 0, 0]])


def test_a_wild_cell_says_nothing_of_the_others_but_is_itself_surprising():
    mixture, row = with_fences(PLAIN), np.array([[np.nan, -9999, 0.5, -999.9]])
    filled = PLAIN.impute([[np.nan, np.nan, 0.5, np.nan]])
    np.testing.assert_allclose(mixture.impute(row), np.where(row == -9999, row, filled))
    explained = mixture.explain(row)
    assert (explained.surprise[0] > 100).tolist() == [False, True, False, False]
    assert explained.support[0, 1] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", MIXTURES)
def test_a_network_marginalises_them_or_turns_the_row_away(name):
    mixture = with_fences(MIXTURES[name])
    rows, blanked, wild = spoilt_rows(mixture, 60)
    truth, is_spoilt = reference.log_joint(MIXTURES[name], blanked), np.isnan(blanked).any(axis=1)
    lenient, strict = (gmmnet.compile(mixture, dtype="float64", blanks=most) for most in (1, 0))
    np.testing.assert_allclose(lenient.log_joint(rows), truth, atol=1e-7)
    assert (lenient.outlier(rows) == wild).all()
    assert (np.isinf(strict.log_joint(rows)).all(axis=1) == is_spoilt).all()
    assert (strict.outlier(rows) == is_spoilt).all()


@pytest.mark.parametrize("value", [0.1, -0.1, 1.0, -1024.0, 16777217.0, 3e9])
def test_rounding_a_row_to_float32_never_changes_what_is_blank(value):
    cells = value + np.arange(-400, 401)[:, None] * float(np.spacing(np.float32(value))) / 64
    cells = np.concatenate([cells, np.nextafter(cells, np.inf), np.nextafter(cells, -np.inf)])
    fences = [(value, 1e12), (-1e12, value)]
    for blanking in (Blanking(1, codes={value: (0,)}), *(Blanking(1, fences={0: ends}) for ends in fences)):
        blank = np.isnan(blanking.without_wild(cells))
        assert 0 < blank.sum() < len(cells)
        assert (blank == np.isnan(blanking.without_wild(cells.astype(np.float32)))).all()
        assert (blank[cells == value] == bool(blanking.codes)).all()
