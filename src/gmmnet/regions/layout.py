"""The regions of one network, each matched with the construction that suits it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.regions.gates import Circuit, GateSum
from gmmnet.regions.inclusion_exclusion import union_gates
from gmmnet.regions.polygons import Polygons, as_convex
from gmmnet.regions.polytopes import Polytope
from gmmnet.regions.shapes import Region, as_region, check_dimensions, part_bounds, pieces_of
from gmmnet.regions.winding import Sweep, winding_gates

MAX_EDGES = 1_000_000


@dataclass(frozen=True, eq=False)
class _Convex:
    pieces: tuple[Polytope, ...]

    @property
    def bluntness(self) -> float:
        return min(piece.bluntness for piece in self.pieces)

    def gates(self, band: float) -> GateSum:
        return union_gates(self.pieces, band)


@dataclass(frozen=True, eq=False)
class _Wound:
    rings: list[np.ndarray]
    sweep: Sweep

    @property
    def bluntness(self) -> float:
        return self.sweep.bluntness

    def gates(self, _band: float) -> GateSum:
        return winding_gates(self.rings, self.sweep)


@dataclass(frozen=True, eq=False)
class Layout:
    constructions: list[_Convex | _Wound]
    region_bounds: np.ndarray  # (regions, 2, d) the lower and upper corners of each region's box
    narrowest_side: float  # of the box around any one polygon or polytope

    @staticmethod
    def of(shapes: Iterable[Any]) -> "Layout":
        regions = [as_region(shape) for shape in shapes]
        check_dimensions(regions)
        boxes = [part_bounds(region) for region in regions]
        return Layout(
            _constructions(regions),
            np.stack([_enclosing(parts) for parts in boxes]),
            float(min(np.ptp(parts, axis=1).min() for parts in boxes)),
        )

    @property
    def bounds(self) -> np.ndarray:
        return _enclosing(self.region_bounds)

    @property
    def bluntness(self) -> float:
        """The band that each unit of margin allows."""
        return min(construction.bluntness for construction in self.constructions)

    def circuit(self, band: float) -> Circuit:
        return Circuit.of([construction.gates(band) for construction in self.constructions])


def _constructions(regions: list[Region]) -> list[_Convex | _Wound]:
    chosen: dict[int, _Convex | _Wound] = {}
    rings: dict[int, list[np.ndarray]] = {}
    for index, region in enumerate(regions):
        if not isinstance(region, Polygons):
            chosen[index] = _Convex(pieces_of(region))
        elif convex := as_convex(region):
            chosen[index] = _Convex((convex,))
        else:
            rings[index] = region.rings
    if rings:
        every_ring = list(chain(*rings.values()))
        limits.check_limit(sum(map(len, every_ring)), MAX_EDGES, "edges", "Simplify the polygons.")
        # With one sweep for all, neighbours share the units and gates of their common border.
        sweep = Sweep.across(every_ring)
        chosen |= {index: _Wound(rings[index], sweep) for index in rings}
    return [chosen[index] for index in range(len(regions))]


def _enclosing(boxes: np.ndarray) -> np.ndarray:
    return np.stack([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
