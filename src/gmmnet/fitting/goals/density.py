"""A density of ordinary rows. A classifier builds on the same stages, with a density for each class."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from gmmnet.base import progress
from gmmnet.fitting.goals import forms, ladder
from gmmnet.fitting.goals.prior_grid import grid_for
from gmmnet.fitting.goals.strays import without_far_rows, without_strays
from gmmnet.fitting.likelihood.em import Run, e_step_on, e_step_over, run_em
from gmmnet.fitting.likelihood.starts import initial_statistics
from gmmnet.fitting.outliers import calibrate
from gmmnet.fitting.prepare.prepared import ColumnRules, Prepared
from gmmnet.fitting.prepare.repeats import neighbourhoods
from gmmnet.fitting.prepare.wild import WildRules
from gmmnet.fitting.values import Candidate, EMResult, Refined, Thresholds, Trial
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture

_LEAST_ROWS = 1.5  # a searched-for component that explains fewer is dropped, since its mean would be a row
_FEWER = 3  # times, for the components that the chosen ones must beat on neighbourhoods
_FEWEST_CHECKED_ROWS = 200  # fewer make too few neighbourhoods to judge by
_AMPLE_ROWS, _MOST_CHECKED_ROWS = 100, 3200  # for each component, and in all
_WHOLE_MARGIN = 0.002  # of the loss, which is for each column, by which whole matrices must beat low rank


@dataclass(frozen=True)
class Density:
    kind: ModelKind = "density"
    # A heavy tail is part of what a density must describe.
    # A far value that rows repeat may be a stuck sensor, which a density is there to flag.
    column_rules: ClassVar[ColumnRules] = ColumnRules(WildRules("usual"))

    def candidates(self, data: Prepared) -> Iterator[Candidate]:
        is_searched = data.settings.component_counts(data.classes) is None
        return forms.candidates(without_far_rows(data) if is_searched else data, _WHOLE_MARGIN)

    def evaluate(self, candidate: Candidate) -> Trial:
        selection = ladder.climb(candidate)
        return ladder.trial_of(candidate, _if_repeated(candidate, selection) or selection)

    def estimate(self, trial: Trial) -> EMResult:
        assert trial.prior
        run = final_em(trial, trial.plan)
        if trial.candidate.counts is None:
            run = replace(run, statistics=without_strays(trial.data, run.statistics, trial.prior))
        return EMResult.of(run, trial.prior, trial.data.scaling)

    def refine(self, trial: Trial, result: EMResult) -> Refined:
        return Refined(result.gaussians)

    def thresholds(self, trial: Trial, mixture: Mixture) -> Thresholds:
        return calibrate(trial, mixture, by_class=False)


def _if_repeated(candidate: Candidate, selection: ladder.Selection) -> ladder.Selection | None:
    """Fewer components, where the chosen ones have only learnt which rows have near neighbours.

    Noisy repeats may leave no clump to see, and still flatter every fit that holds them out one by one. A
    shape that is really there also predicts neighbourhoods that are held out whole.
    """
    data, rungs, chosen = candidate.data, candidate.ladder, selection.best.counts
    fewer = [counts for counts in rungs if _FEWER * counts[0] <= chosen[0]]
    is_checked = (
        _FEWEST_CHECKED_ROWS <= len(data.batch.rows) <= min(_AMPLE_ROWS * chosen[0], _MOST_CHECKED_ROWS)
    )
    if not (fewer and is_checked) or data.batch.groups is not None or data.clumps is not None:
        return None
    if (groups := neighbourhoods(data.batch, len(data.scaling.modelled))) is None:
        return None
    grouped = replace(candidate, data=replace(data, batch=replace(data.batch, groups=groups)))
    if ladder.climb(replace(grouped, ladder=[fewer[-1], chosen])).best.counts[0] == chosen[0]:
        return None
    return ladder.climb(replace(grouped, ladder=fewer))


def final_em(trial: Trial, chosen: ladder.Choice) -> Run:
    """On every row."""
    candidate, data = trial.candidate, trial.data
    settings, batch = data.settings, data.batch
    prior = grid_for(candidate).for_em(chosen.prior)
    start = initial_statistics(data, batch, chosen.counts, rank=prior.rank)
    if candidate.counts is not None and len(start.mass) < candidate.counts.sum():
        logging.getLogger("gmmnet").info(
            "Fitting %d of the %d components asked for: there are too few distinct rows for more.",
            len(start.mass),
            candidate.counts.sum(),
        )
    on_sample = e_step_on(batch, data.engine)
    e_step = e_step_over(data.whole, data.scaling, data.engine) if data.whole else on_sample
    is_complete = data.census.is_complete and not data.scaling.encoder.alters_cells
    if chosen.counts.max() == 1 and is_complete:  # nothing is hidden, so one pass is exact
        return replace(run_em(e_step, start, prior, 1, settings.tol), converged=True)
    with progress.task("Fitting") as advance:
        if data.whole:  # passes over the sample are cheap, and leave few to make over the whole
            start = run_em(on_sample, start, prior, settings.max_iter, settings.tol).statistics
        run = run_em(e_step, start, prior, settings.max_iter, settings.tol, advance)
    least = _LEAST_ROWS * data.row_weight if candidate.counts is None else 0
    return replace(run, statistics=run.statistics.without_lighter_than(least))
