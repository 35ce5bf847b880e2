"""Two hidden layers of ReLUs. The square and the exponential are each the maximum of their tangents."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gmmnet.base.factors import Block, SegmentSum
from gmmnet.compiler.arithmetic import Arithmetic
from gmmnet.compiler.plan import Plan, Specification
from gmmnet.network.activations import IDENTITY, RELU
from gmmnet.network.layer import Layer

# The squares cost n times as many units as the exponential, so they get most of the budget.
_SQUARES_SHARE = 0.7
_EXPONENTIAL_SHARE = 0.1
_SPLITS = np.linspace(0.02, 0.98, 49)


@dataclass(frozen=True)
class _GradedKnots:
    """Tangents to y² that fall short of it by at most α + ζy², so they thin out as |y| grows.

    With tanh(step) = √ζ, the knots are at scale · sinh((2i + 1) step), where scale = √(α / ζ).
    """

    count: int
    scale: float
    step: float

    @staticmethod
    def fewest(width: int, reach: float, shortfall: float) -> "_GradedKnots":
        """The best split of `shortfall` between nα and ζG, which is its total over a row with g ≤ G."""
        absolute, relative = _SPLITS * shortfall / width, (1 - _SPLITS) * shortfall / reach
        scales, steps = np.sqrt(absolute / relative), np.arctanh(np.sqrt(relative))
        counts = np.maximum(np.ceil((np.arcsinh(math.sqrt(reach) / scales) / steps - 1) / 2), 1)
        best = counts.argmin()
        return _GradedKnots(int(counts[best]), float(scales[best]), float(steps[best]))

    def knots_and_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """(count,) twice: where the tangents meet, and by how much the slope rises there."""
        angles = (2 * np.arange(self.count) + 1) * self.step
        return self.scale * np.sinh(angles), 4 * self.scale * math.tanh(self.step) * np.cosh(angles)


def plans(problem: Specification) -> Iterator[Plan]:
    count, width = problem.shape
    whitening, budget = problem.whitening, problem.budget()
    squares, exponential = _SQUARES_SHARE * budget.width, _EXPONENTIAL_SHARE * budget.width
    graded = _GradedKnots.fewest(width, budget.reach, squares)
    square_units = 2 * width * graded.count
    spacing = math.sqrt(8 * exponential)  # tangents to e^f this far apart fall short by spacing² / 8
    tangents = math.ceil(budget.reach / spacing) + 1
    log_scale = budget.log_floor + budget.reach / 2

    def layers() -> Iterator[Layer]:
        knots, slopes = graded.knots_and_slopes()
        signs = np.repeat([1.0, -1.0], graded.count)
        bias = -whitening.shifts.reshape(-1, 1) * signs - np.tile(knots, 2)
        yield Layer((*whitening.factors(), Block(signs.reshape(1, -1, 1), count * width)), bias.ravel(), RELU)

        # Every unit of a component reads f = log(β / λ) − ĝ, so its block has rank one.
        knots, log_slopes = _exponential_tangents(tangents, spacing)
        total = Block(np.tile(slopes, 2 * width).reshape(1, 1, -1), count)
        spread = Block(-np.ones((1, tangents, 1)), count)
        yield Layer((total, spread), (budget.heights[:, None] - knots).ravel(), RELU)

        weights = np.exp(log_slopes + budget.log_gain(squares, exponential) - budget.reach / 2)
        factors = Block(weights.reshape(1, 1, -1), count), SegmentSum(problem.components.class_bounds)
        yield Layer(factors, np.zeros(problem.classes), IDENTITY)

    def rounding_error(arithmetic: Arithmetic) -> float:
        reaches = budget.reaches + 1
        # A unit is active only past its knot, so rounding the knot is a relative error in y.
        from_knots = 2 * arithmetic.error(whitening.sum_roundings) * np.sqrt(reaches)
        displacement = whitening.displacement(arithmetic, reaches) + from_knots
        exponent = whitening.exponent_error(displacement, reaches).max()
        exponent += arithmetic.error(square_units + 3) * (2 * budget.reach + 3)
        total = arithmetic.error(problem.largest_class * tangents + 3)
        return float(exponent) + total + arithmetic.readout_error(log_span, log_scale)

    log_span = budget.reach / 2 + math.log(problem.largest_class * tangents)
    yield Plan(
        hidden_units=(count * square_units, count * tangents),
        parameters=whitening.parameters()
        + 2 * graded.count
        + (count + 1) * (square_units + tangents)
        + tangents
        + problem.classes,
        layers=layers,
        log_scale=log_scale,
        log_threshold=problem.log_threshold,
        allowance=budget.rounding_allowance(squares, exponential),
        rounding_error=rounding_error,
        range_needed=2 * log_span,
        range_available=2 * problem.arithmetic.log_range,
    )


def _exponential_tangents(count: int, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """The maximum of zero and the tangents to e^f at 0, spacing, ...: its knots, and log rises in slope."""
    points = np.arange(count - 1) * spacing
    knots = points - 1 - spacing / math.expm1(-spacing)
    return np.append(-1, knots), np.append(0, points + math.log(math.expm1(spacing)))
