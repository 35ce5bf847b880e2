"""The way that X reaches a fitted estimator's mixture."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from gmmnet import migration
from gmmnet.base.errors import RefusalError
from gmmnet.base.plain import PICKLE_VERSION
from gmmnet.base.spaces import is_tensor, on_host
from gmmnet.columns import Columns
from gmmnet.estimators import inputs, lazy
from gmmnet.fitting import state
from gmmnet.fitting.prepare.encoder import Encoder
from gmmnet.fitting.table.chunks import Chunk
from gmmnet.mixture import Mixture

# A method of Mixture, or a function like one: (mixture, rows, n_jobs) to a result for each row.
Scoring = Callable[[Mixture, Any, int | None], Any]
# (mixture, n_jobs, chunk) to values and their weights.
Grading = Callable[[Mixture, int | None, Chunk], tuple[np.ndarray, np.ndarray]]


class RowScorer(BaseEstimator, ABC):
    n_jobs: int | None

    @property
    @abstractmethod
    def mixture_(self) -> Mixture: ...

    @abstractmethod
    def _encoder(self) -> Encoder: ...

    @abstractmethod
    def _columns(self) -> Columns:
        """The training table's, of which the model may have left some out."""

    def score_samples(self, X: Any) -> Any:
        """(rows,): the log-density under the whole mixture."""
        return self._score(Mixture.score_samples, X)

    def __getstate__(self) -> dict[str, Any]:
        return {"version": PICKLE_VERSION, "attributes": state.to_plain(vars(self))}

    def __setstate__(self, held: dict[str, Any]) -> None:
        attributes = held["attributes"] if "version" in held else migration.upgrade_estimator(held, self)
        self.__dict__.update(state.from_plain(attributes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _note_columns(self) -> None:
        self.n_features_in_ = self._columns().width
        self.__dict__.pop("feature_names_in_", None)
        if names := self._columns().names:
            self.feature_names_in_ = np.array(names, object)

    def _score(self, scoring: Scoring, X: Any) -> Any:
        """An array for an array or a frame, a tensor for a tensor, and a lazy array for a Dask collection."""
        mixture, rows = self.mixture_, self._rows(X)
        if inputs.is_dask(rows):
            return lazy.map_rows(partial(_score_block, scoring, mixture, self.n_jobs), rows)
        return scoring(mixture, rows, self.n_jobs)

    def _mean(self, grading: Grading, X: Any, y: Any, sample_weight: Any) -> float:
        total, weight = self._totals(grading, X, y, sample_weight)
        return total / weight

    def _totals(self, grading: Grading, X: Any, y: Any, sample_weight: Any) -> tuple[float, float]:
        """The weighted sum of the rows' grades, and the sum of their weights."""
        sums, rows = partial(_weighted_sums, grading, self.mixture_, self.n_jobs), self._rows(X)
        if inputs.is_dask(rows):
            total, weight = lazy.sum_chunks(
                sums, lazy.as_chunks(rows, self.mixture_.header.columns, y, sample_weight, None)
            )
        else:
            total, weight = sums(inputs.as_chunk(rows, self.mixture_.header.columns, y, sample_weight, None))
        if weight == 0:
            raise RefusalError("There is nothing to score: every row is unlabelled or has a weight of zero.")
        return float(total), float(weight)

    def _rows(self, X: Any) -> Any:
        """X encoded, in the order of the model's columns. A frame's are matched by name."""
        encoder = self._encoder()
        columns, width = self.mixture_.header.columns, encoder.source.width
        # For one row, the checks below would outlast the scoring.
        is_floats = type(X) is np.ndarray and X.shape[1:] == (width,) and X.dtype.kind == "f"
        if is_floats and not (columns.names or encoder.texts):
            return columns.rows(X) if columns.levels or columns.skipped else X
        if (rows := columns.few_rows(X)) is not None:
            return rows
        is_named, is_lazy = self._compare_names(X), inputs.is_dask(X)
        if not is_lazy and (is_named or ((encoder.texts or inputs.holds_text(X)) and not is_tensor(X))):
            return columns.rows(X)
        rows = lazy.as_row_blocks(X, columns) if is_lazy else inputs.as_matrix(X)
        if rows.shape[1] != columns.width:
            self._check_width(rows.shape[1])
        return (
            columns.rows(X)
            if columns.levels and isinstance(rows, np.ndarray)
            else columns.without_skipped(rows)
        )

    def _compare_names(self, X: Any) -> bool:
        """Warn unless both or neither of X and the training table have names. Returns whether both do."""
        name, has, had = type(self).__name__, inputs.column_names(X), self._columns().names
        if had and not has:
            message = f"X does not have valid feature names, but {name} was fitted with feature names"
            warnings.warn(message, stacklevel=5)
        elif has and not had:
            warnings.warn(f"X has feature names, but {name} was fitted without feature names", stacklevel=5)
        return bool(has and had)

    def _check_width(self, width: int) -> None:
        if width != (expected := self._columns().width):
            raise RefusalError(
                f"X has {width} features, but {type(self).__name__} is expecting {expected} "
                "features as input."
            )


def _score_block(scoring: Scoring, mixture: Mixture, n_jobs: int | None, rows: np.ndarray) -> np.ndarray:
    return scoring(mixture, mixture.header.columns.as_encoded(rows), n_jobs)


def _weighted_sums(grading: Grading, mixture: Mixture, n_jobs: int | None, chunk: Chunk) -> np.ndarray:
    values, weights = grading(mixture, n_jobs, chunk)
    return np.array([np.where(weights > 0, values, 0) @ weights, weights.sum()])


def log_densities(mixture: Mixture, n_jobs: int | None, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    return on_host(mixture.score_samples(chunk.rows, n_jobs)), chunk.filled_weights()
