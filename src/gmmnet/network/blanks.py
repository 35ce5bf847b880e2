"""How an exact network marginalises blank numbers. The graphs and the C header take the same steps.

A blank cell is read as the centre. Whatever it really is, it can move a component's whitened row y only along
one direction v, the whitener's column. Integrating exp(−|y + vt|²) over t takes that direction out of y, and
leaves a factor √π / |v|. The later blanks' directions lose it too, as in Gram-Schmidt.
"""

from dataclasses import dataclass

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_array, read_only
from gmmnet.network.layer import Layer


@dataclass(frozen=True, eq=False)
class Blanks:
    """For n numbers, k components and c classes. The reals have the network's type."""

    most: int  # in one row
    sources: np.ndarray  # (n,) the input of the whitening layer that rises with each number
    gains: np.ndarray  # (k or 1, n) what a blank adds to a component's log-score, besides −log |v|
    allowances: np.ndarray  # (c or 1, n) what the cell would typically have added, for the outlier test

    def __post_init__(self) -> None:
        object.__setattr__(self, "sources", read_only(np.array(self.sources)))
        for name in ("gains", "allowances"):
            object.__setattr__(self, name, finite_array(getattr(self, name), f"The blanks' {name}"))
        is_shaped = (
            self.gains.shape[1:] == self.allowances.shape[1:] == self.sources.shape == (self.sources.size,)
        )
        if not (
            is_shaped
            and self.sources.dtype == np.int64
            and type(self.most) is int
            and 0 < self.most <= self.sources.size
        ):
            raise RefusalError("A network's tables for blanks must have an entry for each number.")

    def fits(self, whitening: Layer, components: int, classes: int, numbers: int) -> bool:
        return bool(
            len(self.sources) == numbers
            and len(self.gains) in (1, components)
            and len(self.allowances) in (1, classes)
            and self.gains.dtype == self.allowances.dtype == whitening.bias.dtype
            and whitening.outputs % components == 0
            and ((self.sources >= 0) & (self.sources < whitening.inputs)).all()
        )

    def exponents(
        self, whitening: Layer, summing: Layer, inputs: np.ndarray, blank: np.ndarray
    ) -> np.ndarray:
        """(rows, k), from the inputs of the whitening layer and (rows, n) which numbers are blank."""
        shape, dtype = (len(inputs), summing.outputs, whitening.outputs // summing.outputs), inputs.dtype
        ranks, vectors = blank.cumsum(axis=1) * blank, []
        for rank in range(1, min(self.most, ranks.max(initial=0)) + 1):
            step = np.zeros_like(inputs)
            step[:, self.sources] = ranks == rank
            vectors.append(whitening.multiply(step).reshape(shape))
        whitened = (whitening.multiply(inputs) + whitening.bias).reshape(shape)
        logs = blank.astype(dtype) @ self.gains.T
        for index, direction in enumerate(vectors):
            is_absent = (blank.sum(axis=1) <= index)[:, None]
            length = (direction * direction).sum(axis=2) + is_absent
            for other in (*vectors[index + 1 :], whitened):
                other -= direction * ((direction * other).sum(axis=2) / length)[:, :, None]
            logs = logs - np.log(length) / 2
        return (
            summing.multiply(np.square(whitened).reshape(len(inputs), whitening.outputs))
            + summing.bias
            + logs
        )

    def comparable(self, log_joint: np.ndarray, blank: np.ndarray) -> np.ndarray:
        """The scores, raised or lowered to where a complete row's would be."""
        tables = log_joint.argmax(axis=1) if len(self.allowances) > 1 else [0]
        return log_joint + (blank * self.allowances[tables]).sum(axis=1, keepdims=True)
