"""The network with two hidden layers that approximates a bump."""

import math

import numpy as np

from gmmnet.base.factors import Diagonal
from gmmnet.compiler import compile
from gmmnet.mixture import Mixture
from gmmnet.network import Network
from gmmnet.network.layer import Layer
from gmmnet.theory.target import Bump, require_bump


def deep_network(bump: Bump, delta: float = 0.05) -> Network:
    """2n + 1 sigmoids whose `scores` are within a factor 1 ± delta of the bump, except far out in its tail.

    A bump is a multiple of a Gaussian density, so this is `compile(gaussian, "sigmoid")` with its output
    rescaled.
    """
    require_bump(bump)
    origin = np.zeros((1, bump.dimensions))
    compiled = compile(
        Mixture([1.0], origin, origin + bump.target_variance), "sigmoid", delta, dtype="float64"
    )
    log_density_peak = -bump.dimensions / 2 * math.log(2 * math.pi * bump.target_variance)
    factor = math.exp(compiled.log_scale + math.log(bump.height) - log_density_peak)
    *hidden, last = compiled.layers
    rescaled = Layer((*last.factors, Diagonal(np.array([factor]))), factor * last.bias, last.activation)
    return Network(
        kind="sigmoid", centre=compiled.centre, layers=[*hidden, rescaled], output="raw", classes=["value"]
    )
