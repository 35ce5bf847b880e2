"""The shape of a numeric column: its skew, and the warp that makes it near to Gaussian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gmmnet.columns import Warp
from gmmnet.columns.warp import between_float32s

PIECES = 16
_REMOTE_RANGES = 10  # a value this many times the 5% to 95% range outside that range is remote
_RANK_LIMIT = 0.002  # the heights stop at the Gaussian's quantile for this share
_KNOT_OFFSET = 1 / 64  # of the gap to the next value
_END_STEPS = 4  # to each doubling, in the lengths that an end piece may have
_SKEWED = 2.0
_LONG_TAIL = 0.7  # of the mean slope, in the last piece


@dataclass(frozen=True, eq=False)
class Shape:
    """The distinct values of a column, without its blanks."""

    values: np.ndarray  # sorted
    shares: np.ndarray  # of the weight, summing to 1

    @staticmethod
    def of(cells: np.ndarray, weights: np.ndarray) -> "Shape":
        filled = ~np.isnan(cells)
        values, members = np.unique(cells[filled], return_inverse=True)
        return Shape(values, np.bincount(members, weights[filled]) / (weights[filled].sum() or 1))

    @cached_property
    def is_remote(self) -> np.ndarray:
        """For each value, whether it lies far out in a heavy tail.

        Where one value fills nine tenths of the column, the usual range is that of the others.
        """
        if len(self.values) < 3:
            return np.zeros(len(self.values), bool)
        low, high = self.values[_quantiles(self.shares, np.array([0.05, 0.95]))]
        if low == high:
            others = self.values[_quantiles(self._without_mode, np.array([0.25, 0.75]))]
            low, high = min(low, others[0]), max(high, others[1])
        with np.errstate(over="ignore"):
            reach = _REMOTE_RANGES * (high - low)
            return (self.values < low - reach) | (self.values > high + reach)

    @property
    def is_skewed(self) -> bool:
        """Leaving remote values aside, and columns that are little more than flags."""
        values, shares = self.values[~self.is_remote], self.shares[~self.is_remote]
        if len(values) <= PIECES:
            return False
        offsets = (values - np.average(values, weights=shares)) / np.ptp(values)
        second, third = (np.average(offsets**2 * factor, weights=shares) for factor in (1, offsets))
        return bool(abs(third) > _SKEWED * second**1.5)

    def warp(self, pieces: int = PIECES) -> Warp:
        """Knots at quantiles go to the Gaussian's. Past the ends it has its mean slope, so far stays far."""
        values = self.values
        if len(values) < 2:
            return Warp(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
        chosen = np.unique(_quantiles(self.shares, np.linspace(0, 1, pieces + 1)))
        if len(chosen) <= pieces // 2 + 1:
            spare = np.linspace(0, 1, pieces + 2 - len(chosen))
            chosen = np.union1d(chosen, _quantiles(self._without_mode, spare))
        # Remote values get a piece of their own, and squeeze no other.
        tame = np.flatnonzero(~self.is_remote)[[0, -1]]
        chosen = np.union1d(chosen, [0, *tame, len(values) - 1])
        ranks = np.clip((self.shares.cumsum() - self.shares / 2)[chosen], _RANK_LIMIT, 1 - _RANK_LIMIT)
        heights = ndtri(ranks) + 0.01 * np.arange(len(chosen))
        # The slope jumps at a knot, so no value that rows really have may lie on one.
        gaps = np.minimum(np.diff(values, prepend=-np.inf), np.diff(values, append=np.inf))[chosen]
        values = self._with_rounded_ends(chosen[(chosen > tame[0]) & (chosen < tame[1])], tame)
        gaps[values[chosen] != self.values[chosen]] = 0
        knots = values[chosen] + _KNOT_OFFSET * gaps * np.where(chosen < tame[1], -1, 1)
        knots, first = np.unique(knots, return_index=True)
        beside = values[chosen][first]
        heights, reach = heights[first], np.ptp(values[tame]) or np.ptp(values)
        rise, reach = np.ptp(heights), max(reach, 1e-9 * np.abs(knots).max())
        # Fresh rows go further down a long tail than these did, so there the gentle slope goes on a while.
        for end, inner in ((0, 1), (-1, -2)) if len(knots) > PIECES // 2 else ():
            length, climb = knots[end] - knots[inner], heights[end] - heights[inner]
            if climb / length < _LONG_TAIL * rise / reach and not self.is_remote[end]:
                place = len(knots) if end else 0
                knots = np.insert(knots, place, knots[end] + 2 * length)
                beside = np.insert(beside, place, knots[place])
                heights = np.insert(heights, place, heights[end] + 2 * climb)
        knots = between_float32s(knots, beside)
        return Warp(
            np.r_[knots[0] - reach, knots, knots[-1] + reach],
            np.r_[heights[0] - rise, heights, heights[-1] + rise],
        )

    @np.errstate(over="ignore")
    def _with_rounded_ends(self, inner: np.ndarray, tame: np.ndarray) -> np.ndarray:
        """The values, with the extreme ones moved outwards, since a knot there would give one row away.

        Their distances from the `inner` knots are rounded up, in units of those knots' span.
        """
        values = self.values.copy()
        if len(values) <= PIECES or len(inner) < 2:
            return values
        low, high = values[inner[[0, -1]]]
        for ends, anchor in ((slice(tame[0] + 1), low), (slice(tame[1], None), high)):
            offsets = (values[ends] - anchor) / (high - low)
            # Half steps are irrational, so no round number lies on one.
            steps = np.ceil(_END_STEPS * np.log2(np.abs(offsets)) - 0.5) + 0.5
            rounded = anchor + np.copysign(high - low, offsets) * 2 ** (steps / _END_STEPS)
            is_rare = self.shares[ends] < 1 / PIECES
            values[ends] = np.where(is_rare & np.isfinite(rounded), rounded, values[ends])
        return values

    @property
    def _without_mode(self) -> np.ndarray:
        return np.where(np.arange(len(self.shares)) == self.shares.argmax(), 0, self.shares)


def _quantiles(shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Indices. The nudge keeps rounding in the weights from choosing between two neighbours."""
    cumulative = shares.cumsum()
    return np.searchsorted(cumulative, np.maximum(levels - 1e-9, 1e-300) * cumulative[-1])
