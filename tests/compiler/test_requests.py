"""Sizes, the certificate's figures, the choice of precision, and refusals."""

import logging
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.stats import chi2

import gmmnet
import reference
from definition_one import (
    FAMILIES,
    assert_meets_contract,
    hard_mixture,
    mixture_with,
    probes,
    standard_normal,
    violations,
)
from gmmnet.compiler import NETWORK_KINDS, compare
from samples import random_mixture


@pytest.mark.parametrize(("kind", "most"), [("sigmoid", 129), ("relu", 4900), ("deep-relu", 1050)])
def test_size_for_one_standard_normal(kind, most):
    assert sum(gmmnet.compile(standard_normal(64), kind, 0.1, 0.01).hidden_units) <= most


def test_smooth_and_exact_sizes_do_not_depend_on_delta():
    mixture = random_mixture(0, columns=3, components=5)
    for delta in (0.3, 0.001):
        assert gmmnet.compile(mixture, "exact", delta).hidden_units == (15, 5)
        for kind in ("sigmoid", "softplus", "tanh"):
            assert gmmnet.compile(mixture, kind, delta).hidden_units == (30, 5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("labels", [[0], [0, 1], [0, 1, 1, 1, 1, 1, 2, 2]])
def test_compare_foretells_what_compile_gives(family, labels):
    mixture = random_mixture(1, 3, len(labels), family=family, labels=labels)
    options = compare(mixture, 0.4)
    assert tuple(option.kind for option in options) == NETWORK_KINDS
    for option in options:
        network = gmmnet.compile(mixture, option.kind, 0.4)
        assert (option.hidden_units, option.parameters) == (network.hidden_units, network.parameters)
        assert (option.dtype, option.certificate) == (network.dtype.name, network.certificate)
        assert option.bytes == network.parameters * network.dtype.itemsize
        if option.kind not in ("exact", "staircase"):
            names = {layer.activation.name for layer in network.layers[:-1]}
            assert names == {option.kind.removeprefix("deep-")}


@pytest.mark.parametrize(
    ("layout", "family"), [("mixed", "tied"), ("text", "full"), ("warps", "diag"), ("marks", "full")]
)
def test_compare_foretells_networks_with_levels_and_warps(layout, family):
    mixture = mixture_with(layout, family=family, components=3)
    for option in compare(mixture, 0.4)[:-1]:
        if option.refusal:
            assert option.refusal.startswith("The tanh network")
            continue
        network = gmmnet.compile(mixture, option.kind, 0.4)
        assert (option.hidden_units, option.parameters) == (network.hidden_units, network.parameters)
        assert (option.dtype, option.certificate) == (network.dtype.name, network.certificate)
        assert [name for _, _, name in network.dense_layers()[:3]] == ["relu"] * 3


@pytest.mark.parametrize("layout", ["mixed", "text", "spikes", "many levels"])
def test_the_threshold_covers_all_but_q_of_rows_with_levels_and_warps(layout):
    mixture = mixture_with(layout)
    certificate = gmmnet.compile(mixture, "sigmoid", 0.1, 0.05).certificate
    rows, labels = mixture.sample(4000, 0)
    own = reference.log_joint(mixture, rows)[np.arange(len(rows)), labels]
    for label in mixture.classes:
        assert np.mean(own[labels == label] < certificate.log_threshold) <= 0.05
    if layout in ("text", "many levels"):  # where no warp's range is added to it
        assert certificate.log_threshold > np.quantile(own, 0.05) - 12
    assert ("no blank number" in " ".join(str(gmmnet.compile(mixture).certificate).split())) == (
        layout == "mixed"
    )


def test_a_step_too_steep_for_float32_moves_the_network_to_float64():
    warp = {"knots": [0, 1e-3, 1000, 1000.00001, 2000], "heights": [-2, -1, 0, 1, 2]}
    mixture = mixture_with("warps", numbers=1).replace(
        described={"levels": [], "warps": [warp], "marked": []}
    )
    network = gmmnet.compile(mixture)
    assert network.dtype == np.float64
    assert_meets_contract(mixture, network, probes(mixture, network))
    with pytest.raises(gmmnet.RefusalError, match="rounding could move"):
        gmmnet.compile(mixture, dtype="float32")


def test_a_float32_network_s_certificate_covers_float64_rows_beside_knots():
    mixture = mixture_with("spikes")
    network = gmmnet.compile(mixture, dtype="float32")
    rows = probes(mixture, gmmnet.compile(mixture, dtype="float64"))
    assert not violations(
        network.certificate, network.log_joint(rows), reference.log_joint(mixture, rows)
    ).any()


def test_structure_is_kept():
    count, columns = 40, 30
    for family, weights in (("diag", count * columns), ("tied", columns * (columns + 1) // 2)):
        network = gmmnet.compile(random_mixture(0, columns, count, family=family))
        assert network.parameters < weights + 1.1 * count * columns


@pytest.mark.parametrize("columns", [1, 16, 64])
def test_threshold_of_one_gaussian_is_its_chi_squared_quantile(columns):
    certificate = gmmnet.compile(standard_normal(columns), "sigmoid", 0.1, 0.02).certificate
    expected = -columns / 2 * np.log(2 * np.pi) - chi2.isf(0.02, columns) / 2 - np.log(1.1 / 0.9)
    assert certificate.log_threshold == pytest.approx(expected, abs=1e-9)
    assert (certificate.delta, certificate.q) == (0.1, 0.02)
    assert certificate.excess_risk == pytest.approx(0.12)


@pytest.mark.parametrize("trait", ["uneven", "widths"])
def test_no_class_falls_below_the_threshold_more_often_than_q(trait):
    mixture = hard_mixture(4, 6, trait)
    threshold = gmmnet.compile(mixture, "deep-relu", 0.01, q=0.05).certificate.log_threshold
    for index, label in enumerate(mixture.classes):
        own = mixture.labels == label
        weights = mixture.weights[own] / mixture.weights[own].sum()
        rows, _ = gmmnet.Mixture(weights, mixture.means[own], mixture.covariances[own]).sample(20_000, 0)
        assert np.mean(reference.log_joint(mixture, rows)[:, index] < threshold) < 0.05 + 0.005


@pytest.mark.parametrize("kind", NETWORK_KINDS[:-1])
def test_the_floor_never_hides_an_outlier(kind):
    mixture = random_mixture(0, 2, 100, 100, outlier_threshold=-16.0)
    network = gmmnet.compile(mixture, kind, 0.5)
    assert network.certificate.log_threshold < -16
    rows = np.geomspace(1, 1e4, 300)[:, None] * [1, -0.5]
    density = np.logaddexp.reduce(reference.log_joint(mixture, rows), axis=1)
    clear = np.abs(density + 16) > np.log(3)
    assert (network.outlier(rows) == (density < -16))[clear].all()


def test_the_network_carries_the_mixtures_names():
    fields = {"columns": ["a", "b"], "outlier_threshold": -9.0, "metadata": {"target": "tree", "fit": {}}}
    mixture = random_mixture(0, 2, 3, labels=["oak", "élm", "oak"]).replace(**fields)
    network = gmmnet.compile(mixture, "softplus")
    assert (network.kind, network.classes.tolist(), network.columns) == (
        "softplus",
        ["oak", "élm"],
        ("a", "b"),
    )
    assert (network.outlier_threshold, network.metadata) == (-9.0, {"target": "tree"})


def test_components_without_weight_are_left_out():
    full = random_mixture(0, 3, 4, labels=[1, 0, 1, 0])
    mixture = full.replace(weights=[0.5, 0.0, 0.25, 0.25])
    network = gmmnet.compile(mixture)
    assert network.hidden_units == (9, 3)
    assert_meets_contract(mixture, network, probes(full, network))


def test_falling_back_to_float64_is_announced(caplog):
    with caplog.at_level(logging.INFO, "gmmnet"):
        assert gmmnet.compile(standard_normal(2), "sigmoid", 0.1).dtype == np.float32
        assert gmmnet.compile(standard_normal(64), "sigmoid", 0.001, dtype="float64").dtype == np.float64
        assert not caplog.records
        assert gmmnet.compile(standard_normal(64), "sigmoid", 0.001).dtype == np.float64
    assert "uses float64" in caplog.text


@pytest.mark.parametrize("covariances", [[[1.0], [1.0]], [[[1.0]], [[1.0]]], [[[1.0]]]])
def test_the_default_precision_can_hold_the_rows(covariances, caplog):
    # Float32 values near 1e8 are 8 apart, so in float32 both means would be one row.
    mixture = gmmnet.Mixture([0.5, 0.5], [[1e8 - 2], [1e8 + 2]], covariances, [0, 1])
    with caplog.at_level(logging.INFO, "gmmnet"):
        network = gmmnet.compile(mixture)
        assert network.predict(mixture.means.astype(network.dtype)).tolist() == [0, 1]
        assert "uses float64" in caplog.text
        assert compare(mixture)[0].dtype == "float64"
        assert gmmnet.compile(mixture, dtype="float32").dtype == np.float32
    assert "covers only rows that are already float32" in caplog.text


def test_exact_compiles_however_low_the_outlier_threshold():
    network = gmmnet.compile(gmmnet.Mixture([1.0], [[0.0]], [[1.0]], outlier_threshold=-5000))
    assert network.certificate.log_threshold < -5000
    assert network.outlier([[99.0], [101.0]]).tolist() == [False, True]
    assert network.log_joint([[99.0]])[0, 0] == pytest.approx(-4901.418939, abs=1e-6)
    network = gmmnet.compile(gmmnet.Mixture([1.0], [[0.0]], [[1.0]], outlier_threshold=-5e29))
    assert network.outlier([[0.9e15], [1.1e15]]).tolist() == [False, True]


def test_the_certificate_says_whether_rounding_is_proved():
    bounded, estimated = (gmmnet.compile(standard_normal(n), "sigmoid", 0.1).certificate for n in (8, 48))
    assert (bounded.rounding, estimated.rounding) == ("bounded", "estimated")
    assert "assumes" in str(bounded)
    assert "not proved" in " ".join(str(estimated).split())


@pytest.mark.parametrize(
    ("kind", "columns", "delta", "dtype"),
    [
        ("sigmoid", 40, 1e-3, "float32"),
        ("exact", 4, 1e-7, "float32"),
        ("exact", 4, 1e-300, None),
        ("deep-relu", 16, 1e-5, "float32"),
        ("tanh", 24, 1e-4, None),
        ("softplus", 4, 1e-13, "float64"),
    ],
)
def test_every_suggested_remedy_works(kind, columns, delta, dtype):
    mixture = random_mixture(0, columns, 3)
    with pytest.raises(gmmnet.RefusalError) as refusal:
        gmmnet.compile(mixture, kind, delta, dtype=dtype)
    remedies = str(refusal.value).split("Use ")[1]
    smallest = float(re.search(r"delta (\S+) \(the smallest", remedies)[1])
    gmmnet.compile(mixture, kind, smallest, dtype=dtype)
    with pytest.raises(gmmnet.RefusalError):
        gmmnet.compile(mixture, kind, 0.9 * smallest, dtype=dtype)
    assert ("dtype float64" in remedies) == (dtype == "float32")
    if dtype == "float32":
        gmmnet.compile(mixture, kind, delta, dtype="float64")
    for others in re.findall(r"another network \((.*)\)", remedies):
        for other in others.split(", "):
            gmmnet.compile(mixture, other, delta, dtype=dtype)


def test_a_request_that_needs_two_changes_names_both():
    mixture = gmmnet.Mixture([0.5, 0.5], [[0.0], [1e9]], [[1.0], [1.0]], [0, 1])
    with pytest.raises(
        gmmnet.RefusalError, match=r"Use network exact with dtype float64 and delta"
    ) as refusal:
        gmmnet.compile(mixture, "sigmoid", 1e-9, dtype="float32")
    gmmnet.compile(mixture, "exact", float(str(refusal.value).split()[-1][:-1]), dtype="float64")


def test_a_staircase_that_no_float_carries_is_refused_with_its_figures():
    with pytest.raises(gmmnet.RefusalError, match=r"2,41\d,\d{3} hidden units.*float64.*sigmoid"):
        gmmnet.compile(standard_normal(256), "staircase", 0.1)


@pytest.mark.parametrize(("kind", "delta"), [("relu", 1e-9), ("staircase", 1e-4)])
def test_size_is_refused_before_allocation(kind, delta):
    mixture = random_mixture(0, 64, 50, family="diag")
    tracemalloc.start()
    try:
        with pytest.raises(gmmnet.RefusalError, match="past the limit"):
            gmmnet.compile(mixture, kind, delta)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("network", ["gelu", "", None, ["relu"]]),
        ("delta", [0, 1, -0.1, np.nan, np.inf, "0.1", None, True]),
        ("q", [0, 1, 2.0, np.nan, None]),
        ("dtype", ["float16", int, "nonsense", 3, "f4,,"]),
    ],
)
def test_bad_arguments_are_refused_by_name(name, values):
    for value in values:
        with pytest.raises(gmmnet.RefusalError, match=f"^{name} must"):
            gmmnet.compile(standard_normal(1), **{name: value})


def test_only_a_mixture_compiles():
    with pytest.raises(gmmnet.RefusalError, match="not a Network"):
        gmmnet.compile(gmmnet.compile(standard_normal(1)))


def test_compiling_imports_nothing_heavy():
    script = (
        "import sys, gmmnet; gmmnet.compile(gmmnet.Mixture([1], [[0]], [[1]]), 'deep-relu');"
        "sys.exit(bool({'scipy.stats', 'sklearn', 'numba', 'onnx'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
