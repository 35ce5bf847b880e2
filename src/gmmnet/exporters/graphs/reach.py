"""How far from the centre a row can lie before a sum inside the network may overflow.

Such a sum can be infinity minus infinity. NumPy carries that NaN through to the scores, but some runtimes'
ReLU turns it into 0, which would read as a row that sits on a mean. So graphs test the row itself.
"""

import numpy as np

from gmmnet.base.factors import sparse_steps
from gmmnet.network import Network
from gmmnet.network.activations import RELU


def safe_reach(network: Network) -> np.ndarray:
    """(columns,): a row within this of the centre in every column cannot overflow a ReLU's input."""
    largest = float(np.finfo(network.dtype).max)
    strengths = np.ones(network.layers[0].outputs)
    for step in reversed([*sparse_steps(network.layers[0].factors)]):
        strengths = strengths @ abs(step)
    units = 1 / np.maximum(strengths, 1 / largest)  # each column's own scale, as the first layer sees it

    bounds, gain = units, 1.0
    for layer in network.layers:
        for step in sparse_steps(layer.factors):
            bounds = abs(step) @ bounds
            gain = max(gain, bounds.max())
        if layer.activation != RELU:
            break
    return largest * np.minimum(units / (2 * gain), 1)
