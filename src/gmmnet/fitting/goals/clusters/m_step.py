"""Maximum-likelihood EM for one table and one model, and what keeps its covariances from vanishing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import to_host
from gmmnet.components import Components
from gmmnet.covariance import Family
from gmmnet.fitting.goals.clusters.constraints import CovarianceModel
from gmmnet.fitting.goals.clusters.options import ClusterOptions
from gmmnet.fitting.likelihood.em import EStep, alternate, e_step_on, e_step_over
from gmmnet.fitting.likelihood.statistics import Gaussians, Statistics
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.prepare.scaling import Scaling
from gmmnet.fitting.table.batches import Batch

_LEAST_VARIANCE = 1e-12  # in standard units: safely above the rounding of the sums
_LEAST_FREE_SHARE = 1e-14  # of a column's variance that the others must leave, for a matrix to factor again
_ON_THE_FLOOR = 1.01  # times the floor
_NARROW = 0.2  # of the variance that the components have on average in the same direction
_ROUNDS = 200  # of an M-step that has no closed form. A search takes one, and leaves the rest to EM.
_TIED_ROWS = 2  # for each distinct value, from which a column is taken to be rounded


@dataclass(frozen=True, eq=False)
class ClusterEM:
    """All is in standard units, for the n modelled columns."""

    data: Prepared  # in the model's family
    model: CovarianceModel
    ridge: np.ndarray  # (n,) added to the variances
    floor: np.ndarray | None  # (n,) no covariance is narrower, in any direction, than these variances

    @staticmethod
    def of(data: Prepared, model: CovarianceModel, options: ClusterOptions) -> "ClusterEM":
        """scikit-learn's ridge is in the user's units. A search has a floor that follows the columns'."""
        data = data.in_family(model.family, data.engine)
        scales = data.scaling.scales[data.scaling.modelled]
        if not options.is_searched:
            return ClusterEM(data, model, options.reg_covar / scales**2, None)
        # Summed over a grid of rounded values, a Gaussian this wide gives 1 to within 1e-4, wherever it lies.
        # A narrower one would gain by sitting on a value.
        floor = (_rounding_steps(data) / scales) ** 2 / 2
        floor = np.maximum(floor, max(options.reg_covar, _LEAST_VARIANCE))
        return ClusterEM(data, model, 0 * scales, data.family.constrained(floor[None])[0])

    @property
    def on_table(self) -> EStep:
        data = self.data
        return (
            e_step_over(data.whole, data.scaling, data.engine)
            if data.whole
            else e_step_on(data.batch, data.engine)
        )

    @cached_property
    def sample_units(self) -> float:
        """What takes a mean log-likelihood on the sample to the user's units, when it is subtracted."""
        return self._log_units(_filled(self.data.batch))

    @cached_property
    def table_units(self) -> float:
        """The same for the whole table, which may have another share of blanks."""
        data = self.data
        if data.whole is None or not data.census.missing_cells:
            return self.sample_units
        return self._log_units(data.whole.sum(partial(_filled_cells, data.scaling)))

    def _log_units(self, filled: np.ndarray) -> float:
        scaling = self.data.scaling
        # Each row lies at the peak of a constant column's stated density.
        has_value = np.array([len(shape.values) > 0 for shape in self.data.shapes.values()], bool)
        peaks = np.log(scaling.scales[has_value & ~scaling.varying] * math.sqrt(2 * math.pi)).sum()
        return float(
            filled[: len(self.ridge)] @ np.log(scaling.scales[scaling.modelled]) / filled[-1] + peaks
        )

    def climb(
        self,
        e_step: EStep,
        start: Gaussians,
        max_iter: int,
        tol: float,
        watch: Callable[[list[float]], None] = lambda _trace: None,
        before: float = -math.inf,
    ) -> "Ascent":
        latest = start

        def m_step(statistics: Statistics) -> Components:
            nonlocal latest
            latest = self.maximise(statistics, latest)
            return self.whitened(latest)

        run = alternate(e_step, m_step, self.whitened(start), max_iter, tol, watch, before)
        return Ascent(self, self.finish(run.statistics, latest), run.log_likelihoods, run.converged)

    def whitened(self, gaussians: Gaussians) -> Components:
        """Or a refusal, if nothing keeps a covariance from vanishing and one has."""
        if model := _factored(gaussians):
            return model
        if self.floor is None and not self.ridge.any():
            raise RefusalError(
                "A component has collapsed onto too few distinct rows to have a covariance. "
                "Raise reg_covar above 0, or use fewer components."
            )
        return _mended(gaussians).whitened()

    def finish(self, statistics: Statistics, earlier: Gaussians | None = None) -> Gaussians:
        """The last M-step, whose covariances can be factored in any units and any order of the columns."""
        gaussians, family = self.maximise(statistics, earlier), statistics.family
        if model := _factored(gaussians):
            inflation = family.diagonals(model.whiteners) ** 2 * family.diagonals(gaussians.covariances)
            if (inflation * _LEAST_FREE_SHARE < 1).all():
                return gaussians
        return _mended(gaussians)

    def maximise(self, statistics: Statistics, earlier: Gaussians | None = None) -> Gaussians:
        """The M-step, from the parameters that gave these statistics. Each class is a mixture of its own."""
        family, mass, bounds = statistics.family, statistics.mass, statistics.class_bounds
        identity = family.identity(len(self.ridge))
        covariances = family.constrained(statistics.scatter) / family.pooled(mass) + self.ridge * identity
        if not (self.model.is_family and family.name == self.model.family.name):
            units, rounds = self._model_units, _ROUNDS if self.floor is None else 1
            own = family.rescaled(covariances, units)
            start = own if earlier is None else family.rescaled(earlier.covariances, units)
            covariances = family.rescaled(self.model.maximise(own, mass, bounds, start, rounds), 1 / units)
        if self.floor is not None and not _is_definite(family, covariances - self.floor * identity):
            covariances = _floored(family, covariances, self.floor)
        weights = mass / np.add.reduceat(mass, bounds[:-1]).repeat(bounds[1:] - bounds[:-1])
        return Gaussians(family, weights, statistics.means, covariances, bounds, statistics.tables())

    @cached_property
    def _model_units(self) -> np.ndarray:
        """(n,) the factors that take standard units to those in which the model's constraint holds."""
        scales = self.data.scaling.scales[self.data.scaling.modelled]
        return scales / scales.max(initial=0) if self.model.turns_in_user_units else np.ones(len(scales))

    def have_collapsed(self, gaussians: Gaussians) -> np.ndarray:
        """For each class, whether a cluster rests on the floor in a direction in which others are far wider.

        Its likelihood then comes from rows that tie, and would be as high as the floor is low.
        """
        assert self.floor is not None
        family, bounds = gaussians.family, gaussians.class_bounds
        if family.is_shared or not len(self.floor):
            return np.zeros(len(bounds) - 1, bool)
        own = family.rescaled(gaussians.covariances, 1 / np.sqrt(self.floor))
        if _is_definite(family, own - _ON_THE_FLOOR * family.identity(len(self.floor))):
            return np.zeros(len(bounds) - 1, bool)
        usual = np.add.reduceat((own.T * gaussians.weights).T, bounds[:-1]).repeat(np.diff(bounds), axis=0)
        if not family.is_diagonal:
            own, axes = np.linalg.eigh(own)
            usual = (axes * (usual @ axes)).sum(axis=1)
        is_narrow = ((own < _ON_THE_FLOOR) & (own < _NARROW * usual)).any(axis=1)
        return np.logical_or.reduceat(is_narrow, bounds[:-1])


