"""Weighted k-means that skips missing cells. It only gives EM a start, so it stops after a few steps."""

import math

import numpy as np

_LLOYD_STEPS = 10
_CAREFUL_SEEDING = 3  # times the usual number of rows that are tried for each centre
_LEAST_GAIN = 1e-3  # as a share of the cost
_PARTING = 0.01
_DISTANCES_AT_ONCE = 2**18


def cluster(
    rows: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` centres, (k, n), none of them without rows, and each row's nearest, (r,)."""
    points = _Points(rows, weights)
    centres = _seed(points, count, generator, 1)[1] if count > 1 else points.mean[None]
    return _in_use(points, *_settled(points, centres))


def cluster_well(
    rows: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `cluster`, with care that no two clusters share a centre, which is a mistake that EM cannot mend.

    For as long as it helps, the centre that is least missed moves to the cluster that is worst served.
    """
    points = _Points(rows, weights)
    centres, members = _settled(points, _seed(points, count, generator, _CAREFUL_SEEDING)[1])
    for _ in range(count if len(centres) > 2 else 0):
        moved = _settled(points, _with_one_moved(points, centres, members))
        if points.costs(*moved).sum() > (1 - _LEAST_GAIN) * points.costs(centres, members).sum():
            break
        centres, members = moved
    return _in_use(points, *_settled(points, centres))


def seeds(rows: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """The positions of the rows that k-means would start from."""
    return _seed(_Points(rows, weights), count, generator, 1)[0]


def nearest(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(r,) each row's nearest among (k, n) centres."""
    found = []
    for part in np.array_split(rows, min(len(rows), 1 + len(rows) * len(centres) // _DISTANCES_AT_ONCE)):
        points = _Points(part, np.ones(len(part)))
        found.append(points.distances(centres - points.origin).argmin(axis=0))
    return np.concatenate(found)


class _Points:
    """Rows as (cells, whether each is there, squared length), so that distances are one matrix product.

    That expands a square. The rows are centred first, and a start needs only a few digits.
    """

    def __init__(self, rows: np.ndarray, weights: np.ndarray) -> None:
        # Rounding to float32 hides the last bits, which would otherwise break ties on a grid of values.
        cells = rows.T.astype(np.float32, order="C").astype(np.float64)
        self.origin = np.nan_to_num(cells[:, 0])
        self.cells, self.weights = cells - self.origin[:, None], weights
        self._is_complete = not (blank := np.isnan(cells)).any()
        filled = np.where(blank, 0, self.cells)
        present = np.ones(len(rows)) if self._is_complete else ~blank
        self._terms = np.vstack([filled, present, np.einsum("nr,nr->r", filled, filled)])
        self._weighted = (self._terms[:-1] * weights).T
        self.mean = self.means(np.ones((1, len(rows))), np.zeros((1, len(cells))))[0]

    def distances(self, centres: np.ndarray) -> np.ndarray:
        """(k, r) squared, over the cells that each row has."""
        squares = (centres**2).sum(axis=1) if self._is_complete else centres**2
        return np.column_stack([-2 * centres, squares, np.ones(len(centres))]) @ self._terms

    def members(self, centres: np.ndarray) -> np.ndarray:
        """(k, r) whether the centre is the row's nearest. A tie goes to the earlier centre."""
        distances = self.distances(centres)
        members = distances == distances.min(axis=0)
        if np.count_nonzero(members) > len(self.weights):
            members &= members.cumsum(axis=0) == 1
        return members

    def costs(self, centres: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(k,) the weighted sum of each centre's squared distances to its members."""
        return (self.distances(centres) * members) @ self.weights

    def means(self, members: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Each centre at the mean of its rows. It stays put in a column where they have no cell."""
        sums = members.astype(np.float64) @ self._weighted
        totals, mass = sums[:, : len(self.cells)], sums[:, len(self.cells) :]
        return np.divide(totals, mass, out=centres.copy(), where=mass > 0)


def _settled(points: _Points, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's steps. Returns the centres and their (k, r) members."""
    members = np.zeros((1, len(points.weights)), bool)
    for _ in range(_LLOYD_STEPS):
        before, members = members, points.members(centres)
        if np.array_equal(before, members):
            break
        centres = points.means(members, centres)
    return centres, members


def _in_use(points: _Points, centres: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = members.any(axis=1)
    return centres[used] + points.origin, members[used].argmax(axis=0)


def _with_one_moved(points: _Points, centres: np.ndarray, members: np.ndarray) -> np.ndarray:
    distances = points.distances(centres)
    own, other = (distances * members).sum(axis=0), np.where(members, np.inf, distances).min(axis=0)
    missed, costs = members @ ((other - own) * points.weights), points.costs(centres, members)
    spare = missed.argmin()
    costs[spare] = -np.inf
    crowded, moved = costs.argmax(), centres.copy()
    # The two centres part towards the cluster's farthest row, and Lloyd's steps do the rest.
    step = _PARTING * np.nan_to_num(points.cells[:, (own * members[crowded]).argmax()] - centres[crowded])
    moved[spare], moved[crowded] = centres[crowded] + step, centres[crowded] - step
    return moved


def _seed(
    points: _Points, count: int, generator: np.random.Generator, effort: int
) -> tuple[np.ndarray, np.ndarray]:
    """Greedy k-means++: each centre is the best of a few rows, drawn by their distance from those so far.

    Returns the rows' positions, and their cells with the blanks filled in.
    """
    picks, centres, closest = [], [], np.ones(len(points.weights))
    draws = generator.random((min(count, len(closest)), effort * (2 + int(math.log(count)))))
    for placed, tries in enumerate(draws):
        cumulative = (points.weights * closest).cumsum()
        drawn = cumulative[:-1].searchsorted(tries[: None if placed else 1] * cumulative[-1], side="right")
        candidates = points.cells.T[drawn]
        candidates = np.where(candidates == candidates, candidates, points.mean)
        distances = np.minimum(points.distances(candidates), closest if placed else np.inf)
        costs = distances @ points.weights
        best = (
            costs <= costs.min() + 1e-6 * abs(costs.min())
        ).argmax()  # a near tie goes to the earlier draw
        picks.append(drawn[best])
        centres.append(candidates[best])
        closest = np.maximum(distances[best], 0)
    return np.array(picks), np.array(centres)
