"""Which cells of a numeric column are no measurements: codes for a missing value, and wild cells.

There is one rule. Some values of a column set a fence on each side, well beyond the farthest of them. The
bulk sets the first pair. Whatever lies inside joins the bulk and moves the fences out, until nothing more
does. So a true tail carries its fence along, and a slip, which lies past a wide gap, has no say in it.

The fit and the finished model both read a cell outside the fences as blank.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import bdtrc

from gmmnet.columns import Columns
from gmmnet.columns.blanking import Blanking
from gmmnet.fitting.table.batches import UNLABELLED, Batch

_TAIL = 0.05  # of the weight on each side, which is not part of the bulk
# A fence is some times as far from the median as the farthest tame value. The factor rises with the length
# of the tail, and with the doubt that so few rows leave about it.
_LEAST_FACTOR, _MOST_FACTOR, _TAIL_FACTOR, _DOUBTFUL_ROWS = 6, 100, 3, 300
_STEP = 2**0.5  # distances are rounded up to its powers, so that a fence gives no extreme cell away
_MOST_SLIPS = 8  # distinct values past one fence; any more may be a group of their own
_CHANCE = 0.01  # that slips are taken for the mark of a class
_CODE_ROWS, _USUAL_CODE_ROWS = 5, 3  # the least in a table; a code must also fill under half of its column
_MANY_VALUES = 10
_NINES = [
    *(10.0**digits - 1 for digits in range(2, 10)),
    *(97, 98, 997, 998, 9997, 9998, 777, 888, 7777, 8888),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
_USUAL_CODES = np.array([*_NINES, *np.negative(_NINES), -9, -999.25, -32768, 32767, 65535], np.float32)


@dataclass(frozen=True)
class WildRules:
    """What a goal makes of far values."""

    codes: Literal["any", "usual", "none"] = "any"  # of those that are repeated
    group_reach: float = 5  # times a fence's distance, within which many distinct ones are a group of rows
    has_slips: bool = True  # or else every value that is no code lies inside the fences


EVERY_CELL = WildRules("none", has_slips=False)


def find_blanking(sample: Batch, columns: Columns, declared: Sequence[str], rules: WildRules) -> Blanking:
    """From a canonical sample of encoded rows."""
    given = Blanking(columns.width, tuple(declared)).with_declared_numbers(columns.numeric)
    rows = given.without_codes(sample.rows)
    tallies = {index: _Tally.of(rows[:, index], sample.weights) for index in columns.numeric}
    # In a table of one column, the rows that repeat a far value may be all that it has of a cluster.
    found = {} if rules.codes == "none" else _find_codes(tallies, rules.codes == "any" and len(tallies) > 1)
    for code, places in found.items():
        tallies |= {index: tallies[index].without(code) for index in places}
    blanking = replace(given, codes={**given.codes, **found})
    rest = replace(sample, rows=blanking.without_codes(rows))
    fences = {index: _fences(tally, rest, index, rules) for index, tally in tallies.items()}
    return replace(blanking, fences={index: ends for index, ends in fences.items() if ends})


class WildColumn(NamedTuple):
    """Where a fit met wild cells. Only its notice may quote the value, which is often someone's ID."""

    name: str | int
    share: float  # of the sample's weight; 0 if they were all outside the sample
    value: float  # the farthest out


def find_wild_columns(sample: Batch, extremes: np.ndarray, columns: Columns) -> list[WildColumn]:
    """`extremes` are (2, width): the lowest and highest cells of the whole table, encoded as `sample` is."""
    rows = np.concatenate([sample.rows, extremes])
    is_wild, found = columns.blanking.wild_cells(rows), []
    for index in np.flatnonzero(is_wild.any(axis=0)).tolist():
        share = float(sample.weights @ is_wild[:-2, index] / sample.weights.sum())
        found.append(
            WildColumn(columns.name(index), share, float(max(rows[is_wild[:, index], index], key=abs)))
        )
    return found


def doubtful_codes(values: np.ndarray) -> list[float]:
    """Those of a column's sorted distinct values that look like codes, but not enough to be blanked."""
    if len(values) < 3:
        return []
    is_low = _is_apart(values[0], values[1:]) or (values[0] < 0 <= values[1] and len(values) > _MANY_VALUES)
    ends = [values[0]] * bool(is_low) + [values[-1]] * _is_apart(values[-1], values[:-1])
    return [float(end) for end in ends if end == -1 or _are_usual(end)]


