"""What a mixture says of each cell, by brute force: blank it, or sweep its values, and score again."""

import numpy as np
from scipy.special import logsumexp, softmax

import reference
from gmmnet import Mixture


def _described(mixture):
    return mixture.arguments["described"] or {"levels": [], "warps": [], "marked": []}


def _by_component(mixture, X):
    """(rows, k), by giving each component a class of its own."""
    apart = Mixture.of(
        **mixture.arguments | {"labels": range(len(mixture.weights)), "kind_of_model": "clusters"}
    )
    return reference.log_joint(apart, X)


def _swept(row, column, values):
    rows = np.tile(row, (len(values), 1))
    rows[:, column] = values
    return rows


def support(mixture, X):
    X = np.asarray(X, np.float64)
    whole, falls = reference.log_joint(mixture, X), np.zeros(X.shape)
    rows, (label, runner_up) = np.arange(len(X)), np.argsort(-whole, axis=1, kind="stable").T[:2]
    for column in range(X.shape[1]):
        without = reference.log_joint(mixture, np.where(np.arange(X.shape[1]) == column, np.nan, X))
        falls[:, column] = (whole - without)[rows, label] - (whole - without)[rows, runner_up]
    return falls


def expected_and_surprise(mixture, X):
    X, described = np.asarray(X, np.float64), _described(mixture)
    levels = {entry["column"]: entry for entry in described["levels"]}
    numeric = [column for column in range(X.shape[1]) if column not in levels]
    warps = dict(zip(numeric, described["warps"], strict=False))
    found = np.empty((2, *X.shape))
    for row, column in np.ndindex(X.shape):
        if column in levels:
            found[:, row, column] = _of_level(mixture, X[row], column, levels[column])
        else:
            found[:, row, column] = _of_number(mixture, X[row], column, warps.get(column))
    return found


def _of_level(mixture, row, column, entry):
    codes = [code for code, value in enumerate(entry["values"]) if value is not None]
    logs, other = np.split(_by_component(mixture, _swept(row, column, [*codes, -1])), [len(codes)])
    likeliest = codes[logsumexp(logs, axis=1).argmax()]
    if row[column] not in (*codes, -1):
        return likeliest, 0
    own = other[0] if row[column] == -1 else logs[codes.index(row[column])]
    logs = np.vstack([logs, other - entry["other_log"]]) if entry["pools"] else logs
    fractions = np.exp(own - logs.max(axis=0))
    return likeliest, np.sqrt(max(-2 * np.log(softmax(logsumexp(logs, axis=0)) @ fractions), 0))


def _of_number(mixture, row, column, warp):
    """Gauss-Legendre quadrature in the user's units. The components must lie within ±25, once warped."""
    heights, knots = np.linspace(-25, 25, 51), np.linspace(-25, 25, 51)
    if warp:
        given, placed = np.array(warp["heights"]), np.array(warp["knots"])
        slopes = np.diff(placed) / np.diff(given)
        ends = placed[0] + slopes[0] * (-25 - given[0]), placed[-1] + slopes[-1] * (25 - given[-1])
        heights = np.union1d(heights, given)
        knots = np.interp(heights, [-25, *given, 25], [ends[0], *placed, ends[1]])
    nodes, weights = np.polynomial.legendre.leggauss(10)
    values = (knots[:-1, None] + np.diff(knots)[:, None] * (nodes + 1) / 2).ravel()
    logs = _by_component(mixture, _swept(row, column, values))
    masses = softmax(logs + np.log(np.diff(knots)[:, None] * weights).reshape(-1, 1))
    mean = masses.sum(axis=1) @ values
    if np.isnan(row[column]):
        return mean, 0
    # Each component's own mean and variance, in warped units.
    shares, warped = masses.sum(axis=0), np.interp(values, knots, heights)
    centres = warped @ masses / shares
    variances = ((warped[:, None] - centres) ** 2 * masses).sum(axis=0) / shares
    squares = (np.interp(row[column], knots, heights) - centres) ** 2 / variances
    return mean, np.sqrt(-2 * logsumexp(-squares / 2, b=shares))
