"""What a region can be, and how regions are joined."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.regions.polygons import Polygons, merged, outline_of, polygon
from gmmnet.regions.polytopes import Polytope


@dataclass(frozen=True, eq=False, repr=False)
class PolytopeUnion:
    pieces: tuple[Polytope, ...]  # they may touch or overlap

    def __repr__(self) -> str:
        return f"<Region: a union of {len(self.pieces)} polytopes>"


Region = Polytope | PolytopeUnion | Polygons


def union(*shapes: Any) -> Region:
    """The points in any of `shapes`. They may touch or overlap, and no gap opens along their seams."""
    regions = [as_region(shape) for shape in shapes]
    if not regions:
        raise RefusalError("The union is empty. Give it at least one shape.")
    check_dimensions(regions)
    areas = [region for region in regions if isinstance(region, Polygons)]
    pieces = [piece for region in regions if not isinstance(region, Polygons) for piece in pieces_of(region)]
    if areas:
        return merged(areas + [outline_of(piece) for piece in pieces])
    return PolytopeUnion(tuple(pieces))


def as_region(shape: Any) -> Region:
    """A region as it is, or the one that a GeoJSON geometry describes. Shapely's geometries give theirs."""
    if isinstance(shape, Region):
        return shape
    geometry = getattr(shape, "__geo_interface__", shape)
    if not isinstance(geometry, Mapping):
        raise RefusalError(
            f"A {type(shape).__name__} is not a region. Make one with box, half_spaces, hull, polygon or "
            "union, or give a Shapely polygon."
        )
    try:
        # A position's third number is its altitude, which is no part of a region in the plane.
        parts = [[[position[:2] for position in ring] for ring in rings] for rings in _polygons(geometry)]
    except (KeyError, TypeError, AttributeError) as error:
        raise RefusalError("The geometry's coordinates are not rings of [x, y] positions.") from error
    if not parts or not all(parts):
        raise RefusalError("The geometry is empty. Give it an outline, or leave it out.")
    return merged([polygon(outline, holes) for outline, *holes in parts])


def pieces_of(region: Polytope | PolytopeUnion) -> tuple[Polytope, ...]:
    return (region,) if isinstance(region, Polytope) else region.pieces


def part_bounds(region: Region) -> np.ndarray:
    """(parts, 2, d): the lower and upper corners of a box around each polygon or polytope."""
    if isinstance(region, Polygons):
        return region.part_bounds
    return np.stack([piece.bounds for piece in pieces_of(region)])


def check_dimensions(regions: list[Region]) -> None:
    dimensions = sorted({part_bounds(region).shape[2] for region in regions})
    if len(dimensions) > 1:
        raise RefusalError(
            f"The shapes must lie in one space, but have {' and '.join(map(str, dimensions))} dimensions."
        )


def _polygons(geometry: Mapping[str, Any]) -> Iterator[Any]:
    """The list of rings of each polygon in a GeoJSON geometry."""
    match geometry.get("type"):
        case "Polygon":
            yield geometry["coordinates"]
        case "MultiPolygon":
            yield from geometry["coordinates"]
        case "GeometryCollection":
            for member in geometry["geometries"]:
                yield from _polygons(member)
        case other:
            raise RefusalError(
                f"A geometry of type {other!r} encloses no area. Give a Polygon or a MultiPolygon, or leave "
                "it out."
            )
