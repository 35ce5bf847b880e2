"""How wide one hidden layer must be to approximate a bump, and how wide it need be.

"Error" is the mean squared error. The lower bounds here are for f(x) = Σ aᵢ hᵢ(wᵢ·x), where the units hᵢ
are any functions with a mean square of 1, and so they depend on the size of the output weights a.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from gmmnet.base.errors import RefusalError
from gmmnet.compiler.driver import checked_fraction
from gmmnet.theory.arguments import positive, whole
from gmmnet.theory.target import Bump, require_bump


def error_bound(bump: Bump, units: int, weight_norm: float) -> float:
    """Theorem 2: the least error of `units` units whose output weights have the norm ‖a‖ = `weight_norm`."""
    require_bump(bump)
    total_weight = math.sqrt(whole(units, "units")) * positive(weight_norm, "weight_norm")
    return max(0.0, 1 - 2 * total_weight * _correlation_bound(bump))


def width_bound(bump: Bump, error: float, rms_weight: float = 1.0) -> float:
    """Equation 13: the fewest units that can reach `error`, if their weights have this root mean square."""
    require_bump(bump)
    allowed = 1 - checked_fraction(error, "error")
    return allowed / (2 * positive(rms_weight, "rms_weight") * _correlation_bound(bump))


def correlation_width_bound(bump: Bump, error: float, rms_weight: float = 1.0) -> float:
    """Equation 13 with a better constant.

    No unit's correlation with the bump passes ρ^(−(n−1)/4), and the error is at least (1 − E μf)².
    """
    require_bump(bump)
    needed = 1 - math.sqrt(checked_fraction(error, "error"))
    return needed * bump.rho ** ((bump.dimensions - 1) / 4) / positive(rms_weight, "rms_weight")


def precision_limit(error: float, dtype: DTypeLike = "float32") -> float:
    """Remark 9: the norm ‖a‖ at which rounding the output weights to `dtype` alone would cost `error`."""
    try:
        roundoff = float(np.finfo(np.dtype(dtype).name).eps) / 2
    except (TypeError, ValueError) as cause:
        raise RefusalError(f"dtype must be a floating-point type, not {dtype!r}.") from cause
    relative_variance = roundoff**2 / 3  # of an error that is uniform between −roundoff and roundoff
    return math.sqrt(checked_fraction(error, "error") / relative_variance)


def sufficient_width(bump: Bump, error: float) -> int:
    """Theorem 3: a width at which some cosine network reaches `error`."""
    require_bump(bump)
    return math.floor(bump.alpha ** (bump.dimensions / 2) / checked_fraction(error, "error")) + 1


def _correlation_bound(bump: Bump) -> float:
    """Equation 14."""
    return bump.mean * (1 + bump.ratio) ** 0.25
