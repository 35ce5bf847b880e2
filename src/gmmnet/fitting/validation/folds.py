"""The split of a canonical batch into folds."""

from dataclasses import dataclass, replace

import numpy as np

from gmmnet.fitting.prepare.repeats import are_measurements
from gmmnet.fitting.table.batches import UNLABELLED, Batch

FOLDS = 5
_COMMON_SHARE = 0.005  # a row that repeats this often is sure to be met again, so no fold goes without it
_MOST_SCORES = 2 * 10**6  # of one fold's held-out rows


@dataclass(frozen=True, eq=False)
class Fold:
    training: Batch
    held_out: Batch  # labelled rows only
    shares: np.ndarray  # (r,) how much of each row of the whole batch is held out


def split(batch: Batch, seed: int, wanted: int) -> list[Fold]:
    """Up to `wanted` folds of a canonical batch. Every class keeps some training rows in each."""
    generator = np.random.default_rng(seed)
    if batch.groups is None:
        places = _stratified(batch.classes, generator)
        common = batch.weights >= max(FOLDS, _COMMON_SHARE * batch.weights.sum())
        if common.any() and are_measurements(batch.rows):  # each may simply have been entered many times
            common &= batch.weights >= FOLDS * np.median(batch.weights)
    else:
        places = _by_group(batch.groups, batch.classes, generator)
        common = np.zeros(len(places), bool)
    labelled, copies = batch.classes != UNLABELLED, observations(batch)
    # Every held-out row is scored in every class, so among thousands of classes only some rows can be.
    scores = (batch.classes.max() + 1) * len(places) / FOLDS
    lots = generator.random(len(places))
    lots = lots if batch.groups is None else lots[np.unique(batch.groups, return_inverse=True)[1]]
    is_judged = labelled & (lots * scores < _MOST_SCORES)
    folds: list[Fold] = []
    for place in range(FOLDS):
        dealt = (copies + (places - place - 1) % FOLDS) // FOLDS  # from the row's own place onwards
        shares = np.where(common, 1 / FOLDS, dealt / copies) * is_judged
        left = np.bincount(batch.classes[labelled], 1 - shares[labelled])
        shares[left[batch.classes] == 0] = 0
        if shares.any() and len(folds) < wanted:
            folds.append(Fold(_part(batch, 1 - shares), _part(batch, shares), shares))
    return folds


def observations(batch: Batch) -> np.ndarray:
    """(r,) how many independent rows each row of a canonical batch stands for.

    Words and coarse readings repeat by chance, which leaves some rows single and some double. Any other
    weights may be the user's, or come from entering one measurement many times.
    """
    weights = batch.weights
    is_counted = weights.min() == 1 and (weights == 2).any() and not (weights % 1).any()
    is_chance = is_counted and batch.groups is None and not are_measurements(batch.rows)
    return weights if is_chance else np.ones(len(weights))


def _stratified(classes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    places = np.empty(len(classes), np.int64)
    places[np.lexsort((generator.random(len(classes)), classes))] = np.arange(len(classes)) % FOLDS
    return places


def _by_group(groups: np.ndarray, classes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Deal whole groups out to the folds, class by class and the largest first."""
    _, first, members, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    lots = generator.random(len(groups))[first]  # drawn by row, so the groups' numbering does not matter
    places = np.empty(len(sizes), np.int64)
    places[np.lexsort((lots, -sizes, classes[first]))] = np.arange(len(sizes)) % FOLDS
    return places[members]


def _part(batch: Batch, shares: np.ndarray) -> Batch:
    kept = shares > 0
    return replace(batch, weights=batch.weights * shares).take(kept)
