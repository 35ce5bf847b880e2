"""The model file: round trips, old files, damage and impossible content."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import gmmnet
from gmmnet import storage
from gmmnet.compiler import NETWORK_KINDS
from samples import random_mixture

FIXTURES = Path(__file__).parent / "formats"
NAMED = {"columns": ["a", "é", "<c>"], "outlier_threshold": -9.5, "metadata": {"target": "tree"}}


def saved(model, folder):
    path = folder / "model.gmmnet"
    gmmnet.save(model, path)
    return path


@pytest.mark.parametrize("family", ["full", "diag", "tied"])
@pytest.mark.parametrize(
    "labels", [["007", "NA", "007"], [3, -1, 2**60], [True, False, True], [0.5, 1.0, 2.0]]
)
def test_a_mixture_comes_back_whole(tmp_path, family, labels):
    mixture = random_mixture(0, 3, 3, family=family, labels=labels).replace(**NAMED)
    loaded = gmmnet.load(saved(mixture, tmp_path))
    for name in ("weights", "means", "covariances", "labels"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(mixture, name), strict=True)
    assert loaded.covariance_type == family
    assert (list(loaded.columns), loaded.outlier_threshold, loaded.metadata) == tuple(NAMED.values())


def test_arrays_in_fortran_order_keep_their_values(tmp_path):
    means = np.asfortranarray([[1.0, 2, 3], [4, 5, 6]])
    mixture = gmmnet.Mixture([0.5, 0.5], means, np.ones((2, 3)))
    assert gmmnet.load(saved(mixture, tmp_path)).means.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("family", ["full", "diag", "tied"])
@pytest.mark.parametrize("kind", NETWORK_KINDS)
def test_a_network_comes_back_whole(tmp_path, kind, family):
    mixture = random_mixture(1, 3, 3, classes=2, family=family).replace(**NAMED)
    network = gmmnet.compile(mixture, kind, delta=0.3)
    loaded = gmmnet.load(saved(network, tmp_path))
    rows, _ = mixture.sample(5, 0)
    np.testing.assert_array_equal(loaded.log_joint(rows), network.log_joint(rows), strict=True)
    for name in ("kind", "certificate", "columns", "outlier_threshold", "metadata", "hidden_units"):
        assert getattr(loaded, name) == getattr(network, name)


def test_saving_twice_gives_the_same_bytes(tmp_path):
    first = saved(random_mixture(0), tmp_path).read_bytes()
    assert saved(random_mixture(0), tmp_path).read_bytes() == first


def test_every_format_version_has_its_files():
    """These files are never regenerated: they stand for the ones that users have saved."""
    found = {(path.parent.name, storage.unseal(path)[0]["format"]) for path in FIXTURES.glob("*/*.gmmnet")}
    assert found == {(f"v{version}", version) for version in range(1, storage.FORMAT_VERSION + 1)}


@pytest.mark.parametrize("name", ["mixture", "exact"])
def test_files_of_format_3_keep_their_reading_rules_costs_and_profile(name):
    """A taught classifier, with an amount, a missing code, fences and pooled levels."""
    model = gmmnet.load(FIXTURES / "v3" / f"taught-{name}.gmmnet")
    rows = [
        {"age": 35, "fee": "$20.50", "plan": "basic"},
        {"age": -999, "fee": 12, "plan": "family"},
        {"age": 52, "fee": 1e9, "plan": "new"},
    ]
    when_saved = [[-8.983984, -13.157225], [-5.23946, -5.624805], [-17.487804, -17.912341]]
    np.testing.assert_allclose(model.log_joint(rows), when_saved, atol=1e-3)
    assert model.outlier(rows).tolist() == [False, False, True]
    assert (model.header.kind, model.costs) == ("classifier", {"leave": 5, "stay": 1})
    assert model.with_contamination(0.05).outlier_threshold == pytest.approx(-18.312118)
    assert gmmnet.drift(model, [rows[0]] * 100).drifted


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *(("v2", name) for name in ("mixture", "exact", "sigmoid", "relu", "deep-relu")),
        ("v3", "mixture"),
        ("v3", "exact"),
    ],
)
def test_files_with_levels_and_warps_still_open(version, name):
    model = gmmnet.load(FIXTURES / version / f"colours-{name}.gmmnet")
    # The pair of format 1 on one axis, where 2 is warped to 0.5 by a slope of 1/4, and is seldom blank.
    number = np.exp([-2.043939, -1.043939]) / 2 / 4 * [0.9, 0.8]
    colours = {"red": [0.5, 0.2], None: [0.25, 0.2], "teal": [0.25, 0.6], "unheard of": [0.25, 0.6]}
    found = model.log_joint([[colour, 2] for colour in colours])
    tolerance = 1e-5 if name in ("mixture", "exact") else 0.06
    np.testing.assert_allclose(found, np.log(number * list(colours.values())), atol=tolerance)
    assert model.levels == {"colour": ["red", None]}
    assert b"teal" not in pickle.dumps(model)


def test_files_of_format_2_keep_their_class_thresholds_and_their_fit_before_tuning():
    # Half of N(-1, 1) against half of N(1, 1), which accept 2 and 3 deviations. Both were a tenth as wide.
    mixture, network = (
        gmmnet.load(FIXTURES / "v2" / f"tuned-{name}.gmmnet") for name in ("mixture", "exact")
    )
    for model in mixture, network:
        assert model.outlier([[-3.1], [-2.9], [3.9], [4.1]]).tolist() == [True, False, False, True]
    assert np.abs(mixture.sample(500, 0)[0]).std() == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("name", ["mixture", "exact", "blanks"])
def test_files_of_format_2_keep_a_low_rank_and_their_tables_for_blanks(name):
    # Half of N((-1, 0), diag(4, 1)) against half of N((1, 0), diag(1, 9)), as the identity plus a direction.
    model = gmmnet.load(FIXTURES / "v2" / f"directions-{name}.gmmnet")
    wanted = np.array([-1 / 2 - 9 / 2 - np.log(2), -1 / 2 - np.log(3)]) - np.log(4 * np.pi)
    np.testing.assert_allclose(model.log_joint([[1, 3]])[0], wanted, atol=1e-5)
    if name != "exact":
        wanted = np.array([-1 / 2 - np.log(2), 0]) - np.log(8 * np.pi) / 2
        np.testing.assert_allclose(model.log_joint([[1, np.nan]])[0], wanted, atol=1e-5)


def test_files_of_format_1_still_open():
    folder = FIXTURES / "v1"
    normal = gmmnet.load(folder / "standard-normal.gmmnet")
    assert normal.score_samples([[0.0]]) == pytest.approx(-0.918939, abs=1e-6)

    # Half of N((-1, 0), I) against half of N((1, 0), I), as a mixture and as networks.
    for name in ("mixture", "exact", "sigmoid", "relu", "deep-relu"):
        model = gmmnet.load(folder / f"pair-{name}.gmmnet")
        tolerance = 1e-5 if name in ("mixture", "exact") else 0.06
        np.testing.assert_allclose(model.log_joint([[0.5, 0]]), [[-3.656024, -2.656024]], atol=tolerance)
        assert model.classes.tolist() == ["left", "right"]
        assert (model.columns, model.outlier_threshold) == (("x", "y"), -7.0)
        assert model.metadata["target"] == "side"

    square = gmmnet.load(folder / "unit-square.gmmnet")
    assert square.certificate.margin == 0.05
    np.testing.assert_allclose(square.scores([[0.5, 0.5], [2, 0.5]]).max(axis=1), [1, 0.5], atol=1e-3)


@pytest.mark.parametrize("kind", [None, "sigmoid"])
def test_every_truncation_and_bit_flip_is_refused(tmp_path, kind):
    mixture = random_mixture(2, 3).replace(**NAMED)
    path = saved(gmmnet.compile(mixture, kind) if kind else mixture, tmp_path)
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for trial in range(1000):
        damaged, position = bytearray(content), rng.integers(len(content))
        if trial % 4:
            damaged[position] ^= 1 << rng.integers(8)
        else:
            del damaged[position:]
        path.write_bytes(damaged)
        with pytest.raises(gmmnet.RefusalError, match=r"model\.gmmnet"):
            gmmnet.load(path)


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", pickle.dumps([1, 2]), safetensors.numpy.save({"w": np.ones(3)})]
)
def test_a_foreign_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "other.bin").write_bytes(content)
    with pytest.raises(gmmnet.RefusalError, match=r"other\.bin is not a gmmnet model"):
        gmmnet.load(tmp_path / "other.bin")


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "next.gmmnet").write_bytes(storage.seal({"format": storage.FORMAT_VERSION + 1}, {}))
    with pytest.raises(gmmnet.RefusalError, match=r"next\.gmmnet has format version .* Upgrade"):
        gmmnet.load(tmp_path / "next.gmmnet")


def spoiled_tensors(tensors):
    for name, array in tensors.items():
        if name != "sha256":
            yield {key: value for key, value in tensors.items() if key != name}
            for wrong in (array[..., :0], array[None], np.full(array.shape, np.nan)):
                yield tensors | {name: wrong}
            if array.dtype.kind == "i" or name in ("weights", "covariances"):
                yield tensors | {name: -1 - array}


@pytest.mark.parametrize("kind", [None, "exact", "deep-relu"])
def test_impossible_tensors_under_a_valid_checksum_are_refused(tmp_path, kind):
    mixture = random_mixture(3, 2)
    path = saved(gmmnet.compile(mixture, kind) if kind else mixture, tmp_path)
    description, tensors = storage.unseal(path)
    for spoiled in spoiled_tensors(tensors):
        path.write_bytes(storage.seal(description, spoiled))
        with pytest.raises(gmmnet.RefusalError, match="impossible model"):
            gmmnet.load(path)


def spoiled_descriptions(node):
    """Copies of a JSON tree, each with one value replaced by something odd."""
    yield from (None, -1, 10**30, "x", [], [[1]], {"x": 1})
    if isinstance(node, dict):
        for key, child in node.items():
            yield from (node | {key: spoiled} for spoiled in spoiled_descriptions(child))
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from (
                [*node[:index], spoiled, *node[index + 1 :]] for spoiled in spoiled_descriptions(child)
            )


@pytest.mark.parametrize("kind", [None, "exact"])
def test_any_description_is_refused_or_gives_a_working_model(tmp_path, kind):
    mixture = random_mixture(4, 3, family="diag").replace(**NAMED)
    path = saved(gmmnet.compile(mixture, kind) if kind else mixture, tmp_path)
    description, tensors = storage.unseal(path)
    for spoiled in spoiled_descriptions(description):
        path.write_bytes(storage.seal(spoiled, tensors))
        try:
            model = gmmnet.load(path)
        except gmmnet.RefusalError:
            continue
        assert model.predict(np.zeros((2, 3))).shape == (2,), json.dumps(spoiled)


def test_loading_and_predicting_import_nothing_heavy(tmp_path):
    script = (
        "import sys, gmmnet; gmmnet.load(sys.argv[1]).predict([[0, 0, 0, 0]]);"
        "print(*{'sklearn', 'onnx', 'matplotlib', 'torch', 'pandas', 'scipy.stats'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, saved(random_mixture(0), tmp_path)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == ""
