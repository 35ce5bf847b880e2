"""Any polygon as its winding number, with two half-spaces and two gates for each edge.

Call one direction "along" and the direction to its left "up". An edge counts if the point is above it
and between its ends: gate(past its first end, above) − gate(past its second end, above). Edges that run
along count +1 and edges that run back count −1, so the sum is 1 inside and 0 outside.

The two edges at a vertex share that vertex's unit, so its band cannot open a seam. The sum can be wrong
only where a vertex's band crosses the band of one of its edges, or in an edge's band between its ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmmnet.regions.gates import GateSum


@dataclass(frozen=True, eq=False)
class Sweep:
    along: np.ndarray  # (2,) of length 1
    bluntness: float  # bands of width bluntness · t spoil the sum only within t of the boundary

    @staticmethod
    def across(rings: Sequence[np.ndarray]) -> "Sweep":
        """The sweep whose "up" is farthest from every edge's direction, so that bands cross most squarely."""
        starts, ends = _edges(rings)
        sides = ends - starts
        angles = np.sort(np.arctan2(sides[:, 1], sides[:, 0]) % np.pi)
        gaps = np.diff(angles, append=angles[0] + np.pi)
        up = angles[gaps.argmax()] + gaps.max() / 2
        return Sweep(np.array([np.sin(up), -np.cos(up)]), float(np.sin(gaps.max() / 4)))


def winding_gates(rings: Sequence[np.ndarray], sweep: Sweep) -> GateSum:
    """`rings` are each (vertices, 2), with the interior on their left."""
    starts, ends = _edges(rings)
    forward = _dot(ends - starts, sweep.along) > 0
    # Taking every edge forwards makes an edge that two regions share give the same numbers in both.
    first, second = np.where(forward[:, None], starts, ends), np.where(forward[:, None], ends, starts)
    sides = second - first
    down = np.column_stack([sides[:, 1], -sides[:, 0]]) / np.hypot(*sides.T)[:, None]
    count = len(sides)
    normals = np.vstack([down, np.tile(-sweep.along, (2 * count, 1))])
    terms: list[tuple[int, Sequence[int]]] = []
    for edge in range(count):
        terms += [(1, (edge, count + edge)), (-1, (edge, 2 * count + edge))]
    return GateSum(normals, _dot(normals, np.vstack([first, starts, ends])), terms)


def _edges(rings: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.vstack(rings), np.vstack([np.roll(ring, -1, axis=0) for ring in rings])


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Row by row. A matrix product may round equal rows differently, and then they would not be merged."""
    return left[..., 0] * right[..., 0] + left[..., 1] * right[..., 1]
