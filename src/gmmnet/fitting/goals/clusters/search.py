"""The choice of a family and a number of clusters by BIC, on the sample.

Every candidate gets a few steps from each of several starts, and its best start goes on. The candidates
that then come near to the lowest BIC get more starts, and are run until they settle.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from gmmnet.base import limits, progress
from gmmnet.covariance import Family
from gmmnet.fitting.goals.clusters.m_step import ClusterEM
from gmmnet.fitting.goals.clusters.options import ClusterOptions
from gmmnet.fitting.goals.clusters.starts import Grouping, thinned
from gmmnet.fitting.likelihood import kmeans
from gmmnet.fitting.likelihood.em import Run, e_step_on
from gmmnet.fitting.likelihood.starts import as_points
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import Batch

USUAL_CLUSTERS, MOST_CLUSTERS = 9, 30  # the first are always tried
_PATIENCE = 3  # the search goes on until so many more clusters have not lowered the BIC
_STARTS, _FINAL_STARTS = 3, 6
_TRIAL_STEPS, _FINAL_TRIAL_STEPS = 3, 8
_ROUGH_GAIN, _FINE_GAIN = 0.25, 0.002  # in the log-likelihood of a small table, at which EM stops
_SMALL_TABLE = 1000  # rows; past it, the gains grow in proportion
_FINALISTS = 4
_REACH = 20  # in the BIC of a small table
_FINE_ITERATIONS = 10  # times max_iter
_SPARE_ROWS = 2  # with fewer, some rows would lie almost in a plane by chance, and be very likely
_FAINT_VARIANCE = 1e-3  # in standard units: a direction with less is not blown up


@dataclass(frozen=True, eq=False)
class BicTrial:
    em: ClusterEM
    run: Run
    bic: float  # in the user's units; lower is better
    has_collapsed: bool

    @property
    def count(self) -> int:
        return len(self.run.statistics.mass)


def free_parameters(family: Family, count: int, width: int, level_bounds: np.ndarray) -> int:
    if family.name == "spherical":
        spreads = count * min(width, 1)
    else:
        spreads = (
            family.parameters(np.broadcast_to(0.0, family.shape(count, width)), count, 1.0) if width else 0
        )
    return spreads + count * (width + 1 + int(level_bounds[-1]) - (len(level_bounds) - 1)) - 1


def search(data: Prepared, options: ClusterOptions, tell: Callable[[BicTrial], None]) -> list[BicTrial]:
    """Every candidate that was fitted, the best first."""
    bic_search = BicSearch(options, data.counted_rows)
    families = options.families if len(data.scaling.modelled) else options.families[:1]
    ems = [ClusterEM.of(data.in_family(family, data.engine), options) for family in families]
    with progress.task("Choosing the clusters") as advance:
        found = []
        for trial in _rough_round(data, bic_search, ems):
            found.append(trial)
            tell(trial)
            advance(1)
        found.sort(key=_rank)
        leader = found[0]
        for place, rough in enumerate(found[:_FINALISTS]):
            if rough.bic <= leader.bic + bic_search.reach and rough.has_collapsed == leader.has_collapsed:
                found[place] = bic_search.settle(rough, _groupings(data, rough.count, _FINAL_STARTS, stage=1))
                advance(1)
    return sorted(found, key=_rank)


def _rough_round(data: Prepared, bic_search: "BicSearch", ems: list[ClusterEM]) -> Iterator[BicTrial]:
    options, most = bic_search.options, min(MOST_CLUSTERS, len(data.batch.rows))
    curves: dict[ClusterEM, list[BicTrial]] = {em: [] for em in ems}
    for count in [options.count] if options.count else range(1, most + 1):
        tried = [each for curve in curves.values() for each in curve]
        able = [each for each in ems if bic_search.can_fit(each, count)] or ([] if tried else ems[-1:])
        hopeful = [each for each in able if not tried or bic_search.has_hope(curves[each], _best(tried))]
        peaks = [_best(curves[each]).count for each in hopeful if curves[each]]
        if tried and count > max([USUAL_CLUSTERS, *(peak + _PATIENCE for peak in peaks)]):
            return
        groupings = _groupings(data, count, max(options.n_init, _STARTS), stage=0)
        for em in able:
            curves[em].append(bic_search.audition(em, groupings if em in hopeful else groupings[:1]))
            yield curves[em][-1]


@dataclass(frozen=True)
class BicSearch:
    options: ClusterOptions
    rows: float

    @property
    def reach(self) -> float:
        """How much a better start and more steps might lower a BIC."""
        return _REACH * max(self.rows / _SMALL_TABLE, 1)

    def tol(self, gain: float) -> float:
        return gain / min(self.rows, _SMALL_TABLE)

    def can_fit(self, em: ClusterEM, count: int) -> bool:
        family, width = em.data.family, len(em.ridge)
        is_small = 8 * math.prod(family.shape(count, width)) <= limits.MAX_MODEL_BYTES
        # A shared matrix lets a cluster have one row, but were that usual, near pairs would set the width.
        needed = count * (1 + _SPARE_ROWS) + width if family.is_shared else count * _least_rows(family, width)
        return is_small and self.rows >= needed

    def has_hope(self, curve: list[BicTrial], leader: BicTrial) -> bool:
        """Whether a family would come near to the leader if its BIC went on falling as it has of late."""
        recent = [each.bic for each in curve if not each.has_collapsed][-_PATIENCE:]
        if len(recent) < 2:
            return True
        return recent[-1] - _PATIENCE * max(-np.diff(recent).min(), 0) <= leader.bic + self.reach

    def audition(self, em: ClusterEM, groupings: list[Grouping]) -> BicTrial:
        """The start that is ahead after a few steps, run on. If it collapses, the next one is."""
        trials = sorted((self._trial(em, each, _TRIAL_STEPS) for each in groupings), key=_rank)
        results = []
        for trial in trials:
            results.append(self._continued(trial, self.options.max_iter, self.tol(_ROUGH_GAIN)))
            if not results[-1].has_collapsed or trial.has_collapsed:
                break
        return _best(results)

    def settle(self, rough: BicTrial, groupings: list[Grouping]) -> BicTrial:
        """The best of this and of some more starts, each run for longer, run until it settles."""
        steps, tol = self.options.max_iter, self.tol(_ROUGH_GAIN)
        rivals = [self._trial(rough.em, each, _FINAL_TRIAL_STEPS) for each in groupings]
        fine = min(self.options.tol, self.tol(_FINE_GAIN))
        for each in sorted([rough, self._continued(_best(rivals), steps, tol)], key=_rank):
            settled = self._continued(each, _FINE_ITERATIONS * steps, fine)
            if not settled.has_collapsed:
                return settled
        return settled

    def _trial(self, em: ClusterEM, grouping: Grouping, steps: int) -> BicTrial:
        """On the grouping's own rows."""
        data = em.data
        rows = Batch(data.batch.rows[grouping.chosen], 0 * grouping.members, grouping.weights)
        start = em.m_step(grouping.statistics(data))
        run = em.climb(e_step_on(rows, data.engine), start, steps, self.tol(_ROUGH_GAIN))
        return self._judged(em, run)

    def _continued(self, earlier: BicTrial, steps: int, tol: float) -> BicTrial:
        em = earlier.em
        run = em.climb(em.on_sample, em.m_step(earlier.run.statistics), steps, tol)
        return self._judged(em, run)

    def _judged(self, em: ClusterEM, run: Run) -> BicTrial:
        statistics, family = run.statistics, em.data.family
        count, width = statistics.means.shape
        size = free_parameters(family, count, width, em.data.scaling.level_bounds)
        bic = size * math.log(self.rows) - 2 * self.rows * (run.log_likelihoods[-1] - em.sample_units)
        is_starved = (
            self.rows * statistics.mass.min() / statistics.mass.sum() < _least_rows(family, width) - 0.5
        )
        return BicTrial(em, run, bic, count > 1 and bool(is_starved or em.has_collapsed(statistics)))


