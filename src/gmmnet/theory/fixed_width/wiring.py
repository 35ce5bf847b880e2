"""The network's three affine maps.

The first layer recovers the coordinates, each staggered grid's cell numbers, and the sines that make up the
blending weights. The second layer looks each table up at addresses that differ by a tiny step times the
table's weight. The output takes their difference, which is the weight times the table's value.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from types import MappingProxyType

import numpy as np

from gmmnet.theory.fixed_width import codes
from gmmnet.theory.fixed_width.activation import RIPPLE, flatness, scaled_value
from gmmnet.theory.fixed_width.big import WORKING_BITS, Affine, Big, exactly, gmp, precision
from gmmnet.theory.fixed_width.grid import Grid

# The errors that these two cause are far below the rounding of a float64 function.
_WALL_BITS = 80  # a cell number is wrong only within 2^−this of a wall
_STEP_BITS = 100  # the step of a difference is 2^−this

Layers = tuple[tuple[Affine, ...], tuple[Affine, ...], tuple[Affine, ...]]


def wire(grid: Grid, tables: Sequence[np.ndarray], entry_bytes: int) -> Layers:
    scale = (max(np.abs(table).max() for table in tables) or 1.0) / codes.largest_entry(entry_bytes)
    second: list[Affine] = []
    outputs: list[Big] = []
    with precision(WORKING_BITS):
        first = _FirstLayer(grid)
        gain = gmp().mpfr(scale) * 4 * RIPPLE * 2 ** (grid.dimensions - 1) / grid.dimensions
        for shift, table in enumerate(tables):
            code = codes.table_code(table / scale, entry_bytes, grid.order)
            address = first.address(shift)
            steps = [first.product(waves) for waves in _weight_factors(grid, shift)]
            weight = gmp().mul_2exp(gain, flatness(code) + grid.order * _STEP_BITS)
            for taken in product((0, 1), repeat=grid.order):
                moves = [
                    (Fraction(each, 2**_STEP_BITS), step) for each, step in zip(taken, steps, strict=True)
                ]
                second.append(_lookup(code, Affine.combine([(1, address), *moves])))
                outputs.append(weight * (-1) ** (grid.order - sum(taken)))
        if grid.order == 1:  # a first difference also sees the line under the ripple; σ(0) = ½ removes that
            second.append(Affine.of({}, 0))
            outputs.append(gmp().mpfr(scale) * -2 * RIPPLE)
        return tuple(first.units), tuple(second), (Affine.of(dict(enumerate(outputs)), 0),)


@dataclass(frozen=True)
class _Wave:
    """cos(π · (cells · direction·x + phase))"""

    direction: tuple[int, ...]
    phase: Fraction


def _weight_factors(grid: Grid, shift: int) -> list[list[_Wave]]:
    """A table's blending weight is 2^(d−1)/d times the product of d waves, here dealt into `order` groups.

    That is Re Π (1 − exp(2πi · position)) / d over the coordinates after the first. It is zero on the table's
    walls, and the d weights add up to 1.
    """
    count = grid.dimensions
    lag = Fraction(shift, count) + Fraction(1, 2)
    waves = [_Wave(tuple(int(axis == own) for axis in range(count)), -lag) for own in range(1, count)]
    waves.append(_Wave((0,) + (1,) * (count - 1), -(count - 1) * lag))
    return [waves] if grid.order == 1 else [waves[: count // 2], waves[count // 2 :]]


def _lookup(code: Big, t: Affine) -> Affine:
    """The unit that shows the function with this code at t."""
    local = Affine.combine([(Fraction(1, 4), t)], Fraction(1, 4))
    with precision(code.bit_length() + WORKING_BITS):
        return Affine(MappingProxyType(dict(local.weights)), exactly(code) + local.bias)


class _FirstLayer:
    """Adds units as they are asked for. Each method returns an affine map of the units' outputs."""

    def __init__(self, grid: Grid) -> None:
        self.units: list[Affine] = []
        self._grid = grid
        self._span = grid.cells * grid.dimensions + 4  # dividing by this brings every argument into [0, 1]
        self._quadratures: dict[tuple[int, ...], tuple[Affine, Affine]] = {}
        blank = gmp().mpz(codes.BLANK)
        self._coordinates = [self._unit(blank, Affine.of({axis: 1}, 0)) for axis in range(grid.dimensions)]

    def address(self, shift: int) -> Affine:
        """Where, between 0 and 1, the point lies in the table."""
        grid, length = self._grid, self._grid.entries + 2
        terms = [(Fraction(grid.intervals, length), self._coordinates[0])]
        for axis in range(1, grid.dimensions):
            stride = grid.row_length * (grid.cells + 1) ** (axis - 1)
            terms.append((Fraction(stride, length), self._cell_number(axis, shift)))
        return Affine.combine(terms, Fraction(1, length))

    def product(self, waves: Sequence[_Wave]) -> Affine:
        """A product of cosines is the mean of the cosines of their angles' signed sums."""
        directions = np.array([wave.direction for wave in waves])
        terms = []
        for signs in product([1], *[[1, -1]] * (len(waves) - 1)):
            phase = sum((sign * wave.phase for sign, wave in zip(signs, waves, strict=True)), Fraction(0))
            summed = _Wave(tuple((np.array(signs) @ directions).tolist()), phase)
            terms.append((Fraction(2, 2 ** len(waves)), self._cosine(summed)))
        return Affine.combine(terms)

    def _cell_number(self, axis: int, shift: int) -> Affine:
        start = 1 - Fraction(shift, self._grid.dimensions)
        t = Affine.of({axis: Fraction(self._grid.cells, self._span)}, start / self._span)
        return self._ripple(codes.stairs_code(self._span, _WALL_BITS), t, self._span * 2 ** (_WALL_BITS + 1))

    def _cosine(self, wave: _Wave) -> Affine:
        sign = next((1 if part > 0 else -1 for part in wave.direction if part), 0)
        angle = gmp().const_pi() * wave.phase
        if sign == 0:
            return Affine.of({}, gmp().cos(angle))
        # Two units serve a direction and its opposite, at every phase.
        direction = tuple(sign * part for part in wave.direction)
        if direction not in self._quadratures:
            self._quadratures[direction] = self._sine(direction, 0), self._sine(direction, Fraction(1, 4))
        sine, cosine = self._quadratures[direction]
        return Affine.combine([(gmp().cos(angle), cosine), (-sign * gmp().sin(angle), sine)])

    def _sine(self, direction: tuple[int, ...], turns: Fraction | int) -> Affine:
        """sin(π · cells · direction·x + 2π · turns)"""
        rates = [Fraction(self._grid.cells * part, 2) for part in direction]
        whole_turns = math.ceil(-sum(rate for rate in rates if rate < 0))  # these keep t from being negative
        weights = {axis: rate / self._span for axis, rate in enumerate(rates)}
        t = Affine.of(weights, Fraction(whole_turns + turns, self._span))
        return self._ripple(codes.sine_code(self._span), t, 2 * gmp().const_pi() * self._span)

    def _ripple(self, code: Big, t: Affine, gain: Big) -> Affine:
        """gain · u(t), for an affine map t of the inputs and the function u with this code."""
        line = Affine.combine(
            [(weight, self._coordinates[axis]) for axis, weight in t.weights.items()], t.bias
        )
        return Affine.combine([(RIPPLE * gain, self._unit(code, t)), (-RIPPLE * gain, line)])

    def _unit(self, code: Big, t: Affine) -> Affine:
        """t + u(t) / RIPPLE, from one new unit."""
        self.units.append(_lookup(code, t))
        return Affine.of({len(self.units) - 1: 4 << flatness(code)}, -4 * scaled_value(code) - 1)
