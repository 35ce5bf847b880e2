"""Candidates run from their starts, each for as long as it might still catch the leader."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from gmmnet.base import logspace
from gmmnet.fitting.goals.clusters.abreast import Expansion, joined, parted
from gmmnet.fitting.goals.clusters.constraints import CovarianceModel
from gmmnet.fitting.goals.clusters.groupings import Grouping, Groupings
from gmmnet.fitting.goals.clusters.m_step import Ascent, ClusterEM
from gmmnet.fitting.goals.clusters.options import ClusterOptions
from gmmnet.fitting.goals.clusters.starts import of_members, with_levels_blurred
from gmmnet.fitting.likelihood.em import e_step_on
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import Batch

SMALL_TABLE = 1000  # rows; past it, the differences that matter grow in proportion
_FIRST_LEG, _LONGEST_LEG = 3, 12  # steps of EM between two looks at the field
_HORIZON = 30  # a candidate stops if it would not catch the leader in so many more steps like its last
_COSTLY_HORIZON = 4
_FEW_BLANKS, _BLANK_WORK = 2, 5e4  # in a row, and squared and summed over the rows
_SETTLED_GAIN = 0.002  # in the log-likelihood of a small table
_ITERATIONS = 10  # times max_iter
_SPARE_ROWS = 2  # with fewer, some rows would lie almost in a plane by chance, and be very likely
_FEWEST_ROWS = 2  # a cluster of one would put that row in the model


@dataclass(frozen=True, eq=False)
class Contender:
    ascent: Ascent
    bic: float  # in the user's units; lower is better
    has_collapsed: bool
    icl: float | None = None  # where that is the criterion

    @property
    def model(self) -> CovarianceModel:
        return self.ascent.em.model

    @property
    def count(self) -> int:
        return len(self.ascent.gaussians.weights)

    @property
    def score(self) -> float:
        return self.bic if self.icl is None else self.icl

    def log_joint(self, rows: np.ndarray) -> np.ndarray:
        """(r, k) for rows of its own data."""
        em, gaussians = self.ascent.em, self.ascent.gaussians
        apart = em.whitened(replace(gaussians, class_bounds=np.arange(self.count + 1)))
        return em.data.engine.scorer(apart).log_joint(rows, em.data.engine.n_jobs)


def free_parameters(model: CovarianceModel, count: int, width: int, level_bounds: np.ndarray) -> int:
    levels = int(level_bounds[-1]) - (len(level_bounds) - 1)
    return model.parameters(count, width) + count * (width + 1 + levels) - 1


def least_rows(model: CovarianceModel, width: int) -> int:
    """In each cluster."""
    needed = model.least_rows(width)
    return needed + _SPARE_ROWS if needed > 1 else _FEWEST_ROWS


class _Track:
    """One model on some of the sample's rows. `rows` is how many the sample is worth."""

    def __init__(self, em: ClusterEM, batch: Batch, rows: float) -> None:
        self._em, self._batch, self._rows, self._level_bounds = em, batch, rows, em.data.scaling.level_bounds
        self._least_rows = least_rows(em.model, len(em.ridge))

    @cached_property
    def _expansion(self) -> Expansion | None:
        return Expansion.of(self._batch, self._em.data.family, len(self._em.ridge), self._level_bounds)

    def begin(self, starts: Sequence[Grouping]) -> list[Ascent]:
        em, expansion = self._em, self._expansion
        if expansion is None or expansion.has_blanks:
            found = [
                em.maximise(of_members(em.data, self._batch, each.members, each.count)) for each in starts
            ]
        else:
            statistics = expansion.of_members(
                [each.members for each in starts], [each.count for each in starts]
            )
            found = parted(em.maximise(with_levels_blurred(statistics)), em.data.family)
        return [Ascent(em, each) for each in found]

    def run(self, ascents: Sequence[Ascent], steps: int, tol: float) -> list[Contender]:
        em = self._em
        if self._expansion is None:
            e_step = e_step_on(self._batch, em.data.engine)
            legs = [em.climb(e_step, each.gaussians, steps, tol) for each in ascents]
            collapses = [em.have_collapsed(each.gaussians)[0] for each in legs]
        else:
            stack, traces = joined([each.gaussians for each in ascents]), []
            for step in range(steps):
                statistics, log_likelihoods = self._expansion.e_step(em.whitened(stack))
                stack = em.maximise(statistics, stack)
                traces.append(log_likelihoods)
                if step and (abs(traces[-1] - traces[-2]) < tol).all():
                    break
            pairs = zip(parted(stack, em.data.family), np.transpose(traces).tolist(), strict=True)
            legs = [Ascent(em, gaussians, tuple(trace)) for gaussians, trace in pairs]
            collapses = em.have_collapsed(stack).tolist()
        return [
            self._judged(Ascent(em, leg.gaussians, earlier.log_likelihoods + leg.log_likelihoods), collapsed)
            for earlier, leg, collapsed in zip(ascents, legs, collapses, strict=True)
        ]

    def _judged(self, ascent: Ascent, rests_on_floor: bool) -> Contender:
        em, (count, width) = self._em, ascent.gaussians.means.shape
        size = free_parameters(em.model, count, width, self._level_bounds)
        bic = size * math.log(self._rows) - 2 * self._rows * (ascent.log_likelihoods[-1] - em.sample_units)
        is_starved = self._rows * ascent.gaussians.weights.min() < self._least_rows - 0.5
        return Contender(ascent, bic, count > 1 and bool(is_starved or rests_on_floor))


