"""Every cell of a row left out in turn, under every component, for about the price of scoring it twice.

With precision matrix P and offset d, cell j given the others has variance 1 / Pⱼⱼ and lies (P d)ⱼ / Pⱼⱼ from
its mean. The row's score without the cell is its score less that one Gaussian's log-density.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmnet.base.spaces import CPU_CHUNK_VALUES
from gmmnet.columns import Columns
from gmmnet.components import Components

_HALF_LOG_2_PI = math.log(2 * math.pi) / 2
_FARTHEST = 1e100  # deviations; a cell further out is held here, where sums of squares are finite
_SWAMPING = 1e6  # a term this many times the rest of a sum cannot be subtracted from it accurately
_MOST_INFLATION = 1e6  # of a variance over its conditional one; rounding in dᵀ P d grows in proportion
_FEWEST_ROWS = 64  # in a chunk, as they run along the innermost loops
_MOST_CHUNK_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Conditionals:
    """For k components and r rows of n numbers, in warped units. An axis of length 1 holds for all.

    Scores are logs of weight times likelihood, less the row's best, so that a huge one rounds nothing away.
    """

    scores: np.ndarray  # (k, r)
    scores_without: np.ndarray  # (k, n, r) with each number summed out, less `lifts`
    lifts: np.ndarray  # (n, r) 0, except where leaving a number out raises all scores hugely
    means: np.ndarray  # (k, n, r) of each number, given the row's other numbers
    deviations: np.ndarray  # (k or 1, n, r or 1) likewise
    distances: np.ndarray  # (k, r) squared, of the whole row
    best: np.ndarray  # (r,) what was taken from the scores


class CellConditioner:
    """For all of a mixture's components, or a run of them. Threads may share it."""

    def __init__(self, components: Components, own: slice = slice(None)) -> None:
        family = components.family
        self._family, self._tables, self._own = family, components.tables, own
        self._log_peaks, self._means = components.log_peaks[own, None], components.means[own, :, None]
        self._whiteners = family.take(components.whiteners, own)
        self._roots, self._precisions = family.roots(self._whiteners), family.gram(self._whiteners)
        self._deviations = 1 / np.sqrt(family.diagonals(self._precisions))[:, :, None]
        variances = family.diagonals(family.covariances(self._whiteners))[:, :, None]
        self._is_well_conditioned = bool((variances < _MOST_INFLATION * self._deviations**2).all())

    def chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Indices of model rows, so few that their temporaries fit in the cache or at least in memory.

        Rows with as many blanks go together, since a chunk takes as many steps as its worst row needs.
        """
        blanks = np.isnan(rows).sum(axis=1)
        waiting = np.argsort(-blanks, kind="stable")
        while len(waiting):
            depth = 0 if self._family.is_diagonal else int(blanks[waiting[0]])
            values = len(self._means) * rows.shape[1] * (1 + depth // 4)
            size = max(CPU_CHUNK_VALUES // 2 // values, min(_FEWEST_ROWS, _MOST_CHUNK_VALUES // values), 1)
            yield waiting[:size]
            waiting = waiting[size:]

    def of(self, rows: np.ndarray) -> Conditionals:
        """From model rows."""
        cells = np.ascontiguousarray(rows[:, : self._means.shape[1]].T)
        peaks = np.broadcast_to(self._log_peaks, (len(self._means), len(rows)))
        if self._tables:
            peaks = peaks + self.level_logs[:, self._tables.positions(rows).T].sum(axis=1)
        found = self._by_subtraction(cells, peaks)
        # A mistyped cell is the one that most needs explaining, so it is made blank and the row done again.
        far = np.flatnonzero(found.distances.max(axis=0) > _SWAMPING)
        totals, deviations = (
            found.distances[:, None, far],
            np.broadcast_to(found.deviations, found.means.shape),
        )
        parts = (cells[:, far] - found.means[:, :, far]) / deviations[:, :, far]
        swamps = (totals > _SWAMPING * (1 + totals - parts**2)).any(axis=0)
        for column in np.flatnonzero(swamps.any(axis=1)):
            chosen = far[swamps[column]]
            others = cells[:, chosen]
            others[column] = np.nan
            again = self._by_subtraction(others, peaks[:, chosen])
            found.scores_without[:, column, chosen] = again.scores
            found.lifts[column, chosen] = again.best - found.best[chosen]
            found.means[:, column, chosen] = again.means[:, column]
        return found

    @cached_property
    def level_logs(self) -> np.ndarray:
        """(k, L + 1) as `LevelTables.padded`."""
        assert self._tables
        return self._tables.padded[self._own]

    def _by_subtraction(self, cells: np.ndarray, peaks: np.ndarray) -> Conditionals:
        """From (n, r) numbers. Large arrays are reused, as making one costs as much as filling it."""
        family, whiteners, deviations = self._family, self._whiteners, self._deviations
        offsets, blank = cells - self._means, np.isnan(cells)
        has_blanks = blank.any()
        if self._is_well_conditioned and not has_blanks:
            pulls = family.multiply(self._precisions, offsets)
            distances = np.einsum("knr,knr->kr", offsets, pulls)
        else:
            whitened = family.multiply(whiteners, np.where(blank, 0, offsets))
            if has_blanks:
                log_volumes, directions = family.marginalise(np, whiteners, whitened, blank)
                peaks = peaks - log_volumes + _HALF_LOG_2_PI * blank.sum(axis=0)
                deviations = np.sqrt(family.cell_variances(whiteners, self._roots, directions, blank))
            pulls = family.multiply(family.transposed(whiteners), whitened) * ~blank
            distances = np.einsum("knr,knr->kr", whitened, whitened)
        scores, log_widths = peaks - distances / 2, np.log(deviations) + _HALF_LOG_2_PI
        scores -= (best := scores.max(axis=0))
        misses = np.multiply(pulls, deviations**2, out=offsets)
        without = np.multiply(pulls, misses, out=pulls)
        without *= 0.5
        without += log_widths * ~blank if has_blanks else log_widths
        without += scores[:, None]
        means = np.subtract(cells, misses, out=misses)
        if has_blanks:
            means = np.where(blank, self._means + family.multiply(self._roots, whitened), means)
        return Conditionals(scores, without, np.zeros(cells.shape), means, deviations, distances, best)


def tamed(components: Components, columns: Columns, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Encoded rows as model rows in which no square overflows, and no constant column can swamp the others.

    The cells of the `common_columns` are put at their means, so their (rows, any) deviations come separately.
    """
    numbers, common, middle = components.means.shape[1], components.common_columns, components.means[0]
    scales = components.family.diagonals(components.whiteners).max(axis=0)
    rows = columns.blanking.without_wild(rows)
    rows = np.array(rows, np.float64) if columns.is_plain else columns.model_rows(rows)[0]
    np.clip(
        rows[:, :numbers], middle - _FARTHEST / scales, middle + _FARTHEST / scales, out=rows[:, :numbers]
    )
    offsets = rows[:, common] - middle[common]
    rows[:, common] = np.where(np.isnan(offsets), np.nan, middle[common])
    return rows, np.abs(offsets) * scales[common]


def mark_changes(
    logs: np.ndarray, positions: np.ndarray, columns: Columns, is_blank: bool | None
) -> Iterator[tuple[int, np.ndarray]]:
    """Each marked column's place among the numbers, and (k, r) what calling it blank or not adds to a score.

    None leaves it open. `logs` are the components' `level_logs`, and `positions` (r, m) places in them.
    """
    for place, column in enumerate(columns.marked, len(columns.levels)):
        stated = 0 if is_blank is None else logs[:, columns.level_bounds[place] + is_blank, None]
        yield columns.numeric.index(column), stated - logs[:, positions[:, place]]


def relative_weights(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log-scores as ratios to the largest along the first axis, made in place, and those largest."""
    tops = scores.max(axis=0)
    scores -= tops
    return np.exp(scores, out=scores), tops


def log_total(scores: np.ndarray) -> np.ndarray:
    """The log-sum-exp along the first axis. It overwrites the scores."""
    if len(scores) == 1:
        return scores[0]
    ratios, tops = relative_weights(scores)
    return tops + np.log(ratios.sum(axis=0))