@dataclass(frozen=True, eq=False)
class _Tally:
    """A column without its blanks."""

    values: np.ndarray  # distinct and sorted
    weights: np.ndarray
    rows: np.ndarray

    @staticmethod
    def of(cells: np.ndarray, weights: np.ndarray) -> "_Tally":
        filled = ~np.isnan(cells)
        values, members, rows = np.unique(cells[filled], return_inverse=True, return_counts=True)
        return _Tally(values.astype(np.float64), np.bincount(members, weights[filled]), rows)

    def among(self, kept: np.ndarray) -> "_Tally":
        return _Tally(self.values[kept], self.weights[kept], self.rows[kept])

    def without(self, code: float) -> "_Tally":
        return self.among(self.values != code)

    @cached_property
    def median(self) -> float:
        return _quantile(self.values, self.weights, 0.5)

    @cached_property
    def bulk(self) -> tuple[float, float]:
        """Where one value fills nine tenths of the column, it reaches to the typical one of the others."""
        low, high = (_quantile(self.values, self.weights, share) for share in (_TAIL, 1 - _TAIL))
        if low < high:
            return low, high
        others = self.without(low)
        distances = np.abs(others.values - low)
        order = np.argsort(distances, kind="stable")
        reach = _quantile(distances[order], others.weights[order], 0.5)
        return low - reach / 2, high + reach / 2

    @np.errstate(all="ignore")
    def fence(self, side: int, least_reach: float = 0.0) -> float:
        """Below the median for a side of -1, and above it for 1. It needs two distinct values."""
        width = self.bulk[1] - self.bulk[0]
        shoulder = max(abs(self.bulk[side > 0] - self.median), width / 2)
        doubt = _DOUBTFUL_ROWS / self.rows[self.values != self.median].sum()
        distances = (side * (self.values - self.median))[::side]
        reach, wider = 0.0, max(shoulder, least_reach)
        while wider > reach:
            reach = wider
            factor = min(max(_LEAST_FACTOR, _TAIL_FACTOR * reach / shoulder, doubt), _MOST_FACTOR)
            distance = width * _STEP ** np.ceil(np.log(factor * reach / width) / math.log(_STEP) - 1e-6)
            wider = distances[distances.searchsorted(distance, side="right") - 1]
        return float(self.median + side * distance) if reach else math.nan


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The nudge keeps rounding in the weights from choosing between two neighbours."""
    cumulative = weights.cumsum()
    return float(values[np.searchsorted(cumulative, (share - 1e-9) * cumulative[-1])])


def _fences(tally: _Tally, sample: Batch, index: int, rules: WildRules) -> tuple[float, float] | None:
    """A constant column needs none, since it changes no label."""
    if len(tally.values) < 2:
        return None
    cells, ends = sample.rows[:, index].astype(np.float64), []
    for side in (-1, 1):
        end = tally.fence(side)
        while (far := side * cells > side * end).any():
            nearest = np.abs(cells[far] - tally.median).min()
            is_group = len(np.unique(cells[far])) > _MOST_SLIPS
            is_real = (
                not rules.has_slips
                or (is_group and nearest < rules.group_reach * abs(end - tally.median))
                or (far.sum() >= _CODE_ROWS and len(tally.values) <= _MANY_VALUES)  # which set no scale
                or _marks_a_class(sample.classes[far], sample.classes[~np.isnan(cells)])
            )
            if not is_real:
                break
            end = tally.fence(side, least_reach=nearest)
        ends.append(end)
    return (ends[0], ends[1]) if np.isfinite(ends).all() and ends[0] < ends[1] else None


def _marks_a_class(of_far: np.ndarray, of_all: np.ndarray) -> bool:
    """Whether the far cells' classes hold all of one class, or more of it than chance would give them."""
    sizes = np.bincount(of_all[of_all != UNLABELLED])
    hits = np.bincount(of_far[of_far != UNLABELLED], minlength=len(sizes))
    chances = np.where(hits > 0, bdtrc(hits - 1, hits.sum(), sizes / max(sizes.sum(), 1)), 1)
    tries = np.searchsorted(np.sort(sizes), sizes, side="right")  # the classes that are no likelier
    return bool((chances * tries < _CHANCE).any() or ((hits == sizes) & (hits > 0)).any())


def _find_codes(tallies: dict[int, _Tally], any_code: bool) -> dict[float, tuple[int, ...]]:
    """A code that some columns show holds in every column from which it stands as far apart."""
    rows: Counter[float] = Counter()
    rests = {}
    for index, rest in tallies.items():
        while (end := _suspect_end(rest, any_code)) is not None:
            rows[float(rest.values[end])] += int(rest.rows[end])
            rest = rest.without(rest.values[end])
        rests[index] = rest
    return {
        code: tuple(
            index
            for index, rest in rests.items()
            if code not in rest.values and (code in tallies[index].values or _stands_apart(code, rest))
        )
        for code in sorted(rows)
        if rows[code] >= _USUAL_CODE_ROWS
    }


def _suspect_end(tally: _Tally, any_code: bool) -> int | None:
    """The place of the outermost value that may be a code. A few slips may lie beyond it."""
    count, total = len(tally.values), tally.weights.sum()
    for place in (*range(min(_MOST_SLIPS, count)), *range(count - 1, max(count - 1 - _MOST_SLIPS, 0), -1)):
        value = tally.values[place]
        if not (_are_usual(value) or (any_code and tally.rows[place] >= _CODE_ROWS and count > _MANY_VALUES)):
            continue
        for inner in (tally.values > value, tally.values < value):
            if 2 * (beyond := tally.among(~inner)).weights.sum() >= total:
                continue
            slips = beyond.rows[~_are_usual(beyond.values) & (beyond.values != value)].sum()
            if slips < min(tally.rows[place], _MOST_SLIPS) and _stands_apart(value, tally.among(inner)):
                return place
    return None


def _stands_apart(code: float, others: _Tally) -> bool:
    """A usual code needs only a gap as wide as the others' range, or to be the one negative among amounts."""
    if len(others.values) < 2:
        return False
    side = 1 if code > others.median else -1
    if not _are_usual(code):
        return side * code > side * others.fence(side)
    is_lone_sign = code < -_MANY_VALUES < 0 <= others.values[0] and len(others.values) > _MANY_VALUES
    return bool(_is_apart(code, others.values) or is_lone_sign or side * code > side * others.fence(side))


@np.errstate(over="ignore")
def _is_apart(value: float, others: np.ndarray) -> bool:
    return bool(max(others[0] - value, value - others[-1]) > others[-1] - others[0])


@np.errstate(over="ignore")
def _are_usual(values: np.ndarray | float) -> np.ndarray:
    return (np.asarray(values, np.float32)[..., None] == _USUAL_CODES).any(axis=-1)