class Race:
    """It keeps the likeliest fit so far of each candidate, which is a model and a count."""

    def __init__(
        self,
        ems: Sequence[ClusterEM],
        groupings: Groupings,
        options: ClusterOptions,
        tell: Callable[[Contender], None],
    ) -> None:
        self._options, self._tell, self._rows = options, tell, ems[0].data.counted_rows
        self._on_sample = {em.model: _Track(em, em.data.batch, self._rows) for em in ems}
        self._on_trial = self._on_sample
        if groupings.is_thinned:
            self._on_trial = {em.model: _Track(em, groupings.batch(em.data), self._rows) for em in ems}
        self._costly = {em.model for em in ems if is_costly(em.data, em.model)}
        self._best: dict[CovarianceModel, dict[int, Contender]] = {em.model: {} for em in ems}
        self.standings: list[Contender] = []  # the best first

    def enter(self, starts: Mapping[CovarianceModel, Sequence[Grouping]], steps: int, kept: int = 1) -> None:
        """Every start gets so many steps, and then the `kept` best of each candidate go on."""
        field = [
            each for model, own in starts.items() if own for each in self._tried(model, own, steps, kept)
        ]
        leg = _FIRST_LEG
        while field:
            field = [self._scored(each) for each in field]
            leader = min([*self.standings[:1], *field], key=_rank)
            going = []
            for each in field:
                if self._may_catch(each, leader):
                    going.append(each)
                else:
                    self._record(each)
            self.standings = sorted((each for own in self._best.values() for each in own.values()), key=_rank)
            field, leg = self._run(going, leg), min(2 * leg, _LONGEST_LEG)

    def _tried(
        self, model: CovarianceModel, starts: Sequence[Grouping], steps: int, kept: int
    ) -> list[Contender]:
        track, tol = self._on_trial[model], self._tol(model)
        trials = track.run(track.begin(starts), 2 if model in self._costly else steps, tol)
        trials.sort(key=lambda each: (each.count, _rank(each)))
        best = [each for _, own in groupby(trials, lambda each: each.count) for each in list(own)[:kept]]
        if track is self._on_sample[model]:
            return best
        # A trial's likelihood was that of other rows.
        return self._on_sample[model].run([replace(each.ascent, log_likelihoods=()) for each in best], 2, tol)

    def _run(self, field: Sequence[Contender], steps: int) -> list[Contender]:
        found = []
        for model, own in groupby(field, lambda each: each.model):
            leg = _FIRST_LEG if model in self._costly else steps
            found += self._on_sample[model].run([each.ascent for each in own], leg, self._tol(model))
        return found

    def _tol(self, model: CovarianceModel) -> float:
        settled = _SETTLED_GAIN / min(self._rows, SMALL_TABLE)
        return self._options.tol if model in self._costly else min(self._options.tol, settled)

    def _may_catch(self, contender: Contender, leader: Contender) -> bool:
        trace, model = contender.ascent.log_likelihoods, contender.model
        if (
            len(trace) >= _ITERATIONS * self._options.max_iter
            or contender.has_collapsed > leader.has_collapsed
        ):
            return False
        gap = (contender.score - leader.score) / (2 * self._rows)
        horizon = _COSTLY_HORIZON if model in self._costly else _HORIZON
        return _last_gain(trace) >= max(self._tol(model), gap / horizon)

    def _scored(self, contender: Contender) -> Contender:
        """ICL adds to BIC twice the surprise that each row belongs to its likeliest cluster."""
        if self._options.criterion != "icl":
            return contender
        batch = contender.ascent.em.data.batch
        surprise = np.average(surprises(contender.log_joint(batch.rows)), weights=batch.weights)
        return replace(contender, icl=float(contender.bic + 2 * self._rows * surprise))

    def _record(self, finished: Contender) -> None:
        """Under either criterion a candidate is judged by its likeliest fit."""
        best, ascent = self._best[finished.model], finished.ascent
        held = best.get(finished.count)
        if held is None or (finished.has_collapsed, finished.bic) < (held.has_collapsed, held.bic):
            converged = _last_gain(ascent.log_likelihoods) < self._options.tol
            best[finished.count] = replace(finished, ascent=replace(ascent, converged=converged))
            self._tell(finished)


def is_costly(data: Prepared, model: CovarianceModel) -> bool:
    """Whether blanks make each step take many times as long: a row's are conditioned under each matrix."""
    work = len(data.batch.rows) * data.blanks_in_a_row**2
    return not model.family.is_diagonal and data.blanks_in_a_row > _FEW_BLANKS and work > _BLANK_WORK


def surprises(log_joint: np.ndarray) -> np.ndarray:
    """(r,) minus the log of each row's greatest probability."""
    return logspace.log_sum_exp(log_joint) - log_joint.max(axis=1)


def _rank(contender: Contender) -> tuple[bool, float]:
    """Rounded, so that of models which are the same, as for one cluster, the first wins."""
    return contender.has_collapsed, round(contender.score, 4)


def _last_gain(trace: Sequence[float]) -> float:
    return abs(trace[-1] - trace[-2]) if len(trace) > 1 else math.inf
