"""The arithmetic of boosted oblivious trees, in float32, with the rows along the last axis.

Cells are `bins` (n, r) of one byte. Every node on one level of a tree makes the same split, (column, low,
high), which sets that level's bit of a row's leaf if its bin is from low to high. Two classes have one
output, and more have one each. The caller draws all that is random, so both backends grow the same trees,
until rounding settles a tie differently.
"""

from typing import NamedTuple

import numpy as np

RATE, RIDGE = np.float32(0.1), np.float32(1)
LARGEST_SCORE = np.float32(40)


class Forest(NamedTuple):
    splits: np.ndarray  # (trees, depth, 3) int32
    values: np.ndarray  # (trees, outputs, leaves)
    gains: np.ndarray  # (trees, depth)


class Offers(NamedTuple):
    """The (trees, depth, m) columns among which each level chooses, and the rows that each tree looks at."""

    columns: np.ndarray
    shifts: np.ndarray  # a number's bins are merged as (bin + offset) >> shift; it is negative for text
    offsets: np.ndarray
    cuts: np.ndarray  # how many merged bins that leaves
    luck: np.ndarray  # standard Gaussian noise on the column's best gain
    lots: np.ndarray  # (r + trees,) tree t sees row i if lots[t + i]


def grow(
    bins: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    offers: Offers,
    forest: Forest,
) -> None:
    """Fill `forest`, and add it to `scores` (outputs, r), whose ideal probabilities are `wanted`.

    It learns from the rows that have `weights`, which come first.
    """
    size, (count, depth, _) = len(weights), offers.columns.shape
    for tree in range(count):
        odds = np.exp(np.minimum(scores[:, :size], LARGEST_SCORE))
        chances = odds / (odds.sum(axis=0) + (len(scores) == 1))
        slopes, bends = weights * (wanted - chances), weights * chances * (1 - chances)
        drawn = np.flatnonzero(offers.lots[tree : tree + size])
        pulls, seen = np.vstack([slopes[:, drawn], weights[drawn]]), bins[:, drawn]
        noise = (pulls[:-1] ** 2 / pulls[-1]).sum() / max(len(drawn), 1)
        leaves, before = np.zeros(bins.shape[1], np.intp), 0.0
        for level in range(depth):
            offered = zip(*(each[tree, level].tolist() for each in offers[:4]), strict=True)
            found = [_best_split(seen, leaves[drawn], 1 << level, pulls, *offer) for offer in offered]
            gain, split = found[np.argmax([gain for gain, _ in found] + noise * offers.luck[tree, level])]
            forest.splits[tree, level], forest.gains[tree, level] = split, max(gain - before, 0)
            leaves, before = leaves | _sides(bins, split) << level, gain
        for output, values in enumerate(forest.values[tree]):
            slope, bend = (np.bincount(leaves[:size], each[output], len(values)) for each in (slopes, bends))
            values[:] = RATE * slope / (bend + RIDGE)
        scores += forest.values[tree][:, leaves]


def add_up(bins: np.ndarray, forest: Forest, scores: np.ndarray) -> None:
    for splits, values in zip(forest.splits.tolist(), forest.values, strict=True):
        leaves = np.zeros(bins.shape[1], np.uint8)
        for level, split in enumerate(splits):
            leaves |= _sides(bins, split) << level
        scores += values.take(leaves, axis=1)


def _best_split(
    bins: np.ndarray, leaves: np.ndarray, span: int, pulls: np.ndarray, *offer: int
) -> tuple[float, list[int]]:
    """A number splits at a threshold, and text into one level and the rest."""
    column, shift, offset, cuts = offer
    places = ((bins[column].astype(np.intp) + offset) >> max(shift, 0)) * span + leaves
    sums = np.reshape([np.bincount(places, each, cuts * span) for each in pulls], (-1, cuts, span))
    left = sums if shift < 0 else sums.cumsum(axis=1)
    sides = np.stack([left, sums.sum(axis=1, keepdims=True) - left])
    gains = ((sides[:, :-1] ** 2).sum(axis=1) / (sides[:, -1] + RIDGE)).sum(axis=(0, 2))
    cut = int(gains.argmax())
    return gains[cut], [column, cut, cut] if shift < 0 else [column, ((cut + 1) << shift) - offset, 255]


def _sides(bins: np.ndarray, split: list[int]) -> np.ndarray:
    column, low, high = split
    return ((bins[column] > min(low - 1, 255) if low else True) & (bins[column] <= high)).view(np.uint8)
