"""The arithmetic of one step of tuning, in float32, with a batch's rows along the last axis.

A row is held in homogeneous form, (1, x), and a component is the lower-triangular matrix that takes it to
(1, u), where u is the whitened offset from the mean. With n columns, that makes m = n + 1 coordinates.
"""

from typing import Any

import numpy as np

from gmmnet.covariance.full import FullFamily

LEAST_SLOPE = np.float32(1e-3)  # of a row of average weight

_MATRICES = FullFamily()


def marginalise(
    matrices: np.ndarray, whitened: np.ndarray, rows: np.ndarray, blanks: np.ndarray
) -> tuple[np.ndarray, Any]:
    """Integrate the `blanks` (b, m) of some `rows` (b,) out of `whitened` (k, m, r), in place.

    That leaves u's conditional mean. Returns (k, r), the log-volume by which each score must be lowered, and
    what `add_blank_moments` needs.
    """
    log_volumes, incomplete = np.zeros(whitened.shape[::2], np.float32), whitened.take(rows, axis=2)
    log_volumes[:, rows], directions = _MATRICES.marginalise(np, matrices, incomplete, blanks.T, passes=1)
    whitened[:, :, rows] = incomplete
    return log_volumes, directions


def add_blank_moments(
    matrices: np.ndarray, slopes: np.ndarray, rows: np.ndarray, blanks: Any, moments: np.ndarray
) -> None:
    """Add u's conditional covariance, which is the projection onto the blank directions, to `moments`."""
    moments += _MATRICES.uncertainty(np, blanks, _notable(slopes)[:, rows])


def weighted_moments(whitened: np.ndarray, slopes: np.ndarray, moments: np.ndarray) -> None:
    """Fill `moments` (k, m, m) with the sums of slope times (1, u)(1, u)ᵀ."""
    np.matmul(whitened * _notable(slopes)[:, None], whitened.mT, out=moments)


def _notable(slopes: np.ndarray) -> np.ndarray:
    return slopes * (np.abs(slopes) * slopes.shape[1] > LEAST_SLOPE)
