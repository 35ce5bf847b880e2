import json
import subprocess
import sys

import numpy as np
import pytest
import shapely

from gmmnet import RefusalError, regions


def feature(geometry, **properties):
    geometry = getattr(geometry, "__geo_interface__", geometry)
    return {"type": "Feature", "properties": properties or None, "geometry": geometry}


def collection(*features):
    return {"type": "FeatureCollection", "features": features}


def square(left):
    return shapely.box(left, 0, left + 1, 1)


@pytest.fixture
def written(tmp_path):
    def write(document, encoding="utf-8"):
        path = tmp_path / "zones.geojson"
        text = document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)
        path.write_text(text, encoding)
        return path

    return write


@pytest.mark.parametrize("kind", regions.NETWORK_KINDS)
def test_features_with_one_label_are_joined_whether_they_touch_overlap_or_lie_apart(written, kind):
    document = collection(
        feature(square(0), zone="forêt"),
        feature(square(4), zone="lake"),
        feature(square(1), zone="forêt"),
        feature(shapely.MultiPolygon([square(1.5), square(2), square(7)]), zone="forêt"),
    )
    net = regions.from_geojson(written(document, "utf-8-sig"), kind, label="zone")
    points = [[x, 0.5] for x in (1, 1.75, 2.25, 7.5, 4.5, 3.5)]
    assert net.predict(points).tolist() == ["forêt"] * 4 + ["lake", "outside"]
    np.testing.assert_allclose(net.scores(points)[:, 1], [1, 1, 1, 1, 0, 0], atol=1e-3)
    assert net.metadata["target"] == "zone"


@pytest.mark.parametrize("kind", regions.NETWORK_KINDS)
def test_a_vertex_rounded_onto_a_neighbours_edge_opens_no_seam(written, kind):
    for share in np.linspace(0.11, 0.87, 8):
        above = shapely.Polygon([(0, 0), (3, 1), (0, 2)])
        below = shapely.Polygon([(0, 0), (3, -1), (3, 1), (3 * share, share)])
        net = regions.from_geojson(written(collection(feature(above), feature(below))), kind, margin=0.01)
        seam = np.r_[np.linspace(0.05, 0.95, 50), share][:, None] * [3, 1]
        np.testing.assert_allclose(net.scores(seam)[:, 1], 1, atol=1e-3)


@pytest.mark.parametrize(
    "document",
    [
        square(0).__geo_interface__,
        feature(square(0)),
        feature(shapely.force_3d(square(0), 250)),
        feature(shapely.GeometryCollection([square(0), square(5)])),
        {"type": "Polygon", "coordinates": [[[0, 0], [0, 0], [1, 0, 7], [1, 1], [0, 1]]]},
    ],
)
def test_every_way_to_write_a_square_gives_it(written, document):
    net = regions.from_geojson(written(document))
    assert net.predict([[0.01, 0.99], [1.01, 0.5]]).tolist() == ["inside", "outside"]
    assert net.certificate.margin == 0.001


@pytest.mark.parametrize(
    ("properties", "label", "classes"),
    [
        ([{"name": "b"}, {"name": "a"}], None, ["outside", "b", "a"]),
        ([{"name": "b", "label": 3}, {"name": "a", "label": 0}], None, [-1, 3, 0]),
        ([{"name": "b"}, {"owner": "a"}], None, ["outside", "inside"]),
        ([{"open": True}, {"open": False}], "open", ["outside", "true", "false"]),
    ],
)
def test_labels_come_from_a_property(written, properties, label, classes):
    document = collection(*(feature(square(2 * at), **each) for at, each in enumerate(properties)))
    assert regions.from_geojson(written(document), label=label).classes.tolist() == classes


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (feature(shapely.Point(0, 0), zone="b"), r"feature 2 \('b'\): A geometry of type 'Point'"),
        (feature(None, zone="b"), "feature 2 .*no geometry"),
        (feature(shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), zone="b"), "feature 2 .*self-inter"),
        (feature({"type": "Polygon", "coordinates": []}, zone="b"), "feature 2 .*empty"),
        (feature({"type": "Polygon", "coordinates": [[0, 0], [1, 1]]}, zone="b"), "feature 2 .*not rings"),
        (feature({"type": "MultiPolygon"}, zone="b"), "feature 2 .*not rings"),
        (feature(square(2), name="b"), "feature 2: It has no property 'zone'.* It has: 'name'"),
        (feature(square(2), zone=["b"]), "feature 2.*some text or a number"),
        (feature(square(2), zone=2), "mixes text and numbers"),
    ],
)
def test_a_bad_feature_is_refused_by_its_place(written, second, cause):
    with pytest.raises(RefusalError, match=f"zones.geojson.*{cause}"):
        regions.from_geojson(written(collection(feature(square(0), zone="a"), second)), label="zone")


@pytest.mark.parametrize(
    "text", ["", "x,y\n1,2", "[]", "3", "{}", pytest.param("[" * 10**5, id="deep"), json.dumps(collection())]
)
def test_a_file_that_is_not_geojson_is_refused_by_name(written, text):
    with pytest.raises(RefusalError, match=r"zones\.geojson is (not GeoJSON|empty)"):
        regions.from_geojson(written(text))


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(RefusalError, match="Cannot read"):
        regions.from_geojson(tmp_path / "absent.geojson")


def test_without_shapely_polytopes_work_and_polygons_give_the_install_command():
    script = """
import sys
sys.modules["shapely"] = None
from gmmnet import regions
print(regions.compile(regions.box([0, 0], [1, 1])).predict([[0.5, 0.5]])[0])
regions.polygon([(0, 0), (1, 0), (0, 1)])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "inside\n"
    assert 'pip install "gmmnet[regions]"' in result.stderr
