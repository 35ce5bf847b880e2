"""Giving each class its prior back without changing any class's probability.

Tempering moves the class weights, at times by many powers of ten. But the probabilities of a complete row
stay the same if every component is multiplied by one common factor exp(tᵀx - xᵀΛx / 2), and each product
is again a weighted Gaussian of the same family. Newton's method finds a small t and Λ that restore
the weights.
"""

from dataclasses import replace

import numpy as np

from gmmnet.components import Components
from gmmnet.fitting.families import Family
from gmmnet.fitting.gaussians import Gaussians, class_log_weights, with_priors

_ITERATIONS = 20
_HALVINGS = 6
_CLOSE_ENOUGH = 0.02  # in the log of a class's weight
_DAMPING = 1e-3  # so that classes which nearly coincide are not prised apart at any cost


def tilt_towards(model: Components, family: Family, priors: np.ndarray) -> Components:
    """The same classifier, with class weights as near to `priors` as the family has room for."""
    gaps = _gaps(model, priors)
    for _ in range(_ITERATIONS):
        if np.abs(gaps).max() < _CLOSE_ENOUGH:
            break
        gaussians = Gaussians.of(with_priors(model, priors))
        try:
            linear, quadratic = _newton_step(gaussians, family, priors, gaps)
        except np.linalg.LinAlgError:  # one class outweighs the rest by more than a float can tell
            break
        for size in 0.5 ** np.arange(_HALVINGS):
            trial = _tilted(model, size * linear, size * quadratic)
            if trial is not None and np.linalg.norm(_gaps(trial, priors)) < 0.99 * np.linalg.norm(gaps):
                model, gaps = trial, _gaps(trial, priors)
                break
        else:
            break
    return model


def _gaps(model: Components, priors: np.ndarray) -> np.ndarray:
    gaps = np.log(priors) - class_log_weights(model)
    return gaps - gaps.mean()


def _newton_step(
    gaussians: Gaussians, family: Family, priors: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least t and Λ that close the gaps to first order, measured against the whole mixture's spread.

    A class's log-weight grows by its mean of tᵀx - xᵀΛx / 2.
    """
    count, starts = len(gaussians.weights), gaussians.class_bounds[:-1]
    centre = gaussians.weights @ gaussians.means
    offsets = gaussians.means - centre
    apart = replace(family, shared=False)
    squares = gaussians.covariances + apart.outer(np.ones(count), offsets)
    first = np.add.reduceat(gaussians.weights[:, None] * offsets, starts) / priors[:, None]
    second = np.add.reduceat(apart.pooled(gaussians.weights) * squares, starts) / apart.pooled(priors)
    if family.isotropic:
        second[:] = second.mean(axis=1, keepdims=True)
    spread = np.tensordot(priors, second, 1)
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    if family.diagonal:
        linears, quadratics = first / spread, second / spread**2
    else:
        precision = np.linalg.inv(spread)
        linears, quadratics = first @ precision, precision @ second @ precision
    effects = first @ linears.T + second.reshape(len(gaps), -1) @ quadratics.reshape(len(gaps), -1).T / 2
    amounts = np.linalg.solve(effects + _DAMPING * np.eye(len(gaps)), gaps)
    quadratic = -np.tensordot(amounts, quadratics, 1)
    return amounts @ linears + (quadratic * centre if family.diagonal else quadratic @ centre), quadratic


def _tilted(model: Components, linear: np.ndarray, quadratic: np.ndarray) -> Components | None:
    """None if a component would have no finite integral."""
    if model.is_diagonal:
        precisions = model.whiteners**2 + quadratic
        if precisions.min() <= 0:
            return None
        slopes = linear - quadratic * model.means
        whiteners, shifts = np.sqrt(precisions), slopes / precisions
    else:
        precisions = model.whiteners.swapaxes(1, 2) @ model.whiteners + quadratic
        try:  # factored from the last column back, so that the whitener comes out lower triangular
            factors = np.linalg.cholesky(precisions[:, ::-1, ::-1])
        except np.linalg.LinAlgError:
            return None
        slopes = linear - model.means @ quadratic
        whiteners = factors[:, ::-1, ::-1].swapaxes(1, 2).copy()
        shifts = np.linalg.solve(precisions, slopes[:, :, None])[:, :, 0]
    gains = (model.means * (linear + slopes) + slopes * shifts).sum(axis=1) / 2
    return Components(model.log_peaks + gains, model.means + shifts, whiteners, model.class_bounds)
