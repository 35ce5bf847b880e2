"""The network of the paper's Theorem 1 (eqs. 20-23), with the paper's own constants, corrected.

Pairs of units give ĝ, and a staircase of K = T / Δ steps gives e^(−ĝ). It is here to be compared with:
`sigmoid` does the same job with one unit in place of K.

Theorem 1 stands, but its proof needs these corrections:

- eq. 1. Printed: an activation follows the last affine map. Correct: that activation is the identity.
- §2, Remark 5. Printed: each class is approximated with its own threshold. Correct: one threshold for all.
  For N(0, I) against N(0, 9I) at n = 16, separate thresholds allow an error rate near one half.
- Lemma 2. Printed: the last term is the probability of a superlevel set. Correct: its complement, as in eq.
  19.
- §3.1, Appendix E. Printed: y = Σ^(−1/2)(x − μ), whose squares add up to 2g. Correct: divide y by √2.
- §3.1. Printed: the Cholesky factor is offered as a symmetric root. Correct: any A with 2AᵀA = Σ⁻¹, such as
  the inverse of Σ's lower factor over √2.
- §7. Printed: the ReLU square is piecewise constant. Correct: piecewise linear, which gives the stated count
  of units.
- Lemma 13, proof. Printed: ψ ≤ ε e^(−ĝ). Correct: ψ ≤ (1 + ε) e^(−ĝ); the lemma stands.
- Lemma 14. Printed: P[p < t] ≤ t⁴ (32πV)^(n/8), and g lacks its ½. Correct: P[p < t] ≤ t^(1/4) (32πV)^(n/8).
- Lemma 15. Printed: the constants inherit t⁴. Correct: log(1/t) ≥ (n/2) log(32πV) + 4 log(1/q) + log J.
- Lemma 15, proof. Printed: Lemma 14 is applied to one component, but x follows the mixture. Correct:
  condition on x's component: Σ αⱼ (t/αⱼ)^(1/4) ≤ (Jt)^(1/4).
- Appendix E. Printed: Lemma 13 is called with δ. Correct: Lemma 7 needs δ/2.
- eq. 22. Printed: the stairs descend from 1, which cancels in floating point. Correct: climb from the bottom:
  e^(−T) + Σ e^(−kΔ)(e^Δ − 1) σ(k − x/Δ).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gmmnet.base.factors import Block, Diagonal, SegmentSum
from gmmnet.compiler.arithmetic import FUNCTION_ROUNDINGS, Arithmetic
from gmmnet.compiler.pairs import Bend, Pairs
from gmmnet.compiler.plan import Plan, Specification
from gmmnet.network.activations import IDENTITY, SIGMOID
from gmmnet.network.layer import Layer

# Lemma 12's proof shows that the staircase's relative error is at most this many times e^Δ − 1.
_STAIR_ERROR = 1 + 2 * math.e / (1 - math.exp(-0.5))


def lemma_15_log_threshold(q: float, columns: int, log_variance: float, components: int) -> float:
    """A level that a mixture's log-density falls below with probability at most q."""
    return -(columns / 2 * (math.log(32 * math.pi) + log_variance) - 4 * math.log(q) + math.log(components))


