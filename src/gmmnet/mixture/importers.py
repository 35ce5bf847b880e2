"""Fitted scikit-learn models as mixtures that give the same probabilities."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import digamma, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import by_label, finite_array
from gmmnet.columns import Warp
from gmmnet.covariance import FAMILIES
from gmmnet.mixture import Mixture

_log = logging.getLogger("gmmnet")


def from_sklearn(fitted: Any, priors: Mapping[Any, float] | Sequence[float] | None = None) -> Mixture:
    """The mixture that gives a fitted scikit-learn model's probabilities, in the units of its input.

    Takes GaussianMixture and BayesianGaussianMixture (each component becomes a class, as in their
    `predict`), QDA, LDA, GaussianNB, gmmnet's own estimators, any of them after StandardScaler or
    MinMaxScaler in a Pipeline, or a dict from class label to mixture. `priors` is for the dict: by label or
    in the dict's order, and equal by default.
    """
    if isinstance(fitted, Mapping):
        return _from_class_mixtures(fitted, by_label(priors))
    if priors is not None:
        raise RefusalError("priors goes with a dict of class mixtures. Other models carry their own.")
    *scalers, model = _steps(fitted)
    if is_ours := hasattr(type(model), "mixture_"):  # its record and threshold must survive
        mixture = _fitted(model).mixture_
    else:
        mixture = _converter(model, _MODELS)(model).replace(metadata={"imported_from": type(model).__name__})
    for scaler in reversed(scalers):
        mixture = _in_original_units(mixture, *_converter(scaler, _SCALERS)(scaler))
    if is_ours and not scalers:  # it may have left some of its input's columns out
        return mixture
    return mixture.replace(columns=getattr([*scalers, model][0], "feature_names_in_", None))


def _steps(fitted: Any) -> list[Any]:
    if type(fitted) is not Pipeline:
        return [fitted]
    steps = [inner for _, step in fitted.steps if step not in (None, "passthrough") for inner in _steps(step)]
    return steps or [fitted]


def _converter(step: Any, table: Mapping[type, Callable[[Any], Any]]) -> Callable[[Any], Any]:
    # Matched by exact type, because a subclass may score differently from its parent.
    name = type(step).__name__
    if type(step) not in table:
        known = ", ".join(kind.__name__ for kind in table)
        place = " before the model" if table is _SCALERS else ""
        raise RefusalError(f"from_sklearn cannot import {name}{place}. It takes {known}.")
    return table[type(_fitted(step))]


def _fitted(step: Any) -> Any:
    try:
        check_is_fitted(step)
    except NotFittedError as error:
        raise RefusalError(f"This {type(step).__name__} is not fitted. Call its fit first.") from error
    return step


def _from_mixture(model: GaussianMixture | BayesianGaussianMixture) -> Mixture:
    family, (count, width) = FAMILIES[model.covariance_type], model.means_.shape
    shape = family.shape(count, width)
    covariances = np.broadcast_to(model.covariances_.reshape(*shape[:-1], -1), shape)
    if not family.is_diagonal:  # it scores by the lower triangle, from which float32 lets the upper one drift
        covariances = np.tril(covariances) + np.tril(covariances, -1).mT
    return Mixture(
        softmax(_scoring_log_weights(model)),
        model.means_,
        covariances,
        range(len(model.means_)),
        covariance_type=model.covariance_type,
    )


def _scoring_log_weights(model: Any) -> np.ndarray:
    """(k,) what the model adds to each Gaussian's log-density. A variational model's sum to less than 1."""
    if type(model) is not BayesianGaussianMixture:
        with np.errstate(divide="ignore"):
            return np.log(model.weights_, dtype=np.float64)
    if model.weight_concentration_prior_type == "dirichlet_process":
        taken, left = model.weight_concentration_
        log_left = digamma(left) - digamma(taken + left)
        expected = digamma(taken) - digamma(taken + left) + np.cumsum(log_left) - log_left
    else:
        expected = digamma(model.weight_concentration_) - digamma(model.weight_concentration_.sum())
    # It scores by the expected log-density, which falls short of the log-density at the expected parameters.
    width = model.means_.shape[1]
    freedom = np.atleast_1d(model.degrees_of_freedom_)[:, None]
    log_determinant_gap = (digamma((freedom - np.arange(width)) / 2) - np.log(freedom / 2)).sum(axis=1)
    return expected + (log_determinant_gap - width / model.mean_precision_) / 2


def _from_qda(model: QuadraticDiscriminantAnalysis) -> Mixture:
    covariances = []
    for label, axes, variances in zip(model.classes_, model.rotations_, model.scalings_, strict=True):
        if len(variances) < model.n_features_in_ or variances.min() <= 0:
            raise RefusalError(
                f"This QuadraticDiscriminantAnalysis has a singular covariance for class {label}, "
                "which is no density. Fit gmmnet.MixtureClassifier instead."
            )
        covariances.append((axes * variances) @ axes.T)
    return Mixture(model.priors_ / model.priors_.sum(), model.means_, covariances, model.classes_)


def _from_lda(model: LinearDiscriminantAnalysis) -> Mixture:
    """LDA keeps only its linear scores for certain, so the Gaussians are solved for from those.

    With any tied covariance Σ, means of centre + Σ·slope and suitable weights give exactly these scores.
    Σ is then chosen so that those means and weights are the model's own.
    """
    slopes, intercepts = model.coef_.astype(np.float64), model.intercept_.astype(np.float64)
    if len(model.classes_) == 2:  # only the second class's lead is stored
        slopes, intercepts = np.vstack([0 * slopes, slopes]), np.append(0, intercepts)
    centre = model.means_.mean(axis=0, dtype=np.float64)
    slopes, offsets = slopes - slopes.mean(axis=0), model.means_ - centre

    # The block BFGS update: the least change to the starting covariance that maps slopes to offsets.
    noise = max(1e-10, 100 * np.finfo(model.coef_.dtype).eps)  # a float32 model's lost directions are not 0
    inverse_gram = np.linalg.pinv(offsets @ slopes.T, rtol=noise, hermitian=True)
    residual = np.eye(len(centre)) - offsets.T @ inverse_gram @ slopes
    start = _lda_covariance(model, slopes, offsets)
    covariance = offsets.T @ inverse_gram @ offsets + residual @ start @ residual.T

    shifts = slopes @ covariance
    weights = softmax(intercepts + slopes @ centre + (shifts * slopes).sum(axis=1) / 2)
    return Mixture(weights, centre + shifts, covariance[None], model.classes_, covariance_type="tied")


def _lda_covariance(model: LinearDiscriminantAnalysis, slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    stored = getattr(model, "covariance_", None)
    if stored is not None and (np.diag(stored) > 0).all():
        deviations = np.sqrt(np.diag(stored))
        if np.linalg.eigvalsh(stored / np.outer(deviations, deviations))[0] > 1e-10:
            return stored
    _log.info(
        "This LDA holds no full-rank covariance (see store_covariance). Its labels and probabilities are "
        "imported exactly, but densities and samples use a guessed spread in the directions that it ignores."
    )
    steepness = (slopes**2).mean(axis=0)  # one over this is in the column's units, squared
    return np.diag((offsets**2).mean(axis=0) + 1 / np.where(steepness > 0, steepness, 1))


def _from_naive_bayes(model: GaussianNB) -> Mixture:
    return Mixture(model.class_prior_ / model.class_prior_.sum(), model.theta_, model.var_, model.classes_)


def _standard_scaling(scaler: StandardScaler) -> tuple[np.ndarray, np.ndarray]:
    ones = np.ones(scaler.n_features_in_)
    return scaler.mean_ if scaler.with_mean else 0 * ones, scaler.scale_ if scaler.with_std else ones


def _min_max_scaling(scaler: MinMaxScaler) -> tuple[np.ndarray, np.ndarray]:
    if scaler.clip:
        raise RefusalError("from_sklearn cannot import MinMaxScaler with clip=True: clipping is not linear.")
    scale = scaler.scale_.astype(np.float64)
    return -scaler.min_ / scale, 1 / scale


def _in_original_units(mixture: Mixture, origin: np.ndarray, unit: np.ndarray) -> Mixture:
    """The mixture of x, given the mixture of (x - origin) / unit."""
    convert = _with_scaled_warps if mixture.header.columns.warps or mixture.levels else _with_scaled_gaussians
    shift = -np.log(unit, dtype=np.float64).sum()
    return mixture.replace(
        **convert(mixture, origin, unit),
        **mixture.header.shifted_thresholds(shift),
        profile=mixture.header.profile and mixture.header.profile.rescaled(origin, unit).to_fields(),
        untuned=mixture.untuned and _in_original_units(mixture.untuned, origin, unit).as_untuned,
    )


def _with_scaled_gaussians(mixture: Mixture, origin: np.ndarray, unit: np.ndarray) -> dict[str, Any]:
    family, columns = mixture.family, mixture.header.columns
    return {
        "described": replace(columns, blanking=columns.blanking.rescaled(origin, unit)).described,
        "means": origin + mixture.means * unit,
        **family.arguments(family.rescaled(mixture.stack, unit)),
        "covariance_type": family.covariance_type if np.array_equal(family.units(unit), unit) else None,
    }


def _with_scaled_warps(mixture: Mixture, origin: np.ndarray, unit: np.ndarray) -> dict[str, Any]:
    if mixture.levels:
        raise RefusalError("A scaler cannot go before categorical columns. Leave it out: gmmnet needs none.")
    pairs = zip(mixture.header.columns.warps, origin, unit, strict=True)
    warps = tuple(Warp(start + warp.knots * step, warp.heights) for warp, start, step in pairs)
    blanking = mixture.header.columns.blanking.rescaled(origin, unit)
    return {"described": replace(mixture.header.columns, warps=warps, blanking=blanking).to_fields()}


def _from_class_mixtures(
    models: Mapping[Any, Any], priors: Mapping[Any, float] | Sequence[float] | None
) -> Mixture:
    if not models:
        raise RefusalError("The dict of class mixtures is empty.")
    parts, log_weights, labels = [], [], []
    for (label, fitted), log_prior in zip(models.items(), _log_priors(list(models), priors), strict=True):
        model = _steps(fitted)[-1]
        if not hasattr(model, "bic_scores_"):  # as gmmnet's own GaussianMixture has
            _converter(model, _DENSITY_MODELS)
        parts.append(from_sklearn(fitted))
        log_weights.extend(log_prior + _scoring_log_weights(model))
        labels.extend([label] * len(model.means_))
    if len({(part.means.shape[1], part.columns) for part in parts}) > 1:
        raise RefusalError("The class mixtures must all be fitted on the same columns, in the same order.")
    all_diagonal = all(part.family.is_diagonal for part in parts)
    return Mixture(
        softmax(log_weights),
        np.concatenate([part.means for part in parts]),
        np.concatenate([part.covariances if all_diagonal else _full_covariances(part) for part in parts]),
        labels,
        columns=parts[0].columns,
        metadata={"imported_from": "a mixture for each class"},
    )


def _log_priors(labels: list[Any], priors: Mapping[Any, float] | Sequence[float] | None) -> np.ndarray:
    if priors is None:
        return np.zeros(len(labels))
    given = [priors.get(label, 0) for label in labels] if isinstance(priors, Mapping) else priors
    values = finite_array(given, "priors", np.float64)
    if values.shape != (len(labels),) or len(priors) != len(labels) or (values <= 0).any():
        raise RefusalError(f"priors must give one positive number for each of the classes {labels}.")
    return np.log(values)


def _full_covariances(mixture: Mixture) -> np.ndarray:
    count, width = mixture.means.shape
    return np.broadcast_to(mixture.family.dense(mixture.stack), (count, width, width))


_DENSITY_MODELS: dict[type, Callable[[Any], Mixture]] = {
    GaussianMixture: _from_mixture,
    BayesianGaussianMixture: _from_mixture,
}
_MODELS = _DENSITY_MODELS | {
    QuadraticDiscriminantAnalysis: _from_qda,
    LinearDiscriminantAnalysis: _from_lda,
    GaussianNB: _from_naive_bayes,
}
_SCALERS: dict[type, Callable[[Any], tuple[np.ndarray, np.ndarray]]] = {
    StandardScaler: _standard_scaling,
    MinMaxScaler: _min_max_scaling,
}
