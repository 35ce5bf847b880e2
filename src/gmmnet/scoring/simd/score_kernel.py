"""The scoring kernel: class scores for a block of rows at a time, reduced before they leave the cache."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gmmnet.base.threads import cut_rows, in_order
from gmmnet.components import Components
from gmmnet.scoring.backend import BEST_CLASS, LOG_DENSITY, PROBABILITIES
from gmmnet.scoring.simd.compiling import Kernel, inline
from gmmnet.scoring.simd.elementary import exp, log
from gmmnet.scoring.simd.internals import regain_gil, release_gil
from gmmnet.scoring.simd.levels import add_levels, split_rows
from gmmnet.scoring.simd.packing import Packed, pack
from gmmnet.scoring.simd.tiles import (
    NO_ROWS,
    exponentiate,
    open_model,
    read_block,
    score_components,
    tile_height,
    tile_height_of,
)
from gmmnet.scoring.simd.vectors import (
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

_BATCH = 32  # components scored at a time, so that scratch memory does not grow with their number
_CACHED_WEIGHT_BYTES = 2**19  # a model larger than this is read once for several tiles
_TILES_FOR_LARGE_MODELS = 4
_BRIEF_OPERATIONS = 2**21  # done sooner than the GIL could be handed to another thread and back


class Tiling:
    """The sizes that a kernel needs for these packed components, worked out once."""

    def __init__(self, packed: Packed) -> None:
        self._precision, self._height = packed.means.dtype, tile_height(packed.width)
        self._lanes = TILE_BYTES // self._precision.itemsize
        self._operations = packed.whiteners.size + packed.offsets.size + 24 * len(packed.offsets)  # a row's
        self._tiles = _TILES_FOR_LARGE_MODELS if packed.whiteners.nbytes > _CACHED_WEIGHT_BYTES else 1
        self._vectors = 2 * self._height + _BATCH + len(packed.class_bounds)  # of scratch, for each tile

    def run(self, work: Callable[[slice, int, np.ndarray, bool], int], count: int, n_jobs: int | None) -> int:
        """The sum of `work(rows, most_tiles, scratch, is_brief)` over pieces of so many rows."""
        if max(count, self._lanes) * self._operations < _BRIEF_OPERATIONS:
            return work(slice(None), 1, self._scratch(1), True)
        tiles, pieces = min(self._tiles, count // self._lanes + 1), cut_rows(count, self._operations, n_jobs)
        return sum(in_order(lambda piece: work(piece, tiles, self._scratch(tiles), False), pieces, n_jobs))

    def _scratch(self, tiles: int) -> np.ndarray:
        return aligned_zeros((self._vectors * tiles + 2 * self._height) * self._lanes, self._precision)


class CompleteScorer:
    def __init__(self, components: Components, precision: np.dtype, packed: Packed | None = None) -> None:
        self._components, self.packed = components, packed or pack(components, precision)
        self._tiling = Tiling(self.packed)

    def is_built(self) -> bool:
        none = np.empty((0, 1), self.packed.means.dtype)
        positions = np.empty((0, 0), np.int64)
        return _score.is_built(
            none, positions, self.packed, 1, np.empty(0, none.dtype), 0, none, np.empty(0, np.uint8), True
        )

    def fill(self, results: np.ndarray, rows: np.ndarray, output: int, n_jobs: int | None) -> np.ndarray:
        """Returns the indices of the rows that it leaves out, for a cell that is not finite."""
        count, (rows, positions) = len(rows), split_rows(self._components, rows)
        incomplete = np.zeros(count, np.uint8)

        def score(piece: slice, tiles: int, scratch: np.ndarray, is_brief: bool) -> int:
            places, scores, marks = positions[piece], results[piece], incomplete[piece]
            return _score(rows[piece], places, self.packed, tiles, scratch, output, scores, marks, is_brief)

        return incomplete.view(bool).nonzero()[0] if self._tiling.run(score, count, n_jobs) else NO_ROWS


@partial(Kernel, releases_gil=False)
def _score(
    rows: Any,
    positions: Any,
    packed: Any,
    most_tiles: int,
    scratch: Any,
    output: int,
    results: Any,
    incomplete: Any,
    is_brief: bool,
) -> int:
    thread = release_gil(not is_brief)
    memory, found = lay_out(scratch, packed.width, most_tiles), 0
    lanes, classes = tile_lanes(memory.block), packed.class_bounds.size - 1
    for start in range(0, rows.shape[0], most_tiles * lanes):
        count = min(most_tiles * lanes, rows.shape[0] - start)
        left_out = read_block(rows, start, count, memory.block, pointer(incomplete))
        found += left_out
        if left_out < count:
            tiles = score_classes(packed, positions, start, count, memory)
            _write(memory.joint, classes, tiles, output, count, pointer(results) + start * results.shape[1])
    regain_gil(thread)
    return found


class _ScoringMemory(NamedTuple):
    """Pointers into the scratch array, in its order."""

    block: Any
    workspace: Any  # a block and two tiles
    scores: Any  # (_BATCH, tiles) vectors
    sums: Any  # (tiles,)
    joint: Any  # (classes, tiles)


@inline
def lay_out(scratch: Any, width: int, tiles: int) -> Any:
    block = aligned(scratch)
    lanes = tile_lanes(block)
    step = tile_height_of(width) * lanes
    scores = block + (2 * tiles + 2) * step
    sums = scores + tiles * _BATCH * lanes
    return _ScoringMemory(block, block + tiles * step, scores, sums, sums + tiles * lanes)


@inline
def score_classes(packed: Any, positions: Any, start: int, count: int, memory: Any) -> int:
    """Fills `joint` for the `count` rows in the block, and returns how many tiles they take."""
    model, bounds, lanes = open_model(packed), pointer(packed.class_bounds), tile_lanes(memory.block)
    block, workspace, scores, sums, joint = memory
    tiles, anchor = (count + lanes - 1) // lanes, np.int64(-1)
    for index in range(packed.class_bounds.size - 1):
        first, last, tops = bounds[index], bounds[index + 1], joint + index * tiles * lanes
        for batch in range(first, last, _BATCH):
            end = min(batch + _BATCH, last)
            anchor = score_components(model, batch, end, block, count, workspace, anchor, scores)
            add_levels(packed.log_levels, positions, batch, end, start, count, scores, tiles * lanes)
            _log_sum_exp(scores, end - batch, tiles, batch == first, end == last, tops, sums)
    return tiles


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
