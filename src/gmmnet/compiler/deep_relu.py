"""A deep ReLU network that gives log-scores, so that nothing in it can underflow.

Folding gives the squares. With v₀ = |y| / √G and vᵢ₊₁ = |vᵢ − 2⁻ⁱ⁻¹|,

    y² / G = Σ_{i<D} (2⁻ⁱ vᵢ − 4⁻ⁱ⁻¹) + v_D²,   and v_D² ≤ 4⁻ᴰ while y² ≤ G,

so each layer quarters the error. Then one unit a component gives f = max(0, log(β / λ) − ĝ), and a tree
of pairwise log-sum-exps merges each class's f. The floor keeps a distant component from swamping them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from gmmnet.base import limits
from gmmnet.base.factors import Block, Diagonal, Factor, Gather, SegmentSum
from gmmnet.compiler.arithmetic import Arithmetic
from gmmnet.compiler.budget import Budget
from gmmnet.compiler.plan import Plan, Specification
from gmmnet.network.activations import IDENTITY, RELU
from gmmnet.network.layer import Layer

_SQUARES_SHARE = 0.7  # at most: what the folds do not use goes to rounding
_MERGES_SHARE = 0.1
_SPARE_FOLDS = 2  # tried in turn where rounding needs more of the budget
_MAX_KNOTS = 2**20


@dataclass(frozen=True, eq=False)
class _Softplus:
    """log(1 + e^z) from below, as the maximum of its tangents."""

    knots: np.ndarray
    slopes: np.ndarray  # the rise in slope at each knot
    shortfall: float

    @staticmethod
    def within(target: float) -> "_Softplus":
        # Slopes that are evenly spaced in arcsin √p fall short evenly, by about (π / count)² / 8.
        count = math.ceil(math.pi / math.sqrt(8 * target))
        limits.check_limit(count, _MAX_KNOTS, "units in one merge")
        angles = np.linspace(0, math.pi / 2, count + 1)
        slopes = np.sin(angles) ** 2
        intercepts = entr(slopes) + entr(slopes[::-1])
        knots = -np.diff(intercepts) / np.diff(slopes)
        shortfalls = np.logaddexp(0, knots) - slopes[1:] * knots - intercepts[1:]
        return _Softplus(knots, np.diff(slopes), float(shortfalls.max()))


def plans(problem: Specification) -> Iterator[Plan]:
    budget = problem.budget()
    sizes = [np.diff(problem.components.class_bounds)]  # the values that each class has at each merge
    while sizes[-1].max() > 1:
        sizes.append((sizes[-1] + 1) // 2)
    merges = sizes[:-1]
    softplus = _Softplus.within(_MERGES_SHARE * budget.width / len(merges) if merges else 1.0)
    fewest = math.ceil(math.log(problem.shape[1] * budget.reach / (_SQUARES_SHARE * budget.width), 4))
    for folds in range(max(fewest, 2), max(fewest, 2) + _SPARE_FOLDS + 1):
        yield _plan(problem, budget, folds, merges, softplus)


def _plan(
    problem: Specification, budget: Budget, folds: int, merges: list[np.ndarray], softplus: _Softplus
) -> Plan:
    count, width = problem.shape
    whitening, reach, knots = problem.whitening, budget.reach, len(softplus.knots)
    squares, merging = width * reach / 4**folds, len(merges) * softplus.shortfall
    log_scale = budget.log_floor + budget.log_gain(squares, merging)

    def layers() -> Iterator[Layer]:
        yield from _fold_layers(problem, budget, folds)
        yield from _merge_layers(problem, merges, softplus)

    def rounding_error(arithmetic: Arithmetic) -> float:
        reaches = budget.reaches + 1
        displacement = whitening.displacement(arithmetic, reaches, reach**-0.5)
        exponent = float(whitening.exponent_error(displacement, reaches).max())
        exponent += arithmetic.error(2 * width + 8) * (reach + 1) * (folds + 1 + 10 / 9 * width)
        largest = reach + math.log(problem.largest_class) + 1
        each_merge = arithmetic.error(2 * knots + 6) * (3 * largest + float(softplus.knots[-1]))
        readout = arithmetic.error(knots + 4) * largest + arithmetic.error(2) * abs(log_scale)
        return exponent + len(merges) * each_merge + readout

    run = 2 * width + 1
    merge_units = [int((sizes // 2 * (knots + 1) + sizes % 2).sum()) for sizes in merges]
    hidden_units = (count * 2 * width, *[count * run] * (folds - 1), count, *merge_units)
    fold_weights = 2 + run * (run - 1) + (folds - 2) * run**2 + run
    merge_weights = 3 * sum(merge_units) + count
    return Plan(
        hidden_units=hidden_units,
        parameters=whitening.parameters()
        + fold_weights
        + merge_weights
        + sum(hidden_units)
        + problem.classes,
        layers=layers,
        log_scale=log_scale,
        log_threshold=problem.log_threshold,
        allowance=budget.rounding_allowance(squares, merging),
        rounding_error=rounding_error,
        output="log",
        widest_step=2 * max(merge_units, default=0),
    )


def _fold_layers(problem: Specification, budget: Budget, folds: int) -> Iterator[Layer]:
    """Up to f. A component's run of units is n pairs, each adding up to a v, and then the running total.

    After i steps the total is the sum so far plus n · 4⁻ⁱ. That is the least that keeps it from going
    negative, so that a ReLU can carry it, and small totals round little. Every fold's weights are exact.
    """
    count, width = problem.shape
    signs, scale = np.array([1.0, -1.0]), budget.reach**-0.5
    bias = -scale * problem.whitening.shifts.reshape(-1, 1) * signs
    mirror = Block(signs.reshape(1, 2, 1), count * width)
    yield Layer((*problem.whitening.factors(scale), mirror), bias.ravel(), RELU)

    block = np.zeros((2 * width + 1, 2 * width + 1))
    block[:-1, :-1] = np.kron(np.eye(width), np.outer(signs, [1, 1]))
    block[-1, -1] = 1
    for step in range(folds - 1):
        span = 0.5**step
        block[-1, :-1] = span
        bias = np.append(np.tile(-signs * span / 2, width), -width * span**2 if step else 0)
        yield Layer((Block((block if step else block[:, :-1])[None], count),), np.tile(bias, count), RELU)

    span = 0.5 ** (folds - 1)
    total = -budget.reach * np.append(np.full(2 * width, span), 1)
    bias = budget.heights + budget.reach * width * (span**2 + span**2 / 4)
    yield Layer((Block(total.reshape(1, 1, -1), count),), bias, RELU)


def _merge_layers(problem: Specification, merges: list[np.ndarray], softplus: _Softplus) -> Iterator[Layer]:
    """Each layer turns neighbours f and f' into f + softplus(f' − f), and carries any odd one out."""
    values: tuple[Factor, ...] = (Diagonal(np.ones(problem.shape[0])),)  # from the last layer's units
    for sizes in merges:
        ends = np.repeat(sizes.cumsum(), sizes)
        positions = np.arange(len(ends))
        firsts = positions[(positions - ends + np.repeat(sizes, sizes)) % 2 == 0]
        runs = np.where(firsts + 1 < ends[firsts], len(softplus.knots) + 1, 1)
        bounds = np.append(0, runs.cumsum())
        places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], runs)  # 0 carries f, the rest are knots
        is_knot = places > 0

        operands = np.repeat(firsts, runs)[:, None] + np.outer(is_knot, [0, 1])
        differences = np.where(is_knot[:, None], [-1.0, 1.0], [1.0, 0.0])
        combine = Gather(len(positions), operands.ravel()), Block(differences[:, None, :], len(places))
        yield Layer((*values, *combine), np.append(0, -softplus.knots)[places], RELU)
        values = Diagonal(np.append(1, softplus.slopes)[places]), SegmentSum(bounds)
    yield Layer(values, np.zeros(problem.classes), IDENTITY)
