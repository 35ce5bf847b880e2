"""Every network, in both precisions, either refuses or meets Definition 1."""

import re
from dataclasses import replace

import numpy as np
import pytest

import gmmnet
import reference
from definition_one import (
    FAMILIES,
    LAYOUTS,
    TRAITS,
    assert_meets_contract,
    dense_log_joint,
    hard_mixture,
    mixture_with,
    probes,
    standard_normal,
    violations,
)
from gmmnet.compiler import NETWORK_KINDS, compare
from samples import random_mixture

WIDTHS = (1, 2, 5, 16, 33, 64)
DELTAS = (0.1, 0.02, 0.3, 0.05, 0.9)
PRACTICAL = ("exact", "sigmoid", "softplus", "relu", "deep-relu")


def cases(kind):
    """Each trait at each width. The largest networks get fewer components, so that a dense copy is small."""
    for seed, (columns, trait) in enumerate((columns, trait) for columns in WIDTHS for trait in TRAITS):
        delta, labels = DELTAS[seed % len(DELTAS)], (0, 1, 1, 1)
        if kind == "staircase":
            delta, labels = 0.9, (0, 1) if columns < 5 else (0,)
        if kind == "relu" and columns > 16:
            delta, labels = max(delta, 0.3), (0, 1)
        yield hard_mixture(seed, columns, trait, FAMILIES[seed % 3], labels), delta


def tightest_network(mixture, kind, dtype):
    with pytest.raises(gmmnet.RefusalError) as refusal:
        gmmnet.compile(mixture, kind, 1e-17, dtype=dtype)
    smallest = float(re.search(r"delta (\S+) \(the smallest", str(refusal.value))[1])
    return gmmnet.compile(mixture, kind, smallest, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", NETWORK_KINDS)
@pytest.mark.slow
def test_each_network_refuses_or_meets_definition_one(kind, dtype):
    compiled = []
    for mixture, delta in cases(kind):
        try:
            network = gmmnet.compile(mixture, kind, delta, dtype=dtype)
        except gmmnet.RefusalError:
            compiled.append(False)
            continue
        compiled.append(True)
        assert network.dtype == dtype
        assert network.certificate.delta <= delta
        assert_meets_contract(mixture, network, probes(mixture, network, 4 if kind == "staircase" else 60))
    narrow = compiled[: WIDTHS.index(16) * len(TRAITS) + len(TRAITS)]
    if kind in PRACTICAL:
        assert np.mean(narrow) >= (1 if dtype == np.float64 else 0.6)
    elif dtype == np.float64:
        assert np.mean(narrow) >= 0.5


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", PRACTICAL)
def test_levels_and_warps_meet_definition_one(kind, layout):
    seed = PRACTICAL.index(kind) + list(LAYOUTS).index(layout)
    mixture = mixture_with(layout, seed, family=FAMILIES[seed % 3], components=4)
    # The first is float32 wherever that holds.
    for dtype in (None, np.float64):
        network = gmmnet.compile(mixture, kind, 0.2, dtype=dtype)
        assert_meets_contract(mixture, network, probes(mixture, network))
    assert network.certified(mixture.sample(100, 0)[0]).mean() > 0.5


@pytest.mark.parametrize(
    ("kind", "layout"), [("tanh", "text"), ("tanh", "levels"), ("tanh", "warps"), ("staircase", "mixed")]
)
def test_the_delicate_networks_carry_levels_and_warps_too(kind, layout):
    mixture = mixture_with(layout, components=2, labels=[0, 1], **{"numbers": 1} if layout != "text" else {})
    network = gmmnet.compile(mixture, kind, 0.9, 0.2)
    assert_meets_contract(mixture, network, probes(mixture, network, 4))


@pytest.mark.parametrize("layout", ["spikes", "text"])
@pytest.mark.parametrize("kind", ["exact", "softplus"])
def test_levels_and_warps_hold_at_the_smallest_delta_that_compiles(kind, layout):
    mixture = mixture_with(layout)
    network = tightest_network(mixture, kind, "float32")
    assert_meets_contract(mixture, network, probes(mixture, network, 500))


@pytest.mark.parametrize("trait", ["offset", "correlated"])
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [(kind, "float32") for kind in PRACTICAL]
    + [(kind, "float64") for kind in ("exact", "sigmoid", "softplus", "tanh")],
)
def test_contract_holds_at_the_smallest_delta_that_compiles(kind, dtype, trait):
    mixture = hard_mixture(1, 3, trait, labels=(0, 1, 1))
    network = tightest_network(mixture, kind, dtype)
    assert_meets_contract(mixture, network, probes(mixture, network, 500))


@pytest.mark.parametrize(("kind", "columns"), [("exact", 100), ("sigmoid", 96), ("softplus", 110)])
def test_the_estimate_allows_for_equal_terms_added_one_by_one(kind, columns):
    mixture = gmmnet.Mixture([1.0], np.zeros((1, columns)), np.ones((1, columns)))
    network = tightest_network(mixture, kind, "float32")
    rows = (np.linspace(0, 1.3, 1000)[:, None] * np.ones(columns)).astype(np.float32)
    values = rows
    for weights, bias, activation in network.dense_layers():
        sums = sum(np.outer(column, weight) for column, weight in zip(values.T, weights.T, strict=True))
        values = reference.ACTIVATIONS[activation](sums + bias)
    found = np.log(values) + network.log_scale
    assert network.certificate.rounding == "estimated"
    assert not violations(network.certificate, found, reference.log_joint(mixture, rows)).any()


