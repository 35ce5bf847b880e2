"""Weighted k-means that skips missing cells. It only gives EM a start, so it stops after a few steps."""

import math

import numpy as np

from gmmnet.kernels.loops import loop

_LLOYD_STEPS = 10


def cluster(
    rows: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` centres, (k, n), none of them without rows, and each row's nearest, (r,)."""
    # Rounding to float32 hides the last bits, which would otherwise break ties on a grid of values.
    columns = np.array(rows.T, np.float32, order="C")
    weights = np.array(weights, np.float64)
    nearest = np.zeros(len(rows), np.int64)
    centres = np.zeros((1, rows.shape[1]), np.float32)
    _move_centres(columns, weights, nearest, centres)
    if count > 1:
        draws = generator.random((min(count, len(rows)), 2 + int(math.log(count))))
        centres = np.repeat(centres, len(draws), axis=0)
        centres = centres[: _seed(columns, weights, draws, centres)]
        for _ in range(_LLOYD_STEPS):
            if not _assign(columns, centres, nearest):
                break
            _move_centres(columns, weights, nearest, centres)
    used = np.bincount(nearest, minlength=len(centres)) > 0
    return centres[used].astype(np.float64), used.cumsum()[nearest] - 1


@loop
def _measure(columns: np.ndarray, centre: np.ndarray, distances: np.ndarray) -> None:
    """Each row's squared distance from `centre`, over the cells that it has."""
    for row in range(len(distances)):
        distances[row] = 0
    for column in range(len(centre)):
        cells, middle = columns[column], centre[column]
        for row in range(len(distances)):
            gap = cells[row] - middle
            distances[row] += gap * gap if gap == gap else np.float32(0)


@loop
def _seed(columns: np.ndarray, weights: np.ndarray, draws: np.ndarray, centres: np.ndarray) -> int:
    """Greedy k-means++: each centre is the best of a few rows, drawn by their distance from those so far.

    `centres` come in as the mean, which stands where a drawn row is blank. Returns how many were placed.
    """
    width, size = columns.shape
    closest, distances = np.empty(size, np.float32), np.empty(size, np.float32)
    candidate, mean = np.empty(width, np.float32), centres[0].copy()
    cumulative = np.empty(size)
    for row in range(size):
        closest[row] = np.inf
    for placed in range(len(draws)):
        total = 0.0
        for row in range(size):
            total += weights[row] * (closest[row] if placed else 1.0)
            cumulative[row] = total
        if total == 0:
            return placed
        least = np.inf
        for draw in draws[placed, : draws.shape[1] if placed else 1]:
            drawn = 0
            while drawn < size - 1 and cumulative[drawn] <= draw * total:
                drawn += 1
            for column in range(width):
                cell = columns[column, drawn]
                candidate[column] = cell if cell == cell else mean[column]
            _measure(columns, candidate, distances)
            cost = 0.0
            for row in range(size):
                cost += weights[row] * min(closest[row], distances[row])
            if cost < least * (1 - 1e-6):  # a near tie goes to the earlier draw, whatever the rounding
                least = cost
                for column in range(width):
                    centres[placed, column] = candidate[column]
        _measure(columns, centres[placed], distances)
        for row in range(size):
            closest[row] = min(closest[row], distances[row])
    return len(draws)


@loop
def _assign(columns: np.ndarray, centres: np.ndarray, nearest: np.ndarray) -> bool:
    """Give each row to its nearest centre. Returns whether any row moved."""
    size = len(nearest)
    closest, distances = np.empty(size, np.float32), np.empty(size, np.float32)
    winners = np.zeros(size, np.int32)
    _measure(columns, centres[0], closest)
    for index in range(1, len(centres)):
        _measure(columns, centres[index], distances)
        for row in range(size):
            winners[row] = index if distances[row] < closest[row] else winners[row]
            closest[row] = min(closest[row], distances[row])
    moved = False
    for row in range(size):
        moved |= nearest[row] != winners[row]
        nearest[row] = winners[row]
    return moved


@loop
def _move_centres(columns: np.ndarray, weights: np.ndarray, nearest: np.ndarray, centres: np.ndarray) -> None:
    """Put each centre at the mean of its rows. It stays put in a column where they have no cell."""
    for column in range(len(columns)):
        sums, mass = np.zeros(len(centres)), np.zeros(len(centres))
        for row in range(len(nearest)):
            cell = columns[column, row]
            if cell == cell:
                sums[nearest[row]] += weights[row] * cell
                mass[nearest[row]] += weights[row]
        for index in range(len(centres)):
            if mass[index] > 0:
                centres[index, column] = sums[index] / mass[index]
