"""Labels are float64's, though most come from float32 scores. Exact networks share those kernels."""

import numpy as np
import pytest
from scipy.stats import ortho_group

import gmmnet
import reference
from gmmnet import Mixture, RefusalError
from gmmnet.scoring.screen import Screen
from gmmnet.scoring.simd.compiling import Kernel
from gmmnet.scoring.simd.elementary import exp, log
from gmmnet.scoring.simd.vectors import load_tile, pointer, store, tile_lanes
from gmmnet.scoring.squares import Squares
from samples import mixed_mixture, random_mixture

families = pytest.mark.parametrize("family", ["full", "diag", "tied"])
precisions = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@pytest.fixture(autouse=True)
def on_the_kernels(monkeypatch):
    monkeypatch.setenv("GMMNET_BACKEND", "simd")


def conditioned_mixture(rng, family, condition):
    """Its components are alike enough to overlap, however thin they are."""
    width, count = int(rng.choice([2, 3, 7, 16, 41])), int(rng.choice([3, 8, 70]))
    deviations, units = np.geomspace(1, condition**-0.5, width), 10 ** rng.uniform(-3, 3, width)
    root = units[:, None] * (np.eye(width) if family == "diag" else ortho_group.rvs(width, random_state=rng))
    root *= deviations
    means = rng.normal(size=(count, width)) @ root.T * 2 / width**0.5 + units * rng.choice([0, 30, 1e5])
    roots = root * rng.uniform(0.8, 1.25, (1 if family == "tied" else count, 1, width))
    covariances = (roots**2).sum(axis=2) if family == "diag" else roots @ roots.mT
    return Mixture(rng.dirichlet(np.full(count, 4.0)), means, covariances, np.arange(count) % 3)


def near_boundaries(mixture, rng, pairs=60):
    """Rows on either side of a boundary, from half of a segment away down to the last bit."""
    X = mixture.sample(2 * pairs, rng)[0]
    near, far, steps = X[:pairs], X[pairs:], []
    own = mixture.log_joint(near).argmax(axis=1)
    for _ in range(54):
        steps.append(middle := near + (far - near) / 2)
        stays = (mixture.log_joint(middle).argmax(axis=1) == own)[:, None]
        near, far = np.where(stays, middle, near), np.where(stays, far, middle)
    return np.concatenate(steps)


def screened(mixture, X):
    """In short runs, so that it never gives up."""
    screen = Screen(lambda: Squares.for_labels(mixture.components))
    if not screen.applies(len(X), X.dtype, mixture.components, len(X)):
        return np.full(len(X), -1)
    return np.concatenate([screen.labels(X[start : start + 250], 1) for start in range(0, len(X), 250)])


@families
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 9))])
def test_no_label_differs_from_float64_s_on_the_boundaries(family, seed):
    rng, fooled = np.random.default_rng(seed), 0
    for condition in (1, 1e2, 1e4, 1e6, 1e8, 1e10, 1e12):
        mixture = conditioned_mixture(rng, family, condition)
        rows = near_boundaries(mixture, rng)
        for X in (rows, rows.astype(np.float32)):
            expected, settled = mixture.log_joint(X.astype(np.float64)).argmax(axis=1), screened(mixture, X)
            np.testing.assert_array_equal(mixture.predict(X), expected)
            np.testing.assert_array_equal(settled[settled >= 0], expected[settled >= 0])
            some = np.flatnonzero(settled >= 0)[::9]
            np.testing.assert_array_equal(settled[some], reference.log_joint(mixture, X[some]).argmax(axis=1))
            fooled += (mixture.log_joint(X.astype(np.float32)).argmax(axis=1) != expected).sum()
        assert condition > 100 or (screened(mixture, rows)[:60] >= 0).mean() > 0.8
    assert fooled > 100  # float32 alone would have failed


@families
@precisions
def test_float32_settles_nearly_all_ordinary_rows_in_any_layout(family, dtype):
    for width in (1, 3, 4, 5, 70):
        mixture = random_mixture(width, columns=width, family=family, offset=1e4)
        X = mixture.sample(333, 0)[0].astype(dtype)
        expected = reference.log_joint(mixture, X).argmax(axis=1)
        for rows in (X, np.asfortranarray(X)):
            settled = screened(mixture, rows)
            assert ((settled == expected) | (settled < 0)).all()
            assert (settled >= 0).mean() > 0.97


