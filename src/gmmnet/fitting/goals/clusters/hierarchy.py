"""A start that follows the clusters' shapes: groups of rows are merged, the likeliest pair first.

k-means cuts a long cluster across, and joins the pieces to those of its parallel neighbours. A merge that is
judged by Gaussians' likelihood goes along the cluster instead. This is mclust's start, but from
small groups in place of single rows, so that its cost hardly grows with the table.
"""

import numpy as np

_MOST_AXES = 12  # on which the groups are compared; small groups cannot fix the covariances of more
_PRIOR_ROWS = 1.0  # for each axis, with which the pooled covariance steadies each group's
_LEAST_VARIANCE = 1e-4  # as a share of the points' mean variance


def merged(points: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Entry i puts the (r, n) points in i + 1 clusters. The last is `groups`, (r,) numbers from 0 up."""
    mass, means, scatter = _summed(_on_main_axes(points, weights), weights / weights.mean(), groups)
    count, width = means.shape
    prior_mass, overall = _PRIOR_ROWS * width, (mass @ means**2).mean() / mass.sum()
    prior = prior_mass * (scatter.sum(axis=0) / mass.sum() + _LEAST_VARIANCE * (overall or 1) * np.eye(width))

    def cost(mass: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        """Twice the negative log-likelihood of each group under its own Gaussian, less a constant."""
        return mass * np.linalg.slogdet((scatter + prior) / (mass + prior_mass)[..., None, None])[1]

    def joined(one: int | np.ndarray, others: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        total, gaps = mass[one] + mass[others], means[one] - means[others]
        pulls = gaps * (mass[one] * mass[others] / total)[..., None]
        return total, scatter[one] + scatter[others] + pulls[..., None] * gaps[..., None, :]

    costs, losses = cost(mass, scatter), np.full((count, count), np.inf)
    first, second = np.triu_indices(count, 1)
    losses[first, second] = cost(*joined(first, second)) - costs[first] - costs[second]
    owners, is_left, levels = np.arange(count), np.ones(count, bool), [groups]
    for _ in range(count - 1):
        kept, gone = divmod(int(losses.argmin()), count)
        centre = (mass[kept] * means[kept] + mass[gone] * means[gone]) / (mass[kept] + mass[gone])
        mass[kept], scatter[kept] = joined(kept, gone)
        means[kept], costs[kept] = centre, costs[kept] + costs[gone] + losses[kept, gone]
        owners[owners == gone], is_left[gone] = kept, False
        losses[gone], losses[:, gone] = np.inf, np.inf
        others = np.flatnonzero(is_left & (np.arange(count) != kept))
        losses[np.minimum(kept, others), np.maximum(kept, others)] = (
            cost(*joined(kept, others)) - costs[kept] - costs[others]
        )
        levels.append((is_left.cumsum() - 1)[owners][groups])
    return levels[::-1]


def _on_main_axes(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A blank cell lies at the median, which is 0."""
    filled = np.nan_to_num(points)
    filled = filled - np.average(filled, axis=0, weights=weights)
    if filled.shape[1] <= _MOST_AXES:
        return filled
    return filled @ np.linalg.eigh((filled.T * weights) @ filled)[1][:, -_MOST_AXES:]


def _summed(points: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each group's mass, mean and scatter."""
    shares = (groups == np.arange(groups.max() + 1)[:, None]) * weights
    mass = shares.sum(axis=1)
    means = shares @ points / mass[:, None]
    offsets = points - means[groups]
    return mass, means, np.tensordot(shares, offsets[:, :, None] * offsets[:, None], 1)
