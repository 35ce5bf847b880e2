"""The whole clustering: start or search on the sample, run EM on every row, and number the clusters."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmmnet.base import progress
from gmmnet.base.errors import RefusalError
from gmmnet.fitting.assemble import to_mixture
from gmmnet.fitting.clustering.climber import Climber
from gmmnet.fitting.clustering.given import given_parts, resumed
from gmmnet.fitting.clustering.ground import as_problem, counted_rows, in_family
from gmmnet.fitting.clustering.narration import Narrator
from gmmnet.fitting.clustering.request import SURE, ClusterSettings, Resumption
from gmmnet.fitting.clustering.search import MOST_CLUSTERS, Contender, search
from gmmnet.fitting.clustering.starts import first_guess
from gmmnet.fitting.columns.encoder import Encoder
from gmmnet.fitting.description import announce
from gmmnet.fitting.outliers import cut_among_own_rows
from gmmnet.fitting.problem import Problem, check_size
from gmmnet.fitting.recipe import blas_threads
from gmmnet.fitting.record import table_record
from gmmnet.fitting.statistics import Gaussians
from gmmnet.fitting.survey import MakeSource, Survey
from gmmnet.mixture import Mixture
from gmmnet.scoring.choice import falls_back

_EMPTY = 1e-14  # of the table's weight
_TABLE_TOL = 1e-4  # for the passes over a whole table that follow a search on its sample


@dataclass(frozen=True, eq=False)
class Clustering:
    mixture: Mixture  # component i is class i
    encoder: Encoder
    log_likelihoods: tuple[float, ...]  # the mean over rows, in the user's units, in each EM iteration
    converged: bool


@dataclass(frozen=True, eq=False)
class _Summit:
    """Where one start led."""

    climber: Climber
    gaussians: Gaussians
    log_likelihoods: tuple[float, ...]  # in standard units
    converged: bool


@falls_back
def fit_clusters(
    survey: Survey, make_source: MakeSource, settings: ClusterSettings, earlier: Resumption | None = None
) -> Clustering:
    with blas_threads(survey.columns.width):
        problem = as_problem(survey, make_source, settings)
        _check_count(problem, settings)
        contenders: list[Contender] = []
        if earlier:
            summit = _resume(problem, settings, earlier)
        elif settings.is_searched:
            given_parts(problem, settings)  # which refuses any
            contenders = search(problem, settings, Narrator(settings).candidate)
            summit = _finish(contenders[0], settings)
        else:
            summit = _best_start(in_family(problem, settings.families[0]), settings)
        mixture = _assemble(summit, settings, contenders)
    announce(mixture.metadata)
    log_units = summit.climber.table_units
    trace = tuple(value - log_units for value in summit.log_likelihoods)
    return Clustering(mixture, problem.scaling.encoder, trace, summit.converged)


def _check_count(problem: Problem, settings: ClusterSettings) -> None:
    count, rows = settings.count or 1, problem.census.rows
    if count > rows:
        raise RefusalError(f"{count:,} clusters need at least as many rows, but there are {rows:,}.")
    if settings.is_searched and count > len(problem.batch.rows):
        raise RefusalError(
            f"{count:,} clusters need as many distinct rows, but the table has {len(problem.batch.rows):,}."
        )
    if settings.is_searched and not settings.max_iter:
        raise RefusalError('"auto" needs EM to run. Raise max_iter above 0.')
    check_size(settings.families[-1], count, count, len(problem.shapes))


def _best_start(problem: Problem, settings: ClusterSettings) -> _Summit:
    climber, given, count = Climber.of(problem, settings), given_parts(problem, settings), settings.count or 1
    is_all_given = len(given) == 3 and not problem.scaling.level_order

    def from_start(number: int) -> _Summit:
        if is_all_given:
            start = Gaussians(problem.family, **given, class_bounds=np.array([0, count]), tables=None)
        else:
            guess = first_guess(
                problem, count, settings.init_params, np.random.default_rng([problem.seed, number])
            )
            if "covariances" not in given:
                climber.m_step(guess)  # which refuses a start that has collapsed
            start = replace(climber.finish(guess), **given)
        return _ascend(climber, start, settings, number)

    summits = map(from_start, range(1 if is_all_given else settings.n_init))
    best = max(summits, key=lambda summit: summit.log_likelihoods[-1:])
    return best if given else _numbered(best)


def _resume(problem: Problem, settings: ClusterSettings, earlier: Resumption) -> _Summit:
    family, count = earlier.mixture.family, len(earlier.mixture.weights)
    if family not in settings.families or settings.count not in (None, count):
        raise RefusalError("warm_start cannot change n_components or covariance_type. Fit a clone instead.")
    climber = Climber.of(in_family(problem, family), settings)
    before = earlier.log_likelihood + climber.table_units
    return _ascend(climber, resumed(climber.problem, earlier.mixture), settings, 0, before)


def _finish(best: Contender, settings: ClusterSettings) -> _Summit:
    climber, run = best.climber, best.run
    summit = _Summit(climber, climber.finish(run.statistics), run.log_likelihoods, run.converged)
    if climber.problem.whole:
        summit = _ascend(climber, summit.gaussians, replace(settings, tol=min(settings.tol, _TABLE_TOL)), 0)
    return _numbered(summit)


def _ascend(
    climber: Climber, start: Gaussians, settings: ClusterSettings, number: int, before: float = -math.inf
) -> _Summit:
    """EM on every row."""
    if not settings.max_iter:
        return _Summit(climber, start, (), converged=False)
    narrator = Narrator(settings)
    with progress.task("Fitting") as advance:
        watch = narrator.begin(number, climber.table_units, advance)
        run = climber.climb(
            climber.on_table, start.whitened(), settings.max_iter, settings.tol, watch, before
        )
    narrator.end(run)
    return _Summit(climber, climber.finish(run.statistics), run.log_likelihoods, run.converged)


def _numbered(summit: _Summit) -> _Summit:
    """The largest cluster first. Those with as many rows go by their means, so no seed affects the order."""
    gaussians, tables = summit.gaussians, summit.gaussians.tables
    sizes = np.round(gaussians.weights * counted_rows(summit.climber.problem))
    places = np.hstack([gaussians.means, *([np.exp(tables.logs)] if tables else [])])
    order = np.lexsort((*np.round(places, 2).T[::-1], -sizes))
    in_order = replace(
        gaussians,
        weights=gaussians.weights[order],
        means=gaussians.means[order],
        covariances=gaussians.family.take(gaussians.covariances, order),
        tables=tables and replace(tables, logs=tables.logs[order]),
    )
    return replace(summit, gaussians=in_order)


def _assemble(summit: _Summit, settings: ClusterSettings, contenders: list[Contender]) -> Mixture:
    problem, gaussians = summit.climber.problem, summit.gaussians
    apart = replace(gaussians, class_bounds=np.arange(len(gaussians.weights) + 1))
    outcome = {"uncertain": _uncertain(problem, apart), "empty": int((apart.weights < _EMPTY).sum())}
    record = table_record(problem) | {
        "iterations": len(summit.log_likelihoods),
        "converged": summit.converged,
        "contamination": problem.settings.contamination,
        "clusters": _choice_record(problem, settings, contenders) | outcome,
    }
    cuts = cut_among_own_rows(problem, to_mixture(problem, gaussians, ()))
    return to_mixture(
        problem, apart, (), kind_of_model="clusters", metadata={"fit": record}, **cuts._asdict()
    )


def _choice_record(
    problem: Problem, settings: ClusterSettings, contenders: list[Contender]
) -> dict[str, Any]:
    scores = [
        {
            "covariance_type": each.climber.problem.family.name,
            "n_components": each.count,
            "bic": None if each.has_collapsed else each.bic,
        }
        for each in contenders
    ]
    return {
        "scores": scores,
        "scored_rows": counted_rows(problem) if problem.whole else None,
        "is_at_limit": bool(contenders) and not settings.count and contenders[0].count == MOST_CLUSTERS,
    }


def _uncertain(problem: Problem, gaussians: Gaussians) -> np.ndarray:
    """(k,) the share of the sample's rows that fall in each cluster and are uncertain."""
    batch, count = problem.batch, len(gaussians.weights)
    if count == 1:
        return np.zeros(1)
    chances = problem.engine.scorer(gaussians.whitened()).probabilities(batch.rows, problem.engine.n_jobs)
    unsure = batch.weights * (chances.max(axis=1) < SURE)
    return np.bincount(chances.argmax(axis=1), unsure, count) / batch.weights.sum()
