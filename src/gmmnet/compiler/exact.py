"""The mixture itself as a network: nk squares, then k exponentials, then a sum for each class."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from gmmnet.base.factors import Block, SegmentSum
from gmmnet.compiler.arithmetic import FLOAT64, FUNCTION_ROUNDINGS, Arithmetic
from gmmnet.compiler.budget import interval_width
from gmmnet.compiler.plan import Plan, Specification
from gmmnet.network.activations import EXP, IDENTITY, SQUARE
from gmmnet.network.layer import Layer

_GENEROSITY = 64.0  # a lower threshold costs only rounding, and lets rows well out in the tail certify


def plans(problem: Specification) -> Iterator[Plan]:
    top = _log_top(problem)
    lowest_carried = top + math.log(problem.largest_class) - 2 * problem.arithmetic.log_range
    generous = problem.log_threshold - _GENEROSITY
    if lowest_carried <= problem.log_threshold:
        generous = max(generous, lowest_carried + 1e-6)
    yield _plan(problem, min(generous, problem.log_threshold))
    yield _plan(problem, problem.log_threshold)
    if problem.arithmetic == FLOAT64:
        # With no floor to hide an outlier, the promise need not reach a threshold that rounding cannot.
        yield _plan(problem, _log_tail_threshold(problem))


def _plan(problem: Specification, log_threshold: float) -> Plan:
    count, width = problem.shape
    whitening, log_range = problem.whitening, problem.arithmetic.log_range
    top, bottom = _log_top(problem), log_threshold - math.log(problem.largest_class)
    # Exponents near zero round least, so the scale leaves the top only to keep the threshold in range.
    log_scale = max(min(top, bottom + log_range), top - log_range)
    exponents = problem.components.log_peaks - log_scale

    def layers() -> Iterator[Layer]:
        yield Layer(whitening.factors(), -whitening.shifts.ravel(), SQUARE)
        yield Layer((Block(-np.ones((1, 1, width)), count),), exponents, EXP)
        yield Layer((SegmentSum(problem.components.class_bounds),), np.zeros(problem.classes), IDENTITY)

    def rounding_error(arithmetic: Arithmetic) -> float:
        # Components beyond these reaches add up to less than one rounding of the threshold.
        marginals = problem.marginals
        lifts = marginals.lifts if marginals else np.zeros(1)
        reaches = np.maximum(problem.components.log_peaks + lifts - bottom - math.log(arithmetic.unit), 0) + 1
        displacement = whitening.displacement(arithmetic, reaches)
        if marginals:
            displacement += marginals.displacement(arithmetic, np.sqrt(reaches) + displacement)
        squares = whitening.exponent_error(displacement, reaches)
        magnitudes = reaches + np.minimum(np.abs(exponents), reaches + abs(bottom - log_scale))
        exponent = squares + arithmetic.drifting_error(width + 3) * magnitudes
        if marginals:
            exponent += marginals.exponent_error(arithmetic, magnitudes) + whitening.peak_errors
            exponent += arithmetic.drifting_error(width + 3) * marginals.log_sizes
        total = arithmetic.error(problem.largest_class + FUNCTION_ROUNDINGS + 4)
        return float(exponent.max()) + total + arithmetic.readout_error(top + lifts.max() - bottom, log_scale)

    # The network runs as a log-sum-exp, which needs no range, but its dense copy does. That copy is
    # promised unless the columns are so many that one Gaussian's own tail takes half of the range, or
    # levels and warps widen it.
    promises_dense_copy = whitening.front is None and chdtri(width, problem.q) / 2 <= log_range
    # Nor does a very low outlier threshold stand in the way, where there is no wider type to turn to.
    tail_bottom = _log_tail_threshold(problem) - math.log(problem.largest_class)
    span = top - (tail_bottom if problem.arithmetic == FLOAT64 else bottom)
    return Plan(
        hidden_units=(count * width, count),
        parameters=whitening.parameters() + count * width + width + count + problem.classes,
        layers=layers,
        log_scale=log_scale,
        log_threshold=log_threshold,
        allowance=math.log1p(problem.delta),
        rounding_error=rounding_error,
        range_needed=span if promises_dense_copy else 0.0,
        range_available=2 * log_range,
        only_rounds=True,
    )


def _log_tail_threshold(problem: Specification) -> float:
    """The certificate's threshold if the mixture had no outlier threshold."""
    return problem.log_tail - interval_width(problem.delta)


def _log_top(problem: Specification) -> float:
    """No class scores more than this."""
    return float(problem.components.log_peaks.max()) + math.log(problem.largest_class)
