"""Changing a mixture's density without changing any class's probability.

Tempering moves the class weights, at times by many powers of ten. But the probabilities of a complete row
stay the same if every component is multiplied by one common factor exp(tᵀx - xᵀΛx / 2), and each product
is again a weighted Gaussian of the same family. The same holds for a common factor on each level. Newton's
method finds small ones that restore the weights. The likeliest ones make a student a fair density.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gmmnet.columns.level_tables import LevelTables
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK

_ITERATIONS = 20
_HALVINGS = 6
_CLOSE_ENOUGH = 0.02  # in the log of a class's weight
_DAMPING = 1e-3  # so that classes which nearly coincide are not prised apart at any cost
_LEAST_GAIN = 0.005  # in the mean log-likelihood
_LEAST_VARIANCE = 0.003  # in any direction, as a share of the columns' own


def tilt_to_rows(model: Components, rows: np.ndarray, weights: np.ndarray) -> Components:
    """The same classifier, with the mean, the covariance and the shares of levels that these model rows have.

    That is the likeliest tilt. Each step is the one that would be exact if the mixture were one Gaussian.
    """
    apart, width, shares = model.family.unshared, model.means.shape[1], weights / weights.sum()
    centre, covariance = _moments(rows[:, :width], shares)
    spread = apart.constrained((np.diag(covariance) if apart.is_diagonal else covariance)[None])
    precision, levels = apart.inverse(spread), np.zeros(0)
    squares = spread + apart.outer(np.ones(1), centre[None])
    if tables := model.tables:
        places = tables.positions(rows)
        counts = np.bincount(places.ravel(), np.repeat(shares, places.shape[1]), tables.bounds[-1] + 1)[:-1]
        levels = np.exp(
            LevelTables.of_logits(np.log(counts + 0.5 / len(rows))[None], tables.bounds)[0].logs[0]
        )
    model = model.with_priors(None)
    for _ in range(2 * _ITERATIONS):
        own = np.exp(model.log_weights)
        middle = own @ model.means
        stack = model.covariances + apart.outer(np.ones(len(own)), model.means - middle)
        inverse = apart.inverse(apart.constrained(np.tensordot(own, stack, 1)[None]))
        linear = (apart.apply(precision, centre[None]) - apart.apply(inverse, middle[None]))[0]
        logits = np.log(levels / (own @ np.exp(model.tables.logs))) if model.tables else levels
        promised = linear @ centre - np.vdot(precision - inverse, squares) / 2 + logits @ levels
        for size in 0.5 ** np.arange(2 * _HALVINGS):
            trial = _tilted(model, size * linear, size * (precision - inverse), size * logits)
            if trial is not None and (gain := size * promised - np.logaddexp.reduce(trial.log_weights)) > 0:
                break
        else:
            break
        model = trial.with_priors(None)
        if gain < _LEAST_GAIN:
            break
    return model


def _moments(rows: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the covariance, with each blank cell taken to vary independently of the rest."""
    present = ~np.isnan(rows)
    filled = np.maximum(shares @ present, 1e-12)
    centre = shares @ np.where(present, rows, 0) / filled
    offsets = np.where(present, rows - centre, 0)
    covariance = (offsets.T * shares) @ offsets
    variances = np.where(np.diag(covariance) > 0, np.diag(covariance) / filled, 1)
    return centre, covariance + np.diag((1 - filled + _LEAST_VARIANCE) * variances)


def tilt_towards(model: Components, priors: np.ndarray) -> Components:
    """The same classifier, with class weights as near to `priors` as the family has room for."""
    gaps = _gaps(model, priors)
    newton_step: Any
    tilted: Any
    newton_step, tilted = _linear_tilts(model) if model.family is LOW_RANK else (_newton_step, _tilted)
    for _ in range(_ITERATIONS):
        if np.abs(gaps).max() < _CLOSE_ENOUGH:
            break
        try:
            step = newton_step(model.with_priors(priors), priors, gaps)
        except np.linalg.LinAlgError:  # one class outweighs the rest by more than a float can tell
            break
        for size in 0.5 ** np.arange(_HALVINGS):
            trial = tilted(model, *(size * part for part in step))
            if trial is not None and np.linalg.norm(_gaps(trial, priors)) < 0.99 * np.linalg.norm(gaps):
                model, gaps = trial, _gaps(trial, priors)
                break
        else:
            break
    return model


