"""Where EM starts: k-means within each class."""

from dataclasses import replace

import numpy as np

from gmmnet.columns.level_tables import LevelTables
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.likelihood.kmeans import cluster
from gmmnet.fitting.likelihood.low_rank import Sketched
from gmmnet.fitting.likelihood.statistics import VARIANCE_FLOOR, Statistics
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import Batch

_MOST_FLAGS = 12  # for each categorical column


def initial_statistics(
    data: Prepared, batch: Batch, counts: np.ndarray, units: np.ndarray | float = 1.0, rank: int = 0
) -> Statistics:
    """The statistics of `counts[i]` clusters in class i, or fewer if it has too few distinct rows.

    `batch` is in standard units and sorted by class. Its unlabelled rows join in only once EM runs.
    Distances are measured in `units`. `rank` is the most directions that a low-rank component will need.
    """
    edges = np.searchsorted(batch.classes, np.arange(len(counts) + 1))
    rows, weights = batch.rows[edges[0] :], batch.weights[edges[0] :]
    edges -= edges[0]
    family, width, level_bounds = data.family, len(data.scaling.modelled), data.scaling.level_bounds
    generator = np.random.default_rng(data.seed)
    members = np.empty(len(rows), np.int64)
    centres, bounds = [], [0]
    for count, first, last in zip(counts, edges[:-1], edges[1:], strict=True):
        found, nearest = cluster(
            as_points(rows[first:last], width, units), weights[first:last], count, generator
        )
        members[first:last] = bounds[-1] + nearest
        centres.append(found[:, :width] * units)
        bounds.append(bounds[-1] + len(found))
    means = np.concatenate(centres)
    if family is LOW_RANK:
        labelled = Batch(rows, members, weights)
        return Sketched.of_clusters(labelled, members, means, np.array(bounds), level_bounds, rank)
    # Each cluster is posed as a class of its own, so that one E-step sums it up, missing cells included.
    whitener = family.identity(width) / _deviations(rows[:, :width], means[members], weights)
    whiteners = np.broadcast_to(whitener, family.shape(*means.shape)).copy()
    tables = LevelTables(np.zeros((len(means), level_bounds[-1])), level_bounds) if level_bounds[-1] else None
    clusters = Components(family, np.zeros(len(means)), means, whiteners, np.arange(len(means) + 1), tables)
    moments = data.engine.moments(clusters, Batch(rows, members, weights))
    return Statistics.from_moments(replace(clusters, class_bounds=np.array(bounds)), moments)


def as_points(rows: np.ndarray, width: int, units: np.ndarray | float = 1.0) -> np.ndarray:
    """The first `width` cells, and a flag for each of the commonest codes in the others."""
    flags = []
    for codes in rows[:, width:].T:
        common = np.argsort(-np.bincount(codes.astype(int)), kind="stable")[:_MOST_FLAGS]
        flags.append(codes[:, None] == common)
    return np.hstack([rows[:, :width] / units, *flags])


def _deviations(rows: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n,) the spread about each row's centre, over the cells that are there. It overwrites `centres`."""
    residuals, blanks = np.subtract(rows, centres, out=centres), np.isnan(rows)
    residuals[blanks] = 0
    observed = np.einsum("r,rn->n", weights, ~blanks)
    squares = weights @ np.square(residuals, out=residuals)
    variances = np.divide(squares, observed, out=np.ones_like(squares), where=observed > 0)
    return np.sqrt(np.maximum(variances, VARIANCE_FLOOR))
