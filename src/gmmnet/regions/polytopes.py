"""Convex polytopes in any dimension, from a box, half-spaces or points."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_array

MAX_DIMENSIONS = 1_024
MAX_COORDINATE = 1e100  # products of three still fit in float64
MAX_HULL_FACETS = 5_000_000  # the most that a hull of so many points could have

_TAME_DIMENSIONS = 6  # up to here, real hulls have far fewer facets than they could
_FLAT = 1e-13  # a width below this share of the coordinates' size is only their rounding
_SOLVER_SLACK = 1.001  # covers the tolerance of the linear programs that find a bounding box
_ZOOM, _MOST_ZOOMS = 1e4, 32
_UNBOUNDED = "The half-spaces do not enclose a bounded region. Add half-spaces that close it."


@dataclass(frozen=True, eq=False, repr=False)
class Polytope:
    """The points with `normals @ x <= offsets`: bounded, and not flat."""

    normals: np.ndarray  # (facets, d) outward, of length 1
    offsets: np.ndarray  # (facets,)
    bounds: np.ndarray  # (2, d) the lower and upper corners of a box around it
    bluntness: float  # a point at distance t outside is at least bluntness · t beyond some facet

    def __repr__(self) -> str:
        return f"<Region: a polytope of {len(self.offsets)} facets in {self.normals.shape[1]} dimensions>"


def box(lower: ArrayLike, upper: ArrayLike) -> Polytope:
    """The points that lie between the corners `lower` and `upper` in every coordinate."""
    low, high = coordinates(lower, "lower"), coordinates(upper, "upper")
    if low.ndim != 1 or low.size == 0 or low.shape != high.shape:
        raise RefusalError(f"A box needs two corners of one length, not shapes {low.shape} and {high.shape}.")
    limits.check_limit(len(low), MAX_DIMENSIONS, "dimensions")
    if (low >= high).any():
        axis = int((low >= high).argmax())
        raise RefusalError(
            f"The box is empty or flat: in coordinate {axis} (counting from 0), lower is {low[axis]} and "
            f"upper is {high[axis]}. Each upper limit must exceed its lower one."
        )
    axes = np.eye(len(low))
    return Polytope(np.vstack([axes, -axes]), np.r_[high, -low], np.stack([low, high]), len(low) ** -0.5)


def half_spaces(A: ArrayLike, b: ArrayLike) -> Polytope:
    """The points with `A @ x <= b`, for `A` (facets, d) and `b` (facets,). They must form a bounded set."""
    normals, offsets = _table(A, "A"), coordinates(b, "b")
    if offsets.shape != (len(normals),):
        raise RefusalError(f"A has {len(normals)} rows, so b needs as many entries, not {offsets.shape}.")
    lengths = np.hypot.reduce(np.abs(normals), axis=1)
    if not lengths.all():
        raise RefusalError(f"Row {lengths.argmin()} of A (counting from 0) is zero, so it is no half-space.")
    normals, offsets = normals / lengths[:, None], offsets / lengths
    centre = _middle(normals, offsets)
    depth = _depth(normals, offsets, centre)
    reach = _reach(normals, (offsets - normals @ centre) / depth) * depth * _SOLVER_SLACK
    # A half-space that holds the whole bounding box needs no unit.
    needed = (normals[:, None] * reach).max(axis=1).sum(axis=1) >= offsets - normals @ centre
    return _around(normals[needed], offsets[needed], centre, centre + reach)


def hull(points: ArrayLike) -> Polytope:
    """The convex hull of `points` (count, d)."""
    from scipy.spatial import ConvexHull, QhullError

    corners = _table(points, "points")
    count, dimensions = corners.shape
    bounds = np.stack([corners.min(axis=0), corners.max(axis=0)])
    flat = f"The points are flat: their hull has no volume in {dimensions} dimensions. Add another point."
    if count <= dimensions or (bounds[0] == bounds[1]).any():
        raise RefusalError(flat)
    if dimensions == 1:
        return box(*bounds)
    if dimensions > _TAME_DIMENSIONS and _most_facets(count, dimensions) > MAX_HULL_FACETS:
        raise RefusalError(
            f"The hull of {count:,} points in {dimensions} dimensions could have over {MAX_HULL_FACETS:,} "
            "facets. Give fewer points, or give its half-spaces."
        )
    middle, sides = corners.mean(axis=0), bounds[1] - bounds[0]
    try:
        facets = ConvexHull((corners - middle) / sides)
    except QhullError as error:
        raise RefusalError(flat) from error
    equations = np.unique(facets.equations, axis=0)  # the simplices of one flat face share an equation
    normals = equations[:, :-1] / sides
    lengths = np.hypot.reduce(np.abs(normals), axis=1)
    normals /= lengths[:, None]
    return _around(normals, normals @ middle - equations[:, -1] / lengths, middle, bounds)


def coordinates(values: ArrayLike, name: str) -> np.ndarray:
    array = finite_array(values, name, np.float64)
    if np.abs(array).max(initial=0) > MAX_COORDINATE:
        raise RefusalError(f"{name} holds a number past the limit of ±{MAX_COORDINATE:g}. Use larger units.")
    return array


def deepest_point(normals: np.ndarray, offsets: np.ndarray, near: np.ndarray, scale: float) -> np.ndarray:
    """The point farthest inside all the half-spaces or, where they share none, the least outside them.

    It is found to about a millionth of `scale`, and should be within a modest multiple of that of `near`.
    """
    with_depth = np.column_stack([normals, np.ones(len(normals))])
    solution = _maximise(np.eye(with_depth.shape[1])[-1], with_depth, (offsets - normals @ near) / scale)
    return near + scale * solution[:-1]


def _middle(normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The deepest point, in any units. The solver's tolerances are absolute, so this zooms in by stages."""
    centre, scale = np.zeros(normals.shape[1]), np.abs(offsets).max() or 1.0
    for _ in range(_MOST_ZOOMS):
        centre = deepest_point(normals, offsets, centre, scale)
        depth = abs((offsets - normals @ centre).min())
        if depth > scale / _ZOOM:
            break
        scale /= _ZOOM
    return centre