@dataclass(frozen=True, eq=False)
class Ascent:
    """Where one start led."""

    em: ClusterEM
    gaussians: Gaussians
    log_likelihoods: tuple[float, ...] = ()  # in standard units
    converged: bool = False


def _floored(family: Family, covariances: np.ndarray, floor: np.ndarray) -> np.ndarray:
    if family.is_diagonal:
        return np.maximum(covariances, floor)
    units = np.sqrt(floor)
    variances, axes = np.linalg.eigh(family.rescaled(covariances, 1 / units))
    return covariances + family.rescaled((axes * np.maximum(1 - variances, 0)[:, None]) @ axes.mT, units)


def _filled(batch: Batch) -> np.ndarray:
    """For each column the weight of the rows that have a cell in it, and then the weight of all."""
    return np.append(batch.weights @ to_host(batch.rows == batch.rows), batch.weights.sum())


def _filled_cells(scaling: Scaling, batch: Batch) -> np.ndarray:
    return _filled(scaling.standardise(batch))


def _is_definite(family: Family, stack: np.ndarray) -> bool:
    try:
        family.cholesky(stack)
    except np.linalg.LinAlgError:
        return False
    return True


def _factored(gaussians: Gaussians) -> Components | None:
    if (gaussians.family.diagonals(gaussians.covariances) <= 0).any():
        return None
    try:
        return gaussians.whitened()
    except np.linalg.LinAlgError:
        return None


def _mended(gaussians: Gaussians) -> Gaussians:
    """In a column of large numbers, the ridge may be smaller than the rounding of the sums."""
    family = gaussians.family
    least = _LEAST_VARIANCE * max(family.diagonals(gaussians.covariances).max(), 1)
    return replace(gaussians, covariances=family.floored(gaussians.covariances, least))


def _rounding_steps(data: Prepared) -> np.ndarray:
    """(n,) the usual gap between a column's values, in the user's units. It is 0 where few of them tie."""
    shapes, rows = list(data.shapes.values()), data.counted_rows
    steps = np.zeros(len(data.scaling.modelled))
    for place, index in enumerate(data.scaling.modelled):
        values = shapes[index].values[~shapes[index].is_remote]
        if 1 < len(values) <= rows / _TIED_ROWS:
            steps[place] = np.quantile(np.diff(values), 0.5, method="lower")
    return steps
