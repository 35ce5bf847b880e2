"""The columns, ranked by how much they matter to a mixture's labels or, for a density, to its flags."""

import math
from dataclasses import dataclass

import numpy as np

from gmmnet import explaining
from gmmnet.mixture import Mixture

LARGEST_SUPPORT = (
    20  # log-odds, past which a label is certain; one absurd cell must not rank its column first
)
_MOST_ROWS, _FEWEST_ROWS = 4000, 200
_MOST_MULTIPLICATIONS = 2e10


@dataclass(frozen=True)
class RankedColumn:
    name: str
    size: float  # the mean size of its support or, for a density, the share of outliers that it leads
    share: float  # of the rows, those whose runner-up would overtake their label without it


@dataclass(frozen=True)
class ColumnRanking:
    columns: list[RankedColumn]  # the largest size first
    rows: int  # that it was measured on


def by_support(mixture: Mixture, rows: np.ndarray) -> ColumnRanking:
    """`rows` are encoded, and in random order. A column gets no credit for what a blank in it would mean."""
    rows = mixture.finite_rows(rows[: _affordable(mixture)])
    log_joint = mixture.relative_log_joint(rows)
    pairs = explaining.rivals(log_joint)
    support = explaining.support(
        mixture.components, mixture.header.columns, np.asarray(rows), pairs, as_unknown=True
    )
    with np.errstate(invalid="ignore"):  # a row that no class can score has no log-odds
        log_odds = -np.diff(np.take_along_axis(log_joint, pairs, axis=1))
    sizes = np.minimum(np.abs(support), LARGEST_SUPPORT).mean(axis=0)
    return _ranked(mixture, sizes, (support > log_odds).mean(axis=0), len(rows))


def by_surprise(mixture: Mixture, rows: np.ndarray) -> ColumnRanking | None:
    """Each outlier among the rows counts for the column of its most surprising cell. None without any."""
    if mixture.outlier_threshold is None or not (flagged := mixture.outlier(rows)).any():
        return None
    outliers, fit = np.asarray(rows[flagged][: _affordable(mixture)], np.float64), mixture.likelihood_fit
    _, surprise = explaining.expectations(fit.components, fit.header.columns, outliers)
    shares = np.bincount(surprise.argmax(axis=1), minlength=outliers.shape[1]) / len(outliers)
    ranking = _ranked(mixture, shares, shares, len(outliers))
    return ColumnRanking([column for column in ranking.columns if column.size], ranking.rows)


def _affordable(mixture: Mixture) -> int:
    a_row = len(mixture.weights) * (
        math.prod(mixture.family.shape(1, mixture.means.shape[1])) + 20 * mixture.header.columns.width
    )
    return int(np.clip(_MOST_MULTIPLICATIONS / a_row, _FEWEST_ROWS, _MOST_ROWS))


def _ranked(mixture: Mixture, sizes: np.ndarray, shares: np.ndarray, rows: int) -> ColumnRanking:
    columns = [
        RankedColumn(mixture.header.columns.shown_name(at), float(sizes[at]), float(shares[at]))
        for at in np.argsort(-sizes, kind="stable").tolist()
    ]
    return ColumnRanking(columns, rows)
