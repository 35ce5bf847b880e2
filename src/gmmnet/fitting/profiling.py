"""Sums up a table's columns as shares of bins, for drift and for the values that a cell can be given.

Every number that is kept is either rounded, or is shared by several rows.
"""

import math
from dataclasses import replace

import numpy as np

from gmmnet.columns import Columns
from gmmnet.columns.profile import ColumnProfile, Profile, bin_totals
from gmmnet.fitting.prepare.encoder import Encoder
from gmmnet.fitting.table.survey import SurveyedTable

_ROWS = 2_000, 20_000  # the fewest and the most that are read of a longer sample
_MOST_CELLS = 2**21
_QUANTILES = np.array([0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99])
_LEEWAYS = np.minimum(0.02, np.minimum(_QUANTILES, 1 - _QUANTILES) / 2)  # within which an edge is made round
_LONE_ROWS = 2  # at each end, which the range leaves out
_COMMON_SHARE = 0.05  # a value that so many rows have gets a bin to itself
_MOST_DECIMALS = 4
_SINGLE = 2e-7  # of a number, within which float32 may have moved it
_SHARE_DIGITS = 5


def profile_of(table: SurveyedTable, encoder: Encoder, columns: Columns) -> Profile:
    """Of the table's sample, in the fitted model's `columns`."""
    rows, weights = table.sample.rows, table.sample.weights
    if len(rows) > (most := max(_ROWS[0], min(_ROWS[1], _MOST_CELLS // columns.width))):
        chosen = np.random.default_rng(table.seed).choice(len(rows), most, replace=False)
        rows, weights = rows[chosen], weights[chosen]
    rows, weights = np.asarray(encoder.encoded(rows), np.float64), weights / weights.max()
    tame = np.sort(columns.blanking.without_wild(rows).T, axis=1)
    outlines = [
        ColumnProfile(()) if index in columns.levels else _outline(cells[np.isfinite(cells)])
        for index, cells in enumerate(tame)
    ]
    totals = bin_totals(columns, [own.edges for own in outlines], rows, weights / weights.sum())
    profiles = (
        replace(own, shares=tuple(shares.round(_SHARE_DIGITS).tolist()))
        for own, shares in zip(outlines, totals, strict=True)
    )
    worth = float(weights.sum() ** 2 / (weights**2).sum())  # uneven weights tell less than as many rows
    return Profile(round(worth, 1), tuple(profiles))


def _outline(cells: np.ndarray) -> ColumnProfile:
    """All but the shares, from a column's sorted finite cells."""
    if not len(cells):
        return ColumnProfile(())
    low, high = sorted([_lower_end(cells), 0 - _lower_end(-cells[::-1])])
    extent = (high - low) or abs(high) or 1.0
    deviation = extent * float(np.std((np.clip(cells, low, high) - low) / extent))
    return ColumnProfile((), _edges(cells, extent), low, high, _step(cells), float(f"{deviation:.2g}"))


def _lower_end(cells: np.ndarray) -> float:
    """A value that several of the lowest rows share, or else a round number a little way in from them."""
    ends = np.minimum([_LONE_ROWS, 2 * _LONE_ROWS + 1 + len(cells) // 200], len(cells) // 2)
    least, greatest = cells[ends].tolist()
    return least if np.count_nonzero(cells == least) > _LONE_ROWS else _roundest(least, greatest)


def _edges(cells: np.ndarray, extent: float) -> tuple[float, ...]:
    """No edge is a value that a row has, since rounding could then put that value on either side."""
    count, edges = len(cells), set()
    windows = cells[(np.stack([_QUANTILES - _LEEWAYS, _QUANTILES + _LEEWAYS], axis=1) * count).astype(int)]
    for least, greatest in windows.tolist():
        edge = _roundest(least, greatest)
        room = _SINGLE * abs(edge)
        first, last = cells.searchsorted(edge - room), cells.searchsorted(edge + room, "right")
        if first == last:
            edges.add(edge)
            continue
        above = float(cells[last]) - edge if last < count else extent / 10
        below = edge - float(cells[first - 1]) if first else extent / 10
        if last - first < _COMMON_SHARE * count:
            edges.add(_roundest(edge + above / 4, edge + above * 0.55))
        else:  # however little such a value is shifted, it should leave its bin
            gap = max(min(above, below, extent / 10), 64 * room)
            edges |= {_roundest(edge - gap / 2, edge - gap / 8), _roundest(edge + gap / 8, edge + gap / 2)}
    return tuple(sorted(edges))


def _roundest(least: float, greatest: float) -> float:
    """The number between these that has the fewest digits."""
    if least <= 0 <= greatest:
        return 0.0
    middle = least / 2 + greatest / 2
    for digits in range(1, 17):
        if least <= (rounded := float(f"{middle:.{digits}g}")) <= greatest:
            return rounded
    return middle


def _step(cells: np.ndarray) -> float:
    if (cells == np.round(cells)).all():
        return 1.0
    some = cells[:: math.ceil(len(cells) / 500)]
    for decimals in range(1, _MOST_DECIMALS + 1):
        if (np.abs(np.round(some, decimals) - some) <= _SINGLE * np.abs(some)).all():
            return 10.0**-decimals
    return 0.0