@pytest.mark.parametrize("kind", PRACTICAL)
def test_the_check_fails_when_a_weight_is_corrupted(kind):
    mixture = random_mixture(0)
    network = gmmnet.compile(mixture, kind)
    first, *rest = network.layers
    weights = first.factors[0].weights.copy()
    weights[2, 1, 1] *= 1.05
    factors = (replace(first.factors[0], weights=weights), *first.factors[1:])
    corrupted = network.replace(layers=[replace(first, factors=factors), *rest])
    rows = probes(mixture, network)
    truth = reference.log_joint(mixture, rows)
    assert not violations(network.certificate, dense_log_joint(network, rows), truth).any()
    assert violations(network.certificate, dense_log_joint(corrupted, rows), truth).any()


@pytest.mark.parametrize("columns", [2, 8])
@pytest.mark.slow
def test_the_staircase_builds_and_holds(columns):
    mixture = standard_normal(columns)
    network = gmmnet.compile(mixture, "staircase", 0.1)
    assert network.hidden_units[0] == 2 * columns
    assert_meets_contract(mixture, network, probes(mixture, network, 20))


@pytest.mark.parametrize("kind", ["sigmoid", "relu", "deep-relu"])
def test_one_threshold_keeps_a_narrow_class_from_hiding_a_wide_one(kind):
    mixture = gmmnet.Mixture([0.5, 0.5], np.zeros((2, 16)), [np.eye(16), 9 * np.eye(16)], ["narrow", "wide"])
    network = gmmnet.compile(mixture, kind)
    rows, labels = mixture.sample(20_000, 0)
    predicted, certified = network.predict(rows), network.certified(rows)
    assert np.mean(predicted != labels) < 0.005
    assert certified.mean() > 0.98
    assert (predicted == mixture.classes[reference.log_joint(mixture, rows).argmax(axis=1)])[certified].all()


@pytest.mark.parametrize("kind", NETWORK_KINDS)
def test_no_row_at_a_boundary_is_wrongly_certified(kind):
    mixture = gmmnet.Mixture([0.3, 0.7], [[-1.0], [1.0]], [[1.0], [1.0]], [0, 1])
    network = gmmnet.compile(mixture, kind, 0.3)
    boundary = np.log(3 / 7) / 2
    distances = np.geomspace(1e-9, 2, 60)
    rows = (boundary + np.append(-distances, distances))[:, None]
    certified = network.certified(rows)
    assert (network.predict(rows) == (rows[:, 0] > boundary))[certified].all()
    assert certified[[59, -1]].all()
    assert certified.mean() < 1 or network.certificate.delta < 1e-9


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", PRACTICAL)
def test_enormous_and_non_finite_rows_are_never_certified(kind, family):
    mixture = random_mixture(3, family=family, outlier_threshold=-15)
    mixture = mixture.replace(means=mixture.means * 1e-3, covariances=mixture.covariances * 1e-6)
    signs = np.random.default_rng(0).choice([-1, 0, 1], (40, 4)) + np.eye(4)[0] / 2
    rows = np.concatenate([signs * size for size in (1e10, 1e20, 1e30, 2e38, 1e300, np.nan)])
    for dtype in (np.float32, np.float64):
        network = gmmnet.compile(mixture, kind, 0.3, dtype=dtype)
        assert not network.certified(rows).any()
        assert network.outlier(rows).all()


def test_deep_relu_holds_in_float32_where_the_others_cannot():
    mixture = gmmnet.Mixture([0.5, 0.5], np.zeros((2, 64)), [np.ones(64), np.full(64, 1e6)], [0, 1])
    accepted = [option.kind for option in compare(mixture, 0.1, dtype=np.float32) if not option.refusal]
    assert accepted == ["deep-relu"]
    network = gmmnet.compile(mixture, "deep-relu", 0.1, dtype=np.float32)
    assert_meets_contract(mixture, network, probes(mixture, network))


@pytest.mark.parametrize("size", [2, 3, 5, 8, 13])
def test_deep_relu_merges_classes_of_any_size(size):
    labels = [0] * size + [1] + [2] * (size - 1)
    mixture = random_mixture(size, 2, len(labels), gap=1.0, labels=labels)
    network = gmmnet.compile(mixture, "deep-relu", 0.01)
    assert_meets_contract(mixture, network, probes(mixture, network))


@pytest.mark.parametrize(
    ("family", "columns", "count"), [("diag", 128, 64), ("full", 32, 10), ("full", 8, 6)]
)
def test_exact_is_tight_on_float32_rows_at_a_large_offset(family, columns, count):
    mixture = random_mixture(0, columns, count, family=family, offset=1e4)
    network = gmmnet.compile(mixture, delta=0.005, dtype="float32")  # so every margin above 0.01 is certified
    assert (network.certificate.rounding, network.certificate.float64_rows) == ("bounded", False)
    rows = probes(mixture, network)[::5]
    assert_meets_contract(mixture, network, rows)
    assert network.certified(rows[:12]).all()


def test_exact_compiles_and_never_underflows_at_any_width():
    mixture = random_mixture(0, 1000, 3, family="diag")
    network = gmmnet.compile(mixture, dtype=np.float32)
    rows = (3 * mixture.sample(4, 0)[0]).astype(np.float32)
    np.testing.assert_allclose(network.log_joint(rows), reference.log_joint(mixture, rows), rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-150, 1e-42, 1e-20, 1e20, 1e42, 1e150])
@pytest.mark.parametrize("kind", PRACTICAL)
def test_extreme_units_fall_back_to_float64_where_float32_cannot_hold_them(kind, scale):
    unit = random_mixture(2, 3, 4)
    mixture = unit.replace(means=unit.means * scale, covariances=unit.covariances * scale**2)
    network = gmmnet.compile(mixture, kind, 0.1)
    assert network.dtype == (np.float32 if 1e-30 < scale < 1e30 else np.float64)
    assert_meets_contract(mixture, network, probes(mixture, network))
