"""The certificate still holds once a region network has left Python."""

import numpy as np
import pytest

import export_runtimes
from gmmnet import regions
from region_samples import holed_polygon, inside, probes, voxel_probes, voxels

pytestmark = [
    pytest.mark.parametrize("kind", regions.NETWORK_KINDS),
    pytest.mark.parametrize("runtime", ["onnxruntime", "c"]),
]


@pytest.mark.parametrize(("offset", "dtype"), [(0, "float32"), (5e6, "float64")])
def test_overlapping_polygons_agree_with_shapely(runtime, kind, offset, dtype, tmp_path):
    areas = {name: holed_polygon(seed, offset=(offset + seed, -offset)) for seed, name in enumerate("ba")}
    net = regions.compile(areas, kind, margin=0.02, error=0.01)
    points = probes(areas.values(), 0.02)
    indicators = np.column_stack([inside(area, points) for area in areas.values()])
    outputs = export_runtimes.run(runtime, net, tmp_path, points)
    assert net.dtype == dtype
    assert np.abs(outputs["scores"][:, 1:] - indicators).max() <= 0.01
    np.testing.assert_array_equal(outputs["label"], np.select(list(indicators.T), list(areas), "outside"))


def test_touching_cubes_have_no_seams(runtime, kind, tmp_path):
    corners = voxels(0, count=7)
    net = regions.compile(regions.union(*(regions.box(low, low + 1) for low in corners)), kind, margin=0.05)
    points, expected = voxel_probes(corners, 0.05)
    scores = export_runtimes.run(runtime, net, tmp_path, points)["scores"]
    assert np.abs(scores[:, 1] - expected).max() <= 1e-3


def test_a_convex_region_is_exact_unless_smooth_and_missing_rows_are_background(runtime, kind, tmp_path):
    area = holed_polygon(4).convex_hull
    points = probes([area], 0.05)
    missing = [[np.nan, 0], [0, np.inf], [np.finfo(np.float32).min] * 2]
    net = regions.compile(area, kind, margin=0.05)
    outputs = export_runtimes.run(runtime, net, tmp_path, np.vstack([points, missing]))
    assert np.abs(outputs["scores"][:-3, 1] - inside(area, points)).max() <= 1e-3 * (kind == "sigmoid")
    assert set(outputs["label"][-3:]) == {"outside"}
