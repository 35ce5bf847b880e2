"""The rounding rule: whether a construction can keep its promise in a float type, and how surely."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.compiler.arithmetic import FLOAT32_ROWS, FLOAT64
from gmmnet.compiler.plan import Construction, Plan, Specification
from gmmnet.network.certificate import Certificate

_ESTIMATE_MARGIN = 2  # on an estimate that is to stand as the certificate's delta


@dataclass(frozen=True, eq=False)
class Ruling:
    """A plan with its certificate, or with the obstacle that stops it."""

    problem: Specification
    plan: Plan | None  # None where the network cannot even be sized
    certificate: Certificate | None = None
    obstacle: str = ""


def judge(construction: Construction, problem: Specification) -> Ruling:
    """The first of the construction's plans that holds, or else the obstacle to its first."""
    if problem.delta < FLOAT64.unit:
        return Ruling(problem, None, obstacle="no float type resolves so small a difference")
    verdicts = []
    # A hopeless plan can overflow its own figures. Infinity and NaN both fail the comparisons below.
    with np.errstate(all="ignore"):
        try:
            for plan in construction(problem):
                verdicts.append(_judge_plan(problem.completed(plan), problem))
                if verdicts[-1].certificate:
                    return verdicts[-1]
        except (RefusalError, OverflowError) as error:
            return Ruling(problem, None, obstacle=f"it is too large ({str(error).rstrip('.')})")
    return verdicts[0]


def _judge_plan(plan: Plan, problem: Specification) -> Ruling:
    if obstacle := _size_obstacle(plan, problem) or _range_obstacle(plan, problem):
        return Ruling(problem, plan, obstacle=obstacle)
    bound = plan.rounding_error(problem.arithmetic)
    estimate = plan.rounding_error(replace(problem.arithmetic, worst_case=False))
    if not estimate <= plan.allowance:
        size = f"about {estimate:.2g}" if math.isfinite(estimate) else "any amount"
        obstacle = f"rounding could move a log-score by {size}, and there is room for {plan.allowance:.2g}"
        return Ruling(problem, plan, obstacle=obstacle)
    bounded = plan.provable and bound <= plan.allowance
    delta = problem.delta
    if plan.only_rounds:
        delta = min(delta, math.expm1(bound if bounded else _ESTIMATE_MARGIN * estimate))
    certificate = Certificate(
        delta=delta,
        q=problem.q,
        log_threshold=plan.log_threshold,
        excess_risk=min(problem.q + delta, 1),
        rounding="bounded" if bounded else "estimated",
        float64_rows=problem.arithmetic != FLOAT32_ROWS,
    )
    return Ruling(problem, plan, certificate)


def _size_obstacle(plan: Plan, problem: Specification) -> str:
    sizes = (
        (max(plan.widest_step, *plan.hidden_units), limits.MAX_LAYER_WIDTH, "values in one layer"),
        (plan.parameters * problem.arithmetic.dtype.itemsize, limits.MAX_NETWORK_BYTES, "bytes of weights"),
    )
    for size, limit, what in sizes:
        if size > limit:
            return f"it needs {size:,} {what}, past the limit of {limit:,}"
    return ""


def _range_obstacle(plan: Plan, problem: Specification) -> str:
    if plan.range_needed <= plan.range_available:
        return ""
    needed, available = (span / math.log(10) for span in (plan.range_needed, plan.range_available))
    return (
        f"its values span {needed:.4g} orders of magnitude, and {problem.arithmetic.dtype} "
        f"carries {available:.4g}"
    )
