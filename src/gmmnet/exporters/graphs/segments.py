"""Sums over runs of columns, for runtimes that have no such operator.

`bounds` is as in `SegmentSum`. Equal runs need only a reshape. Unequal ones are padded to one length.
"""

from collections.abc import Callable

import numpy as np

from gmmnet.exporters.graphs.graph import Value, constant

_MOST_PADDING = 4  # past this many times the input, long runs are reduced in pieces instead
# Entries of the 0/1 matrices that stand in for a gather and for a broadcast, which are far slower.
# Multiplying by 0 and 1 and adding 0 rounds nothing.
_LARGEST_SELECTION, _LARGEST_MEMBERSHIP = 4800, 1024
_LONG_RUN = 32  # from here on, a runtime's cost for each run is small beside the work on it


def segment_sum(values: Value, bounds: np.ndarray) -> Value:
    return _reduce(values, bounds, Value.row_sum, neutral=0)


def segment_log_sum_exp(logs: Value, bounds: np.ndarray) -> Value:
    """Minus infinity stands for zero. A NaN may spread along its row, or vanish, so test for one first.

    Runtimes' own operator overflows, or mishandles minus infinity, so the maximum is subtracted here.
    """
    sizes, lowest = np.diff(bounds), float(np.finfo(logs.dtype).min)
    if sizes.max() == 1:
        return logs
    finite = logs.combine("maximum", lowest)  # padding multiplies by 0, and −∞ · 0 is NaN
    if len(sizes) == 1 or sizes.max() >= _LONG_RUN or len(sizes) * bounds[-1] > _LARGEST_MEMBERSHIP:
        sums = _reduce(finite, bounds, _row_log_sum_exp, lowest)
    else:
        members = np.repeat(np.eye(len(sizes)), sizes, axis=1)  # (runs, columns)
        tops = _reduce(finite, bounds, Value.row_max, lowest)
        ratios = (finite - tops.linear(constant(members.T, logs.dtype))).map("exp")
        sums = tops + ratios.linear(constant(members, logs.dtype)).map("log")
    return sums.where(sums > lowest, -np.inf)


def _row_log_sum_exp(logs: Value) -> Value:
    top = logs.row_max()
    return top + (logs - top).map("exp").row_sum().map("log")


def _reduce(values: Value, bounds: np.ndarray, by_row: Callable[[Value], Value], neutral: float) -> Value:
    sizes = np.diff(bounds)
    longest = int(sizes.max())
    if longest == 1:
        return values
    if sizes.min() == longest:
        return by_row(values.reshape(longest)).reshape(len(sizes))
    fits = longest * len(sizes) <= _MOST_PADDING * bounds[-1]
    length = longest if fits else max(2, int(sizes.mean()))
    pieces = -(-sizes // length)
    piece_bounds = np.append(0, pieces.cumsum())
    owner = np.repeat(np.arange(len(sizes)), pieces)
    starts = bounds[owner] + (np.arange(len(owner)) - piece_bounds[owner]) * length
    positions, last = starts[:, None] + np.arange(length), bounds[owner + 1, None] - 1
    padded = _select(values, np.minimum(positions, last).ravel(), (positions <= last).ravel(), neutral)
    return _reduce(by_row(padded.reshape(length)).reshape(len(owner)), piece_bounds, by_row, neutral)


def _select(values: Value, columns: np.ndarray, wanted: np.ndarray, otherwise: float) -> Value:
    """The given columns where they are wanted."""
    dtype, filling = values.dtype, constant(np.where(wanted, 0, otherwise), values.dtype)
    if len(columns) * values.shape[1] <= _LARGEST_SELECTION:
        selection = (columns[:, None] == np.arange(values.shape[1])) & wanted[:, None]
        return values.linear(constant(selection, dtype), filling)
    masked = values.take(columns) * constant(wanted, dtype)
    return masked + filling if otherwise else masked
