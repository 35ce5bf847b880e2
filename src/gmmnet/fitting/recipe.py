"""The whole fit: scale, select on folds, run EM on every row, tune, and set the outlier thresholds."""

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gmmnet.base import limits, progress
from gmmnet.columns import Columns
from gmmnet.columns.words import Words
from gmmnet.covariance import FAMILIES, LOW_RANK
from gmmnet.fitting.assemble import to_mixture
from gmmnet.fitting.census import Census
from gmmnet.fitting.choice import Choice, held_out_loss
from gmmnet.fitting.em import Run, State, e_step_on, e_step_over, run_em
from gmmnet.fitting.outliers import calibrate, cut_among_own_rows
from gmmnet.fitting.problem import Problem, prepare
from gmmnet.fitting.record import record
from gmmnet.fitting.selection.judge import Judge
from gmmnet.fitting.selection.priors import grid_for
from gmmnet.fitting.selection.search import (
    GENEROUS_ITERATIONS,
    Candidate,
    Selection,
    better_of,
    generous,
    select,
)
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.sources.data import Batch, Source
from gmmnet.fitting.start import initial_statistics
from gmmnet.fitting.statistics import Gaussians
from gmmnet.fitting.trimming import trimmed_em
from gmmnet.fitting.tuning import schedule as tuning
from gmmnet.fitting.tuning.descent import Tuned
from gmmnet.mixture import Mixture
from gmmnet.scoring.choice import falls_back

_WIDE = 128  # columns, from which BLAS gains from threads
# With many components, a fit gains more from the rows that were held out, so it has the benefit of the doubt.
_GENEROUS_BENEFIT = 1.03
_LEAST_ROWS = 0.5  # a searched-for component that explains fewer is dropped
# Whole matrices are tried beside low rank where a pass takes few multiplications, or rows are ample.
_CHEAP_WORK, _AMPLE_ROWS = 5e8, 4  # the second for each column
_WHOLE_MARGIN = 0.02  # of a classifier's loss. A density's is for each column, and needs a tenth of that.


@dataclass(frozen=True, eq=False)
class Fit:
    mixture: Mixture
    n_iter: int
    converged: bool
    log_likelihoods: tuple[float, ...]  # the mean over rows, on the varying columns, in each EM iteration
    state: State  # the likelihood model, before any tuning


@falls_back
def fit_mixture(
    sample: Batch,
    classes: np.ndarray | None,
    settings: Settings,
    *,
    columns: Columns | None = None,
    words: Words | None = None,
    metadata: Mapping[str, Any] | None = None,
    whole: Source | None = None,
    constant: np.ndarray | None = None,
    census: Census | None = None,
) -> Fit:
    """Fit a classifier, or a density if `classes` is None. Each class needs a labelled row in `sample`.

    If `whole` is given, `sample` is a fair sample of it whose weights add up to its weight. Every choice is
    made on the sample, and the final EM runs on the whole. `constant` (n,) and `census` describe the whole.
    """
    columns = columns or Columns(sample.rows.shape[1])

    def problems(own: Settings) -> list[Problem]:
        return prepare(sample, classes, own, columns, words or {}, whole, constant, census)

    with blas_threads(columns.width):
        if settings.max_bytes or settings.dtype is not None:
            from gmmnet.fitting.device.budget import DeviceFitter  # no other fit needs the compiler

            return DeviceFitter(settings, problems, _choose, partial(_finish, classes, metadata)).fit()
        problem = better_of(problems(settings))
        if settings.contaminated:
            return _finish(classes, metadata, problem, None)
        return _finish(classes, metadata, *_in_better_form(problem))


def _in_better_form(problem: Problem) -> tuple[Problem, Choice]:
    """Low rank stands unless whole matrices, where they have a chance, lose clearly less on its folds."""
    choice = _choose(problem)
    if problem.family is not LOW_RANK or problem.settings.rank != "auto" or not choice[0].folds:
        return problem, choice
    rows, width = problem.class_rows, len(problem.scaling.modelled)
    is_cheap = rows.sum() * len(rows) * width**2 * (1 + problem.blanks_in_a_row / 4) <= _CHEAP_WORK
    pairs = rows.mean() * (1 - problem.blanks_in_a_row / width) ** 2  # the rows that have both of two columns
    has_rows = pairs >= _AMPLE_ROWS * width and 8 * len(rows) * width**2 <= limits.MAX_MODEL_BYTES
    if not (is_cheap or has_rows):
        return problem, choice
    whole = replace(problem.in_family(FAMILIES["full"]), fold_count=len(choice[0].folds))
    rival, margin = _choose(whole), _WHOLE_MARGIN * abs(held_out_loss(choice)) / (1 if len(rows) > 1 else 10)
    return (whole, rival) if held_out_loss(rival) < held_out_loss(choice) - margin else (problem, choice)


