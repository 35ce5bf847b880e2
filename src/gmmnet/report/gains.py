"""How well a rare class is found by going down the rows from the likeliest: precision, recall and lift."""

from dataclasses import dataclass

import numpy as np

_UNEVEN = 0.5  # the rare class has at most this many rows for each of the commonest
_FEWEST_MEMBERS = 5
_DEPTHS = (0.01, 0.05, 0.1, 0.2, 0.5)
_FEWEST_TOP_ROWS = 10


@dataclass(frozen=True)
class Lift:
    depth: float  # the share of the rows that are taken
    rows: int
    precision: float
    recall: float
    lift: float  # the precision, over that of a random pick


@dataclass(frozen=True, eq=False)
class Gains:
    """Each array has an entry for each distinct probability of the class, from the highest down."""

    index: int  # of the class
    taken: np.ndarray  # the rows with that probability or more
    found: np.ndarray  # those of them that are of the class

    @property
    def share(self) -> float:
        return float(self.found[-1] / self.taken[-1])

    @property
    def precision(self) -> np.ndarray:
        return self.found / self.taken

    @property
    def recall(self) -> np.ndarray:
        return self.found / self.found[-1]

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    @property
    def lifts(self) -> list[Lift]:
        """Rows that tie are taken at random."""
        lines = []
        for depth in _DEPTHS:
            if (rows := round(depth * self.taken[-1])) >= _FEWEST_TOP_ROWS:
                found = float(np.interp(rows, np.append(0, self.taken), np.append(0, self.found)))
                lines.append(
                    Lift(depth, rows, found / rows, found / self.found[-1], found / rows / self.share)
                )
        return lines


def rare_class(sizes: np.ndarray, costs: np.ndarray) -> int | None:
    """From (c,) rows in each class: the costliest of the rare classes, or of equals the rarest, if any is."""
    if 2 * sizes.max() <= sizes.sum() and costs.min() == costs.max():
        return None  # the error speaks well enough for classes of which none dominates
    rare = np.flatnonzero((sizes >= _FEWEST_MEMBERS) & (sizes <= _UNEVEN * sizes.max()))
    return int(rare[np.lexsort((sizes[rare], -costs[rare]))[0]]) if len(rare) else None
