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
    fill_tile,
    load_tile,
    pointer,
    read_unaligned,
    step_bytes,
    store,
    where,
)

_LANES = TILE_BYTES // 8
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
        # Columns lie one after another, as tiles do. The last two hold the common term, and scratch.
        held = np.empty((len(front.sources) + 2, count + -count % _LANES))
        pieces = cut_rows(count, _CELL_OPERATIONS * len(held), n_jobs)
        faults = in_order(lambda piece: _fill(rows[piece], front, held, piece.start), pieces, n_jobs)
        return None if sum(faults) else (held[:-2, :count].T, held[-2, :count])


@Kernel
def _fill(rows: Any, front: Any, held: Any, first: int) -> int:
    """Writes to `held[:, first:]`, and returns a count that is 0 unless some cell is at fault."""
    step, width, faults = held.shape[1], rows.shape[1], 0
    numbers, codes = front.piece_bounds.size - 1, front.levels.shape[0]
    for start in range(0, rows.shape[0], _LANES):
        count, tile = min(_LANES, rows.shape[0] - start), pointer(held) + (first + start)
        common = tile + front.sources.size * step
        store(common, fill_tile(common, 0.0))
        for place in range(front.sources.size):
            source, cells = pointer(front.sources)[place], tile + place * step
            _copy(
                step_bytes(pointer(rows), start * rows.strides[0] + source * rows.strides[1]),
                rows.strides[0],
                count,
                cells,
            )
            if numbers <= place < numbers + codes:
                faults += _to_entries(pointer(front.levels) + 4 * (place - numbers), count, cells, common)
                continue
            values = load_tile(cells)
            faults += bits(values == np.inf) != 0 or bits(values == -np.inf) != 0
            values = _blanked(values, front, source, width)
            store(cells, values if place < numbers else where(values == values, fill_tile(cells, 0.0), 1.0))
            if place < numbers:
                bounds = pointer(front.piece_bounds) + place
                _warp(
                    pointer(front.pieces) + 4 * bounds[0],
                    bounds[1] - bounds[0],
                    count,
                    cells,
                    common,
                    common + step,
                )
    return faults


@inline
def _copy(source: Any, row_bytes: int, count: int, cells: Any) -> None:
    if count == _LANES and row_bytes == 8:
        store(cells, load_tile(source))
        return
    store(cells, fill_tile(cells, 0.0))
    for lane in range(count):
        cells[lane] = read_unaligned(step_bytes(source, lane * row_bytes))


@inline
def _blanked(values: Any, front: Any, column: int, width: int) -> Any:
    for index in range(front.spans.shape[0]):
        span = pointer(front.spans) + (2 * index * width + column)
        values = where(values < span[0], values, where(values > span[width], values, np.nan))
    limits = pointer(front.limits) + column
    return where(values < limits[0], np.nan, where(values > limits[width], np.nan, values))


@inline
def _warp(pieces: Any, size: int, count: int, cells: Any, common: Any, places: Any) -> None:
    """A tile's pieces are found by counting the knots below, which has no branch to mispredict."""
    if not size:
        return
    values, found = load_tile(cells), fill_tile(cells, 0.0)
    for index in range(1, size):
        found = where(values < pieces[4 * index], found, 4.0 * index)
    store(places, found)
    for lane in range(count):
        piece, cell = pieces + np.int64(places[lane]), cells[lane]
        cells[lane] = piece[1] + piece[2] * (cell - piece[0])
        places[lane] = piece[3]
    warped = load_tile(cells)
    store(cells, where(warped < -FARTHEST, -FARTHEST, where(warped > FARTHEST, FARTHEST, warped)))
    store(common, load_tile(common) + where(values == values, load_tile(places), 0.0))


@inline
def _to_entries(levels: Any, count: int, cells: Any, common: Any) -> int:
    faults = 0
    for lane in range(count):
        code = cells[lane] if cells[lane] == cells[lane] else levels[1]
        faults += not (OTHER <= code < levels[0] and code == np.int64(code))
        cells[lane] = levels[2] if code == OTHER else code
        common[lane] += levels[3] if code == OTHER else 0.0
    return faults
