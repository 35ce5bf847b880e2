"""The compiled twins of `plain_trees`, which says what each does. Unsigned indices are never wrapped."""

import numpy as np

from gmmnet.scoring.plain_trees import LARGEST_SCORE, RATE, RIDGE, Forest, Offers
from gmmnet.scoring.simd.compiling import Loop, loop_part

_BLOCK_ROWS = 2048  # whose bins and scores stay in the cache from tree to tree


def grow(
    bins: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    offers: Offers,
    forest: Forest,
) -> None:
    outputs, size, leaves = len(scores), len(weights), forest.values.shape[2]
    reals = [np.empty((outputs + 1, size), np.float32) for _ in range(3)]
    places = [np.empty(size, np.uint32) for _ in range(3)]
    sums = np.empty((offers.cuts.max() + 2) * (outputs + 1) * leaves, np.float32)
    scratch = (*reals, *places, sums, np.empty(bins.shape[1], np.uint8))
    _grow(bins, wanted, weights, scores, *offers, *forest, *scratch)


def add_up(bins: np.ndarray, forest: Forest, scores: np.ndarray) -> None:
    for start in range(0, bins.shape[1], _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        sums = scores[:, block].copy()
        _add_up(bins[:, block].copy(), forest.splits, forest.values, sums, np.empty(sums.shape[1], np.uint8))
        scores[:, block] = sums


@loop_part
def _descend(cells: np.ndarray, low: int, high: int, level: int, leaves: np.ndarray) -> None:
    first, reach, kept = np.uint8(low), np.uint8(high - low), np.uint8((1 << level) - 1)
    bit = np.uint8((low <= high) << level)
    for row in range(len(leaves)):
        leaves[row] = (leaves[row] & kept) | (bit if np.uint8(cells[row] - first) <= reach else np.uint8(0))


@loop_part
def _add_leaves(values: np.ndarray, leaves: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(leaves)):
        scores[row] += values[leaves[row]]


@Loop
def _add_up(
    bins: np.ndarray, splits: np.ndarray, values: np.ndarray, scores: np.ndarray, leaves: np.ndarray
) -> None:
    for tree in range(len(splits)):
        for level in range(splits.shape[1]):
            _descend(
                bins[splits[tree, level, 0]], splits[tree, level, 1], splits[tree, level, 2], level, leaves
            )
        for output in range(len(scores)):
            _add_leaves(values[tree, output], leaves, scores[output])


@loop_part
def _residuals(
    scores: np.ndarray, wanted: np.ndarray, weights: np.ndarray, slopes: np.ndarray, bends: np.ndarray
) -> None:
    outputs, size = wanted.shape
    totals = bends[outputs]
    for row in range(size):
        totals[row] = outputs == 1
    for output in range(outputs):
        for row in range(size):
            bends[output, row] = np.exp(min(scores[output, row], LARGEST_SCORE))
            totals[row] += bends[output, row]
    for output in range(outputs):
        for row in range(size):
            chance = bends[output, row] / totals[row]
            slopes[output, row] = weights[row] * (wanted[output, row] - chance)
            bends[output, row] = weights[row] * chance * (np.float32(1) - chance)


@loop_part
def _best_cut(
    sums: np.ndarray, cuts: int, outputs: int, span: int, is_number: bool
) -> tuple[np.float32, int]:
    """`sums` is (cuts + 2, outputs + 1, span) laid flat. The last two parts are scratch, at zero."""
    stride, one = np.uint64((outputs + 1) * span), np.uint64(span)
    whole = np.uint64(cuts) * stride
    left, right = whole + stride, whole + stride + one
    for cut in range(np.uint64(cuts)):
        for at in range(stride):
            sums[whole + at] += sums[cut * stride + at]
            if is_number:
                sums[cut * stride + at] = sums[whole + at]
    best, best_cut = np.float32(-1), 0
    for cut in range(cuts):
        start, gain = np.uint64(cut) * stride, np.float32(0)
        for leaf in range(one + one):
            sums[left + leaf] = 0
        for output in range(np.uint64(outputs)):
            for leaf in range(one):
                part = sums[start + output * one + leaf]
                rest = sums[whole + output * one + leaf] - part
                sums[left + leaf] += part * part
                sums[right + leaf] += rest * rest
        for leaf in range(one):
            part = sums[start + stride - one + leaf]
            rest = sums[whole + stride - one + leaf] - part
            gain += sums[left + leaf] / (part + RIDGE) + sums[right + leaf] / (rest + RIDGE)
        if gain > best:
            best, best_cut = gain, cut
    return best, best_cut


@Loop
def _grow(
    bins: np.ndarray, wanted: np.ndarray, weights: np.ndarray, scores: np.ndarray,
    columns: np.ndarray, shifts: np.ndarray, offsets: np.ndarray, cuts: np.ndarray, luck: np.ndarray,
    lots: np.ndarray, splits: np.ndarray, values: np.ndarray, gains: np.ndarray,
    slopes: np.ndarray, bends: np.ndarray, pulls: np.ndarray,
    drawn: np.ndarray, homes: np.ndarray, places: np.ndarray, sums: np.ndarray, leaves: np.ndarray,
) -> None:  # fmt: skip
    (outputs, size), (count, depth, offered) = wanted.shape, columns.shape
    for tree in range(count):
        _residuals(scores, wanted, weights, slopes, bends)
        seen, noise = 0, np.float32(0)
        for row in range(size):
            drawn[seen] = row
            seen += lots[tree + row]
        for output in range(outputs):
            for k in range(seen):
                pulls[output, k], pulls[outputs, k] = slopes[output, drawn[k]], weights[drawn[k]]
                noise += pulls[output, k] * pulls[output, k] / pulls[outputs, k]
        noise, before = noise / np.float32(max(seen, 1)), np.float32(0)
        for level in range(depth):
            span, luckiest, reached, split = 1 << level, -np.inf, np.float32(0), splits[tree, level]
            stride = np.uint32((outputs + 1) * span)
            for k in range(seen):
                homes[k] = leaves[drawn[k]] & (span - 1)
            for at in range(offered):
                cells, shift, offset = (
                    bins[columns[tree, level, at]],
                    shifts[tree, level, at],
                    offsets[tree, level, at],
                )
                merging = max(shift, 0)
                for k in range((cuts[tree, level, at] + 2) * stride):
                    sums[k] = 0
                for k in range(seen):
                    places[k] = ((cells[drawn[k]] + offset) >> merging) * stride + homes[k]
                for output in range(outputs + 1):
                    own, pull = sums[output * span :], pulls[output]
                    for k in range(seen):
                        own[places[k]] += pull[k]
                gain, cut = _best_cut(sums, cuts[tree, level, at], outputs, span, shift >= 0)
                if gain + noise * luck[tree, level, at] > luckiest:
                    luckiest, reached = gain + noise * luck[tree, level, at], gain
                    split[0] = columns[tree, level, at]
                    split[1] = cut if shift < 0 else ((cut + 1) << shift) - offset
                    split[2] = cut if shift < 0 else 255
            gains[tree, level], before = max(reached - before, 0), reached
            _descend(bins[split[0]], split[1], split[2], level, leaves)
        for output in range(outputs):
            steps = values[tree, output]
            for leaf in range(len(steps)):
                steps[leaf], sums[leaf] = 0, RIDGE
            for row in range(size):
                steps[leaves[row]] += slopes[output, row]
                sums[leaves[row]] += bends[output, row]
            for leaf in range(len(steps)):
                steps[leaf] *= RATE / sums[leaf]
            _add_leaves(steps, leaves, scores[output])
