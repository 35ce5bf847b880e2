"""Expectation-maximisation. There is one loop; arrays, files and clusters differ only in who sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gmmnet import kernels
from gmmnet.components import Components
from gmmnet.fitting.data import Batch, Source, Total
from gmmnet.fitting.families import Family
from gmmnet.fitting.scaling import Scaling
from gmmnet.fitting.statistics import Prior, Statistics
from gmmnet.progress import Advance

# An E-step takes components to moments, both in standard units.
EStep = Callable[[Components], kernels.Moments]


@dataclass(frozen=True, eq=False)
class InMemory:
    """The source that is one batch."""

    batch: Batch

    def sum(self, measure: Callable[[Batch], Total]) -> Total:
        return measure(self.batch)


@dataclass(frozen=True, eq=False)
class Run:
    statistics: Statistics
    log_likelihoods: tuple[float, ...]  # for each unit of row weight, one for each iteration
    converged: bool


@dataclass(frozen=True, eq=False)
class State:
    """All that a fit needs to remember of its rows in order to go on with new ones."""

    scaling: Scaling
    statistics: Statistics
    prior: Prior


def run_em(
    e_step: EStep,
    statistics: Statistics,
    prior: Prior,
    max_iter: int,
    tol: float,
    advance: Advance = lambda _steps: None,
) -> Run:
    """Alternate the two steps until the mean log-likelihood moves by less than `tol`."""
    trace: list[float] = []
    for _ in range(max_iter):
        components = statistics.maximise(prior).whitened()
        moments = e_step(components)
        statistics = Statistics.from_moments(statistics.family, components, moments)
        trace.append(float(moments.log_likelihood / moments.mass.sum()))
        advance(1)
        if len(trace) > 1 and abs(trace[-1] - trace[-2]) < tol:
            return Run(statistics, tuple(trace), converged=True)
    return Run(statistics, tuple(trace), converged=False)


def e_step_on(batch: Batch, n_jobs: int | None) -> EStep:
    """The E-step on rows that are already in standard units."""
    return lambda components: batch_moments(components, batch, n_jobs)


def e_step_over(source: Source, scaling: Scaling, family: Family, n_jobs: int | None) -> EStep:
    """The E-step on rows in the user's units. The model goes to their units, so no row is ever rescaled."""
    factors = 1 / scaling.scales[scaling.varying]

    def e_step(components: Components) -> kernels.Moments:
        moments = source.sum(
            partial(_varying_moments, scaling.in_user_units(components), scaling.varying, n_jobs)
        )
        return replace(
            moments, first=moments.first * factors, second=family.rescaled(moments.second, factors)
        )

    return e_step


def batch_moments(components: Components, batch: Batch, n_jobs: int | None) -> kernels.Moments:
    if components.means.shape[1] == 0:  # every column is constant, so each class has one component
        mass = [float(batch.weights[batch.classes == index].sum()) for index in range(len(components.means))]
        return kernels.Moments(np.array(mass), components.means, components.whiteners, 0.0)
    return kernels.expectation(components, batch.rows, batch.classes, batch.weights, n_jobs)


def _varying_moments(
    components: Components, varying: np.ndarray, n_jobs: int | None, batch: Batch
) -> kernels.Moments:
    if not varying.all():
        batch = replace(batch, rows=batch.rows[:, np.flatnonzero(varying)])
    return batch_moments(components, batch, n_jobs)
