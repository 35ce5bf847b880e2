"""Packed integer whiteners, for k components and n numbers. Each refuses weights that could overflow int32.

A shift to the right rounds down. The field names are also their names in the model file and the header.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.integer.units import freeze

LARGEST_POINT = 32768  # in magnitude, of any int16
LARGEST_SUM = 2**31 - 1
LONGEST_SHIFT = 30


@dataclass(frozen=True, eq=False)
class PackedWhiteners(ABC):
    name: ClassVar[str]

    weights: np.ndarray  # int8 or int16
    offsets: np.ndarray  # (k, n)
    shifts: np.ndarray  # (k or 1, n)

    def __post_init__(self) -> None:
        count, width = np.shape(self.offsets)
        matrices, entries = self._shape(count, width)
        freeze(self, "weights", (matrices, entries), np.int8, np.int16)
        freeze(self, "offsets", (count, width), np.int16, np.int32)
        freeze(self, "shifts", (matrices, width), np.uint8)
        if (self.shifts > LONGEST_SHIFT).any() or (self._largest_sums() > LARGEST_SUM).any():
            raise RefusalError("An integer network's sums could overflow 32 bits.")

    @abstractmethod
    def whitened(self, points: np.ndarray) -> Iterator[np.ndarray]:
        """(rows, n) for each component in turn, from (rows, n) points of the grid. All are int64."""

    @abstractmethod
    def slopes(self, component: int) -> np.ndarray:
        """(n, n): the matrix that `whitened` applies, but for its rounding."""

    @abstractmethod
    def _shape(self, count: int, width: int) -> tuple[int, int]:
        """Of the weights."""

    @abstractmethod
    def _largest_sums(self) -> np.ndarray: ...


class Triangles(PackedWhiteners):
    """y = (weights · q + offset) >> shift, with a lower triangle for each component, packed row by row."""

    name = "triangles"

    def whitened(self, points: np.ndarray) -> Iterator[np.ndarray]:
        for component, (offsets, shifts) in enumerate(zip(self.offsets, self.shifts, strict=True)):
            yield (self._products(points, component) + offsets) >> shifts

    def slopes(self, component: int) -> np.ndarray:
        return self._matrix(component) / 2.0 ** self.shifts[component, :, None]

    def _products(self, points: np.ndarray, component: int) -> np.ndarray:
        # Float64 holds every partial sum exactly, and has BLAS.
        return (points @ self._matrix(component).T).astype(np.int64)

    def _matrix(self, component: int) -> np.ndarray:
        matrix = np.zeros((self.offsets.shape[1],) * 2)
        matrix[np.tri(len(matrix), dtype=bool)] = self.weights[component]
        return matrix

    def _shape(self, count: int, width: int) -> tuple[int, int]:
        return count, width * (width + 1) // 2

    def _largest_sums(self) -> np.ndarray:
        strengths = [np.abs(self._matrix(index)).sum(axis=1) for index in range(len(self.weights))]
        return LARGEST_POINT * np.array(strengths) + np.abs(self.offsets.astype(np.int64))


class SharedTriangle(Triangles):
    """y = (weights · q >> shift) + offset, so that one product serves every component."""

    name = "shared_triangle"

    def whitened(self, points: np.ndarray) -> Iterator[np.ndarray]:
        shared = self._products(points, 0) >> self.shifts
        return (shared + offsets for offsets in self.offsets)

    def slopes(self, component: int) -> np.ndarray:
        return super().slopes(0)

    def _shape(self, count: int, width: int) -> tuple[int, int]:
        return super()._shape(1, width)


class Diagonals(PackedWhiteners):
    """y = weight · (q + offset) >> shift."""

    name = "diagonals"

    def whitened(self, points: np.ndarray) -> Iterator[np.ndarray]:
        for weights, offsets, shifts in zip(self.weights, self.offsets, self.shifts, strict=True):
            yield weights * (points + offsets) >> shifts

    def slopes(self, component: int) -> np.ndarray:
        return np.diag(self.weights[component] / 2.0 ** self.shifts[component])

    def _shape(self, count: int, width: int) -> tuple[int, int]:
        return count, width

    def _largest_sums(self) -> np.ndarray:
        spans = LARGEST_POINT + np.abs(self.offsets.astype(np.int64))
        return np.abs(self.weights.astype(np.int64)).clip(1) * spans


FORMS = {form.name: form for form in (Triangles, SharedTriangle, Diagonals)}
