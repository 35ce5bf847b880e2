"""The inner loops of scoring: from rows, to tiles, to each component's log-score.

A tile is as many rows as a tile vector has lanes, transposed: one vector for each column. Every lane then
does the same arithmetic with the same weights, and nothing is ever summed across lanes. A block is a few
tiles, which reuse a component's weights while those are in the cache.
"""

from typing import Any, NamedTuple

from gmmnet.kernels.compiling import inline, subroutine
from gmmnet.kernels.elementary import exp
from gmmnet.kernels.packing import DIAGONAL, FULL, TIED
from gmmnet.kernels.vectors import (
    bits,
    fill_tile,
    load_tile,
    lowest_bit,
    maximum,
    pointer,
    read_at_byte,
    store,
    tile_lanes,
    where,
)


class Model(NamedTuple):
    """`Packed`, with pointers for arrays."""

    family: int
    width: int
    log_peaks: Any
    means: Any
    anchors: Any
    offsets: Any
    whiteners: Any


@inline
def open_model(packed: Any) -> Any:
    return Model(
        packed.family,
        packed.width,
        pointer(packed.log_peaks),
        pointer(packed.means),
        pointer(packed.anchors),
        pointer(packed.offsets),
        pointer(packed.whiteners),
    )


def tile_height(width: int) -> int:
    """The vectors from one tile of a block to the next: zeros pad the columns to a multiple of four.

    One more keeps the same column of every tile from competing for the same lines of the cache.
    """
    return (width + 3) // 4 * 4 + 1


tile_height_of = inline(tile_height)


@subroutine
def transpose(rows: Any, first_row: int, count: int, tile: Any, incomplete: Any) -> int:
    """Copies `count` rows into a tile, and returns how many of them have a NaN or infinite cell.

    Those rows become zeros, and are marked in `incomplete`. Unused lanes keep their finite values.
    """
    lanes, width = tile_lanes(tile), rows.shape[1]
    row_bytes, column_bytes = rows.strides
    cells = pointer(rows)
    for lane in range(count):
        start = (first_row + lane) * row_bytes
        for column in range(width):
            tile[column * lanes + lane] = read_at_byte(cells, start + column * column_bytes)
    probe = fill_tile(tile, 0.0)
    for column in range(width):
        probe += load_tile(tile + column * lanes) * 0.0  # NaN unless the cell is finite
    unusable, found = bits(where(probe == 0.0, probe, 1.0) > 0.0), 0
    while unusable:
        lane = lowest_bit(unusable)
        for column in range(width):
            tile[column * lanes + lane] = 0.0
        incomplete[first_row + lane] = 1
        unusable &= unusable - 1
        found += 1
    return found


@subroutine
def score_components(
    model: Any, first: int, last: int, block: Any, tiles: int, centred: Any, anchor: int, scores: Any
) -> int:
    """Stores the log-scores of components `first:last` as (components, tiles) vectors.

    `centred` holds the block about `anchor`, or nothing if that is -1. Returns the anchor that it holds next.
    """
    lanes, width = tile_lanes(block), model.width
    step = tile_height_of(width) * lanes
    for component in range(first, last):
        if model.anchors[component] != anchor:
            anchor = model.anchors[component]
            for tile in range(tiles):
                _centre(block + tile * step, model.means + anchor * width, width, centred + tile * step)
                if model.family == TIED:
                    whiten_in_place(centred + tile * step, model.whiteners, width)
        offsets = model.offsets + component * width
        for tile in range(tiles):
            rows = centred + tile * step
            if model.family == FULL:
                squares = full_distance(rows, model.whiteners + component * width * width, offsets, width)
            elif model.family == DIAGONAL:
                squares = _diagonal_distance(rows, model.whiteners + component * width, offsets, width)
            else:
                squares = _whitened_distance(rows, offsets, width)
            store(scores, model.log_peaks[component] - squares * 0.5)
            scores += lanes
    return anchor


