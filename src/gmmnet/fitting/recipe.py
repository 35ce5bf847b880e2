"""The whole fit: scale, select on folds, run EM on every row, tune, and set the outlier threshold."""

import logging
import math
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gmmnet import fields, limits, progress
from gmmnet.fitting import selection, tuning
from gmmnet.fitting.assemble import to_mixture
from gmmnet.fitting.census import Census
from gmmnet.fitting.data import UNLABELLED, Batch, Source
from gmmnet.fitting.em import InMemory, Run, State, e_step_on, e_step_over, run_em
from gmmnet.fitting.families import FAMILIES, Family
from gmmnet.fitting.folds import FOLDS, canonical, split
from gmmnet.fitting.gaussians import Gaussians, class_log_weights
from gmmnet.fitting.judge import Judge
from gmmnet.fitting.outliers import outlier_threshold
from gmmnet.fitting.scaling import Scaling, measure_scaling
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.start import initial_statistics
from gmmnet.mixture import Mixture

_ENOUGH_HELD_OUT = 3000  # rows; a larger table needs fewer folds
_MAX_FOLD_WORK = 2**31  # multiplications to factor every fold's covariances once
_WIDE = 128  # columns, from which BLAS gains from threads
_HOLD = False


@dataclass(frozen=True, eq=False)
class Fit:
    mixture: Mixture
    n_iter: int
    converged: bool
    log_likelihoods: tuple[float, ...]  # the mean over rows, on the varying columns, in each EM iteration
    state: State  # the likelihood model, before any tuning


def fit_mixture(
    sample: Batch,
    classes: np.ndarray | None,
    settings: Settings,
    *,
    columns: Iterable[str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    whole: Source | None = None,
    constant: np.ndarray | None = None,
    census: Census | None = None,
) -> Fit:
    """Fit a classifier, or a density if `classes` is None. Each class needs a labelled row in `sample`.

    If `whole` is given, `sample` is a fair sample of it whose weights add up to its weight. Every choice is
    made on the sample, and the final EM runs on the whole. `constant` (n,) and `census` describe the whole.
    """
    columns = fields.column_names(columns, sample.rows.shape[1])
    labels = np.zeros(1, int) if classes is None else classes
    family, seed = FAMILIES[settings.covariance_type], settings.seed()
    asked, priors = (
        settings.component_counts(labels),
        None if classes is None else settings.class_priors(classes),
    )
    census = census or (whole or InMemory(sample)).sum(Census.of)
    sample = canonical(sample)
    scaling = measure_scaling(sample, family, constant, columns)
    batch = scaling.standardise(sample)
    if not scaling.varying.any():
        asked = np.ones(len(labels), int)
    with _blas_threads(batch.rows.shape[1]):
        folds = split(batch, np.random.default_rng(seed), _folds_wanted(batch, len(labels), family, settings))
        chosen, tried = selection.default_candidate(batch, asked, settings), []
        if folds:
            judge = Judge.of(folds, settings.n_jobs)
            chosen, tried = selection.select(batch, asked, judge, settings, seed)
        run = _final_em(sample, batch, whole, scaling, chosen.counts, census, settings, seed)
        state = State(scaling, run.statistics, chosen.prior)
        model = run.statistics.maximise(chosen.prior).whitened()
        fold_models = [statistics.maximise(chosen.prior).whitened() for statistics in chosen.fold_statistics]
        tuned = schedule = None
        if folds and settings.tune and len(labels) > 1:
            held = None if priors is None and not _HOLD else np.exp(class_log_weights(model))
            schedule, fold_models = tuning.plan(fold_models, family, judge, held, seed)
            model = tuning.tune(model, family, batch, schedule, seed)
            tuned = Gaussians.of(model)
        threshold = None
        if settings.contamination is not None:
            offsets = scaling.log_density_offsets(sample.rows)
            threshold = outlier_threshold(
                model, batch, fold_models, folds, offsets, priors, settings.contamination, settings.n_jobs
            )
        record = {"unlabelled_rows": census.unlabelled_rows, "rows": census.rows}
        mixture = to_mixture(
            state,
            classes,
            settings,
            tuned=tuned,
            columns=columns,
            metadata={"fit": record, **(metadata or {})},
            outlier_threshold=threshold,
        )
    global LAST
    LAST = chosen, tried, schedule
    return Fit(mixture, len(run.log_likelihoods), run.converged, run.log_likelihoods, state)


def _folds_wanted(batch: Batch, class_count: int, family: Family, settings: Settings) -> int:
    rows, width = np.count_nonzero(batch.classes != UNLABELLED), batch.rows.shape[1]
    if width == 0:
        return 0
    affordable = _MAX_FOLD_WORK // (math.prod(family.shape(class_count, width)) * width)
    return max(1, min(FOLDS, math.ceil(FOLDS * _ENOUGH_HELD_OUT / rows), affordable))


def _final_em(
    sample: Batch,
    batch: Batch,
    whole: Source | None,
    scaling: Scaling,
    counts: np.ndarray,
    census: Census,
    settings: Settings,
    seed: int,
) -> Run:
    family, prior = FAMILIES[settings.covariance_type], selection.working_prior(batch, settings)
    start = initial_statistics(batch, counts, family, np.random.default_rng(seed), settings.n_jobs)
    e_step = e_step_over(whole or InMemory(sample), scaling, family, settings.n_jobs)
    if counts.max() == 1 and census.is_complete:  # nothing is hidden, so one pass is exact
        return replace(run_em(e_step, start, prior, 1, settings.tol), converged=True)
    if whole is not None:  # passes over the sample are cheap, and leave few to make over the whole
        start = run_em(
            e_step_on(batch, settings.n_jobs), start, prior, settings.max_iter, settings.tol
        ).statistics
    with progress.task("Fitting") as advance:
        return run_em(e_step, start, prior, settings.max_iter, settings.tol, advance)


def _blas_threads(width: int) -> AbstractContextManager[Any]:
    """On small matrices BLAS's threads only wait, and take the cores from the kernels' own."""
    return nullcontext() if width >= _WIDE else _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)
