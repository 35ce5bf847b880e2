"""One E-step over any number of rows."""

from typing import Any

import numpy as np

from gmmnet.base.spaces import HOST, precision_of, space_of
from gmmnet.base.threads import check_jobs
from gmmnet.columns import Columns
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.scoring import choice
from gmmnet.scoring.backend import Backend, Moments, WeightedRows
from gmmnet.scoring.plain import PlainBackend
from gmmnet.scoring.scorer import working_precision
from gmmnet.scoring.sketches import sketched_moments


@choice.falls_back
def expectation(
    components: Components,
    rows: Any,
    classes: Any = None,
    weights: Any = None,
    n_jobs: int | None = None,
    compiled: bool = True,
) -> Moments:
    """Shares (r, n) rows among the components and sums them. The result does not depend on `n_jobs`.

    `classes` (r,) holds each row's class index, or -1 for a row that every component may share, as all
    are by default. Float32 rows may be multiplied in float32, but are added up in float64. A row so distant
    that its density overflows goes to no component. A tensor is summed on its device, except in low rank.
    """
    check_jobs(n_jobs)
    table, space = _checked_table(components, rows, classes, weights), space_of(rows)
    precision = working_precision(components, precision_of(rows))
    if components.family is LOW_RANK:
        Columns(rows.shape[1]).refuse_infinity(rows)
        return sketched_moments(components, table)
    if compiled and space is HOST and (module := choice.simd("backend")):
        backend: Backend = module.SimdBackend(components, precision)  # which finds infinity as it reads
    else:
        Columns(rows.shape[1]).refuse_infinity(rows)
        backend = PlainBackend(components, precision, space)
    return backend.moments(table, n_jobs)


def _checked_table(components: Components, rows: Any, classes: Any, weights: Any) -> WeightedRows:
    """The kernels check no index, so a caller's mistake must stop here."""
    width, last = components.row_width, components.class_count - 1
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
