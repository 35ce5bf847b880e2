"""Finds tables that are fine enough, by hunting for the points where they do worst."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gmmnet.theory.arguments import Function
from gmmnet.theory.fixed_width.grid import Grid

_SCATTERED = 16_384
_ON_FACES = 0.1  # the chance that a scattered point's coordinate is 0 or 1, where cells reach farthest
_KEPT = 128
_TRIES = 12  # around each kept point, in each round
_ROUNDS = 8
_NARROWING = 0.4
_CAUTION = 0.7
_LEAST_GROWTH, _MOST_GROWTH = 1.04, 2


@dataclass(frozen=True, eq=False)
class Trial:
    grid: Grid
    error: float  # the largest that was found
    worst_points: np.ndarray  # (points, d) from the worst down


def ever_finer(function: Function, dimensions: int, order: int, aim: float) -> Iterator[Trial]:
    """Grids without end, each finer than the last where it most needs to be, until the error nears `aim`."""
    generator = np.random.default_rng(0)
    scattered = np.clip(generator.uniform(-_ON_FACES / 2, 1 + _ON_FACES / 2, (_SCATTERED, dimensions)), 0, 1)
    grid, worst = Grid(dimensions, order, cells=1, intervals=1), scattered[:0]
    while True:
        # The last grid's worst points stay in the hunt, or a jump could hide between the scattered ones.
        worst = _climb(grid, function, np.vstack([scattered, worst]), generator)
        errors = grid.errors(function, worst)
        yield Trial(grid, float(np.abs(np.add(*errors)).max()), worst)
        grid = _finer(grid, *(float(np.abs(part).max()) / aim for part in errors))


def _finer(grid: Grid, from_cells: float, from_intervals: float) -> Grid:
    """The errors are in units of the aim.

    For a smooth function they fall as 1/cells and 1/intervals², and the table is smallest when they stand
    as 2(d − 1) to 1. The one that is further over its share takes most of the step that this predicts.
    """
    share = 1 / (2 * grid.dimensions - 1)
    if from_cells * share > from_intervals * (1 - share) and grid.dimensions > 1:
        return replace(grid, cells=_grown(grid.cells, from_cells / (1 - share)))
    return replace(grid, intervals=_grown(grid.intervals, math.sqrt(from_intervals / share)))


def _grown(count: int, predicted: float) -> int:
    return math.ceil(count * min(max(predicted**_CAUTION, _LEAST_GROWTH), _MOST_GROWTH))


def _climb(grid: Grid, function: Function, points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Keep the worst of `points`, and search ever closer around each for a worse one."""
    points = points[np.argsort(-_misses(grid, function, points))[:_KEPT]]
    reach = 0.5 / np.array([grid.intervals] + [grid.cells] * (grid.dimensions - 1))
    for _ in range(_ROUNDS):
        steps = generator.normal(size=(_TRIES, *points.shape)) * reach
        tried = np.concatenate([points[None], np.clip(points + steps, 0, 1)])
        misses = _misses(grid, function, tried.reshape(-1, grid.dimensions)).reshape(tried.shape[:2])
        points = tried[misses.argmax(axis=0), np.arange(len(points))]
        reach *= _NARROWING
    return points[np.argsort(-misses.max(axis=0))]


def _misses(grid: Grid, function: Function, points: np.ndarray) -> np.ndarray:
    return np.abs(np.add(*grid.errors(function, points)))
