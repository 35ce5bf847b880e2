"""A region as a signed sum of gates, before any activation is chosen.

A half-space has a band just outside it. Its unit is on at every point of the half-space and off at every
point beyond the band; within the band it may take any value. A gate is the AND of some units. Each
construction gives the right sum whatever the units do within their bands, so the softness of an
activation and the rounding of its argument are both harmless if they stay there.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class GateSum:
    """One region's indicator, over the half-spaces `normals @ x <= offsets`."""

    normals: np.ndarray  # (half-spaces, d) outward, of length 1
    offsets: np.ndarray  # (half-spaces,)
    terms: list[tuple[int, Sequence[int]]]  # each gate's sign and its half-spaces


@dataclass(frozen=True, eq=False)
class Circuit:
    """Several regions, with each half-space and each gate that they have in common held once."""

    normals: np.ndarray  # (half-spaces, d)
    offsets: np.ndarray  # (half-spaces,)
    gates: list[tuple[int, ...]]  # each one's half-spaces
    outputs: list[dict[int, int]]  # for each region, the coefficient of each of its gates

    @staticmethod
    def of(sums: Sequence[GateSum]) -> "Circuit":
        stacked = np.vstack([np.column_stack([total.normals, total.offsets]) for total in sums])
        planes, shared = np.unique(stacked + 0.0, axis=0, return_inverse=True)  # + 0.0 merges −0 with 0
        units_of = np.split(shared.ravel(), np.cumsum([len(total.offsets) for total in sums])[:-1])
        gates: dict[tuple[int, ...], int] = {}
        outputs = []
        for total, units in zip(sums, (units.tolist() for units in units_of), strict=True):
            coefficients: Counter[tuple[int, ...]] = Counter()
            for sign, members in total.terms:
                coefficients[tuple(sorted({units[member] for member in members}))] += sign
            kept = {gate: coefficient for gate, coefficient in coefficients.items() if coefficient}
            outputs.append({gates.setdefault(gate, len(gates)): kept[gate] for gate in kept})
        return Circuit(planes[:, :-1], planes[:, -1], list(gates), outputs)

    @property
    def fan_in(self) -> int:
        """The most half-spaces in one gate."""
        return max(map(len, self.gates))

    @property
    def weight(self) -> int:
        """The largest sum of one output's absolute coefficients, by which the gates' errors add up."""
        return max(sum(map(abs, output.values())) for output in self.outputs)
