"""The compiled twins of `plain_descent`, which says what each does. Matrix products are left to BLAS."""

import numpy as np

from gmmnet.scoring.plain_descent import LEAST_SLOPE
from gmmnet.scoring.simd.compiling import Loop, loop_part


@loop_part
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


@loop_part
def _project_out(vector: np.ndarray, basis: np.ndarray, count: int) -> None:
    for direction in range(count):
        overlap = np.float32(0)
        for index in range(len(vector)):
            overlap += vector[index] * basis[direction, index]
        for index in range(len(vector)):
            vector[index] -= overlap * basis[direction, index]


@Loop
def marginalise(
    matrices: np.ndarray, whitened: np.ndarray, rows: np.ndarray, blanks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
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
    return log_volumes, blanks


@Loop
def add_blank_moments(
    matrices: np.ndarray, slopes: np.ndarray, rows: np.ndarray, blanks: np.ndarray, moments: np.ndarray
) -> None:
    count, order, _ = matrices.shape
    basis = np.empty((order, order), np.float32)
    for component in range(count):
        for place, row in enumerate(rows):
            slope = slopes[component, row]
            if abs(slope) * slopes.shape[1] > LEAST_SLOPE:
                for direction in range(_blank_basis(matrices[component], blanks[place], basis)[0]):
                    for down in range(order):
                        factor = slope * basis[direction, down]
                        for across in range(order):
                            moments[component, down, across] += factor * basis[direction, across]


@Loop
def weighted_moments(whitened: np.ndarray, slopes: np.ndarray, moments: np.ndarray) -> None:
    """Most slopes are negligible, so only the other rows are multiplied."""
    count, order, size = whitened.shape
    plain, weighted = np.zeros((size, order), np.float32), np.zeros((size, order), np.float32)
    for component in range(count):
        taken = 0
        for row in range(size):
            slope = slopes[component, row]
            if abs(slope) * size > LEAST_SLOPE:
                for index in range(order):
                    plain[taken, index] = whitened[component, index, row]
                    weighted[taken, index] = slope * whitened[component, index, row]
                taken += 1
        if taken:
            np.dot(weighted[:taken].T, plain[:taken], moments[component])
        else:
            moments[component].fill(0)
