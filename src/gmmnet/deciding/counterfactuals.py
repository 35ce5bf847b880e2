"""The nearest row with another label that differs in a few cells.

It is a beam search over values that the columns can have, which asks the mixture about each row that it
tries. So costs, levels, blanks and the outlier flag count as they do in `predict`. A number's change is
measured in its column's deviations, a level's counts as one, and a row's distance is the sum.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gmmnet.base import progress
from gmmnet.base.errors import RefusalError
from gmmnet.columns import refilling
from gmmnet.columns.profile import ColumnProfile
from gmmnet.deciding import arguments

if TYPE_CHECKING:
    from gmmnet.mixture import Mixture

_LEAD = 1e-3  # by which the new label wins, in log-odds, so that a float32 table keeps it
_EVEN_VALUES = 9  # across a column's range
_NEAR_MOVES = np.outer([-1, 1], [0.02, 0.06, 0.15, 0.3, 0.6, 1, 1.5]).ravel()  # deviations
_MILESTONES = (0.15, 0.3, 0.5, 0.7, 0.85, 1)  # shares of the label's lead, for each of which rows go on
_ROWS_A_MILESTONE = 2
_BOLDEST = 4  # rows that go on for having undone most of the lead, however far they went
_MOST_COLUMNS = 40  # that are searched, in a wider table
_FINALISTS = 3
_RETREATS = np.array([0, 0.2, 0.4, 0.55, 0.7, 0.8, 0.87, 0.92, 0.95, 0.97, 0.985, 0.995])  # of a cell's move
_MOST_RETREATS = 4  # for each changed cell
_FLAGGED_AT_ONCE = 256
_CELLS_AT_ONCE = 2**21


def counterfactuals(mixture: "Mixture", X: Any, max_changes: int, fixed: Iterable[Any]) -> Any:
    arguments.require_labels(mixture, "counterfactual")
    if not isinstance(max_changes, int | np.integer) or isinstance(max_changes, bool) or max_changes < 1:
        raise RefusalError(f"max_changes must be a whole number from 1 up, not {max_changes!r}.")
    columns, rows = mixture.header.columns, np.asarray(mixture.finite_rows(X))
    held = {
        arguments.position(columns, each, "fixed") for each in ([fixed] if isinstance(fixed, str) else fixed)
    }
    profiles, found = _profiles(mixture), rows.copy()
    with progress.task("Looking for other labels", len(rows)) as advance:
        for at, label in enumerate(arguments.class_indices(mixture, rows)):
            free = [
                index for index in range(columns.width) if index not in held and not np.isnan(rows[at, index])
            ]
            found[at] = _Search(mixture, profiles, rows[at], label).nearest(free, int(max_changes))
            advance(1)
    return refilling.refilled(columns, X, found, (found != rows) & ~np.isnan(rows))


def _profiles(mixture: "Mixture") -> tuple[ColumnProfile, ...]:
    """A mixture that has no profile of a training table is kept to where its components are."""
    if mixture.header.profile:
        return mixture.header.profile.columns
    ends = zip(*arguments.extents(mixture), strict=True)
    return tuple(ColumnProfile((), low=low, high=high, deviation=(high - low) / 4) for low, high in ends)


@dataclass(frozen=True, eq=False)
class _Edits:
    """m rows, each given by the d cells in which it differs from the original."""

    columns: np.ndarray  # (m, d)
    values: np.ndarray  # (m, d)
    distances: np.ndarray  # (m, d) of each change

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, chosen: Any) -> "_Edits":
        return _Edits(self.columns[chosen], self.values[chosen], self.distances[chosen])

    @property
    def totals(self) -> np.ndarray:
        return self.distances.sum(axis=1)

    def extended(self, singles: "_Edits", limit: float) -> "_Edits":
        """Each of these with each single change of another column, unless together they reach the limit."""
        is_new = (self.columns[:, :, None] != singles.columns.T).all(axis=1)
        own, added = np.nonzero(is_new & (self.totals[:, None] + singles.totals < limit))
        pairs = zip(vars(self.take(own)).values(), vars(singles.take(added)).values(), strict=True)
        return _Edits(*map(np.hstack, pairs))

    def firsts(self, order: np.ndarray, count: int) -> list[int]:
        """The first so many in this order that each change another set of columns."""
        places: dict[frozenset[int], int] = {}
        for place in order:
            places.setdefault(frozenset(self.columns[place].tolist()), place)
            if len(places) == count:
                break
        return [*places.values()]


@dataclass(frozen=True, eq=False)
class _Found:
    edit: _Edits  # one row
    is_outlier: bool

    @property
    def rank(self) -> tuple[bool, float]:
        return self.is_outlier, float(self.edit.totals[0])


class _Search:
    """For one encoded row, and the index of its label."""

    def __init__(
        self, mixture: "Mixture", profiles: tuple[ColumnProfile, ...], row: np.ndarray, label: int
    ) -> None:
        self._mixture, self._columns = mixture, mixture.header.columns
        self._profiles, self._row, self._label = profiles, row, label

    def nearest(self, free: list[int], most_changes: int) -> np.ndarray:
        """The row itself, if none is found."""
        beam = _Edits(np.empty((1, 0), int), np.empty((1, 0)), np.empty((1, 0)))
        start, singles, found = self._leads(beam)[0], self._singles(self._shortlist(free)), list[_Found]()
        for _ in range(most_changes):
            limit = min((each.rank[1] for each in found if not each.is_outlier), default=np.inf)
            if not len(tried := beam.extended(singles, limit)):
                break
            leads, order = self._leads(tried), np.argsort(tried.totals, kind="stable")
            found += map(self._drawn_back, self._finalists(tried.take(order[leads[order] > _LEAD])))
            going = tried.firsts(np.argsort(-leads, kind="stable"), _BOLDEST)
            for share in _MILESTONES:
                going += tried.firsts(order[leads[order] > (1 - share) * start], _ROWS_A_MILESTONE)
            beam = tried.take(np.unique(going))
        return self._rows(min(found, key=lambda each: each.rank).edit)[0] if found else self._row

    def _shortlist(self, free: list[int]) -> list[int]:
        """The columns whose ends do most for another label."""
        if len(free) <= _MOST_COLUMNS:
            return free
        ends, gains = self._singles(free, only_ends=True), np.full(len(self._row), -np.inf)
        np.maximum.at(gains, ends.columns[:, 0], self._leads(ends))
        return sorted(free, key=lambda index: -gains[index])[:_MOST_COLUMNS]

    def _singles(self, free: list[int], only_ends: bool = False) -> _Edits:
        """Every change of one cell that is worth trying."""
        choices = [self._choices(index, only_ends) for index in free]
        columns, values = np.repeat(free, [*map(len, choices)]).astype(int), np.concatenate([[], *choices])
        singles = _Edits(columns[:, None], values[:, None], self._distances(columns, values)[:, None])
        return singles.take(values != self._row[columns])

    def _choices(self, index: int, only_ends: bool) -> np.ndarray:
        if levels := self._columns.levels.get(index):
            return np.array([code for code in range(len(levels.values)) if code != levels.blank_code], float)
        own = self._profiles[index]
        if not own.deviation:
            return np.empty(0)
        if only_ends:
            return np.array([own.low, own.high])
        near = self._row[index] + own.deviation * _NEAR_MOVES
        return self._allowed(
            index, np.concatenate([np.linspace(own.low, own.high, _EVEN_VALUES), own.edges, near])
        )

    def _allowed(self, index: int, values: np.ndarray) -> np.ndarray:
        """The distinct values near these that the column can have, with no more digits than matter."""
        own = self._profiles[index]
        values = np.unique(own.snapped(np.round(values, 3 - math.floor(math.log10(own.deviation)))))
        codes = [code for code, places in self._columns.blanking.codes.items() if index in places]
        return values[~np.isin(values, codes)] if codes else values

    def _distances(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        deviations = np.array([own.deviation for own in self._profiles])[columns]
        moves = np.abs(values - self._row[columns]) / np.where(deviations > 0, deviations, 1)
        return np.where(np.isin(columns, [*self._columns.levels]), moves > 0, moves)

    def _finalists(self, changed: _Edits) -> list[_Found]:
        """Of rows with another label, nearest first: the first few that are no outliers, if any are not."""
        for start in range(0, len(changed), _FLAGGED_AT_ONCE):
            some = changed.take(slice(start, start + _FLAGGED_AT_ONCE))
            if ordinary := some.firsts(np.flatnonzero(~self._are_outliers(some)), _FINALISTS):
                return [_Found(some.take([place]), False) for place in ordinary]
        return [_Found(changed.take([place]), True) for place in changed.firsts(np.arange(len(changed)), 1)]

    def _drawn_back(self, found: _Found) -> _Found:
        """With its numbers moved back towards the row's own, for as long as that spoils nothing."""
        for _ in range(_MOST_RETREATS * found.edit.columns.size):
            tried = self._retreats(found.edit)
            tried = tried.take(tried.totals < found.rank[1])
            tried = tried.take(self._leads(tried) > _LEAD)
            if not found.is_outlier:
                tried = tried.take(~self._are_outliers(tried))
            if not len(tried):
                break
            found = _Found(tried.take([tried.totals.argmin()]), found.is_outlier)
        return found

    def _retreats(self, edit: _Edits) -> _Edits:
        """The row with each changed cell in turn put back, or part of the way back."""
        rows = []
        for place, (index, value) in enumerate(zip(edit.columns[0].tolist(), edit.values[0], strict=True)):
            cell, between = self._row[index], np.empty(0)
            if index not in self._columns.levels:
                between = self._allowed(index, cell + _RETREATS * (value - cell))
            rows.append(np.repeat(edit.values, len(between) + 1, axis=0))
            rows[-1][:, place] = [cell, *between]
        values = np.concatenate(rows)
        columns = np.repeat(edit.columns, len(values), axis=0)
        return _Edits(columns, values, self._distances(columns, values))

    def _leads(self, edits: _Edits) -> np.ndarray:
        """(m,): the log-odds, costs included, of the best other class against the row's label."""
        leads, step = np.empty(len(edits)), max(1, _CELLS_AT_ONCE // len(self._row))
        for start in range(0, len(edits), step):
            rows = self._rows(edits.take(slice(start, start + step)))
            scores = self._mixture.relative_log_joint(rows, 1) + self._mixture.header.label_shifts
            with np.errstate(invalid="ignore"):
                leads[start : start + step] = (
                    np.delete(scores, self._label, 1).max(1) - scores[:, self._label]
                )
        return leads

    def _are_outliers(self, edits: _Edits) -> np.ndarray:
        if not (self._mixture.header.can_flag and len(edits)):
            return np.zeros(len(edits), bool)
        return self._mixture.outlier(self._rows(edits), 1)

    def _rows(self, edits: _Edits) -> np.ndarray:
        rows = np.repeat(self._row[None], len(edits), axis=0)
        np.put_along_axis(rows, edits.columns, edits.values, axis=1)
        return self._columns.as_encoded(rows)
