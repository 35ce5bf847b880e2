"""The E-step of the low-rank family, on the host.

No component's second moment is summed whole. The sums are one matrix pooled over them all, and for each a
*sketch*: its second moment times the few directions that it has now.
"""

from collections.abc import Iterator

import numpy as np

from gmmnet.base.spaces import HOST, on_host
from gmmnet.components import Components
from gmmnet.covariance.low_rank import Whiteners, times
from gmmnet.scoring.backend import Moments, WeightedRows
from gmmnet.scoring.low_rank import LowRankBackend, Neighbourhood

_ROWS_AT_ONCE = 2048
_LEAST_SHARE = 1e-8  # of a row; a component that has less does not pay to square it


def probes(whiteners: Whiteners) -> np.ndarray:
    """(k, r, n): what the sketches are taken along. A direction that adds no variance is left out."""
    lengths = np.sqrt(whiteners.gains)[:, :, None]
    is_used = lengths > 1e-7 * lengths.max(axis=1, keepdims=True, initial=0)
    directions = np.divide(whiteners.spreads, lengths, out=np.zeros_like(whiteners.spreads), where=is_used)
    return times(directions, whiteners.triangle[0])


def sketched_moments(components: Components, table: WeightedRows) -> Moments:
    backend, along, tables = LowRankBackend(components), probes(components.whiteners), components.tables
    count, width = components.means.shape
    mass, first, sketches = np.zeros(count), np.zeros((count, width)), np.zeros_like(along)
    levels, pool, log_likelihood = np.zeros(tables.padded.shape if tables else 0), _Pool(width), 0.0
    with HOST.computing():
        for own, rows, weights, scores in _scored(backend, components, table):
            tops = np.maximum(scores.max(axis=1), np.finfo(float).min)
            ratios = np.exp(scores - tops[:, None])
            totals = ratios.sum(axis=1)  # at least 1, or 0 for a row that no component explains
            log_likelihood += weights @ (tops + np.log(totals))
            for component, shares in zip(own, ratios.T / np.maximum(totals, 1), strict=True):
                kept = shares > _LEAST_SHARE
                owned, shares = rows[kept], (shares * weights)[kept]
                alone = Neighbourhood(
                    components, component[None], components.means[component], backend.shared
                )
                offsets, uncertainty = alone.completed(owned[:, :width], shares)
                mass[component] += shares.sum()
                first[component] += shares @ offsets
                offsets *= np.sqrt(shares)[:, None]
                sketches[component] += (along[component] @ offsets.T) @ offsets
                pool.add(offsets)
                if uncertainty is not None:
                    sketches[component] += along[component] @ uncertainty
                    pool.total += uncertainty
                if tables:
                    np.add.at(levels[component], tables.positions(owned), shares[:, None])
        second = pool.summed()[None]
    return Moments(mass, first, second, log_likelihood, levels[:, :-1] if tables else None, sketches)


def _scored(
    backend: LowRankBackend, components: Components, table: WeightedRows
) -> Iterator[tuple[np.ndarray, ...]]:
    """Components, some of the rows that they may share, those rows' weights, and their (r, k) scores."""
    everyone, bounds = np.arange(len(components.means)), components.class_bounds
    for index in np.unique(table.classes):
        own = everyone if index < 0 else everyone[bounds[index] : bounds[index + 1]]
        members = np.flatnonzero((table.classes == index) & (table.weights > 0))
        neighbourhoods = backend.neighbourhoods(own)
        for start in range(0, len(members), backend.rows_at_once):
            chosen = members[start : start + backend.rows_at_once]
            rows = on_host(table.rows[chosen])
            yield own, rows, table.weights[chosen], backend.scores(rows, neighbourhoods)


class _Pool:
    """A sum of outer products. Rows wait until they are many, since every product rewrites the whole sum."""

    def __init__(self, width: int) -> None:
        self.total = np.zeros((width, width))
        self._waiting: list[np.ndarray] = []

    def add(self, rows: np.ndarray) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= _ROWS_AT_ONCE:
            self.summed()

    def summed(self) -> np.ndarray:
        if self._waiting:
            rows, self._waiting = np.concatenate(self._waiting), []
            self.total += rows.T @ rows
        return self.total
