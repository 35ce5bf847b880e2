"""Every scoring call, on every backend, against the plain reference."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import reference
from gmmnet import Mixture, RefusalError
from gmmnet.scoring.scorer import Scorer
from gmmnet.scoring.simd.vectors import TILE_BYTES
from samples import random_mixture

TOLERANCE = {np.float64: 1e-12, np.float32: 2e-5}
pytestmark = pytest.mark.usefixtures("backend")
families = pytest.mark.parametrize("family", ["full", "diag", "tied", "spherical", "low-rank"])
precisions = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def assert_scores_match(mixture, X, tolerance):
    expected = reference.log_joint(mixture, X)
    close = {"rtol": tolerance, "atol": tolerance}
    np.testing.assert_allclose(mixture.log_joint(X), expected, **close)
    np.testing.assert_allclose(mixture.score_samples(X), logsumexp(expected, axis=1), **close)
    slack = 2 * tolerance * (1 + np.abs(expected.max(axis=1)))
    assert (np.abs(mixture.predict_proba(X) - softmax(expected, axis=1)).max(axis=1) <= slack).all()
    chosen = expected[np.arange(len(X)), np.searchsorted(mixture.classes, mixture.predict(X))]
    assert (chosen >= expected.max(axis=1) - slack).all()


def assert_same(found, expected, backend):
    """On the kernels a row's bits do not depend on its neighbours. Not every BLAS keeps to that."""
    tolerance = 0 if backend == "simd" else 16 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=0, strict=True)


@families
@precisions
def test_every_row_count_around_a_tile_edge(family, dtype, backend):
    mixture, lanes = random_mixture(0, columns=5, family=family), TILE_BYTES // np.dtype(dtype).itemsize
    X = mixture.sample(2 * lanes + 2, 0)[0].astype(dtype)
    assert_scores_match(mixture, X, TOLERANCE[dtype])
    whole = mixture.log_joint(X)
    assert whole.dtype == dtype
    for count in range(len(X)):
        assert_same(mixture.log_joint(X[:count]), whole[:count], backend)


@families
@precisions
def test_every_width_around_a_group_and_a_panel(family, dtype):
    panel = 2**14 // TILE_BYTES
    for width in [*range(1, 14), *range(panel - 1, panel + 9), 2 * panel + 5]:
        mixture = random_mixture(width, columns=width, components=3, classes=2, family=family)
        assert_scores_match(mixture, mixture.sample(19, 0)[0].astype(dtype), TOLERANCE[dtype])


@precisions
@pytest.mark.parametrize(("components", "classes"), [(1, 1), (31, 1), (32, 1), (33, 1), (131, 2), (70, 70)])
def test_component_counts_around_a_batch(components, classes, dtype):
    mixture = random_mixture(1, components=components, classes=classes, gap=10)
    assert_scores_match(mixture, mixture.sample(70, 0)[0].astype(dtype), TOLERANCE[dtype])


@precisions
@pytest.mark.parametrize("count", [1, 127, 128, 129, 257])
def test_a_model_too_large_for_the_cache_is_read_for_several_tiles(count, dtype):
    mixture = random_mixture(2, columns=90, components=40, classes=3)
    assert_scores_match(mixture, mixture.sample(count, 0)[0].astype(dtype), TOLERANCE[dtype])


@families
@precisions
@pytest.mark.parametrize(("offset", "gap"), [(1e4 + 1 / 3, 3), (1e6 + 1 / 3, 3), (0, 30), (0, 1e3), (0, 1e6)])
def test_large_offsets_and_distant_components_cost_no_accuracy(family, dtype, offset, gap):
    mixture = random_mixture(3, columns=6, family=family, offset=offset, gap=gap)
    assert_scores_match(mixture, mixture.sample(200, 0)[0].astype(dtype), 2 * TOLERANCE[dtype])


@families
@precisions
@pytest.mark.parametrize("power", [6, 11, 30])
@pytest.mark.parametrize("blank", [0, 0.2])
def test_columns_on_wildly_different_scales(family, dtype, power, blank):
    plain, scales = random_mixture(4, columns=6, family=family, offset=5), np.logspace(-power, power, 6)
    squares = scales**2 if plain.covariances.ndim == 2 else np.outer(scales, scales)
    mixture = Mixture(plain.weights, plain.means * scales, plain.covariances * squares, plain.labels)
    X = mixture.sample(100, 0)[0].astype(dtype)
    X[np.random.default_rng(0).random(X.shape) < blank] = np.nan
    assert_scores_match(mixture, X, TOLERANCE[dtype])


def unaligned(X):
    memory = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    memory[:] = X
    return memory


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "rows backwards": lambda X: X[::-1].copy()[::-1],
    "columns backwards": lambda X: X[:, ::-1].copy()[:, ::-1],
    "read-only": lambda X: np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
    "unaligned": unaligned,
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
}


@precisions
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_the_rows_changes_nothing(layout, dtype):
    mixture = random_mixture(5, columns=7)
    X = mixture.sample(150, 0)[0].astype(dtype)
    X[3, 2] = np.nan
    np.testing.assert_array_equal(mixture.log_joint(LAYOUTS[layout](X)), mixture.log_joint(X))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, bool])
def test_other_real_types_are_scored_in_float64(dtype):
    mixture, X = random_mixture(6), np.random.default_rng(0).integers(0, 3, (50, 4)).astype(dtype)
    assert mixture.log_joint(X).dtype == np.float64
    assert_scores_match(mixture, X, 1e-12)


