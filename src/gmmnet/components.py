"""Weighted Gaussians in the form that the kernels and the compiler both read."""

import math
from dataclasses import dataclass

import numpy as np

from gmmnet.errors import RefusalError


@dataclass(frozen=True, eq=False)
class Components:
    """k Gaussians in n columns, sorted into c classes. All arrays of reals are float64.

    Component j scores `log_peaks[j] - |whiteners[j] @ (x - means[j])|² / 2`, and a class's log-score is
    the log-sum-exp of its components' scores.
    """

    log_peaks: np.ndarray  # (k,) log of weight times density at the mean: the paper's log β
    means: np.ndarray  # (k, n)
    whiteners: np.ndarray  # inverse Cholesky factors: lower (k, n, n), tied (1, n, n) or diagonal (k, n)
    class_bounds: np.ndarray  # (c + 1,) class i owns components class_bounds[i]:class_bounds[i + 1]

    @property
    def is_diagonal(self) -> bool:
        return self.whiteners.ndim == 2

    @property
    def is_tied(self) -> bool:
        return len(self.whiteners) < len(self.means)

    @property
    def log_weights(self) -> np.ndarray:
        """(k,) each component's joint weight."""
        return self.log_peaks - _log_unit_peaks(self.whiteners)


def whiten(
    weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, class_bounds: np.ndarray
) -> Components:
    """Components from positive weights, means and covariances that are already sorted by class."""
    whiteners = 1 / np.sqrt(covariances) if covariances.ndim == 2 else _inverse_cholesky(covariances)
    return Components(np.log(weights) + _log_unit_peaks(whiteners), means, whiteners, class_bounds)


def _log_unit_peaks(whiteners: np.ndarray) -> np.ndarray:
    diagonals = whiteners if whiteners.ndim == 2 else np.diagonal(whiteners, axis1=1, axis2=2)
    return np.log(diagonals).sum(axis=1) - diagonals.shape[1] / 2 * math.log(2 * math.pi)


def _inverse_cholesky(covariances: np.ndarray) -> np.ndarray:
    # Factor the correlations, so that the inverse's pivoting does not depend on the columns' units.
    deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    try:
        factors = np.linalg.cholesky(covariances / deviations[:, :, None] / deviations[:, None, :])
    except np.linalg.LinAlgError as error:
        raise RefusalError(
            "A covariance matrix is not positive definite. Add a little variance to its diagonal."
        ) from error
    _invert_lower(factors)
    return np.divide(factors, deviations[:, None, :], out=factors)


def _invert_lower(matrices: np.ndarray) -> None:
    """In place, by halves. A general inverse would do eight times the arithmetic."""
    half = matrices.shape[1] // 2
    if half <= 4:
        matrices[...] = np.tril(np.linalg.inv(matrices))
        return
    top, corner, bottom = matrices[:, :half, :half], matrices[:, half:, :half], matrices[:, half:, half:]
    _invert_lower(top)
    _invert_lower(bottom)
    corner[...] = -bottom @ (corner @ top)
