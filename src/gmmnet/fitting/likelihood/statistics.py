"""Sufficient statistics, and the M-step that turns them into Gaussians. All is in standard units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gmmnet.columns.level_tables import LevelTables
from gmmnet.components import Components
from gmmnet.covariance import Family
from gmmnet.scoring.backend import Moments

VARIANCE_FLOOR = 1e-10  # in any direction; it binds only where the likelihood is all but unbounded
_LEAST_TARGET_VARIANCE = 1e-6  # for tables in which no component has any spread
_LEAST_SHARE = 1e-30  # a component that loses all its rows keeps its place
_LEAST_LEVEL_SHARE = 1e-5  # no level is impossible, even under maximum likelihood or in a fold that lacks it


@dataclass(frozen=True, eq=False)
class Prior:
    """Each covariance is pulled towards a target: the covariance pooled over all components."""

    strength: float  # the target counts as this much row weight for each column; 0 is maximum likelihood
    isotropy: float  # the share of the target that is replaced by a sphere of the same size
    kinship: float = 0.0  # the share of the result that is replaced by the covariance pooled within the class
    smoothing: float = 0.0  # the row weight that pulls each table of levels towards the whole table's shares
    slack: np.ndarray | float = 0.0  # added to every covariance
    blur: float = 0.0  # each variance also gains the square of this, times that of its column in its class
    is_even: bool = False  # each class's share of the prior follows its size, so that all are shrunk alike
    rank: int = 0  # the directions that a component has to itself, in the low-rank family


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Shaped like a Mixture's parameters, but sorted by class, in standard units and unchecked."""

    family: Family
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    class_bounds: np.ndarray
    tables: LevelTables | None

    @staticmethod
    def of(model: Components) -> "Gaussians":
        return Gaussians(
            model.family,
            np.exp(model.log_weights),
            model.means,
            model.covariances,
            model.class_bounds,
            model.tables,
        )

    def whitened(self) -> Components:
        whiteners = self.family.whiteners(self.covariances, is_standard=True)
        return Components.weighted(
            self.family, self.weights, self.means, whiteners, self.class_bounds, self.tables
        )


