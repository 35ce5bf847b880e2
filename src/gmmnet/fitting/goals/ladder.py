"""Choosing the number of components and the prior by cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from gmmnet.base import progress
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.goals.prior_grid import Point, grid_for
from gmmnet.fitting.likelihood.em import e_step_on, run_em
from gmmnet.fitting.likelihood.starts import initial_statistics
from gmmnet.fitting.likelihood.statistics import Gaussians, Prior, Statistics
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import Census
from gmmnet.fitting.validation.folds import FOLDS, Fold, split
from gmmnet.fitting.validation.losses import HeldOutLoss
from gmmnet.fitting.values import Candidate, Refined, Trial

# Folds are added until this many rows are held out: fewer where the columns make each row costly.
_HELD_OUT_ROWS, _HELD_OUT_WORK = (1500, 2500), 2 * 10**6
_MIXED_HELD_OUT_ROWS = 800  # a model with levels or warps is seldom more than a teacher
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


@dataclass(frozen=True, eq=False)
class Choice:
    counts: np.ndarray  # (c,) components in each class
    prior: Prior
    loss: float  # held out; NaN where nothing could be


@dataclass(frozen=True, eq=False)
class Selection:
    best: Choice
    tried: Sequence[Choice]  # the best prior on each rung of the ladder
    folds: Sequence[Fold]  # none if the table is too small to split
    fold_models: Sequence[Components]  # the best choice, fitted to each fold


def trial_of(candidate: Candidate, selection: Selection) -> Trial:
    """Its plan is the best choice."""
    best, folds = selection.best, selection.folds
    searched = "search" if folds else "default"
    search = [
        {
            "components": rung.counts.max(),
            "shrinkage": rung.prior.strength,
            "isotropy": rung.prior.isotropy,
            "kinship": rung.prior.kinship,
            "loss": rung.loss,
        }
        for rung in selection.tried
    ]
    notes = {
        "components_from": searched if candidate.counts is None else "given",
        "rank_from": searched if candidate.data.settings.rank == "auto" else "given",
        "shrinkage_from": searched if candidate.data.settings.shrinkage == "auto" else "given",
        "held_out_loss": best.loss if folds else None,
        "loss_of_priors": None,
        "tuning": None,
    }
    models = [Refined(Gaussians.of(model)) for model in selection.fold_models]
    return Trial(candidate, best.loss, best.prior, folds, models, search, best, notes)


def climb(candidate: Candidate) -> Selection:
    """Climb a ladder of component counts for as long as the held-out loss falls."""
    data, ladder = candidate.data, candidate.ladder
    wanted = _folds_wanted(candidate) if candidate.fold_count is None else candidate.fold_count
    folds, grid = _split(data, wanted), grid_for(candidate)
    if not folds:
        return Selection(Choice(ladder[0], grid.at(grid.usual), np.nan), (), (), ())
    held_out = HeldOutLoss.of(folds, data.engine, of_labels=len(data.classes) > 1)
    is_small_density = len(data.class_rows) == 1 and data.class_rows[0] <= _FEW_ROWS
    climbed = [best := _try(candidate, held_out, ladder[0], grid.usual)]
    patience = 1 if data.family is LOW_RANK else _PATIENCE  # a few directions do what components would
    with progress.task("Cross-validating", len(ladder) - 1) as advance:
        for counts in ladder[1:]:
            climbed.append(rung := _try(candidate, held_out, counts, climbed[-1].point))
            advance(1)
            best = rung if _is_gain(best.losses - rung.losses, held_out) else best
            if len(climbed) - climbed.index(best) > patience and not is_small_density:
                break
    if len(data.class_rows) > 1 and best is not climbed[0]:
        counts = _counts_by_class(climbed[: climbed.index(best) + 1], held_out)
        if (counts < best.choice.counts).any():
            thinned = _try(candidate, held_out, counts, best.point)
            best = best if _is_gain(thinned.losses - best.losses, held_out) else thinned
    return Selection(
        best.choice,
        [rung.choice for rung in climbed],
        folds,
        _models(best.fitted, best.choice.prior),
    )


def with_folds(candidate: Candidate, selection: Selection, count: int) -> Selection:
    """With its best choice fitted to further folds, up to `count` in all."""
    more, best = _split(candidate.data, count)[len(selection.folds) :], selection.best
    fit = partial(_fit_fold, candidate, best.counts, grid_for(candidate).for_em(best.prior), _FOLD_ITERATIONS)
    models = _models(candidate.data.engine.map(fit, more), best.prior)
    return replace(selection, folds=[*selection.folds, *more], fold_models=[*selection.fold_models, *models])


def _split(data: Prepared, count: int) -> list[Fold]:
    grouped = data.batch if data.clumps is None else replace(data.batch, groups=data.clumps)
    return split(grouped, data.seed, count)


@dataclass(frozen=True, eq=False)
class _Rung:
    choice: Choice
    point: Point
    losses: np.ndarray  # of each held-out row
    fitted: Sequence[Statistics]  # to each fold


def _try(candidate: Candidate, held_out: HeldOutLoss, counts: np.ndarray, start: Point) -> _Rung:
    """EM runs once. Only the M-step is repeated for each prior, and the rows stay shared out as they are."""
    data, grid = candidate.data, grid_for(candidate)
    fit = partial(_fit_fold, candidate, counts, grid.for_em(grid.at(start)), _FOLD_ITERATIONS)
    fitted = data.engine.map(fit, held_out.folds)

    @cache
    def losses(point: Point) -> np.ndarray:
        return held_out.losses(_models(fitted, grid.at(point)), tempered=data.settings.tune)

    best = grid.best(lambda point: held_out.shares @ losses(point), start)
    return _Rung(
        Choice(counts, grid.at(best), float(held_out.shares @ losses(best))), best, losses(best), fitted
    )


def _counts_by_class(rungs: Sequence[_Rung], held_out: HeldOutLoss) -> np.ndarray:
    """For each class, the fewest components that describe its own rows as well as the last rung's do."""
    last, counts, losses = rungs[-1], rungs[-1].choice.counts.copy(), []
    for rung in rungs:  # under one prior, lest a class that is ill served on a low rung widen the others
        pairs = zip(rung.fitted, last.fitted, strict=True)
        losses.append(
            held_out.own_class_losses(
                [own.maximise(last.choice.prior, pool).whitened() for own, pool in pairs]
            )
        )
    for rung, own in list(zip(rungs, losses, strict=True))[-2::-1]:
        for index in np.unique(held_out.classes):
            if not _is_gain((own - losses[-1]) * (held_out.classes == index), held_out):
                counts[index] = rung.choice.counts[index]
    return counts


