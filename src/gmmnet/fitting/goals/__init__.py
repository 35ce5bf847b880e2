"""What a fit can be for. Each goal supplies the stages that `pipeline.fit` runs."""

from gmmnet.fitting.goals.classifier import Classifier
from gmmnet.fitting.goals.contaminated import ContaminatedDensity
from gmmnet.fitting.goals.density import Density
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.survey import SurveyedTable
from gmmnet.fitting.values import Goal
from gmmnet.header import ModelKind


def goal_for(kind: ModelKind, table: SurveyedTable, settings: Settings) -> Goal:
    """For a classifier or a density. With one class there is nothing to tell apart, only rows to describe."""
    if kind == "classifier":
        return Classifier() if len(table.classes) > 1 else Density(kind)
    return ContaminatedDensity() if settings.contaminated else Density(kind)
