"""Components in the form and the precision that the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from gmmnet.components import Components
from gmmnet.kernels.whitening import stream_order

FULL, DIAGONAL, TIED = range(3)

# How many deviations a mean may lie from its anchor, in any column. Rounding errors grow in proportion.
_REACH = {np.dtype(np.float32): 16.0, np.dtype(np.float64): 256.0}
# Inside these bounds, products of two deviations and their sums are far from the ends of float32's range.
_FLOAT32_SCALE, _FLOAT32_MEAN = 1e12, 1e30


class Packed(NamedTuple):
    """k components in n columns. Component j whitens a row as `whiteners[j] @ (x - anchor) + offsets[j]`.

    Its anchor is a point near its mean that the precision holds exactly, and its offset makes up the
    difference. That keeps float32 accurate far from the origin. Components near the middle of the mixture
    share that as their anchor, so a row is centred (and under a tied matrix, whitened) once for all of them.
    """

    family: int
    width: int  # n
    log_peaks: np.ndarray  # (k,)
    means: np.ndarray  # (k + 1, n) the last is the middle
    anchors: np.ndarray  # (k,) which of `means` is each one's anchor
    offsets: np.ndarray  # (k, n)
    whiteners: np.ndarray  # (k or 1, n (n + 1) / 2) in stream order, or diagonal (k, n)
    class_bounds: np.ndarray  # (c + 1,)


def working_precision(components: Components, dtype: Any) -> np.dtype:
    """Float32 for float32 rows, unless the model's own numbers are out of its range."""
    if dtype == np.float32:
        scales = _scales(components)
        in_range = (scales < _FLOAT32_SCALE) & (scales > 1 / _FLOAT32_SCALE)
        if in_range.all() and (np.abs(components.means) < _FLOAT32_MEAN).all():
            return np.dtype(np.float32)
    return np.dtype(np.float64)


def family_of(components: Components) -> int:
    return DIAGONAL if components.is_diagonal else TIED if components.is_tied else FULL


def pack(components: Components, precision: np.dtype) -> Packed:
    means, whiteners, count = components.means, components.whiteners, len(components.means)
    middle = means.mean(axis=0)
    is_near = (np.abs(means - middle) * _scales(components)).max(axis=1, initial=0) <= _REACH[precision]
    anchors = np.where(is_near, count, np.arange(count))
    points = np.concatenate([means, middle[None]], dtype=precision)
    gaps = points[anchors] - means
    offsets = whiteners * gaps if components.is_diagonal else np.einsum("...ij,...j->...i", whiteners, gaps)
    return Packed(
        family_of(components),
        means.shape[1],
        plain(components.log_peaks, precision),
        plain(points, precision),
        plain(anchors, np.int64),
        plain(offsets, precision),
        plain(whiteners if components.is_diagonal else stream_order(whiteners), precision),
        plain(components.class_bounds, np.int64),
    )


def plain(array: np.ndarray, dtype: Any) -> np.ndarray:
    """The array, copied if need be, as the one kind that kernels are built for: C-ordered and writable."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.behaved else array.copy()


def _scales(components: Components) -> np.ndarray:
    """(k or 1, n): one over each column's deviation, given the columns before it."""
    whiteners = components.whiteners
    return whiteners if components.is_diagonal else whiteners.diagonal(axis1=1, axis2=2)
