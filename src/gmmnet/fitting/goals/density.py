"""A density of ordinary rows. A classifier builds on the same stages, with a density for each class."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from gmmnet.base import progress
from gmmnet.fitting.goals import forms, ladder
from gmmnet.fitting.goals.prior_grid import grid_for
from gmmnet.fitting.likelihood.em import Run, e_step_on, e_step_over, run_em
from gmmnet.fitting.likelihood.starts import initial_statistics
from gmmnet.fitting.outliers import calibrate
from gmmnet.fitting.prepare.prepared import ColumnRules, Prepared
from gmmnet.fitting.prepare.wild import WildRules
from gmmnet.fitting.values import Candidate, EMResult, Refined, Thresholds, Trial
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture

_LEAST_ROWS = 0.5  # a searched-for component that explains fewer is dropped
_WHOLE_MARGIN = 0.002  # of the loss, which is for each column, by which whole matrices must beat low rank


@dataclass(frozen=True)
class Density:
    kind: ModelKind = "density"
    # A heavy tail is part of what a density must describe.
    # A far value that rows repeat may be a stuck sensor, which a density is there to flag.
    column_rules: ClassVar[ColumnRules] = ColumnRules(WildRules("usual"))

    def candidates(self, data: Prepared) -> Iterator[Candidate]:
        return forms.candidates(data, _WHOLE_MARGIN)

    def evaluate(self, candidate: Candidate) -> Trial:
        return ladder.trial_of(candidate, ladder.climb(candidate))

    def estimate(self, trial: Trial) -> EMResult:
        assert trial.prior
        return EMResult.of(final_em(trial, trial.plan), trial.prior, trial.data.scaling)

    def refine(self, trial: Trial, result: EMResult) -> Refined:
        return Refined(result.gaussians)

    def thresholds(self, trial: Trial, mixture: Mixture) -> Thresholds:
        return Thresholds(calibrate(trial, mixture).outlier_threshold)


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
    if candidate.counts is None:
        return replace(run, statistics=run.statistics.without_lighter_than(_LEAST_ROWS * batch.weights.min()))
    return run
