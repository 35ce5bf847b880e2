"""The rank bound and each step of its proof, against tensors that are written out in full."""

import math
from itertools import product

import numpy as np
import pytest
from scipy.special import eval_hermitenorm, roots_hermitenorm

from gmmnet import theory


def bump_matrix(bump, order):
    """Its Hermite tensor of degree 2 · order, by quadrature, with half of the indices for the row."""
    nodes, weights = roots_hermitenorm(80)
    factor = bump.alpha**0.25 * np.exp(-bump.ratio * nodes**2 / 2) * weights / weights.sum()
    moments = np.array([factor @ eval_hermitenorm(degree, nodes) for degree in range(2 * order + 1)])
    indices = np.array(list(product(range(bump.dimensions), repeat=order)))
    counts = (indices[:, :, None] == np.arange(bump.dimensions)).sum(axis=1)
    return moments[counts[:, None] + counts].prod(axis=2) / math.sqrt(math.factorial(2 * order))


@pytest.mark.parametrize(("dimensions", "orders"), [(2, 6), (3, 5), (4, 4)])
def test_the_bound_is_what_the_best_matrices_of_that_rank_miss(dimensions, orders):
    bump = theory.Bump(dimensions, target_variance=8)  # so wide that higher degrees hold next to nothing
    spectra = [np.linalg.svdvals(bump_matrix(bump, order)) ** 2 for order in range(1, orders + 1)]
    for units in range(7):
        missed = sum(spectrum[units:].sum() for spectrum in spectra)
        assert theory.rank_error_bound(bump, units) == pytest.approx(missed, abs=3e-9)


@pytest.mark.parametrize(("n", "j"), [(3, 2), (3, 5), (4, 4), (6, 3)])
def test_the_shares_and_eigenvalues_are_those_of_the_proof(n, j):
    found = np.linalg.svdvals(bump_matrix(theory.Bump(n), j))
    share = 0.75 ** (n / 2) * math.gamma(j + n / 2) / math.gamma(n / 2) / math.factorial(j) * 0.25**j
    assert (found**2).sum() == pytest.approx(share)
    values = [1 / (math.factorial(i) * math.gamma(n / 2 + j - i)) for i in range(j // 2 + 1)]
    copies = [math.comb(n + h - 1, h) - (h > 1 and math.comb(n + h - 3, h - 2)) for h in range(j, -1, -2)]
    stated = np.repeat(values, copies)[::-1]
    np.testing.assert_allclose(found[: len(stated)] / found.sum(), stated / stated.sum())
    assert found[0] ** 2 / share <= ((n + j + 1) / (2 * n)) ** (j // 2)


@pytest.mark.parametrize("bump", [theory.Bump(1), theory.Bump(8), theory.Bump(64), theory.Bump(5, 3, 0.2)])
def test_the_deep_network_gives_the_bump_itself(bump):
    network = theory.deep_network(bump)
    rows = np.random.default_rng(0).normal(size=(50, bump.dimensions)) * bump.target_variance**0.5 * 0.7
    assert network.hidden_units == (2 * bump.dimensions, 1)
    np.testing.assert_allclose(network.scores(rows)[:, 0], bump(rows), rtol=0.05)
    assert theory.sampled_error(bump, network.scores, 2000) < 0.001
