"""The kernels for rows whose missing cells follow no common pattern."""

import math
from typing import Any

import numpy as np

from gmmnet.base.threads import cut_rows, in_order
from gmmnet.components import Components
from gmmnet.scoring.backend import Moments, WeightedRows
from gmmnet.scoring.simd.compiling import Kernel, inline
from gmmnet.scoring.simd.conditioning import PaddedModel, Patterns, add_uncertainty, condition
from gmmnet.scoring.simd.e_step_kernel import NEGLIGIBLE, normalise, weigh
from gmmnet.scoring.simd.elementary import log
from gmmnet.scoring.simd.levels import add_levels, count_levels, padded_logs, split_rows
from gmmnet.scoring.simd.packing import DIAGONAL, TIED, layout_of, plain, streamed
from gmmnet.scoring.simd.pieces import sum_in_pieces
from gmmnet.scoring.simd.summing import Sums, add_moments, totals_of
from gmmnet.scoring.simd.tiles import NO_ROWS, exponentiate, tile_height, tile_height_of
from gmmnet.scoring.simd.vectors import (
    REGISTER_BYTES,
    TILE_BYTES,
    aligned,
    aligned_zeros,
    fill_tile,
    maximum,
    pointer,
    store,
    tile_lanes,
)

_LANES = TILE_BYTES // 8
_NEGLIGIBLE = NEGLIGIBLE[np.dtype(np.float64)]


