"""A monotone, piecewise-linear change of one column's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_array
from gmmnet.base.spaces import space_of

FARTHEST = 1e300  # a finite cell must stay finite; its square overflows all the same
_FEW_CELLS = 1024  # so many are warped more quickly all at once than column by column
_NO_TAIL = 30  # deviations, past which a Gaussian has no mass that could show in a sum
_LARGEST_MOVE = 1 / 8  # of the distance to the next knot


@dataclass(frozen=True, eq=False)
class Warp:
    """The straight lines through (knots, heights). The first and the last go on for ever.

    A value that is exactly at a knot belongs to the piece above it.
    """

    knots: np.ndarray  # (p + 1,) in the user's units
    heights: np.ndarray  # (p + 1,) in warped units

    def __post_init__(self) -> None:
        for name in ("knots", "heights"):
            object.__setattr__(self, name, finite_array(getattr(self, name), f"A warp's {name}", np.float64))
        if self.knots.ndim != 1 or len(self.knots) < 2 or self.knots.shape != self.heights.shape:
            raise RefusalError("A warp needs two knots or more, and a height for each.")
        with np.errstate(all="ignore"):
            if not ((np.diff(self.knots) > 0) & (self.slopes > 0) & np.isfinite(self.slopes)).all():
                raise RefusalError("A warp's knots and heights must both increase.")

    @cached_property
    def slopes(self) -> np.ndarray:
        """(p,)."""
        return np.diff(self.heights) / np.diff(self.knots)

    @cached_property
    def inverse(self) -> "Warp":
        return Warp(self.heights, self.knots)

    @property
    def survives_float32(self) -> bool:
        """Whether every float64 cell stays on its own piece when it is rounded to float32."""
        knots = self.knots[1:-1]
        are_borders = (_single(knots) >= knots) & (_single(np.nextafter(knots, -np.inf)) < knots)
        return bool((are_borders & (np.abs(knots) > np.finfo(np.float32).tiny)).all())

    def apply(self, values: Any) -> tuple[Any, Any]:
        """Float64 values, in an array or a tensor, to their heights and the log of the slope there.

        A blank stays blank, and has a log-slope of 0.
        """
        space = space_of(values)
        knots, heights, slopes, logs = (space.cast(each, np.float64) for each in self.pieces)
        pieces = space.xp.searchsorted(knots[1:], values + 0, side="right")  # adding 0 makes it contiguous
        with np.errstate(over="ignore"):
            warped = heights[pieces] + slopes[pieces] * (values - knots[pieces])
        return space.xp.clip(warped, -FARTHEST, FARTHEST), logs[pieces] * (values == values)

    def mean_of_gaussian(self, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """(r,) the mean of the warp of each Gaussian, which is not the warp of its mean.

        Each bend adds its change of slope, times the mean distance by which the Gaussian passes it.
        """
        from scipy.special import ndtr  # loading a model and predicting does not need SciPy

        gaps = np.minimum(np.abs(self.knots[1:-1, None] - means) / deviations, _NO_TAIL)
        passing = np.exp(-(gaps**2) / 2) / np.sqrt(2 * np.pi) - gaps * ndtr(-gaps)
        return self.apply(means)[0] + deviations * (np.diff(self.slopes) @ passing)

    @cached_property
    def pieces(self) -> tuple[np.ndarray, ...]:
        """Each one's first knot, its height there, its slope and the slope's log."""
        return self.knots[:-1], self.heights[:-1], self.slopes, np.log(self.slopes)


def between_float32s(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Increasing knots, each moved to a place where rounding to float32 changes direction.

    The Jacobian jumps at a knot, but no cell is rounded across such a place. Each knot also ends at least a
    float32 step from the value that it was put beside, on the same side. It stays where it is if float32 is
    too coarse to tell it from its neighbours.
    """
    sides = np.where(knots < values, -1, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        clearance = np.maximum(np.abs(knots - values), 2 * np.abs(np.spacing(_single(values))))
        nearest = _single(values + sides * clearance)
        halfway = (nearest.astype(np.float64) + np.nextafter(nearest, _single(sides * np.inf))) / 2
        moved = np.where(_single(halfway) > halfway, halfway, np.nextafter(halfway, np.inf))  # a tie goes up
        room = np.minimum(np.diff(knots, prepend=-np.inf), np.diff(knots, append=np.inf))
        return np.where(np.abs(moved - knots) < _LARGEST_MOVE * room, moved, knots)


def _single(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


class WarpStack:
    """The warps of n columns. Both ways of applying them give the same bits."""

    def __init__(self, warps: tuple[Warp, ...]) -> None:
        self._warps, sizes = warps, [len(warp.slopes) for warp in warps]
        self._bends = np.full((len(warps), max(sizes) - 1), np.inf)
        for bends, warp in zip(self._bends, warps, strict=True):
            bends[: len(warp.slopes) - 1] = warp.knots[1:-1]
        self._firsts = np.cumsum([0, *sizes[:-1]])
        self._pieces = np.hstack([warp.pieces for warp in warps])

    def apply_in_place(self, numbers: Any) -> Any:
        """Warp (r, n) float64 numbers, finite or blank. Returns (r,) the log of the Jacobian."""
        if type(numbers) is np.ndarray and numbers.size <= _FEW_CELLS:
            places = self._firsts + np.add.reduce(numbers[:, :, None] >= self._bends, axis=2)
            knots, heights, slopes, logs = self._pieces.take(places, axis=1)
            logs *= numbers == numbers
            with np.errstate(over="ignore"):
                warped = heights + slopes * (numbers - knots)
            np.minimum(np.maximum(warped, -FARTHEST), FARTHEST, out=numbers)
            return logs.cumsum(axis=1)[:, -1]
        total: Any = 0
        for place, warp in enumerate(self._warps):
            numbers[:, place], log_slopes = warp.apply(numbers[:, place])
            total = total + log_slopes
        return total