def _rank(trial: BicTrial) -> tuple[bool, float]:
    """Rounded, so that of families which are the same model, as for one cluster, the first wins."""
    return trial.has_collapsed, round(trial.bic, 4)


def _best(trials: list[BicTrial]) -> BicTrial:
    return min(trials, key=_rank)


def _least_rows(family: Family, width: int) -> int:
    """For each cluster: one for its mean, and those for a covariance of its own."""
    return 1 if family.is_shared else 1 + _SPARE_ROWS + width * (not family.is_diagonal)


def _groupings(data: Prepared, count: int, starts: int, stage: int) -> list[Grouping]:
    """The different results of k-means in two spaces by turns. Neither depends on the columns' units.

    In standard units, columns that go together count many times over. The second space undoes that or,
    where there are levels, leaves them out.
    """
    generator, width = np.random.default_rng([data.seed, count, stage]), len(data.scaling.modelled)
    chosen, weights = thinned(data, count, generator)
    if count == 1:
        return [Grouping(1, chosen, weights, np.zeros(len(chosen), int))]
    rows = data.batch.rows[chosen]
    spaces = [as_points(rows, width)]
    if width:
        spaces.append(_decorrelated(rows, weights) if width == data.width else rows[:, :width])
    found = {}
    for start, points in zip(range(starts), cycle(spaces)):
        method = kmeans.cluster if start else kmeans.cluster_well
        members = method(points, weights, count, generator)[1]
        first_rows = np.unique(members, return_index=True)[1]
        found[first_rows[members].tobytes()] = Grouping(count, chosen, weights, members)
    return list(found.values())


def _decorrelated(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    filled = np.nan_to_num(rows)
    filled = filled - np.average(filled, axis=0, weights=weights)
    variances, axes = np.linalg.eigh((filled.T * weights) @ filled / weights.sum())
    return filled @ (axes / np.sqrt(np.maximum(variances, 0) + _FAINT_VARIANCE)) @ axes.T