class Conditioner:
    """Components with their precision matrices. Rows are quickest sorted by their count of missing cells."""

    def __init__(self, components: Components) -> None:
        whiteners, width = components.whiteners, components.means.shape[1]
        self._padded = width + -width % (REGISTER_BYTES // 8)
        if layout_of(components) == DIAGONAL:
            precisions = np.log(whiteners / math.sqrt(2 * math.pi))
        else:
            precisions = components.family.gram(whiteners)
        self._components, self._logs = components, padded_logs(components)
        self._class_bounds = plain(components.class_bounds, np.int64)
        self._gaussians = PaddedModel(
            layout_of(components),
            width,
            self._padded,
            plain(components.log_peaks, np.float64),
            self._pad(components.means),
            plain(whiteners, np.float64).ravel(),
            streamed(components, np.float64),
            self._pad(precisions).ravel(),
        )

    def is_built(self) -> bool:
        row, positions = np.zeros((1, self._padded)), np.empty((0, 0), np.int64)
        return _score.is_built(
            row, (self._logs, positions), self._gaussians, self._class_bounds, *self._memory(row), row
        )

    def log_joint(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        joint = np.empty((len(rows), len(self._class_bounds) - 1))

        def score(piece: slice) -> None:
            cells, positions = split_rows(self._components, rows[piece])
            _score(
                self._pad(cells),
                (self._logs, positions),
                self._gaussians,
                self._class_bounds,
                *self._memory(cells),
                joint[piece],
            )

        operations = 4 * self._gaussians.streams.size + 256 * len(self._gaussians.log_peaks)
        # A row's last digits can depend on its tile's other rows, so the cuts must not depend on `n_jobs`.
        list(in_order(score, cut_rows(len(rows), operations, -1), n_jobs))
        return joint

    def moments(self, table: WeightedRows, n_jobs: int | None) -> Moments:
        def add(
            rows: np.ndarray, positions: np.ndarray, runs: np.ndarray, weights: np.ndarray, sums: Sums
        ) -> tuple[float, np.ndarray]:
            levels = self._logs, positions
            return _sum(
                self._pad(rows), levels, self._gaussians, runs, weights, *self._memory(rows), sums
            ), NO_ROWS

        return sum_in_pieces(add, self._components, table, n_jobs)[0]

    def _pad(self, array: np.ndarray) -> np.ndarray:
        padded = np.zeros((*array.shape[:-1], self._padded))
        padded[..., : array.shape[-1]] = array
        return padded

    def _memory(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the components' scores, then `add_moments` and its rows' weights, then `Patterns`."""
        width, count = self._gaussians.width, len(self._gaussians.log_peaks)
        depth = 0 if self._gaussians.family == DIAGONAL else int(np.isnan(rows).sum(axis=1).max())
        vectors = count + 6 * tile_height(width) + 3 + depth * (1 + depth + width)
        return aligned_zeros(vectors * _LANES, np.dtype(np.float64)), np.zeros((width + 1) * _LANES, np.int64)


@Kernel
def _score(
    rows: Any, levels: Any, gaussians: Any, class_bounds: Any, scratch: Any, indices: Any, joint: Any
) -> None:
    model, scores, bounds = _open(gaussians), aligned(scratch), pointer(class_bounds)
    classes, memory = class_bounds.size - 1, scores + gaussians.log_peaks.size * _LANES
    for start in range(0, rows.shape[0], _LANES):
        patterns = _read_tile(model, pointer(rows), start, rows.shape[0], memory, pointer(indices))
        for index in range(classes):
            first, last = bounds[index], bounds[index + 1]
            for component in range(first, last):
                has_factor = model.family == TIED and component > 0
                store(
                    scores + (component - first) * _LANES, condition(model, component, patterns, has_factor)
                )
            add_levels(levels[0], levels[1], first, last, start, patterns.filled, scores, tile_lanes(scores))
            top, ratios = exponentiate(scores, last - first, tile_lanes(scores), fill_tile(scores, -np.inf))
            store(scores, top + log(maximum(ratios, 1.0)))
            for lane in range(patterns.filled):
                pointer(joint)[(start + lane) * classes + index] = scores[lane]


@Kernel
def _sum(
    rows: Any, levels: Any, gaussians: Any, runs: Any, weights: Any, scratch: Any, indices: Any, sums: Any
) -> float:
    model, scores, one_tile = _open(gaussians), aligned(scratch), np.int64(1)
    row_weights = scores + gaussians.log_peaks.size * _LANES
    densities, workspace = row_weights + _LANES, row_weights + 2 * _LANES
    memory = workspace + 2 * tile_height_of(model.width) * _LANES
    log_likelihood = 0.0
    for index in range(runs.shape[0]):
        run = pointer(runs) + 4 * index
        end_row, first, last = run[1], run[2], run[3]
        for start in range(run[0], end_row, _LANES):
            patterns = _read_tile(model, pointer(rows), start, end_row, memory, pointer(indices))
            for lane in range(_LANES):
                row_weights[lane] = pointer(weights)[start + lane] if lane < patterns.filled else 0.0
            for component in range(first, last):
                has_factor = model.family == TIED and component > first
                store(
                    scores + (component - first) * _LANES, condition(model, component, patterns, has_factor)
                )
            add_levels(levels[0], levels[1], first, last, start, patterns.filled, scores, tile_lanes(scores))
            log_likelihood += normalise(scores, last - first, one_tile, row_weights, densities)
            # Backwards, because the last component's completed rows are still in place.
            for component in range(last - 1, first - 1, -1):
                shares = scores + (component - first) * _LANES
                if weigh(shares, one_tile, row_weights, _NEGLIGIBLE) == 0:
                    continue
                if component < last - 1:
                    condition(model, component, patterns, model.family == TIED)
                count_levels(levels[1], start, patterns.filled, shares, sums, component)
                totals = totals_of(sums, model.family, component)
                add_moments(
                    patterns.completed,
                    shares,
                    patterns.filled,
                    patterns.zeros,
                    model.width,
                    model.family,
                    totals,
                    workspace,
                )
                add_uncertainty(model, component, patterns, shares, totals.second)
    return log_likelihood


@inline
def _open(gaussians: Any) -> Any:
    return PaddedModel(
        gaussians.family,
        gaussians.width,
        gaussians.padded,
        pointer(gaussians.log_peaks),
        pointer(gaussians.means),
        pointer(gaussians.whiteners),
        pointer(gaussians.streams),
        pointer(gaussians.precisions),
    )


@inline
def _read_tile(model: Any, rows: Any, start: int, end: int, memory: Any, indices: Any) -> Any:
    """Transposes the next tile of `rows[start:end]`, lists its missing cells and lays out `memory` for it."""
    width, filled, rows = model.width, min(_LANES, end - start), rows + start * model.padded
    counts, columns, tile, depth = indices, indices + _LANES, memory, 0
    for lane in range(_LANES):
        count = 0
        for column in range(width):
            cell = rows[lane * model.padded + column] if lane < filled else 0.0
            tile[column * _LANES + lane] = cell
            if cell != cell:
                columns[lane * width + count] = column
                count += 1
        counts[lane], depth = count, max(depth, count)
    step = tile_height_of(width) * _LANES
    completed, zeros, spare, log_peak = tile + step, tile + 2 * step, tile + 3 * step, tile + 4 * step
    solution = log_peak + _LANES
    factor = solution + depth * _LANES
    basis = factor + depth * depth * _LANES
    return Patterns(
        rows,
        width,
        filled,
        depth,
        counts,
        columns,
        tile,
        completed,
        zeros,
        spare,
        log_peak,
        solution,
        factor,
        basis,
    )
