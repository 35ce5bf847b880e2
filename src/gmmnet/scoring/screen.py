"""Labels from float32 scores, where a rounding bound proves them. docs/screening.md has the proof."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gmmnet.base.logspace import segment_log_sum_exp
from gmmnet.components import Components
from gmmnet.covariance.full import norm_bounds
from gmmnet.scoring import choice
from gmmnet.scoring.squares import Squares

_UNIT = 2.0**-24
_SMALLEST_SCALE = 1e-12  # with its inverse, it keeps underflow far below one rounding of a whitened value
_LARGEST_DRIFT = 1 / 16  # of a whitened row, as a share of its usual length
_SPARE = 1.125  # for terms of the second order, for the rounding of the test itself, and for float64's own
_LEAST_ROWS = 32  # fewer would leave most lanes of a float32 tile empty


class ScreenBound(NamedTuple):
    """With ρ = |scales (x − centre)| < reach, class i's float32 score S is off by no more than

    (gains[i] ρ + floors[i]) (ceilings[i] − S).
    """

    scales: np.ndarray  # (n,)
    gains: np.ndarray  # (c,)
    floors: np.ndarray  # (c,)
    ceilings: np.ndarray  # (c,)
    reach: float


def rounding_bound(squares: Squares) -> ScreenBound | None:
    """None where float32 could settle no row."""
    components, width = squares.components, len(squares.centre)
    family, bounds, usual = components.family, components.class_bounds, math.sqrt(width)
    magnitudes = np.abs(components.whiteners, dtype=np.float64)
    with np.errstate(all="ignore"):
        columns = magnitudes.reshape(len(magnitudes), -1, width)
        scales = np.median(np.sqrt(np.einsum("kmn,kmn->kn", columns, columns)), axis=0)
        is_used = columns.any(axis=(0, 1))
        if not ((scales > _SMALLEST_SCALE) & (scales < 1 / _SMALLEST_SCALE))[is_used].all():
            return None
        magnitudes /= np.where(is_used, scales, 1)
        if family.is_diagonal:
            norms = magnitudes.max(axis=1)
        else:
            magnitudes[:, ~is_used, ~is_used] = 1  # which keeps the power iteration positive
            norms = norm_bounds(magnitudes)

        def by_class(values: np.ndarray) -> np.ndarray:
            return np.maximum.reduceat(np.broadcast_to(values, bounds[-1]), bounds[:-1])

        # A whitened row of usual length moves by this share of it: slopes ρ + starts.
        whitening = _error((family.summed_terms(width) or 0) + 5) * math.sqrt(2 * squares.factor) / usual
        slopes = whitening * by_class(np.maximum(norms, 1))
        starts = whitening * (by_class(np.linalg.norm(squares.offset_sizes, axis=1)) + 1)
        reach = float(((_LARGEST_DRIFT - starts) / slopes).min())
    # The drift's other terms are those of a row this far below the peak.
    depth = width * (1 + _LARGEST_DRIFT) / 2
    fixed = _UNIT * (3 * np.diff(bounds) + 64 + 4 * by_class(np.abs(components.log_peaks)))
    if not (reach > usual and fixed.max() < _LARGEST_DRIFT):
        return None
    floors = starts + np.maximum(_error(width + 8), fixed / depth)
    ceilings = segment_log_sum_exp(components.log_peaks[None], bounds)[0] + fixed + depth
    parts = scales, _SPARE * slopes, _SPARE * floors, ceilings
    return ScreenBound._make([*(part.astype(np.float32) for part in parts), reach])


def _error(roundings: int) -> float:
    return roundings * _UNIT / (1 - roundings * _UNIT)


class Screen:
    """It only saves time: float64 would give the same labels. Threads may share it."""

    def __init__(self, squares: Callable[[], Squares | None]) -> None:
        self._squares = squares
        self._labeller: Any = None  # False once it is known that there can be none

    def applies(self, count: int, dtype: np.dtype, model: Components, job: int) -> bool:
        """Whether to screen so many rows of this type, which are among the `job` rows of one call."""
        if self._labeller is False or count < _LEAST_ROWS or (asked := choice.asked_for()) is False:
            return False
        if model.family.summed_terms(1) is None or not (module := choice.simd("label_kernel")):
            return False
        time = choice.plain_time(model.family, model.means.shape, job, 0)
        if not (module.is_built(dtype) or asked or choice.has_earned(f"labels from {dtype}", time)):
            return False
        if self._labeller is None:
            squares = self._squares()
            bound = squares and rounding_bound(squares)
            self._labeller = module.Labeller(squares, bound) if bound else False
        return bool(self._labeller)

    def labels(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """(rows,): class indices for float32 or float64 model rows, and -1 where float32 cannot tell."""
        return self._labeller.labels(rows, n_jobs)
