"""A mixture in the making, and the ways between its covariance form and its scoring form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gmmnet.components import Components
from gmmnet.logspace import segment_log_sum_exp

_FACTOR = partial(lapack.dpotrf, overwrite_a=True)
_INVERT = partial(lapack.dtrtri, overwrite_c=True)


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
            factors = _in_place([_INVERT], components.whiteners.copy())
            covariances = factors @ factors.swapaxes(1, 2)
        return Gaussians(
            np.exp(components.log_weights), components.means, covariances, components.class_bounds
        )

    def whitened(self) -> Components:
        # The search does this thousands of times, and standard units need none of `whiten`'s precautions.
        if self.covariances.ndim == 2:
            whiteners = self.covariances**-0.5
        else:
            whiteners = _in_place([_FACTOR, _INVERT], self.covariances.copy())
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


def _in_place(routines: list[Callable[..., Any]], matrices: np.ndarray) -> np.ndarray:
    """Put each C-ordered matrix through LAPACK's routines, for which its lower triangle is the upper."""
    for matrix in matrices if matrices.size else ():  # LAPACK prints a complaint about an empty one
        for routine in routines:
            _, status = routine(matrix.T)
            if status:
                raise np.linalg.LinAlgError("A fitted covariance is not positive definite.")
    return matrices
