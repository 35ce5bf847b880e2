"""One hidden layer cannot make a function that vanishes far away, in two or more dimensions."""

import numpy as np
from numpy.typing import ArrayLike

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_array
from gmmnet.network import Network
from gmmnet.theory.arguments import positive
from gmmnet.theory.mean_square import shallow_parts

MAX_UNITS = 18  # the search visits 2^units points

_HEADINGS = 64


def distant_point(network: Network, point: ArrayLike, distance: float) -> np.ndarray:
    """A point at least `distance` from `point` where |f| is at least |f(point)| / (2^units − 1).

    Give each unit a step that it cannot see, at right angles to its weights. The sum of f over the corners
    that those steps span, with alternating signs, is zero. So the far corners make up for the near one.
    """
    weights = shallow_parts(network)[0]
    start = finite_array(point, "point", np.float64)
    if weights.shape[1] < 2 or start.shape != weights.shape[1:]:
        raise RefusalError("This needs a network of two or more inputs, and a point with one value for each.")
    limits.check_limit(len(weights), MAX_UNITS, "units", "Use a narrower network.")
    corners = start[None]
    for step in _unseen_steps(weights) * positive(distance, "distance"):
        corners = np.vstack([corners, corners + step])
    return corners[1 + np.abs(network.scores(corners[1:])).argmax()]


def _unseen_steps(weights: np.ndarray) -> np.ndarray:
    """(units, d). Each advances by 1 along a common heading, so that no sum of them is shorter than 1."""
    lengths = np.linalg.norm(weights, axis=1, keepdims=True)
    directions = weights / np.where(lengths > 0, lengths, 1)
    headings = np.random.default_rng(0).normal(size=(_HEADINGS, weights.shape[1]))
    headings /= np.linalg.norm(headings, axis=1, keepdims=True)
    heading = headings[np.abs(headings @ directions.T).max(axis=1).argmin()]
    steps = heading - directions * (directions @ heading)[:, None]
    return steps / (steps @ heading)[:, None]
