"""Scores any number of rows under one mixture, in bounded memory."""

from functools import cached_property
from typing import Any

import numpy as np

from gmmnet import logspace
from gmmnet.components import Components
from gmmnet.kernels.missing import Marginals
from gmmnet.kernels.packing import working_precision
from gmmnet.kernels.scoring import BEST_CLASS, LOG_DENSITY, LOG_JOINT, PROBABILITIES, CompleteScorer
from gmmnet.kernels.threads import check_jobs
from gmmnet.rows import refuse_infinity

_BATCH_CELLS = 2**21  # of input and output together; no copy is larger than a batch

# What the kernel does to class scores, for the rows that it leaves out.
_REDUCTIONS = {
    LOG_JOINT: lambda joint: joint,
    PROBABILITIES: logspace.softmax,
    LOG_DENSITY: lambda joint: logspace.log_sum_exp(joint)[:, None],
    BEST_CLASS: lambda joint: joint.argmax(axis=1)[:, None],
}


class Scorer:
    """A mixture packed for one dtype of results. Threads may share it.

    Rows are (rows, n) real numbers of any type and layout. Results do not depend on `n_jobs`.
    """

    def __init__(self, components: Components, dtype: Any, columns: tuple[str, ...] | None = None) -> None:
        self._components, self._columns, self._dtype = components, columns, np.dtype(dtype)
        self._precision = working_precision(components, dtype)
        self._complete, self._width = CompleteScorer(components, self._precision), components.means.shape[1]
        self._classes = len(components.class_bounds) - 1
        self._batch_rows = _BATCH_CELLS // (self._width + self._classes)

    def log_joint(self, rows: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        return self._run(rows, LOG_JOINT, np.empty((len(rows), self._classes), self._dtype), n_jobs)

    def relative_log_joint(self, rows: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """`log_joint` less a term that all classes share, so that their gaps are those of `probabilities`."""
        if len(self._common_columns):
            rows = self._without_common_term(rows.astype(self._precision, copy=False))
        return self.log_joint(rows, n_jobs)

    def probabilities(self, rows: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        return self._run(rows, PROBABILITIES, np.empty((len(rows), self._classes), self._dtype), n_jobs)

    def log_density(self, rows: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        return self._run(rows, LOG_DENSITY, np.empty((len(rows), 1), self._dtype), n_jobs).ravel()

    def best_class(self, rows: np.ndarray, n_jobs: int | None = None, labels: Any = None) -> np.ndarray:
        """(rows,): the index of the largest class score (the first of equals), or that entry of `labels`."""
        labels = np.arange(self._classes) if labels is None else labels
        results = np.empty(len(rows), labels.dtype)
        for batch in self._batches(rows, n_jobs):
            indices = np.empty((len(results[batch]), 1), self._precision)
            self._score_batch(rows[batch], batch.start, BEST_CLASS, indices, n_jobs)
            results[batch] = labels[indices.ravel().astype(np.intp)]
        return results

    @cached_property
    def _marginals(self) -> Marginals:
        return Marginals(self._components)

    @cached_property
    def _common_columns(self) -> np.ndarray:
        """The independent columns that every component treats alike, as it does a constant one."""
        means, whiteners = self._components.means, self._components.whiteners
        columns = np.flatnonzero((means == means[0]).all(axis=0))
        is_common = (whiteners[:, columns] == whiteners[0, columns]).all(axis=(0, *range(2, whiteners.ndim)))
        if whiteners.ndim == 3:
            is_common &= np.count_nonzero(whiteners[0, columns], axis=1) == 1
            is_common &= np.count_nonzero(whiteners[:, :, columns], axis=(0, 1)) == len(whiteners)
        return columns[is_common]

    def _run(self, rows: np.ndarray, output: int, results: np.ndarray, n_jobs: int | None) -> np.ndarray:
        for batch in self._batches(rows, n_jobs):
            self._score_batch(rows[batch], batch.start, output, results[batch], n_jobs)
        return results

    def _batches(self, rows: np.ndarray, n_jobs: int | None) -> list[slice]:
        check_jobs(n_jobs)
        if rows.ndim != 2 or rows.shape[1] != self._width:  # the kernel checks no index
            raise ValueError(f"Expected rows of {self._width} columns, not shape {rows.shape}.")
        size = self._batch_rows
        if len(rows) <= size:
            return [slice(0, size)]
        return [slice(start, start + size) for start in range(0, len(rows), size)]

    def _score_batch(
        self, rows: np.ndarray, first_row: int, output: int, results: np.ndarray, n_jobs: int | None
    ) -> None:
        rows = rows.astype(self._precision, copy=False)
        if output in (PROBABILITIES, BEST_CLASS) and len(self._common_columns):
            rows = self._without_common_term(rows)
        scores = results if results.dtype == self._precision else np.empty(results.shape, self._precision)
        incomplete = self._complete.fill(scores, rows, output, n_jobs)
        if len(incomplete):
            refuse_infinity(rows, self._columns, first_row)
            joint = _rounded(self._marginals.log_joint(rows[incomplete], n_jobs), self._precision)
            scores[incomplete] = _REDUCTIONS[output](joint)
        if scores is not results:
            results[...] = _rounded(scores, results.dtype)

    def _without_common_term(self, rows: np.ndarray) -> np.ndarray:
        """A row far off in a common column adds one huge term to all scores, which rounds their gaps away."""
        cells, means = rows[:, self._common_columns], self._complete.packed.means[0, self._common_columns]
        if not ((cells != means) & np.isfinite(cells)).any():
            return rows
        rows = rows.copy()
        rows[:, self._common_columns] = np.where(np.isfinite(cells), means, cells)
        return rows


def _rounded(scores: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):  # a log-score below float32's range is rightly minus infinity
        return scores.astype(dtype, copy=False)
