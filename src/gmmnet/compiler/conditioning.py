"""How large the terms are that whitening sums, and how well the whiteners fit their covariances.

y = A (x − μ) is computed as A (x − centre) − shift, where A is a whitener over √2.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gmmnet.compiler.arithmetic import FLOAT64, Arithmetic
from gmmnet.covariance import LOW_RANK
from gmmnet.covariance.full import norm_bounds
from gmmnet.covariance.low_rank import Whiteners, times
from gmmnet.mixture import Mixture

ROOT_HALF = math.sqrt(0.5)
ROUNDINGS_BESIDE_THE_SUM = 5  # centring, two stored weights, their product, and the bias


class TermSizes(NamedTuple):
    """The terms that are summed to give y have magnitudes of at most offset + amplification · |y|."""

    offsets: np.ndarray  # (k,)
    amplifications: np.ndarray  # (k,)


@dataclass(frozen=True, eq=False)
class Conditioning:
    all_units: TermSizes  # as a 2-norm over a component's n sums
    worst_unit: TermSizes
    misfits: np.ndarray  # (k,) the relative error in g from factoring the covariance in float64
    magnitude: float  # of the largest weight or deviation

    @staticmethod
    def of(
        mixture: Mixture, distances: np.ndarray, shifts: np.ndarray, arithmetic: Arithmetic
    ) -> "Conditioning":
        """`distances` (k, n) are from the centre to the means."""
        family, whiteners = mixture.family, mixture.components.whiteners
        order = np.argsort(mixture.labels, kind="stable")
        covariances = family.take(mixture.stack, order[mixture.weights[order] > 0])
        if family is LOW_RANK:
            return _of_low_rank(whiteners, covariances, distances, shifts, arithmetic)
        offsets = ROOT_HALF * family.apply(np.abs(whiteners), np.abs(distances)) + np.abs(shifts)
        if family.is_diagonal:  # nothing is summed, so nothing can cancel
            ones = np.ones(len(whiteners))
            whole = _Whole(1 / whiteners, ones, ones, FLOAT64.error(4) * ones)
        else:
            whole = _Whole.of(whiteners, covariances)
        return Conditioning(
            TermSizes(np.linalg.norm(offsets, axis=1), whole.amplifications),
            TermSizes(offsets.max(axis=1), whole.unit_amplifications),
            whole.misfits,
            float(max(np.abs(whiteners).max(), whole.deviations.max())),
        )


class _Whole(NamedTuple):
    deviations: np.ndarray  # (k, n)
    amplifications: np.ndarray  # (k,) over all units,
    unit_amplifications: np.ndarray  # and in the worst one
    misfits: np.ndarray

    @staticmethod
    def of(whiteners: np.ndarray, covariances: np.ndarray) -> "_Whole":
        covariances = np.tril(covariances) + np.tril(covariances, -1).swapaxes(1, 2)
        width = covariances.shape[1]
        deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        roots = covariances @ whiteners.swapaxes(1, 2)

        # Two bounds on the norm of |W| |x − μ|: by each column's deviation, and by the norm of |W| |W⁻¹|.
        by_unit = (np.abs(whiteners) @ deviations[:, :, None])[:, :, 0]
        by_columns = np.linalg.norm(by_unit, axis=1)
        by_matrix = norm_bounds(np.abs(whiteners) @ np.abs(roots))

        # W Σ Wᵀ should be the identity. Its residual is measured, with the error of that measurement.
        residuals = np.linalg.norm(whiteners @ roots - np.eye(width), axis=(1, 2))
        misfits = _misfits(residuals + FLOAT64.error(2 * width) * by_columns**2)
        amplifications = np.minimum(by_columns, by_matrix) * (1 + misfits)
        return _Whole(deviations, amplifications, np.minimum(by_unit.max(axis=1), amplifications), misfits)


def _misfits(residuals: np.ndarray) -> np.ndarray:
    return np.where(residuals < 0.5, 2 * residuals, np.inf)


def _of_low_rank(
    whiteners: Whiteners, covariances: Any, distances: np.ndarray, shifts: np.ndarray, arithmetic: Arithmetic
) -> Conditioning:
    """For y = (I − Cᵀ C) z with z = w (x − μ), run factored or multiplied out. See docs/certificates.md.

    Each size is held as a pair of an offset and an amplification, and pairs add up as the sizes do.
    """
    triangle, deflations = whiteners.triangle[0], whiteners.deflations
    rank, width = deflations.shape[1:]
    shared = _Whole.of(whiteners.triangle, covariances.shared)
    misfits = _misfits(shared.misfits + _deflation_residuals(whiteners, covariances.left))
    stretches = np.sqrt(1 + whiteners.gains.max(axis=1, initial=0)) * (1 + misfits)  # the most of |z| / |y|
    frobenius = np.linalg.norm(deflations, axis=(1, 2))

    # (2, k, n): no cell of √½ (x − centre) is larger, as none is over √2 |y| deviations from its mean.
    deviations = np.sqrt(LOW_RANK.diagonals(covariances))
    cells = np.stack([ROOT_HALF * np.abs(distances), deviations * (1 + misfits[:, None])])
    first = cells @ np.abs(triangle).T
    whitening = np.linalg.norm(first, axis=2)
    whitening[1] = np.minimum(whitening[1], shared.amplifications * stretches)
    lengths = np.stack([ROOT_HALF * np.linalg.norm(distances @ triangle.T, axis=1), stretches])

    # Neither C nor I − Cᵀ C lengthens an error. The last product sums r terms, and not n.
    share = (rank + 2 + ROUNDINGS_BESIDE_THE_SUM) / (width + ROUNDINGS_BESIDE_THE_SUM)
    deflating = frobenius + (frobenius + 1) * max(share, math.sqrt(share))
    growth = (1 + arithmetic.error(width + 2 + ROUNDINGS_BESIDE_THE_SUM) * (deflating + 1)) ** 2
    factored = (whitening + deflating * lengths) * growth
    # The compiler's own float64 runs the same steps for the shift, and multiplies the factors out.
    own = FLOAT64.unit / arithmetic.unit * (factored + 2 * (1 + frobenius**2) * whitening)
    own[0] += np.linalg.norm(shifts, axis=1)

    along = np.einsum("krn,pkn->pkr", np.abs(times(deflations, triangle)), cells)
    dense = first + np.einsum("krn,pkr->pkn", np.abs(deflations), along)
    # The dense copy's weights were each rounded a few times while they were still factors.
    inherited = 3 * factored / math.sqrt(width + ROUNDINGS_BESIDE_THE_SUM)
    return Conditioning(
        TermSizes(*np.maximum(factored, np.linalg.norm(dense, axis=2) * growth + inherited) + own),
        TermSizes(*np.maximum(factored, dense.max(axis=2) * growth + inherited) + own),
        misfits,
        float(max(np.abs(triangle).max(), deviations.max()) + 2 * (lengths.max() + 1)),
    )


def _deflation_residuals(whiteners: Whiteners, loadings: np.ndarray) -> np.ndarray:
    """(k,) how far B (I + Vᵀ V) B is from I, for B = I − Cᵀ C, and B's determinant from the peak's."""
    triangle, (count, rank, width) = whiteners.triangle[0], loadings.shape
    residuals, stretches = np.zeros(count), np.sqrt(1 + whiteners.gains)
    for index, deflation in enumerate(whiteners.deflations) if rank else ():
        spreads, overlaps = loadings[index] @ triangle.T, deflation @ deflation.T
        deflated = spreads - (spreads @ deflation.T) @ deflation
        residual = np.vstack([deflation, deflated]).T @ np.vstack(
            [overlaps @ deflation - 2 * deflation, deflated]
        )
        terms = 1 + np.linalg.norm(np.abs(loadings[index]) @ np.abs(triangle).T)
        terms *= 4 * (1 + np.trace(overlaps)) ** 2 * (1 + np.linalg.norm(deflated))
        volume = 2 * stretches[index].max() * np.linalg.norm(overlaps - np.diag(1 - 1 / stretches[index]))
        residuals[index] = np.linalg.norm(residual) + volume + FLOAT64.error(2 * width) * terms
    return residuals
