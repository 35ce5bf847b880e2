"""Statistics and the M-step of the low-rank family, in standard units.

A component's covariance is (1 − w c) T + w S, where T is the shrinkage target, S is the part of its own
covariance that its leading directions carry, and c is the share of all the scatter that those carry. Every
component has the same w, so a small class is no wider than a large one. At full rank it is plain shrinkage.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gmmnet.components import Components
from gmmnet.covariance import FAMILIES, LOW_RANK
from gmmnet.covariance.low_rank import LowRank
from gmmnet.fitting.likelihood.statistics import (
    VARIANCE_FLOOR,
    Gaussians,
    Prior,
    Statistics,
    shrinkage_target,
)
from gmmnet.fitting.table.batches import Batch
from gmmnet.scoring.backend import Moments
from gmmnet.scoring.sketches import probes

ISOTROPY = 0.5  # of the covariance against which a direction counts as leading
_TIED = FAMILIES["tied"]
_FAINTEST = 1e-10  # a direction with this share of its component's first is only rounding
_LEAST_SHARED = 1e-4  # of the target, even where the directions carry all the scatter


@dataclass(frozen=True, eq=False, kw_only=True)
class Sketched(Statistics):
    """`family` is the tied one, and `scatter` is pooled over the components."""

    leading: np.ndarray  # (k, r, n) whose outer products sum to each one's leading scatter, largest first
    carried: np.ndarray  # (k, r) the share of all the scatter that each of those is

    @staticmethod
    def of_clusters(
        batch: Batch,
        members: np.ndarray,
        centres: np.ndarray,
        bounds: np.ndarray,
        levels: np.ndarray,
        rank: int,
    ) -> "Sketched":
        """Of rows that each belong wholly to one cluster. A blank cell counts as its cluster's centre."""
        count, width = centres.shape
        mass, means = np.bincount(members, batch.weights, count), centres.copy()
        groups = np.split(np.argsort(members, kind="stable"), np.bincount(members).cumsum()[:-1])
        offsets = np.nan_to_num(batch.rows[:, :width] - centres[members], copy=False)
        for cluster, group in enumerate(groups):
            shift = batch.weights[group] @ offsets[group] / mass[cluster]
            means[cluster] += shift
            offsets[group] -= shift
        offsets *= np.sqrt(batch.weights)[:, None]
        scatter = (offsets.T @ offsets)[None]
        leading, carried = _leading([offsets[group] for group in groups], scatter, mass.sum(), rank)
        counts = np.zeros((count, levels[-1]))
        positions = batch.rows[:, width:].astype(int) + levels[:-1]
        np.add.at(
            counts, (members[:, None], positions), batch.weights[:, None] * (batch.rows[:, width:] >= 0)
        )
        tables = (counts, levels) if levels[-1] else (None, None)
        return Sketched(_TIED, mass, means, scatter, bounds, *tables, leading=leading, carried=carried)

    @staticmethod
    def from_moments(components: Components, moments: Moments) -> "Sketched":
        """Nyström's approximation from each sketch, which is one more step of power iteration."""
        pooled = Statistics.from_moments(replace(components, family=_TIED), moments)
        along, shifts = probes(components.whiteners), (pooled.means - components.means)[:, None]
        sketches = moments.sketches - pooled.mass[:, None, None] * (along @ shifts.mT) * shifts
        variances, axes = np.linalg.eigh(sketches @ along.mT)
        # Where rows coincide the scatter is what rounding left of a difference, so the mass sets the floor.
        is_kept = variances > _FAINTEST * (variances[:, -1:] + pooled.mass[:, None])
        factors = (axes * (is_kept / np.sqrt(np.where(is_kept, variances, 1)))[:, None]).mT @ sketches
        leading, carried = _leading(list(factors), pooled.scatter, pooled.mass.sum(), along.shape[1])
        return Sketched(**vars(pooled), leading=leading, carried=carried)

    def maximise(self, prior: Prior, pool: Statistics | None = None) -> Gaussians:
        total, width = self.mass.sum(), self.means.shape[1]
        pooled = (pool or self).scatter / total
        own = 1 / (1 + prior.strength * width / self.mass.mean())
        rest = max(1 - own * self.carried[:, : prior.rank].sum(), _LEAST_SHARED)
        target, sphere = shrinkage_target(_TIED, pooled, prior.isotropy)
        floor = prior.blur**2 * _TIED.diagonals(pooled) + max(VARIANCE_FLOOR - rest * sphere, 0)
        shared = rest * target + prior.slack + _TIED.independent(floor)
        loadings = self.leading[:, : prior.rank] * np.sqrt(own / self.mass)[:, None, None]
        covariances: np.ndarray = LowRank.of(shared, loadings)  # type: ignore[assignment]
        return Gaussians(
            LOW_RANK,
            self.mass / total,
            self.means,
            covariances,
            self.class_bounds,
            self.tables(prior.smoothing),
        )

    def stand_ins(self, prior: Prior, counts: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Draws, since exact statistics would take more rows for each component than there are columns."""
        leading = self.leading.reshape(-1, self.means.shape[1])
        variances, axes = np.linalg.eigh((self.scatter - leading.T @ leading) / self.mass.sum() + prior.slack)
        rest = np.sqrt(np.maximum(variances.T, 0)) * axes[0].T
        for own, mass, count in zip(self.leading, self.mass, np.maximum(counts, 2), strict=True):
            draws = rng.standard_normal((count, len(rest) + len(own)))
            draws = (draws - draws.mean(axis=0)) * np.sqrt(count / (count - 1))
            yield draws[:, : len(rest)] @ rest + draws[:, len(rest) :] @ own / np.sqrt(mass)

    def _of_components(self, kept: np.ndarray) -> Self:
        return replace(super()._of_components(kept), leading=self.leading[kept], carried=self.carried[kept])


def _leading(
    factors: list[np.ndarray], scatter: np.ndarray, mass: float, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """`Sketched`'s two arrays, where each component's scatter is the sum of its factor's rows' squares."""
    width = scatter.shape[1]
    whitener = _TIED.whiteners(shrinkage_target(_TIED, scatter / mass, ISOTROPY)[0], is_standard=True)[0]
    leading, carried = np.zeros((len(factors), rank, width)), np.zeros((len(factors), rank))
    for rows, directions, sizes in zip(factors, leading, carried, strict=True) if rank else ():
        is_tall = len(rows) > width
        if is_tall:
            squares = whitener @ (rows.T @ rows) @ whitener.T
        else:
            whitened = rows @ whitener.T
            squares = whitened @ whitened.T
        variances, axes = np.linalg.eigh(squares)
        variances, axes = variances[::-1][:rank], axes[:, ::-1][:, :rank]
        count = np.count_nonzero(variances > _FAINTEST * max(variances[0], 0))
        variances, axes = variances[:count], axes[:, :count]
        mixing = rows @ (whitener.T @ axes) / np.sqrt(variances) if is_tall else axes
        directions[:count], sizes[:count] = mixing.T @ rows, variances
    return leading, carried / (np.vdot(whitener @ scatter[0], whitener) or 1)
