"""A circuit of gates as three sparse layers."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from gmmnet.base.factors import Dense, Diagonal, Factor, Gather, SegmentSum
from gmmnet.network.activations import IDENTITY
from gmmnet.network.layer import Layer
from gmmnet.regions.gates import Circuit
from gmmnet.regions.units import Units

BACKGROUND_SCORE = 0.5


def distance_scale(circuit: Circuit) -> float:
    """The factor on distances in the first layer. It keeps the largest finite rows from overflowing.

    Maps mark missing data with the most negative float32, and infinity minus infinity would be NaN.
    """
    return 1 / (2 * math.sqrt(circuit.normals.shape[1]))


def circuit_layers(circuit: Circuit, units: Units, centre: np.ndarray, heights: np.ndarray) -> list[Layer]:
    """In float64. Output 0 is the background, and region i scores `heights[i]` inside."""
    return [_tests(circuit, units, centre), _gates(circuit, units), _outputs(circuit, heights)]


def _tests(circuit: Circuit, units: Units, centre: np.ndarray) -> Layer:
    scale = distance_scale(circuit)
    offsets = scale * (circuit.offsets - circuit.normals @ centre)
    factors: list[Factor] = [Dense(scale * circuit.normals)]
    if units.sharpness != 1:
        factors.append(Diagonal(np.full(len(offsets), units.sharpness)))
    return Layer(tuple(factors), -units.sharpness * (offsets + units.onset), units.activation)


def _gates(circuit: Circuit, units: Units) -> Layer:
    gather, total = _sums(len(circuit.offsets), circuit.gates)
    ones = np.ones(len(circuit.gates))
    return Layer((gather, total, Diagonal(-units.gate_gain * ones)), units.gate_bias * ones, units.activation)


def _outputs(circuit: Circuit, heights: np.ndarray) -> Layer:
    # A sum cannot be empty, so the background reads one gate with a weight of zero.
    gather, total = _sums(len(circuit.gates), [[0], *(list(output) for output in circuit.outputs)])
    scaled = zip(heights, circuit.outputs, strict=True)
    weights = np.concatenate([[0.0], *(height * np.array(list(terms.values())) for height, terms in scaled)])
    return Layer(
        (gather, Diagonal(weights), total), np.r_[BACKGROUND_SCORE, np.zeros(len(heights))], IDENTITY
    )


def _sums(inputs: int, groups: Sequence[Sequence[int]]) -> tuple[Gather, SegmentSum]:
    members = np.fromiter(chain.from_iterable(groups), np.int64)
    return Gather(inputs, members), SegmentSum(np.cumsum([0, *map(len, groups)]))
