"""A union of polytopes: one gate for each set of pieces that meet, with alternating signs.

Adding up the pieces would count a seam twice or not at all. Here, at a point of piece i, the gate of a
set without i cancels the gate of that set with i, which leaves the gate of i alone.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from gmmnet.base import progress
from gmmnet.base.errors import RefusalError
from gmmnet.regions.gates import GateSum
from gmmnet.regions.polytopes import Polytope, deepest_point

MAX_MEETINGS = 10_000  # sets of two or more pieces that meet

_SOLVER_TOLERANCE = 1e-5  # of a piece's size. Wrongly keeping a set costs a gate; dropping one is a fault.


def union_gates(pieces: Sequence[Polytope], band: float) -> GateSum:
    ends = np.cumsum([len(piece.offsets) for piece in pieces]).tolist()
    facets = [range(end - len(piece.offsets), end) for piece, end in zip(pieces, ends, strict=True)]
    terms: list[tuple[int, Sequence[int]]] = []
    with progress.task("Finding where pieces meet") as advance:
        for members in _Meetings(pieces, band):
            terms.append((-((-1) ** len(members)), list(chain(*(facets[index] for index in members)))))
            _check_count(len(terms) - len(pieces))
            advance(1)
    return GateSum(*_stacked(pieces), terms)


class _Meetings:
    """Every set of pieces that has a point in common once each facet is moved out by `band`."""

    def __init__(self, pieces: Sequence[Polytope], band: float) -> None:
        self._pieces, self._band = pieces, band
        self._lower = np.array([piece.bounds[0] - band / piece.bluntness for piece in pieces])
        self._upper = np.array([piece.bounds[1] + band / piece.bluntness for piece in pieces])
        self._known: list[list[frozenset[int]]] = [[] for _ in pieces]  # sets seen to meet, by member

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        for first in range(len(self._pieces)):
            near = self._near(self._lower[first], self._upper[first])
            yield from self._extensions((first,), [index for index in near if index > first])

    def _extensions(self, members: tuple[int, ...], candidates: list[int]) -> Iterator[tuple[int, ...]]:
        """`members`, which meet, and every larger set that adds only `candidates`."""
        yield members
        joining = [index for index in candidates if self._meet((*members, index))]
        for position, index in enumerate(joining):
            yield from self._extensions((*members, index), joining[position + 1 :])

    def _meet(self, members: tuple[int, ...]) -> bool:
        if any(known.issuperset(members) for known in self._known[members[-1]]):
            return True
        lower, upper = self._lower[list(members)].max(axis=0), self._upper[list(members)].min(axis=0)
        if (lower > upper).any():
            return False
        pieces = [self._pieces[index] for index in members]
        size = min(np.ptp(piece.bounds, axis=0).max() for piece in pieces)
        point = deepest_point(*_stacked(pieces), (lower + upper) / 2, size)
        reach = self._band + _SOLVER_TOLERANCE * size
        if any(_violation(piece, point) > reach for piece in pieces):
            return False
        self._remember(members, point)
        return True

    def _remember(self, members: tuple[int, ...], point: np.ndarray) -> None:
        """Note all the pieces at `point`. That saves a linear program for each of their subsets."""
        near = self._near(point, point)
        present = {index for index in near if _violation(self._pieces[index], point) <= self._band}
        meeting = frozenset(present.union(members))
        _check_count(2 ** len(meeting) - len(meeting) - 1, f" ({len(meeting)} pieces meet at one point)")
        for index in meeting:
            self._known[index].append(meeting)

    def _near(self, lower: np.ndarray, upper: np.ndarray) -> list[int]:
        return np.flatnonzero(((self._lower <= upper) & (self._upper >= lower)).all(axis=1)).tolist()


def _stacked(pieces: Sequence[Polytope]) -> tuple[np.ndarray, np.ndarray]:
    return np.vstack([piece.normals for piece in pieces]), np.concatenate([piece.offsets for piece in pieces])


def _violation(piece: Polytope, point: np.ndarray) -> float:
    return (piece.normals @ point - piece.offsets).max()


def _check_count(meetings: int, detail: str = "") -> None:
    if meetings > MAX_MEETINGS:
        raise RefusalError(
            f"The union needs a gate for every set of pieces that meet, and there are more than "
            f"{MAX_MEETINGS:,} such sets{detail}. Use fewer overlapping pieces or a smaller margin. In the "
            "plane, give the pieces as polygons, which have no such cost."
        )