@dataclass(frozen=True, eq=False)
class Statistics:
    family: Family
    mass: np.ndarray  # (k,) the row weight that each component explains
    means: np.ndarray  # (k, n)
    scatter: np.ndarray  # sums of squares about the means, in the family's shape
    class_bounds: np.ndarray  # (c + 1,)
    levels: np.ndarray | None = None  # (k, L) the row weight that has each level
    level_bounds: np.ndarray | None = None

    @staticmethod
    def from_moments(components: Components, moments: Moments) -> "Statistics":
        """`moments` are sums about the means of `components`."""
        family, mass = components.family, np.maximum(moments.mass, _LEAST_SHARE * moments.mass.sum())
        shifts = moments.first / mass[:, None]
        scatter = moments.second - family.outer(mass, shifts)
        return Statistics(
            family,
            mass,
            components.means + shifts,
            scatter,
            components.class_bounds,
            moments.levels,
            components.tables.bounds if components.tables else None,
        )

    def __add__(self, other: "Statistics") -> "Statistics":
        """The statistics of both sets of rows together, which have no levels."""
        mass, gaps = self.mass + other.mass, other.means - self.means
        shares = other.mass / mass
        scatter = self.scatter + other.scatter + self.family.outer(self.mass * shares, gaps)
        return replace(self, mass=mass, means=self.means + shares[:, None] * gaps, scatter=scatter)

    def without_lighter_than(self, least_mass: float) -> "Statistics":
        """Drop the components that explain next to nothing, but never a class's heaviest."""
        starts = self.class_bounds[:-1]
        heaviest = np.repeat(np.maximum.reduceat(self.mass, starts), np.diff(self.class_bounds))
        return self.keeping(self.mass >= np.minimum(least_mass, heaviest))

    def keeping(self, kept: np.ndarray) -> "Statistics":
        """`kept` (k,) must mark a component of each class."""
        if kept.all():
            return self
        starts = self.class_bounds[:-1]
        bounds = np.append(0, kept.cumsum())[self.class_bounds]
        mass = self.mass[kept]
        growth = np.add.reduceat(self.mass, starts) / np.add.reduceat(mass, bounds[:-1])  # keeps the priors
        grown = mass * np.repeat(growth, np.diff(bounds))
        return replace(self._of_components(kept), mass=grown, class_bounds=bounds)

    def _of_components(self, kept: np.ndarray) -> Self:
        levels = None if self.levels is None else self.levels[kept]
        return replace(
            self, means=self.means[kept], scatter=self.family.take(self.scatter, kept), levels=levels
        )

    def maximise(self, prior: Prior, pool: "Statistics | None" = None) -> Gaussians:
        """The M-step. The prior's target is pooled over these statistics, unless others are given."""
        family, width = self.family, self.means.shape[1]
        weights = self.mass / self.mass.sum()
        if width == 0:
            return Gaussians(
                family, weights, self.means, self.scatter, self.class_bounds, self.tables(prior.smoothing)
            )
        scatter = family.constrained(self.scatter)
        pooled = (scatter if pool is None else family.constrained(pool.scatter)).sum(axis=0) / self.mass.sum()
        target, sphere = shrinkage_target(family, pooled, prior.isotropy)
        prior_mass: Any = prior.strength * width * (self._relative_sizes() if prior.is_even else 1)
        own_mass, common_mass = prior.kinship * prior_mass, (1 - prior.kinship) * prior_mass
        total_mass = family.pooled(self.mass) + prior_mass
        covariances = scatter + common_mass * target
        if prior.kinship and prior.strength:
            own_mass = np.broadcast_to(own_mass, total_mass.shape)
            for kin in map(slice, self.class_bounds[:-1], self.class_bounds[1:]):
                covariances[kin] += scatter[kin].sum(axis=0) * (own_mass[kin] / self.mass[kin].sum())
        covariances /= total_mass
        covariances += prior.slack
        if prior.blur:
            covariances += prior.blur**2 * self._class_variances(scatter)
        if np.min(common_mass) * sphere < VARIANCE_FLOOR * total_mass.max():
            # Raising the low eigenvalues is the exact M-step under a floor, so the likelihood never falls.
            covariances = family.floored(covariances, VARIANCE_FLOOR)
        return Gaussians(
            family, weights, self.means, covariances, self.class_bounds, self.tables(prior.smoothing)
        )

    def _relative_sizes(self) -> np.ndarray:
        """Of each component's class, shaped to scale its second moment.

        Under one prior mass a small class keeps more of the target, and so is wider in every direction that
        its rows do not span. Over many columns, that volume outweighs the evidence and it loses its rows.
        """
        totals = np.add.reduceat(self.mass, self.class_bounds[:-1])
        return self.family.pooled(np.repeat(totals / totals.mean(), np.diff(self.class_bounds)))

    def stand_ins(self, prior: Prior, counts: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """For each component, at least so many offsets from its mean that have exactly its statistics."""
        # The draws are not rounded as the rows were, so a fit to them would not find the floor by itself.
        covariances = self.scatter / self.family.pooled(self.mass) + prior.slack
        for component, count in enumerate(counts.tolist()):
            yield self.family.exact_offsets(covariances[component % len(covariances)], count, rng)

    def _class_variances(self, scatter: np.ndarray) -> np.ndarray:
        """A diagonal stack, pooled within each class so that a wide class cannot blur a narrow one."""
        family, bounds = self.family, np.array([0, 1]) if self.family.is_shared else self.class_bounds
        squares = np.add.reduceat(family.diagonals(scatter), bounds[:-1])
        variances = squares / np.add.reduceat(self.mass, bounds[:-1])[:, None]
        return family.independent(np.repeat(variances, np.diff(bounds), axis=0))

    def tables(self, smoothing: float = 0.0) -> LevelTables | None:
        if self.levels is None or self.level_bounds is None:
            return None
        overall = np.maximum(self.levels.sum(axis=0) / self.mass.sum(), _LEAST_LEVEL_SHARE)
        pull = np.maximum(smoothing, _LEAST_LEVEL_SHARE * self.mass[:, None])
        return LevelTables.of_logits(np.log(self.levels + pull * overall), self.level_bounds)[0]


def shrinkage_target(family: Family, pooled: np.ndarray, isotropy: float) -> tuple[np.ndarray, float]:
    """The pooled covariance with this share of it made spherical, and the variance that the sphere gives."""
    sphere = isotropy * max(family.diagonals(pooled).mean(), _LEAST_TARGET_VARIANCE)
    return (1 - isotropy) * pooled + sphere * family.identity(pooled.shape[-1]), sphere