def _folds_wanted(candidate: Candidate) -> int:
    data = candidate.data
    settings, rows = data.settings, data.class_rows
    is_open = candidate.counts is None or settings.shrinkage == "auto" or settings.max_bytes
    is_fixed = not (is_open or (settings.tune and len(rows) > 1))
    if data.width == 0 or (is_fixed and settings.contamination is None):
        return 0
    row_work = data.matrix_values(1)
    enough = np.clip(_HELD_OUT_WORK / row_work, *_HELD_OUT_ROWS)
    if settings.tune and len(rows) > 1 and not data.scaling.encoder.columns.is_plain:
        enough = _MIXED_HELD_OUT_ROWS
    if data.family is LOW_RANK and data.blanks_in_a_row > _MANY_BLANKS:
        enough /= 2
    work = data.matrix_values(len(rows)) * data.width
    return max(1, min(FOLDS, math.ceil(FOLDS * enough / rows.sum()), _MAX_FOLD_WORK // work))


def count_ladder(candidate: Candidate, most: int | None) -> list[np.ndarray]:
    data, rows = candidate.data, candidate.data.class_rows
    if candidate.counts is not None and data.width:
        return [candidate.counts]
    rungs = _CLASSIFIER_LADDER if len(rows) > 1 else _DENSITY_LADDER
    top = int(most or rungs[-1])
    grid, last, ladder = grid_for(candidate), 0, []
    affordable = rows // grid.rows_per_component
    if not len(data.scaling.modelled):  # words have no covariance to overfit, and each copy of a row counts
        copies = np.bincount(data.batch.classes + 1, data.batch.weights)[1:] / data.row_weight
        affordable = np.minimum(copies // grid.rows_per_component, rows).astype(int)
    for rung in (*rungs, *(rungs[-1] * 2**step for step in range(1, top.bit_length()))):
        counts = np.clip(affordable, 1, min(rung, top))
        total = int(counts.sum())
        size = 8 * data.matrix_values(total, grid.most_rank)
        if total == last or (last and size > _MAX_SEARCHED_BYTES):
            break
        last = total
        ladder.append(counts)
    return ladder


def _fit_fold(candidate: Candidate, counts: np.ndarray, prior: Prior, most: int, fold: Fold) -> Statistics:
    data, settings, training = candidate.data, candidate.data.settings, fold.training
    is_complete = Census.of(training).is_complete
    if counts.max() == 1 and is_complete:
        return initial_statistics(data, training, counts, rank=grid_for(candidate).most_rank)
    start = initial_statistics(data, training, counts, rank=prior.rank)
    is_quick = (is_complete or data.family is LOW_RANK) and len(counts) > 1 and settings.shrinkage == "auto"
    iterations = min(settings.max_iter, most, _QUICK_ITERATIONS if is_quick else most)
    return run_em(e_step_on(training, data.engine), start, prior, iterations, settings.tol).statistics


def _is_gain(gains: np.ndarray, held_out: HeldOutLoss) -> bool:
    return bool(held_out.shares @ gains > _REQUIRED_GAIN * held_out.standard_error(gains))


def _models(fitted: Sequence[Statistics], prior: Prior) -> list[Components]:
    return [statistics.maximise(prior).whitened() for statistics in fitted]
