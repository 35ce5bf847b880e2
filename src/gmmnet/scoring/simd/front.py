"""From encoded rows to model rows in one pass: missing codes, wild cells, warps, levels and marks.

`Blanking` and `Columns.model_rows` define the result. This only does their arithmetic, a tile at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from gmmnet.base.threads import cut_rows, in_order
from gmmnet.columns import Columns
from gmmnet.columns.levels import OTHER
from gmmnet.columns.warp import FARTHEST
from gmmnet.scoring.simd.compiling import Kernel, inline
from gmmnet.scoring.simd.packing import plain
from gmmnet.scoring.simd.vectors import (
    TILE_BYTES,
    bits,
    count_bits,
    fill_tile,
    load_tile,
    pointer,
    read_unaligned,
    step_bytes,
    store,
    where,
)
from gmmnet.scoring.simd.whitening import fill_four

_LANES = TILE_BYTES // 8
_BLOCK_ROWS = 512  # taken a column at a time, so that memory is read in long runs
_ROUNDER = 1.5 * 2.0**52  # adding it leaves no digit after the point
_CELL_OPERATIONS = 64  # a cell costs about as much as this many multiplications in the scoring kernel


class Front(NamedTuple):
    """For encoded rows of w cells: n numbers, m codes, and some marks."""

    sources: np.ndarray  # where each cell of a model row is in an encoded one
    spans: np.ndarray  # (missing codes, 2, w)
    limits: np.ndarray  # (2, w) outside which a cell is blank
    piece_bounds: np.ndarray  # (n + 1,) a number without a warp has no pieces
    pieces: np.ndarray  # (pieces, 4) each one's knot, height, slope and log of slope
    levels: np.ndarray  # (m, 4) each column's count of levels, blank code, other entry and other log


class ModelRows:
    def __init__(self, columns: Columns) -> None:
        sizes = [len(warp.slopes) for warp in columns.warps] or [0] * len(columns.numeric)
        pieces = np.hstack([np.empty((4, 0)), *(warp.pieces for warp in columns.warps)])
        levels = [
            (len(each.values), each.blank_code, each.other_entry, each.other_log)
            for each in columns.levels.values()
        ]
        self._fenced = Front(
            np.array([*columns.numeric, *columns.levels, *columns.marked], np.int64),
            plain(columns.blanking.spans, np.float64),
            plain(columns.blanking.limits, np.float64),
            np.cumsum([0, *sizes], dtype=np.int64),
            plain(pieces.T, np.float64),
            np.array(levels, np.float64).reshape(-1, 4),
        )
        self._open = self._fenced._replace(limits=np.repeat([[-np.inf], [np.inf]], columns.width, axis=1))

    def is_built(self) -> bool:
        return _fill.is_built(np.empty((0, 1)), self._open, np.empty((1, 0)), 0)

    def of(
        self, rows: np.ndarray, keeps_wild: bool, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """As `Columns.model_rows`, for float64 rows. None if a cell is infinite, or is no code."""
        front, count = self._open if keeps_wild else self._fenced, len(rows)
        # Columns lie one after another, as tiles do. The last holds the common term.
        held = np.empty((len(front.sources) + 1, count + -count % _LANES))
        pieces = cut_rows(count, _CELL_OPERATIONS * len(held), n_jobs)
        faults = in_order(lambda piece: _fill(rows[piece], front, held, piece.start), pieces, n_jobs)
        return None if sum(faults) else (held[:-1, :count].T, held[-1, :count])


@Kernel
def _fill(rows: Any, front: Any, held: Any, first: int) -> int:
    """Writes to `held[:, first:]`, and returns a count that is 0 unless some cell is at fault."""
    (row_bytes, column_bytes), step, faults = rows.strides, held.shape[1], 0
    numbers, codes = front.piece_bounds.size - 1, front.levels.shape[0]
    for block in range(0, rows.shape[0], _BLOCK_ROWS):
        for place in range(front.sources.size):
            source, bounds = pointer(front.sources)[place], pointer(front.piece_bounds) + place
            for start in range(block, min(block + _BLOCK_ROWS, rows.shape[0]), _LANES):
                tile = pointer(held) + (first + start)
                cells, common = tile + place * step, tile + front.sources.size * step
                if place == 0:
                    store(common, fill_tile(common, 0.0))
                given = step_bytes(pointer(rows), start * row_bytes + source * column_bytes)
                values = _read(given, row_bytes, min(_LANES, rows.shape[0] - start), cells)
                if numbers <= place < numbers + codes:
                    faults += _to_entries(
                        values, pointer(front.levels) + 4 * (place - numbers), cells, common
                    )
                    continue
                faults += bits(values == np.inf) != 0 or bits(values == -np.inf) != 0
                values = _blanked(values, front, source, rows.shape[1])
                if place >= numbers:
                    values = where(values == values, fill_tile(cells, 0.0), 1.0)
                elif bounds[1] > bounds[0]:
                    values = _warped(
                        values, pointer(front.pieces) + 4 * bounds[0], bounds[1] - bounds[0], common
                    )
                store(cells, values)
    return faults


@inline
def _read(source: Any, row_bytes: int, count: int, spare: Any) -> Any:
    if count == _LANES and row_bytes == 8:
        return load_tile(source)
    store(spare, fill_tile(spare, 0.0))
    for lane in range(count):
        spare[lane] = read_unaligned(step_bytes(source, lane * row_bytes))
    return load_tile(spare)


@inline
def _blanked(values: Any, front: Any, column: int, width: int) -> Any:
    for index in range(front.spans.shape[0]):
        span = pointer(front.spans) + (2 * index * width + column)
        values = where(values < span[0], values, where(values > span[width], values, np.nan))
    limits = pointer(front.limits) + column
    return where(values < limits[0], np.nan, where(values > limits[width], np.nan, values))


@inline
def _warped(values: Any, pieces: Any, size: int, common: Any) -> Any:
    """Every lane visits every piece, and keeps the last that starts at or below it. So nothing branches."""
    knots, heights, slopes, logs = fill_four(pieces, values)
    for index in range(1, size):
        piece = pieces + 4 * index
        is_below = values < piece[0]
        knots, heights = where(is_below, knots, piece[0]), where(is_below, heights, piece[1])
        slopes, logs = where(is_below, slopes, piece[2]), where(is_below, logs, piece[3])
    store(common, load_tile(common) + where(values == values, logs, 0.0))
    warped = heights + slopes * (values - knots)
    return where(warped < -FARTHEST, -FARTHEST, where(warped > FARTHEST, FARTHEST, warped))


@inline
def _to_entries(codes: Any, levels: Any, cells: Any, common: Any) -> bool:
    """Returns whether any cell is no code."""
    codes = where(codes == codes, codes, levels[1])
    store(cells, where(codes == OTHER, levels[2], codes))
    store(common, load_tile(common) + where(codes == OTHER, fill_tile(cells, levels[3]), 0.0))
    whole = (codes + _ROUNDER) - _ROUNDER
    valid = where(codes < levels[0], where(codes < OTHER, np.nan, whole), np.nan) == codes
    return count_bits(bits(valid)) < _LANES
