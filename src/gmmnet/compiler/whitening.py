"""The linear map with which every network starts, and how rounding disturbs it.

For component j it gives y = A_j (x − μ_j), where A_j is the whitener over √2. The component's score is
then β_j exp(−g), with g = |y|². Where a `Front` leads, x is the warped numbers, y goes on with a coordinate
for each categorical column, and β includes the largest Jacobian.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from gmmnet.base.factors import Factor
from gmmnet.compiler.arithmetic import FLOAT64, Arithmetic
from gmmnet.compiler.conditioning import ROOT_HALF, ROUNDINGS_BESIDE_THE_SUM, Conditioning, TermSizes
from gmmnet.compiler.front import Front
from gmmnet.compiler.ramps import RAMP_ROUNDINGS
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.mixture import Mixture


@dataclass(frozen=True, eq=False)
class Whitening:
    components: Components
    centre: np.ndarray  # of the encoded row, in the network's type
    shifts: np.ndarray  # (k, columns) A (μ − centre), so that y = A (x − centre) − shift
    all_units: TermSizes  # as a 2-norm over a component's n sums
    worst_unit: TermSizes
    misfits: np.ndarray  # (k,) the relative error in g from factoring the covariance in float64
    peak_errors: np.ndarray  # (k,) the error in log β from the same cause
    magnitude: float  # of the largest weight or centred mean or deviation, in the user's units
    leverages: np.ndarray  # (k,) rounding the row moves y by this many roundings, besides one in each term
    front: Front | None = None
    stiffnesses: np.ndarray | float = 0.0  # (k,) how far y moves when each column is off by its stiffness

    @staticmethod
    def of(mixture: Mixture, arithmetic: Arithmetic) -> "Whitening":
        components, columns = mixture.components, mixture.header.columns
        if columns.is_plain:
            return Whitening._of_numbers(mixture, _centre(components, arithmetic.dtype), arithmetic)
        centre = _centre(components, FLOAT64.dtype) if columns.numeric else np.empty(0)
        front = Front.of(columns, components, centre, arithmetic)
        if columns.numeric:
            numbers = Whitening._of_numbers(mixture, front.warped_centre, arithmetic)
            stiffnesses = _movement(components, [ramps.stiffness(arithmetic) for ramps in front.ramps])
            leverages = _movement(components, [ramps.leverage for ramps in front.ramps])
        else:
            stiffnesses = leverages = zeros = np.zeros(len(components.means))
            sizes = TermSizes(zeros, zeros + 1)
            numbers = Whitening(components, centre, components.means, sizes, sizes, zeros, zeros, 0.0, zeros)
        log_factors = front.log_complete + front.log_slopes[1].sum()
        log_terms = np.abs(components.log_peaks) - front.log_complete + (np.abs(front.log_slopes) + 1).sum()
        return replace(
            numbers,
            components=replace(components, log_peaks=components.log_peaks + log_factors, tables=None),
            centre=front.centre,
            shifts=np.pad(numbers.shifts, ((0, 0), (0, len(columns.levels)))),
            peak_errors=numbers.peak_errors + FLOAT64.error(columns.width) * log_terms,
            front=front,
            stiffnesses=stiffnesses,
            leverages=leverages,
        )

    @staticmethod
    def _of_numbers(mixture: Mixture, centre: np.ndarray, arithmetic: Arithmetic) -> "Whitening":
        components = mixture.components
        family, whiteners, width = components.family, components.whiteners, components.means.shape[1]
        distances = components.means - centre
        shifts = ROOT_HALF * family.apply(whiteners, distances)
        conditioning = Conditioning.of(mixture, distances, shifts, arithmetic)
        log_terms = np.abs(np.log(family.diagonals(whiteners))).sum(axis=1) + np.abs(components.log_weights)
        log_terms += width + (np.log1p(whiteners.gains).sum(axis=1) if family is LOW_RANK else 0)
        return Whitening(
            components=components,
            centre=centre,
            shifts=shifts,
            all_units=conditioning.all_units,
            worst_unit=conditioning.worst_unit,
            misfits=conditioning.misfits,
            peak_errors=math.sqrt(width) * conditioning.misfits + FLOAT64.error(width) * log_terms,
            magnitude=max(conditioning.magnitude, float(np.abs(distances).max())),
            leverages=_movement(components, np.abs(centre)),
        )

    @property
    def sum_roundings(self) -> int:
        """How often one term of a first-layer unit can be rounded."""
        terms = 1 if self.components.family.is_diagonal else max(self._numbers, 1)
        return terms + ROUNDINGS_BESIDE_THE_SUM

    @property
    def _numbers(self) -> int:
        return self.components.means.shape[1]

    def factors(self, scales: np.ndarray | float = 1.0) -> tuple[Factor, ...]:
        """From x − centre, or the front, to every component's (y + shift) · scale, with one scale or (k,)."""
        family, whiteners = self.components.family, self.components.whiteners
        chain = family.factors(whiteners, len(self.shifts), ROOT_HALF * scales) if self._numbers else ()
        return self.front.factors(chain, scales) if self.front else chain

    def parameters(self, scales: np.ndarray | float = 1.0) -> int:
        """The number of weights in `factors(scales)`."""
        weights = self.components.family.parameters(self.components.whiteners, len(self.shifts), scales)
        return weights + (self.front.factor_parameters if self.front else 0)

    def displacement(
        self, arithmetic: Arithmetic, reaches: np.ndarray, scales: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """(k,) how far rounding can move y while g is at most `reaches`.

        The bound is linear in |y| with a slope below 1 wherever it is of use, so a row farther out cannot
        be moved any farther in than a row on the edge.
        """
        radii = np.sqrt(reaches)
        # Independent errors in n long sums do not line up with y, so an estimate takes only the largest.
        # With its factor √n, that still allows every unit one whole rounding in the worst direction.
        sizes = (
            self.all_units if arithmetic.worst_case or self.components.family.is_diagonal else self.worst_unit
        )
        roundings = self.sum_roundings + (self.front.roundings if self.front else 0)
        rounding = arithmetic.error(roundings) * (sizes.offsets + sizes.amplifications * radii)
        rounding += arithmetic.error(RAMP_ROUNDINGS) * (1 + arithmetic.error(roundings)) * self.stiffnesses
        if arithmetic.casts_rows:
            terms = self.leverages + self.all_units.offsets + self.all_units.amplifications * radii
            rounding += arithmetic.error(1) * terms
        # Data in extreme units loses weights or inputs to underflow. This also rules out their overflow.
        flushed = 4 * arithmetic.tiny * (self.magnitude + 1) * len(self.centre) ** 1.5
        return rounding + flushed * (1 + radii) * (1 + 1 / scales)

    def exponent_error(self, displacement: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        """(k,) the error in log β − g when y moves by `displacement`."""
        # Near y = 0, rounding can make the ReLUs for both signs active, and so count a displacement twice.
        squares = 2 * displacement * np.sqrt(reaches) + (2 * displacement) ** 2
        return squares + self.misfits * reaches + self.peak_errors


def _centre(components: Components, dtype: np.dtype) -> np.ndarray:
    """The means' average by precision, since a narrow component loses most by lying far from the centre."""
    sharpness = np.abs(_by_column(components)).max(axis=1)
    weights = np.broadcast_to((sharpness / sharpness.max(axis=0)) ** 2, components.means.shape)
    first = components.means[0]
    centre = first + np.average(components.means - first, axis=0, weights=weights)
    largest = float(np.finfo(dtype).max)
    return np.clip(centre, -largest, largest).astype(dtype)


def _movement(components: Components, errors: ArrayLike) -> np.ndarray:
    """(k,) how far y can move when each number is off by its own of these (n,) errors."""
    each = np.broadcast_to(errors, components.means.shape)
    return ROOT_HALF * np.linalg.norm(components.family.apply(np.abs(_leading(components)), each), axis=1)


def _by_column(components: Components) -> np.ndarray:
    """(k or 1, m, n): the weights that multiply each column."""
    return _leading(components).reshape(len(_leading(components)), -1, components.means.shape[1])


def _leading(components: Components) -> np.ndarray:
    """The stack that meets the row first. In low rank, what follows it lengthens nothing."""
    return components.whiteners.triangle if components.family is LOW_RANK else components.whiteners
