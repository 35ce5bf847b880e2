"""Components in the form and the precision that the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from gmmnet.components import Components
from gmmnet.kernels.compiling import Kernel
from gmmnet.kernels.vectors import pointer

FULL, DIAGONAL, TIED = range(3)

# How many deviations a mean may lie from its anchor, in any column. Rounding errors grow in proportion.
_REACH = {np.dtype(np.float32): 16.0, np.dtype(np.float64): 256.0}
# Inside these bounds, products of two deviations and their sums are far from the ends of float32's range.
_FLOAT32_SCALE, _FLOAT32_MEAN = 1e12, 1e30


class Packed(NamedTuple):
    """k components in n columns. Component j whitens a row as `whiteners[j] @ (x - anchor) + offsets[j]`.

    Its anchor is a point near its mean that the precision holds exactly, and its offset makes up the
    difference. That keeps float32 accurate far from the origin. Neighbouring components share an anchor,
    so a row is centred (and under a tied matrix, whitened) once for all of them.
    """

    family: int
    width: int  # n
    log_peaks: np.ndarray  # (k,)
    means: np.ndarray  # (k, n)
    anchors: np.ndarray  # (k,) the component whose entry in `means` is this one's anchor
    offsets: np.ndarray  # (k, n)
    whiteners: np.ndarray  # as in Components, flattened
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
    count, width = components.means.shape
    means = plain(components.means, precision)
    anchors = np.empty(count, np.int64)
    scales = np.array(np.broadcast_to(_scales(components), means.shape), order="C")
    _choose_anchors(plain(components.means, np.float64), scales, _REACH[precision], anchors)
    gaps = means[anchors] - components.means
    whiteners = components.whiteners
    offsets = whiteners * gaps if components.is_diagonal else np.einsum("...ij,...j->...i", whiteners, gaps)
    return Packed(
        family_of(components),
        width,
        plain(components.log_peaks, precision),
        means,
        anchors,
        plain(offsets, precision),
        plain(whiteners, precision).ravel(),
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


@Kernel
def _choose_anchors(means: Any, scales: Any, reach: float, anchors: Any) -> None:
    count, width = means.shape
    mean, scale, chosen = pointer(means), pointer(scales), pointer(anchors)
    anchor = 0
    for component in range(count):
        for column in range(width):
            cell = component * width + column
            if abs(mean[cell] - mean[anchor * width + column]) * scale[cell] > reach:
                anchor = component
        chosen[component] = anchor
