"""One E-step over any number of rows."""

from typing import Any

import numpy as np

from gmmnet.components import Components
from gmmnet.kernels import tensors
from gmmnet.kernels.missing import Marginals
from gmmnet.kernels.moments import Moments
from gmmnet.kernels.pieces import WeightedRows
from gmmnet.kernels.sharing import sum_complete_rows
from gmmnet.kernels.threads import check_jobs
from gmmnet.rows import refuse_infinity

_INCOMPLETE_CELLS = 2**21  # that are copied and grouped by pattern at a time


def expectation(
    components: Components, rows: Any, classes: Any = None, weights: Any = None, n_jobs: int | None = None
) -> Moments:
    """Shares (r, n) rows among the components and sums them. The result does not depend on `n_jobs`.

    `classes` (r,) holds each row's class index, or -1 for a row that every component may share, as all
    are by default. Rows that are sorted by class are not copied. Float32 rows are multiplied in float32 and
    added up in float64. A row so distant that its density overflows goes to no component.
    """
    if tensors.is_tensor(rows):
        return tensors.expectation(components, rows, classes, weights)
    check_jobs(n_jobs)
    table = _checked_table(components, rows, classes, weights)
    total, incomplete = sum_complete_rows(components, table, n_jobs)
    marginals, size = Marginals(components), _INCOMPLETE_CELLS // max(rows.shape[1], 1)
    for start in range(0, len(incomplete), size):
        batch = table.take(incomplete[start : start + size])
        if np.isinf(batch.rows).any():
            refuse_infinity(rows, None)
        total += marginals.moments(batch, n_jobs)
    return total


def _checked_table(components: Components, rows: np.ndarray, classes: Any, weights: Any) -> WeightedRows:
    """The kernels check no index, so a caller's mistake must stop here."""
    width, last = components.means.shape[1], len(components.class_bounds) - 2
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"Expected rows of {width} columns, not shape {rows.shape}.")
    table = WeightedRows(
        rows,
        np.broadcast_to(-1, len(rows)) if classes is None else np.asarray(classes),
        np.broadcast_to(1.0, len(rows)) if weights is None else np.asarray(weights),
    )
    if table.classes.shape != (len(rows),) or table.weights.shape != (len(rows),):
        raise ValueError(f"Expected one class and one weight for each of {len(rows)} rows.")
    if classes is not None and len(rows):
        indices = table.classes
        if indices.dtype.kind not in "iu" or indices.min() < -1 or indices.max() > last:
            raise ValueError(f"Expected class indices from -1 to {last}.")
    return table
