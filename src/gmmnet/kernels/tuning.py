"""The loops of one step of discriminative tuning, in float32. Matrix products are left to BLAS.

A batch's rows run along the last axis, so that the loops over them vectorise. A row is held in
homogeneous form, (1, x), and a component is the lower-triangular matrix that takes it to (1, u), where u
is the whitened offset from the mean. With n columns, that makes m = n + 1 coordinates.
"""

import numpy as np

from gmmnet.kernels.loops import loop

_NEGLIGIBLE = np.float32(-9)  # the log of a share of a row that is not worth a gradient
_LEAST_SLOPE = np.float32(1e-3)  # of a row of average weight


@loop
def loss_slopes(
    scores: np.ndarray, classes: np.ndarray, weights: np.ndarray, class_bounds: np.ndarray, margin: np.float32
) -> np.ndarray:
    """(k, r): the slope of each row's weighted log-loss in each component's score.

    The row's own class is handicapped by `margin`, so that rows which are barely right still teach.
    """
    count, size = scores.shape
    slopes = np.zeros((count, size), np.float32)
    for row in range(size):
        first, last = class_bounds[classes[row]], class_bounds[classes[row] + 1]
        own_top = rival_top = np.float32(-np.inf)
        for index in range(count):
            if first <= index < last:
                own_top = max(own_top, scores[index, row])
            else:
                rival_top = max(rival_top, scores[index, row])
        if rival_top - own_top + margin < _NEGLIGIBLE:
            continue
        own_sum = rival_sum = np.float32(0)
        for index in range(count):
            is_own = first <= index < last
            gap = scores[index, row] - (own_top if is_own else rival_top)
            if gap > _NEGLIGIBLE:
                share = np.exp(gap)
                slopes[index, row] = share
                own_sum += share if is_own else np.float32(0)
                rival_sum += np.float32(0) if is_own else share
        doubt = weights[row] / (1 + own_sum / rival_sum * np.exp(own_top - rival_top - margin))
        own_factor, rival_factor = np.float32(-doubt / own_sum), np.float32(doubt / rival_sum)
        for index in range(count):
            slopes[index, row] *= own_factor if first <= index < last else rival_factor
    return slopes


@loop
def _blank_basis(matrix: np.ndarray, blank: np.ndarray, basis: np.ndarray) -> tuple[int, np.float32]:
    """Orthonormalise the directions along which a row's `blank` cells would move u.

    Returns how many there are, and the log of the volume that they spanned.
    """
    found, log_volume = 0, np.float32(0)
    for column in range(len(blank)):
        if blank[column]:
            vector = basis[found]
            for index in range(len(vector)):
                vector[index] = matrix[index, column]
            _project_out(vector, basis, found)
            square = np.float32(1e-30)
            for index in range(len(vector)):
                square += vector[index] * vector[index]
            factor = np.float32(1) / np.sqrt(square)
            for index in range(len(vector)):
                vector[index] *= factor
            log_volume -= np.log(factor)
            found += 1
    return found, log_volume


@loop
def _project_out(vector: np.ndarray, basis: np.ndarray, count: int) -> None:
    for direction in range(count):
        overlap = np.float32(0)
        for index in range(len(vector)):
            overlap += vector[index] * basis[direction, index]
        for index in range(len(vector)):
            vector[index] -= overlap * basis[direction, index]


@loop
def marginalise(
    matrices: np.ndarray, whitened: np.ndarray, rows: np.ndarray, blanks: np.ndarray
) -> np.ndarray:
    """Integrate the `blanks` (b, m) of some `rows` (b,) out of `whitened` (k, m, r), in place.

    That leaves u's conditional mean. Returns (k, r): the log-volume by which each score must be lowered.
    """
    count, order, size = whitened.shape
    log_volumes = np.zeros((count, size), np.float32)
    basis, vector = np.empty((order, order), np.float32), np.empty(order, np.float32)
    for component in range(count):
        matrix = matrices[component]
        for place, row in enumerate(rows):
            found, log_volumes[component, row] = _blank_basis(matrix, blanks[place], basis)
            for index in range(order):
                vector[index] = whitened[component, index, row]
            _project_out(vector, basis, found)
            for index in range(order):
                whitened[component, index, row] = vector[index]
    return log_volumes


@loop
def add_blank_moments(
    matrices: np.ndarray, slopes: np.ndarray, rows: np.ndarray, blanks: np.ndarray, moments: np.ndarray
) -> None:
    """Add u's conditional covariance, which is the projection onto the blank directions, to `moments`."""
    count, order, _ = matrices.shape
    basis = np.empty((order, order), np.float32)
    for component in range(count):
        for place, row in enumerate(rows):
            slope = slopes[component, row]
            if abs(slope) * slopes.shape[1] > _LEAST_SLOPE:
                for direction in range(_blank_basis(matrices[component], blanks[place], basis)[0]):
                    for down in range(order):
                        factor = slope * basis[direction, down]
                        for across in range(order):
                            moments[component, down, across] += factor * basis[direction, across]


@loop
def weighted_moments(whitened: np.ndarray, slopes: np.ndarray, moments: np.ndarray) -> None:
    """Fill `moments` (k, m, m) with the sums of slope times (1, u)(1, u)ᵀ. Most slopes are negligible."""
    count, order, size = whitened.shape
    plain, weighted = np.zeros((size, order), np.float32), np.zeros((size, order), np.float32)
    for component in range(count):
        taken = 0
        for row in range(size):
            slope = slopes[component, row]
            if abs(slope) * size > _LEAST_SLOPE:
                for index in range(order):
                    plain[taken, index] = whitened[component, index, row]
                    weighted[taken, index] = slope * whitened[component, index, row]
                taken += 1
        if taken:
            np.dot(weighted[:taken].T, plain[:taken], moments[component])
        else:
            moments[component].fill(0)


@loop
def adam_step(
    gradient: np.ndarray, mean: np.ndarray, mean_square: np.ndarray, rates: np.ndarray, epsilon: np.float32
) -> None:
    """Update Adam's running means, (k, p), and overwrite `gradient` with the step; `rates` is (p,)."""
    tiny = np.float32(1e-20)  # keeps the means of an idle component from turning subnormal, which is slow
    for component in range(len(gradient)):
        slopes, means, squares = gradient[component], mean[component], mean_square[component]
        for index in range(len(rates)):
            slope = slopes[index]
            means[index] += np.float32(0.1) * (slope + tiny - means[index])
            squares[index] += np.float32(0.01) * (slope * slope + tiny - squares[index])
            slopes[index] = rates[index] * means[index] / (np.sqrt(squares[index]) + epsilon)
