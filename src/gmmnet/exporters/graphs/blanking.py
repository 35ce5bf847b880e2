"""The steps of `Blanking`, as tensor operations. They use only "less", which no runtime finds true of NaN."""

import operator
from functools import reduce

import numpy as np

from gmmnet.columns.blanking import Blanking
from gmmnet.exporters.graphs.graph import Value, constant
from gmmnet.network import Network


def kept_cells(network: Network, rows: Value) -> Value | None:
    """(rows, columns): false for missing codes and wild cells, and perhaps for NaN. None if none can be."""
    blanking = network.header.blanking
    tests = [_outside(span, rows) > 0.5 for span in blanking.spans]
    if blanking.fences and network.blanks:  # infinity must not pass for a blank
        is_infinite = constant(np.finfo(rows.dtype).max, rows.dtype) < rows.map("abs")
        tests.append(_outside(blanking.limits, rows) - is_infinite.cast(rows.dtype) < 0.5)
    elif blanking.fences:
        low, high = (constant(ends, rows.dtype).detail for ends in blanking.limits)
        tests += [constant(np.nextafter(low, -np.inf)) < rows, rows < constant(np.nextafter(high, np.inf))]
    return reduce(operator.and_, tests) if tests else None


def are_tame(blanking: Blanking, rows: Value) -> Value:
    """(rows, 1): whether no cell is wild."""
    outside = _outside(blanking.limits, rows)
    for span in blanking.spans:
        outside *= _outside(span, rows)
    return outside.row_sum() < 0.5


def _outside(ends: np.ndarray, rows: Value) -> Value:
    """Positive for a cell below the first of (2, columns) ends or above the second, and otherwise 0."""
    least, greatest = (constant(each, rows.dtype) for each in ends)
    return (rows < least).cast(rows.dtype) + (greatest < rows).cast(rows.dtype)
