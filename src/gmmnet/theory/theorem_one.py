"""Theorem 1's network for an activation of the caller's own."""

from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.compiler.driver import Request
from gmmnet.compiler.pairs import Bend
from gmmnet.compiler.staircase import Staircase
from gmmnet.network import Network
from gmmnet.network.activations import Activation
from gmmnet.theory.assumptions import ActivationLike, as_activation, check_assumptions

_CURVATURE_ERROR = 1e-6  # allowed for in a second derivative that was found by differences
_SLOPE_STEP = 1e-4
_SMALLEST_LEVEL = 1e-3


def staircase_network(
    mixture: Any, activation: ActivationLike = "sigmoid", delta: float = 0.1, q: float = 0.01
) -> Network:
    """The paper's two-hidden-layer network in float64, for any activation that meets Assumptions 1-3.

    The constants come from `check_assumptions`, which samples, so the certificate holds only as far as
    they do and its rounding is "estimated". A network with a caller's own function cannot be saved or
    exported.
    """
    request = Request.of(mixture, delta, q, np.float64)
    found = check_assumptions(activation)
    function = as_activation(activation)
    if found.failures:
        raise RefusalError(
            f"Theorem 1 does not cover the activation {function.name}, which fails "
            f"{' and '.join(found.failures)}. Give a smooth step from 0 to 1, such as the logistic function."
        )
    bend = _bend(function, found.tau, found.second_derivative)
    staircase = Staircase(bend, found.radius, found.third_derivative, found.eta, _CURVATURE_ERROR)
    return request.build("staircase", staircase.plans)


def _bend(activation: Activation, point: float, curvature: float) -> Bend:
    before, value, after = activation.apply(point + _SLOPE_STEP * np.array([-1.0, 0.0, 1.0]))
    level = max(abs(value), _SMALLEST_LEVEL)
    slope = abs(after - before) / (2 * _SLOPE_STEP)
    return Bend(activation, point, curvature, lift=level - value, steepness=slope / level)
