"""Choosing the number of components and the prior by cross-validation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from gmmnet.base import progress
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.census import Census
from gmmnet.fitting.em import e_step_on, run_em
from gmmnet.fitting.problem import Problem
from gmmnet.fitting.selection.folds import FOLDS, Fold, split
from gmmnet.fitting.selection.judge import Judge
from gmmnet.fitting.selection.priors import Point, grid_for
from gmmnet.fitting.start import initial_statistics
from gmmnet.fitting.statistics import Prior, Statistics

# Folds are added until this many rows are held out: fewer where the columns make each row costly.
_HELD_OUT_ROWS, _HELD_OUT_WORK = (1500, 2500), 2 * 10**6
_MIXED_HELD_OUT_ROWS = 1200  # each fold of a model with levels or warps has a long descent to make
_MANY_BLANKS = 16  # in a row, each of which then costs a factorisation in every pass
_MAX_FOLD_WORK = 2**31  # multiplications to factor every fold's covariances once
# k-means nearly settles which rows go where. Blanks, and the shape of a density, take EM longer.
_QUICK_ITERATIONS, _FOLD_ITERATIONS = 4, 15

_CLASSIFIER_LADDER = (1, 2, 4, 8, 16)
_DENSITY_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # finer, since here the count is what users look at
_MAX_SEARCHED_BYTES = 2**27  # of covariances; the search climbs no higher
_PATIENCE = 2  # rungs without a gain
_FEW_ROWS = 500  # on which a density's losses are too noisy for that, and the whole ladder is cheap
_REQUIRED_GAIN = 0.5  # in standard errors, for a larger model to be preferred

_KEEPING_GAIN = 0.01  # as a share of the loss, for wild cells to be kept

_GENEROUS_COUNT, _GENEROUS_ROWS, _GENEROUS_ENTRIES = (
    16,
    15,
    30_000,
)  # a class; a component; in all the matrices
_GENEROUS_STRENGTH = 10
GENEROUS_ITERATIONS = 2


@dataclass(frozen=True, eq=False)
class Candidate:
    counts: np.ndarray  # (c,) components in each class
    prior: Prior
    loss: float  # held out; NaN where nothing could be
    is_generous: bool = False  # with more components than it needs, for a descent to make good


@dataclass(frozen=True, eq=False)
class Selection:
    best: Candidate
    tried: Sequence[Candidate]  # the best prior on each rung of the ladder
    folds: Sequence[Fold]  # none if the table is too small to split
    fold_models: Sequence[Components]  # the best candidate, fitted to each fold


def better_of(problems: Sequence[Problem]) -> Problem:
    """The problem that treats wild cells as blank, unless the one that keeps them labels better."""
    if len(problems) == 1 or len(problems[0].class_rows) == 1:
        return problems[0]
    rungs = 1 if problems[0].family is LOW_RANK else 2
    without, kept = (select(problem, rungs).best.loss for problem in problems)
    return problems[kept < (1 - _KEEPING_GAIN) * without]


def select(problem: Problem, rungs: int | None = None) -> Selection:
    """Climb a ladder of component counts for as long as the held-out loss falls."""
    ladder, wanted = list(count_ladder(problem))[:rungs], problem.fold_count or folds_wanted(problem)
    grouped = problem.batch if problem.clumps is None else replace(problem.batch, groups=problem.clumps)
    folds = split(grouped, problem.seed, wanted)
    grid = grid_for(problem)
    if not folds:
        return Selection(Candidate(ladder[0], grid.at(grid.usual), np.nan), (), (), ())
    judge = Judge.of(folds, problem.engine)
    is_small_density = len(problem.class_rows) == 1 and problem.class_rows[0] <= _FEW_ROWS
    climbed = [best := _try(problem, judge, ladder[0], grid.usual)]
    patience = 1 if problem.family is LOW_RANK else _PATIENCE  # a few directions do what components would
    with progress.task("Cross-validating", len(ladder) - 1) as advance:
        for counts in ladder[1:]:
            climbed.append(rung := _try(problem, judge, counts, climbed[-1].point))
            advance(1)
            best = rung if _is_gain(best.losses - rung.losses, judge) else best
            if len(climbed) - climbed.index(best) > patience and not is_small_density:
                break
    if len(problem.class_rows) > 1 and best is not climbed[0] and not rungs:
        counts = _counts_by_class(climbed[: climbed.index(best) + 1], judge)
        if (counts < best.candidate.counts).any():
            thinned = _try(problem, judge, counts, best.point)
            best = best if _is_gain(thinned.losses - best.losses, judge) else thinned
    return Selection(
        best.candidate,
        [rung.candidate for rung in climbed],
        folds,
        _models(best.fitted, best.candidate.prior),
    )


def generous(problem: Problem, selection: Selection) -> Selection:
    """Many components under a strong prior, on the same folds. Only after tuning can it be judged."""
    rows, unit = problem.class_rows, float(problem.batch.weights.mean())
    a_component = math.prod(problem.family.shape(1, len(problem.scaling.modelled) + 1))
    most = min(
        problem.settings.max_components or _GENEROUS_COUNT,
        _GENEROUS_COUNT,
        _GENEROUS_ENTRIES // (len(rows) * a_component),
    )
    counts = np.clip(rows // _GENEROUS_ROWS, 1, max(most, 1)) if problem.counts is None else problem.counts
    strength, grid = _GENEROUS_STRENGTH * unit, grid_for(problem)
    prior = (
        replace(grid.at(grid.usual), strength=strength, smoothing=strength)
        if problem.settings.shrinkage == "auto"
        else selection.best.prior
    )
    fitted = problem.engine.map(
        partial(_fit_fold, problem, counts, prior, GENEROUS_ITERATIONS), selection.folds
    )
    return replace(selection, best=Candidate(counts, prior, np.nan, True), fold_models=_models(fitted, prior))


@dataclass(frozen=True, eq=False)
class _Rung:
    candidate: Candidate
    point: Point
    losses: np.ndarray  # of each held-out row
    fitted: Sequence[Statistics]  # to each fold


def _try(problem: Problem, judge: Judge, counts: np.ndarray, start: Point) -> _Rung:
    """EM runs once. Only the M-step is repeated for each prior, and the rows stay shared out as they are."""
    grid = grid_for(problem)
    fit = partial(_fit_fold, problem, counts, grid.for_em(grid.at(start)), _FOLD_ITERATIONS)
    fitted = problem.engine.map(fit, judge.folds)

    @cache
    def losses(point: Point) -> np.ndarray:
        return judge.losses(_models(fitted, grid.at(point)), tempered=problem.settings.tune)

    best = grid.best(lambda point: judge.shares @ losses(point), start)
    return _Rung(
        Candidate(counts, grid.at(best), float(judge.shares @ losses(best))), best, losses(best), fitted
    )


def _counts_by_class(rungs: Sequence[_Rung], judge: Judge) -> np.ndarray:
    """For each class, the fewest components that describe its own rows as well as the last rung's do."""
    last, counts, losses = rungs[-1], rungs[-1].candidate.counts.copy(), []
    for rung in rungs:  # under one prior, lest a class that is ill served on a low rung widen the others
        pairs = zip(rung.fitted, last.fitted, strict=True)
        losses.append(
            judge.own_class_losses(
                [own.maximise(last.candidate.prior, pool).whitened() for own, pool in pairs]
            )
        )
    for rung, own in list(zip(rungs, losses, strict=True))[-2::-1]:
        for index in np.unique(judge.classes):
            if not _is_gain((own - losses[-1]) * (judge.classes == index), judge):
                counts[index] = rung.candidate.counts[index]
    return counts


