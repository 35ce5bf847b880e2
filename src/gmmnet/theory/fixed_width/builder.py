"""From a function and an error to a fixed-width network."""

import math
from dataclasses import replace

import numpy as np

from gmmnet.base import limits, progress
from gmmnet.base.errors import RefusalError
from gmmnet.theory.arguments import Function, positive, values_of, whole
from gmmnet.theory.fixed_width.big import gmp
from gmmnet.theory.fixed_width.grid import Grid
from gmmnet.theory.fixed_width.network import FixedWidthNetwork
from gmmnet.theory.fixed_width.sizing import Trial, ever_finer
from gmmnet.theory.fixed_width.wiring import wire

DEFAULT_MAX_BITS = 2**25
MAX_BITS = 2**29  # gmpy2's floats end at 2^(2^30)
MAX_DIMENSIONS = 21  # past this the first layer would be wider than the theorem's

_FIRST_ORDER_DIMENSIONS = 9  # past this only second differences, which halve the products, are narrow enough
_GRID_SHARE = 0.9  # of the error. Some of the rest is for rounding entries, and some for points not sampled.
_ENTRY_SHARE = 0.02
_MAX_ENTRY_BYTES = 6
_CHECKED_POINTS = 24


def fixed_width_network(
    function: Function, dimensions: int, error: float, max_bits: int = DEFAULT_MAX_BITS
) -> FixedWidthNetwork:
    """A network within `error` of `function` on the unit cube, whose widths depend on `dimensions` alone.

    function: continuous, from (rows, dimensions) to (rows,).
    max_bits: refuse if the largest weight would need more bits than this.
    """
    gmp()  # a missing extra is refused before any work
    dimensions, error = whole(dimensions, "dimensions"), positive(error, "error")
    limits.check_limit(dimensions, MAX_DIMENSIONS, "dimensions", "The widths would pass the theorem's.")
    limits.check_limit(whole(max_bits, "max_bits"), MAX_BITS, "bits")

    trial = _coarsest_trial(function, dimensions, error, max_bits)
    tables = [trial.grid.table(function, shift) for shift in range(dimensions)]
    entry_bytes = _entry_bytes(trial.grid, max(np.abs(table).max() for table in tables), error)
    network = FixedWidthNetwork(dimensions, wire(trial.grid, tables, entry_bytes), math.nan)
    _check_bits(network.bits, max_bits, error)

    # The search ran on a float64 model of the network. What is reported comes from the network itself.
    points = trial.worst_points[:_CHECKED_POINTS]
    reached = float(np.abs(network(points) - values_of(function, points)).max())
    if reached > error:
        raise RefusalError(
            f"The network is off by {reached:.3g} where its tables foretold {trial.error:.3g}. The function "
            "must be continuous, and give the same value whenever it is given the same point."
        )
    return replace(network, sampled_error=reached)


def _coarsest_trial(function: Function, dimensions: int, error: float, max_bits: int) -> Trial:
    order, aim = 1 if dimensions <= _FIRST_ORDER_DIMENSIONS else 2, _GRID_SHARE * error
    trials = ever_finer(function, dimensions, order, aim)
    with progress.task("Sizing the tables") as advance:
        while True:
            trial = next(trials)
            magnitude = np.abs(values_of(function, trial.worst_points)).max()
            # An output weight undoes the activation's slope, which has twice the bits of a table's code.
            _check_bits(16 * _entry_bytes(trial.grid, magnitude, error) * trial.grid.entries, max_bits, error)
            if trial.error <= aim:
                return trial
            advance(1)


def _entry_bytes(grid: Grid, magnitude: float, error: float) -> int:
    """Interpolation at most doubles the entries' rounding, and blending multiplies it by 2^(d−1) at most."""
    levels = 2**grid.dimensions * float(magnitude) / (_ENTRY_SHARE * error)
    if levels > 256**_MAX_ENTRY_BYTES:
        raise RefusalError(
            f"An error of {error:.3g} is lost in the float64 rounding of values near {magnitude:.3g}. "
            "Allow a larger error."
        )
    return math.ceil(math.log(max(levels, 2), 256))


def _check_bits(bits: int, max_bits: int, error: float) -> None:
    if bits > max_bits:
        raise RefusalError(
            f"An error of {error:.3g} needs weights of more than {max_bits:,} bits, which is the budget. "
            "Allow a larger error or raise max_bits, and check that the function is continuous."
        )
