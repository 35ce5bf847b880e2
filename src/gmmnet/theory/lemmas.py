"""Lemmas 2, 4, 14 and 15 of the paper, with the corrections that `compiler/staircase.py` lists."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_array, finite_number
from gmmnet.compiler.budget import interval_width
from gmmnet.compiler.driver import checked_fraction
from gmmnet.compiler.staircase import lemma_15_log_threshold
from gmmnet.models import as_mixture
from gmmnet.theory.arguments import positive, whole


@dataclass(frozen=True)
class ErrorBound:
    """Lemma 2's three terms, averaged over the classes. The first and last are Monte Carlo estimates."""

    near_ties: float  # a rival class scores within a factor (1 + δ) / (1 − δ) of the row's own
    q: float
    under_rival_threshold: float  # the row's own score is within that factor of a rival's threshold
    standard_error: float

    @property
    def total(self) -> float:
        return self.near_ties + self.q + self.under_rival_threshold


def classification_error_bound(
    mixture: Any,
    delta: float,
    q: float,
    log_threshold: ArrayLike,
    samples: int = 100_000,
    random_state: Any = 0,
) -> ErrorBound:
    """Lemma 2: a bound on the error rate of any classifier built from (delta, q)-approximations.

    `log_threshold` is one number, such as a certificate's, or one for each class. The lemma's probabilities
    are estimated on `samples` rows from the mixture.
    """
    mixture = as_mixture(mixture)
    width, q = interval_width(checked_fraction(delta, "delta")), checked_fraction(q, "q")
    thresholds = finite_array(log_threshold, "log_threshold", np.float64)
    if thresholds.shape not in ((), mixture.classes.shape):
        raise RefusalError(f"log_threshold must be one number, or {len(mixture.classes)}: one a class.")
    rows, labels = mixture.draw(whole(samples, "samples"), random_state)
    scores, is_own = mixture.log_joint(rows), labels[:, None] == mixture.classes
    lowered = scores[is_own] - width
    ties = np.where(is_own, -np.inf, scores).max(axis=1) >= lowered
    under = np.where(is_own, -np.inf, thresholds).max(axis=1) >= lowered
    standard_error = np.add(ties, under, dtype=float).std() / math.sqrt(samples)
    return ErrorBound(float(ties.mean()), q, float(under.mean()), float(standard_error))


def relative_l2_error(delta: float, q: float) -> float:
    """Lemma 4: the ε for which any (delta, q)-approximation has E[(d̂ − d)²] ≤ ε E[d²]."""
    delta, q = checked_fraction(delta, "delta"), checked_fraction(q, "q")
    return delta**2 + (1 + delta) ** 2 * q / (1 - q)


def gaussian_tail_bound(log_threshold: float, columns: int, variance: float) -> float:
    """Lemma 14: P[p(x) < t] ≤ t^(1/4) (32πV)^(n/8), for a Gaussian with no column's variance above V."""
    spread = (
        whole(columns, "columns") / 8 * (math.log(32 * math.pi) + math.log(positive(variance, "variance")))
    )
    return math.exp(min(finite_number(log_threshold, "log_threshold") / 4 + spread, 0))


def mixture_log_threshold(q: float, columns: int, variance: float, components: int = 1) -> float:
    """Lemma 15: a log t with P[p(x) < t] ≤ q, for any mixture with no variance above `variance`."""
    return lemma_15_log_threshold(
        checked_fraction(q, "q"),
        whole(columns, "columns"),
        math.log(positive(variance, "variance")),
        whole(components, "components"),
    )