@precisions
def test_blank_enormous_and_infinite_cells_are_left_to_float64(dtype):
    mixture = random_mixture(1)
    X = mixture.sample(100, 0)[0].astype(dtype)
    X[3, 1], X[40], X[41], X[70, 2] = np.nan, 1e25 * X[40], -1e36 * X[41], 1e7
    assert (screened(mixture, X)[[3, 40, 41, 70]] == -1).all()
    np.testing.assert_array_equal(mixture.predict(X), reference.log_joint(mixture, X).argmax(axis=1))
    X[77, 3] = np.inf
    with pytest.raises(RefusalError, match="row 77, column 3"):
        mixture.predict(X)


def test_levels_and_warps_are_screened_too():
    mixture = mixed_mixture(0, marked=1)
    X = mixture.sample(500, 0)[0]
    np.testing.assert_array_equal(mixture.predict(X), reference.log_joint(mixture, X).argmax(axis=1))
    assert (screened(mixture, mixture.header.columns.model_rows(X)[0]) >= 0).mean() > 0.4


@families
@precisions
def test_an_exact_network_keeps_its_certificate_on_the_kernel(family, dtype, monkeypatch):
    mixture = random_mixture(2, columns=9, components=70, classes=2, family=family, offset=50)
    network, rng = gmmnet.compile(mixture, dtype=dtype), np.random.default_rng(0)
    X = near_boundaries(mixture, rng, 20)
    X = np.concatenate([X, 50 + (X[:200] - 50) * rng.uniform(1, 9, (200, 1))])
    truth, found, promise = reference.log_joint(mixture, X), network.log_joint(X), network.certificate
    assert network._exact._kernels
    assert found.dtype == dtype
    is_above = truth >= promise.log_threshold
    assert 0 < is_above.mean() < 1
    assert np.abs(np.expm1(found - truth)[is_above]).max() <= promise.delta
    assert found[~is_above].max() <= promise.log_threshold + np.log1p(promise.delta)
    labels, certified = network.predict(X), network.certified(X)
    np.testing.assert_array_equal(labels[certified], truth.argmax(axis=1)[certified])
    if dtype == np.float32:  # whose near ties are far apart in float64
        monkeypatch.setenv("GMMNET_BACKEND", "numpy")
        np.testing.assert_array_equal(gmmnet.compile(mixture, dtype=dtype).predict(X), labels)


@precisions
def test_rows_that_a_network_cannot_score_fare_alike_on_the_kernel(dtype):
    network = gmmnet.compile(random_mixture(3), dtype=dtype)
    X = np.ones((40, 4))
    X[1, 0], X[2, 1], X[3], X[4, 2] = np.nan, np.inf, np.finfo(dtype).max / 8, 1e300
    assert (network.log_joint(X)[1:5] == -np.inf).all()
    assert network.predict(X)[1:5].tolist() == [0] * 4
    assert network.certified(X)[:6].tolist() == [True, False, False, False, False, True]


def test_a_built_kernel_changes_no_digit_of_a_small_call_to_a_network(monkeypatch):
    mixture = random_mixture(4, columns=16)
    network, X = gmmnet.compile(mixture), mixture.sample(999, 0)[0]
    on_kernel = network.log_joint(X)
    monkeypatch.setenv("GMMNET_BACKEND", "numpy")
    expected = network.log_joint(X)
    monkeypatch.setenv("GMMNET_BACKEND", "auto")
    np.testing.assert_array_equal(network.log_joint(X), expected)
    assert (on_kernel != expected).any()


@Kernel
def _exp_and_log(cells, ratios):
    for start in range(0, cells.size, tile_lanes(pointer(ratios))):
        store(pointer(cells) + start, exp(load_tile(pointer(cells) + start)))
        store(pointer(ratios) + start, log(load_tile(pointer(ratios) + start)))


@pytest.mark.slow
@precisions
def test_the_kernels_exponential_and_logarithm_are_as_accurate_as_the_bounds_assume(dtype):
    unit, gaps = np.finfo(dtype).eps / 2, np.linspace(-80, 0, 2**18, dtype=dtype)
    sums = np.geomspace(1, 1e5, 2**18).astype(dtype)
    powers, logs = gaps.copy(), sums.copy()
    _exp_and_log(powers, logs)
    assert (np.abs(powers / np.exp(gaps.astype(np.longdouble)) - 1) <= unit * (12 - gaps)).all()
    np.testing.assert_allclose(logs, np.log(sums.astype(np.longdouble)), rtol=12 * unit, atol=0)
