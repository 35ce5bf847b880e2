"""The E-step, on every backend, against the reference."""

import pickle
from functools import partial

import numpy as np
import pytest

from gmmnet import Mixture, RefusalError
from gmmnet.scoring import e_step as gmmnet_e_step
from gmmnet.scoring.simd.vectors import TILE_BYTES
from reference_moments import e_step, in_family
from samples import random_mixture

families = pytest.mark.parametrize("family", ["full", "diag", "tied", "spherical"])
precisions = pytest.mark.parametrize("dtype", [np.float64, np.float32])


expectation = gmmnet_e_step.expectation


@pytest.fixture(autouse=True)
def on_the_backend(backend, monkeypatch):
    run = partial(gmmnet_e_step.expectation, compiled=backend == "simd")
    convert = pytest.importorskip("torch").tensor if backend == "torch" else np.asarray
    monkeypatch.setitem(
        globals(), "expectation", lambda model, X, *rest, **named: run(model, convert(X), *rest, **named)
    )


def assert_moments_match(mixture, X, classes=None, weights=None, moments=None):
    """Errors are measured against the total weight, in units of each column's spread."""
    moments = moments or expectation(mixture.components, X, classes, weights)
    mass, first, second, log_likelihood = e_step(mixture, X, classes, weights)
    spread = np.sqrt(np.diagonal(second.sum(axis=0)) / mass.sum())
    squares = spread**2 if mixture.covariances.ndim == 2 else np.outer(spread, spread)
    tolerance = 1e-12 if X.dtype == np.float64 else 1e-5
    close = {"rtol": 0, "atol": tolerance * mass.sum(), "strict": True}
    np.testing.assert_allclose(moments.mass, mass, **close)
    np.testing.assert_allclose(moments.first / spread, first / spread, **close)
    np.testing.assert_allclose(moments.second / squares, in_family(second, mixture) / squares, **close)
    assert moments.log_likelihood == pytest.approx(log_likelihood, rel=tolerance, abs=close["atol"])


def labelled_rows(mixture, count, dtype=np.float64, blank=0.0):
    """Rows, their classes in no order with a third unlabelled, and weights of which some are 0."""
    rng, (X, labels) = np.random.default_rng(0), mixture.sample(count, 0)
    X[rng.random(X.shape) < blank] = np.nan
    weights = rng.uniform(0.5, 3, count) * (np.arange(count) % 7 != 6)
    return X.astype(dtype), np.where(rng.random(count) < 1 / 3, -1, labels), weights


@families
@precisions
def test_every_row_count_around_a_strip_a_tile_and_a_block(family, dtype):
    mixture = random_mixture(0, columns=3, components=2, classes=1, family=family)
    lanes = TILE_BYTES // np.dtype(dtype).itemsize
    edges = {1, lanes // 2, lanes, 2 * lanes, 768 // np.dtype(dtype).itemsize, 2048}
    X = mixture.sample(2050, 0)[0].astype(dtype)
    for count in {edge + step for edge in edges for step in (-1, 0, 1)} - {0}:
        assert_moments_match(mixture, X[:count])


@families
@precisions
def test_every_width_around_a_group_of_columns(family, dtype):
    for width in [*range(1, 10), 33, 70]:
        mixture = random_mixture(width, columns=width, components=4, classes=2, family=family)
        assert_moments_match(mixture, *labelled_rows(mixture, 900, dtype))


@families
@precisions
@pytest.mark.parametrize(("gap", "offset"), [(3, 1e4 + 1 / 3), (15, 0), (1e4, 0)])
def test_offsets_and_components_that_share_few_rows(family, dtype, gap, offset):
    mixture = random_mixture(1, columns=6, components=40, family=family, gap=gap, offset=offset)
    assert_moments_match(mixture, mixture.sample(700, 0)[0].astype(dtype))


@families
@precisions
@pytest.mark.parametrize(("width", "blank"), [(1, 0.3), (4, 0.5), (9, 0.1)])
def test_missing_cells_contribute_their_conditional_moments(family, dtype, width, blank):
    mixture = random_mixture(2, columns=width, family=family, offset=100 / 3)
    assert_moments_match(mixture, *labelled_rows(mixture, 150, dtype, blank))


@families
def test_patterns_that_many_rows_share(family):
    mixture = random_mixture(3, columns=12, family=family)
    X, classes, weights = labelled_rows(mixture, 6000)
    X[::2, [0, 3, 4, 7, 11]], X[1:40:2, 5], X[41] = np.nan, np.nan, np.nan
    assert_moments_match(mixture, X, classes, weights)


@families
@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_pieces_add_up_to_the_same_bits_on_any_number_of_threads(family, is_sorted, monkeypatch):
    monkeypatch.setattr("gmmnet.scoring.simd.pieces._PIECE_OPERATIONS", 1)
    mixture = random_mixture(4, family=family)
    table = labelled_rows(mixture, 15_000, blank=0.1)
    table = [part[np.argsort(table[1])] for part in table] if is_sorted else table
    serial, threaded = (expectation(mixture.components, *table, n_jobs=jobs) for jobs in (1, 3))
    assert_moments_match(mixture, *table, moments=serial)
    for name, value in vars(serial).items():
        np.testing.assert_array_equal(getattr(threaded, name), value)


@pytest.mark.parametrize(("scale", "weight"), [(1e-25, 1), (1e25, 1), (1e11, 1e60), (1e-11, 1e-60)])
def test_float32_rows_whose_products_are_past_its_range(scale, weight):
    plain = random_mixture(5)
    mixture = plain.replace(means=plain.means * scale, covariances=plain.covariances * scale**2)
    X, classes, weights = labelled_rows(mixture, 200, np.float32)
    assert_moments_match(mixture, X, classes, weights * weight)


def test_moments_of_batches_add_up_and_pickle():
    mixture = random_mixture(6)
    X = np.asfortranarray(mixture.sample(100, 0)[0])
    parts = [
        pickle.loads(pickle.dumps(expectation(mixture.components, part))) for part in (X[:30], X[:0], X[30:])
    ]
    assert_moments_match(mixture, X, moments=parts[0] + parts[1] + parts[2])


def test_a_row_whose_density_overflows_goes_to_no_component():
    components, X = Mixture([1], [[0]], [[1]]).components, np.array([[2], [1e200]])
    moments = expectation(components, X)
    assert (moments.mass, moments.first, moments.second, moments.log_likelihood) == (1, 2, 4, -np.inf)
    assert np.isfinite(expectation(components, X, weights=[1, 0]).log_likelihood)


def test_infinity_is_refused_with_its_place_in_the_unsorted_rows():
    mixture = random_mixture(7)
    X, classes, _ = labelled_rows(mixture, 50)
    X[31, 2] = np.inf
    with pytest.raises(RefusalError, match="row 31, column 2"):
        expectation(mixture.components, X, classes)


@pytest.mark.parametrize(
    "arguments",
    [
        (np.zeros((2, 5)),),
        (np.zeros((2, 4)), [0]),
        (np.zeros((2, 4)), [0, 3]),
        (np.zeros((2, 4)), [0, -2]),
        (np.zeros((2, 4)), [0.0, 1.0]),
        (np.zeros((2, 4)), None, [1, 1, 1]),
    ],
)
def test_arguments_that_would_index_out_of_bounds_never_reach_the_kernel(arguments):
    with pytest.raises(ValueError, match="Expected"):
        expectation(random_mixture(8).components, *arguments)
