"""The backend that needs no compiling. The same code runs on NumPy arrays and on PyTorch tensors.

Rows go through in chunks, so memory does not grow with them, and only sums leave a device. Inside a chunk
they run along the last axis, where elementwise loops are longest. `n_jobs` is left to the library.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base.spaces import HOST, ArraySpace, on_host
from gmmnet.components import Components
from gmmnet.scoring.backend import Moments, WeightedRows

ROW_GROUP = 16
_HALF_LOG_2_PI = math.log(2 * math.pi) / 2


class PlainBackend:
    def __init__(self, components: Components, precision: np.dtype, space: ArraySpace) -> None:
        self._components, self._family, self._space = components, components.family, space
        self._precision = np.dtype(np.float64) if space is HOST else precision
        self._log_peaks, self._whiteners, self._means = (
            self._put(array)
            for array in (components.log_peaks[:, None], components.whiteners, components.means)
        )
        self._tables: Any = components.tables and self._put(components.tables.padded.T.copy())  # (L + 1, k)
        # What rounding took from the means is subtracted separately, so a large offset costs no accuracy.
        is_rounded = self._precision == np.float32
        self._remainders = self._put(components.means - on_host(self._means)) if is_rounded else None

    def log_joint(self, rows: Any, n_jobs: int | None) -> Any:
        # Whole groups of rows keep BLAS on one path, so that a row's digits do not depend on its neighbours.
        padded = self._space.empty((len(rows) + -len(rows) % ROW_GROUP, rows.shape[1]), self._precision)
        padded[: len(rows)], padded[len(rows) :] = rows, 0
        joint = self._space.empty((len(padded), self._components.class_count), self._precision)
        with self._space.computing():
            for chosen, cells in self._chunks(padded, len(self._means)):
                scores = self._score(cells, slice(None))[0]
                joint[chosen] = self._space.class_sums(scores, self._components.class_bounds)
        return joint[: len(rows)]

    def moments(self, table: WeightedRows, n_jobs: int | None) -> Moments:
        space, xp, family, bounds = self._space, self._space.xp, self._family, self._components.class_bounds
        mass, first, second, log_likelihood = (
            space.cast(np.zeros(part.shape), np.float64)
            for part in (self._log_peaks[:, 0], self._means, self._whiteners, self._log_peaks[0])
        )
        unit = (
            table.weights.max(initial=0) or 1.0
        )  # taken out of the weights, to keep them in float32's range
        counts = None if self._tables is None else space.cast(np.zeros(self._tables.shape), np.float64)
        with space.computing():
            for index in np.unique(table.classes):
                # A labelled row costs only its own class's components.
                own = slice(None) if index < 0 else slice(bounds[index], bounds[index + 1])
                members = np.flatnonzero((table.classes == index) & (table.weights > 0))
                weights, matrices = self._put(table.weights[members] / unit), family.take(second, own)
                for chosen, cells in self._chunks(table.rows[members], len(self._means[own])):
                    scores, offsets, whitened, directions = self._score(cells, own)
                    tops = xp.clip(xp.amax(scores, axis=0), xp.finfo(scores.dtype).min, None)
                    ratios = xp.exp(scores - tops)
                    totals = ratios.sum(axis=0)  # at least 1, or 0 for a row that no component explains
                    log_likelihood += ((tops + xp.log(totals)) * weights[chosen]).sum(dtype=mass.dtype)
                    shares = ratios * (weights[chosen] / xp.clip(totals, 1, None))
                    if directions is not None:
                        roots = family.take(self._roots, own)
                        offsets = xp.nan_to_num(family.multiply(roots, whitened))
                        spread = family.product(roots, family.uncertainty(xp, directions, shares))
                        matrices += family.product(spread, family.transposed(roots))
                    if counts is not None:
                        counts[:, own] += space.sum_by(self._positions(cells), shares.T, len(counts))
                    weighted = offsets * shares[:, None]
                    mass[own] += shares.sum(axis=1)
                    first[own] += weighted.sum(axis=2)
                    matrices += family.squares(weighted, offsets)
        mass, first, second, log_likelihood = (
            unit * on_host(each) for each in (mass, first, second, log_likelihood)
        )
        return Moments(
            mass,
            first,
            second,
            log_likelihood.item(),
            None if counts is None else unit * on_host(counts)[:-1].T,
        )

    @cached_property
    def _roots(self) -> Any:
        return self._put(self._family.roots(self._components.whiteners))

    def _positions(self, cells: Any) -> Any:
        assert self._components.tables
        return self._components.tables.positions(cells.T)

    def _put(self, values: Any) -> Any:
        return self._space.cast(values, self._precision)

    def _chunks(self, rows: Any, components: int) -> Iterator[tuple[Any, Any]]:
        """Every row once, as a slice and its (n, r) cells."""
        rows, (count, width) = self._put(rows), rows.shape
        depth = (
            0 if self._family.is_diagonal or not count else int(self._space.xp.isnan(rows).sum(axis=1).max())
        )
        a_group = ROW_GROUP * components * max(width, 1) * (1 + depth // 4)
        size = ROW_GROUP * max(self._space.chunk_values // a_group, 1)
        for start in range(0, count, size):
            block = rows[start : start + size]
            # Flattening makes a contiguous copy, in the one spelling that both libraries have.
            yield slice(start, start + size), block.T.flatten().reshape(width, len(block))

    def _score(self, cells: Any, own: slice) -> tuple[Any, Any, Any, Any]:
        """The (k, r) scores of the observed cells, the offsets plain and whitened, and blank directions."""
        xp, log_peaks, directions = self._space.xp, self._log_peaks[own], None
        if self._tables is not None:
            log_peaks = log_peaks + self._tables[:, own][self._positions(cells).T].sum(axis=0).T
            cells = cells[: self._means.shape[1]]
        offsets, blank = cells - self._means[own, :, None], xp.isnan(cells)
        whiteners = self._family.take(self._whiteners, own)
        if self._remainders is not None:
            offsets -= self._remainders[own, :, None]
        if has_blanks := blank.any():
            offsets = xp.where(blank, 0, offsets)
        whitened = self._family.multiply(whiteners, offsets)
        if has_blanks:
            log_volumes, directions = self._family.marginalise(xp, whiteners, whitened, blank)
            log_peaks = log_peaks - log_volumes + _HALF_LOG_2_PI * blank.sum(axis=0, dtype=cells.dtype)
        scores = log_peaks - xp.einsum("knr,knr->kr", whitened, whitened) / 2
        # An enormous row overflows, and infinity minus infinity is NaN. Either way its density is zero.
        return xp.where(scores == scores, scores, -math.inf), offsets, whitened, directions
