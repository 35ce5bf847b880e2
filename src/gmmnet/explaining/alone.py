"""What each cell would say of the class, were it the only one known."""

import numpy as np

from gmmnet.base import logspace
from gmmnet.columns import Columns
from gmmnet.components import Components
from gmmnet.explaining.conditionals import tamed

_VALUES_AT_ONCE = 2**20


def moves_alone(components: Components, columns: Columns, rows: np.ndarray) -> np.ndarray:
    """(rows, columns, classes): the probabilities given one cell of an encoded row, less the priors."""
    cells, numbers = tamed(components, columns, rows)[0], len(columns.numeric)
    variances, log_weights = components.family.diagonals(components.covariances).T, components.log_weights
    moves = np.empty((len(rows), columns.width, components.class_count))
    step = max(1, _VALUES_AT_ONCE // (columns.width * len(log_weights)))
    for start in range(0, len(rows), step):
        part = cells[start : start + step]
        squares = (part[:, :numbers, None] - components.means.T) ** 2 / variances
        logs = np.where(np.isnan(squares), 0, -(squares + np.log(variances)) / 2)  # (r, numbers, k)
        if tables := components.tables:
            of_levels, of_marks = np.split(tables.padded.T[tables.positions(part)], [len(columns.levels)], 1)
            logs[:, [*map(columns.numeric.index, columns.marked)]] += of_marks
            logs = np.concatenate([logs, of_levels], axis=1)
        scores = (logs + log_weights).reshape(-1, len(log_weights))
        shares = logspace.softmax(logspace.segment_log_sum_exp(scores, components.class_bounds))
        moves[start : start + step] = shares.reshape(len(part), columns.width, -1)
    return columns.in_table_order(moves - logspace.softmax(components.class_log_weights[None]))
