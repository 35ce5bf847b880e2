"""The slow, plain float64 definitions of what is right. Nothing here calls the code under test."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logsumexp

ACTIVATIONS = {
    "identity": lambda z: z,
    "square": lambda z: z * z,
    "exp": np.exp,
    "sigmoid": expit,
    "softplus": lambda z: np.logaddexp(0, z),
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "step": lambda z: (z > 0).astype(z.dtype),
    "cos": np.cos,
}


def full_covariances(mixture):
    """(k, n, n), whatever the family."""
    count, width = mixture.means.shape
    if mixture.covariances.ndim == 2:
        return mixture.covariances[:, :, None] * np.eye(width)
    return np.broadcast_to(mixture.covariances, (count, width, width))


def gaussian_log_density(X, mean, covariance):
    if len(mean) == 0:
        return np.zeros(len(X))
    factor = np.linalg.cholesky(covariance)
    whitened = solve_triangular(factor, (X - mean).T, lower=True)
    with np.errstate(over="ignore"):
        distances = (whitened**2).sum(axis=0)
    return -distances / 2 - np.log(np.diag(factor)).sum() - len(mean) / 2 * np.log(2 * np.pi)


def warped_numbers_and_other_terms(mixture, X):
    """(rows, n), and (rows, k) the log of the Jacobian times the probabilities of levels and marks."""
    state, terms = mixture.arguments, np.zeros((len(X), len(mixture.weights)))
    described, start = state["described"] or {"levels": [], "warps": [], "marked": []}, 0
    for entry in described["levels"]:
        values, cells = entry["values"], X[:, entry["column"]]
        codes = np.where(np.isnan(cells), values.index(None) if None in values else -1, cells)
        for code in [*range(len(values)), *[-1] * entry["pools"]]:
            terms[codes == code] += state["log_levels"][:, start]
            start += 1
        terms[codes == -1] += entry["other_log"]
    for column in described["marked"]:
        terms += state["log_levels"][:, start + np.isnan(X[:, column])].T
        start += 2
    numbers = np.delete(X, [entry["column"] for entry in described["levels"]], axis=1)
    for cells, warp in zip(numbers.T, described["warps"], strict=False):
        knots, heights, given = warp["knots"], warp["heights"], cells.copy()
        for piece in range(len(knots) - 1):
            low, high = (
                knots[piece] if piece else -np.inf,
                knots[piece + 1] if piece < len(knots) - 2 else np.inf,
            )
            inside = (low <= given) & (given < high)
            slope = (heights[piece + 1] - heights[piece]) / (knots[piece + 1] - knots[piece])
            cells[inside] = heights[piece] + slope * (given[inside] - knots[piece])
            terms[inside] += np.log(slope)
    return numbers, terms


def log_joint(mixture, X):
    """(rows, classes) for encoded rows. A NaN drops its row and column of the covariance."""
    X, terms = warped_numbers_and_other_terms(mixture, np.asarray(X, np.float64))
    observed, covariances = ~np.isnan(X), full_covariances(mixture)
    for seen in np.unique(observed, axis=0):
        rows = (observed == seen).all(axis=1)
        for index, (mean, covariance) in enumerate(zip(mixture.means, covariances, strict=True)):
            terms[rows, index] += gaussian_log_density(
                X[rows][:, seen], mean[seen], covariance[seen][:, seen]
            )
    with np.errstate(divide="ignore"):
        terms += np.log(mixture.weights)
    by_class = [logsumexp(terms[:, mixture.labels == label], axis=1) for label in np.unique(mixture.labels)]
    return np.stack(by_class, axis=1)


def dense_scores(network, X):
    """A network's last layer, from `dense_layers()` by plain NumPy in the network's own precision."""
    values = np.asarray(X, network.dtype) - network.centre
    with np.errstate(all="ignore"):
        for weights, bias, activation in network.dense_layers():
            values = ACTIVATIONS[activation](values @ weights.T + bias)
    return values
