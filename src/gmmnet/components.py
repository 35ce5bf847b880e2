"""Weighted Gaussians in the form that scoring and the compiler both read."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmmnet.base.logspace import segment_log_sum_exp
from gmmnet.columns.level_tables import LevelTables
from gmmnet.covariance import Family


@dataclass(frozen=True, eq=False)
class Components:
    """k Gaussians in n columns, sorted into c classes. All arrays of reals are float64.

    Component j scores `log_peaks[j] - |whiteners[j] @ (x - means[j])|² / 2` on a row's first n cells, plus
    its tables' entries for the codes that follow them. A class's log-score is the log-sum-exp of its
    components' scores.
    """

    family: Family
    log_peaks: np.ndarray  # (k,) log of weight times density at the mean: the paper's log β
    means: np.ndarray  # (k, n)
    whiteners: Any  # a stack: inverse Cholesky factors, except in the low-rank family
    class_bounds: np.ndarray  # (c + 1,) class i owns components class_bounds[i]:class_bounds[i + 1]
    tables: LevelTables | None = None

    @staticmethod
    def weighted(
        family: Family,
        weights: np.ndarray,
        means: np.ndarray,
        whiteners: np.ndarray,
        class_bounds: np.ndarray,
        tables: LevelTables | None = None,
    ) -> "Components":
        return Components(
            family, np.log(weights) + _log_peaks(family, whiteners), means, whiteners, class_bounds, tables
        )

    @property
    def row_width(self) -> int:
        return self.means.shape[1] + (len(self.tables.bounds) - 1 if self.tables else 0)

    @property
    def class_count(self) -> int:
        return len(self.class_bounds) - 1

    @property
    def owners(self) -> np.ndarray:
        """(k,) each component's class."""
        return np.repeat(np.arange(self.class_count), np.diff(self.class_bounds))

    @property
    def log_weights(self) -> np.ndarray:
        """(k,) each component's joint weight."""
        return self.log_peaks - _log_peaks(self.family, self.whiteners)

    @property
    def class_log_weights(self) -> np.ndarray:
        """(c,) the log of each class's total weight."""
        return segment_log_sum_exp(self.log_weights[None], self.class_bounds)[0]

    @property
    def covariances(self) -> np.ndarray:
        return self.family.covariances(self.whiteners)

    @property
    def common_columns(self) -> np.ndarray:
        """The independent columns that every component treats alike, as it does a constant one."""
        scales = self.family.diagonals(self.whiteners)
        alike = np.flatnonzero((self.means == self.means[0]).all(axis=0) & (scales == scales[0]).all(axis=0))
        return alike[self.family.isolated(self.whiteners, alike)]

    def with_logits(self, logits: np.ndarray) -> "Components":
        """With these (k, L) terms in its scores in place of its tables'. The peaks take up what they add."""
        assert self.tables
        tables, log_factors = LevelTables.of_logits(logits, self.tables.bounds)
        return replace(self, log_peaks=self.log_peaks + log_factors, tables=tables)

    def sharpened(self, factor: float) -> "Components":
        """Every complete row's component scores, multiplied by a factor."""
        model = replace(self, log_peaks=factor * self.log_peaks, whiteners=math.sqrt(factor) * self.whiteners)
        return model.with_logits(factor * self.tables.logs) if self.tables else model

    def shifted(self, shifts: np.ndarray) -> "Components":
        """With these (c,) terms added to the classes' log-scores."""
        return replace(self, log_peaks=self.log_peaks + shifts[self.owners])

    def with_priors(self, priors: np.ndarray | None) -> "Components":
        """Scale the weights so that each class has its prior or, if there are none, so that they sum to 1."""
        totals = self.class_log_weights
        wanted = totals - np.logaddexp.reduce(totals) if priors is None else np.log(priors)
        return replace(self, log_peaks=self.log_peaks + (wanted - totals)[self.owners])


def _log_peaks(family: Family, whiteners: np.ndarray) -> np.ndarray:
    """Of components that have a weight of 1."""
    return family.log_determinants(whiteners) - family.diagonals(whiteners).shape[1] / 2 * math.log(
        2 * math.pi
    )
