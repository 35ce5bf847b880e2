"""Levels, warps and blanks together, on every backend, against the reference."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.special import logsumexp, softmax

import gmmnet
import reference
from gmmnet.scoring.e_step import expectation
from samples import mixed_mixture

families = pytest.mark.parametrize("family", ["full", "diag", "tied"])
SHAPES = {
    "all": {"marked": 2},
    "text alone": {"numbers": 0},
    "warps alone": {"sizes": ()},
    "levels alone": {"warped": False},
    "many": {"numbers": 9, "sizes": (2, 40, 7), "components": 70, "classes": 2},
}


def untidy_rows(mixture, count):
    rng, X = np.random.default_rng(0), mixture.sample(count, 0)[0]
    X[:, list(mixture.levels)] = np.where(rng.random((count, 1)) < 0.2, -1, X[:, list(mixture.levels)])
    X[count // 2 :][rng.random(X[count // 2 :].shape) < 0.2] = np.nan
    X[-1] = np.nan
    return X


@families
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 4e-5)])
@pytest.mark.usefixtures("backend")
def test_scores_match_the_reference(family, shape, dtype, tolerance):
    mixture = mixed_mixture(0, family=family, **SHAPES[shape])
    X = untidy_rows(mixture, 70).astype(dtype)
    expected = reference.log_joint(mixture, X)
    np.testing.assert_allclose(mixture.log_joint(X), expected, tolerance, tolerance)
    np.testing.assert_allclose(mixture.score_samples(X), logsumexp(expected, axis=1), tolerance, tolerance)
    np.testing.assert_allclose(mixture.predict_proba(X), softmax(expected, axis=1), atol=20 * tolerance)


@pytest.mark.usefixtures("backend")
def test_a_pattern_of_blanks_that_many_rows_share():
    mixture = mixed_mixture(1, marked=1)
    X = mixture.sample(9000, 0)[0]
    X[::2, mixture.header.columns.numeric[0]] = np.nan
    np.testing.assert_allclose(mixture.log_joint(X), reference.log_joint(mixture, X), 1e-11, 1e-11)


@families
@pytest.mark.parametrize("shape", ["all", "text alone"])
def test_the_e_step_counts_each_level_by_its_responsibility(family, shape, backend):
    mixture = mixed_mixture(2, family=family, labels=range(6), **SHAPES[shape])
    X, weights = untidy_rows(mixture, 300), np.linspace(0.5, 2, 300)
    shares = softmax(reference.log_joint(mixture, X), axis=1) * weights[:, None]
    rows = mixture.header.columns.model_rows(X)[0]
    sizes = np.diff(mixture.header.columns.level_bounds)
    marks = np.hstack(
        [codes[:, None] == np.arange(size) for codes, size in zip(rows.T[-len(sizes) :], sizes, strict=True)]
    )
    given = pytest.importorskip("torch").tensor(rows) if backend == "torch" else rows
    moments = expectation(mixture.components, given, None, weights, compiled=backend == "simd")
    np.testing.assert_allclose(moments.levels, shares.T @ marks, atol=1e-9)
    np.testing.assert_allclose(moments.mass, shares.sum(axis=0))


def test_a_warped_density_integrates_to_one():
    mixture = mixed_mixture(3, numbers=1, sizes=(3,))
    [column], [warp] = mixture.header.columns.numeric, mixture.header.columns.warps
    ends = warp.inverse.apply(np.array([-15.0, 15.0]))[0]

    def density(value):
        return np.exp(mixture.score_samples(np.insert([[0.0], [1.0], [2.0]], column, value, axis=1))).sum()

    total = sum(quad(density, *piece)[0] for piece in itertools.pairwise([ends[0], *warp.knots, ends[1]]))
    assert total == pytest.approx(1, abs=1e-7)


def test_samples_follow_the_levels_and_the_warps():
    mixture = mixed_mixture(4, numbers=1, sizes=(4,))
    X, [column], [text] = mixture.sample(40_000, 0)[0], mixture.header.columns.numeric, mixture.levels
    each_level = np.insert(np.arange(4.0)[:, None], column, np.nan, axis=1)
    shares = np.exp(logsumexp(reference.log_joint(mixture, each_level), axis=1))
    np.testing.assert_allclose(np.bincount(X[:, text].astype(int)) / len(X), shares, atol=0.01)
    warped = reference.warped_numbers_and_other_terms(mixture, X)[0]
    assert warped.mean() == pytest.approx(mixture.weights @ mixture.means[:, 0], abs=0.04)


def test_encode_takes_levels_as_any_program_holds_them():
    mixture = mixed_mixture(5, numbers=0).replace(columns=["a", "b"])
    assert mixture.levels == {"a": ["v0", "v1", None], "b": ["v0", "v1", "v2", "v3"]}
    cells = {"b": [" v3", "odder", None, "new"], "a": ["v1", None, "NA", "new"]}
    frames = [pd.DataFrame(cells, dtype=dtype) for dtype in (None, object, "category")]
    as_rows = list(zip(cells["a"], cells["b"], strict=True))
    for X in (*frames, pytest.importorskip("polars").DataFrame(cells), as_rows, np.array(as_rows, object)):
        assert mixture.encode(X).tolist() == [[1, 3], [2, -1], [2, -1], [-1, -1]]
        np.testing.assert_array_equal(mixture.log_joint(mixture.encode(X)), mixture.log_joint(X))


@pytest.mark.parametrize("code", [3, -2, 0.5])
def test_a_number_that_is_no_code_is_refused(code):
    with pytest.raises(gmmnet.RefusalError, match=f"Column 0 is categorical, and {code} is none"):
        mixed_mixture(5, numbers=0).predict(np.array([[code, 0.0]]))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_file_and_a_pickle_keep_the_model(shape, tmp_path):
    mixture = mixed_mixture(6, **SHAPES[shape])
    gmmnet.save(mixture, tmp_path / "m.gmmnet")
    X = untidy_rows(mixture, 20)
    for copy in (gmmnet.load(tmp_path / "m.gmmnet"), pickle.loads(pickle.dumps(mixture))):
        assert copy.levels == mixture.levels
        np.testing.assert_array_equal(copy.log_joint(X), mixture.log_joint(X))


@pytest.mark.parametrize("order", ["C", "F"])
def test_codes_and_wild_cells_are_blank_before_the_warps_on_both_backends(order, monkeypatch):
    plain = mixed_mixture(1, numbers=5, marked=2, components=19, classes=2)
    X = np.array(untidy_rows(plain, 300), order=order)
    first, second = plain.header.columns.numeric[:2]
    low, high = np.nanquantile(X[:, second], [0.1, 0.9])
    X[::7, first] = -9999
    blanking = {
        "declared": [],
        "codes": [{"code": -9999, "columns": [first]}],
        "fences": [[second, low, high]],
    }
    without_codes = np.where(X == -9999, np.nan, X)
    tame = without_codes.copy()
    tame[(X[:, second] < low) | (X[:, second] > high), second] = np.nan
    for backend in ("numpy", "simd"):
        monkeypatch.setenv("GMMNET_BACKEND", backend)
        mixture = plain.replace(described=plain.arguments["described"] | {"blanking": blanking})
        np.testing.assert_allclose(mixture.log_joint(X), reference.log_joint(plain, tame), 1e-11, 1e-11)
        densities = logsumexp(reference.log_joint(plain, without_codes), axis=1)
        np.testing.assert_allclose(mixture.score_samples(X), densities, 1e-11, 1e-11)


@pytest.mark.parametrize("kind", ["category", "string", "object"])
def test_a_long_pandas_frame_reads_as_its_rows_do_one_by_one(kind):
    mixture = mixed_mixture(0, numbers=2).replace(columns=list("abcd"))
    rng = np.random.default_rng(0)
    words = np.array(["v0", "v1", " v1", "unseen", None], object)
    frame = pd.DataFrame(
        {
            name: pd.Series(rng.choice(words, 60), dtype=kind)
            if name in mixture.levels
            else rng.integers(9, size=60)
            for name in "dxcba"
        }
    )
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    encoded = mixture.encode(frame)
    np.testing.assert_array_equal(encoded, np.vstack([mixture.encode(row) for row in rows]))
    assert encoded.flags.c_contiguous
