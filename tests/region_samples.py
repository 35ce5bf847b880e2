"""Seeded shapes, points that probe them, and what Shapely or the half-space test says of those points."""

import numpy as np
import shapely


def star(rng, vertices, inner, outer, centre=(0, 0)):
    """(vertices, 2): a ring at random radii, so it is rarely convex and never crosses itself."""
    angles = (np.arange(vertices) + rng.uniform(0.1, 0.9, vertices)) * 2 * np.pi / vertices
    return centre + rng.uniform(inner, outer, (vertices, 1)) * np.c_[np.cos(angles), np.sin(angles)]


def holed_polygon(seed, scale=1.0, offset=(0, 0)):
    """A Shapely polygon that is not convex and has two holes, with a radius of about 2 · scale."""
    rng = np.random.default_rng(seed)
    outline = star(rng, rng.integers(10, 30), 1.2, 2.5)[:: rng.choice([-1, 1])]
    holes = [star(rng, rng.integers(4, 8), 0.15, 0.4, (side * 0.45, 0)) for side in (-1, 1)]
    return shapely.Polygon(outline * scale + offset, [hole * scale + offset for hole in holes])


def probes(areas, margin, seed=0):
    """(rows, 2) at `margin` or more from the areas' boundaries, and most of them only just."""
    rng = np.random.default_rng(seed)
    boundary = shapely.union_all([area.boundary for area in areas])
    vertices = shapely.get_coordinates(boundary)
    lower, upper = vertices.min(axis=0), vertices.max(axis=0)
    on_edges = shapely.get_coordinates(
        shapely.line_interpolate_point(boundary, rng.random(600), normalized=True)
    )
    anchors = np.vstack([np.repeat(vertices, 40, axis=0), on_edges])
    angles = rng.uniform(0, 2 * np.pi, len(anchors))
    near = (
        anchors + margin * rng.uniform(1.001, 1.3, (len(anchors), 1)) * np.c_[np.cos(angles), np.sin(angles)]
    )
    # Lines through pairs of vertices include the edges' extensions, where the units' bands lie.
    first = rng.integers(len(vertices) - 1, size=600)
    in_line = vertices[first] + rng.normal(0, 4, (600, 1)) * (vertices[first + 1] - vertices[first])
    far = lower + (upper - lower) * rng.normal(size=(200, 2)) * 10 ** rng.uniform(0, 9, (200, 1))
    points = np.vstack([near, in_line, rng.uniform(lower, upper, (1000, 2)), far])
    return points[shapely.distance(boundary, shapely.points(points)) >= margin]


def inside(area, points):
    return shapely.contains_xy(area, *points.T)


def voxels(seed, count=9):
    """(count, 3): the lower corners of unit cubes that touch along faces, edges and corners."""
    cells = np.random.default_rng(seed).choice(18, count, replace=False)
    return np.column_stack(np.unravel_index(cells, (3, 3, 2))).astype(float)


def voxel_probes(corners, margin, seed=0):
    """Points in the closed union or at `margin` or more from it, many on seams; and which are in it."""
    rng = np.random.default_rng(seed)
    lattice = rng.integers(-1, 8, (3000, 3)) / 2
    nudged = lattice + rng.choice([-1, 0, 1], lattice.shape) * margin * rng.uniform(0, 1.3, lattice.shape)
    points = np.vstack([lattice, nudged, rng.uniform(-1, 4, (1000, 3))])
    gaps = np.maximum(np.abs(points[:, None] - corners - 0.5) - 0.5, 0)
    distances = np.linalg.norm(gaps, axis=2).min(axis=1)
    kept = (distances == 0) | (distances >= margin)
    return points[kept], distances[kept] == 0
