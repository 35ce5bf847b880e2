"""Hard mixtures, rows that probe them, and Definition 1 checked against the reference."""

import numpy as np
from scipy.interpolate import make_interp_spline

import reference
from gmmnet import Mixture
from samples import in_low_rank, mixed_mixture

FAMILIES = ("full", "diag", "tied")
TRAITS = ("plain", "uneven", "widths", "correlated", "offset", "units", "apart")
LAYOUTS = {
    "mixed": {"marked": 1},
    "levels": {"warped": False},
    "warps": {"sizes": ()},
    "marks": {"sizes": (), "warped": False, "marked": 2},
    "text": {"numbers": 0, "sizes": (3, 5, 2)},
    "one text column": {"numbers": 0, "sizes": (4,)},
    "many levels": {"numbers": 1, "sizes": (255, 2)},
    "spikes": {"numbers": 2},
}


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
    if family == "low-rank":
        tied = Mixture(weights / weights.sum(), means, full[:1], rng.permutation(labels))
        return in_low_rank(tied, rng, 30 if trait == "widths" else 1)
    covariances = {"full": full, "diag": np.diagonal(full, axis1=1, axis2=2), "tied": full[:1]}[family]
    return Mixture(weights / weights.sum(), means, covariances, rng.permutation(labels))


def mixture_with(layout, seed=0, **fields):
    """Levels and warps. "spikes" have slopes e^12 apart, and knots that float32 cannot hold."""
    mixture = mixed_mixture(seed, **LAYOUTS[layout] | fields)
    if layout != "spikes":
        return mixture
    described = mixture.arguments["described"]
    described["warps"] = [
        {"knots": [-1e4, -0.01, 0.02, 3000.3, 1e5], "heights": [-3, -1, 1, 2, 2.5]},
        {"knots": [0, 10.1, 39.9, 40.1, 60.1, 60.3, 99], "heights": [-3, -2, -1, 0.5, 1, 2, 3]},
    ]
    return mixture.replace(described=described)


def standard_normal(columns, **fields):
    return Mixture([1.0], np.zeros((1, columns)), np.eye(columns)[None], **fields)


def probes(mixture, network, samples=60, seed=0):
    """Rows in the network's type: samples, means, and rays through the threshold's edge to far beyond it."""
    rng = np.random.default_rng(seed)
    columns = mixture.means.shape[1]
    rows = [mixture.means]
    for weight, mean, covariance in zip(
        mixture.weights, mixture.means, reference.full_covariances(mixture), strict=True
    ):
        if not columns:
            break
        peak = np.log(weight) + reference.gaussian_log_density(mean[None], mean, covariance)[0]
        edge = max(peak - network.certificate.log_threshold, 1)
        # An axis is the worst direction for a pair's square, and a diagonal for a ReLU's.
        directions = np.stack([np.eye(columns)[0], np.ones(columns), rng.normal(size=columns)])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        exponents = np.array([edge / 2, edge - 0.02, edge + 0.02, edge + 5, edge + 9, 4 * edge, 1e6, 1e18])
        whitened = (np.sqrt(2 * exponents)[:, None, None] * directions).reshape(-1, columns)
        rows.append(mean + whitened @ np.linalg.cholesky(covariance).T)
    rows = np.concatenate([mixture.sample(samples, seed)[0], encoded(mixture, np.concatenate(rows), rng)])
    return np.concatenate([rows, *at_knots(mixture, rows, network.dtype, rng)]).astype(network.dtype)


def described(model):
    return model.arguments["described"] or {"levels": [], "warps": []}


def warps_by_position(model):
    text = [entry["column"] for entry in described(model)["levels"]]
    warps = described(model)["warps"]
    return zip(np.delete(np.arange(len(warps) + len(text)), text), warps, strict=True) if warps else ()


def encoded(mixture, warped, rng):
    """The rows that have these warped numbers, and any codes, the unknown one included."""
    rows = warped.copy()
    for entry in described(mixture)["levels"]:
        rows = np.insert(rows, entry["column"], rng.integers(-1, len(entry["values"]), len(rows)), axis=1)
    for column, warp in warps_by_position(mixture):
        rows[:, column] = make_interp_spline(warp["heights"], warp["knots"], k=1)(rows[:, column])
    return rows


def at_knots(mixture, rows, dtype, rng):
    """Some of `rows`, with a cell on a knot or on the nearest number to either side."""
    for column, warp in warps_by_position(mixture):
        knots = np.array(warp["knots"], dtype)
        cells = np.concatenate([knots, np.nextafter(knots, np.inf), np.nextafter(knots, -np.inf)])
        changed = rng.choice(rows, len(cells))
        changed[:, column] = np.where(np.abs(cells) < np.finfo(dtype).tiny, 0, cells)
        yield changed


def log_jacobian(network, rows):
    """(rows, 1): what the layers leave out, the log of the warps' Jacobian over its largest value."""
    total = np.zeros((len(rows), 1))
    for column, warp in warps_by_position(network):
        slopes = np.diff(warp["heights"]) / np.diff(warp["knots"])
        pieces = (rows[:, [column]].astype(np.float64) >= warp["knots"][1:-1]).sum(axis=1, keepdims=True)
        total += np.log(slopes[pieces] / slopes.max())
    return total


def dense_log_joint(network, rows):
    """From `dense_layers()` by plain NumPy. A negative density gives NaN, which breaks the contract."""
    scores = reference.dense_scores(network, rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = (scores if network.output == "log" else np.log(scores)) + network.log_scale
    return logs + log_jacobian(network, rows)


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
