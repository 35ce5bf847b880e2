import numpy as np
import pytest
import shapely

import gmmnet
import reference
from gmmnet import RefusalError, regions
from region_samples import holed_polygon, inside, probes, star

every_kind = pytest.mark.parametrize("kind", regions.NETWORK_KINDS)
SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
ELL = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]


def worst_error(net, area, output=1):
    points = probes([area], net.certificate.margin)
    return np.abs(net.scores(points)[:, output] - inside(area, points)).max()


@every_kind
@pytest.mark.parametrize("seed", range(8))
def test_polygons_with_holes_agree_with_shapely(kind, seed):
    area = holed_polygon(seed)
    margin, error = [(0.05, 1e-3), (1e-3, 1e-2), (0.02, 1e-9), (1e-7, 1e-3)][seed % 4]
    net = regions.compile(area, kind, margin, error)
    assert (net.certificate.margin, net.certificate.error) == (margin, error)
    assert worst_error(net, area) <= error


@every_kind
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("offset", [(0, 0), (-5e4, 7e5)])
def test_the_certificate_holds_at_the_smallest_margin_that_is_accepted(kind, dtype, offset):
    area = holed_polygon(1, scale=100, offset=offset)
    with pytest.raises(RefusalError, match="cannot carry a margin") as refusal:
        regions.compile(area, kind, 1e-14, dtype=dtype)
    least = float(str(refusal.value).split("Use a margin of ")[1].split()[0])
    net = regions.compile(area, kind, least, 0.01, dtype=dtype)
    points = probes([area], least)
    assert np.abs(net.scores(points)[:, 1] - inside(area, points)).max() <= 0.01
    assert np.abs(reference.dense_scores(net, points)[:, 1] - inside(area, points)).max() <= 0.01


@every_kind
def test_map_coordinates_in_the_millions(kind):
    area = holed_polygon(2, scale=40, offset=(-8_238_310.24, 4_970_071.58))
    net = regions.compile(area, kind, margin=0.01)
    assert net.dtype == np.float64
    assert worst_error(net, area) <= 1e-3


@every_kind
def test_float32_is_chosen_where_it_suffices(kind):
    assert regions.compile(regions.polygon(ELL), kind).dtype == np.float32


def test_an_error_that_rounding_would_exceed_is_refused():
    with pytest.raises(RefusalError, match="float32 cannot carry an error of 1e-08"):
        regions.compile(regions.polygon(ELL), error=1e-8, dtype="float32")


@every_kind
def test_a_sharp_spike_is_right_just_past_its_tip(kind):
    for outline in ([(0, 0), (10, 0.02), (0, 0.04)], [(0, 0), (10, 0.02), (0, 0.04), (5, 0.02)]):
        net = regions.compile(regions.polygon(outline), kind, margin=0.01)
        beyond = np.c_[10.0101 + np.linspace(0, 3, 300), np.full(300, 0.02)]
        assert np.abs(net.scores(beyond)[:, 1]).max() <= 1e-3


def test_size_is_linear_in_edges():
    ring = star(np.random.default_rng(0), 5000, 1, 2)
    net = regions.compile(regions.polygon(ring))
    assert net.hidden_units == (10_000, 10_000)
    assert net.parameters < 13 * 5000


def test_a_convex_polygon_has_one_gate_and_is_exactly_zero_beyond_the_margin():
    area = holed_polygon(3).convex_hull
    net = regions.compile(area, "relu", 0.05)
    points = probes([area], 0.05)
    assert net.hidden_units == (len(area.exterior.coords) - 1, 1)
    np.testing.assert_array_equal(net.scores(points)[:, 1], inside(area, points))


def test_neighbours_share_the_units_of_their_border():
    border = [(0.1 * (index % 2) + 0.001 * index**2, index) for index in range(21)]
    west, east = ([(side, 20), (side, 0), *border] for side in (-5, 5))
    net = regions.compile({"west": regions.polygon(west), "east": regions.polygon(east)})
    assert max(net.hidden_units) <= 2 * (20 + 6)
    assert net.predict([[-1, 3], [1, 3], [9, 3]]).tolist() == ["west", "east", "outside"]


@every_kind
def test_polygons_and_polytopes_join_without_a_seam(kind):
    joined = regions.union(regions.polygon(ELL), regions.box([1, 1], [2, 3]), shapely.box(5, 5, 6, 6))
    area = shapely.union_all([shapely.Polygon(ELL), shapely.box(1, 1, 2, 3), shapely.box(5, 5, 6, 6)])
    net = regions.compile(joined, kind, 0.05)
    assert worst_error(net, area) <= 1e-3
    np.testing.assert_allclose(net.scores([[1, 1], [1.5, 1], [1, 1.5]])[:, 1], 1, atol=1e-3)


