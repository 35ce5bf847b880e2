"""The triangular product at the heart of scoring, and the order in which it reads its matrix."""

from functools import lru_cache
from typing import Any

import numpy as np

from gmmnet.kernels.compiling import inline
from gmmnet.kernels.vectors import TILE_BYTES, fill_like, load_like, prefetch, store, tile_lanes

_PANEL = 2**14 // TILE_BYTES  # columns of a tile that stay in the first-level cache while weights stream by
_READ_AHEAD = 128  # weights


def stream_order(whiteners: np.ndarray) -> np.ndarray:
    """(k, n, n) lower triangles as (k, n (n + 1) / 2), in the order that `whiten_tile` reads them."""
    count, width, _ = whiteners.shape
    return whiteners.reshape(count, width * width).take(_positions(width), axis=1)


@lru_cache(maxsize=8)
def _positions(width: int) -> np.ndarray:
    cells, lead = np.arange(width * width).reshape(width, width), width % 4
    parts = [cells[np.tril_indices(lead)]]
    for panel in range(lead, width, _PANEL):
        start, end = 0 if panel == lead else panel, panel + _PANEL
        for row in range(panel, width, 4):
            parts.append(cells[row : row + 4, start : min(row, end)].T.ravel())
            if row < end:
                parts.append(cells[row : row + 4, row : row + 4].T[np.triu_indices(4)])
    return np.concatenate(parts)


@inline
def whiten_tile(
    tile: Any, weights: Any, offsets: Any, width: int, outputs: Any, keep: bool, squares: Any
) -> Any:
    """Returns `squares` + |y|² for y = W tile + offsets, where `weights` is W in stream order.

    Four rows of W are taken at a time, so that each column loaded feeds four sums; any odd rows come
    first. Sums wait in `outputs` from one panel of columns to the next. With `keep`, it ends up holding y.
    Only as many lanes as `squares` has are worked on.
    """
    lanes, lead = tile_lanes(tile), width & 3
    for row in range(lead):
        y0 = fill_like(squares, offsets[row])
        for column in range(row + 1):
            y0 += load_like(tile + column * lanes, squares) * weights[column]
        weights += row + 1
        squares += y0 * y0
        store(outputs + row * lanes, y0)
    for panel in range(lead, width, _PANEL):
        end = panel + _PANEL
        for row in range(panel, width, 4):
            sums = outputs + row * lanes
            if panel == lead:
                y = (
                    fill_like(squares, offsets[row]),
                    fill_like(squares, offsets[row + 1]),
                    fill_like(squares, offsets[row + 2]),
                    fill_like(squares, offsets[row + 3]),
                )
                y = _add_columns(y, tile, weights, lead)
                weights += 4 * lead
            else:
                y = (
                    load_like(sums, squares),
                    load_like(sums + lanes, squares),
                    load_like(sums + 2 * lanes, squares),
                    load_like(sums + 3 * lanes, squares),
                )
            for column in range(panel, min(row, end), 4):
                y = _add_columns(y, tile + column * lanes, weights, np.int64(4))
                weights += 16
                prefetch(weights + _READ_AHEAD)
            if row < end:
                y = _add_triangle(y, tile + row * lanes, weights)
                weights += 10
                squares = squares + y[0] * y[0] + y[1] * y[1] + y[2] * y[2] + y[3] * y[3]
            if keep or row >= end:
                store(sums, y[0])
                store(sums + lanes, y[1])
                store(sums + 2 * lanes, y[2])
                store(sums + 3 * lanes, y[3])
    return squares


@inline
def _add_columns(y: Any, columns: Any, weights: Any, count: int) -> Any:
    y0, y1, y2, y3 = y
    for column in range(count):
        x, w = load_like(columns + column * tile_lanes(columns), y[0]), weights + 4 * column
        y0, y1, y2, y3 = y0 + x * w[0], y1 + x * w[1], y2 + x * w[2], y3 + x * w[3]
    return y0, y1, y2, y3


@inline
def _add_triangle(y: Any, columns: Any, w: Any) -> Any:
    """The 4 × 4 corner on the diagonal, which finishes four rows."""
    lanes = tile_lanes(columns)
    x0, x1 = load_like(columns, y[0]), load_like(columns + lanes, y[0])
    x2, x3 = load_like(columns + 2 * lanes, y[0]), load_like(columns + 3 * lanes, y[0])
    return (
        y[0] + x0 * w[0],
        y[1] + x0 * w[1] + x1 * w[4],
        y[2] + x0 * w[2] + x1 * w[5] + x2 * w[7],
        y[3] + x0 * w[3] + x1 * w[6] + x2 * w[8] + x3 * w[9],
    )
