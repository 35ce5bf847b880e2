"""The choice of a covariance model and a number of clusters, by BIC or ICL, on the sample.

Every candidate is run from the usual starts. Then the leader's clusters are a start for every model, as they
are and with one dropped or split, and the candidates near the lead get more starts of their own.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gmmnet.base import limits, progress
from gmmnet.fitting.goals.clusters.constraints import CovarianceModel
from gmmnet.fitting.goals.clusters.groupings import Grouping, Groupings
from gmmnet.fitting.goals.clusters.m_step import ClusterEM
from gmmnet.fitting.goals.clusters.options import ClusterOptions
from gmmnet.fitting.goals.clusters.race import SMALL_TABLE, Contender, Race, is_costly, least_rows
from gmmnet.fitting.prepare.prepared import Prepared

USUAL_CLUSTERS, MOST_CLUSTERS = 9, 30  # the first are always tried
_PATIENCE = 3  # the search goes on until so many more clusters have not lowered the criterion
_TRIAL_STEPS, _FINAL_TRIAL_STEPS = 3, 8
_FINALISTS, _FINAL_STARTS = 4, 6
_MOST_EXCHANGES = 4
_REACH = 20  # by which a better start might lower the criterion of a small table
_LEAST_GAIN = 0.5  # for which a new leader's clusters are passed round again
# Columns, past which "auto" leaves out the models whose M-step must find axes, and must turn them in pairs.
_WIDEST, _WIDEST_TURNED = 64, 32
_UNIT_RATIO = 1e6  # of two columns' scales, past which axes in the user's units are lost in rounding
_CHEAP_WORK = 2e6  # rows times squared columns, up to which even a hopeless model gets every count

Candidate = tuple[CovarianceModel, int]


def search(data: Prepared, options: ClusterOptions, tell: Callable[[Contender], None]) -> list[Contender]:
    """Every candidate that was fitted, the best first."""
    with progress.task("Choosing the clusters") as advance:
        searching = _Search(data, options, tell, advance)
        searching.try_counts()
        searching.improve()
    return searching.race.standings


def suits_units(data: Prepared, model: CovarianceModel) -> bool:
    scales = data.scaling.scales[data.scaling.modelled]
    return not model.turns_in_user_units or scales.max(initial=0) <= _UNIT_RATIO * scales.min(initial=np.inf)


class _Search:
    def __init__(
        self,
        data: Prepared,
        options: ClusterOptions,
        tell: Callable[[Contender], None],
        advance: progress.Advance,
    ) -> None:
        self._data, self._options, self._advance, self._rows = data, options, advance, data.counted_rows
        self._width, self._models = len(data.scaling.modelled), _models_for(data, options)
        most = len(data.batch.rows)
        self._counts = [count for count in options.counts or range(1, MOST_CLUSTERS + 1) if count <= most]
        self._reach = _REACH * max(self._rows / SMALL_TABLE, 1)
        self._is_cheap = most * self._width**2 * (1 + data.blanks_in_a_row) <= _CHEAP_WORK
        self._groupings = Groupings(data, max(options.counts or [USUAL_CLUSTERS]))
        ems = [ClusterEM.of(data, model, options) for model in self._models]
        self.race = Race(ems, self._groupings, options, tell)

    def try_counts(self) -> None:
        """A few at a time, until the models that have hope are past their best."""
        counts, models, is_given = self._counts, self._models, self._options.counts is not None
        size = len(counts) if is_given else USUAL_CLUSTERS if self._is_cheap else _PATIENCE
        while counts and models:
            wave, counts, size = counts[:size], counts[size:], _PATIENCE
            self._enter(models, [each for count in wave for each in self._starts(count)])
            past = wave[-1] - _PATIENCE if wave[-1] >= USUAL_CLUSTERS else 0
            models = [model for model in models if self._has_hope(model, past)]

    def improve(self) -> None:
        """For as long as that gives a new leader."""
        passed_round, restarted = math.inf, set[Candidate]()
        for _ in range(_MOST_EXCHANGES):
            leader = self.race.standings[0]
            if leader.score > passed_round - _LEAST_GAIN:
                return
            passed_round, rows = leader.score, self._groupings.batch(leader.ascent.em.data).rows
            nearby = [
                each for each in self._groupings.around(leader.log_joint(rows)) if each.count in self._counts
            ]
            models = [model for model in self._models if self._is_cheap or self._has_hope(model)]
            if is_costly(self._data, leader.model):  # it would take long to learn its covariances again
                models = [model for model in models if model != leader.model]
            self._enter(models, nearby)
            restarted |= self._restart_finalists(restarted)

    def _restart_finalists(self, done: set[Candidate]) -> set[Candidate]:
        standings = self.race.standings
        wanted = {
            (each.model, each.count)
            for each in standings[:_FINALISTS]
            if each.score <= standings[0].score + self._reach and not is_costly(self._data, each.model)
        } - done
        counts = sorted({count for _, count in wanted} - {1})
        starts = [each for count in counts for each in self._groupings.random(count, _FINAL_STARTS)]
        entries = {
            model: [each for each in starts if (model, each.count) in wanted] for model in self._models
        }
        self.race.enter(entries, _FINAL_TRIAL_STEPS, kept=2)
        return wanted

    def _starts(self, count: int) -> list[Grouping]:
        return self._groupings.usual(count) + self._groupings.random(count, self._options.n_init - 1)

    def _enter(self, models: Sequence[CovarianceModel], starts: Sequence[Grouping]) -> None:
        firsts = [*{each.count: each for each in reversed(starts)}.values()]
        entries = {
            model: [
                each
                for each in (firsts if is_costly(self._data, model) else starts)
                if self._can_fit(model, each.count)
            ]
            for model in models
        }
        if not any(entries.values()) and not self.race.standings:  # there are too few rows for any
            leanest = min(models, key=lambda model: model.parameters(starts[0].count, self._width))
            entries = {leanest: [each for each in starts if each.count == starts[0].count]}
        self.race.enter(entries, _TRIAL_STEPS)
        self._advance(1)

    def _can_fit(self, model: CovarianceModel, count: int) -> bool:
        family, width = model.family, self._width
        is_small = 8 * math.prod(family.shape(count, width)) <= limits.MAX_MODEL_BYTES
        # Were clusters of two usual, near pairs would set the width of a shared matrix.
        needed = count * max(least_rows(model, width), 3) + width * (model.letters[2] == "E")
        return is_small and self._rows >= needed

    def _has_hope(self, model: CovarianceModel, past: int = 0) -> bool:
        """Whether its best count is above `past`, and it would near the leader if it went on as of late."""
        standings = self.race.standings
        own = [each for each in standings if each.model == model]
        if not own or own[0].count <= past:
            return False
        recent = [each.score for each in sorted(own, key=lambda each: each.count) if not each.has_collapsed][
            -_PATIENCE:
        ]
        if len(recent) < 2:
            return True
        promised = recent[-1] - _PATIENCE * max(-np.diff(recent).min(), 0)
        return min(promised, own[0].score) <= standings[0].score + self._reach


def _models_for(data: Prepared, options: ClusterOptions) -> Sequence[CovarianceModel]:
    width = len(data.scaling.modelled)
    if len(options.models) == 1 or not width:
        return options.models[:1]
    if width == 1:  # only the volume is left to be equal or to vary
        return options.models[:2]

    def is_affordable(model: CovarianceModel) -> bool:
        widest = _WIDEST_TURNED if model.letters[1:] == "VE" else _WIDEST
        return model.is_family or model.family.is_diagonal or (width <= widest and not is_costly(data, model))

    return [model for model in options.models if is_affordable(model) and suits_units(data, model)]
