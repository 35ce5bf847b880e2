"""Which columns of a table are not as they were in training.

A column is named only for a change that is both real and large. It is real if chance would rarely give it, by
a likelihood-ratio test on the two tables' counts. It is large by the population stability index, or because a
bin has grown or shrunk several times over.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns.profile import BLANK, OTHER, bin_totals
from gmmnet.header import Header

_FALSE_ALARMS = 0.001  # the share of tables, drawn like the training one, in which any change seems real
_LARGE_INDEX = 0.1  # a Gaussian that moves by a third of its deviation has about this
_LARGE_FACTOR = 4  # by which one bin's share changes,
_LEAST_CHANGE = 0.005  # if it also changes by this share of the rows
_EMPTY_SHARE = 1e-4  # stands for 0 in the index
_MOST_PHRASES = 3


@dataclass(frozen=True)
class ColumnChange:
    name: str | int
    size: float  # the population stability index of all the column's bins
    sentence: str  # what changed, without the column's name


@dataclass(frozen=True)
class Drift:
    """It prints as the command does."""

    changes: tuple[ColumnChange, ...]  # worst first
    rows: int
    columns: int  # how many were compared

    @property
    def drifted(self) -> list[str | int]:
        """The columns that changed, worst first, by their names or else their positions."""
        return [change.name for change in self.changes]

    def __str__(self) -> str:
        scope = f"{self.rows:,} row{'s' * (self.rows != 1)}"
        if not self.changes:
            return f"No column has drifted from the training table, as far as {scope} can show."
        verb = "has" if len(self.changes) == 1 else "have"
        lines = [f"In {scope}, {len(self.changes)} of {self.columns} columns {verb} drifted, worst first."]
        lines += [f"  {each.name} (index {each.size:.2f}): {each.sentence}" for each in self.changes]
        return "\n".join(lines)


class DriftCounter:
    """Give it a table's encoded rows, a batch at a time, and then ask for the `result`."""

    def __init__(self, header: Header) -> None:
        if header.profile is None:
            raise RefusalError(
                "This model holds no profile of its training table, so it cannot tell drift. "
                "Fit it afresh with this release of gmmnet."
            )
        self._columns, self._profile = header.columns, header.profile
        self._counts = [np.zeros(len(own.shares)) for own in self._profile.columns]

    def add(self, rows: np.ndarray, copies: float = 1) -> None:
        """Each row stands for so many, where they are a sample of a longer batch."""
        edges = [own.edges for own in self._profile.columns]
        for counts, more in zip(self._counts, bin_totals(self._columns, edges, rows), strict=True):
            counts += copies * more

    def result(self) -> Drift:
        rows, width = round(self._counts[0].sum()), self._columns.width
        changes = [change for index in range(width if rows else 0) if (change := self._change(index))]
        return Drift(tuple(sorted(changes, key=lambda change: -change.size)), rows, width)

    def _change(self, index: int) -> ColumnChange | None:
        own, levels, new = self._profile.columns[index], self._columns.levels.get(index), self._counts[index]
        old = np.array(own.shares) * self._profile.rows
        chance = _FALSE_ALARMS / self._columns.width / 2  # half for single bins, and half for the rest
        phrases = [
            self._bin_phrase(index, place, old, new)
            for place in _changed_bins(old, new, chance)
            if levels or place >= len(old) + OTHER
        ]
        before, after = old[:OTHER], new[:OTHER]
        if before.sum() and after.sum() and _values_differ(before, after, chance, is_ordered=not levels):
            if not levels:
                phrases.append(_shift_phrase(own.edges, before, after))
            elif not phrases:
                gains = _stability_terms(before, after)
                phrases += [self._bin_phrase(index, at, old, new) for at in np.argsort(-gains)[:2].tolist()]
        if not phrases:
            return None
        sentence = "; ".join([*dict.fromkeys(phrases)][:_MOST_PHRASES])
        return ColumnChange(
            self._columns.name(index), float(_stability_terms(old, new).sum()), sentence + "."
        )

    def _bin_phrase(self, index: int, place: int, old: np.ndarray, new: np.ndarray) -> str:
        levels = self._columns.levels.get(index)
        if place == len(old) + BLANK:
            what = "blank"
        elif place < len(old) + OTHER and levels:
            what = repr(levels.values[place])
        elif not levels:
            what = "far outside the training range"
        else:
            what = "a new or rare level" + (" or blank" if levels.blank_code < 0 else "")
        return (
            f"{what} in {_percent(new[place] / new.sum())} of rows, against {_before(old[place] / old.sum())}"
        )


