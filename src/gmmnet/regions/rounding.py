"""The rounding rule: what margin and error a precision can carry.

The bounds hold for any order of summation, with or without fused multiply-adds, for the layers as they are
and multiplied out. They assume that an activation is computed to within a few units in the last place.
"""

import math

import numpy as np

from gmmnet.regions.gates import Circuit
from gmmnet.regions.units import ROUNDING_SHARE, Units

_EXTRA_STEPS = 8  # roundings besides those of a sum: weights, bias, centring, scaling and the activation
_GEOMETRY_STEPS = 32  # roundings in float64 on the way from a shape's coordinates to its half-spaces


def smallest_margin(bounds: np.ndarray, bluntness: float, dtype: np.dtype) -> float:
    """The least margin whose bands have room for rounding, for shapes within `bounds` (2, d).

    At distance t from the shapes, rounding moves a half-space by at most fixed + growth · t, and the room
    for it is proportional to t. So what holds at the margin holds at every greater distance.
    """
    limits, dimensions = np.finfo(dtype), bounds.shape[1]
    if np.abs(bounds).max() > math.sqrt(limits.max):
        return math.inf
    centre = centre_of(bounds, dtype).astype(np.float64)
    offset, radius = math.hypot(*centre), math.hypot(*np.abs(bounds - centre).max(axis=0))
    geometry = (dimensions + _GEOMETRY_STEPS) * _roundoff(np.dtype(np.float64))
    growth = (dimensions + _EXTRA_STEPS) * _roundoff(dtype) + geometry
    # An exported network takes rows in its own precision, so they are rounded before they are centred.
    fixed = (_roundoff(dtype) + geometry) * offset + growth * 2 * radius + math.sqrt(limits.tiny)
    room = ROUNDING_SHARE * bluntness - growth
    return fixed / room if room > 0 else math.inf


def output_error(circuit: Circuit, units: Units, dtype: np.dtype) -> float:
    """The most that an output can differ from its indicator outside the margin."""
    if not units.sensitivity:
        return 0.0  # the outputs are sums of a few whole numbers
    each_gate = units.sensitivity * (circuit.fan_in + _EXTRA_STEPS)
    # Gates lie between 0 and 1, so no partial sum passes the total of the coefficients of one sign.
    one_sign = max(
        (sum(map(abs, terms.values())) + abs(sum(terms.values()))) / 2 for terms in circuit.outputs
    )
    return units.softness + _roundoff(dtype) * circuit.weight * (each_gate + one_sign + 2)


def centre_of(bounds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return bounds.mean(axis=0).astype(dtype)


def _roundoff(dtype: np.dtype) -> float:
    """The relative error of one operation, with 2% more to cover the products of such errors."""
    return 0.51 * float(np.finfo(dtype).eps)
