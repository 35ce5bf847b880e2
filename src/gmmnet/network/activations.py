"""The functions that a network's units can apply. Each keeps its argument's precision."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Activation:
    """A named elementwise function. Only those in `ACTIVATIONS` can be saved or exported."""

    name: str
    apply: Callable[[np.ndarray], np.ndarray]


def _identity(z: np.ndarray) -> np.ndarray:
    return z


def _sigmoid(z: np.ndarray) -> np.ndarray:
    # This form keeps its relative accuracy in the lower tail, where it stands in for an exponential.
    return 1 / (1 + np.exp(-z))


def _softplus(z: np.ndarray) -> np.ndarray:
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def _relu(z: np.ndarray) -> np.ndarray:
    return np.maximum(z, 0)


def _step(z: np.ndarray) -> np.ndarray:
    return (z > 0).astype(z.dtype)


IDENTITY = Activation("identity", _identity)
SQUARE = Activation("square", np.square)
EXP = Activation("exp", np.exp)
SIGMOID = Activation("sigmoid", _sigmoid)
SOFTPLUS = Activation("softplus", _softplus)
TANH = Activation("tanh", np.tanh)
RELU = Activation("relu", _relu)
STEP = Activation("step", _step)
COS = Activation("cos", np.cos)

ACTIVATIONS = {
    activation.name: activation
    for activation in (IDENTITY, SQUARE, EXP, SIGMOID, SOFTPLUS, TANH, RELU, STEP, COS)
}
