"""Every network, in every precision, through every runtime, against the plain reference."""

from functools import cache

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import export_runtimes as runtimes
import gmmnet
import reference
from definition_one import log_jacobian, mixture_with, probes
from gmmnet.compiler import NETWORK_KINDS
from samples import random_mixture

TEXT, NUMBERS = ["oak", "élm", "fir", "oak", "oak"], [7, -2, 40, 7, 7]
NEEDS_FLOAT64 = ("tanh", "staircase")  # the compiler refuses these in float32 for this model
NETWORKS = [
    (kind, dtype)
    for kind in NETWORK_KINDS
    for dtype in ("float32", "float64")
    if dtype == "float64" or kind not in NEEDS_FLOAT64
]


@cache
def case(kind, dtype):
    """The mixture, its network, and batches of 0, 1 and 1,000 rows and of rows that no sensor should give."""
    turn = NETWORK_KINDS.index(kind) + (dtype == "float64")
    labels, family = (TEXT, NUMBERS)[turn % 2], ("full", "diag", "tied")[turn % 3]
    # A staircase has tens of thousands of units a component even at a loose bound.
    count, delta, q = (3, 0.7, 0.2) if kind == "staircase" else (5, 0.1, 0.01)
    mixture = random_mixture(
        turn, 2, count, family=family, gap=6, offset=100, labels=labels[:count], outlier_threshold=-7.0
    )
    if dtype == "float32":
        mixture = mixture.replace(class_thresholds=[-9.0, -5.0, -7.0])
    network = gmmnet.compile(mixture, kind, delta=delta, q=q, dtype=dtype)
    rows = mixture.sample(1000, random_state=0)[0]
    rows[::4] = 100 + (rows[::4] - 100) * 3
    largest = 0.9 * float(np.finfo(dtype).max)
    cells = [np.nan, np.inf, -np.inf, 1e30, -1e30, largest, -largest]
    broken = [row for cell in cells for row in ([cell, 100], [100, cell], [cell, -cell], [cell, cell])]
    return mixture, network, [np.array(batch, dtype) for batch in (rows[:0], rows[1:2], rows, broken)]


def assert_meets_certificate(mixture, network, rows, logs):
    truth, certificate = reference.log_joint(mixture, rows), network.certificate
    above = truth >= certificate.log_threshold
    assert logs.shape == truth.shape
    assert np.abs(np.expm1(logs[above] - truth[above])).max(initial=0) <= certificate.delta
    assert (logs[~above] <= certificate.log_threshold + np.log1p(certificate.delta)).all()
    return truth


def assert_contract(kind, dtype, results):
    mixture, network, batches = case(kind, dtype)
    for rows, outputs in zip(batches[:3], results, strict=False):
        logs = outputs["log_joint"]
        assert logs.dtype == dtype
        truth = assert_meets_certificate(mixture, network, rows, logs)
        if "label" in outputs:
            assert_decisions(mixture, outputs, truth)
    broken = results[3]
    assert (broken["log_joint"] <= network.certificate.log_threshold + 1).all()
    if "label" in broken:
        assert results[2]["certified"].mean() > 0.2
        assert (results[2]["certified"][:200] == network.certified(batches[2][:200])).all()
        assert not broken["certified"].any()
        assert broken["outlier"].all()
        np.testing.assert_allclose(broken["probabilities"][:12], 1 / 3, rtol=1e-6)
        assert (broken["label"][:12] == mixture.classes[0]).all()


def assert_decisions(mixture, outputs, truth):
    logs, certified = outputs["log_joint"].astype(np.float64), outputs["certified"]
    assert outputs["label"].shape == certified.shape == outputs["outlier"].shape == (len(truth),)
    assert outputs["label"].tolist() == mixture.classes[logs.argmax(axis=1)].tolist()
    assert outputs["label"][certified].tolist() == mixture.classes[truth.argmax(axis=1)][certified].tolist()
    floored = np.maximum(logs, -1e300)
    np.testing.assert_allclose(outputs["probabilities"], softmax(floored, axis=1), atol=2e-6)
    if mixture.header.class_thresholds is not None:
        assert (outputs["outlier"] == (logs < mixture.header.class_thresholds).all(axis=1)).all()
    else:
        assert (outputs["outlier"] == (logsumexp(floored, axis=1) < mixture.outlier_threshold)).all()


@pytest.mark.parametrize(
    ("kind", "runtime", "dtype"),
    [
        (kind, *pair)
        for kind in NETWORK_KINDS
        for pair in runtimes.COMBINATIONS
        if (kind, pair[1]) in NETWORKS
    ],
)
def test_every_network_keeps_its_certificate_in_every_runtime(kind, runtime, dtype, tmp_path):
    _, network, batches = case(kind, dtype)
    assert_contract(kind, dtype, runtimes.RUNNERS[runtime](network, tmp_path, batches))


@pytest.mark.slow
def test_every_network_keeps_its_certificate_in_the_browser_runtime(tmp_path):
    results = runtimes.onnxruntime_web([case(*choice)[1:] for choice in NETWORKS], tmp_path)
    for choice, outputs in zip(NETWORKS, results, strict=True):
        assert_contract(*choice, outputs)


