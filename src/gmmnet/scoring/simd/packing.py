"""Components in the form and the precision that the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.scoring.simd import low_rank
from gmmnet.scoring.simd.levels import padded_logs
from gmmnet.scoring.simd.whitening import stream_order
from gmmnet.scoring.squares import Squares

FULL, DIAGONAL, TIED = range(3)
_LAYOUTS = {
    "full": FULL,
    "diag": DIAGONAL,
    "spherical": DIAGONAL,
    "tied": TIED,
    "low-rank": TIED,
}  # the loops' switch

# How many deviations a mean may lie from its anchor, in any column. Rounding errors grow in proportion.
_REACH = {np.dtype(np.float32): 16.0, np.dtype(np.float64): 256.0}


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
    log_levels: np.ndarray  # float64, as `padded_logs` has them
    factor: float = 0.5  # on the sum of squares
    rank: int = 0  # of the directions that follow a tied whitener in its row, as `low_rank.streamed` has them


def layout_of(components: Components) -> int:
    return _LAYOUTS[components.family.name]


def pack(components: Components, precision: np.dtype) -> Packed:
    means, whiteners, count = components.means, components.whiteners, len(components.means)
    middle = means.mean(axis=0)
    scales = components.family.diagonals(whiteners)  # one over each deviation, given the columns before it
    is_near = (np.abs(means - middle) * scales).max(axis=1, initial=0) <= _REACH[precision]
    anchors = np.where(is_near, count, np.arange(count))
    points = np.concatenate([means, middle[None]], dtype=precision)
    if components.family is LOW_RANK:
        offsets = (points[anchors] - means) @ whiteners.triangle[0].T
        weights, rank = low_rank.streamed(whiteners, offsets)
    else:
        offsets = components.family.apply(whiteners, points[anchors] - means)
        weights, rank = streamed(components, precision), 0
    return Packed(
        layout_of(components),
        means.shape[1],
        plain(components.log_peaks, precision),
        plain(points, precision),
        plain(anchors, np.int64),
        plain(offsets, precision),
        plain(weights, precision),
        plain(components.class_bounds, np.int64),
        padded_logs(components),
        rank=rank,
    )


def pack_squares(squares: Squares, precision: np.dtype) -> Packed:
    """For rows from which the centre has been subtracted."""
    components, (count, width) = squares.components, squares.offsets.shape
    return Packed(
        layout_of(components),
        width,
        plain(components.log_peaks, precision),
        np.zeros((1, width), precision),
        np.zeros(count, np.int64),
        plain(squares.offsets, precision),
        streamed(components, precision),
        plain(components.class_bounds, np.int64),
        padded_logs(components),
        squares.factor,
    )


def plain(array: np.ndarray, dtype: Any) -> np.ndarray:
    """The array, copied if need be, as the one kind that kernels are built for: C-ordered and writable."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.behaved else array.copy()


def streamed(components: Components, precision: Any) -> np.ndarray:
    """The whiteners in the order in which the kernels read them."""
    whiteners = components.whiteners
    return plain(whiteners if layout_of(components) == DIAGONAL else stream_order(whiteners), precision)