def _changed_bins(old: np.ndarray, new: np.ndarray, chance: float) -> list[int]:
    """The places of the bins whose own shares have really and largely changed, worst first."""
    olds, news = np.stack([old, old.sum() - old]), np.stack([new, new.sum() - new])
    before, after, sizes = old / old.sum(), new / new.sum(), _stability_terms(olds, news).sum(axis=0)
    is_several_fold = np.maximum(before, after) > _LARGE_FACTOR * np.minimum(before, after)
    is_large = (sizes >= _LARGE_INDEX) | (is_several_fold & (np.abs(after - before) >= _LEAST_CHANGE))
    changed = np.flatnonzero(is_large & (_evidence(olds, news) > _threshold(1, chance / len(old))))
    return changed[np.argsort(-sizes[changed], kind="stable")].tolist()


def _values_differ(old: np.ndarray, new: np.ndarray, chance: float, is_ordered: bool) -> bool:
    """For the counts of the rows that are neither blank nor wild nor of another level."""
    if not (freedom := int(np.count_nonzero(old + new)) - 1):
        return False
    is_real = _evidence(old, new) > _threshold(freedom, chance / 2)
    if is_ordered:  # one cut shows a shift in fewer rows than all the bins do
        is_real |= _evidence(_cuts(old), _cuts(new)).max() > _threshold(1, chance / 2 / freedom)
    noise = freedom * (1 / old.sum() + 1 / new.sum())  # the index's mean where nothing has changed
    is_large = _stability_terms(old, new).sum() - noise >= _LARGE_INDEX
    return bool(is_real and is_large) or (is_ordered and bool(_changed_bins(old, new, chance)))


def _shift_phrase(edges: tuple[float, ...], old: np.ndarray, new: np.ndarray) -> str:
    """The cut that shows the change most clearly, told from the side that grew."""
    olds, news = _cuts(old), _cuts(new)
    cut = _evidence(olds, news).argmax()
    before, after = olds[:, cut] / old.sum(), news[:, cut] / new.sum()
    side = int(after[1] > before[1])
    return (
        f"{('below', 'above')[side]} {edges[cut]:,.10g} in {_percent(after[side])} of its values, "
        f"against {_before(before[side])}"
    )


def _cuts(counts: np.ndarray) -> np.ndarray:
    """(2, edges): the counts below and above each edge."""
    below = counts.cumsum()
    return np.stack([below[:-1], below[-1] - below[:-1]])


def _stability_terms(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Each bin's part of the population stability index. Bins run along the first axis."""
    before, after = (counts / counts.sum(axis=0) for counts in (old, new))
    # A bin that is empty in a few rows may hold a fair share of many.
    floor = np.maximum(
        _EMPTY_SHARE, np.minimum((before + after) / 2, 0.5 / np.minimum(old.sum(0), new.sum(0)))
    )
    return (after - before) * np.log(np.maximum(after, floor) / np.maximum(before, floor))


def _evidence(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The G statistic against two tables having the same shares. Bins run along the first axis."""
    counts = np.maximum(np.stack([old, new]), 1e-100)
    expected = counts.sum(axis=0) * counts.sum(axis=1, keepdims=True) / counts.sum(axis=(0, 1))
    return 2 * (counts * np.log(counts / expected)).sum(axis=(0, 1))


def _threshold(freedom: int, chance: float) -> float:
    """What a chi-squared variable exceeds by this chance. `predict` does not import SciPy."""
    if freedom == 1:
        return NormalDist().inv_cdf(chance / 2) ** 2
    variance = 2 / (9 * freedom)  # of its cube root, which Wilson and Hilferty found to be nearly Gaussian
    return freedom * (1 - variance - NormalDist().inv_cdf(chance) * math.sqrt(variance)) ** 3


def _percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%") if min(share, 1 - share) < 0.05 else f"{share:.0%}"


def _before(share: float) -> str:
    return f"{_percent(share)} in training"