@every_kind
def test_the_first_of_overlapping_regions_wins_and_each_score_is_its_own_indicator(kind):
    areas = {name: holed_polygon(seed, offset=(seed / 2, 0)) for seed, name in enumerate("cab")}
    net = regions.compile(areas, kind, 0.02)
    points = probes(areas.values(), 0.02)
    indicators = np.column_stack([inside(area, points) for area in areas.values()])
    assert np.abs(net.scores(points)[:, 1:] - indicators).max() <= 1e-3
    np.testing.assert_array_equal(net.predict(points), np.select(list(indicators.T), list(areas), "outside"))


@every_kind
def test_rows_that_are_missing_or_huge_are_background(kind):
    net = regions.compile(regions.polygon(ELL), kind)
    largest = np.finfo(np.float32).max
    huge = np.array([[x, y] for x in (-largest, largest) for y in (-largest, 0.5, largest)], np.float32)
    np.testing.assert_allclose(net.scores(huge), np.tile([0.5, 0], (6, 1)), atol=1e-3)
    assert set(net.predict([[np.nan, 0.5], [0.5, np.inf], [1e300, -1e300]])) == {"outside"}


@pytest.mark.parametrize(
    ("labels", "background"), [(["a"], "outside"), (["outside", "outside_"], "outside__"), ([-1, 0], -2)]
)
def test_the_background_label_is_never_a_regions(labels, background):
    net = regions.compile({label: regions.box([at], [at + 1]) for at, label in enumerate(labels)})
    assert net.classes.tolist() == [background, *labels]
    assert net.metadata["background"] == background


def test_a_saved_network_gives_the_same_scores(tmp_path):
    net = regions.compile({"élm": holed_polygon(0)}, "sigmoid", background="none", columns=["lon", "lat"])
    gmmnet.save(net, tmp_path / "fence.gmmnet")
    loaded = gmmnet.load(tmp_path / "fence.gmmnet")
    points = np.random.default_rng(0).normal(size=(100, 2))
    np.testing.assert_array_equal(loaded.scores(points), net.scores(points))
    assert (loaded.certificate, loaded.columns) == (net.certificate, ("lon", "lat"))
    assert loaded.classes.tolist() == ["none", "élm"]


@pytest.mark.parametrize(
    ("outline", "holes", "cause"),
    [
        ([], [], "empty"),
        ([(0, 0), (1, 1)], [], "no area"),
        ([(0, 0), (0.1, 0.3), (0.2, 0.6), (0.7, 2.1)], [], "no area"),
        ([(0, 0), (1, 1), (1, 0), (0, 1)], [], r"self-intersection at \(0.5, 0.5\)"),
        (SQUARE, [[(2, 2), (3, 2), (3, 3)]], "hole lies outside"),
        (SQUARE, [[(0.2, 0.2), (0.4, 0.2)]], "Hole 1 is degenerate"),
        ([(0, 0), (1, np.nan), (1, 1)], [], "finite"),
        (np.eye(3), [], r"\(x, y\) vertices"),
    ],
)
def test_bad_polygons_are_refused_with_the_cause(outline, holes, cause):
    with pytest.raises(RefusalError, match=cause):
        regions.polygon(outline, holes)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"network": "exact"}, "relu, sigmoid, step"),
        ({"margin": 0}, "positive"),
        ({"margin": np.nan}, "finite"),
        ({"margin": 1e300}, "cannot carry"),
        ({"error": 0.5}, "below 0.5"),
        ({"dtype": "int8"}, "dtype"),
        ({"background": "inside"}, "also a region's"),
        ({"regions": {}}, "no regions"),
        ({"regions": SQUARE}, "list is not a region"),
        ({"regions": shapely.Polygon()}, "empty"),
        ({"regions": {"a": regions.box([0], [1]), 1: regions.box([2], [3])}}, "all text"),
        ({"regions": {"a": regions.box([0], [1]), "b": regions.polygon(SQUARE)}}, "1 and 2 dimensions"),
    ],
)
def test_bad_requests_are_refused(arguments, cause):
    with pytest.raises(RefusalError, match=cause):
        regions.compile(**{"regions": regions.polygon(SQUARE)} | arguments)


def test_a_margin_that_swallows_a_shape_is_pointed_out(caplog):
    with caplog.at_level("INFO", "gmmnet"):
        regions.compile(regions.polygon(ELL), margin=0.1)
        assert not caplog.text
        regions.compile(regions.polygon(ELL), margin=10)
    assert "covers the whole" in caplog.text