def test_no_rows_give_empty_results():
    mixture = random_mixture(7)
    for X in ([], np.empty((0, 4)), np.empty((0, 4), np.float32)):
        assert mixture.log_joint(X).shape == mixture.predict_proba(X).shape == (0, 3)
        assert mixture.predict(X).shape == mixture.score_samples(X).shape == (0,)


@families
@precisions
@pytest.mark.parametrize("blank", [False, True])
def test_enormous_rows_are_outliers_with_equal_probabilities(family, dtype, blank, backend):
    mixture = random_mixture(8, family=family, outlier_threshold=-50)
    X = mixture.sample(5, 0)[0].astype(dtype)
    X[1], X[3] = np.finfo(dtype).max * np.array([1, -1, 1, -1], dtype), np.finfo(dtype).max / 1e8
    X[:, 0] = np.nan if blank else X[:, 0]
    assert (mixture.log_joint(X)[[1, 3]] == -np.inf).all()
    assert mixture.outlier(X).tolist() == [False, True, False, True, False]
    np.testing.assert_allclose(mixture.predict_proba(X)[[1, 3]], 1 / 3, rtol=1e-6)
    assert_same(mixture.log_joint(X)[::2], mixture.log_joint(X[::2]), backend)


def test_a_float32_row_whose_square_overflows_scores_minus_infinity():
    mixture = Mixture([0.5, 0.5], [[0], [2]], [[1], [1]], outlier_threshold=-10)
    assert mixture.score_samples(np.float32([[1e30]])).tolist() == [-np.inf]
    assert mixture.outlier(np.float32([[1e30]])).tolist() == [True]


@precisions
def test_a_density_past_the_range_of_float32_keeps_its_logarithm(dtype):
    mixture = Mixture([0.5, 0.5], np.zeros((2, 100)), np.full((2, 100), 1e-4))
    assert mixture.score_samples(np.zeros((1, 100), dtype))[0] == pytest.approx(368.6232, abs=1e-4)


@precisions
def test_tiny_probabilities_keep_their_relative_accuracy(dtype):
    mixture = Mixture([0.5, 0.5], [[-1], [1]], [[1], [1]], ["a", "b"])
    reach, tolerance = (350, 1e-10) if dtype == np.float64 else (40, 5e-4)
    X = np.linspace(0, reach, 999, dtype=dtype)[:, None]
    np.testing.assert_allclose(
        mixture.predict_proba(X)[:, 0], 1 / (1 + np.exp(2.0 * X[:, 0].astype(float))), tolerance
    )
    assert mixture.predict_proba(np.array([[1000]], dtype)).tolist() == [[0, 1]]


@families
@precisions
def test_a_row_far_off_in_a_constant_column_keeps_its_label_and_is_an_outlier(family, dtype):
    plain = random_mixture(9, family=family)
    stacks = {name: stack for name, stack in plain.arguments.items() if name in ("covariances", "loadings")}
    covariances = np.pad(stacks["covariances"], [(0, 0)] + [(0, 1)] * (plain.covariances.ndim - 1))
    covariances[(slice(None), *[-1] * (covariances.ndim - 1))] = 1e-12
    loadings = np.pad(stacks["loadings"], [(0, 0), (0, 0), (0, 1)]) if "loadings" in stacks else None
    means = np.column_stack([plain.means, np.full(6, 0.1)])
    mixture = plain.replace(means=means, covariances=covariances, loadings=loadings, outlier_threshold=-100)
    X = np.column_stack([plain.sample(99, 0)[0], np.full(99, 1e4)]).astype(dtype)
    X[0, 0] = np.nan
    expected = softmax(reference.log_joint(plain, X[:, :4]), axis=1)
    np.testing.assert_allclose(mixture.predict_proba(X), expected, atol=TOLERANCE[dtype])
    np.testing.assert_array_equal(mixture.predict(X), expected.argmax(axis=1))
    assert mixture.outlier(X).all()


def test_a_column_that_all_components_share_still_counts_through_its_correlations():
    mixture = Mixture([0.5, 0.5], [[0, 0], [0, 1]], [[[1, 0.9], [0.9, 1]]], ["a", "b"])
    assert mixture.predict([[-2, 0.5], [2, 0.5]]).tolist() == ["b", "a"]


@pytest.mark.parametrize("call", ["log_joint", "predict", "predict_proba", "score_samples"])
def test_infinity_is_refused_with_its_row_and_column(call):
    mixture, X = random_mixture(10, columns=2).replace(columns=["width", "height"]), np.zeros((500_000, 2))
    X[450_001] = np.nan, -np.inf
    with pytest.raises(RefusalError, match="row 450001, column 'height'"):
        getattr(mixture, call)(X)


def test_the_scorer_checks_the_width_itself():
    with pytest.raises(ValueError, match="4 columns"):
        Scorer(random_mixture(11).components, np.float64).log_joint(np.zeros((3, 5)))


@pytest.mark.parametrize("backend", ["numpy", "simd"], indirect=True)  # tracemalloc cannot see tensors
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.slow
def test_scratch_memory_stays_flat_with_rows(dtype, backend):
    mixture = random_mixture(12, components=256 if backend == "simd" else 16, classes=4, family="diag")

    def scratch(count):
        X = np.zeros((count, 4), dtype, order="F")
        tracemalloc.start()
        labels = mixture.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - labels.nbytes

    scratch(1)
    assert scratch(2_000_000) < min(1.1 * scratch(600_000), (16 if backend == "simd" else 40) * 2**20)