def _gaps(model: Components, priors: np.ndarray) -> np.ndarray:
    gaps = np.log(priors) - model.class_log_weights
    return gaps - gaps.mean()


def _linear_tilts(start: Components) -> tuple[Callable[..., Any], Callable[..., Components]]:
    """As `_newton_step` and `_tilted`, with t alone. It only moves the means, so a low rank stays low."""
    covariances: Any = start.covariances
    triangle = start.whiteners.triangle[0]

    def newton_step(model: Components, priors: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray]:
        weighted = np.exp(model.log_weights)[:, None] * model.means
        centres = np.add.reduceat(weighted, model.class_bounds[:-1]) / priors[:, None]
        whitened = (centres - centres.mean(axis=0)) @ triangle.T
        axes, lengths, directions = np.linalg.svd(whitened, full_matrices=False)
        return ((gaps @ axes * lengths / (lengths**2 + _DAMPING)) @ directions @ triangle,)

    return newton_step, partial(with_linear_terms, covariances=covariances)


def with_linear_terms(model: Components, slopes: np.ndarray, covariances: Any = None) -> Components:
    """With slopesᵀx added to each score. They are (n,) for all the components, or (k, n)."""
    covariances = model.covariances if covariances is None else covariances
    shifts = (covariances @ np.atleast_2d(slopes)[:, :, None])[:, :, 0]
    gains = np.vecdot(model.means + shifts / 2, slopes)
    return replace(model, log_peaks=model.log_peaks + gains, means=model.means + shifts)


def _newton_step(model: Components, priors: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, ...]:
    """The least t and Λ that close the gaps to first order, measured against the whole mixture's spread.

    A class's log-weight grows by its mean of tᵀx - xᵀΛx / 2.
    """
    apart, weights, starts = model.family.unshared, np.exp(model.log_weights), model.class_bounds[:-1]
    centre = weights @ model.means
    offsets = model.means - centre
    squares = model.covariances + apart.outer(np.ones(len(weights)), offsets)
    first = np.add.reduceat(weights[:, None] * offsets, starts) / priors[:, None]
    second = np.add.reduceat(apart.pooled(weights) * squares, starts) / apart.pooled(priors)
    second = apart.constrained(second)
    precision = apart.inverse(np.tensordot(priors, second, 1)[None])
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    linears, quadratics = (
        apart.apply(precision, first),
        apart.product(apart.product(precision, second), precision),
    )
    effects = first @ linears.T + second.reshape(len(gaps), -1) @ quadratics.reshape(len(gaps), -1).T / 2
    levels = np.zeros((len(weights), 0)) if model.tables is None else np.exp(model.tables.logs)
    shares = np.add.reduceat(weights[:, None] * levels, starts) / priors[:, None]
    overall, shares = priors @ shares + _DAMPING, shares - shares.mean(axis=0)
    effects += shares @ (shares / overall).T
    amounts = np.linalg.solve(effects + _DAMPING * np.eye(len(gaps)), gaps)
    quadratic = -np.tensordot(amounts, quadratics, 1)[None]
    return amounts @ linears + apart.apply(quadratic, centre[None]), quadratic, amounts @ shares / overall


def _tilted(
    model: Components, linear: np.ndarray, quadratic: np.ndarray, logits: np.ndarray
) -> Components | None:
    """None if a component would have no finite integral."""
    family = model.family
    try:  # factored from the last column back, so that the whitener comes out lower triangular
        factors = np.flip(family.cholesky(np.flip(family.gram(model.whiteners) + quadratic)))
    except np.linalg.LinAlgError:
        return None
    whiteners = np.ascontiguousarray(family.transposed(factors))
    roots, slopes = family.roots(whiteners), linear - family.apply(quadratic, model.means)
    shifts = family.apply(roots, family.apply(family.transposed(roots), slopes))
    gains = (model.means * (linear + slopes) + slopes * shifts).sum(axis=1) / 2
    model = replace(model, log_peaks=model.log_peaks + gains, means=model.means + shifts, whiteners=whiteners)
    return model.with_logits(model.tables.logs + logits) if model.tables else model
