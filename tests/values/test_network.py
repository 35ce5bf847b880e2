"""Layers and networks, against matrices written out by hand."""

import pickle

import numpy as np
import pytest
from scipy.linalg import block_diag

import gmmnet
from gmmnet.base import factors
from gmmnet.network.activations import ACTIVATIONS, EXP, IDENTITY, SQUARE
from gmmnet.network.layer import Layer
from reference import ACTIVATIONS as REFERENCE_ACTIVATIONS

RNG = np.random.default_rng(0)
DENSE, BLOCKS, COLUMNS = RNG.normal(size=(3, 4)), RNG.normal(size=(2, 3, 2)), RNG.normal(size=(4, 2, 1))
TRIANGLES = np.tril(RNG.normal(size=(2, 4, 4)))
FACTORS_AND_MATRICES = [
    (factors.Dense(DENSE), DENSE),
    (factors.Triangular(TRIANGLES), np.vstack(TRIANGLES)),
    (factors.Block(BLOCKS, 2), block_diag(*BLOCKS)),
    (factors.Block(BLOCKS[:1], 2), block_diag(BLOCKS[0], BLOCKS[0])),
    (factors.Block(COLUMNS, 4), block_diag(*COLUMNS)),
    (factors.Diagonal(DENSE[0]), np.diag(DENSE[0])),
    (factors.Tile(4, 2), np.vstack([np.eye(4), np.eye(4)])),
    (factors.Gather(4, np.array([3, 0, 3])), np.eye(4)[[3, 0, 3]]),
    (factors.SegmentSum(np.array([0, 1, 4])), np.array([[1.0, 0, 0, 0], [0, 1, 1, 1]])),
]


def two_normals(dtype=np.float64, centre=0.0):
    """Half of N(centre - 1, 1) against half of N(centre + 1, 1), written down as a network."""
    root = np.sqrt(0.5)
    layers = [
        Layer((factors.Dense(np.full((2, 1), root)),), np.array([root, -root]), SQUARE),
        Layer((factors.Diagonal(-np.ones(2)),), np.zeros(2), EXP),
        Layer((factors.SegmentSum(np.arange(3)),), np.zeros(2), IDENTITY),
    ]
    return gmmnet.Network(
        kind="exact",
        centre=np.array([centre], dtype),
        layers=[layer.astype(dtype) for layer in layers],
        output="density",
        classes=["left", "right"],
        log_scale=np.log(0.5 / np.sqrt(2 * np.pi)),
        certificate=gmmnet.Certificate(0.05, 0.01, -10, 0.06, "estimated"),
        outlier_threshold=-6,
    )


@pytest.mark.parametrize(("factor", "matrix"), FACTORS_AND_MATRICES)
def test_a_factor_is_its_matrix(factor, matrix):
    layer = Layer((factor,), np.zeros(len(matrix)), IDENTITY)
    np.testing.assert_array_equal(layer.dense_weights(), matrix)
    for rows in (RNG.normal(size=(5, 4)), np.empty((0, 4))):
        np.testing.assert_allclose(layer.apply(rows), rows @ matrix.T, atol=1e-14)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activations_keep_precision_and_their_tails(name, dtype):
    z = np.array([-80, -30, -1, 0, 0.5, 40], dtype)
    values = ACTIVATIONS[name].apply(z)
    assert values.dtype == dtype
    expected = REFERENCE_ACTIVATIONS[name](z.astype(np.float64))
    np.testing.assert_allclose(values, expected, rtol=8 * np.finfo(dtype).eps)


def test_probabilities_labels_and_flags():
    network, rows = two_normals(), [[0.5], [0.01], [-9.0], [-2.0]]
    np.testing.assert_allclose(network.predict_proba(rows)[0], [0.268941, 0.731059], atol=1e-6)
    assert network.predict(rows).tolist() == ["right", "right", "left", "left"]
    assert network.certified(rows).tolist() == [True, False, False, True]  # too close, then too far out
    assert network.outlier(rows).tolist() == [False, False, True, False]


def test_a_sum_of_exponentials_does_not_underflow():
    log_joint = two_normals(np.float32).log_joint([[101.0]])
    np.testing.assert_allclose(log_joint, [[-5203.612, -5001.612]], rtol=1e-6)


@pytest.mark.parametrize("cell", [np.nan, np.inf, -np.inf, 1e30, 1e300])
def test_an_unusable_row_is_an_uncertified_outlier(cell):
    network, rows = two_normals(np.float32), [[cell], [2.0]]
    assert network.predict_proba(rows)[0].tolist() == [0.5, 0.5]
    assert network.certified(rows).tolist() == [False, True]
    assert network.outlier(rows).tolist() == [True, False]


def test_float64_rows_are_centred_before_they_are_rounded():
    probabilities = two_normals(np.float32, centre=2.0**30).predict_proba([[2.0**30 + 0.5]])
    np.testing.assert_allclose(probabilities, [[0.268941, 0.731059]], atol=1e-6)


def test_no_rows():
    network, rows = two_normals(), np.empty((0, 1))
    assert network.log_joint(rows).shape == network.scores(rows).shape == (0, 2)
    assert network.predict(rows).shape == network.certified(rows).shape == network.outlier(rows).shape == (0,)


def test_a_network_is_immutable_and_pickles():
    network = pickle.loads(pickle.dumps(two_normals()))
    assert network.predict([[3.0]]).tolist() == ["right"]
    with pytest.raises(AttributeError):
        network.log_scale = 0
    with pytest.raises(ValueError, match="read-only"):
        two_normals().centre[0] = 1


def test_dense_layers_refuses_what_will_not_fit():
    width = 20_000
    layers = [
        Layer((factors.Tile(1, width),), np.zeros(width), SQUARE),
        Layer((factors.Diagonal(np.ones(width)),), np.zeros(width), SQUARE),
        Layer((factors.SegmentSum(np.array([0, width])),), np.zeros(1), IDENTITY),
    ]
    network = gmmnet.Network(kind="wide", centre=np.zeros(1), layers=layers, output="raw", classes=[0])
    assert network.scores([[2.0]]).tolist() == [[16 * width]]
    with pytest.raises(gmmnet.RefusalError, match="bytes of dense weights"):
        network.dense_layers()
    with pytest.raises(gmmnet.RefusalError, match="no predict_proba"):
        network.predict_proba([[2.0]])


def test_dense_exponentials_widen_or_are_refused_before_they_underflow():
    def dense_layers(log_threshold):
        certificate = gmmnet.Certificate(0.05, 0.01, log_threshold, 0.06, "estimated")
        return two_normals(np.float32).replace(certificate=certificate).dense_layers()

    assert dense_layers(-50)[0][0].dtype == np.float32
    assert dense_layers(-200)[0][0].dtype == np.float64
    with pytest.raises(gmmnet.RefusalError, match="underflow"):
        dense_layers(-800)