def folds_wanted(problem: Problem) -> int:
    settings, rows = problem.settings, problem.class_rows
    is_fixed = problem.counts is not None and settings.shrinkage != "auto" and not settings.tune
    if problem.width == 0 or (is_fixed and settings.contamination is None):
        return 0
    row_work = problem.matrix_values(1)
    enough = np.clip(_HELD_OUT_WORK / row_work, *_HELD_OUT_ROWS)
    if problem.is_descended_generously:
        enough = _MIXED_HELD_OUT_ROWS
    if problem.family is LOW_RANK and problem.blanks_in_a_row > _MANY_BLANKS:
        enough /= 2
    work = problem.matrix_values(len(rows)) * problem.width
    return max(1, min(FOLDS, math.ceil(FOLDS * enough / rows.sum()), _MAX_FOLD_WORK // work))


def count_ladder(problem: Problem) -> Iterator[np.ndarray]:
    rows = problem.class_rows
    if problem.counts is not None and problem.width:
        yield problem.counts
        return
    rungs = _CLASSIFIER_LADDER if len(rows) > 1 else _DENSITY_LADDER
    top = int(problem.settings.max_components or rungs[-1])
    grid, last = grid_for(problem), 0
    for rung in (*rungs, *(rungs[-1] * 2**step for step in range(1, top.bit_length()))):
        counts = np.clip(rows // grid.rows_per_component, 1, min(rung, top))
        total = int(counts.sum())
        size = 8 * problem.matrix_values(total, grid.most_rank)
        if total == last or (last and size > _MAX_SEARCHED_BYTES):
            return
        last = total
        yield counts


def _fit_fold(problem: Problem, counts: np.ndarray, prior: Prior, most: int, fold: Fold) -> Statistics:
    settings, training = problem.settings, fold.training
    is_complete = Census.of(training).is_complete
    if counts.max() == 1 and is_complete:
        return initial_statistics(problem, training, counts, rank=grid_for(problem).most_rank)
    start = initial_statistics(problem, training, counts, rank=prior.rank)
    is_quick = (
        (is_complete or problem.family is LOW_RANK) and len(counts) > 1 and settings.shrinkage == "auto"
    )
    iterations = min(settings.max_iter, most, _QUICK_ITERATIONS if is_quick else most)
    return run_em(e_step_on(training, problem.engine), start, prior, iterations, settings.tol).statistics


def _is_gain(gains: np.ndarray, judge: Judge) -> bool:
    return bool(judge.shares @ gains > _REQUIRED_GAIN * judge.standard_error(gains))


def _models(fitted: Sequence[Statistics], prior: Prior) -> list[Components]:
    return [statistics.maximise(prior).whitened() for statistics in fitted]
