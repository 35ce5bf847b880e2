"""Squares from pairs of smooth units: eq. 20 of the paper.

    y² ≈ w (σ(τ + y/a) + σ(τ − y/a) − 2σ(τ)),   w = a² / σ''(τ)

A larger stretch a makes this more accurate, and makes the subtraction cancel more.
"""

from dataclasses import dataclass

import numpy as np

from gmmnet.base.factors import Block, Diagonal, Factor
from gmmnet.compiler.arithmetic import FUNCTION_ROUNDINGS, Arithmetic
from gmmnet.compiler.whitening import Whitening
from gmmnet.network.activations import Activation
from gmmnet.network.layer import Layer


@dataclass(frozen=True)
class Bend:
    """A point τ at which an activation curves upwards."""

    activation: Activation
    point: float
    curvature: float  # σ''(τ)
    # Rounding is judged on σ + lift, which must be positive with a slope of at most steepness times itself.
    lift: float = 0.0
    steepness: float = 1.0

    @property
    def value(self) -> float:
        return float(self.activation.apply(np.array([self.point]))[0])


@dataclass(frozen=True, eq=False)
class Pairs:
    """The first layer, from whose units each component's ĝ is `weight · their sum − resting`."""

    whitening: Whitening
    bend: Bend
    stretches: np.ndarray  # (k,) a

    @property
    def units_each(self) -> int:
        return 2 * len(self.whitening.centre)

    @property
    def weights(self) -> np.ndarray:
        return self.stretches**2 / self.bend.curvature

    @property
    def resting(self) -> np.ndarray:
        return self.units_each * self.weights * self.bend.value

    @property
    def parameters(self) -> int:
        """Those of `layer` and of `sums`."""
        count = len(self.stretches)
        return self.whitening.parameters(self.stretches) + 2 + (count + 1) * self.units_each + count

    def layer(self) -> Layer:
        signs = np.array([1.0, -1.0])
        shifts = self.whitening.shifts / self.stretches[:, None]
        factors = (*self.whitening.factors(1 / self.stretches), Block(signs.reshape(1, 2, 1), shifts.size))
        return Layer(factors, (self.bend.point - shifts[:, :, None] * signs).ravel(), self.bend.activation)

    def sums(self, multiplier: float) -> tuple[Factor, ...]:
        """The chain from the layer's units to `multiplier · (ĝ + resting)`."""
        ones = np.ones((1, 1, self.units_each))
        return Block(ones, len(self.stretches)), Diagonal(multiplier * self.weights)

    def rounding_error(self, arithmetic: Arithmetic, reaches: np.ndarray, bias: float) -> np.ndarray:
        """(k,) the error in a unit of the next layer that is fed with ĝ plus a constant of size `bias`."""
        bend, whitening = self.bend, self.whitening
        displacement = whitening.displacement(arithmetic, reaches, 1 / self.stretches)
        lifts = self.units_each * self.weights * bend.lift

        # An error in a unit's input is a relative error in its lifted value. The two units of a pair can
        # err differently, so this is not just a displacement of y.
        from_point = bend.steepness * arithmetic.error(whitening.sum_roundings) * abs(bend.point)
        from_rows = bend.steepness * displacement / self.stretches
        lifted = self.resting + lifts
        inputs = (lifted + reaches) * from_point + (
            lifted / np.sqrt(self.units_each / 2) + reaches
        ) * from_rows
        inputs *= np.exp(from_point + from_rows)

        magnitudes = np.maximum(np.abs(self.resting), lifts) + reaches
        values = arithmetic.error(FUNCTION_ROUNDINGS) * magnitudes
        total = arithmetic.drifting_error(self.units_each + 3) * (2 * magnitudes + bias)
        return whitening.exponent_error(displacement, reaches) + inputs + values + total
