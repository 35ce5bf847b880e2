"""Networks of one smooth activation, with 2n + 1 units a component whatever delta is.

Pairs of units give ĝ. One more unit gives the exponential from the activation's lower tail, where
e^b σ(−ĝ − b) lies between e^(−ĝ) / (1 + e^(−b)) and e^(−ĝ).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gmmnet.base.factors import Diagonal, SegmentSum
from gmmnet.compiler.arithmetic import FUNCTION_ROUNDINGS, Arithmetic
from gmmnet.compiler.pairs import Bend, Pairs
from gmmnet.compiler.plan import Plan, Specification
from gmmnet.network import activations
from gmmnet.network.layer import Layer

# Rounding grows as the squares' share to the power −1/2, so this split lets the most networks through.
_SQUARES_SHARE = 0.3
_EXPONENTIAL_SHARE = 0.05


@dataclass(frozen=True)
class Smooth:
    """An activation whose lower tail is (σ(z / steepness) + lift) / steepness ≈ e^z.

    Its fourth derivative vanishes at the bend, so a pair falls short of z² by at most z⁶ / flatness.
    """

    bend: Bend
    flatness: float

    def plans(self, problem: Specification) -> Iterator[Plan]:
        count, _ = problem.shape
        bend, budget, bounds = self.bend, problem.budget(), problem.components.class_bounds
        squares, exponential = _SQUARES_SHARE * budget.width, _EXPONENTIAL_SHARE * budget.width
        pairs = Pairs(problem.whitening, bend, (budget.reaches**3 / (self.flatness * squares)) ** 0.25)
        depth = -math.log(math.expm1(exponential))  # b: how far down the tail the peak sits
        log_scale = budget.log_floor + budget.reach / 2
        log_weights = budget.heights - budget.reach / 2 + budget.log_gain(squares, exponential) + depth
        weights = np.exp(log_weights) / bend.steepness

        # A lifted activation cancels in the last layer. Adding the largest possible error to the bias
        # keeps the outputs from going negative.
        lifts = bend.lift * np.add.reduceat(weights, bounds[:-1]) if bend.lift else np.zeros(problem.classes)
        cushions = problem.arithmetic.error(2 * problem.largest_class + FUNCTION_ROUNDINGS + 4) * lifts
        cancellation = 2 * cushions.max() * np.exp(log_scale - problem.log_threshold) if bend.lift else 0.0

        def layers() -> Iterator[Layer]:
            yield pairs.layer()
            bias = (pairs.resting - depth) / bend.steepness
            yield Layer(pairs.sums(-1 / bend.steepness), bias, bend.activation)
            yield Layer((Diagonal(weights), SegmentSum(bounds)), lifts + cushions, activations.IDENTITY)

        def rounding_error(arithmetic: Arithmetic) -> float:
            exponent = pairs.rounding_error(arithmetic, budget.reaches + 1, depth).max()
            total = arithmetic.error(problem.largest_class + FUNCTION_ROUNDINGS + 2)
            readout = arithmetic.readout_error(budget.reach / 2 + math.log(problem.largest_class), log_scale)
            return float(exponent + total + cancellation + readout)

        yield Plan(
            hidden_units=(count * pairs.units_each, count),
            parameters=pairs.parameters + 2 * count + problem.classes,
            layers=layers,
            log_scale=log_scale,
            log_threshold=problem.log_threshold,
            allowance=budget.rounding_allowance(squares, exponential),
            rounding_error=rounding_error,
            range_needed=budget.reach + depth + 1,
            range_available=-math.log(problem.arithmetic.tiny),
        )


SIGMOID = Smooth(Bend(activations.SIGMOID, -math.acosh(5), math.sqrt(6) / 36), flatness=240)
SOFTPLUS = Smooth(Bend(activations.SOFTPLUS, -math.acosh(2), 1 / 6), flatness=540)
TANH = Smooth(Bend(activations.TANH, -math.acosh(5) / 2, 2 * math.sqrt(6) / 9, lift=1, steepness=2), 15)
