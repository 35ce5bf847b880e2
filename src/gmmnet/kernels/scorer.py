"""Scores any number of rows under one mixture, a piece at a time."""

from functools import cached_property
from typing import Any

import numpy as np

from gmmnet import logspace
from gmmnet.components import Components
from gmmnet.kernels.missing import Marginals
from gmmnet.kernels.packing import pack, working_precision
from gmmnet.kernels.scoring import BEST_CLASS, LOG_DENSITY, LOG_JOINT, PROBABILITIES, score_complete_rows
from gmmnet.kernels.threads import in_order
from gmmnet.rows import refuse_infinity

_PIECE_OPERATIONS = 2**25  # a millisecond or two: long beside handing it to a thread, short enough to share
_PIECE_CELLS = 2**19  # bounds the copies that are made of a piece
_PIECE_MULTIPLE = 256  # rows: whole blocks on every processor

# What the kernel does to class scores, for the rows that it leaves out.
_REDUCTIONS = {
    LOG_JOINT: lambda joint: joint,
    PROBABILITIES: logspace.softmax,
    LOG_DENSITY: lambda joint: logspace.log_sum_exp(joint)[:, None],
    BEST_CLASS: lambda joint: joint.argmax(axis=1)[:, None],
}


class Scorer:
    """A mixture packed for rows of one dtype. It holds no state, so threads may share it.

    Rows are (rows, n) in any layout. A row's results do not depend on `n_jobs`.
    """

    def __init__(self, components: Components, dtype: Any, columns: tuple[str, ...] | None = None) -> None:
        self._components, self._columns, self._dtype = components, columns, np.dtype(dtype)
        self._precision = working_precision(components, dtype)
        self._packed = pack(components, self._precision)
        self._classes = len(components.class_bounds) - 1
        operations = components.whiteners.size // 2 + components.means.size + 24 * len(components.means)
        rows = min(_PIECE_OPERATIONS // operations, _PIECE_CELLS // (self._packed.width + self._classes))
        self._piece_rows = max(rows // _PIECE_MULTIPLE, 1) * _PIECE_MULTIPLE

    def log_joint(self, rows: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        return self._run(rows, LOG_JOINT, np.empty((len(rows), self._classes), self._dtype), n_jobs)

    def probabilities(self, rows: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        return self._run(rows, PROBABILITIES, np.empty((len(rows), self._classes), self._dtype), n_jobs)

    def log_density(self, rows: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        return self._run(rows, LOG_DENSITY, np.empty((len(rows), 1), self._dtype), n_jobs)[:, 0]

    def best_class(self, rows: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """(rows,): the index of the largest class score, the first of equals."""
        return self._run(rows, BEST_CLASS, np.empty((len(rows), 1), np.intp), n_jobs)[:, 0]

    @cached_property
    def _marginals(self) -> Marginals:
        return Marginals(self._components)

    def _run(self, rows: np.ndarray, output: int, results: np.ndarray, n_jobs: int | None) -> np.ndarray:
        if rows.ndim != 2 or rows.shape[1] != self._packed.width:  # the kernel checks no index
            raise ValueError(f"Expected rows of {self._packed.width} columns, not shape {rows.shape}.")

        def score_piece(start: int) -> None:
            piece = slice(start, start + self._piece_rows)
            self._score_piece(rows[piece], start, output, results[piece])

        for _ in in_order(score_piece, range(0, len(rows), self._piece_rows), n_jobs):
            pass
        return results

    def _score_piece(self, rows: np.ndarray, first_row: int, output: int, results: np.ndarray) -> None:
        rows = rows.astype(self._precision, copy=False)
        scores = results if results.dtype == self._precision else np.empty(results.shape, self._precision)
        incomplete = score_complete_rows(rows, self._packed, output, scores)
        if incomplete is not None:
            refuse_infinity(rows, self._columns, first_row)
            joint = self._marginals.log_joint(rows[incomplete])
            with np.errstate(over="ignore"):
                scores[incomplete] = _REDUCTIONS[output](joint)
        if scores is not results:
            with np.errstate(over="ignore"):
                results[...] = scores
