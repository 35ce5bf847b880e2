"""The one fit, which is told its goal."""

from gmmnet.fitting.assemble import assemble
from gmmnet.fitting.budget import size_limit
from gmmnet.fitting.description import announce
from gmmnet.fitting.engine import blas_threads
from gmmnet.fitting.prepare.prepared import prepare
from gmmnet.fitting.profiling import profile_of
from gmmnet.fitting.record import point_out_far_cells, record
from gmmnet.fitting.selection import select
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.survey import SurveyedTable
from gmmnet.fitting.values import Fit, Goal
from gmmnet.scoring.choice import falls_back


@falls_back
def fit(table: SurveyedTable, goal: Goal, settings: Settings) -> Fit:
    """Choose a model on the table's sample, then fit that choice to every row."""
    costs = settings.class_costs(table.classes)
    with blas_threads(table.columns.width):
        data = prepare(table, goal.column_rules, settings)  # levels, warps, wild cells, standard units
        limit = size_limit(settings)  # admits everything unless a size was asked for
        ladders = limit.affordable(goal.candidates(data))  # by estimated size
        trials = select(ladders, goal.evaluate)  # on the same folds, best first
        for trial in limit.attempts(trials, goal.evaluate):  # one that is too large is tried again, smaller
            result = goal.estimate(trial)  # EM over every row
            model = goal.refine(trial, result)  # descent for a classifier
            mixture = limit.quantised(trial, assemble(trial.data, model, goal.kind))
            mixture = mixture.replace(**goal.thresholds(trial, mixture)._asdict())
            if limit.holds(mixture):  # only a finished model's size is certain
                account = record(trial, result, model, mixture) | limit.notes(trial, mixture)
                point_out_far_cells(data)
                announce(account)
                profile = profile_of(table, trial.data.scaling.encoder, mixture.header.columns).to_fields()
                mixture = mixture.replace(metadata={"fit": account}, profile=profile, costs=costs)
                return Fit.of(mixture, trial, result)
    raise limit.refusal()
