"""Choosing the number of components and the prior by cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gmmnet import progress
from gmmnet.fitting.census import Census
from gmmnet.fitting.data import Batch
from gmmnet.fitting.em import e_step_on, run_em
from gmmnet.fitting.families import FAMILIES, Family
from gmmnet.fitting.judge import Judge
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.start import initial_statistics
from gmmnet.fitting.statistics import Prior, Statistics

_CLASSIFIER_LADDER = (1, 2, 4, 8, 16)
_DENSITY_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # finer, since here the count is what users look at
_ROWS_PER_COMPONENT = 10
_MAX_SEARCHED_BYTES = 2**27  # of covariances; the search climbs no higher
_PATIENCE = 2  # rungs without a gain
_REQUIRED_GAIN = 0.5  # in standard errors, for a larger model to be preferred
_FOLD_ITERATIONS = 10

_STRENGTHS = 4.0 ** np.arange(-4, 7)  # in rows for each column
_ISOTROPIES = (1e-6, 1e-4, 1e-2, 0.1, 0.3, 1.0)
_GridPoint = tuple[int, int]
_USUAL: _GridPoint = (4, 3)  # one row a column, a tenth of it spherical


@dataclass(frozen=True, eq=False)
class Candidate:
    counts: np.ndarray  # (c,) components in each class
    prior: Prior
    loss: float  # held out; NaN where nothing could be
    fold_statistics: tuple[Statistics, ...] = ()


def working_prior(batch: Batch, settings: Settings) -> Prior:
    """The prior under which EM shares the rows out. A searched one replaces it for the last M-step."""
    return _prior_at(_USUAL, batch, settings)


def default_candidate(batch: Batch, asked: np.ndarray | None, settings: Settings) -> Candidate:
    """What is fitted when there is no search."""
    counts = np.ones(batch.classes.max() + 1, int) if asked is None else asked
    return Candidate(counts, working_prior(batch, settings), np.nan)


def select(
    batch: Batch, asked: np.ndarray | None, judge: Judge, settings: Settings, seed: int
) -> tuple[Candidate, list[Candidate]]:
    """Climb the ladder of component counts. Returns the best rung, and each one that was tried."""
    ladder = list(_ladder(batch, settings)) if asked is None else [asked]
    tried: list[Candidate] = []
    point, best_losses, misses = _USUAL, None, 0
    with progress.task("Cross-validating", len(ladder)) as advance:
        for counts in ladder:
            fitted = tuple(_fit_fold(fold.training, counts, settings, seed) for fold in judge.folds)
            point, losses = _best_prior(batch, fitted, judge, settings, point)
            candidate = Candidate(
                counts, _prior_at(point, batch, settings), float(judge.shares @ losses), fitted
            )
            tried.append(replace(candidate, fold_statistics=()))
            advance(1)
            if best_losses is None or _is_gain(best_losses - losses, judge):
                best, best_losses, misses = candidate, losses, 0
            elif (misses := misses + 1) == _PATIENCE:
                break
    return best, tried


def _is_gain(gains: np.ndarray, judge: Judge) -> bool:
    return bool(judge.shares @ gains > _REQUIRED_GAIN * judge.standard_error(gains))


def _ladder(batch: Batch, settings: Settings) -> Iterator[np.ndarray]:
    family, width = FAMILIES[settings.covariance_type], batch.rows.shape[1]
    rows = np.bincount(batch.classes[batch.classes >= 0])
    rungs = _CLASSIFIER_LADDER if len(rows) > 1 else _DENSITY_LADDER
    top = settings.max_components or rungs[-1]
    doubled = [rungs[-1] * 2**step for step in range(1, int(top).bit_length())]
    last = 0
    for rung in (*rungs, *doubled):
        counts = np.clip(rows // _ROWS_PER_COMPONENT, 1, min(rung, top))
        total = int(counts.sum())
        if total == last or (last and 8 * np.prod(family.shape(total, width)) > _MAX_SEARCHED_BYTES):
            return
        last = total
        yield counts


def _fit_fold(training: Batch, counts: np.ndarray, settings: Settings, seed: int) -> Statistics:
    family: Family = FAMILIES[settings.covariance_type]
    start = initial_statistics(training, counts, family, np.random.default_rng(seed), settings.n_jobs)
    if counts.max() == 1 and Census.of(training).is_complete:
        return start
    iterations = min(settings.max_iter, _FOLD_ITERATIONS)
    prior = working_prior(training, settings)
    return run_em(e_step_on(training, settings.n_jobs), start, prior, iterations, settings.tol).statistics


def _best_prior(
    batch: Batch, fitted: tuple[Statistics, ...], judge: Judge, settings: Settings, start: _GridPoint
) -> tuple[_GridPoint, np.ndarray]:
    """Only the M-step is repeated for each prior; the rows stay shared out as they are."""

    @cache
    def losses(point: _GridPoint) -> np.ndarray:
        prior = _prior_at(point, batch, settings)
        return judge.losses([statistics.maximise(prior).whitened() for statistics in fitted], settings.tune)

    searched = isinstance(settings.shrinkage, str)
    best = _descend(lambda point: judge.shares @ losses(point), start) if searched else start
    return best, losses(best)


def _descend(loss: Callable[[_GridPoint], float], point: _GridPoint) -> _GridPoint:
    """Walk downhill on the grid of priors until no neighbour is lower by enough to matter."""
    moves = [(1, 0), (-1, 0), (0, 1), (0, -1)]
    while True:
        for move in moves:
            strength, isotropy = point[0] + move[0], point[1] + move[1]
            inside = 0 <= strength < len(_STRENGTHS) and 0 <= isotropy < len(_ISOTROPIES)
            if inside and loss((strength, isotropy)) < loss(point) - 1e-5:
                point = (strength, isotropy)
                moves.sort(key=move.__ne__)  # keep going the same way
                break
        else:
            return point


def _prior_at(point: _GridPoint, batch: Batch, settings: Settings) -> Prior:
    if not isinstance(settings.shrinkage, str):
        return Prior(float(settings.shrinkage), _ISOTROPIES[_USUAL[1]])
    # A row counts as the mean weight of one, so that the search does not depend on the weights' units.
    return Prior(float(_STRENGTHS[point[0]] * batch.weights.mean()), _ISOTROPIES[point[1]])