@dataclass(frozen=True)
class Staircase:
    """An activation with the constants of Assumptions 1 and 3."""

    bend: Bend
    radius: float  # r: within this of the bend,
    third_derivative: float  # M: the third derivative is at most this in size
    decay: float  # η
    curvature_error: float = 0.0  # relative, where the constants were measured and not derived
    fourth_derivative: float = math.inf  # a bound on its size everywhere, if one is known

    def plans(self, problem: Specification) -> Iterator[Plan]:
        count, width = problem.shape
        delta, peaks, bounds = problem.delta, problem.components.log_peaks, problem.components.class_bounds
        log_threshold = replace(problem, log_tail=_log_tail(problem)).log_threshold
        log_level = log_threshold + math.log(delta / (2 * problem.largest_class * (1 + delta)))  # Lemma 7's λ

        # Lemma 13, called with δ / 2. The highest component's range serves for all of them.
        extent = 4 * (float(peaks.max()) - log_level)  # T = 4R²
        squares = math.log1p(delta / 8)  # nν
        steps = math.ceil(extent / math.log1p(delta / 160))  # K, for ε = δ / 4
        tread = extent / steps  # Δ
        stretch = min(
            self._lemma_10_stretch(math.sqrt(extent) / 2, squares / width),
            self._even_stretch(extent, squares),
        )
        pairs = Pairs(problem.whitening, self.bend, np.full(count, stretch))
        log_scale = float(peaks.max()) - extent / 2

        def layers() -> Iterator[Layer]:
            yield pairs.layer()
            # Eq. 22 descends from 1 and cancels. These are the same stairs, climbed from e^(−T).
            stairs = np.arange(1, steps + 1)
            factors = (*pairs.sums(-1 / (tread * self.decay)), Block(np.ones((1, steps, 1)), count))
            bias = (pairs.resting[:, None] / tread + stairs) / self.decay
            yield Layer(factors, bias.ravel(), self.bend.activation)
            rises = np.exp(extent / 2 - stairs * tread) * math.expm1(tread)
            shares = np.exp(peaks - peaks.max())
            ground = np.add.reduceat(shares, bounds[:-1]) * math.exp(-extent / 2)
            factors = Block(rises.reshape(1, 1, -1), count), Diagonal(shares), SegmentSum(bounds)
            yield Layer(factors, ground, IDENTITY)

        def rounding_error(arithmetic: Arithmetic) -> float:
            exponent = pairs.rounding_error(arithmetic, np.full(count, extent + 1), extent).max()
            total = arithmetic.error(problem.largest_class * steps + FUNCTION_ROUNDINGS + 4)
            return float(exponent) + total + arithmetic.readout_error(log_span, log_scale)

        # The network is accurate down to β e^(−T), far below λ. Rounding gets what Lemma 7 set aside for λ.
        beyond = 2 * problem.largest_class * math.exp(peaks.max() - extent - log_threshold)
        stair_error = -math.log1p(-_STAIR_ERROR * math.expm1(tread))
        log_span = extent / 2 + math.log(problem.largest_class * steps)
        yield Plan(
            hidden_units=(count * pairs.units_each, count * steps),
            parameters=pairs.parameters + (count + 2) * steps + count + problem.classes,
            layers=layers,
            log_scale=log_scale,
            log_threshold=log_threshold,
            allowance=math.log1p(delta) - squares - stair_error - beyond - self.curvature_error * extent,
            rounding_error=rounding_error,
            range_needed=2 * log_span,
            range_available=2 * problem.arithmetic.log_range,
            provable=self.curvature_error == 0,
        )

    def _lemma_10_stretch(self, half_range: float, accuracy: float) -> float:
        ratio = self.third_derivative / self.bend.curvature
        needs = 2 / self.radius, 8 * ratio * half_range**2 / (3 * accuracy), 4 * ratio / 3
        return half_range * max(needs)

    def _even_stretch(self, extent: float, accuracy: float) -> float:
        """Lemma 10's stretch is so large that float64 cancels away the squares from n = 8.

        A pair is even, so it has no cubic term, and errs by at most M₄y⁴ / 12a²σ''. The fourth powers add up
        to at most g², so this stretch gives all of Corollary 11.
        """
        return extent * math.sqrt(self.fourth_derivative / (12 * self.bend.curvature * accuracy))


def _log_tail(problem: Specification) -> float:
    """Lemma 15 for each class. Its proof needs only |Σ| ≤ Vⁿ, and the least such V is free of the units."""
    if problem.whitening.front:  # the lemma is about Gaussians alone
        return problem.log_tail
    components, width = problem.components, problem.shape[1]
    starts, log_weights = components.class_bounds[:-1], components.log_weights
    log_variances = 2 * (log_weights - components.log_peaks) / width - math.log(2 * math.pi)
    classes = zip(
        np.logaddexp.reduceat(log_weights, starts),
        np.maximum.reduceat(log_variances, starts),
        np.diff(components.class_bounds),
        strict=True,
    )
    return min(
        float(log_prior + lemma_15_log_threshold(problem.q, width, log_variance, size))
        for log_prior, log_variance, size in classes
    )


# The logistic function curves most at −acosh 2, its third derivative is nowhere above 1/8 in size,
# and its fourth peaks at 0.1277.
LOGISTIC = Staircase(
    Bend(SIGMOID, -math.acosh(2), math.sqrt(3) / 18),
    radius=math.inf,
    third_derivative=1 / 8,
    decay=1.0,
    fourth_derivative=0.128,
)
