"""How well a model's clusters agree with the groups that a column of the table gives."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gmmnet.base import limits


class KnownGroups:
    """Counts of rows by group and cluster, added up batch by batch."""

    def __init__(self, clusters: int) -> None:
        self._clusters = clusters
        self._counts: dict[Any, np.ndarray] = {}

    def add(self, distinct: Sequence[Any], codes: np.ndarray, clusters: np.ndarray) -> None:
        """`codes` (rows,) index the distinct labels, and -1 is a blank."""
        used, places = np.unique(codes[codes >= 0], return_inverse=True)
        groups = [distinct[code] for code in used.tolist()]
        remedy = "Is it an ID or a measurement? Name a column of groups."
        limits.check_limit(len({*self._counts, *groups}), limits.MAX_CLASSES, "known groups", remedy)
        counts = np.zeros((len(groups), self._clusters), np.int64)
        np.add.at(counts, (places, clusters[codes >= 0]), 1)
        for group, row in zip(groups, counts, strict=True):
            self._counts[group] = self._counts.get(group, 0) + row

    @property
    def groups(self) -> list[Any]:
        """Sorted, with numbers that are written as text in the order of their values."""
        return sorted(self._counts, key=lambda group: (len(str(group)) * str(group).isdecimal(), group))

    @property
    def counts(self) -> np.ndarray:
        """(groups, clusters)."""
        return np.array([self._counts[group] for group in self.groups], np.int64).reshape(-1, self._clusters)

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def adjusted_rand_index(self) -> float:
        """1 where the same pairs of rows are together in both, and 0 on average by chance."""
        counts = self.counts
        both, every = _pairs(counts[counts > 1].tolist()), _pairs([self.rows])
        in_groups, in_clusters = (_pairs(counts.sum(axis=axis).tolist()) for axis in (1, 0))
        # Python's whole numbers, because these products pass 64 bits from 80,000 rows.
        chance = 2 * in_groups * in_clusters
        most = (in_groups + in_clusters) * every - chance
        return (2 * both * every - chance) / most if most else 1.0


def _pairs(sizes: Iterable[int]) -> int:
    return sum(math.comb(size, 2) for size in sizes)
