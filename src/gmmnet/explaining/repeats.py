"""Which columns repeat one another, so that leaving out only one of them would show nothing."""

import numpy as np

from gmmnet.columns import Columns

Group = tuple[int, ...]  # the positions of some columns, in order

_LEAST_CORRELATION = 0.85  # on average, between the columns of two groups that are joined
_MOST_COLUMNS = 2048  # every pair is compared
_MOST_INDICATORS = 2048
_FEWEST_LEVEL_ROWS = 10  # a rarer level would match any column by chance


def repeating_groups(columns: Columns, rows: np.ndarray) -> list[Group]:
    """Every column in exactly one group, judged on encoded rows. Most groups have one column."""
    from scipy.cluster import hierarchy  # which is slow to load, and not needed to predict

    if not 1 < columns.width <= _MOST_COLUMNS:
        return [(position,) for position in range(columns.width)]
    distances = 1 - _correlations(columns, np.asarray(rows))[np.triu_indices(columns.width, 1)]
    names = hierarchy.fcluster(hierarchy.linkage(distances, "average"), 1 - _LEAST_CORRELATION, "distance")
    return sorted(tuple(np.flatnonzero(names == name).tolist()) for name in np.unique(names))


def _correlations(columns: Columns, rows: np.ndarray) -> np.ndarray:
    """(n, n) from 0 to 1.

    This is the size of Spearman's correlation for two numbers, the correlation ratio for a number and a
    categorical column, and Cramér's V for two categorical ones. One product of scores gives all three.
    """
    most_levels = max(2, _MOST_INDICATORS // max(len(columns.levels), 1))
    scores = [
        _level_scores(cells, most_levels) if position in columns.levels else _rank_scores(cells)
        for position, cells in enumerate(rows.T)
    ]
    sizes = np.array([each.shape[1] for each in scores])
    starts, stacked = sizes.cumsum() - sizes, np.hstack(scores)
    squares = np.add.reduceat(np.add.reduceat((stacked.T @ stacked) ** 2, starts), starts, axis=1)
    freedoms = np.maximum(sizes - 1, 1)
    return np.sqrt(np.minimum(squares / np.minimum.outer(freedoms, freedoms), 1))


def _rank_scores(cells: np.ndarray) -> np.ndarray:
    """(rows, 1) centred ranks, of length 1 unless they are all 0. A blank is put in the middle."""
    ordered = np.sort(cells[~np.isnan(cells)])
    ranks = np.searchsorted(ordered, cells, "left") + np.searchsorted(ordered, cells, "right") - len(ordered)
    ranks = np.where(np.isnan(cells), 0.0, ranks)
    return ranks[:, None] / (np.linalg.norm(ranks) or 1)


def _level_scores(codes: np.ndarray, most: int) -> np.ndarray:
    """(rows, levels) centred indicators, each over the root of its count. Rare levels share one."""
    _, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    pooled = np.where(counts < _FEWEST_LEVEL_ROWS, most - 1, np.minimum(ranks, most - 1))[places]
    indicators = pooled[:, None] == np.unique(pooled)
    return (indicators - indicators.mean(axis=0)) / np.sqrt(indicators.sum(axis=0))
