"""The expectations, in closed form, from which a one-hidden-layer network's error follows.

For units hᵢ and output weights a, the error is 1 − 2 aᵀr + aᵀKa, with rᵢ = E μhᵢ and Kᵢⱼ = E hᵢhⱼ.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, owens_t

from gmmnet.network.activations import COS, RELU, Activation
from gmmnet.network.layer import CHUNK_VALUES
from gmmnet.theory.target import Bump

_NEARLY_ZERO = 1e-70  # stands in for a zero at which a formula has only a limit


@dataclass(frozen=True, eq=False)
class Ridges(ABC):
    """The units activation(weights @ x + biases)."""

    bump: Bump
    weights: np.ndarray  # (units, n)
    biases: np.ndarray  # (units,)
    activation: ClassVar[Activation]

    @abstractmethod
    def _means(self, variance: float) -> np.ndarray:
        """(units,): E hᵢ for x ~ N(0, variance · I)."""

    @abstractmethod
    def _products(self, rows: slice, columns: slice) -> np.ndarray:
        """A block of K."""

    @property
    def means(self) -> np.ndarray:
        return self._means(self.bump.input_variance)

    @property
    def correlations(self) -> np.ndarray:
        """r. The bump times the inputs' density is a multiple of a narrower Gaussian density."""
        return self.bump.mean * self._means(self.bump.input_variance / (1 + self.bump.ratio))

    def lower_products(self) -> Iterator[tuple[slice, np.ndarray]]:
        """K's lower triangle, some rows at a time, as (rows, their columns up to the last row's diagonal)."""
        count = len(self.biases)
        step = max(1, CHUNK_VALUES // count)
        for start in range(0, count, step):
            rows = slice(start, min(start + step, count))
            yield rows, np.tril(self._products(rows, slice(rows.stop)), start)

    def mean_squares(self, coefficients: np.ndarray) -> np.ndarray:
        """(units,): aᵀKa over the first unit, the first two, and so on."""
        added = np.empty(len(coefficients))
        for rows, block in self.lower_products():
            own = coefficients[rows]
            added[rows] = own * (2 * block @ coefficients[: rows.stop] - own * block.diagonal(rows.start))
        return np.cumsum(added)

    @property
    def _squared_lengths(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.weights, self.weights)


class Cosines(Ridges):
    activation = COS

    def _means(self, variance: float) -> np.ndarray:
        return np.cos(self.biases) * np.exp(-variance * self._squared_lengths / 2)

    def _products(self, rows: slice, columns: slice) -> np.ndarray:
        variance = self.bump.input_variance
        halves = variance * self._squared_lengths / 2
        apart = halves[rows, None] + halves[columns]
        shared = variance * self.weights[rows] @ self.weights[columns].T
        cosines, sines = (
            np.outer(part[rows], part[columns]) for part in (np.cos(self.biases), np.sin(self.biases))
        )
        return ((cosines + sines) * np.exp(shared - apart) + (cosines - sines) * np.exp(-shared - apart)) / 2


class Rectifiers(Ridges):
    activation = RELU

    def _means(self, variance: float) -> np.ndarray:
        deviations = self._lengths * math.sqrt(variance)
        shifts = self.biases / deviations
        return deviations * (shifts * ndtr(shifts) + _density(shifts))

    def _products(self, rows: slice, columns: slice) -> np.ndarray:
        deviations = self._lengths * math.sqrt(self.bump.input_variance)
        shifts = np.where(self.biases == 0, _NEARLY_ZERO, self.biases / deviations)
        directions = self.weights / self._lengths[:, None]
        correlation = np.clip(directions[rows] @ directions[columns].T, -1, 1)
        standard = _rectified_product(shifts[rows, None], shifts[columns], correlation)
        return deviations[rows, None] * deviations[columns] * standard

    @property
    def _lengths(self) -> np.ndarray:
        return np.maximum(np.sqrt(self._squared_lengths), _NEARLY_ZERO)


RIDGES: dict[str, type[Ridges]] = {COS.name: Cosines, RELU.name: Rectifiers}


def _rectified_product(p: np.ndarray, q: np.ndarray, c: np.ndarray) -> np.ndarray:
    """E (U + p)₊ (V + q)₊ for standard normal U and V with correlation c."""
    spread = np.maximum(np.sqrt((1 - c) * (1 + c)), _NEARLY_ZERO)
    # (q − cp) / spread and its twin, arranged so that nothing cancels for nearly parallel units.
    side = np.sign(c)
    q_given_p = (q - side * p + (side - c) * p) / spread
    p_given_q = (p - side * q + (side - c) * q) / spread
    owen = owens_t(p, q_given_p / p) + owens_t(q, p_given_q / q)
    both_on = (ndtr(p) + ndtr(q) - (p * q < 0)) / 2 - owen
    edges = q * _density(p) * ndtr(q_given_p) + p * _density(q) * ndtr(p_given_q)
    return (p * q + c) * both_on + edges + spread * _density(p) * _density(q_given_p)


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
