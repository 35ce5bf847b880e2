"""A bounded sample of a table, which is the same however the table is cut up.

Every row draws a random key from its position alone, and the rows with the lowest keys stay. So a file
that is sorted by class is sampled as fairly as a shuffled one, and two samples merge into the sample of
both. Dividing the key by the row's weight makes this priority sampling. Each stratum (a class, or the
unlabelled rows) also keeps its own lowest few, so a rare class is never lost.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmnet.base.spaces import on_host

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 2**24  # a wide table gets fewer rows
_LEAST_SAMPLE_ROWS = 2_000
_RESERVE_SHARE = 0.2  # this much more room is shared equally among the strata
_LEAST_RESERVE = 5  # a row for each fold


def capacity(width: int) -> int:
    """The rows that are kept whatever their class. A table with no more than this is kept whole."""
    return min(SAMPLE_ROWS, max(SAMPLE_CELLS // width, _LEAST_SAMPLE_ROWS))


def draw_keys(seed: int, first_row: int, weights: np.ndarray) -> np.ndarray:
    """(r,) the logarithm of a uniform draw over the weight, for consecutive rows."""
    uniforms = 1 - np.random.Generator(np.random.PCG64(seed).advance(first_row)).random(len(weights))
    with np.errstate(divide="ignore"):
        return np.log(uniforms) - np.log(weights)


@dataclass(frozen=True, eq=False)
class Reservoir:
    """Rows in table order. Those of a fresh one may be any number, and lie on a device."""

    rows: Any  # (r, n)
    strata: np.ndarray  # (r,) from 0 up
    weights: np.ndarray  # (r,) positive
    keys: np.ndarray  # (r,)
    groups: np.ndarray  # (r,) objects; None where the row is in no group
    dropped: np.ndarray  # (strata,) the weight of the rows that were not kept

    @staticmethod
    def empty(width: int) -> "Reservoir":
        none = np.empty(0)
        return Reservoir(np.empty((0, width)), none.astype(int), none, none, none.astype(object), np.zeros(1))

    @property
    def is_whole(self) -> bool:
        return not self.dropped.any()

    def merged(self, later: "Reservoir") -> "Reservoir":
        """`later` numbers its strata as this one does, and may have more. Only its kept rows are copied."""
        strata, weights, keys, groups = (
            np.concatenate([getattr(self, name), getattr(later, name)])
            for name in ("strata", "weights", "keys", "groups")
        )
        kept = _lowest(keys, strata, capacity(self.rows.shape[1]))
        dropped = later.dropped + np.bincount(strata[~kept], weights[~kept], len(later.dropped))
        dropped[: len(self.dropped)] += self.dropped
        own, new = map(np.flatnonzero, np.split(kept, [len(self.keys)]))
        rows = np.empty((len(own) + len(new), self.rows.shape[1]))
        self.rows.take(own, axis=0, out=rows[: len(own)], mode="clip")  # the one mode that needs no buffer
        rows[len(own) :] = on_host(later.rows[new])
        return Reservoir(rows, strata[kept], weights[kept], keys[kept], groups[kept], dropped)

    def inflated_weights(self) -> np.ndarray:
        """(r,) weights with which the kept rows stand for all, and each stratum has its true total.

        A row so heavy that it would stay whatever it drew stands only for itself. The others were kept in
        proportion to their weights, so they share the rest equally.
        """
        highest_keys = np.full(len(self.dropped), -np.inf)
        np.maximum.at(highest_keys, self.strata, self.keys)
        light = (self.dropped[self.strata] > 0) & (-np.log(self.weights) >= highest_keys[self.strata])
        strata = self.strata[light]
        totals = self.dropped + np.bincount(strata, self.weights[light], len(self.dropped))
        weights = self.weights.copy()
        weights[light] = totals[strata] / np.bincount(strata)[strata]
        return weights

    def group_numbers(self) -> np.ndarray | None:
        """(r,) numbered by first appearance. A row in no group is a group of its own."""
        if all(group is None for group in self.groups):
            return None
        first_rows: dict[Any, int] = {}
        return np.array(
            [
                row if group is None else first_rows.setdefault(group, row)
                for row, group in enumerate(self.groups)
            ]
        )


def _lowest(keys: np.ndarray, strata: np.ndarray, count: int) -> np.ndarray:
    """(r,) whether a key is among the `count` lowest of all, or within its stratum's reserve.

    More rows only ever make both tests harder, which is why the order of merging does not matter.
    """
    if len(keys) <= count:
        return np.ones(len(keys), bool)
    kept = keys <= np.partition(keys, count - 1)[count - 1]
    sizes = np.bincount(strata)
    reserve = max(int(count * _RESERVE_SHARE) // int(np.count_nonzero(sizes)), _LEAST_RESERVE)
    is_short = np.bincount(strata[kept], minlength=len(sizes)) < reserve
    short = np.flatnonzero(is_short[strata])
    short = short[np.lexsort((keys[short], strata[short]))]
    ranks = np.arange(len(short)) - np.searchsorted(strata[short], strata[short])
    kept[short[ranks < reserve]] = True
    return kept
