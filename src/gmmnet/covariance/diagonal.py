"""Columns that are independent within a component. A stack is (k, n)."""

from typing import Any

import numpy as np

from gmmnet.base.factors import Diagonal, Factor, Tile
from gmmnet.covariance.base import Family


class DiagonalFamily(Family):
    name, is_diagonal = "diag", True

    def shape(self, count: int, width: int) -> tuple[int, ...]:
        return count, width

    def cells(self, columns: np.ndarray) -> tuple[Any, ...]:
        return slice(None), columns

    def identity(self, width: int) -> np.ndarray:
        return np.ones(width)

    def diagonals(self, stack: np.ndarray) -> np.ndarray:
        return stack

    def independent(self, variances: np.ndarray) -> np.ndarray:
        return variances

    def dense(self, stack: np.ndarray) -> np.ndarray:
        return stack[:, :, None] * np.eye(stack.shape[1])

    def multiply(self, stack: Any, vectors: Any) -> Any:
        return stack[:, :, None] * vectors

    def summed_terms(self, width: int) -> int | None:
        return 1

    def product(self, left: Any, right: Any) -> Any:
        return left * right

    def transposed(self, stack: Any) -> Any:
        return stack

    def inverse(self, stack: np.ndarray) -> np.ndarray:
        return 1 / stack

    def rescaled(self, second_moments: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return second_moments * factors**2

    def projected(self, covariances: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return np.tensordot(covariances, directions[:, :, None] * directions[:, None, :], 1)

    def whiteners(self, covariances: np.ndarray, is_standard: bool = False) -> np.ndarray:
        return 1 / np.sqrt(covariances)

    def cholesky(self, stack: np.ndarray) -> np.ndarray:
        if (stack <= 0).any():
            raise np.linalg.LinAlgError("A variance is not positive.")
        return np.sqrt(stack)

    def roots(self, whiteners: np.ndarray) -> np.ndarray:
        return 1 / whiteners

    def isolated(self, whiteners: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.ones(len(columns), bool)

    def marginalise(self, xp: Any, whiteners: Any, whitened: Any, blank: Any) -> tuple[Any, Any]:
        marks = xp.asarray(blank, dtype=whiteners.dtype)
        return xp.log(whiteners) @ marks, marks

    def uncertainty(self, xp: Any, directions: Any, shares: Any) -> Any:
        return shares @ directions.T

    def cell_variances(
        self, whiteners: np.ndarray, roots: np.ndarray, directions: Any, blank: np.ndarray
    ) -> np.ndarray:
        return roots[:, :, None] ** 2

    def squares(self, weighted: Any, plain: Any) -> Any:
        return (weighted * plain).sum(axis=2)

    def pooled(self, mass: np.ndarray) -> np.ndarray:
        return mass[:, None]

    def floored(self, covariances: np.ndarray, floor: float) -> np.ndarray:
        return np.maximum(covariances, floor)

    def exact_offsets(self, covariance: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
        draws = generator.standard_normal((max(count, 2), len(covariance)))
        return (draws - draws.mean(axis=0)) / draws.std(axis=0) * np.sqrt(np.maximum(covariance, 0))

    def factors(self, whiteners: np.ndarray, count: int, scales: np.ndarray | float) -> tuple[Factor, ...]:
        return Tile(whiteners.shape[1], count), Diagonal((whiteners * np.reshape(scales, (-1, 1))).ravel())

    def parameters(self, whiteners: np.ndarray, count: int, scales: np.ndarray | float) -> int:
        return whiteners.size


class SphericalFamily(DiagonalFamily):
    """Every column of a component has the same variance."""

    name = "spherical"

    def holds(self, covariances: np.ndarray, count: int, width: int) -> bool:
        if not super().holds(covariances, count, width):
            return False
        # A column whose variance all components share, as a constant one's is, may stand apart.
        varying = covariances[:, (covariances != covariances[0]).any(axis=0)]
        return bool((varying == varying[:, :1]).all())

    def constrained(self, second_moments: np.ndarray) -> np.ndarray:
        width = second_moments.shape[1]
        return np.repeat(second_moments.sum(axis=1, keepdims=True) / max(width, 1), width, axis=1)

    def units(self, scales: np.ndarray) -> np.ndarray:
        return np.full(len(scales), np.sqrt(np.mean(scales**2)))
