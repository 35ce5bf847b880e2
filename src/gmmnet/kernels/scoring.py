"""The scoring kernel: class scores for a block of rows at a time, reduced before they leave the cache."""

from typing import Any

import numpy as np

from gmmnet.kernels.compiling import Kernel, inline
from gmmnet.kernels.elementary import exp, log
from gmmnet.kernels.packing import FULL, Packed
from gmmnet.kernels.tiles import (
    exponentiate,
    open_model,
    score_components,
    tile_height,
    tile_height_of,
    transpose,
)
from gmmnet.kernels.vectors import (
    TILE_BYTES,
    aligned,
    aligned_zeros,
    fill_tile,
    load_tile,
    maximum,
    pointer,
    store,
    tile_lanes,
    where,
)

LOG_JOINT, PROBABILITIES, LOG_DENSITY, BEST_CLASS = range(4)

_BATCH = 32  # components scored at a time, so that scratch memory does not grow with their number
_CACHED_WEIGHT_BYTES = 2**19  # a model larger than this is read once for several tiles
_TILES_FOR_LARGE_MODELS = 4


def score_complete_rows(
    rows: np.ndarray, packed: Packed, output: int, results: np.ndarray
) -> np.ndarray | None:
    """Fills `results`. Returns the indices of the rows that it leaves out for a cell that is not finite."""
    is_large = packed.family == FULL and packed.whiteners.nbytes > _CACHED_WEIGHT_BYTES
    lanes = TILE_BYTES // rows.itemsize
    tiles = min(_TILES_FOR_LARGE_MODELS, len(rows) // lanes + 1) if is_large else 1
    vectors = 2 * tile_height(packed.width) + _BATCH + len(packed.class_bounds)
    scratch = aligned_zeros(vectors * tiles * lanes, rows.dtype)
    incomplete = np.zeros(len(rows), np.uint8)
    found = _score(rows, packed, tiles, scratch, output, results, incomplete)
    return np.flatnonzero(incomplete) if found else None


@Kernel
def _score(
    rows: Any, packed: Any, most_tiles: int, scratch: Any, output: int, results: Any, incomplete: Any
) -> int:
    model, bounds, classes = open_model(packed), pointer(packed.class_bounds), packed.class_bounds.size - 1
    block = aligned(scratch)
    lanes = tile_lanes(block)
    step = tile_height_of(model.width) * lanes
    centred = block + most_tiles * step
    scores = centred + most_tiles * step  # (_BATCH, tiles) vectors
    sums = scores + most_tiles * _BATCH * lanes  # (tiles,)
    joint = sums + most_tiles * lanes  # (classes, tiles)
    found = 0
    for start in range(0, rows.shape[0], most_tiles * lanes):
        count = min(most_tiles * lanes, rows.shape[0] - start)
        tiles = (count + lanes - 1) // lanes
        for tile in range(tiles):
            filled = min(lanes, count - tile * lanes)
            found += transpose(rows, start + tile * lanes, filled, block + tile * step, pointer(incomplete))
        anchor = np.int64(-1)
        for index in range(classes):
            first, last, tops = bounds[index], bounds[index + 1], joint + index * tiles * lanes
            for batch in range(first, last, _BATCH):
                end = min(batch + _BATCH, last)
                anchor = score_components(model, batch, end, block, tiles, centred, anchor, scores)
                _log_sum_exp(scores, end - batch, tiles, batch == first, end == last, tops, sums)
        _write(joint, classes, tiles, output, count, pointer(results) + start * results.shape[1])
    return found


@inline
def _log_sum_exp(
    scores: Any, count: int, tiles: int, opens: bool, closes: bool, tops: Any, sums: Any
) -> None:
    """Takes one batch into a running log-sum-exp, which the closing batch leaves in `tops`."""
    lanes, nothing = tile_lanes(scores), fill_tile(scores, -np.inf)
    for lane in range(0, tiles * lanes, lanes):
        if opens and closes and count == 1:
            store(tops + lane, maximum(load_tile(scores + lane), nothing))
            continue
        earlier_top = nothing if opens else load_tile(tops + lane)
        top, ratios = exponentiate(scores + lane, count, tiles * lanes, earlier_top)
        if not opens:
            ratios += load_tile(sums + lane) * exp(earlier_top - top)
        store(sums + lane, ratios)
        store(tops + lane, top + log(maximum(ratios, 1.0)) if closes else top)


@inline
def _write(joint: Any, classes: int, tiles: int, output: int, count: int, results: Any) -> None:
    """Turns (classes, tiles) vectors of class scores into `count` rows of the output."""
    lanes = tile_lanes(joint)
    step = tiles * lanes
    for lane in range(0, step, lanes):
        if output == BEST_CLASS:
            store(joint + lane, _position_of_largest(joint + lane, classes, step))
        elif output == PROBABILITIES or (output == LOG_DENSITY and classes > 1):
            top, ratios = exponentiate(joint + lane, classes, step, fill_tile(joint, -np.inf))
            if output == LOG_DENSITY:
                store(joint + lane, top + log(maximum(ratios, 1.0)))
                continue
            scale = 1.0 / ratios
            for index in range(classes):
                address = joint + (index * step + lane)
                store(address, where(ratios > 0.0, load_tile(address) * scale, 1 / classes))
    columns = classes if output <= PROBABILITIES else 1
    for index in range(columns):
        for row in range(count):
            results[row * columns + index] = joint[index * step + row]


@inline
def _position_of_largest(scores: Any, count: int, step: int) -> Any:
    top, position = load_tile(scores), fill_tile(scores, 0.0)
    for index in range(1, count):
        score = load_tile(scores + index * step)
        position = where(score > top, index, position)
        top = maximum(score, top)
    return position
