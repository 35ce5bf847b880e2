"""What each cell should be given the others, and how surprising it is.

The other cells give each component a share. Within a component, a cell's likelihood is some fraction of the
likeliest value's. The surprise is √(−2 log f), where f is the mean of those fractions by share. So under one
Gaussian it is the distance in standard deviations, and a value in a gap between two is surprising too.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from gmmnet.base.threads import in_order
from gmmnet.columns import Columns, Levels
from gmmnet.columns.blanking import Blanking
from gmmnet.columns.levels import OTHER
from gmmnet.components import Components
from gmmnet.explaining.conditionals import (
    CellConditioner,
    Conditionals,
    log_total,
    mark_changes,
    relative_weights,
    tamed,
)

_LEAST_SHARE = 1e-18  # a component with less adds nothing to a mean, and warping its mean is dear


def expectations(
    components: Components, columns: Columns, rows: np.ndarray, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The expected values, encoded, and the surprises, of encoded rows. Both are (rows, columns)."""
    conditioner, (cells, common_deviations) = CellConditioner(components), tamed(components, columns, rows)
    chunks, expected, surprise = list(conditioner.chunks(cells)), np.empty(rows.shape), np.empty(rows.shape)
    results = in_order(partial(_of_chunk, conditioner, components, columns, cells), chunks, n_jobs)
    for chunk, (values, log_fractions) in zip(chunks, results, strict=True):
        expected[chunk], surprise[chunk] = values.T, np.sqrt(np.maximum(-2 * log_fractions, 0)).T
    surprise[:, components.common_columns] = common_deviations
    surprise = columns.in_table_order(surprise)
    surprise[np.isnan(rows := columns.blanking.without_codes(rows))] = 0
    if len(odd := np.flatnonzero((wild := columns.blanking.wild_cells(rows)).any(axis=1))):
        # A wild cell says nothing of the others, but its own surprise is of the value that it has.
        own = expectations(components, replace(columns, blanking=Blanking()), rows[odd], n_jobs)[1]
        surprise[odd] = np.where(wild[odd], own, surprise[odd])
    return columns.in_table_order(expected), surprise


def filling(
    components: Components, columns: Columns, rows: np.ndarray, blank: np.ndarray, n_jobs: int | None = None
) -> np.ndarray:
    """Encoded rows in float64, with their expected values in the cells that `blank` marks."""
    filled = np.array(rows, np.float64)
    incomplete = np.flatnonzero(blank.any(axis=1))
    expected, _ = expectations(components, columns, filled[incomplete], n_jobs)
    filled[incomplete] = np.where(blank[incomplete], expected, filled[incomplete])
    return filled


def _of_chunk(
    conditioner: CellConditioner,
    components: Components,
    columns: Columns,
    rows: np.ndarray,
    chunk: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """(columns, r) twice, in a model row's order: the expected values, and the log of the fraction f."""
    found, numbers = conditioner.of(rows[chunk]), len(columns.numeric)
    values, log_fractions = np.empty((2, columns.width, len(chunk)))
    if tables := components.tables:
        logs, positions = conditioner.level_logs, tables.positions(rows[chunk])
        for place, change in mark_changes(logs, positions, columns, is_blank=False):
            found.scores_without[:, place] += change
        for place, levels in enumerate(columns.levels.values()):
            own, at = logs[:, slice(*tables.bounds[place : place + 2])], numbers + place
            others = found.scores - logs[:, positions[:, place]]
            values[at], log_fractions[at] = _of_levels(levels, own, others, rows[chunk, at].astype(np.intp))
    values[:numbers], log_fractions[:numbers] = _of_numbers(found, columns)
    return values, log_fractions


def _of_numbers(found: Conditionals, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """It overwrites the conditionals."""
    weights, tops = relative_weights(found.scores_without)
    totals, means = weights.sum(axis=0), found.means
    for place, warp in enumerate(columns.warps):
        counts = weights[:, place] > _LEAST_SHARE
        deviations = np.broadcast_to(found.deviations[:, place], counts.shape)[counts]
        unwarped = np.zeros(counts.shape)
        unwarped[counts] = warp.inverse.mean_of_gaussian(means[:, place][counts], deviations)
        means[:, place] = unwarped
    # A component's share times its fraction is its whole score over its peak density in that cell.
    widths = np.broadcast_to(found.deviations, (len(means), *found.deviations.shape[1:])) * np.sqrt(2 * np.pi)
    if widths.shape[2] == 1:
        with_cell = widths[:, :, 0].T @ np.exp(found.scores)
    else:
        with_cell = np.einsum("knr,kr->nr", widths, np.exp(found.scores))
    return np.einsum("knr,knr->nr", weights, means) / totals, np.log(with_cell / totals) - tops - found.lifts


def _of_levels(
    levels: Levels, logs: np.ndarray, others: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From one column's (k, levels) log-probabilities, and the (k, r) scores of the rows' other cells."""
    is_filled = np.arange(levels.size) != levels.blank_code
    if not len(candidates := np.flatnonzero(is_filled[: len(levels.values)])):
        return np.zeros(len(codes)), np.zeros(len(codes))
    # As for a number, it is given that the cell is not blank.
    presence = np.logaddexp.reduce(logs[:, is_filled], axis=1, keepdims=True)
    scores = others + presence
    scores -= log_total(scores.copy())
    likeliest = candidates[(np.exp(logs[:, candidates] - presence).T @ np.exp(scores)).argmax(axis=0)]
    own = levels.with_other(logs)[:, np.where(codes == levels.other_entry, 0, codes + 1)]
    log_fractions = log_total(scores + own - logs[:, is_filled].max(axis=1, keepdims=True))
    return likeliest, np.where((codes == levels.blank_code) & (codes != OTHER), 0, log_fractions)
