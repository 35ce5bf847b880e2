"""One layer of a network: a chain of linear factors, a bias and an activation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.factors import (
    Factor,
    WeightedFactor,
    apply_chain,
    every_factor,
    is_chain,
    rounded,
    sparse_steps,
)
from gmmnet.base.fields import finite_array
from gmmnet.network.activations import Activation

CHUNK_VALUES = 2**18  # values held at once while rows pass through layers: small enough to stay in cache


@dataclass(frozen=True, eq=False)
class Layer:
    factors: tuple[Factor, ...]  # applied first to last
    bias: np.ndarray  # (outputs,)
    activation: Activation

    def __post_init__(self) -> None:
        object.__setattr__(self, "factors", tuple(self.factors))
        object.__setattr__(self, "bias", finite_array(self.bias, "A layer's bias"))
        if not is_chain(self.factors):
            raise RefusalError("A layer needs a chain of factors whose widths match.")
        if self.bias.shape != (self.outputs,):
            raise RefusalError(f"A layer of {self.outputs} units has a bias of shape {self.bias.shape}.")
        weighted = (factor for factor in every_factor(self.factors) if isinstance(factor, WeightedFactor))
        if any(factor.weights.dtype != self.bias.dtype for factor in weighted):
            raise RefusalError("A layer's weights and bias must have one precision.")
        limits.check_limit(self.widest, limits.MAX_LAYER_WIDTH, "values in a layer")

    @property
    def inputs(self) -> int:
        return self.factors[0].inputs

    @property
    def outputs(self) -> int:
        return self.factors[-1].outputs

    @property
    def widest(self) -> int:
        """The most values that one row has anywhere along the chain."""
        return max(self.inputs, *(factor.outputs for factor in every_factor(self.factors)))

    @property
    def parameters(self) -> int:
        return sum(factor.parameters for factor in self.factors) + self.outputs

    def astype(self, dtype: DTypeLike) -> "Layer":
        """This layer with its weights and bias rounded to `dtype`. Refuses any that overflow."""
        factors = tuple(rounded(factor, dtype) for factor in self.factors)
        return Layer(factors, finite_array(self.bias, "A layer's bias", dtype), self.activation)

    def multiply(self, values: np.ndarray) -> np.ndarray:
        """(rows, inputs) to (rows, outputs), through the factors alone."""
        return apply_chain(self.factors, values)

    def apply(self, values: np.ndarray) -> np.ndarray:
        return self.activation.apply(self.multiply(values) + self.bias)

    def dense_weights(self) -> np.ndarray:
        """(outputs, inputs): the factors multiplied out in float64, then rounded once."""
        *earlier, last = sparse_steps(self.factors)
        weights = np.empty((self.outputs, self.inputs), self.bias.dtype)
        step = max(1, 16 * CHUNK_VALUES // self.widest)
        for start in range(0, self.outputs, step):
            rows = last[start : start + step]
            for matrix in reversed(earlier):
                rows = rows @ matrix
            weights[start : start + step] = rows.toarray()
        return weights
