"""The inner loops of scoring: from rows, to tiles, to each component's log-score.

A tile is as many rows as a tile vector has lanes, transposed: one vector for each column. Every lane then
does the same arithmetic with the same weights, and nothing is ever summed across lanes. A block is a few
tiles, which reuse a component's weights while those are in the cache.
"""

from typing import Any, NamedTuple

import numpy as np

from gmmnet.scoring.simd.compiling import inline, subroutine
from gmmnet.scoring.simd.elementary import exp
from gmmnet.scoring.simd.low_rank import explained
from gmmnet.scoring.simd.packing import DIAGONAL, FULL, TIED
from gmmnet.scoring.simd.vectors import (
    bits,
    fill_strip,
    fill_tile,
    load_tile,
    lowest_bit,
    maximum,
    pointer,
    read_unaligned,
    register_lanes,
    step_bytes,
    store,
    strip_lanes,
    tile_lanes,
    transpose_four,
    where,
)
from gmmnet.scoring.simd.whitening import whiten_tile

NO_ROWS = np.empty(0, np.intp)


class OpenModel(NamedTuple):
    """`Packed`, with pointers for arrays."""

    family: int
    width: int
    log_peaks: Any
    means: Any
    anchors: Any
    offsets: Any
    whiteners: Any
    factor: float
    rank: int


@inline
def open_model(packed: Any) -> Any:
    return OpenModel(
        packed.family,
        packed.width,
        pointer(packed.log_peaks),
        pointer(packed.means),
        pointer(packed.anchors),
        pointer(packed.offsets),
        pointer(packed.whiteners),
        packed.factor,
        packed.rank,
    )


def tile_height(width: int) -> int:
    """The vectors from one tile of a block to the next: zeros pad the columns to a multiple of four.

    One more keeps the same column of every tile from competing for the same lines of the cache.
    """
    return (width + 3) // 4 * 4 + 1


tile_height_of = inline(tile_height)


@subroutine
def read_block(rows: Any, first_row: int, count: int, block: Any, incomplete: Any) -> int:
    """Copies `count` rows into a block, and returns how many of them have a NaN or infinite cell.

    Those rows become zeros, and are marked in `incomplete`. Unused lanes keep their finite values.
    """
    lanes, width, found = tile_lanes(block), rows.shape[1], 0
    for row in range(first_row, first_row + count, lanes):
        _transpose(rows, row, min(lanes, first_row + count - row), block)
        found += _clear_incomplete(block, width, incomplete + row)
        block += tile_height_of(width) * lanes
    return found


@inline
def _transpose(rows: Any, first_row: int, count: int, tile: Any) -> None:
    lanes, width = tile_lanes(tile), rows.shape[1]
    row_bytes, column_bytes = rows.strides
    cells, copied = step_bytes(pointer(rows), first_row * row_bytes), 0
    if row_bytes == rows.itemsize and count == lanes:  # as a data frame's columns lie
        for column in range(width):
            store(tile + column * lanes, load_tile(step_bytes(cells, column * column_bytes)))
        return
    if column_bytes == rows.itemsize and width >= 4:
        while copied + register_lanes(tile) <= count:
            for group in range(0, width, 4):
                column = min(group, width - 4)
                transpose_four(
                    step_bytes(cells, copied * row_bytes) + column,
                    row_bytes,
                    tile + (column * lanes + copied),
                )
            copied += register_lanes(tile)
    for lane in range(copied, count):
        for column in range(width):
            tile[column * lanes + lane] = read_unaligned(
                step_bytes(cells, lane * row_bytes + column * column_bytes)
            )


@inline
def _clear_incomplete(tile: Any, width: int, incomplete: Any) -> int:
    lanes, probe = tile_lanes(tile), fill_tile(tile, 0.0)
    for column in range(width):
        probe += load_tile(tile + column * lanes) * 0.0  # NaN unless the cell is finite
    unusable, found = bits(where(probe == 0.0, probe, 1.0) > 0.0), 0
    while unusable:
        lane = lowest_bit(unusable)
        for column in range(width):
            tile[column * lanes + lane] = 0.0
        incomplete[lane] = 1
        unusable &= unusable - 1
        found += 1
    return found


@subroutine
def score_components(
    model: Any, first: int, last: int, block: Any, count: int, workspace: Any, anchor: int, scores: Any
) -> int:
    """Stores the log-scores of components `first:last` on `count` rows, as (components, tiles) vectors.

    `workspace` is a tile of zeros, a spare tile, and the block centred on `anchor` unless that is -1.
    Returns the anchor that it is centred on afterwards.
    """
    lanes, width = tile_lanes(block), model.width
    step = tile_height_of(width) * lanes
    tiles, zero = (count + lanes - 1) // lanes, fill_tile(block, 0.0)
    zeros, spare, centred = workspace, workspace + step, workspace + 2 * step
    for component in range(first, last):
        if model.anchors[component] != anchor:
            anchor = model.anchors[component]
            for tile in range(tiles):
                rows = centred + tile * step
                _centre(
                    block + tile * step,
                    model.means + anchor * width,
                    width,
                    spare if model.family == TIED else rows,
                )
                if model.family == TIED:
                    whiten_tile(spare, model.whiteners, zeros, width, rows, True, zero)
        offsets = model.offsets + component * width
        triangle = model.whiteners + component * (width * (width + 1) // 2)
        if model.family == FULL and count <= strip_lanes(block):  # a few rows need not pay for a whole tile
            strip = whiten_tile(centred, triangle, offsets, width, spare, False, fill_strip(block, 0.0))
            store(scores, model.log_peaks[component] - strip * model.factor)
            scores += lanes
            continue
        for tile in range(tiles):
            rows = centred + tile * step
            if model.family == FULL:
                squares = whiten_tile(rows, triangle, offsets, width, spare, False, zero)
            elif model.family == DIAGONAL:
                squares = _diagonal_distance(rows, model.whiteners + component * width, offsets, width)
            else:
                squares = _whitened_distance(rows, offsets, width)
                if model.rank:
                    squares -= explained(rows, model.whiteners, component, model.rank, width, spare)
            store(scores, model.log_peaks[component] - squares * model.factor)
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
def _diagonal_distance(tile: Any, scales: Any, offsets: Any, width: int) -> Any:
    """Even and odd columns have a sum each, so that neither waits for the other."""
    lanes, even, odd = tile_lanes(tile), fill_tile(tile, 0.0), fill_tile(tile, 0.0)
    if width & 1:
        y = load_tile(tile) * scales[0] + offsets[0]
        odd = y * y
    for column in range(width & 1, width, 2):
        y = load_tile(tile + column * lanes) * scales[column] + offsets[column]
        z = load_tile(tile + (column + 1) * lanes) * scales[column + 1] + offsets[column + 1]
        even, odd = even + y * y, odd + z * z
    return even + odd


@inline
def _whitened_distance(tile: Any, offsets: Any, width: int) -> Any:
    squares = fill_tile(tile, 0.0)
    for column in range(width):
        y = load_tile(tile + column * tile_lanes(tile)) + offsets[column]
        squares += y * y
    return squares
