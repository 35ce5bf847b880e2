"""The tables with which an exact network marginalises blanks, and the rounding error that this adds.

The bound holds for every pattern of up to `most` blanks at once. docs/certificates.md has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np

from gmmnet.compiler.arithmetic import FLOAT64, FUNCTION_ROUNDINGS, Arithmetic
from gmmnet.compiler.whitening import Whitening
from gmmnet.mixture import Mixture
from gmmnet.network.blanks import Blanks


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each array is (k,), and is for the worst pattern in that component. v is a blank's direction."""

    most: int
    terms: int  # that are not zero, in a product of v with another vector
    lifts: np.ndarray  # how far the blanks can raise the log-peak
    # Filling the blanks moves y by at most offset + amplification · |y|, summed in absolute value.
    offsets: np.ndarray
    amplifications: np.ndarray
    independences: np.ndarray  # the least singular value of the directions, at unit length
    log_sizes: np.ndarray  # the magnitudes of the logarithms that are added
    extremes: np.ndarray  # of the logarithm of any one squared length

    @staticmethod
    def of(mixture: Mixture, whitening: Whitening, most: int) -> "Marginals":
        components = mixture.components
        family, (count, width) = components.family, components.means.shape
        directions = components.whiteners.reshape(len(components.whiteners), -1, width) * math.sqrt(0.5)
        lengths = np.linalg.norm(directions, axis=1)
        # No cell is farther from its mean for each unit of |y|, and no length falls below the inverse.
        spreads = np.sqrt(2 * family.diagonals(components.covariances) * (1 + whitening.misfits[:, None]))
        centre = whitening.front.warped_centre if whitening.front else whitening.centre
        gains = _gains(mixture)
        independences = (
            np.ones(1) if family.is_diagonal else _independences(directions / lengths[:, None], most)
        )
        logs = np.abs(np.log(lengths)) - np.log(independences)[:, None] + 1

        def worst(values: np.ndarray) -> np.ndarray:
            return np.sort(np.broadcast_to(values, (count, width)), axis=1)[:, -most:].sum(axis=1)

        return Marginals(
            most=most,
            terms=1 if family.is_diagonal else width,
            lifts=worst(np.maximum(gains + np.log(spreads), 0)),
            offsets=worst(lengths * np.abs(components.means - centre)),
            amplifications=worst(lengths * spreads),
            independences=independences,
            log_sizes=worst(logs + np.abs(gains)),
            extremes=2 * logs.max(axis=1),
        )

    def displacement(self, arithmetic: Arithmetic, radii: np.ndarray) -> np.ndarray:
        """(k,) how far the projections' rounding can move the length of y, while it is at most `radii`."""
        return self._projection_error(arithmetic) * (radii + 2 * (self.offsets + self.amplifications * radii))

    def exponent_error(self, arithmetic: Arithmetic, magnitudes: np.ndarray) -> np.ndarray:
        """(k,) from the lengths of the directions, and from adding their logarithms to these magnitudes."""
        moved = math.sqrt(self.most) * self._projection_error(arithmetic)
        room = np.where(
            self.extremes < arithmetic.log_range, np.maximum(self.independences - 2 * moved, 0), 0
        )
        sums = self.terms + 2 * self.most + FUNCTION_ROUNDINGS + 4
        logs = 2 * arithmetic.error(sums) * self.log_sizes + arithmetic.error(2 * self.most + 2) * magnitudes
        return self.most * moved / room + logs

    def _projection_error(self, arithmetic: Arithmetic) -> float:
        """Of a vector, relative to its length, over all the steps and with its weights' own rounding."""
        return arithmetic.error(self.most * (2 * self.terms + 4) + 2)


def blank_tables(mixture: Mixture, most: int, dtype: np.dtype) -> Blanks:
    numbers = np.arange(len(mixture.header.columns.numeric))
    # The front gives two units for each number: its distance below the pivot, and then above it.
    sources = numbers if mixture.header.columns.is_plain else 2 * numbers + 1
    return Blanks(most, sources, _gains(mixture).astype(dtype), _allowances(mixture).astype(dtype))


def _gains(mixture: Mixture) -> np.ndarray:
    """(k or 1, n). A blank loses its warp's share of the peak, and takes its mark's other probability."""
    columns, tables = mixture.header.columns, mixture.components.tables
    gains = np.full(
        (len(tables.logs) if tables and columns.marked else 1, len(columns.numeric)), math.log(math.pi) / 2
    )
    gains -= [math.log(warp.slopes.max()) for warp in columns.warps] or 0
    for place, column in enumerate(columns.marked, len(columns.levels)):
        assert tables
        present, blank = tables.logs[:, tables.bounds[place] : tables.bounds[place + 1]].T
        gains[:, columns.numeric.index(column)] += blank - present
    return gains


def _allowances(mixture: Mixture) -> np.ndarray:
    """(c or 1, n): what the mixture's own outlier test adds for each blank alone, by the row's best class."""
    columns, by_class = mixture.header.columns, mixture.header.class_thresholds is not None
    rows = np.zeros((len(columns.numeric), columns.width))
    rows[np.arange(len(rows)), columns.numeric] = np.nan
    scorer, classes = mixture._prepare(columns.as_encoded(rows))[0], len(mixture.classes)
    allowances = np.zeros((classes if by_class else 1, len(rows), 1))
    for best, scores in enumerate(allowances):
        log_joint = np.broadcast_to(np.eye(1, classes, best), (len(rows), classes))
        scorer._allow_for_blanks(rows, scores, log_joint if by_class else None, 1)
    return allowances[:, :, 0]


def _independences(directions: np.ndarray, most: int) -> np.ndarray:
    """(k or 1,): no `most` of these unit columns are worse than all, or than Gershgorin's discs allow."""
    cosines, width = directions.mT @ directions, directions.shape[2]
    overlaps = (
        np.sort(np.abs(cosines - np.eye(width)), axis=2)[:, :, width + 1 - most :].sum(axis=2).max(axis=1)
    )
    least = np.maximum(np.linalg.eigvalsh(np.nan_to_num(cosines))[:, 0], 1 - overlaps)
    return np.sqrt(np.maximum(least - width * FLOAT64.error(4 * width), 0))
