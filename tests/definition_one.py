"""Hard mixtures, rows that probe them, and Definition 1 checked against the reference."""

import numpy as np

import reference
from gmmnet import Mixture

FAMILIES = ("full", "diag", "tied")
TRAITS = ("plain", "uneven", "widths", "correlated", "offset", "units", "apart")


def hard_mixture(seed, columns, trait, family="full", labels=(0, 1, 1, 1)):
    """A random mixture with one trait that strains floating point."""
    rng = np.random.default_rng(seed)
    count = len(labels)
    weights = rng.dirichlet(np.full(count, 3.0))
    means = rng.normal(size=(count, columns)) * (300 if trait == "apart" else 2) / np.sqrt(columns)
    roots = np.eye(columns) + rng.normal(size=(count, columns, columns)) * 0.3 / np.sqrt(columns)
    if trait == "uneven":
        weights *= np.geomspace(1, 1e-5, count)
    if trait == "widths":
        roots *= np.geomspace(1, 30, count)[:, None, None]
    if trait == "correlated":
        roots = 0.03 * roots + rng.normal(size=(count, columns, 1)) * np.eye(columns)[0]
    if trait == "offset":
        means += 1e4
    if trait == "units":
        units = 10 ** rng.uniform(-6, 6, columns)
        means, roots = means * units, roots * units[:, None]
    full = roots @ roots.swapaxes(1, 2)
    covariances = {"full": full, "diag": np.diagonal(full, axis1=1, axis2=2), "tied": full[:1]}[family]
    return Mixture(weights / weights.sum(), means, covariances, rng.permutation(labels))


def standard_normal(columns, **fields):
    return Mixture([1.0], np.zeros((1, columns)), np.eye(columns)[None], **fields)


def probes(mixture, network, samples=60, seed=0):
    """Rows in the network's type: samples, means, and rays through the threshold's edge to far beyond it."""
    rng = np.random.default_rng(seed)
    columns = mixture.means.shape[1]
    rows = [mixture.sample(samples, seed)[0], mixture.means]
    for weight, mean, covariance in zip(
        mixture.weights, mixture.means, reference.full_covariances(mixture), strict=True
    ):
        peak = np.log(weight) + reference.gaussian_log_density(mean[None], mean, covariance)[0]
        edge = max(peak - network.certificate.log_threshold, 1)
        # An axis is the worst direction for a pair's square, and a diagonal for a ReLU's.
        directions = np.stack([np.eye(columns)[0], np.ones(columns), rng.normal(size=columns)])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        exponents = np.array([edge / 2, edge - 0.02, edge + 0.02, edge + 5, edge + 9, 4 * edge, 1e6, 1e18])
        whitened = (np.sqrt(2 * exponents)[:, None, None] * directions).reshape(-1, columns)
        rows.append(mean + whitened @ np.linalg.cholesky(covariance).T)
    return np.concatenate(rows).astype(network.dtype)


def dense_log_joint(network, rows):
    """From `dense_layers()` by plain NumPy. A negative density gives NaN, which breaks the contract."""
    scores = reference.dense_scores(network, rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (scores if network.output == "log" else np.log(scores)) + network.log_scale


def violations(certificate, found, truth):
    """(rows, classes): where the log-scores `found` break Definition 1."""
    found = found.astype(np.float64)
    low, high = np.log1p(-certificate.delta), np.log1p(certificate.delta)
    with np.errstate(invalid="ignore"):
        close = (low <= found - truth) & (found - truth <= high)
    small = found <= certificate.log_threshold + high
    return ~np.where(truth >= certificate.log_threshold, close, small)


def assert_meets_contract(mixture, network, rows):
    truth = reference.log_joint(mixture, rows)
    assert not violations(network.certificate, dense_log_joint(network, rows), truth).any()
    assert not violations(network.certificate, network.log_joint(rows), truth).any()
    certified = network.certified(rows)
    assert (network.predict(rows) == mixture.classes[truth.argmax(axis=1)])[certified].all()
