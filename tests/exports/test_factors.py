"""Hand-built networks that use every factor and activation, whether or not the compiler does."""

import numpy as np
import pytest

import export_runtimes as runtimes
import reference
from gmmnet import Network, regions
from gmmnet.base.factors import Block, Dense, Diagonal, Gather, Parallel, SegmentSum, Tile, Triangular
from gmmnet.network.activations import ACTIVATIONS, IDENTITY
from gmmnet.network.layer import Layer


def raw_network(layers, dtype):
    return Network(
        kind="test",
        centre=np.linspace(-1, 1, layers[0].inputs, dtype=dtype),
        layers=[layer.astype(dtype) for layer in layers],
        output="raw",
        classes=range(layers[-1].outputs),
    )


def everything(dtype):
    rng = np.random.default_rng(0)

    def weights(*shape):
        return rng.normal(size=shape) / np.sqrt(shape[-1])

    lopsided = np.array([0, 1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 60])  # too uneven to pad to one length
    inner = Parallel(((Tile(1, 3),), (Dense(weights(3, 2)),)), 3)
    chains = [
        ("tanh", Triangular(np.tril(weights(4, 3, 3)))),
        ("square", Block(weights(4, 2, 3), 4), Tile(8, 3), Diagonal(rng.normal(size=24))),
        ("softplus", Block(weights(1, 2, 4), 6), Block(weights(12, 5, 1), 12)),
        ("cos", SegmentSum(lopsided), Gather(11, rng.integers(11, size=12))),
        ("relu", Block(weights(3, 6, 4), 3), Block(weights(1, 2, 1), 18)),
        ("sigmoid", SegmentSum(np.arange(0, 37, 3)), Block(weights(6, 1, 2), 6)),
        ("exp", Dense(weights(9, 6)), SegmentSum(np.array([0, 2, 3, 6, 9]))),
        ("tanh", Parallel(((Dense(weights(4, 1)),), (inner, Diagonal(rng.normal(size=6)))), 2)),
        ("identity", Dense(weights(3, 10))),
    ]
    layers = [Layer(chain, rng.normal(size=chain[-1].outputs), ACTIVATIONS[name]) for name, *chain in chains]
    return raw_network(layers, dtype)


def assert_matches_dense_layers(network, rows, outputs):
    expected = reference.dense_scores(network, rows)
    assert expected.std(axis=0).max() > 0.01
    np.testing.assert_allclose(outputs["scores"], expected, atol=1000 * np.finfo(network.dtype).eps)


def some_rows(dtype):
    return np.random.default_rng(1).normal(size=(300, 3)).astype(dtype)


@pytest.mark.parametrize(("runtime", "dtype"), runtimes.COMBINATIONS)
def test_every_factor_and_smooth_activation(runtime, dtype, tmp_path):
    network, rows = everything(dtype), some_rows(dtype)
    broken = np.array([[np.nan, 0, 0], [0, 0, np.inf]], dtype)
    empty, full, refused = runtimes.RUNNERS[runtime](network, tmp_path, [rows[:0], rows, broken])
    assert empty["scores"].shape == (0, 3)
    assert_matches_dense_layers(network, rows, full)
    assert np.isnan(refused["scores"]).all()


def test_every_factor_in_the_browser_runtime(tmp_path):
    jobs = [(everything(dtype), [some_rows(dtype)]) for dtype in ("float32", "float64")]
    for (network, [rows]), [outputs] in zip(jobs, runtimes.onnxruntime_web(jobs, tmp_path), strict=True):
        assert_matches_dense_layers(network, rows, outputs)


@pytest.mark.parametrize(("runtime", "dtype"), runtimes.COMBINATIONS)
@pytest.mark.parametrize("name", ["sigmoid", "softplus", "exp"])
def test_tails_keep_their_relative_accuracy(name, runtime, dtype, tmp_path):
    unit = [
        Layer((Diagonal(np.ones(1)),), np.zeros(1), activation)
        for activation in (ACTIVATIONS[name], IDENTITY)
    ]
    network = raw_network(unit, dtype).replace(centre=np.zeros(1, dtype))
    z = np.linspace(0.97 * np.log(np.finfo(dtype).tiny), 30, 5001, dtype=dtype)[:, None]
    scores = runtimes.run(runtime, network, tmp_path, z)["scores"]
    expected = reference.ACTIVATIONS[name](z.astype(np.float64))
    np.testing.assert_allclose(scores, expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("runtime", "dtype"), runtimes.COMBINATIONS)
@pytest.mark.parametrize("kind", regions.NETWORK_KINDS)
def test_region_networks(kind, runtime, dtype, tmp_path):
    shapes = {"square": regions.box([0, 0], [2, 2]), "wedge": regions.hull([[3, 0], [5, 0], [3, 2]])}
    network = regions.compile(shapes, network=kind, margin=0.05, dtype=dtype)
    outputs = runtimes.run(runtime, network, tmp_path, [[1, 1], [3.5, 0.5], [4.8, 1.8], [-1, 1]])
    expected = ["square", "wedge", network.classes[0], network.classes[0]]
    indicators = np.array(expected)[:, None] == network.classes[1:]
    assert np.abs(outputs["scores"][:, 1:] - indicators).max() <= network.certificate.error
    assert list(outputs.get("label", expected)) == expected
