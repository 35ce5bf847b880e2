"""The E-step kernel: scores a block of rows, shares them among components and sums them, in one pass."""

from typing import Any

import numpy as np

from gmmnet.kernels.compiling import Kernel, inline
from gmmnet.kernels.elementary import log
from gmmnet.kernels.packing import DIAGONAL, Packed
from gmmnet.kernels.summing import Sums, add_moments, totals_of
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
    bits,
    count_bits,
    fill_tile,
    load_tile,
    lowest_bit,
    maximum,
    pointer,
    register_lanes,
    store,
    tile_lanes,
    where,
)

# A responsibility below this is dropped. It is far under the rounding of the row's largest one.
NEGLIGIBLE = {np.dtype(np.float32): 2.0**-30, np.dtype(np.float64): 2.0**-64}

_BLOCK_COLUMN_BYTES = 2048  # long enough that summing across lanes, once a block, costs little
_BLOCK_SCORE_BYTES = 2**19
_COPY_COST = 5  # of one cell, in vector operations


def runs_of(classes: np.ndarray, class_bounds: np.ndarray) -> np.ndarray:
    """Who shares which rows: (first row, end row, first component, end component) for each class in turn."""
    starts = (
        [0] if classes[0] == classes[-1] else [0, *(np.flatnonzero(classes[1:] != classes[:-1]) + 1).tolist()]
    )
    bounds = class_bounds.tolist()
    runs = [
        (start, end, *((0, bounds[-1]) if index < 0 else bounds[index : index + 2]))
        for start, end, index in zip(
            starts, [*starts[1:], len(classes)], classes[starts].tolist(), strict=True
        )
    ]
    return np.array(runs, np.int64)


def sum_complete_rows(
    rows: np.ndarray, packed: Packed, runs: np.ndarray, weights: np.ndarray, sums: Sums
) -> tuple[float, np.ndarray]:
    """Adds to `sums`. Returns the log-likelihood, and the rows left out for a cell that is not finite."""
    components, lanes = int((runs[:, 3] - runs[:, 2]).max()), TILE_BYTES // rows.itemsize
    tiles = max(min(_BLOCK_COLUMN_BYTES, _BLOCK_SCORE_BYTES // components) // TILE_BYTES, 1)
    scratch = aligned_zeros((5 * tile_height(packed.width) + components + 3) * tiles * lanes, rows.dtype)
    incomplete = np.zeros(len(rows), np.uint8)
    log_likelihood = _sum(
        rows, packed, runs, weights, tiles, NEGLIGIBLE[rows.dtype], scratch, sums, incomplete
    )
    return log_likelihood, np.flatnonzero(incomplete.view(bool))


@Kernel
def _sum(
    rows: Any,
    packed: Any,
    runs: Any,
    weights: Any,
    most_tiles: int,
    negligible: float,
    scratch: Any,
    sums: Any,
    incomplete: Any,
) -> float:
    model, block = open_model(packed), aligned(scratch)
    lanes, width = tile_lanes(block), model.width
    step, most_rows = tile_height_of(width) * lanes, most_tiles * lanes
    centred, picked = block + most_tiles * step, block + 2 * most_tiles * step
    workspace = picked + most_tiles * step  # two blocks
    row_weights = workspace + 2 * most_tiles * step
    densities, picked_shares, scores = (
        row_weights + most_rows,
        row_weights + 2 * most_rows,
        row_weights + 3 * most_rows,
    )
    row_cost = 4 if model.family == DIAGONAL else 5 + width // 2  # vector operations for each column
    log_likelihood = 0.0
    for index in range(runs.shape[0]):
        run = pointer(runs) + 4 * index
        end_row, first, last = run[1], run[2], run[3]
        for start in range(run[0], end_row, most_rows):
            count = min(most_rows, end_row - start)
            tiles = (count + lanes - 1) // lanes
            for tile in range(tiles):
                filled = min(lanes, count - tile * lanes)
                transpose(rows, start + tile * lanes, filled, block + tile * step, pointer(incomplete))
                store(row_weights + tile * lanes, fill_tile(block, 0.0))
            for row in range(count):
                row_weights[row] = 0.0 if pointer(incomplete)[start + row] else pointer(weights)[start + row]
            score_components(model, first, last, block, tiles, centred, np.int64(-1), scores)
            log_likelihood += normalise(scores, last - first, tiles, row_weights, densities)
            for component in range(first, last):
                shares, source = scores + (component - first) * tiles * lanes, block
                sharing, used = weigh(shares, tiles, row_weights, negligible), count
                if sharing == 0:
                    continue
                if sharing * (row_cost + _COPY_COST * register_lanes(block)) < count * row_cost:
                    _pick_rows(block, shares, tiles, width, picked, picked_shares)
                    source, shares, used = picked, picked_shares, sharing
                totals = totals_of(sums, model.family, component)
                add_moments(
                    source,
                    shares,
                    used,
                    model.means + component * width,
                    width,
                    model.family,
                    totals,
                    workspace,
                )
    return log_likelihood


@inline
def normalise(scores: Any, components: int, tiles: int, row_weights: Any, densities: Any) -> float:
    """Prepares (components, tiles) log-scores for `weigh`, and returns the rows' weighted log-likelihood.

    Each score becomes its ratio to the row's largest, and each weight is divided by the sum of those.
    """
    lanes, log_likelihood = tile_lanes(scores), 0.0
    for lane in range(0, tiles * lanes, lanes):
        top, ratios = exponentiate(scores + lane, components, tiles * lanes, fill_tile(scores, -np.inf))
        ratios, weights = maximum(ratios, 1.0), load_tile(row_weights + lane)
        store(densities, where(weights > 0.0, (top + log(ratios)) * weights, 0.0))
        store(row_weights + lane, weights / ratios)
        for row in range(lanes):
            log_likelihood += densities[row]
    return log_likelihood


@inline
def weigh(ratios: Any, tiles: int, row_weights: Any, negligible: float) -> int:
    """Turns one component's ratios into weighted responsibilities. Returns how many of them are not 0."""
    lanes, sharing = tile_lanes(ratios), 0
    for lane in range(0, tiles * lanes, lanes):
        ratio = load_tile(ratios + lane)
        shares = where(ratio > negligible, ratio, 0.0) * load_tile(row_weights + lane)
        store(ratios + lane, shares)
        sharing += count_bits(bits(shares > 0.0))
    return sharing


@inline
def _pick_rows(block: Any, shares: Any, tiles: int, width: int, picked: Any, picked_shares: Any) -> None:
    """Copies the rows that have a share to the front of another block."""
    lanes, count = tile_lanes(block), 0
    step = tile_height_of(width) * lanes
    for tile in range(tiles):
        store(picked_shares + tile * lanes, fill_tile(block, 0.0))
        remaining = bits(load_tile(shares + tile * lanes) > 0.0)
        while remaining:
            lane = lowest_bit(remaining)
            source, target = block + (tile * step + lane), picked + (count // lanes * step + count % lanes)
            for column in range(width):
                target[column * lanes] = source[column * lanes]
            picked_shares[count] = shares[tile * lanes + lane]
            remaining &= remaining - 1
            count += 1
