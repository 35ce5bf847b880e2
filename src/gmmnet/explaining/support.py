"""How far each cell decides between two classes."""

from functools import partial

import numpy as np

from gmmnet.base.threads import in_order
from gmmnet.columns import Columns
from gmmnet.components import Components
from gmmnet.explaining.conditionals import CellConditioner, log_total, mark_changes, tamed


def rivals(log_joint: np.ndarray) -> np.ndarray:
    """(rows, 2): the index of each row's label and of its runner-up. A lone class is its own runner-up."""
    scores = np.maximum(log_joint, np.finfo(log_joint.dtype).min)
    best = scores.argmax(axis=1)
    scores[np.arange(len(best)), best] = -np.inf
    return np.column_stack([best, scores.argmax(axis=1)])


def support(
    components: Components,
    columns: Columns,
    rows: np.ndarray,
    pairs: np.ndarray,
    n_jobs: int | None = None,
) -> np.ndarray:
    """(rows, columns): the fall in the log-odds of one class against another, were each cell blank.

    `rows` are encoded, and `pairs` are (rows, 2) class indices. A row costs only those classes' components.
    """
    falls = np.zeros(rows.shape)
    if components.class_count == 1:
        return falls
    model_rows, bounds = tamed(components, columns, rows)[0], components.class_bounds
    for index in np.unique(pairs):
        members = np.flatnonzero((pairs == index).any(axis=1))
        signs = np.where(pairs[members, 0] == index, 1, -1)[:, None]
        conditioner, cells = (
            CellConditioner(components, slice(*bounds[index : index + 2])),
            model_rows[members],
        )
        chunks = list(conditioner.chunks(cells))
        work = partial(class_falls, conditioner, components, columns, False, cells)
        for chunk, values in zip(chunks, in_order(work, chunks, n_jobs), strict=True):
            falls[members[chunk]] += signs[chunk] * values
    return columns.in_table_order(falls)


def class_falls(
    conditioner: CellConditioner,
    components: Components,
    columns: Columns,
    as_unknown: bool,
    rows: np.ndarray,
    chunk: np.ndarray,
) -> np.ndarray:
    """(r, columns) in a model row's order: how far one class's log-score would fall, were a cell blank.

    In some columns a blank is itself evidence. With `as_unknown`, not even that is known of the cell.
    """
    found, of_levels = conditioner.of(rows[chunk]), np.empty((0, len(chunk)))
    if tables := components.tables:
        logs, positions, count = conditioner.level_logs, tables.positions(rows[chunk]), len(columns.levels)
        codes = np.array([each.blank_entry for each in columns.levels.values()], int)
        blanks = np.where((codes < 0) | as_unknown, tables.bounds[-1], tables.bounds[:count] + codes)
        of_levels = log_total(found.scores[:, None] + logs[:, blanks, None] - logs[:, positions[:, :count].T])
        for place, change in mark_changes(logs, positions, columns, None if as_unknown else True):
            found.scores_without[:, place] += change
    if_blank = np.concatenate([log_total(found.scores_without) + found.lifts, of_levels])
    return (log_total(found.scores) - if_blank).T