@inline
def exponentiate(scores: Any, count: int, step: int, top: Any) -> Any:
    """Replaces `count` log-scores, `step` apart, by their ratios to the largest of them and `top`.

    Returns that largest, and the sum of the ratios. A score that overflowed to NaN counts as minus infinity.
    """
    for index in range(count):
        top = maximum(load_tile(scores + index * step), top)
    ratios = fill_tile(scores, 0.0)
    for index in range(count):
        ratio = exp(load_tile(scores + index * step) - top)
        store(scores + index * step, ratio)
        ratios += ratio
    return top, ratios


@inline
def _centre(tile: Any, point: Any, width: int, centred: Any) -> None:
    lanes = tile_lanes(tile)
    for column in range(width):
        store(centred + column * lanes, load_tile(tile + column * lanes) - point[column])


@inline
def full_distance(tile: Any, whitener: Any, offsets: Any, width: int) -> Any:
    """|whitener @ tile + offsets|², four rows of the triangle at a time."""
    squares = fill_tile(tile, 0.0)
    for row in range(width & 3):
        y = _one_output(tile, whitener + row * width, row, fill_tile(tile, offsets[row]))
        squares += y * y
    for row in range(width & 3, width, 4):
        y0, y1 = fill_tile(tile, offsets[row]), fill_tile(tile, offsets[row + 1])
        y2, y3 = fill_tile(tile, offsets[row + 2]), fill_tile(tile, offsets[row + 3])
        y0, y1, y2, y3 = _four_outputs(tile, whitener, width, row, y0, y1, y2, y3)
        squares = squares + y0 * y0 + y1 * y1 + y2 * y2 + y3 * y3
    return squares


@inline
def whiten_in_place(tile: Any, whitener: Any, width: int) -> None:
    """tile = whitener @ tile. From the last row up, since each output needs only the columns up to its own."""
    lanes, zero = tile_lanes(tile), fill_tile(tile, 0.0)
    for row in range(width - 4, -1, -4):
        y0, y1, y2, y3 = _four_outputs(tile, whitener, width, row, zero, zero, zero, zero)
        store(tile + row * lanes, y0)
        store(tile + (row + 1) * lanes, y1)
        store(tile + (row + 2) * lanes, y2)
        store(tile + (row + 3) * lanes, y3)
    for row in range((width & 3) - 1, -1, -1):
        store(tile + row * lanes, _one_output(tile, whitener + row * width, row, zero))


@inline
def _one_output(tile: Any, weights: Any, row: int, y: Any) -> Any:
    for column in range(row + 1):
        y += load_tile(tile + column * tile_lanes(tile)) * weights[column]
    return y


@inline
def _four_outputs(tile: Any, whitener: Any, width: int, row: int, y0: Any, y1: Any, y2: Any, y3: Any) -> Any:
    """Adds rows `row:row + 4` of whitener @ tile. Each column that is loaded feeds all four sums."""
    lanes = tile_lanes(tile)
    w0 = whitener + row * width
    w1, w2, w3 = w0 + width, w0 + 2 * width, w0 + 3 * width
    for column in range(row + 1):
        x = load_tile(tile + column * lanes)
        y0, y1, y2, y3 = y0 + x * w0[column], y1 + x * w1[column], y2 + x * w2[column], y3 + x * w3[column]
    x = load_tile(tile + (row + 1) * lanes)
    y1, y2, y3 = y1 + x * w1[row + 1], y2 + x * w2[row + 1], y3 + x * w3[row + 1]
    x = load_tile(tile + (row + 2) * lanes)
    y2, y3 = y2 + x * w2[row + 2], y3 + x * w3[row + 2]
    return y0, y1, y2, y3 + load_tile(tile + (row + 3) * lanes) * w3[row + 3]


@inline
def _diagonal_distance(tile: Any, scales: Any, offsets: Any, width: int) -> Any:
    squares = fill_tile(tile, 0.0)
    for column in range(width):
        y = load_tile(tile + column * tile_lanes(tile)) * scales[column] + offsets[column]
        squares += y * y
    return squares


@inline
def _whitened_distance(tile: Any, offsets: Any, width: int) -> Any:
    squares = fill_tile(tile, 0.0)
    for column in range(width):
        y = load_tile(tile + column * tile_lanes(tile)) + offsets[column]
        squares += y * y
    return squares
