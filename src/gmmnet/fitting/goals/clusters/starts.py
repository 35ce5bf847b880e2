"""Where a clustering's EM starts. Centres can be placed among few rows, so a large sample is thinned."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gmmnet.covariance import FAMILIES
from gmmnet.fitting.likelihood import kmeans
from gmmnet.fitting.likelihood.starts import as_points
from gmmnet.fitting.likelihood.statistics import Statistics
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import Batch

_LEAST_ROWS, _ROWS_A_CLUSTER, _ROWS_A_COLUMN = 3000, 150, 4  # the last is for each cluster too
_LEVEL_BLUR = 0.2  # EM would never move a row to a cluster that starts without its level
_EMPTY_SHARE = 1e-30  # of a cluster that got no row


def thinned(data: Prepared, count: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The positions of enough rows to start so many clusters, and weights that add up to the sample's."""
    weights = data.batch.weights
    wanted = max(_LEAST_ROWS, count * max(_ROWS_A_CLUSTER, _ROWS_A_COLUMN * data.width))
    if len(weights) <= wanted:
        return np.arange(len(weights)), weights
    # Priority sampling: a row heavier than the threshold is sure to stay, and stands only for itself.
    priorities = weights / (1 - generator.random(len(weights)))
    threshold = np.partition(priorities, -wanted - 1)[-wanted - 1]
    chosen = np.flatnonzero(priorities > threshold)
    kept = np.maximum(weights[chosen], threshold)
    return chosen, kept * (weights.sum() / kept.sum())


def first_guess(data: Prepared, count: int, method: str, generator: np.random.Generator) -> Statistics:
    """The start that one of scikit-learn's `init_params` names."""
    batch, width = data.batch, len(data.scaling.modelled)
    chosen, weights = thinned(data, count, generator)
    if method == "random":
        shares = generator.random((count, len(chosen)))
        return _summed(data, ((batch.rows[chosen], own) for own in shares * (weights / shares.sum(axis=0))))
    points = as_points(batch.rows, width)
    if data.width == width:  # with no flags among them, distances are in the user's units
        scales = data.scaling.scales[data.scaling.modelled]
        points = points * (scales / FAMILIES["spherical"].units(scales))

    def around(centres: np.ndarray) -> Statistics:
        return of_members(data, batch, kmeans.nearest(points, centres), count)

    if method == "kmeans":
        return around(kmeans.cluster_well(points[chosen], weights, count, generator)[0])
    if method == "k-means++":
        picks = chosen[kmeans.seeds(points[chosen], weights, count, generator)]
    else:
        picks = generator.choice(chosen, min(count, len(chosen)), replace=False, p=weights / weights.sum())
    found = around(np.nan_to_num(points[picks]))
    means, cells = found.means.copy(), batch.rows[picks, :width]
    means[: len(picks)] = np.where(np.isnan(cells), means[: len(picks)], cells)
    return replace(found, means=means)


def of_members(data: Prepared, batch: Batch, members: np.ndarray, count: int) -> Statistics:
    """The start in which each of these standard rows is wholly in one cluster. A cluster may have none."""
    places = (np.flatnonzero(members == cluster) for cluster in range(count))
    return _summed(data, ((batch.rows[own], batch.weights[own]) for own in places))


def with_levels_blurred(statistics: Statistics) -> Statistics:
    if (levels := statistics.levels) is None:
        return statistics
    overall = np.outer(statistics.mass, levels.sum(axis=0) / statistics.mass.sum())
    return replace(statistics, levels=levels + _LEVEL_BLUR * (overall - levels))


def _summed(data: Prepared, clusters: Iterable[tuple[np.ndarray, np.ndarray]]) -> Statistics:
    """From each cluster's standard rows and their weights."""
    family, bounds, total = data.family, data.scaling.level_bounds, data.batch.weights.sum()
    width = data.width - (len(bounds) - 1)
    parts = [_one_cluster(data, rows, weights, width, bounds) for rows, weights in clusters]
    mass, means, scatter, levels = map(np.array, zip(*parts, strict=True))
    mass = np.maximum(mass, _EMPTY_SHARE * total)
    scatter = scatter.sum(axis=0, keepdims=True) if family.is_shared else scatter
    statistics = Statistics(family, mass, means, scatter, np.array([0, len(mass)]))
    return (
        with_levels_blurred(replace(statistics, levels=levels, level_bounds=bounds))
        if bounds[-1]
        else statistics
    )


def _one_cluster(
    data: Prepared, rows: np.ndarray, weights: np.ndarray, width: int, bounds: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Its mass, mean, scatter and levels. A blank cell lies at the mean, and varies as the others do."""
    family, numbers, mass = data.family, rows[:, :width], weights.sum()
    blank = np.isnan(numbers)
    if len(rows) and not blank.any():
        mean = weights @ numbers / mass
        offsets, unseen = numbers - mean, np.zeros(width)
    else:
        seen = weights @ ~blank
        mean = np.divide(weights @ np.nan_to_num(numbers), seen, out=np.zeros(width), where=seen > 0)
        offsets = np.nan_to_num(numbers - mean)
        unseen = (weights @ blank) * np.divide(weights @ offsets**2, seen, out=np.ones(width), where=seen > 0)
    scatter = family.unshared.squares((offsets.T * weights)[None], offsets.T[None])[0]
    codes = (rows[:, width:] + bounds[:-1]).astype(int)
    levels = np.bincount(codes.ravel(), np.repeat(weights, codes.shape[1]), bounds[-1])
    return mass, mean, scatter + unseen * family.identity(width), levels
