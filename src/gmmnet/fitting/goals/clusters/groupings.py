"""The starts of a search. Each shares the same few thousand rows out among clusters, and serves any model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

import numpy as np

from gmmnet.fitting.goals.clusters import hierarchy
from gmmnet.fitting.goals.clusters.starts import thinned
from gmmnet.fitting.likelihood import kmeans
from gmmnet.fitting.likelihood.starts import as_points
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import Batch

_FAINT_VARIANCE = 1e-3  # in standard units: a direction with less is not blown up
_SMALL_GROUPS, _GROUP_ROWS = 48, 3  # the most from which merging begins, and the fewest rows for each
_MOST_CHANGES = 6  # of each kind, to a fitted clustering


@dataclass(frozen=True, eq=False)
class Grouping:
    count: int
    members: np.ndarray  # (r,) a cluster may have none


class Groupings:
    """None of them depends on the columns' units."""

    def __init__(self, data: Prepared, most_clusters: int) -> None:
        self._data, self._width = data, len(data.scaling.modelled)
        self._generator = np.random.default_rng(data.seed)
        self._chosen, self._weights = thinned(data, most_clusters, self._generator)
        self.is_thinned = len(self._chosen) < len(data.batch.rows)

    def batch(self, data: Prepared) -> Batch:
        """The rows, in the units of this form of the data."""
        return Batch(data.batch.rows[self._chosen], 0 * self._chosen, self._weights)

    def usual(self, count: int) -> list[Grouping]:
        """k-means' best effort, and then a level of each hierarchy."""
        found = [kmeans.cluster_well(self._spaces[0], self._weights, count, self._generator)[1]]
        found += [levels[count - 1] for levels in self._hierarchies if count <= len(levels)]
        return _distinct(count, found)

    def random(self, count: int, starts: int) -> list[Grouping]:
        """Quick runs of k-means, in each space by turns."""
        spaces = zip(range(starts), cycle(self._spaces[::-1]))
        return _distinct(
            count, [kmeans.cluster(each, self._weights, count, self._generator)[1] for _, each in spaces]
        )

    def around(self, log_joint: np.ndarray) -> list[Grouping]:
        """A fit's own clusters, from its (r, k) scores of the rows, and those with one dropped or split."""
        members, count = log_joint.argmax(axis=1), log_joint.shape[1]
        by_size = np.argsort(np.bincount(members, self._weights, count), kind="stable")
        dropped = [
            np.delete(log_joint, each, 1).argmax(axis=1) for each in by_size[:_MOST_CHANGES] if count > 1
        ]
        split = [self._split(members, each, count) for each in by_size[-_MOST_CHANGES:]]
        return [Grouping(count, members), *_distinct(count - 1, dropped), *_distinct(count + 1, split)]

    @cached_property
    def _spaces(self) -> list[np.ndarray]:
        """In standard units, columns that go together count many times over.

        The other spaces undo that by half and wholly or, where there are levels, leave those out.
        """
        rows, width = self._data.batch.rows[self._chosen], self._width
        if width < self._data.width:
            return [as_points(rows, width), *([rows[:, :width]] if width else [])]
        filled = np.nan_to_num(rows)
        filled = filled - np.average(filled, axis=0, weights=self._weights)
        variances, axes = np.linalg.eigh((filled.T * self._weights) @ filled / self._weights.sum())
        variances = np.maximum(variances, 0) + _FAINT_VARIANCE
        return [rows, *(filled @ (axes / variances**power) @ axes.T for power in (0.25, 0.5))]

    @cached_property
    def _hierarchies(self) -> list[list[np.ndarray]]:
        count = min(_SMALL_GROUPS, len(self._chosen) // _GROUP_ROWS)
        return [
            hierarchy.merged(
                points, self._weights, kmeans.cluster(points, self._weights, count, self._generator)[1]
            )
            for points in (self._spaces[1:] if count > 1 else ())
        ]

    def _split(self, members: np.ndarray, cluster: int, new: int) -> np.ndarray:
        own, members = np.flatnonzero(members == cluster), members.copy()
        if len(own) > 1:
            halves = kmeans.cluster(self._spaces[0][own], self._weights[own], 2, self._generator)[1]
            members[own[halves == 1]] = new
        return members


def _distinct(count: int, memberships: Sequence[np.ndarray]) -> list[Grouping]:
    """Whatever numbers their clusters have."""
    found: dict[bytes, Grouping] = {}
    for members in memberships:
        _, first_rows, places = np.unique(members, return_index=True, return_inverse=True)
        found.setdefault(first_rows[places].tobytes(), Grouping(count, members))
    return list(found.values())
