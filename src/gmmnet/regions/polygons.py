"""Areas in the plane, holes included. Shapely checks and merges them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmmnet.base import fields
from gmmnet.base.errors import RefusalError, import_extra
from gmmnet.regions.polytopes import Polytope, coordinates, deepest_point

_FLAT = 1e-12  # a ring that spans less than this share of its bounding box lies on a line


@dataclass(frozen=True, eq=False, repr=False)
class Polygons:
    """Valid Shapely polygons whose interiors are disjoint."""

    parts: tuple[Any, ...]

    @property
    def rings(self) -> list[np.ndarray]:
        """Each (vertices, 2), with no vertex repeated and the interior on its left."""
        oriented = (_shapely().geometry.polygon.orient(part) for part in self.parts)
        closed = (np.array(ring.coords) for part in oriented for ring in (part.exterior, *part.interiors))
        return [ring[:-1][(ring[:-1] != ring[1:]).any(axis=1)] for ring in closed]

    @property
    def part_bounds(self) -> np.ndarray:
        """(parts, 2, 2): the lower and upper corners of each part's bounding box."""
        return _shapely().bounds(self.parts).reshape(-1, 2, 2)

    def __repr__(self) -> str:
        return f"<Region: {sum(map(len, self.rings))} edges in the plane>"


def polygon(outline: ArrayLike, holes: Iterable[ArrayLike] = ()) -> Polygons:
    """The area inside `outline` (vertices, 2) and outside each hole. Rings may run either way round."""
    shapely = _shapely()
    shell = _ring(outline, "The outline")
    numbered = enumerate(fields.in_order(holes, "holes"), 1)
    part = shapely.Polygon(shell, [_ring(hole, f"Hole {number}") for number, hole in numbered])
    if not part.is_valid:
        cause, _, place = shapely.is_valid_reason(part).rstrip("]").partition("[")
        raise RefusalError(
            f"The polygon is not valid: {cause.lower()} at ({place.replace(' ', ', ')}). Redraw it so that "
            "no ring crosses itself or another, and each hole lies inside the outline."
        )
    return Polygons((part,))


def merged(areas: Sequence[Polygons]) -> Polygons:
    """The union, with shared edges dissolved and overlaps counted once."""
    if len(areas) == 1:
        return areas[0]
    shapely = _shapely()
    whole = shapely.union_all([part for area in areas for part in area.parts])
    return Polygons(tuple(shapely.get_parts(whole)))


def outline_of(polytope: Polytope) -> Polygons:
    """A polytope in the plane as a polygon."""
    from scipy.spatial import HalfspaceIntersection

    normals, offsets, bounds = polytope.normals, polytope.offsets, polytope.bounds
    inside = deepest_point(normals, offsets, bounds.mean(axis=0), np.ptp(bounds, axis=0).min())
    centred = np.column_stack([normals, normals @ inside - offsets])
    corners = HalfspaceIntersection(centred, np.zeros(2)).intersections + inside
    return Polygons((_shapely().MultiPoint(corners).convex_hull,))


def as_convex(area: Polygons) -> Polytope | None:
    """The same area as a polytope, if it is convex."""
    ring, *others = area.rings
    sides = np.roll(ring, -1, axis=0) - ring
    along = sides / np.hypot(*sides.T)[:, None]
    normals = np.column_stack([along[:, 1], -along[:, 0]])
    if others or ((normals * np.roll(along, -1, axis=0)).sum(axis=1) > 0).any():
        return None
    # Two neighbouring normals add up to twice the sine of half the angle at their corner.
    bluntness = np.hypot(*(normals + np.roll(normals, -1, axis=0)).T).min() / 2
    return Polytope(normals, (normals * ring).sum(axis=1), area.part_bounds[0], float(bluntness))


def _ring(vertices: ArrayLike, name: str) -> np.ndarray:
    ring = coordinates(vertices, name)
    if ring.size == 0:
        raise RefusalError(f"{name} is empty. Give it three or more vertices.")
    if ring.ndim != 2 or ring.shape[1] != 2:
        raise RefusalError(f"{name} must be a list of (x, y) vertices, not shape {ring.shape}.")
    sides = np.ptp(ring, axis=0)
    if not sides.all() or _shapely().LineString((ring - ring[0]) / sides).convex_hull.area < _FLAT:
        raise RefusalError(f"{name} is degenerate: it has no area. Give three vertices that are not in line.")
    return ring


def _shapely() -> Any:
    return import_extra("shapely", "regions")