def _around(normals: np.ndarray, offsets: np.ndarray, centre: np.ndarray, bounds: np.ndarray) -> Polytope:
    """The ratio of concentric balls inside and outside a polytope is a valid bluntness."""
    outer_radius = math.hypot(*np.abs(bounds - centre).max(axis=0))
    return Polytope(normals, offsets, bounds, _depth(normals, offsets, centre) / outer_radius)


def _depth(normals: np.ndarray, offsets: np.ndarray, centre: np.ndarray) -> float:
    """The radius of the ball around `centre` that fits inside. Refuses a polytope that holds none."""
    gaps = offsets - normals @ centre
    noise = _FLAT * np.abs(centre).max()
    if gaps.min() < -noise:
        raise RefusalError("The region is empty: no point has A @ x <= b in every row. Check the signs.")
    if gaps.min() <= noise:
        raise RefusalError("The region is flat: it has no volume. Give it some width in every direction.")
    return float(gaps.min())


def _reach(normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(2, d): the least and the greatest value of each coordinate."""
    axes = np.eye(normals.shape[1])
    return np.array([[_maximise(sign * axis, normals, offsets) @ axis for axis in axes] for sign in (-1, 1)])


def _maximise(direction: np.ndarray, normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    from scipy.optimize import linprog

    result = linprog(-direction, A_ub=normals, b_ub=offsets, bounds=(None, None))
    if not result.success:  # every program posed here has a feasible point, so it has no maximum
        raise RefusalError(_UNBOUNDED)
    return result.x


def _most_facets(points: int, dimensions: int) -> int:
    """McMullen's upper bound theorem."""
    down, up = dimensions // 2, (dimensions + 1) // 2
    return math.comb(points - up, down) + math.comb(points - down - 1, up - 1)


def _table(values: ArrayLike, name: str) -> np.ndarray:
    table = coordinates(values, name)
    if table.ndim != 2 or table.size == 0:
        raise RefusalError(
            f"{name} must be a table with a column for each dimension, not shape {table.shape}."
        )
    limits.check_limit(table.shape[1], MAX_DIMENSIONS, "dimensions")
    return table
