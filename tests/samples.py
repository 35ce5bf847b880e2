"""Seeded models for tests."""

import numpy as np

from gmmnet import Mixture


def random_mixture(seed, columns=4, components=6, classes=3, family="full", gap=3.0, offset=0.0, **fields):
    """A well-conditioned mixture whose means are about `gap` deviations apart, in shuffled class order."""
    rng = np.random.default_rng(seed)
    means = offset + rng.normal(size=(components, columns)) * gap / np.sqrt(2 * columns)
    if family == "low-rank":
        shared = random_mixture(seed, columns, components, classes, "tied", gap, offset, **fields)
        return in_low_rank(shared, rng)
    if family == "spherical":
        covariances, fields["covariance_type"] = (
            np.repeat(rng.uniform(0.5, 2, (components, 1)), columns, axis=1),
            family,
        )
    elif family == "diag":
        covariances = rng.uniform(0.5, 2, (components, columns))
    else:
        shape = (1 if family == "tied" else components, columns, columns)
        roots = np.eye(columns) + rng.normal(size=shape) * 0.4 / np.sqrt(columns)
        covariances = roots @ roots.swapaxes(1, 2) + 0.1 * np.eye(columns)
    fields.setdefault("labels", rng.permutation(np.arange(components) % classes))
    return Mixture(rng.dirichlet(np.full(components, 4.0)), means, covariances, **fields)


def in_low_rank(tied, rng, size=1.0):
    """With loadings that are neither orthogonal nor a multiple of four."""
    count, columns = tied.means.shape
    draws = rng.normal(size=(count, min(columns // 2 + 1, 6), columns)) * size / np.sqrt(columns)
    return tied.replace(loadings=draws @ np.linalg.cholesky(tied.covariances[0]).T, covariance_type=None)


def mixed_mixture(
    seed, numbers=3, sizes=(3, 5), warped=True, marked=0, family="full", components=6, **fields
):
    """Text columns of these `sizes`, spread among numeric ones of which some are `marked`.

    The first text column has a blank level, and in the second, training had other values.
    """
    rng, width = np.random.default_rng(seed), numbers + len(sizes)
    plain = random_mixture(seed, max(numbers, 1), components, family=family, **fields).arguments
    if not numbers:
        if family == "low-rank":
            plain["loadings"] = plain["loadings"][:, :0, :0]
        plain["means"], plain["covariances"] = plain["means"][:, :0], plain["covariances"][:, :0][..., :0]
    places = sorted(rng.choice(width, len(sizes), replace=False).tolist())
    levels = [
        {"column": place, "values": [f"v{code}" for code in range(size)], "other_log": -2.0}
        for place, size in zip(places, sizes, strict=True)
    ]
    for entry, last in zip(levels, ([None], []), strict=False):
        entry["values"][-1:], entry["pools"] = last, not last
    warps = [
        {
            "knots": (np.cumsum(rng.lognormal(0, 1.5, pieces)) * 10.0 ** rng.integers(-2, 4)).tolist(),
            "heights": (np.cumsum(rng.uniform(0.2, 1.8, pieces)) * 6 / pieces - 3).tolist(),
        }
        for pieces in rng.integers(2, 12, numbers if warped else 0)
    ]
    marks = [index for index in range(width) if index not in places][:marked]
    tables = [np.log(rng.dirichlet(np.ones(size), components)) for size in (*sizes, *[2] * marked)]
    extra = {"described": {"levels": levels, "warps": warps, "marked": marks}}
    return Mixture.of(**plain | extra, log_levels=np.hstack(tables) if tables else None)
