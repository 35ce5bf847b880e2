"""A two-hidden-layer network in big floats."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns
from gmmnet.theory.fixed_width.activation import universal_activation
from gmmnet.theory.fixed_width.big import LOCAL_BITS, WORKING_BITS, gmp
from gmmnet.theory.fixed_width.wiring import Layers


@dataclass(frozen=True, eq=False, repr=False)
class FixedWidthNetwork:
    """Affine map, `universal_activation`, affine map, `universal_activation`, affine map.

    Its weights fit no hardware float, so it is not a `Network` and cannot be saved or exported.
    """

    dimensions: int
    layers: Layers  # each unit has `weights`, {input: gmpy2 float} without the zeros, and a `bias`
    sampled_error: float  # the largest error that a search of the cube found, which is not a proof

    @property
    def widths(self) -> tuple[int, int]:
        return len(self.layers[0]), len(self.layers[1])

    @property
    def allowed_widths(self) -> tuple[int, int]:
        """The widths in Theorem 8.13."""
        return (2 * self.dimensions + 1) * (4 * self.dimensions + 3), 4 * self.dimensions + 3

    @cached_property
    def bits(self) -> int:
        """The number of binary digits before the point in the largest weight or bias."""
        units = (unit for layer in self.layers for unit in layer)
        return max(gmp().get_exp(value) for unit in units for value in (unit.bias, *unit.weights.values()))

    def __call__(self, X: Any) -> np.ndarray:
        """(rows,) from (rows, d) in the unit cube."""
        rows = Columns(self.dimensions).rows(X)
        outside = ~((rows >= 0) & (rows <= 1)).all(axis=1)
        if outside.any():
            raise RefusalError(f"Row {outside.argmax()} of X (counting from 0) is not in the unit cube.")
        return np.array([self._at(row) for row in rows.tolist()])

    def __repr__(self) -> str:
        return (
            f"<FixedWidthNetwork: d = {self.dimensions}, widths {self.widths} of {self.allowed_widths} "
            f"allowed, sampled error {self.sampled_error:.3g}, largest weight {self.bits:,} bits>"
        )

    def _at(self, values: list[Any]) -> float:
        *hidden, (output,) = self.layers
        for layer in hidden:
            values = [universal_activation(unit.at(values, WORKING_BITS)) for unit in layer]
        return float(output.at(values, self.bits + LOCAL_BITS))
