"""A lower bound for one hidden layer that holds whatever the weights and the activations.

Expand in Hermite polynomials. A unit's part of degree 2j is a multiple of w^⊗2j, which is a matrix of
rank 1 on the symmetric j-tensors. So N units give rank N at most, and by the Eckart–Young theorem they
miss all of the bump's part except its N largest eigenvalues. Degree 0 is left out, so an output bias is free.
This bound is not in the paper, and docs/theory.md proves it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, nbdtrik, softmax, xlogy

from gmmnet.compiler.driver import checked_fraction
from gmmnet.theory.arguments import whole
from gmmnet.theory.target import Bump, require_bump

# Leaving degrees out, or counting an eigenvalue too few times, only lowers the bound, so it stays true.
_MAX_ORDER = 400
_ENERGY_LEFT_OUT = 1e-12
_LARGEST_LOG_COUNT = 680


def rank_error_bound(bump: Bump, units: int) -> float:
    """The least mean squared error of `units` square-integrable ridge functions and a constant."""
    require_bump(bump)
    return _Spectrum.of(bump).missed_by(whole(units, "units", least=0))


def rank_width_bound(bump: Bump, error: float) -> int:
    """The fewest units that `rank_error_bound` allows to reach `error`."""
    require_bump(bump)
    error, spectrum = checked_fraction(error, "error"), _Spectrum.of(bump)
    too_few, enough = -1, 1
    while spectrum.missed_by(enough) > error:
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (middle, enough) if spectrum.missed_by(middle) > error else (too_few, middle)
    return enough


@dataclass(frozen=True, eq=False)
class _Spectrum:
    """The distinct eigenvalues of every degree, in one list."""

    energy: np.ndarray  # the share of the bump's mean square that each holds, over all its copies
    copies: np.ndarray
    larger: np.ndarray  # how many eigenvalues of its degree come before it

    @staticmethod
    def of(bump: Bump) -> "_Spectrum":
        energies = _degree_energies(bump)
        log_harmonics = np.array([_log_harmonics(bump.dimensions, order) for order in range(len(energies))])
        parts = []
        for order in range(1, len(energies)):
            shares, log_copies = _eigenvalue_shares(bump.dimensions, order, log_harmonics)
            copies = np.exp(np.minimum(log_copies, _LARGEST_LOG_COUNT))
            parts.append([energies[order] * shares, copies, np.r_[0, np.cumsum(copies)[:-1]]])
        return _Spectrum(*np.hstack(parts))

    def missed_by(self, units: int) -> float:
        captured = np.clip((float(units) - self.larger) / self.copies, 0, 1)
        return float(self.energy @ (1 - captured))


def _degree_energies(bump: Bump) -> np.ndarray:
    """The bump's mean square in degree 2j, for j from 0. These form a negative binomial distribution."""
    half, decay = bump.dimensions / 2, (bump.ratio / (1 + bump.ratio)) ** 2
    last = np.fmin(nbdtrik(1 - _ENERGY_LEFT_OUT, half, 1 - decay), _MAX_ORDER)
    orders = np.arange(math.ceil(last) + 2)
    log_binomials = gammaln(orders + half) - gammaln(half) - gammaln(orders + 1)
    return np.exp(log_binomials + xlogy(orders, decay) - half * math.log(bump.rho))


def _eigenvalue_shares(
    dimensions: int, order: int, log_harmonics: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the largest eigenvalue down: its share of the degree's energy, and the log of its copies.

    Eigenspace i holds ‖x‖^2i times the harmonic polynomials of degree `order` − 2i.
    """
    powers = np.arange(order // 2 + 1)
    log_copies = log_harmonics[order - 2 * powers]
    powers, log_copies = powers[log_copies > -np.inf], log_copies[log_copies > -np.inf]
    top = dimensions / 2 + order
    log_values = gammaln(top) - gammaln(top - powers) - gammaln(powers + 1)
    ranked = np.argsort(-log_values)
    return softmax(log_copies + 2 * log_values)[ranked], log_copies[ranked]


def _log_harmonics(dimensions: int, degree: int) -> float:
    """The log of the number of independent harmonic polynomials of that degree."""
    lower = math.comb(dimensions + degree - 3, degree - 2) if degree >= 2 else 0
    count = math.comb(dimensions + degree - 1, degree) - lower
    return math.log(count) if count else -math.inf
