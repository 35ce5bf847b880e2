"""The certificate's threshold, and how delta is shared out between the sources of error.

Errors are measured in the logarithm of a class score, where they add. The interval that Definition 1
allows is B = log((1 + δ) / (1 − δ)) wide. docs/certificates.md has the proof that these shares suffice.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri

from gmmnet.compiler.front import Front
from gmmnet.components import Components

LARGEST_WORKING_DELTA = 0.5  # a network asked for more is built for this, where every bound below holds

_FLOOR_SHARE = 1 / 20
_BISECTIONS = 60
_TILTS = (
    np.sin(np.linspace(0, math.pi / 2, 34)[1:-1]) ** 2
)  # Chernoff's bound holds for each, between 0 and 1


def interval_width(delta: float) -> float:
    return math.log1p(delta) - math.log1p(-delta)


def log_tail_level(components: Components, q: float) -> float:
    """The highest level that each class's score provably exceeds on all but a share q of its own rows.

    One level serves all classes. With one each, a narrow class's floor could outbid a wide class's score.
    """
    width = components.means.shape[1]
    # Twice g is χ² under its own component.
    return _highest_level(
        components, np.exp(components.log_weights), q, lambda g: chdtrc(width, 2 * g), chdtri(width, q) / 2
    )


def log_tail_level_behind(front: Front, components: Components, q: float) -> float:
    """As `log_tail_level`, in the user's units, for `components` whose peaks have the largest Jacobian.

    A component's levels are independent of its numbers, so the moments of their parts of g multiply.
    """
    log_moments = np.tile(-len(front.ramps) / 2 * np.log1p(-_TILTS), (len(components.means), 1))
    for logs, shares in zip(front.level_logs, front.level_shares, strict=True):
        log_moments += np.log([np.exp(shares - tilt * logs).sum(axis=1) for tilt in _TILTS]).T

    def tail(g: np.ndarray) -> np.ndarray:
        return np.exp((log_moments - _TILTS * g[:, None]).min(axis=1).clip(max=0))

    farthest = ((log_moments - math.log(q)) / _TILTS).min(axis=1).max()
    # The weights as `sample` draws them, and given that a row has no blank, each relative to its class's.
    levels = []
    for logs in (front.components.log_weights, front.components.log_weights + front.log_complete):
        weights = np.exp(logs - np.maximum.reduceat(logs, components.class_bounds[:-1])[components.owners])
        levels.append(_highest_level(components, weights, q, tail, farthest))
    return min(levels) - front.jacobian_range


def _highest_level(
    components: Components,
    weights: np.ndarray,
    q: float,
    tail: Callable[[np.ndarray], np.ndarray],
    farthest: float,
) -> float:
    """`tail` bounds each component's chance of exceeding (k,) values of g. At `farthest` none is above q."""
    peaks, starts = components.log_peaks, components.class_bounds[:-1]
    priors = np.add.reduceat(weights, starts)
    low, high = peaks.min() - farthest - 1, peaks.max()
    for _ in range(_BISECTIONS):
        level = (low + high) / 2
        # A class scores at least as much as the component that a row came from.
        misses = weights * tail(np.maximum(peaks - level, 0))
        if (np.add.reduceat(misses, starts) / priors <= q).all():
            low = level
        else:
            high = level
    return float(low)


@dataclass(frozen=True, eq=False)
class Budget:
    """Below the floor λ a component need only stay small: a whole class of those is a small part of t."""

    delta: float
    log_floor: float
    heights: np.ndarray  # (k,) log(β / λ)

    @staticmethod
    def of(components: Components, delta: float, log_threshold: float) -> "Budget":
        delta = min(delta, LARGEST_WORKING_DELTA)
        log_floor = log_threshold + math.log(_floor_fraction(delta) / components_in_largest_class(components))
        return Budget(delta, log_floor, components.log_peaks - log_floor)

    @property
    def width(self) -> float:
        return interval_width(self.delta)

    @property
    def reaches(self) -> np.ndarray:
        """(k,) G: each component must be accurate while g is at most this."""
        return np.maximum(self.heights, 1)

    @property
    def reach(self) -> float:
        return float(self.reaches.max())

    def rounding_allowance(self, squares: float, exponential: float) -> float:
        """What is left for rounding, either way, when squares and exponential may fall short by so much."""
        return (self.width * (1 - _FLOOR_SHARE) - squares - exponential) / 2

    def log_gain(self, squares: float, exponential: float) -> float:
        """The factor on every output that centres its error in the allowed interval."""
        top = math.log1p(self.delta) - math.log1p(_floor_fraction(self.delta))
        return top - squares - self.rounding_allowance(squares, exponential)


def components_in_largest_class(components: Components) -> int:
    return int(np.diff(components.class_bounds).max())


def _floor_fraction(delta: float) -> float:
    return math.tanh(_FLOOR_SHARE * interval_width(delta) / 2)
