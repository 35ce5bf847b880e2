"""A mixture in the making, and the ways between its covariance form and its scoring form."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from gmmnet.components import Components
from gmmnet.logspace import segment_log_sum_exp


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Shaped like a Mixture's parameters, but sorted by class, in standard units and unchecked."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    class_bounds: np.ndarray

    @staticmethod
    def of(components: Components) -> "Gaussians":
        if components.is_diagonal:
            covariances = components.whiteners**-2.0
        else:
            factors = _inverse_triangles(components.whiteners.copy())
            covariances = factors @ factors.swapaxes(1, 2)
        return Gaussians(
            np.exp(components.log_weights), components.means, covariances, components.class_bounds
        )

    def whitened(self) -> Components:
        # The search does this thousands of times, and standard units need none of `whiten`'s precautions.
        if self.covariances.ndim == 2:
            whiteners = self.covariances**-0.5
        else:
            whiteners = _inverse_triangles(np.linalg.cholesky(self.covariances))
        unweighted = Components(np.zeros(len(self.weights)), self.means, whiteners, self.class_bounds)
        return replace(unweighted, log_peaks=np.log(self.weights) - unweighted.log_weights)


def class_log_weights(components: Components) -> np.ndarray:
    """(c,) the log of each class's total weight."""
    return segment_log_sum_exp(components.log_weights[None], components.class_bounds)[0]


def with_priors(components: Components, priors: np.ndarray | None) -> Components:
    """Scale the weights so that each class has its prior or, if there are none, so that they sum to 1."""
    totals = class_log_weights(components)
    wanted = totals - np.logaddexp.reduce(totals) if priors is None else np.log(priors)
    corrections = np.repeat(wanted - totals, np.diff(components.class_bounds))
    return replace(components, log_peaks=components.log_peaks + corrections)


def _inverse_triangles(triangles: np.ndarray) -> np.ndarray:
    """Invert lower-triangular matrices in place."""
    for triangle in triangles:
        triangle[:] = lapack.dtrtri(triangle.T, lower=False, overwrite_c=True)[0].T
    return triangles
