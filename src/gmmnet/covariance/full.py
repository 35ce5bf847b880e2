"""Whole matrices. A stack is (k, n, n), or (1, n, n) where they are tied. Whiteners are lower triangles."""

import math
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.factors import Diagonal, Factor, Tile, Triangular
from gmmnet.base.fields import ROUNDING_ALLOWANCE
from gmmnet.covariance.base import Family

_POWER_ITERATIONS = 4


class FullFamily(Family):
    name = "full"

    def shape(self, count: int, width: int) -> tuple[int, ...]:
        return 1 if self.is_shared else count, width, width

    def check(self, covariances: np.ndarray) -> None:
        super().check(covariances)
        for component, matrix in enumerate(covariances):
            deviations = np.sqrt(matrix.diagonal())
            if (np.abs(matrix - matrix.T) > ROUNDING_ALLOWANCE * np.outer(deviations, deviations)).any():
                raise RefusalError(f"The covariance matrix of component {component} is not symmetric.")

    def cells(self, columns: np.ndarray) -> tuple[Any, ...]:
        return slice(None), columns[:, None], columns

    def identity(self, width: int) -> np.ndarray:
        return np.eye(width)

    def diagonals(self, stack: np.ndarray) -> np.ndarray:
        return stack.diagonal(axis1=-2, axis2=-1)

    def independent(self, variances: np.ndarray) -> np.ndarray:
        return variances[:, None] * np.eye(variances.shape[1])

    def dense(self, stack: np.ndarray) -> np.ndarray:
        return stack

    def product(self, left: Any, right: Any) -> Any:
        return left @ right

    def multiply(self, stack: Any, vectors: Any) -> Any:
        return stack @ vectors

    def summed_terms(self, width: int) -> int | None:
        return width

    def transposed(self, stack: Any) -> Any:
        return stack.mT

    def inverse(self, stack: np.ndarray) -> np.ndarray:
        return np.linalg.inv(stack)

    def rescaled(self, second_moments: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return second_moments * np.outer(factors, factors)

    def projected(self, covariances: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return directions.T @ covariances @ directions

    def whiteners(self, covariances: np.ndarray, is_standard: bool = False) -> np.ndarray:
        if is_standard:
            return _through_lapack(covariances, factor=True)
        # Factor the correlations, so that the inverse's pivoting does not depend on the columns' units.
        deviations = np.sqrt(self.diagonals(covariances))
        factors = np.linalg.cholesky(covariances / deviations[:, :, None] / deviations[:, None, :])
        _invert_lower(factors)
        return np.divide(factors, deviations[:, None, :], out=factors)

    def cholesky(self, stack: np.ndarray) -> np.ndarray:
        return np.linalg.cholesky(stack)

    def roots(self, whiteners: np.ndarray) -> np.ndarray:
        return _through_lapack(whiteners, factor=False)

    def isolated(self, whiteners: np.ndarray, columns: np.ndarray) -> np.ndarray:
        in_rows = np.count_nonzero(whiteners[:, columns], axis=(0, 2))
        return in_rows + np.count_nonzero(whiteners[:, :, columns], axis=(0, 1)) == 2 * len(whiteners)

    def marginalise(
        self, xp: Any, whiteners: Any, whitened: Any, blank: Any, passes: int = 2
    ) -> tuple[Any, Any]:
        """A blank cell moves the offset along a column of the whitener, so Gram-Schmidt removes those.

        Each step takes one more blank cell of every row that has one left, in all components at once.
        """
        counts, like = blank.sum(axis=0), {"dtype": whitened.dtype, "device": whitened.device}
        order = xp.argsort(-counts, stable=True)
        sizes = (counts[:, None] > xp.arange(int(counts.max()), device=like["device"])).sum(axis=0).tolist()
        order = order[: sizes[0]]
        columns = xp.argsort(1 - 1 * blank.T[order], stable=True)  # (r, n) with each row's blank ones first
        basis = xp.zeros((len(sizes), len(blank), len(order), len(whiteners)), **like)
        offsets = xp.empty((len(blank), len(order), len(whitened)), **like)
        offsets[...], weights = _components_last(whitened[:, :, order]), self._columns(whiteners)
        log_volumes, directions = xp.zeros((len(counts), len(whiteners)), **like), []
        for slot, size in enumerate(sizes):
            vector, earlier, rest = basis[slot, :, :size], basis[:slot, :, :size], offsets[:, :size]
            vector[...] = weights(columns[:size, slot])
            for _ in range(passes if slot else 0):  # a second pass mends what cancelled in the first
                vector -= xp.einsum("snrk,srk->nrk", earlier, xp.einsum("snrk,nrk->srk", earlier, vector))
            lengths = xp.sqrt(xp.einsum("nrk,nrk->rk", vector, vector))
            vector /= lengths
            rest -= vector * xp.einsum("nrk,nrk->rk", vector, rest)
            log_volumes[order[:size]] += xp.log(lengths)
            directions.append((vector, order[:size]))
        whitened[:, :, order] = offsets.mT.swapaxes(0, 1)
        return log_volumes.T, directions

    def _columns(self, whiteners: Any) -> Any:
        """A function from r indices to those columns of the whiteners, as (n, r, k or 1)."""
        return lambda columns: _components_last(whiteners)[:, columns]

    def uncertainty(self, xp: Any, directions: Any, shares: Any) -> Any:
        vectors, rows = zip(*directions, strict=True)
        joined, shares = xp.concatenate(vectors, axis=1).swapaxes(0, 2), shares[:, xp.concatenate(rows)]
        joined = joined.flatten().reshape(
            joined.shape
        )  # (k or 1, directions, n), in an order that BLAS reads
        return (
            joined * (shares.sum(axis=0, keepdims=True) if self.is_shared else shares)[:, :, None]
        ).mT @ joined

    def cell_variances(
        self, whiteners: np.ndarray, roots: np.ndarray, directions: Any, blank: np.ndarray
    ) -> np.ndarray:
        """Each direction takes precision from the observed cells, and gives variance to the blank ones."""
        whole, transposed = self._column_squares(whiteners)[:, :, None], self.transposed(whiteners)
        lost, gained = np.zeros((2, len(whiteners), blank.shape[1], len(blank)))
        for vectors, rows in directions:
            vectors = np.ascontiguousarray(vectors.T).mT  # (k or 1, n, rows)
            lost[:, rows] += (transposed @ vectors).mT ** 2
            gained[:, rows] += (roots @ vectors).mT ** 2
        return np.where(blank, gained.mT, 1 / np.maximum(whole - lost.mT, np.finfo(float).eps * whole))

    def _column_squares(self, whiteners: np.ndarray) -> np.ndarray:
        return (whiteners**2).sum(axis=1)

    def squares(self, weighted: Any, plain: Any) -> Any:
        return weighted * plain.mT if plain.shape[2] == 1 else weighted @ plain.mT

    def pooled(self, mass: np.ndarray) -> np.ndarray:
        return (mass.sum(keepdims=True) if self.is_shared else mass)[:, None, None]

    def floored(self, covariances: np.ndarray, floor: float) -> np.ndarray:
        for matrix in covariances:
            try:
                np.linalg.cholesky(matrix - floor * np.eye(len(matrix)))
            except np.linalg.LinAlgError:
                variances, axes = np.linalg.eigh(matrix)
                matrix += (axes * np.maximum(floor - variances, 0)) @ axes.T
        return covariances

    def exact_offsets(self, covariance: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
        draws = generator.standard_normal((max(count, len(covariance) + 1), len(covariance)))
        white = np.linalg.qr(draws - draws.mean(axis=0)).Q * math.sqrt(len(draws))
        deviations = np.sqrt(np.maximum(covariance.diagonal(), 0))
        units = np.where(deviations > 0, deviations, 1)  # factor correlations, whatever the columns' units
        variances, axes = np.linalg.eigh(covariance / np.outer(units, units))
        return (white * np.sqrt(np.maximum(variances, 0))) @ axes.T * deviations

    def factors(self, whiteners: np.ndarray, count: int, scales: np.ndarray | float) -> tuple[Factor, ...]:
        if len(whiteners) == count:
            return (Triangular(whiteners * np.reshape(scales, (-1, 1, 1))),)
        width = whiteners.shape[1]
        if np.ndim(scales) == 0:
            return Triangular(whiteners * scales), Tile(width, count)
        return Triangular(whiteners), Tile(width, count), Diagonal(np.repeat(scales, width))

    def parameters(self, whiteners: np.ndarray, count: int, scales: np.ndarray | float) -> int:
        matrices, width, _ = whiteners.shape
        return matrices * width * (width + 1) // 2 + (count * width if matrices < np.size(scales) else 0)


class TiedFamily(FullFamily):
    name, is_shared = "tied", True

    @property
    def unshared(self) -> Family:
        return FullFamily()

    def squares(self, weighted: Any, plain: Any) -> Any:
        count, width, size = plain.shape
        return (weighted.mT.reshape(count * size, width).T @ plain.mT.reshape(count * size, width))[None]


def norm_bounds(matrices: np.ndarray) -> np.ndarray:
    """Upper bounds on the 2-norms of matrices with a positive diagonal and no negative entry.

    No eigenvalue of MᵀM exceeds the most by which it stretches an entry of a positive vector, and power
    iteration finds a vector for which that is nearly tight.
    """
    vectors = np.ones(matrices.shape[:2])
    for _ in range(_POWER_ITERATIONS):
        stretched = (matrices.mT @ (matrices @ vectors[:, :, None]))[:, :, 0]
        bounds = (stretched / vectors).max(axis=1)
        vectors = stretched / bounds[:, None]
    return np.sqrt(bounds)


def _components_last(stack: Any) -> Any:
    """Then a step's loops run over rows and components together, and are long."""
    return stack.swapaxes(0, 1).mT


def _invert_lower(matrices: np.ndarray) -> None:
    """In place, by halves. A general inverse would do eight times the arithmetic."""
    half = matrices.shape[1] // 2
    if half <= 4:
        matrices[...] = np.tril(np.linalg.inv(matrices))
        return
    top, corner, bottom = matrices[:, :half, :half], matrices[:, half:, :half], matrices[:, half:, half:]
    _invert_lower(top)
    _invert_lower(bottom)
    corner[...] = -bottom @ (corner @ top)


def _through_lapack(matrices: np.ndarray, factor: bool) -> np.ndarray:
    """The inverses of lower triangles or, with `factor`, of the matrices' Cholesky factors."""
    from scipy.linalg import lapack  # loading a model and predicting does not need SciPy

    results = matrices.copy()
    for matrix in results if results.size else ():  # LAPACK prints a complaint about an empty one
        upper = matrix.T  # which is how LAPACK, reading by columns, sees it
        if (factor and lapack.dpotrf(upper, overwrite_a=True)[1]) or lapack.dtrtri(upper, overwrite_c=True)[
            1
        ]:
            raise np.linalg.LinAlgError("A fitted covariance is not positive definite.")
    return results
