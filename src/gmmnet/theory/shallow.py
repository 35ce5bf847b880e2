"""Networks with one hidden layer of random units that approximate a bump."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from gmmnet.base import fields, limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.factors import Dense
from gmmnet.network import Network
from gmmnet.network.activations import IDENTITY, Activation
from gmmnet.network.layer import Layer
from gmmnet.theory.arguments import positive, whole
from gmmnet.theory.moments import Cosines, Rectifiers, Ridges
from gmmnet.theory.target import Bump, require_bump

MAX_FITTED_UNITS = 16_384  # optimal weights factorise a square matrix of this side

_JITTER = 1e-10  # on K's diagonal, relative to a unit's mean square: random units can be nearly dependent
_FIRST_WIDTH = 64


def cosine_network(
    bump: Bump, units: int, weights: str = "plain", frequency_scale: float = 1.0, random_state: Any = 0
) -> Network:
    """Theorem 3's network: Σ aᵢ cos(ωᵢ·x), with each ωᵢ drawn from N(0, I · frequency_scale² / s_f).

    "plain" weights are the theorem's, all equal, and suit only a frequency_scale of 1. "optimal" weights
    minimise the mean squared error.
    """
    require_bump(bump)
    if weights not in ("plain", "optimal"):
        raise RefusalError(f"weights must be 'plain' or 'optimal', not {weights!r}.")
    ridges = random_cosines(bump, units, random_state, frequency_scale)
    outputs = np.full(units, bump.height / units) if weights == "plain" else _LeastSquares.of(ridges).weights
    return shallow_network("cosine", ridges.weights, ridges.biases, ridges.activation, outputs)


def relu_network(bump: Bump, units: int, random_state: Any = 0) -> Network:
    """ReLUs in random directions with biases from N(0, s_x), and the optimal output weights and bias."""
    require_bump(bump)
    ridges = random_rectifiers(bump, units, random_state)
    outputs = _LeastSquares.of(ridges, free_bias=True).weights
    constant = bump.mean - outputs @ ridges.means
    return shallow_network(
        "shallow relu", ridges.weights, ridges.biases, ridges.activation, outputs, constant
    )


def expected_cosine_error(bump: Bump, units: int) -> float:
    """The mean squared error of the plain `cosine_network`, averaged over its random frequencies."""
    require_bump(bump)
    unit_mean_square = (1 + (1 + 4 * bump.ratio) ** (-bump.dimensions / 2)) / 2
    return (bump.height**2 * unit_mean_square - 1) / whole(units, "units")


def shallow_network(
    kind: str,
    weights: np.ndarray,
    biases: np.ndarray,
    unit: Activation,
    outputs: np.ndarray,
    constant: float = 0,
) -> Network:
    hidden = Layer((Dense(weights),), biases, unit)
    last = Layer((Dense(outputs[None]),), np.array([constant], np.float64), IDENTITY)
    centre = np.zeros(weights.shape[1])
    return Network(kind=kind, centre=centre, layers=[hidden, last], output="raw", classes=["value"])


def random_cosines(bump: Bump, units: int, random_state: Any, frequency_scale: float = 1.0) -> Ridges:
    deviation = positive(frequency_scale, "frequency_scale") / math.sqrt(bump.target_variance)
    return Cosines(bump, deviation * _draws(units, bump.dimensions, random_state), np.zeros(units))


def random_rectifiers(bump: Bump, units: int, random_state: Any) -> Ridges:
    draws = _draws(units, bump.dimensions + 1, random_state)
    directions = draws[:, 1:] / np.linalg.norm(draws[:, 1:], axis=1, keepdims=True)
    return Rectifiers(bump, directions, draws[:, 0] * math.sqrt(bump.input_variance))


def plain_errors(ridges: Ridges) -> np.ndarray:
    """(units,): the error of the first unit, the first two, and so on, with Theorem 3's equal weights."""
    ones = np.ones(len(ridges.biases))
    weight = ridges.bump.height / np.cumsum(ones)
    return 1 - 2 * weight * np.cumsum(ridges.correlations) + weight**2 * ridges.mean_squares(ones)


def optimal_errors(ridges: Ridges, free_bias: bool = False) -> np.ndarray:
    """(units,): the error of the first unit, the first two, and so on, each time with the best weights."""
    constant_part = ridges.bump.mean**2 if free_bias else 0
    return 1 - constant_part - np.cumsum(_LeastSquares.of(ridges, free_bias).projections ** 2)


def first_width(errors_up_to: Callable[[int], np.ndarray], error: float) -> int:
    """The fewest units that reach `error`, given the errors of all the widths up to any count."""
    count = _FIRST_WIDTH
    while not (reached := errors_up_to(count) <= error).any():
        count += count // 2
    return int(reached.argmax()) + 1


@dataclass(frozen=True, eq=False)
class _LeastSquares:
    factor: np.ndarray  # (units, units) L, where K = LLᵀ
    projections: np.ndarray  # (units,) L⁻¹r: the bump along each unit's part that the earlier ones lack

    @staticmethod
    def of(ridges: Ridges, free_bias: bool = False) -> "_LeastSquares":
        count = len(ridges.biases)
        limits.check_limit(count, MAX_FITTED_UNITS, "units with optimal weights", "Use fewer, or plain ones.")
        means = ridges.means if free_bias else np.zeros(count)  # a free bias amounts to centring every unit
        products = np.zeros((count, count))
        for rows, block in ridges.lower_products():
            products[rows, : rows.stop] = block - np.outer(means[rows], means[: rows.stop])
        products[np.diag_indices(count)] += _JITTER * (products.diagonal() + means**2).max()
        factor = cholesky(products.T, overwrite_a=True, check_finite=False).T
        targets = ridges.correlations - ridges.bump.mean * means
        return _LeastSquares(factor, solve_triangular(factor, targets, lower=True, check_finite=False))

    @property
    def weights(self) -> np.ndarray:
        return solve_triangular(self.factor.T, self.projections, check_finite=False)


def _draws(units: int, width: int, random_state: Any) -> np.ndarray:
    """(units, width). With one seed, a wider network starts with the units of a narrower one."""
    size = 8 * whole(units, "units") * (width + 2)
    limits.check_limit(size, limits.MAX_NETWORK_BYTES, "bytes of network weights", "Use fewer units.")
    return fields.generator(random_state).normal(size=(units, width))
