"""What a warp's knots may tell of the rows that it was learnt from."""

import numpy as np
import pytest

from gmmnet.fitting.prepare.shapes import Shape


def knots_of(cells, pieces=16):
    return Shape.of(cells, np.ones(len(cells))).warp(pieces).knots


@pytest.mark.parametrize("pieces", [4, 16])
@pytest.mark.parametrize("farthest", [30, 3000])
@pytest.mark.parametrize("side", [-1, 1])
def test_the_knots_do_not_give_away_the_farthest_cell(side, farthest, pieces):
    others = np.random.default_rng(0).lognormal(size=300)
    guesses = farthest * np.linspace(1, 1.05, 21)
    warps = {knots_of(side * np.append(others, guess), pieces).tobytes() for guess in guesses}
    assert len(warps) <= 2  # the guesses may straddle one step


def test_the_rounded_ends_do_not_depend_on_the_units():
    cells = np.random.default_rng(1).lognormal(size=300)
    np.testing.assert_allclose((knots_of(7.3 * cells + 2) - 2) / 7.3, knots_of(cells), rtol=1e-5, atol=1e-5)
