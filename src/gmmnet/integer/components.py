"""Adds up the components' scores into an interval for each class. docs/integers.md has the proof."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.integer.units import DOWN, FRACTION_BITS, NEAREST, NOTHING, UP, freeze, log_add

FARTHEST = 2**20 - 1  # the largest squared distance, as a score
LARGEST_WHITENED = 32768  # its square alone is past that
SLOPE_BITS = 12
NO_BOUND = 2**SLOPE_BITS  # as a margin's slope
DROP = 10 << FRACTION_BITS  # a component that falls this far behind is abandoned


@dataclass(frozen=True, eq=False)
class ScoreIntervals:
    """Each is (classes, rows). The mixture's score lies between `low` and `high`."""

    low: np.ndarray
    score: np.ndarray
    high: np.ndarray
    bonuses: np.ndarray  # (classes, 1) what the costs add before the label is chosen, each rounded down

    @property
    def best(self) -> np.ndarray:
        """(rows,): the index of the label."""
        return (self.score + self.bonuses).argmax(axis=0)

    @property
    def certified(self) -> np.ndarray:
        """(rows,): whether the best class's low is above every other's high."""
        is_best = np.arange(len(self.score))[:, None] == self.best
        low = np.where(is_best & (self.low > NOTHING), self.low + self.bonuses, NOTHING)
        high = np.where(is_best, NOTHING, self.high + self.bonuses + self.bonuses.any())
        return low.max(axis=0) > high.max(axis=0)


@dataclass(frozen=True, eq=False)
class IntegerComponents:
    """k components in the order in which they are tried, and the L levels of all categorical columns."""

    owners: np.ndarray  # (k,) classes
    peaks: np.ndarray  # (k,) scores
    costs: np.ndarray  # (k, L) what each code, from −1 up, takes off the peak
    square_shifts: np.ndarray  # (k,) the shift that turns a sum of squares into a score
    margins: np.ndarray  # (k, 4) the slope and the constant of the error upwards, and then downwards

    def __post_init__(self) -> None:
        count, levels = np.shape(self.costs)
        freeze(self, "owners", (count,), np.uint8, np.uint16)
        freeze(self, "peaks", (count,), np.int32)
        freeze(self, "costs", (count, levels), np.uint16, np.int32)
        freeze(self, "square_shifts", (count,), np.uint8)
        freeze(self, "margins", (count, 4), np.uint16)
        is_bounded = (self.square_shifts <= FRACTION_BITS).all() and (self.margins[:, ::2] <= NO_BOUND).all()
        if not (count and is_bounded and (self.costs >= 0).all()):
            raise RefusalError("An integer network's shifts, margins or costs are out of range.")

    def intervals(
        self,
        whitened: Iterable[np.ndarray],
        levels: np.ndarray,
        common: np.ndarray,
        floors: np.ndarray | None,
        bonuses: np.ndarray,
    ) -> ScoreIntervals:
        """`levels` is (rows, m) places in `costs`, and `common` a (rows,) term of every score.

        With (classes,) `floors`, no component is abandoned above its class's until one has ended above it.
        A class with one of the (classes,) `bonuses` can win from that much further behind.
        """
        low, score, high = np.full((3, int(self.owners.max()) + 1, len(common)), NOTHING)
        bar, is_ordinary = np.full(len(common), NOTHING), np.zeros(len(common), bool)
        costs = self.costs.astype(np.int64)
        for index, (owner, values) in enumerate(zip(self.owners, whitened, strict=True)):
            up_slope, up, down_slope, down = self.margins[index].tolist()
            peak = self.peaks[index] + common - costs[index, levels].sum(axis=1)
            own_bar = bar if floors is None else np.where(is_ordinary, bar, np.minimum(bar, floors[owner]))
            room = (peak - own_bar + DROP + bonuses[owner]).clip(0, FARTHEST)
            room = np.minimum(room + (room * up_slope >> SLOPE_BITS - 1) + up, FARTHEST)
            distance, is_whole = _distance(values, room, int(self.square_shifts[index]))
            middle = peak - distance
            high[owner] = log_add(high[owner], middle + (distance * up_slope >> SLOPE_BITS) + up, UP)
            score[owner] = np.where(
                is_whole, log_add(score[owner], middle, NEAREST), np.maximum(score[owner], middle)
            )
            least = middle
            if down_slope < NO_BOUND:
                least = middle - (distance * down_slope >> SLOPE_BITS) - down
                low[owner] = np.where(is_whole, log_add(low[owner], least, DOWN), low[owner])
            bar = np.where(is_whole, np.maximum(bar, least), bar)
            if floors is not None:
                is_ordinary |= is_whole & (middle >= floors[owner])
        return ScoreIntervals(low, score, high, bonuses[:, None])


def _distance(whitened: np.ndarray, room: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    """(rows,): the sum of squares as a score, stopped once it fills the room, and whether it never did."""
    squares = np.minimum(np.abs(whitened), LARGEST_WHITENED) ** 2
    sums, limit = np.pad(squares, ((0, 0), (1, 0))).cumsum(axis=1), room << shift
    stops = np.minimum((sums[:, 1:] < limit[:, None]).sum(axis=1) + 1, squares.shape[1])
    total = sums[np.arange(len(sums)), stops]
    return np.minimum(total >> shift, FARTHEST), total < limit
