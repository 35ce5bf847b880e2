"""How each activation tests a half-space and makes a gate.

Softness may use the middle half of a band. The outer quarters are left for rounding.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gmmnet.network.activations import RELU, SIGMOID, STEP, Activation
from gmmnet.regions.gates import Circuit

ROUNDING_SHARE = 1 / 4  # of a band, on each side


@dataclass(frozen=True)
class Units:
    """For a point at `v` beyond a half-space, and gates that give 1 unless one of their units objects:

    objection = activation(sharpness · (v − onset))
    gate      = activation(gate_bias − gate_gain · Σ objections)
    """

    activation: Activation
    sharpness: float
    onset: float
    gate_gain: float
    gate_bias: float
    softness: float  # the most that an output can be off in exact arithmetic
    sensitivity: float  # a gate's error for each relative error in its sum; 0 where all is exact


def _step(band: float, _circuit: Circuit, _error: float) -> Units:
    return Units(STEP, 1, band / 2, gate_gain=1, gate_bias=0.5, softness=0, sensitivity=0)


def _relu(band: float, _circuit: Circuit, _error: float) -> Units:
    ramp = band * (1 - 2 * ROUNDING_SHARE)
    return Units(RELU, 1, band * ROUNDING_SHARE, gate_gain=1 / ramp, gate_bias=1, softness=0, sensitivity=2)


def _sigmoid(band: float, circuit: Circuit, error: float) -> Units:
    """A quarter of the error goes to the gates' tails, a quarter to the units', and half to rounding."""
    tail = error / (4 * circuit.weight)
    gain = -2 * math.log(tail)  # a gate with no objection, or a whole one, is within exp(−gain/2) of 1 or 0
    leak = tail / (circuit.fan_in * gain / 4)  # a gate's slope is at most gain/4 in each of its units
    sharpness = -math.log(leak) / (band * (1 / 2 - ROUNDING_SHARE))
    return Units(SIGMOID, sharpness, band / 2, gain, gain / 2, softness=error / 2, sensitivity=gain / 4 + 1)


UNITS: dict[str, Callable[[float, Circuit, float], Units]] = {
    "relu": _relu,
    "sigmoid": _sigmoid,
    "step": _step,
}
NETWORK_KINDS = tuple(UNITS)