@pytest.mark.parametrize(
    ("kind", "dtype", "runtime"),
    [
        (kind, dtype, runtime)
        for kind, dtype in NETWORKS
        for runtime in ("onnxruntime", "openvino")
        if (runtime, dtype) in runtimes.COMBINATIONS and kind != "softplus"
    ],
)
def test_the_plain_chain_keeps_the_certificate(kind, dtype, runtime, tmp_path):
    mixture, network, batches = case(kind, dtype)
    results = runtimes.RUNNERS[runtime](network, tmp_path, batches[:3], plain=True)
    for rows, outputs in zip(batches, results, strict=False):
        assert list(outputs) == ["scores"]
        scores = outputs["scores"].astype(np.float64)
        with np.errstate(divide="ignore"):
            logs = np.log(scores) if network.output == "density" else scores
        assert_meets_certificate(mixture, network, rows, logs + network.log_scale)


@cache
def mixed_case(layout, kind, dtype):
    """As `case`, with levels and warps. The last batch has numbers that are no codes, or are not finite."""
    family = {"exact": "full", "sigmoid": "tied", "deep-relu": "diag"}[kind]
    mixture = mixture_with(layout, family=family, components=5, labels=TEXT, outlier_threshold=-12.0)
    network = gmmnet.compile(mixture, kind, delta=0.3, dtype=dtype)
    rows = probes(mixture, network, 200)
    spoilt = [(column, cell) for column in range(rows.shape[1]) for cell in (np.nan, np.inf, -np.inf)]
    for column, levels in mixture.levels.items():
        spoilt += [(column, cell) for cell in (-2, -0.5, 1e-20, 1.000001, len(levels), 1e30)]
    broken = np.tile(rows[0], (len(spoilt), 1))
    for row, (column, cell) in zip(broken, spoilt, strict=True):
        row[column] = cell
    return mixture, network, [rows[:0], rows[:1], rows, broken]


def assert_mixed_contract(choice, results):
    mixture, network, batches = mixed_case(*choice)
    for rows, outputs in zip(batches[:3], results, strict=False):
        truth = assert_meets_certificate(mixture, network, rows, outputs["log_joint"])
        if "label" in outputs:
            assert_decisions(mixture, outputs, truth)
    assert (results[3]["log_joint"] == -np.inf).all()
    if "label" in results[3]:
        assert results[2]["certified"][:200].mean() > 0.4
        assert not results[3]["certified"].any()


MIXED = [
    ("spikes", "exact", "float32"),
    ("mixed", "exact", "float64"),
    ("text", "sigmoid", "float32"),
    ("warps", "deep-relu", "float32"),
]
RARER = [
    ("one text column", "exact", "float32"),
    ("many levels", "exact", "float32"),
    ("levels", "sigmoid", "float32"),
    ("marks", "exact", "float32"),
    ("spikes", "sigmoid", "float64"),
    ("mixed", "deep-relu", "float32"),
]


@pytest.mark.parametrize(
    ("runtime", "choice"),
    [
        pytest.param(runtime, choice, marks=[pytest.mark.slow] * (choice in RARER))
        for runtime, dtype in runtimes.COMBINATIONS
        for choice in MIXED + RARER
        if choice[2] == dtype
    ],
    ids=str,
)
def test_levels_and_warps_keep_the_certificate_in_every_runtime(runtime, choice, tmp_path):
    _, network, batches = mixed_case(*choice)
    assert_mixed_contract(choice, runtimes.RUNNERS[runtime](network, tmp_path, batches))


@pytest.mark.slow
def test_levels_and_warps_keep_the_certificate_in_the_browser_runtime(tmp_path):
    results = runtimes.onnxruntime_web([mixed_case(*choice)[1:] for choice in MIXED], tmp_path)
    for choice, outputs in zip(MIXED, results, strict=True):
        assert_mixed_contract(choice, outputs)


@pytest.mark.parametrize("choice", MIXED, ids=str)
def test_a_plain_chain_lacks_only_the_jacobian(choice, tmp_path):
    mixture, network, (_, _, rows, _) = mixed_case(*choice)
    scores = runtimes.onnxruntime(network, tmp_path, [rows], plain=True)[0]["scores"].astype(np.float64)
    with np.errstate(divide="ignore"):
        logs = np.log(scores) if network.output == "density" else scores
    assert_meets_certificate(mixture, network, rows, logs + network.log_scale + log_jacobian(network, rows))


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino", "c", "litert"])
@pytest.mark.parametrize("kind", ["relu", "deep-relu"])
def test_a_row_that_overflows_inside_a_relu_is_not_certified(kind, runtime, tmp_path):
    correlated = 1e-4 * np.array([[[1, 0.9], [0.9, 1]]] * 2)
    mixture = gmmnet.Mixture([0.9, 0.1], [[0, 0], [0.05, 0]], correlated, [0, 1], outlier_threshold=0.0)
    network = gmmnet.compile(mixture, kind, delta=0.1, dtype="float32")
    rows = [[size * a, size * b] for size in (1e35, 1e37, 3e38) for a in (1, -1) for b in (1, -1, 0)]
    outputs = runtimes.run(runtime, network, tmp_path, rows)
    assert not outputs["certified"].any()
    assert outputs["outlier"].all()
