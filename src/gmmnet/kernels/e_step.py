"""One E-step over any number of rows, a piece at a time."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.components import Components
from gmmnet.kernels import tensors
from gmmnet.kernels.missing import Marginals
from gmmnet.kernels.moments import Moments
from gmmnet.kernels.packing import pack, plain, working_precision
from gmmnet.kernels.sharing import runs_of, sum_complete_rows
from gmmnet.kernels.summing import Sums, to_moments, zero_sums
from gmmnet.kernels.threads import in_order
from gmmnet.rows import refuse_infinity

_PIECE_OPERATIONS = 2**26
_PIECE_CELLS = 2**19  # bounds the copies that are made of a piece
_PIECE_MULTIPLE = 2048  # rows: enough to be worth zeroing and adding a piece's own sums


def expectation(
    components: Components, rows: Any, classes: Any = None, weights: Any = None, n_jobs: int | None = None
) -> Moments:
    """Shares (r, n) rows among the components and sums them. The result does not depend on `n_jobs`.

    `classes` (r,) holds each row's class index, or -1 for a row that every component may share, as all
    are by default. Rows that are sorted by class are not copied. Float32 rows are multiplied in float32 and
    added up in float64. A row so distant that its density overflows goes to no component.
    """
    if tensors.is_tensor(rows):
        return tensors.expectation(components, rows, classes, weights)
    return _Step(components, rows, classes, weights).run(n_jobs)


class _Step:
    def __init__(self, components: Components, rows: np.ndarray, classes: Any, weights: Any) -> None:
        self._components, self._rows = components, rows
        self._classes = np.broadcast_to(-1, len(rows)) if classes is None else np.asarray(classes)
        self._weights = np.broadcast_to(1.0, len(rows)) if weights is None else np.asarray(weights)
        self._check()
        is_sorted = classes is None or (self._classes[1:] >= self._classes[:-1]).all()
        self._order = None if is_sorted else _class_order(self._classes)
        # A power of two, taken out of the weights and put back in the sums, keeps them in float32's range.
        self._unit = 1.0 if weights is None else 2.0 ** (math.frexp(self._weights.max(initial=0))[1] - 1)
        self._precision = working_precision(components, rows.dtype)
        self._packed = pack(components, self._precision)

    def _check(self) -> None:
        """The kernels check no index."""
        rows, classes, width = self._rows, self._classes, self._components.means.shape[1]
        if rows.ndim != 2 or rows.shape[1] != width:
            raise ValueError(f"Expected rows of {width} columns, not shape {rows.shape}.")
        if classes.shape != (len(rows),) or self._weights.shape != (len(rows),):
            raise ValueError(f"Expected one class and one weight for each of {len(rows)} rows.")
        last = len(self._components.class_bounds) - 2
        if len(rows) and (classes.dtype.kind not in "iu" or classes.min() < -1 or classes.max() > last):
            raise ValueError(f"Expected class indices from -1 to {last}.")

    def run(self, n_jobs: int | None) -> Moments:
        count, width = self._components.means.shape
        total, log_likelihood = zero_sums(self._packed.family, width, 0, count), 0.0
        starts = range(0, len(self._rows), self._piece_rows)
        for sums, piece_likelihood in in_order(self._sum_piece, starts, n_jobs):
            for whole, part in zip(total[1:], sums[1:], strict=True):
                lowest = sums.lowest if len(whole) == count else 0  # a tied matrix pools all components
                whole[lowest : lowest + len(part)] += part
            log_likelihood += piece_likelihood
        if self._unit != 1:
            for whole in total[1:]:
                whole *= self._unit
        return to_moments(total, width, log_likelihood * self._unit)

    @cached_property
    def _piece_rows(self) -> int:
        count, width = self._components.means.shape
        classes = len(self._components.class_bounds) - 1
        sharing = count if self._classes[:: len(self._rows) // 64 + 1].min(initial=0) < 0 else count / classes
        operations = sharing * (self._components.whiteners[0].size + 6 * width + 32)
        rows = min(int(_PIECE_OPERATIONS / operations), _PIECE_CELLS // width)
        return max(rows // _PIECE_MULTIPLE, 1) * _PIECE_MULTIPLE

    @cached_property
    def _marginals(self) -> Marginals:
        return Marginals(self._components)

    def _sum_piece(self, start: int) -> tuple[Sums, float]:
        piece = slice(start, start + self._piece_rows)
        chosen = piece if self._order is None else self._order[piece]
        rows, classes = self._rows[chosen].astype(self._precision, copy=False), self._classes[chosen]
        weights = plain(self._weights[chosen] / np.float64(self._unit), np.float64)
        runs = runs_of(classes, self._packed.class_bounds)
        lowest, end = int(runs[0, 2]), int(runs[:, 3].max())
        sums = zero_sums(self._packed.family, self._packed.width, lowest, end - lowest)
        log_likelihood, incomplete = sum_complete_rows(rows, self._packed, runs, weights, sums)
        if self._precision == np.float32:
            _recentre(sums, (self._packed.means[lowest:end] - self._components.means[lowest:end]))
        if len(incomplete):
            if np.isinf(rows).any():
                refuse_infinity(self._rows, None)
            log_likelihood += self._marginals.add_to(
                sums, rows[incomplete], classes[incomplete], weights[incomplete]
            )
        return sums, log_likelihood


def _class_order(classes: np.ndarray) -> np.ndarray:
    narrow = np.int16 if classes.max() < 2**15 else np.int64  # NumPy sorts short integers in linear time
    return np.argsort(classes.astype(narrow), kind="stable")


def _recentre(sums: Sums, gaps: np.ndarray) -> None:
    """Moves sums about rounded means to the exact ones. `gaps` (k, n) is the rounded less the exact."""
    width = gaps.shape[1]
    first, second = sums.first[:, :width], sums.second[:, :width, :width]
    halfway = first + sums.mass[:, None] * gaps / 2
    if sums.second.shape[1] == 1:
        second[:, 0] += 2 * halfway * gaps
    else:
        cross = (halfway.T @ gaps)[None] if len(second) == 1 else halfway[:, :, None] * gaps[:, None, :]
        second += cross
        second += cross.swapaxes(1, 2)
    first += sums.mass[:, None] * gaps
