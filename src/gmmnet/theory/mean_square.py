"""The mean squared error of an approximation to a bump.

Plain Monte Carlo will not do. In many dimensions the bump's energy lies where inputs almost never fall, so
ten thousand samples usually pass the zero function at n = 64.
"""

import math
from typing import Any

import numpy as np

from gmmnet.base import fields, limits
from gmmnet.base.errors import RefusalError
from gmmnet.network import Network
from gmmnet.network.layer import CHUNK_VALUES
from gmmnet.theory.arguments import Function, values_of, whole
from gmmnet.theory.moments import RIDGES
from gmmnet.theory.target import Bump, require_bump

MAX_EXACT_UNITS = 2**17  # the work grows with the square of this


def exact_error(bump: Bump, network: Network) -> float:
    """E (f − μ)² in closed form, for one hidden layer of cosine or ReLU units and one output."""
    require_bump(bump)
    weights, biases, outputs, constant = shallow_parts(network)
    activation = network.layers[0].activation.name
    if activation not in RIDGES:
        raise RefusalError(f"There is no closed form for {activation} units. Use sampled_error.")
    if weights.shape[1] != bump.dimensions:
        raise RefusalError(f"The network has {weights.shape[1]} inputs, but the bump has {bump.dimensions}.")
    limits.check_limit(len(biases), MAX_EXACT_UNITS, "units", "Use sampled_error.")
    ridges = RIDGES[activation](bump, weights, biases)
    correlation = outputs @ ridges.correlations + constant * bump.mean
    mean_square = ridges.mean_squares(outputs)[-1] + constant * (2 * outputs @ ridges.means + constant)
    return max(0.0, float(1 - 2 * correlation + mean_square))


def sampled_error(bump: Bump, function: Function, samples: int = 10_000, random_state: Any = 0) -> float:
    """An unbiased estimate of E (f − μ)² for any `function` from (rows, n) to (rows,).

    The function must be on the bump's own scale, as the `scores` of this package's networks are.
    Half the samples are drawn as inputs are, and half from where μ² times their density lies.
    """
    require_bump(bump)
    generator = fields.generator(random_state)
    pairs = math.ceil(whole(samples, "samples") / 2)
    deviations = np.sqrt(bump.input_variance / np.array([1, bump.alpha]))
    step = max(1, CHUNK_VALUES // bump.dimensions)
    total = 0.0
    for start in range(0, pairs, step):
        draws = generator.normal(size=(min(step, pairs - start), 2, bump.dimensions)) * deviations[:, None]
        rows = draws.reshape(-1, bump.dimensions)
        target = bump(rows)
        total += float(((values_of(function, rows) - target) ** 2 / (1 + target**2)).sum())
    return total / pairs


def shallow_parts(network: Network) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """(W, b, a, a₀) in float64, such that the network is a @ activation(W @ x + b) + a₀."""
    if not isinstance(network, Network) or len(network.hidden_units) != 1 or len(network.classes) != 1:
        raise RefusalError(f"This needs a Network with one hidden layer and one output, not {network!r}.")
    hidden, last = network.dense_layers()
    weights, biases, outputs, constant = (part.astype(np.float64) for part in (*hidden[:2], *last[:2]))
    return weights, biases - weights @ network.centre, outputs[0], float(constant[0])
