"""The four covariance families, as the three ways in which they can restrict a covariance."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Family:
    """Second moments are (k, n, n), or (1, n, n) where shared, or (k, n) where diagonal."""

    name: str
    diagonal: bool = False  # columns are independent within a component
    shared: bool = False  # one matrix serves every component
    isotropic: bool = False  # every column has the same variance

    def shape(self, components: int, width: int) -> tuple[int, ...]:
        if self.diagonal:
            return (components, width)
        return (1 if self.shared else components, width, width)

    def identity(self, width: int) -> np.ndarray:
        return np.ones(width) if self.diagonal else np.eye(width)

    def outer(self, weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Second moments of one weighted vector for each component."""
        weighted = weights[:, None] * vectors
        if self.diagonal:
            return weighted * vectors
        if self.shared:
            return (weighted.T @ vectors)[None]
        return weighted[:, :, None] * vectors[:, None, :]

    def pooled(self, mass: np.ndarray) -> np.ndarray:
        """The mass behind each second moment, shaped to divide it."""
        if self.diagonal:
            return mass[:, None]
        return (mass.sum(keepdims=True) if self.shared else mass)[:, None, None]

    def diagonals(self, matrices: np.ndarray) -> np.ndarray:
        return matrices if self.diagonal else np.diagonal(matrices, axis1=-2, axis2=-1)

    def rescaled(self, second_moments: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Second moments after each column is multiplied by its factor."""
        return second_moments * (factors**2 if self.diagonal else np.outer(factors, factors))


FAMILIES = {
    family.name: family
    for family in (
        Family("full"),
        Family("tied", shared=True),
        Family("diag", diagonal=True),
        Family("spherical", diagonal=True, isotropic=True),
    )
}
