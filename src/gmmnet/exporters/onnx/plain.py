"""ONNX as one chain of dense layers and activations, for verifiers, MILP tools and accelerators."""

from pathlib import Path

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.exporters.description import Description
from gmmnet.exporters.graphs.graph import rows_input, weights
from gmmnet.exporters.graphs.spelling import spelled_out
from gmmnet.exporters.onnx import writer
from gmmnet.network import Network
from gmmnet.network.activations import SOFTPLUS


def write(network: Network, path: Path) -> None:
    """The chain is that of complete rows, even if the network can marginalise blanks."""
    _check_softplus(network)
    _check_exponentials(network)
    width, dtype = len(network.centre), network.dtype
    entries = width * width + sum((layer.inputs + 1) * layer.outputs for layer in network.layers)
    writer.check_size(entries * dtype.itemsize)

    values = rows_input(width, dtype)
    if network.centre.any():
        # Folding the centre into the next bias would cancel digits that the certificate counts on. A layer
        # with the identity matrix subtracts it exactly, and some verifiers read no operator but Gemm.
        values = values.linear(weights(np.eye(width, dtype=dtype)), weights(-network.centre))
    for matrix, bias, activation in network.dense_layers():
        values = spelled_out()[activation](values.linear(weights(matrix), weights(bias)))
    model = writer.graph_model({"scores": values}, Description.of(network, plain=True))
    path.write_bytes(model.SerializeToString())


def _check_softplus(network: Network) -> None:
    """Spelling it out would branch the chain. OpenVINO's own has no tail, and onnxruntime's no float64."""
    if any(layer.activation == SOFTPLUS for layer in network.layers):
        raise RefusalError(
            "A softplus network has no plain form, because runtimes' Softplus would break its certificate. "
            "Use the sigmoid network, which has the same size, or leave out plain."
        )


def _check_exponentials(network: Network) -> None:
    """A chain cannot fuse its exponentials into a log-sum-exp, so they must fit the type's range."""
    if network.dense_dtype != network.dtype:
        raise RefusalError(
            f"In a plain chain this network's exponentials would underflow {network.dtype}. "
            "Compile it with dtype float64, use the deep-relu network, or leave out plain."
        )
