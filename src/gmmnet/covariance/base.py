"""What every covariance family can do."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.factors import Factor


@dataclass(frozen=True)
class Family(ABC):
    """The algebra of one form of matrix, for k components in n columns.

    A *stack* holds the components' matrices in the family's `shape`. Covariances, second moments, whiteners
    and their inverses, the roots, are all stacks. Where an argument is `Any`, a tensor will do too.
    """

    name: ClassVar[str]
    is_diagonal: ClassVar[bool] = False  # columns are independent within a component
    is_shared: ClassVar[bool] = False  # one matrix serves every component

    @property
    def covariance_type(self) -> str:
        """As users know it."""
        return self.name

    # Shapes

    @abstractmethod
    def shape(self, count: int, width: int) -> tuple[int, ...]: ...

    def holds(self, covariances: np.ndarray, count: int, width: int) -> bool:
        return covariances.shape == self.shape(count, width)

    def check(self, covariances: np.ndarray) -> None:
        """Refuse what is no covariance, as far as that shows without factoring it."""
        for component, column in np.argwhere(self.diagonals(covariances) <= 0)[:1]:
            raise RefusalError(f"The variance of component {component} in column {column} is not positive.")

    def arguments(self, covariances: np.ndarray) -> dict[str, np.ndarray]:
        """As a `Mixture` is built from them, and as its file holds them."""
        return {"covariances": covariances}

    def stored(self, covariances: np.ndarray) -> np.ndarray:
        """A fitted stack as it is kept."""
        return covariances

    def published(self, covariances: np.ndarray) -> np.ndarray:
        """As `Mixture.covariances` gives them."""
        return covariances

    def multiplications(self, width: int) -> int:
        """To score a row under one component."""
        return math.prod(self.shape(1, width))

    def restricted(self, covariances: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return covariances[self.cells(columns)]

    def embedded(self, covariances: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
        """At these of `width` columns. The others are independent, and have a variance of 1."""
        whole = np.broadcast_to(self.identity(width), self.shape(len(covariances), width)).copy()
        fitted = self.constrained(covariances)
        whole[self.cells(columns)] = (fitted + self.transposed(fitted)) / 2  # rounding parts equal cells
        return whole

    def averaged(self, covariances: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(n, n), with (k,) shares that sum to 1."""
        return self.dense(covariances if self.is_shared else np.tensordot(shares, covariances, 1)[None])[0]

    def take(self, stack: Any, components: Any) -> Any:
        return stack if self.is_shared else stack[components]

    @abstractmethod
    def cells(self, columns: np.ndarray) -> tuple[Any, ...]:
        """The index of the part of a stack that concerns only these columns."""

    @abstractmethod
    def identity(self, width: int) -> np.ndarray: ...

    @abstractmethod
    def diagonals(self, stack: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def independent(self, variances: np.ndarray) -> np.ndarray:
        """The stack that has these (k, n) diagonals and nothing else."""

    @abstractmethod
    def dense(self, stack: np.ndarray) -> np.ndarray:
        """(k or 1, n, n)."""

    # Arithmetic

    @abstractmethod
    def multiply(self, stack: Any, vectors: Any) -> Any:
        """(k, n, r): each component's matrix times its r vectors."""

    def apply(self, stack: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """(k, n): as `multiply`, for one vector each."""
        return self.multiply(stack, vectors[:, :, None])[:, :, 0]

    def transform(self, stack: np.ndarray, owners: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """(r, n): each vector times the matrix of the component that owns it."""
        products, order = np.empty_like(vectors), np.argsort(owners)
        for group in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else ():
            products[group] = self.multiply(self.take(stack, owners[group[:1]]), vectors[group].T)[0].T
        return products

    def summed_terms(self, width: int) -> int | None:
        """The most terms in one value of `multiply`, or None unless that is a plain sum of products."""
        return None

    @abstractmethod
    def product(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def transposed(self, stack: Any) -> Any: ...

    def gram(self, stack: np.ndarray) -> np.ndarray:
        """Aᵀ A for each matrix A, which takes whiteners to precisions."""
        return self.product(self.transposed(stack), stack)

    @abstractmethod
    def inverse(self, stack: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def rescaled(self, second_moments: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Second moments after each column is multiplied by its factor."""

    @abstractmethod
    def projected(self, covariances: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(k or 1, d, d): the covariances along (n, d) directions."""

    # Whitening

    @abstractmethod
    def whiteners(self, covariances: np.ndarray, is_standard: bool = False) -> np.ndarray:
        """Inverse Cholesky factors, or LinAlgError. Standard units need no precautions, and are quicker."""

    def covariances(self, whiteners: np.ndarray) -> np.ndarray:
        return self.gram(self.transposed(self.roots(whiteners)))

    def log_determinants(self, whiteners: np.ndarray) -> np.ndarray:
        """(k or 1,)."""
        return np.log(self.diagonals(whiteners)).sum(axis=1)

    def suits_float32(self, whiteners: np.ndarray) -> bool:
        """Whether scoring loses no more digits than the matrices' conditioning takes."""
        return True

    @abstractmethod
    def cholesky(self, stack: np.ndarray) -> np.ndarray:
        """Lower factors. Raises LinAlgError unless the matrices are positive definite."""

    @abstractmethod
    def roots(self, whiteners: np.ndarray) -> np.ndarray:
        """Their inverses, which take white noise to offsets from the mean."""

    @abstractmethod
    def isolated(self, whiteners: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether each of these columns is independent of all others, in every component."""

    @abstractmethod
    def marginalise(self, xp: Any, whiteners: Any, whitened: Any, blank: Any) -> tuple[Any, Any]:
        """Move (k, n, r) whitened offsets, in place, to their conditional means given the observed cells.

        They come in with the `blank` (n, r) cells at the mean. Returns (k or 1, r), the log-volume by which
        each score must be lowered, and what `uncertainty` needs. `xp` is NumPy or PyTorch.
        """

    @abstractmethod
    def uncertainty(self, xp: Any, directions: Any, shares: Any) -> Any:
        """A stack: the whitened offsets' conditional covariances, summed with (k, r) shares."""

    @abstractmethod
    def cell_variances(
        self, whiteners: np.ndarray, roots: np.ndarray, directions: Any, blank: np.ndarray
    ) -> np.ndarray:
        """(k or 1, n, r or 1): each cell's variance given the other observed ones, after `marginalise`."""

    # Fitting

    @abstractmethod
    def squares(self, weighted: Any, plain: Any) -> Any:
        """A stack: the outer products of (k, n, r) vectors, summed over r."""

    def outer(self, weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """A stack: as `squares`, for one weighted vector each."""
        return self.squares((weights[:, None] * vectors)[:, :, None], vectors[:, :, None])

    @abstractmethod
    def pooled(self, mass: np.ndarray) -> np.ndarray:
        """The mass behind each second moment, shaped to divide it."""

    @property
    def unshared(self) -> "Family":
        """The family in which every component has a matrix like this one's to itself."""
        return self

    def constrained(self, second_moments: np.ndarray) -> np.ndarray:
        """The nearest that the family allows, where its shape allows more."""
        return second_moments

    def units(self, scales: np.ndarray) -> np.ndarray:
        """Units near to the columns' `scales` in which the family is still itself."""
        return scales

    @abstractmethod
    def floored(self, covariances: np.ndarray, floor: float) -> np.ndarray:
        """With at least this variance in every direction. It may work in place."""

    @abstractmethod
    def exact_offsets(self, covariance: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
        """At least `count` near-Gaussian rows whose mean is exactly 0, with exactly this one covariance."""

    # Networks

    @abstractmethod
    def factors(self, whiteners: np.ndarray, count: int, scales: np.ndarray | float) -> tuple[Factor, ...]:
        """The chain from n values to each component's whitened values, times one scale or (k,)."""

    @abstractmethod
    def parameters(self, whiteners: np.ndarray, count: int, scales: np.ndarray | float) -> int:
        """The number of weights in `factors`."""
