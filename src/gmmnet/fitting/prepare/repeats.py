"""Rows that look like repeated measurements of one thing. Held out alone, each would be far too easy.

Such rows form small clumps with empty space around them. Smoothly spread rows do not, however dense they are:
three times the distance holds at least three times as many.
"""

import numpy as np

from gmmnet.fitting.prepare.grain import spreads
from gmmnet.fitting.table.batches import Batch

# A clump's radius, in spreads as a root mean square over the columns, and the reach of the space around it.
# Rows that are as sparse as the last two imply have many dimensions, in which a thin shell has room for many.
_REACHES = ((0.004, 0.012), (0.02, 0.06), (0.1, 0.3), (0.25, 0.4), (0.38, 0.57))
_STRAYS = 0.5  # the rows in that space, as a share of the clump's
_MOST_ROWS, _MOST_SHARE = 64, 0.02  # in one clump; a larger one is a cluster
_LEAST_CLUMPED = 0.3  # of the rows. Chance gives at most half of this, and fewer barely flatter a fit.
_LEAST_JUMP = 1.6  # of that factor's logarithm. Chance gives up to about 1.3.
_NEIGHBOURS = 5
_PROBES, _BLOCK_ROWS = 128, 256
_FARTHEST = 1e4  # spreads
_FEWEST_MEASUREMENTS = 30


def find_clumps(batch: Batch, width: int) -> np.ndarray | None:
    """(r,) groups, if the rows are clumped. `batch` is canonical, and its first `width` cells are numbers."""
    most = min(_MOST_ROWS, _MOST_SHARE * len(batch.rows))
    if not width or most < 2:
        return None
    points = _as_points(batch, width)
    squares = _squared_distances(points[:: -(-len(points) // _PROBES)], points)
    radius = _clump_radius(squares, most) or (
        _are_mostly_measured(batch, width) and _gap_radius(squares, most)
    )
    return _clumps(points, radius, most) if radius else None


def neighbourhoods(batch: Batch, width: int) -> np.ndarray | None:
    """(r,) groups of a few near rows each, clumped or not. None for counts, which repeat by chance."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if not _are_mostly_measured(batch, width):
        return None
    return fcluster(linkage(_as_points(batch, width), "ward"), len(batch.rows) // _NEIGHBOURS, "maxclust")


def are_measurements(rows: np.ndarray) -> bool:
    """Whether distinct rows have numbers of their own, which chance would not repeat as it does counts."""
    if rows.shape[1] < 2 or len(rows) < _FEWEST_MEASUREMENTS:
        return False
    return any(2 * len(np.unique(column)) > len(rows) for column in rows.T)


def _are_mostly_measured(batch: Batch, width: int) -> bool:
    own = [
        2 * len(np.unique(column)) > np.isfinite(column).sum()
        for column in batch.rows[:: -(-len(batch.rows) // _BLOCK_ROWS), :width].T
    ]
    return 2 * sum(own) > width


def _as_points(batch: Batch, width: int) -> np.ndarray:
    # A different level sets two rows well apart.
    units = np.append(spreads(batch, width), np.full(batch.rows.shape[1] - width, 1 / width))
    return np.nan_to_num(batch.rows / units).clip(-_FARTHEST, _FARTHEST) / np.sqrt(width)


def _gap_radius(squares: np.ndarray, most: float) -> float | None:
    """For clumps that nearly touch: the distance at which the rows' neighbours run out for a while.

    Among smoothly spread rows, each doubling of the neighbours takes about the same factor in distance.
    """
    counts = 2 ** np.arange(int(np.log2(most)) + 3)
    nearest = np.sort(np.partition(squares, counts[-1], axis=1)[:, : counts[-1] + 1], axis=1)
    logs = np.log(np.maximum(nearest, _REACHES[0][0] ** 2)).mean(axis=0) / 2  # the first is the row itself
    steps = np.diff(logs) * np.arange(counts[-1])
    octaves = np.add.reduceat(steps, counts[:-1]) / counts[:-1]
    jumps = octaves[:-2] / np.maximum(np.minimum(octaves[1:-1], octaves[2:]), 1e-9)
    if not len(jumps) or jumps.max() < _LEAST_JUMP:
        return None
    first = counts[jumps.argmax()]
    last_inside = first + steps[first : 2 * first].argmax()
    return float(np.exp(logs[last_inside : last_inside + 2].mean()))


def _clump_radius(squares: np.ndarray, most: float) -> float | None:
    """The radius at which most of a few rows lie in clumps, if enough do. `squares` are from those to all."""
    probes, others = np.nonzero(squares <= _REACHES[-1][1] ** 2)
    close, clumped = squares[probes, others], []
    for reaches in _REACHES:
        near, around = (np.bincount(probes, close <= reach**2, len(squares)) - 1 for reach in reaches)
        clumped.append(np.mean((near >= 1) & (near < most) & (around <= (1 + _STRAYS) * near)))
    return _REACHES[np.argmax(clumped)][0] if max(clumped) >= _LEAST_CLUMPED else None


def _clumps(points: np.ndarray, radius: float, most: float) -> np.ndarray:
    """Each row that is still free takes the free rows near to it, so that no chain forms."""
    groups = np.full(len(points), -1)
    while len(free := np.flatnonzero(groups < 0)):
        leaders = free[:: -(-len(free) // _BLOCK_ROWS)]
        for leader, is_near in zip(
            leaders, _squared_distances(points[leaders], points[free]) <= radius**2, strict=True
        ):
            if groups[leader] < 0:
                members = free[is_near]
                if len(members) <= most:
                    groups[members[groups[members] < 0]] = leader
                groups[leader] = leader
    return groups


def _squared_distances(some: np.ndarray, points: np.ndarray) -> np.ndarray:
    squares = (-2 * some) @ points.T
    squares += np.einsum("rn,rn->r", points, points)
    squares += np.einsum("rn,rn->r", some, some)[:, None]
    return squares
