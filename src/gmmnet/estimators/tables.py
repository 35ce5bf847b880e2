"""An estimator's arguments as the table that a fit is given."""

from typing import Any

from gmmnet.estimators import inputs, lazy
from gmmnet.estimators.text import training_rows
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.partitions import partitioned
from gmmnet.fitting.table.streaming import in_memory
from gmmnet.fitting.table.survey import SurveyedTable


def surveyed(X: Any, settings: Settings, y: Any, sample_weight: Any, groups: Any) -> SurveyedTable:
    if inputs.is_dask(X):
        chunks = lazy.training_chunks(X, settings.listed, y, sample_weight, groups)
        return partitioned(lazy.held(chunks), settings.seed())
    rows, columns, words = training_rows(X, settings.listed)
    return in_memory(inputs.as_chunk(rows, columns, y, sample_weight, groups, words), settings.seed())
