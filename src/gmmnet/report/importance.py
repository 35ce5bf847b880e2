"""The columns, ranked by how much they matter to a mixture's labels or, for a density, to its flags."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gmmnet import explaining
from gmmnet.columns import Columns
from gmmnet.mixture import Mixture
from gmmnet.report.absence import Absences
from gmmnet.report.norms import rounded, spell_cell
from gmmnet.report.sample import drawn_sample

_MOST_ROWS, _FEWEST_ROWS = 4000, 200
_MOST_MULTIPLICATIONS = 2e10
_FEWEST_GROUPING_ROWS = 50  # in fewer, columns would seem to repeat one another by chance
_CUTS = np.arange(1, 10) / 10
_FEWEST_BAND_ROWS = 10
_LEAST_PULL = 0.04  # of the labels' spread, for a column's direction to be worth naming


@dataclass(frozen=True)
class Leaning:
    """The band of a column's values that moves a class's mean probability most."""

    column: str
    band: str  # such as "above 250", or "= yes"
    label: int  # a class index
    probability: float  # that class's mean, in the band
    elsewhere: float


@dataclass(frozen=True)
class RankedGroup:
    names: tuple[str, ...]  # of columns that repeat one another
    size: float  # the mean of `alone` and `last` or, for a density, the share of outliers that it leads
    alone: float = 0  # how far it moves a row's probabilities, if it is the only one known
    last: float = 0  # the same, if it is the last to be known
    leaning: Leaning | None = None


@dataclass(frozen=True)
class ColumnRanking:
    groups: list[RankedGroup]  # the largest size first
    rows: int  # that it was measured on


def by_points(mixture: Mixture, rows: np.ndarray) -> ColumnRanking:
    """`rows` are encoded, and in random order.

    Measured alone, a column that acts only with others would get nothing. Measured last, so would one that
    others can stand in for. The mean of the two is fair to both, as a Shapley value is. Each is a
    root mean square, so that a column that decides a few rows beats one that only jiggles them all.
    """
    columns, rows = mixture.header.columns, np.asarray(mixture.finite_rows(rows[: _affordable(mixture)]))
    is_enough = len(rows) >= _FEWEST_GROUPING_ROWS
    groups = explaining.repeating_groups(columns, rows if is_enough else drawn_sample(mixture).rows)
    parts, last = [], np.zeros(len(groups))
    for known, without in Absences(mixture, groups).log_probabilities(rows):
        parts.append(np.exp(known))
        last += ((np.exp(without) - parts[-1][:, None]) ** 2).sum(axis=(0, 2)) / (2 * len(rows))
    probabilities, ranked = np.concatenate(parts), []
    least = _LEAST_PULL * math.sqrt(max(1 - (probabilities.mean(axis=0) ** 2).sum(), 0) / 2)
    for group, moved in zip(groups, np.sqrt(last).tolist(), strict=True):
        alones = [_alone(_bins(columns, at, rows[:, at]), probabilities) for at in group]
        alone, lead = max(alones), group[int(np.argmax(np.round(alones, 3)))]
        leaning = _leaning(columns, lead, rows[:, lead], probabilities) if alone > least else None
        names = tuple(map(columns.shown_name, group))
        ranked.append(RankedGroup(names, (alone + moved) / 2, alone, moved, leaning))
    return ColumnRanking(sorted(ranked, key=lambda group: -group.size), len(rows))


def by_surprise(mixture: Mixture, rows: np.ndarray) -> ColumnRanking | None:
    """Each outlier among the rows counts for the column of its most surprising cell. None without any."""
    if mixture.outlier_threshold is None or not (flagged := mixture.outlier(rows)).any():
        return None
    outliers, fit = np.asarray(rows[flagged][: _affordable(mixture)], np.float64), mixture.likelihood_fit
    _, surprise = explaining.expectations(fit.components, fit.header.columns, outliers)
    shares = np.bincount(surprise.argmax(axis=1), minlength=outliers.shape[1]) / len(outliers)
    ranked = [
        RankedGroup((fit.header.columns.shown_name(at),), share) for at, share in enumerate(shares) if share
    ]
    return ColumnRanking(sorted(ranked, key=lambda group: -group.size), len(outliers))


def _affordable(mixture: Mixture) -> int:
    a_row = len(mixture.weights) * (
        math.prod(mixture.family.shape(1, mixture.means.shape[1])) + 20 * mixture.header.columns.width
    )
    return int(np.clip(_MOST_MULTIPLICATIONS / a_row, _FEWEST_ROWS, _MOST_ROWS))


def _edges(cells: np.ndarray) -> np.ndarray:
    filled = cells[~np.isnan(cells)]
    return np.unique(np.quantile(filled, _CUTS, method="lower")) if len(filled) else filled


def _bins(columns: Columns, position: int, cells: np.ndarray) -> np.ndarray:
    """(rows,) numbered from 0: a level, a tenth of the numbers, or being blank."""
    if position not in columns.levels:
        cells = np.where(np.isnan(cells), -1, np.searchsorted(_edges(cells), cells))
    return np.unique(cells, return_inverse=True)[1]


def _alone(bins: np.ndarray, probabilities: np.ndarray) -> float:
    """How far the mean probabilities of a row's bin are from those of all rows, less what chance explains."""
    sizes, offsets = np.bincount(bins), probabilities - probabilities.mean(axis=0)
    sums = np.add.reduceat(offsets[np.argsort(bins)], sizes.cumsum() - sizes)
    between = (sums**2 / sizes[:, None]).sum()
    if not between or len(sizes) == len(bins):
        return 0.0
    by_chance = ((offsets**2).sum() - between) * (len(sizes) - 1) / (len(bins) - len(sizes))
    return math.sqrt(np.clip(between - by_chance, 0, between) / (2 * len(bins)))


def _leaning(columns: Columns, position: int, cells: np.ndarray, probabilities: np.ndarray) -> Leaning | None:
    best, leaning, overall = 0.0, None, probabilities.mean(axis=0)
    for band, members in _bands(columns, position, cells):
        if not _FEWEST_BAND_ROWS <= (size := members.sum()) <= len(cells) / 2:
            continue
        inside = probabilities[members].mean(axis=0)
        outside = (overall * len(cells) - inside * size) / (len(cells) - size)
        # Of two classes, the rarer is the one that people ask about, whichever way it moves.
        favours = int(overall.argmin() if len(overall) == 2 else (inside - outside).argmax())
        shift = abs(inside[favours] - outside[favours])
        if (explained := size * (len(cells) - size) * shift**2) > best:
            name = columns.shown_name(position)
            best, leaning = explained, Leaning(name, band, favours, inside[favours], outside[favours])
    return leaning


def _bands(columns: Columns, position: int, cells: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each in words, with the rows that are in it. Edges are rounded first, so that the words are exact."""
    if position in columns.levels:
        for code in np.unique(cells[~np.isnan(cells)]).tolist():
            yield f"= {spell_cell(columns, position, code)}", cells == code
        return
    yield "blank", np.isnan(cells)
    edges = _edges(cells)
    for edge in dict.fromkeys(rounded(edge, np.ptp(edges) / 2) for edge in edges.tolist()):
        yield f"above {edge}", cells > float(edge)
        yield f"up to {edge}", cells <= float(edge)
