"""Rows with missing cells: marginalised in scoring, and replaced by their conditional moments in EM.

Rows are grouped by which cells they lack. A pattern that many share gets a marginal mixture of its own,
which the ordinary kernels run. All other rows go to the kernels that give each lane its own pattern.
"""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from gmmnet.base.logspace import segment_log_sum_exp
from gmmnet.components import Components
from gmmnet.scoring.backend import LOG_JOINT, Moments, WeightedRows
from gmmnet.scoring.simd.e_step_kernel import sum_complete_rows
from gmmnet.scoring.simd.scattered import Conditioner
from gmmnet.scoring.simd.score_kernel import CompleteScorer

_MOST_KEPT, _KEPT_VALUES = 16, 2**21  # marginals that wait for the next batch, and their size in all


class IncompleteRows:
    """A mixture, for rows that each have a missing cell and no infinite one. It works in float64."""

    def __init__(self, components: Components) -> None:
        self._components = components
        count, width = components.means.shape
        kept = min(_MOST_KEPT, _KEPT_VALUES // (1 + count * width**2))
        self._marginal = lru_cache(kept)(lambda pattern: _Marginal(components, np.frombuffer(pattern, bool)))

    @cached_property
    def _conditioner(self) -> Conditioner:
        return Conditioner(self._components)

    @cached_property
    def _tallying(self) -> np.ndarray:
        """Takes a row's n flags to words of 16 bits, and then to their count."""
        places = np.arange(self._components.means.shape[1])
        words = np.where(places // 16 == np.unique(places // 16)[:, None], 2 ** (places % 16), 0)
        return np.vstack([words, np.ones(len(places))]).astype(np.float32)

    def is_built(self) -> bool:
        return self._conditioner.is_built()

    def log_joint(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        joint = np.empty((self._components.class_count, len(rows))).T  # which NumPy reduces far faster
        groups, others = self._group(rows)
        for group in groups:
            marginal = self._marginal(np.isnan(rows[group[0]]).tobytes())
            joint[group] = marginal.log_joint(rows[group], n_jobs)
        if len(others):
            joint[others] = self._conditioner.log_joint(rows[others], n_jobs)
        return joint

    def moments(self, table: WeightedRows, n_jobs: int | None) -> Moments:
        groups, others = self._group(table.rows)
        total = self._conditioner.moments(table.take(others), n_jobs)
        for group in groups:
            total += _Marginal(self._components, np.isnan(table.rows[group[0]])).moments(
                table.take(group), n_jobs
            )
        return total

    def _group(self, rows: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """The rows of each pattern that is worth a marginal, and the others, fewest missing cells first."""
        tallies = self._tallying @ np.isnan(rows[:, : self._tallying.shape[1]]).T.astype(np.float32)
        keys, counts = tallies.astype(np.uint16), tallies[-1].astype(np.int64)
        order = np.lexsort(keys)  # in linear time, for such short keys
        starts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
        sizes = np.diff(starts, append=len(rows))
        is_common = self._is_worth_a_marginal(sizes, counts[order[starts]])
        groups = [
            order[start : start + size]
            for start, size in zip(starts[is_common], sizes[is_common], strict=True)
        ]
        return groups, order[~np.repeat(is_common, sizes)]

    def _is_worth_a_marginal(self, rows: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Compares rough costs, in nanoseconds. Blank rows always qualify, and so get the exact priors."""
        (count, width), matrices = (self._components.means.shape, len(self._components.whiteners))
        if self._components.family.is_diagonal:
            return missing == width
        lane_by_lane = rows * count * (20 + width**2 / 50 + missing**2 + missing**3 / 100)
        return (missing == width) | (
            lane_by_lane > 300_000 + matrices * (5_000 + 20 * width**2 + width**3 / 10)
        )


class _Marginal:
    """The mixture of the observed columns O, and the regression on them of the missing columns M.

    With its columns in the order M, O, a whitener is a rotation of [[A, B], [0, C]]. Then C whitens the
    marginal, and the missing offsets are Gaussian with mean −A⁻¹ B d and covariance (AᵀA)⁻¹.
    """

    def __init__(self, components: Components, is_missing: np.ndarray) -> None:
        self._missing, self._kept = np.flatnonzero(is_missing), np.flatnonzero(~is_missing)  # codes are kept
        self._observed = self._kept[self._kept < components.means.shape[1]]
        count, whiteners = len(self._missing), components.whiteners
        if components.family.is_diagonal:
            self._own = lost_scales = whiteners[:, self._missing]
            marginal = whiteners[:, self._observed]
        else:
            # Reversing O on the way in and on the way out leaves C lower triangular.
            order = np.append(self._missing, self._observed[::-1])
            upper = np.asarray(np.linalg.qr(whiteners[:, :, order], mode="r"))
            self._own, self._cross = upper[:, :count, :count], upper[:, :count, : count - 1 : -1]
            lost_scales = np.abs(self._own.diagonal(axis1=1, axis2=2))
            marginal = upper[:, : count - 1 : -1, : count - 1 : -1]
            marginal = marginal * np.sign(marginal.diagonal(axis1=1, axis2=2))[:, :, None]
        log_peaks = components.log_peaks - np.log(lost_scales / math.sqrt(2 * math.pi)).sum(axis=1)
        means = components.means[:, self._observed]
        self._components = replace(components, log_peaks=log_peaks, means=means, whiteners=marginal)

    def log_joint(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        components = self._components
        if not len(self._kept):
            return segment_log_sum_exp(components.log_peaks[None], components.class_bounds)
        joint = np.empty((len(rows), components.class_count))
        self._scorer.fill(joint, self._observed_cells(rows), LOG_JOINT, n_jobs)
        return joint

    def moments(self, table: WeightedRows, n_jobs: int | None) -> Moments:
        table = table._replace(rows=self._observed_cells(table.rows))
        seen, _ = sum_complete_rows(self._components, table, table.rows.dtype, n_jobs)
        missing, observed = self._missing, self._observed
        mass = seen.mass.sum(keepdims=True) if self._components.family.is_shared else seen.mass
        first = np.zeros((len(seen.mass), len(missing) + len(observed)))
        if self._components.family.is_diagonal:
            second = np.zeros(first.shape)
            first[:, observed], second[:, observed] = seen.first, seen.second
            second[:, missing] = mass[:, None] / self._own**2
            return replace(seen, first=first, second=second)
        root = np.linalg.inv(self._own)  # of the conditional covariance
        # The matrices that take the observed offsets to all n of them.
        completion = np.zeros((len(root), first.shape[1], len(observed)))
        completion[:, observed], completion[:, missing] = (np.eye(len(observed)), -root @ self._cross)
        second = completion @ seen.second @ completion.swapaxes(1, 2)
        second[:, missing[:, None], missing] += mass[:, None, None] * root @ root.swapaxes(1, 2)
        return replace(seen, first=(completion @ seen.first[:, :, None])[:, :, 0], second=second)

    @cached_property
    def _scorer(self) -> CompleteScorer:
        return CompleteScorer(self._components, np.dtype(np.float64))

    def _observed_cells(self, rows: np.ndarray) -> np.ndarray:
        return rows.take(self._kept, axis=1).astype(np.float64, copy=False)
