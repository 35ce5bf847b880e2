"""Clusters as a goal: start or search on the sample, run EM on every row, and number the clusters."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gmmnet.base import progress
from gmmnet.base.errors import RefusalError
from gmmnet.fitting.engine import Engine
from gmmnet.fitting.goals.clusters.given import given_parts, resumed
from gmmnet.fitting.goals.clusters.m_step import Ascent, ClusterEM
from gmmnet.fitting.goals.clusters.narration import Narrator
from gmmnet.fitting.goals.clusters.options import SURE, ClusterOptions, Resumption
from gmmnet.fitting.goals.clusters.race import Contender
from gmmnet.fitting.goals.clusters.search import MOST_CLUSTERS, search, suits_units
from gmmnet.fitting.goals.clusters.starts import first_guess
from gmmnet.fitting.likelihood.statistics import Gaussians
from gmmnet.fitting.outliers import cut_among_own_rows
from gmmnet.fitting.prepare.prepared import ColumnRules, Prepared, check_size
from gmmnet.fitting.prepare.wild import WildRules
from gmmnet.fitting.values import Candidate, EMResult, Refined, Thresholds, Trial
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture
from gmmnet.scoring import choice

_EMPTY = 1e-14  # of the table's weight
_FEW_VALUES = 10
_TABLE_TOL = 1e-4  # for the passes over a whole table that follow a search on its sample
_SEARCH_SCORINGS = 2000  # a whole search costs about as much as scoring each row under this many components
_USUAL_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class Clusters:
    """One class owns every component until `refine` makes each a class of its own."""

    options: ClusterOptions
    earlier: Resumption | None = None
    kind: ClassVar[ModelKind] = "clusters"

    @property
    def column_rules(self) -> ColumnRules:
        """A slip such as 9999 would get a cluster to itself. scikit-learn's fit keeps all but the codes."""
        is_searched = self.options.is_searched
        return ColumnRules(
            wild=WildRules("any", np.inf) if is_searched else WildRules("usual", has_slips=False),
            warps_beside_text=False,
            drops_faint=False,
            drops_counters=is_searched,
            drops_constant=is_searched,
        )

    def candidates(self, data: Prepared) -> list[Candidate]:
        _check_request(data, self.options)
        family = self.earlier.mixture.family if self.earlier else self.options.models[0].family
        engine = _engine(data, self.options)
        is_open = self.options.is_searched and not self.earlier
        return [Candidate(data.in_family(data.family if is_open else family, engine))]

    def evaluate(self, candidate: Candidate) -> Trial:
        """The plan is the search's best trial, if there was a search."""
        if self.earlier or not self.options.is_searched:
            return Trial(candidate)
        given_parts(candidate.data, self.options)  # which refuses any
        found = search(candidate.data, self.options, Narrator(self.options).candidate)
        scores = [_scores(each, self.options.criterion) for each in found]
        return Trial(Candidate(found[0].ascent.em.data), found[0].score, search=scores, plan=found[0])

    def estimate(self, trial: Trial) -> EMResult:
        data, options = trial.data, self.options
        if self.earlier:
            result = _resume(data, options, self.earlier)
        else:
            result = _finish(trial.plan, options) if trial.plan else _best_start(data, options)
        outcome = {
            "criterion": options.criterion,
            "scores": trial.search,
            "scored_rows": data.counted_rows if data.whole else None,
            "is_at_limit": bool(trial.plan) and not options.counts and trial.plan.count == MOST_CLUSTERS,
            "uncertain": _uncertain(data, _apart(result.gaussians)),
            "coarse_columns": _coarse_columns(data, result.gaussians) if trial.plan else [],
            "empty": int((result.gaussians.weights < _EMPTY).sum()),
        }
        return replace(result, notes={"clusters": outcome})

    def refine(self, trial: Trial, result: EMResult) -> Refined:
        return Refined(_apart(result.gaussians))

    def thresholds(self, trial: Trial, mixture: Mixture) -> Thresholds:
        return cut_among_own_rows(trial.data, mixture.replace(labels=None, kind_of_model="density"))


def _scores(contender: Contender, criterion: str) -> dict[str, Any]:
    scores = {"bic": contender.bic, criterion: contender.score}
    named = {"covariance_type": contender.model.name, "n_components": contender.count}
    return named | (dict.fromkeys(scores) if contender.has_collapsed else scores)


def _apart(gaussians: Gaussians) -> Gaussians:
    return replace(gaussians, class_bounds=np.arange(len(gaussians.weights) + 1))


def _engine(data: Prepared, options: ClusterOptions) -> Engine:
    scorings = options.least_count * options.n_init * _USUAL_ITERATIONS
    shape, census = (max(scorings, _SEARCH_SCORINGS * options.is_searched), data.width), data.census
    family = options.models[0].family
    time = choice.plain_time(family, shape, census.rows, min(census.missing_cells, census.rows))
    return Engine(choice.is_large(time), data.settings.n_jobs)


