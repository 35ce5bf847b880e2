"""The plain definition of an E-step: one row and one component at a time, from the covariances."""

import numpy as np
from scipy.special import logsumexp

import reference


def e_step(mixture, X, classes=None, weights=None):
    """(mass, first, second, log-likelihood), with components in class order and `second` as (k, n, n)."""
    X = np.asarray(X, np.float64)
    classes = np.full(len(X), -1) if classes is None else classes
    weights = np.ones(len(X)) if weights is None else weights
    owners = np.unique(mixture.labels, return_inverse=True)[1]
    order = np.argsort(owners, kind="stable")
    means, covariances = mixture.means[order], reference.full_covariances(mixture)[order]
    mass, first, second = np.zeros(len(order)), np.zeros(means.shape), np.zeros(covariances.shape)
    log_likelihood = 0.0
    for pattern in np.unique(np.isnan(X), axis=0):
        chosen, seen = (np.isnan(X) == pattern).all(axis=1), ~pattern
        rows, row_classes = X[chosen][:, seen], classes[chosen, None]
        densities = [
            reference.gaussian_log_density(rows, mean[seen], covariance[seen][:, seen])
            for mean, covariance in zip(means, covariances, strict=True)
        ]
        scores = np.stack(densities, axis=1) + np.log(mixture.weights[order])
        scores[(row_classes >= 0) & (row_classes != owners[order])] = -np.inf
        log_densities = logsumexp(scores, axis=1)
        log_likelihood += weights[chosen] @ log_densities
        shares = np.exp(scores - log_densities[:, None]) * weights[chosen, None]
        for index, (mean, covariance, share) in enumerate(zip(means, covariances, shares.T, strict=True)):
            slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen])
            offsets = (rows - mean[seen]) @ slopes
            mass[index] += share.sum()
            first[index] += share @ offsets
            second[index] += (share * offsets.T) @ offsets
            second[index] += share.sum() * (covariance - covariance[:, seen] @ slopes)
    return mass, first, second, log_likelihood


def in_family(second, mixture):
    """(k, n, n) second moments in the shape of the mixture's covariances."""
    if mixture.covariances.ndim == 2:
        return np.diagonal(second, axis1=1, axis2=2)
    return second.sum(axis=0, keepdims=True) if len(mixture.covariances) == 1 else second