def _finish(
    classes: np.ndarray | None, metadata: Mapping[str, Any] | None, problem: Problem, choice: Choice | None
) -> Fit:
    """A contaminated table has no choice to make."""
    if choice is None:
        chosen, run = trimmed_em(problem)
        selection, schedule = Selection(chosen, (), (), ()), None
    else:
        selection, schedule, fold_models = choice
        run = _final_em(problem, selection.best)
    state = State(problem.scaling, run.statistics, selection.best.prior)
    mixture = _tuned(problem, run.statistics.maximise(state.prior), schedule, classes)
    if choice is None:
        cuts = cut_among_own_rows(problem, mixture)
    else:
        cuts = calibrate(problem, mixture, selection.folds, fold_models)
    described = {"fit": record(problem, selection, run, schedule, cuts), **(metadata or {})}
    mixture = mixture.replace(
        kind_of_model="density" if classes is None else "classifier", metadata=described, **cuts._asdict()
    )
    log_units = np.log(problem.scaling.scales[problem.scaling.modelled]).sum()
    trace = tuple(float(value - log_units) for value in run.log_likelihoods)
    return Fit(mixture, len(trace), run.converged, trace, state)


def _tuned(
    problem: Problem, gaussians: Gaussians, schedule: tuning.Schedule | None, classes: np.ndarray | None
) -> Mixture:
    untuned = to_mixture(problem, gaussians, (), classes)
    if schedule is None:
        return untuned
    tuned = tuning.tune(problem, gaussians.whitened(), schedule)
    return to_mixture(problem, Gaussians.of(tuned.model), tuned.warps, classes, untuned=untuned.learnt)


def _choose(problem: Problem) -> Choice:
    """The start and the tuning that lose least on the folds, and the folds' models as those leave them."""
    searched = select(problem)
    if not (problem.is_tuned and searched.folds):
        return searched, None, [Tuned(model) for model in searched.fold_models]
    judge = Judge.of(searched.folds, problem.engine)
    best = searched, *tuning.plan(problem, searched.fold_models, judge, is_generous=False)
    if problem.is_descended_generously:
        rival = generous(problem, searched)
        schedule, models = tuning.plan(problem, rival.fold_models, judge, is_generous=True)
        if schedule and schedule.loss < _GENEROUS_BENEFIT * (best[1].loss if best[1] else searched.best.loss):
            return rival, schedule, models
    return best


def _final_em(problem: Problem, chosen: Candidate) -> Run:
    settings, batch = problem.settings, problem.batch
    prior = chosen.prior if chosen.is_generous else grid_for(problem).for_em(chosen.prior)
    start = initial_statistics(problem, batch, chosen.counts, rank=prior.rank)
    if problem.counts is not None and len(start.mass) < problem.counts.sum():
        logging.getLogger("gmmnet").info(
            "Fitting %d of the %d components asked for: there are too few distinct rows for more.",
            len(start.mass),
            problem.counts.sum(),
        )
    on_sample = e_step_on(batch, problem.engine)
    e_step = e_step_over(problem.whole, problem.scaling, problem.engine) if problem.whole else on_sample
    if chosen.is_generous:  # the descent does better from components that have not settled
        return replace(
            run_em(e_step, start, prior, min(GENEROUS_ITERATIONS, settings.max_iter), 0), converged=True
        )
    is_complete = problem.census.is_complete and problem.scaling.encoder.fences is None
    if chosen.counts.max() == 1 and is_complete:  # nothing is hidden, so one pass is exact
        return replace(run_em(e_step, start, prior, 1, settings.tol), converged=True)
    with progress.task("Fitting") as advance:
        if problem.whole:  # passes over the sample are cheap, and leave few to make over the whole
            start = run_em(on_sample, start, prior, settings.max_iter, settings.tol).statistics
        run = run_em(e_step, start, prior, settings.max_iter, settings.tol, advance)
    if problem.counts is None:
        return replace(run, statistics=run.statistics.without_lighter_than(_LEAST_ROWS * batch.weights.min()))
    return run


def blas_threads(width: int) -> AbstractContextManager[Any]:
    """On small matrices BLAS's threads only wait, and take the cores from the kernels' own."""
    return nullcontext() if width >= _WIDE else _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)
