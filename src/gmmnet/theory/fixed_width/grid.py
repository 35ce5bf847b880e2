"""The tables that the network holds, and in float64 what it makes of them.

A table has a row of values along x₁ for each cell of a grid over the other coordinates. Looking up a cell
jumps at the cell's walls, which no smooth network can do. So there are d tables, on staggered grids, and
their blend gives each table no weight on its own walls.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from gmmnet.theory.arguments import Function, values_of


@dataclass(frozen=True)
class Grid:
    dimensions: int
    order: int  # the network reads a table as a difference of this order, 1 or 2
    cells: int  # along each coordinate after the first
    intervals: int  # along the first

    @property
    def row_length(self) -> int:
        """A row ends with one extrapolated entry, so that the next row does not bend its last interval."""
        return self.intervals + 2

    @property
    def entries(self) -> int:
        return self.row_length * (self.cells + 1) ** (self.dimensions - 1)

    def table(self, function: Function, shift: int) -> np.ndarray:
        """(entries,) for the grid staggered by `shift` / d of a cell. x₁ varies fastest, then x₂."""
        centres = self._centres(np.arange(self.cells + 1), shift)
        axes = [*[centres] * (self.dimensions - 1), np.linspace(0, 1, self.intervals + 1)]
        nodes = np.stack(np.meshgrid(*axes, indexing="ij")[::-1], axis=-1)
        rows = values_of(function, nodes.reshape(-1, self.dimensions)).reshape(-1, self.intervals + 1)
        return np.column_stack([rows, 2 * rows[:, -1] - rows[:, -2]]).ravel()

    def errors(self, function: Function, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each (points,): the network's error from having cells, and from having intervals.

        No table is built, so this costs the same for any size.
        """
        blended, interpolated = np.zeros((2, len(points)))
        for shift in range(self.dimensions):
            positions = self.cells * points[:, 1:] - shift / self.dimensions
            weight = np.prod(1 - np.exp(2j * np.pi * positions), axis=1).real / self.dimensions
            in_row = np.column_stack([points[:, 0], self._centres(np.floor(positions) + 1, shift)])
            blended += weight * values_of(function, in_row)
            interpolated += weight * self._interpolate(function, in_row)
        return blended - values_of(function, points), interpolated - blended

    def _centres(self, cells: np.ndarray, shift: int) -> np.ndarray:
        return np.clip((cells - 0.5 + shift / self.dimensions) / self.cells, 0, 1)

    def _interpolate(self, function: Function, points: np.ndarray) -> np.ndarray:
        position = self.intervals * points[:, 0]
        piece = np.minimum(np.floor(position), self.intervals - 1)
        nodes = (np.minimum((piece + ahead) / self.intervals, 1) for ahead in range(3))
        here, following, after = (values_of(function, np.column_stack([x, points[:, 1:]])) for x in nodes)
        bend = np.where(piece + 1 < self.intervals, after - 2 * following + here, 0)
        offset = position - piece
        return here + offset * (following - here) + bend * np.interp(offset, *_joint_shape(self.order))


@cache
def _joint_shape(order: int) -> tuple[np.ndarray, np.ndarray]:
    """What smoothing a table's joints adds across one interval, for each unit of second difference."""
    offsets = np.linspace(0, 1, 4097)[1:-1]
    shape = expit(1 / (1 - offsets) - 1 / offsets) * (offsets - 1) ** (order + 1) / math.factorial(order + 1)
    for _ in range(order):
        shape = np.gradient(shape, offsets)
    return offsets, shape
