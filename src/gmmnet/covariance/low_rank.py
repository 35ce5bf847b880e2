"""One shared covariance, plus a few directions for each component. No stack here holds k whole matrices.

With the shared matrix whitened by W, component j has the covariance I + Vⱼᵀ Vⱼ, where Vⱼ has r orthogonal
rows. Every power of that is again the identity plus rank r, so whiteners, roots and precisions stay as small.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.base.factors import Deflation, Diagonal, Factor, Triangular
from gmmnet.covariance.full import FullFamily

_WHOLE = FullFamily()


@dataclass(frozen=True, eq=False)
class LowRank:
    """A stack whose matrix j is `shared + left[j].T @ right[j]`. Covariances have `left is right`."""

    shared: np.ndarray  # (1, n, n)
    left: np.ndarray  # (k, r, n)
    right: np.ndarray  # (k, r, n)

    @staticmethod
    def of(shared: np.ndarray, loadings: np.ndarray) -> "LowRank":
        return LowRank(shared, loadings, loadings)

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, components: Any) -> "LowRank":
        left = self.left[components]
        return LowRank(self.shared, left, left if self.left is self.right else self.right[components])

    @property
    def size(self) -> int:
        return self.shared.size + self.left.size

    @property
    def mT(self) -> "LowRank":
        return LowRank(self.shared.mT, self.right, self.left)

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return self.shared @ vectors + self.left.mT @ (self.right @ vectors)


@dataclass(frozen=True, eq=False)
class Whiteners:
    """A stack whose matrix j is (I − Cⱼᵀ Cⱼ) W, with C the `deflations`."""

    triangle: np.ndarray  # (1, n, n) W
    spreads: np.ndarray  # (k, r, n) V
    gains: np.ndarray  # (k, r) the squared lengths of its rows: the variance that each direction adds

    def __len__(self) -> int:
        return len(self.spreads)

    def __getitem__(self, components: Any) -> "Whiteners":
        return Whiteners(self.triangle, self.spreads[components], self.gains[components])

    def __rmul__(self, factor: float) -> "Whiteners":
        return replace(self, triangle=factor * self.triangle)

    @property
    def deflations(self) -> np.ndarray:
        stretches = np.sqrt(1 + self.gains)
        return self.spreads / np.sqrt(stretches * (1 + stretches))[:, :, None]

    @property
    def explainers(self) -> np.ndarray:
        """(k, r, n) E, such that a whitened offset z has the squared distance |z|² − |E z|²."""
        return self.spreads / np.sqrt(1 + self.gains)[:, :, None]

    @property
    def mT(self) -> LowRank:
        deflations = self.deflations
        return LowRank(self.triangle.mT, times(deflations, self.triangle[0]), -deflations)

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        whitened, deflations = self.triangle @ vectors, self.deflations
        return whitened - deflations.mT @ (deflations @ whitened)


class LowRankFamily(FullFamily):
    """To its users it is "full". It has its own backends, and its own statistics in fitting."""

    name = "low-rank"

    @property
    def covariance_type(self) -> str:
        return _WHOLE.name

    def holds(self, covariances: Any, count: int, width: int) -> bool:
        shape = covariances.left.shape
        is_small = len(shape) == 3 and shape[1] <= width
        return is_small and shape[::2] == (count, width) and covariances.shared.shape == (1, width, width)

    def check(self, covariances: Any) -> None:
        _WHOLE.check(covariances.shared)

    def arguments(self, covariances: Any) -> dict[str, np.ndarray]:
        return {"covariances": covariances.shared, "loadings": covariances.left}

    def multiplications(self, width: int) -> int:
        """The few directions cost about as much as the plain backend's other steps for whole matrices."""
        return 0

    def summed_terms(self, width: int) -> int | None:
        return None

    def restricted(self, covariances: Any, columns: np.ndarray) -> Any:
        return LowRank.of(_WHOLE.restricted(covariances.shared, columns), covariances.left[:, :, columns])

    def embedded(self, covariances: Any, columns: np.ndarray, width: int) -> Any:
        loadings = np.zeros((*covariances.left.shape[:2], width))
        loadings[:, :, columns] = covariances.left
        return LowRank.of(_WHOLE.embedded(covariances.shared, columns, width), loadings)

    def diagonals(self, stack: Any) -> np.ndarray:
        """Whiteners give those of their shared triangle, which set each column's scale."""
        if isinstance(stack, Whiteners):
            return _WHOLE.diagonals(stack.triangle)
        return _WHOLE.diagonals(stack.shared) + np.einsum("krn,krn->kn", stack.left, stack.right)

    def dense(self, stack: Any) -> np.ndarray:
        size = 8 * len(stack) * stack.shared.size
        limits.check_limit(size, limits.MAX_MODEL_BYTES, "bytes of whole covariances")
        matrices = stack.left.mT @ stack.right
        return np.add(matrices, stack.shared, out=matrices)

    def stored(self, covariances: Any) -> Any:
        """Loadings are estimates that have a digit or two, and most of a file. Float32 halves it."""
        with np.errstate(over="ignore", under="ignore"):
            rounded = covariances.left.astype(np.float32).astype(np.float64)
        is_near = np.abs(rounded - covariances.left) <= 1e-6 * np.abs(covariances.left).max(
            axis=(0, 1), initial=0
        )
        return LowRank.of(covariances.shared, rounded) if is_near.all() else covariances

    def published(self, covariances: Any) -> np.ndarray:
        return self.dense(covariances)

    def averaged(self, covariances: Any, shares: np.ndarray) -> np.ndarray:
        loadings = (covariances.left * np.sqrt(shares)[:, None, None]).reshape(-1, covariances.left.shape[2])
        return covariances.shared[0] + loadings.T @ loadings

    def gram(self, stack: Any) -> Any:
        """Only for whiteners."""
        explainers = times(stack.explainers, stack.triangle[0])
        return LowRank(_WHOLE.gram(stack.triangle), -explainers, explainers)

    def rescaled(self, second_moments: Any, factors: np.ndarray) -> Any:
        return LowRank.of(_WHOLE.rescaled(second_moments.shared, factors), second_moments.left * factors)

    def projected(self, covariances: Any, directions: np.ndarray) -> np.ndarray:
        return _WHOLE.projected(covariances.shared, directions) + _WHOLE.gram(covariances.left @ directions)

    def whiteners(self, covariances: Any, is_standard: bool = False) -> Any:
        triangle = _WHOLE.whiteners(covariances.shared, is_standard)
        spreads = times(covariances.left, triangle[0].T)
        if spreads.size:
            spreads = np.linalg.eigh(spreads @ spreads.mT).eigenvectors.mT @ spreads
        return Whiteners(triangle, spreads, np.einsum("krn,krn->kr", spreads, spreads))

    def covariances(self, whiteners: Any) -> Any:
        root = _WHOLE.roots(whiteners.triangle)
        return LowRank.of(root @ root.mT, times(whiteners.spreads, root[0].T))

    def log_determinants(self, whiteners: Any) -> np.ndarray:
        return _WHOLE.log_determinants(whiteners.triangle) - np.log1p(whiteners.gains).sum(axis=1) / 2

    def cholesky(self, stack: Any) -> Any:
        """These roots are not triangular, but give the same draws."""
        return self.roots(self.whiteners(stack))

    def roots(self, whiteners: Any) -> Any:
        root, spreads = _WHOLE.roots(whiteners.triangle), whiteners.spreads
        return LowRank(
            root, times(spreads, root[0].T), spreads / (1 + np.sqrt(1 + whiteners.gains))[:, :, None]
        )

    def isolated(self, whiteners: Any, columns: np.ndarray) -> np.ndarray:
        return _WHOLE.isolated(whiteners.triangle, columns) & ~whiteners.spreads[:, :, columns].any(
            axis=(0, 1)
        )

    def suits_float32(self, whiteners: Any) -> bool:
        """A distance is a difference, of which an ordinary row's first term is about n plus the gains."""
        return bool(whiteners.gains.sum(axis=1).max() < 1e4)

    def _columns(self, whiteners: Any) -> Any:
        transposed = whiteners.mT
        return lambda columns: (
            (transposed.shared[:, columns] + transposed.left[:, :, columns].mT @ transposed.right).T
        )

    def _column_squares(self, whiteners: Any) -> np.ndarray:
        explained = times(whiteners.explainers, whiteners.triangle[0])
        return _WHOLE._column_squares(whiteners.triangle) - _WHOLE._column_squares(explained)

    def factors(self, whiteners: Any, count: int, scales: np.ndarray | float) -> tuple[Factor, ...]:
        if not whiteners.spreads.size:
            return _WHOLE.factors(whiteners.triangle, count, scales)
        deflation = Deflation(whiteners.deflations)
        if np.size(scales) == 1:
            return Triangular(whiteners.triangle * scales), deflation
        return Triangular(whiteners.triangle), deflation, Diagonal(np.repeat(scales, deflation.inputs))

    def parameters(self, whiteners: Any, count: int, scales: np.ndarray | float) -> int:
        return _WHOLE.parameters(whiteners.triangle, count, scales) + whiteners.spreads.size


def times(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(k, r, n) vectors times one matrix, as a single product."""
    flat = vectors.reshape(math.prod(vectors.shape[:2]), vectors.shape[2])
    return (flat @ matrix).reshape(*vectors.shape[:2], matrix.shape[1])