def _check_request(data: Prepared, options: ClusterOptions) -> None:
    count, rows = options.least_count, data.census.rows
    if count > rows:
        raise RefusalError(f"{count:,} clusters need at least as many rows, but there are {rows:,}.")
    if options.is_searched and count > len(data.batch.rows):
        raise RefusalError(
            f"{count:,} clusters need as many distinct rows, but the table has {len(data.batch.rows):,}."
        )
    if options.is_searched and not options.max_iter:
        raise RefusalError("A search needs EM to run. Raise max_iter above 0.")
    if not suits_units(data, model := options.models[0]):
        raise RefusalError(
            f"{model.name} compares the columns in their own units, and their spreads differ over a "
            "millionfold. Rescale them, or choose another covariance_type."
        )
    leanest = min(options.models, key=lambda model: model.parameters(count, data.width))
    check_size(leanest.family, count, count, len(data.shapes))


def _best_start(data: Prepared, options: ClusterOptions) -> EMResult:
    em, count = ClusterEM.of(data, options.models[0], options), options.least_count
    given = given_parts(data, options)
    is_all_given = len(given) == 3 and not data.scaling.level_order

    def from_start(number: int) -> EMResult:
        if is_all_given:
            start = Gaussians(data.family, **given, class_bounds=np.array([0, count]), tables=None)
        else:
            guess = first_guess(data, count, options.init_params, np.random.default_rng([data.seed, number]))
            if "covariances" not in given:
                em.whitened(em.maximise(guess))  # which refuses a start that has collapsed
            start = replace(em.finish(guess), **given)
        return _ascend(em, start, options, number)

    results = map(from_start, range(1 if is_all_given else options.n_init))
    best = max(results, key=lambda result: result.log_likelihoods[-1:])
    return best if given else _numbered(data, best)


def _resume(data: Prepared, options: ClusterOptions, earlier: Resumption) -> EMResult:
    count = len(earlier.mixture.weights)
    if earlier.model not in options.models or count not in (options.counts or [count]):
        raise RefusalError("warm_start cannot change n_components or covariance_type. Fit a clone instead.")
    em = ClusterEM.of(data, earlier.model, options)
    before = earlier.log_likelihood + em.table_units
    return _ascend(em, resumed(data, earlier.mixture), options, 0, before)


def _finish(best: Contender, options: ClusterOptions) -> EMResult:
    em, result = best.ascent.em, _result(best.ascent)
    if em.data.whole:
        result = _ascend(em, result.gaussians, replace(options, tol=min(options.tol, _TABLE_TOL)), 0)
    return _numbered(em.data, result)


def _result(ascent: Ascent) -> EMResult:
    trace = tuple(value - ascent.em.table_units for value in ascent.log_likelihoods)
    return EMResult(ascent.gaussians, trace, ascent.converged)


def _ascend(
    em: ClusterEM, start: Gaussians, options: ClusterOptions, number: int, before: float = -math.inf
) -> EMResult:
    """EM on every row."""
    if not options.max_iter:
        return EMResult(start, (), converged=False)
    narrator = Narrator(options)
    with progress.task("Fitting") as advance:
        watch = narrator.begin(number, em.table_units, advance)
        ascent = em.climb(em.on_table, start, options.max_iter, options.tol, watch, before)
    narrator.end(ascent)
    return _result(ascent)


def _numbered(data: Prepared, result: EMResult) -> EMResult:
    """The largest cluster first. Those with as many rows go by their means, so no seed affects the order."""
    gaussians, tables = result.gaussians, result.gaussians.tables
    sizes = np.round(gaussians.weights * data.counted_rows)
    places = np.hstack([gaussians.means, *([np.exp(tables.logs)] if tables else [])])
    order = np.lexsort((*np.round(places, 2).T[::-1], -sizes))
    in_order = replace(
        gaussians,
        weights=gaussians.weights[order],
        means=gaussians.means[order],
        covariances=gaussians.family.take(gaussians.covariances, order),
        tables=tables and replace(tables, logs=tables.logs[order]),
    )
    return replace(result, gaussians=in_order)


def _coarse_columns(data: Prepared, gaussians: Gaussians) -> list[Any]:
    """Those of a few values that alone part two clusters. A rating that is pure noise can do that."""
    variances = gaussians.family.diagonals(gaussians.covariances)
    first, second = np.triu_indices(len(gaussians.weights), 1)
    pooled = (gaussians.family.take(variances, first) + gaussians.family.take(variances, second)) / 2
    is_apart = (gaussians.means[first] - gaussians.means[second]) ** 2 > pooled
    alone = data.scaling.modelled[is_apart[is_apart.sum(axis=1) == 1].any(axis=0)]
    columns = data.scaling.encoder.columns
    places = sorted(columns.numeric[place] for place in alone)
    return [columns.name(index) for index in places if len(data.shapes[index].values) <= _FEW_VALUES]


def _uncertain(data: Prepared, gaussians: Gaussians) -> np.ndarray:
    """(k,) the share of the sample's rows that fall in each cluster and are uncertain."""
    batch, count = data.batch, len(gaussians.weights)
    if count == 1:
        return np.zeros(1)
    chances = data.engine.scorer(gaussians.whitened()).probabilities(batch.rows, data.engine.n_jobs)
    unsure = batch.weights * (chances.max(axis=1) < SURE)
    return np.bincount(chances.argmax(axis=1), unsure, count) / batch.weights.sum()
