"""An exact network on the kernels, with its very weights.

Its certificate allows for sums in any order and for a wider type, so it is as true here as of the layers.
"""

from typing import Any

import numpy as np

from gmmnet.base.logspace import segment_log_sum_exp
from gmmnet.base.spaces import HOST
from gmmnet.scoring import choice
from gmmnet.scoring.backend import LOG_JOINT
from gmmnet.scoring.screen import Screen
from gmmnet.scoring.squares import Squares

_WIDE = np.dtype(np.float64)


class ExactScorer:
    """Rows are float32 or float64. One with a cell that is not finite is left to the caller."""

    def __init__(self, squares: Squares, dtype: np.dtype) -> None:
        self._squares, self._model, self._screen = squares, squares.components, Screen(lambda: squares)
        self._lowest = float(np.finfo(dtype).min)  # below which the network's own type overflows
        self._kernels: dict[np.dtype, Any] = {}

    def is_large(self, job: int) -> bool:
        """Whether a call of so many rows runs on the kernel. The cache has no say, lest it change a digit."""
        time = choice.plain_time(self._model.family, self._model.means.shape, job, 0)
        return choice.is_large(time) and choice.simd("backend") is not None

    @choice.falls_back
    def log_sums(self, rows: np.ndarray, precision: np.dtype, job: int) -> tuple[np.ndarray, np.ndarray]:
        """(rows, classes) for some of a call's `job` rows, and the indices of those that are left."""
        with HOST.computing():
            inputs = (rows - self._squares.centre).astype(precision, copy=False)
            if not self.is_large(job):
                return self._plain_log_sums(inputs), np.flatnonzero(~np.isfinite(inputs).all(axis=1))
        if precision not in self._kernels:
            packed = choice.simd("packing").pack_squares(self._squares, precision)
            self._kernels[precision] = choice.simd("score_kernel").CompleteScorer(
                self._model, precision, packed
            )
        logs = np.zeros((len(rows), self._model.class_count), precision)
        return logs, self._kernels[precision].fill(logs, inputs, LOG_JOINT, None)

    @choice.falls_back
    def labels(self, rows: np.ndarray) -> np.ndarray:
        """(rows,): the index of the class that scores highest in float64, or -1 for a row that is left."""
        is_screened = self._screen.applies(len(rows), rows.dtype, self._model, len(rows))
        indices = self._screen.labels(rows, None) if is_screened else np.full(len(rows), -1)
        doubtful = np.flatnonzero(indices < 0)
        size = max(HOST.chunk_values // (rows.shape[1] + self._model.class_count), 1)
        for start in range(0, len(doubtful), size):
            chosen = doubtful[start : start + size]
            logs, left = self.log_sums(rows[chosen], _WIDE, len(rows))
            indices[chosen] = np.maximum(logs, self._lowest).argmax(axis=1)
            indices[chosen[left]] = -1
        return indices

    def _plain_log_sums(self, inputs: np.ndarray) -> np.ndarray:
        model, offsets = self._model, self._squares.offsets
        logs = np.empty((len(inputs), model.class_count), inputs.dtype)
        size = max(HOST.chunk_values // offsets.size, 16)
        for start in range(0, len(inputs), size):
            whitened = (
                model.family.multiply(model.whiteners, inputs[start : start + size].T) + offsets[:, :, None]
            )
            scores = model.log_peaks - np.einsum("knr,knr->rk", whitened, whitened)
            logs[start : start + size] = segment_log_sum_exp(np.fmax(scores, -np.inf), model.class_bounds)
        return logs
