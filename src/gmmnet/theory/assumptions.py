"""A numerical check of Theorem 1's three assumptions on an activation. It samples; it does not prove."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmmnet.base.errors import RefusalError
from gmmnet.network.activations import ACTIVATIONS, Activation

ActivationLike = str | Callable[[np.ndarray], np.ndarray]

_STEP = 2.0**-9
_POINTS = np.arange(-10, 10, _STEP)  # where a bend is looked for
_WINDOW = 64  # steps on either side of a bend over which the third derivative is bounded
_STRIDE = 16  # one bend in so many is tried against Assumption 2
_DISTANCES = np.concatenate([np.arange(0, 32, 2.0**-6), np.geomspace(32, 1e6, 400)])
_SLOWEST_DECAY, _FASTEST_DECAY = 1e-3, 64.0  # a power law has fallen below the first by the last distance
_NOISE = 8 * float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Assumptions:
    """Which assumptions an activation meets, with the paper's constants. One that fails has NaN."""

    curvature: bool  # Assumption 1: σ''(tau) > 0, and |σ'''| ≤ third_derivative within radius of tau
    monotonicity: bool  # Assumption 2: σ(tau + x) + σ(tau − x) never falls as x grows from 0
    decay: bool  # Assumption 3: |σ(x)| ≤ exp(eta · x) and |σ(x) − 1| ≤ exp(−eta · x)
    tau: float = math.nan
    second_derivative: float = math.nan
    radius: float = math.nan
    third_derivative: float = math.nan
    eta: float = math.nan

    @property
    def failures(self) -> tuple[str, ...]:
        """The assumptions that are not met, by name."""
        names = "Assumption 1 (curvature)", "Assumption 2 (monotonicity)", "Assumption 3 (exponential decay)"
        met = self.curvature, self.monotonicity, self.decay
        return tuple(name for name, holds in zip(names, met, strict=True) if not holds)


def check_assumptions(activation: ActivationLike) -> Assumptions:
    """Test Assumptions 1-3 on a grid, for an activation's name or an elementwise function of arrays.

    `tau` is the point between −10 and 10 with the most curvature at which Assumptions 1 and 2 both hold,
    or failing that Assumption 1 alone.
    """
    function = as_activation(activation).apply
    with np.errstate(all="ignore"):
        eta = _decay_rate(function)
        points, seconds, thirds = _bends(function)
        if len(points) == 0:
            return Assumptions(False, False, not math.isnan(eta), eta=eta)
        tried = range(0, len(points), _STRIDE)
        rising = next((index for index in tried if _pair_rises(function, points[index])), None)
    best = rising or 0
    return Assumptions(
        curvature=True,
        monotonicity=rising is not None,
        decay=not math.isnan(eta),
        tau=float(points[best]),
        second_derivative=float(seconds[best]),
        radius=_WINDOW * _STEP,
        third_derivative=float(thirds[best]),
        eta=eta,
    )


def as_activation(activation: ActivationLike) -> Activation:
    if isinstance(activation, str) and activation in ACTIVATIONS:
        return ACTIVATIONS[activation]
    if not callable(activation):
        raise RefusalError(
            f"activation must be a function or one of {', '.join(ACTIVATIONS)}, not {activation!r}."
        )
    remedy = "An activation must map a float64 array to one of the same shape. Write it with NumPy."
    trial = np.linspace(-1, 1, 6).reshape(2, 3)
    try:
        values = activation(trial)
    except (TypeError, ValueError) as error:
        raise RefusalError(f"{remedy} This one failed: {error}.") from error
    if not isinstance(values, np.ndarray) or values.shape != trial.shape or values.dtype != trial.dtype:
        raise RefusalError(remedy)
    return Activation(getattr(activation, "__name__", "custom"), activation)


def _bends(function: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Smooth points that curve upwards, most curved first, each with σ'' there and a bound on σ''' nearby."""
    shifted = {steps: function(_POINTS + steps * _STEP) for steps in (-4, -2, -1, 0, 1, 2, 4)}
    evens = 16 * (shifted[1] + shifted[-1]) - (shifted[2] + shifted[-2]) - 30 * shifted[0]
    seconds = evens[_WINDOW:-_WINDOW] / (12 * _STEP**2)

    def largest_nearby(values: np.ndarray) -> np.ndarray:
        return sliding_window_view(np.abs(values), 2 * _WINDOW + 1).max(axis=1)

    def thirds(steps: int) -> np.ndarray:
        odds = shifted[2 * steps] - shifted[-2 * steps] - 2 * (shifted[steps] - shifted[-steps])
        return largest_nearby(odds) / (2 * (steps * _STEP) ** 3)

    # At a kink, or a jump in σ'', halving the step at least doubles the third difference.
    noise = _NOISE * largest_nearby(shifted[0]) / _STEP**3
    fine, coarse = thirds(1), thirds(2)
    usable = np.flatnonzero((fine <= 1.2 * coarse + noise) & (seconds > 1e7 * noise * _STEP))
    usable = usable[np.argsort(-seconds[usable], kind="stable")]
    return _POINTS[_WINDOW:-_WINDOW][usable], seconds[usable], (1.2 * fine + noise)[usable]


def _pair_rises(function: Callable[[np.ndarray], np.ndarray], point: float) -> bool:
    right, left = function(point + _DISTANCES), function(point - _DISTANCES)
    sums = right + left
    noise = _NOISE * (np.abs(right) + np.abs(left) + 1)
    return bool((sums + noise >= np.maximum.accumulate(sums - noise)).all())


def _decay_rate(function: Callable[[np.ndarray], np.ndarray]) -> float:
    """The largest η for which Assumption 3 holds at every sampled point, or NaN."""
    below, above = function(-_DISTANCES), function(_DISTANCES)
    # Next to 1 the last bits are noise, and next to 0 only subnormal numbers are.
    gaps = np.maximum(np.abs(below) - np.finfo(np.float64).tiny, np.abs(above - 1) - _NOISE).clip(min=0)
    eta = np.minimum((-np.log(gaps[1:]) / _DISTANCES[1:]).min(), _FASTEST_DECAY)
    far_sides = np.maximum(np.abs(above), np.abs(below - 1))
    return float(eta) if eta >= _SLOWEST_DECAY and (far_sides <= np.exp(eta * _DISTANCES)).all() else math.nan
