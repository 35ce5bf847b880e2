"""Sums over runs of columns, for runtimes that have no such operator.

`bounds` is as in `SegmentSum`. Equal runs need only a reshape. Unequal ones are padded to one length.
"""

from collections.abc import Callable

import numpy as np

from gmmnet.exporters.graph import Value, constant

_MOST_PADDING = 4  # past this many times the input, long runs are reduced in pieces instead
_LARGEST_SELECTION = 7000  # entries of a 0/1 matrix that stands in for a gather, which is far slower


def segment_sum(values: Value, bounds: np.ndarray) -> Value:
    return _reduce(values, bounds, Value.row_sum, neutral=0)


def segment_log_sum_exp(logs: Value, bounds: np.ndarray) -> Value:
    """A term that has overflowed may make its row NaN."""
    return _reduce(logs, bounds, _row_log_sum_exp, neutral=float(np.finfo(logs.dtype).min))


def _row_log_sum_exp(logs: Value) -> Value:
    """Runtimes' own operator overflows, or mishandles minus infinity, so the maximum is subtracted here."""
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
    """The given columns where they are wanted. Multiplying by 0 and 1 and adding 0 rounds nothing."""
    dtype, filling = values.dtype, constant(np.where(wanted, 0, otherwise), values.dtype)
    if len(columns) * values.shape[1] <= _LARGEST_SELECTION:
        selection = (columns[:, None] == np.arange(values.shape[1])) & wanted[:, None]
        return values.linear(constant(selection, dtype), filling)
    masked = values.take(columns) * constant(wanted, dtype)
    return masked + filling if otherwise else masked
