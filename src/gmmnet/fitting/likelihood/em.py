"""Expectation-maximisation. There is one loop; arrays, files and clusters differ only in who sums."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gmmnet.base.progress import Advance
from gmmnet.components import Components
from gmmnet.fitting.engine import Engine
from gmmnet.fitting.likelihood.low_rank import Sketched
from gmmnet.fitting.likelihood.statistics import Prior, Statistics
from gmmnet.fitting.prepare.scaling import Scaling
from gmmnet.fitting.table.batches import Batch, Source
from gmmnet.scoring.backend import Moments

# An E-step takes components to moments, both in standard units.
EStep = Callable[[Components], Moments]


@dataclass(frozen=True, eq=False)
class Run:
    statistics: Statistics
    log_likelihoods: tuple[float, ...]  # for each unit of row weight, one for each iteration
    converged: bool


def run_em(
    e_step: EStep,
    statistics: Statistics,
    prior: Prior,
    max_iter: int,
    tol: float,
    advance: Advance = lambda _steps: None,
) -> Run:
    """EM under a prior, from the M-step of these statistics."""

    def m_step(summed: Statistics) -> Components:
        return summed.maximise(prior).whitened()

    return alternate(e_step, m_step, m_step(statistics), max_iter, tol, lambda _trace: advance(1))


def alternate(
    e_step: EStep,
    m_step: Callable[[Statistics], Components],
    components: Components,
    max_iter: int,
    tol: float,
    watch: Callable[[list[float]], None],
    before: float = -math.inf,
) -> Run:
    """Alternate the two steps until the mean log-likelihood moves by less than `tol`. It ends on an E-step.

    `watch` is shown the log-likelihoods so far. `before` is the last one of a run that this one continues.
    """
    trace: list[float] = []
    while True:
        moments = e_step(components)
        statistics = (Statistics if moments.sketches is None else Sketched).from_moments(components, moments)
        trace.append(float(moments.log_likelihood / moments.mass.sum()))
        watch(trace)
        converged, before = abs(trace[-1] - before) < tol, trace[-1]
        if converged or len(trace) >= max_iter:
            return Run(statistics, tuple(trace), converged)
        components = m_step(statistics)


def e_step_on(batch: Batch, engine: Engine) -> EStep:
    """The E-step on rows that are already in standard units."""
    return partial(engine.moments, batch=batch)


def e_step_over(source: Source, scaling: Scaling, engine: Engine) -> EStep:
    """The E-step on the table's own cells. Whoever sums a batch puts it in standard units."""
    return lambda model: source.sum(partial(_moments, model, scaling, engine), engine.batches_at_once(model))


def _moments(model: Components, scaling: Scaling, engine: Engine, batch: Batch) -> Moments:
    return engine.moments(model, scaling.standardise(batch))
