"""Sums and maxima over runs of columns, for runtimes that have no such operator.

`bounds` is as in `SegmentSum`. Equal runs need only a reshape. Unequal ones are padded to one length.
"""

from collections.abc import Callable

import numpy as np

from gmmnet.exporters.graph import Value, constant

_MOST_PADDING = 4  # past this many times the input, long runs are reduced in pieces instead


def segment_sum(values: Value, bounds: np.ndarray) -> Value:
    return _reduce(values, bounds, Value.row_sum, repeats_matter=True)


def segment_log_sum_exp(logs: Value, bounds: np.ndarray) -> Value:
    """The maximum is subtracted here: runtimes' own log-sum-exp overflows, or mishandles minus infinity."""
    sizes = np.diff(bounds)
    if sizes.max() == 1:
        return logs
    lowest = float(np.finfo(logs.dtype).min)
    if sizes.min() == sizes.max():
        runs = logs.reshape(int(sizes[0]))
        tops = runs.row_max().combine("maximum", lowest)
        return (tops + (runs - tops).map("exp").row_sum().map("log")).reshape(len(sizes))
    tops = _reduce(logs, bounds, Value.row_max, repeats_matter=False).combine("maximum", lowest)
    shares = (logs - tops.take(np.repeat(np.arange(len(sizes)), sizes))).map("exp")
    return tops + segment_sum(shares, bounds).map("log")


def _reduce(
    values: Value, bounds: np.ndarray, by_row: Callable[[Value], Value], repeats_matter: bool
) -> Value:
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
    padded = values.take(np.minimum(positions, last).ravel())  # a short piece repeats its last column
    if repeats_matter:
        padded = padded * constant((positions <= last).ravel(), values.dtype)
    partial = by_row(padded.reshape(length)).reshape(len(owner))
    return _reduce(partial, piece_bounds, by_row, repeats_matter)
