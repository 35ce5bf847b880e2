"""Every component's score near some rows, as a quadratic in the warped offsets of the moving cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gmmnet.components import Components
from gmmnet.deciding.margin.quadratics import Quadratics

# Of the size of a score's terms. It is an estimate, about 10⁵ roundings, and not a derived bound.
_ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class Surface:
    """For r rows, k components and n moving cells, a score is `heights + slopes·d − d'Pd/2` at the offset d.

    The methods take T tasks at once. `rows` is (T,), says whose each task is, and never decreases.
    """

    heights: np.ndarray  # (r, k) with the costs in them
    slopes: np.ndarray  # (r, k, n)
    precisions: np.ndarray  # (patterns, k, n²), with the blank cells integrated out
    patterns: np.ndarray  # (r,) each row's pattern of blanks
    owners: np.ndarray  # (k,) each component's class
    labels: np.ndarray  # (r,) each row's class
    sizes: np.ndarray  # (2, r, k) of the log-peak, and of the whitened offset's terms
    roots: np.ndarray  # (k, n) of the precisions' diagonals

    @staticmethod
    def of(
        components: Components, shifts: np.ndarray, rows: np.ndarray, labels: np.ndarray, moving: np.ndarray
    ) -> "Surface":
        """From model rows, the classes' log-costs, and the places of the moving cells in a model row."""
        (count, width), family = components.means.shape, components.family
        cells, owners = rows[:, :width].T, components.owners
        blank = np.isnan(cells)
        offsets = np.where(blank, 0, cells - components.means[:, :, None])
        offsets[:, components.common_columns] = 0  # they add one term to all scores, which may be huge
        pulls, distances, log_volumes = _pulls(components, offsets, blank)
        peaks = (components.log_peaks + shifts[owners])[:, None] - log_volumes
        peaks = peaks + math.log(2 * math.pi) / 2 * blank.sum(axis=0)
        if tables := components.tables:
            peaks = peaks + tables.padded[:, tables.positions(rows).T].sum(axis=1)

        kinds, patterns = np.unique(blank, axis=1, return_inverse=True)
        units = np.zeros((count, width, len(moving)))
        units[:, moving, np.arange(len(moving))] = 1
        precisions = np.stack(
            [
                _pulls(components, units * ~kind[:, None], np.repeat(kind[:, None], len(moving), 1))[0][
                    :, moving
                ]
                for kind in kinds.T
            ]
        )
        roots = np.broadcast_to(np.sqrt(family.diagonals(family.gram(components.whiteners))), (count, width))
        return Surface(
            heights=(peaks - distances / 2).T,
            slopes=np.ascontiguousarray(-pulls[:, moving].transpose(2, 0, 1)),
            precisions=((precisions + precisions.mT) / 2).reshape(len(precisions), count, -1),
            patterns=patterns.ravel(),
            owners=owners,
            labels=labels,
            sizes=np.stack([np.abs(peaks).T, np.einsum("kn,knr->rk", roots, np.abs(offsets))]),
            roots=roots[:, moving],
        )

    def members(self, classes: np.ndarray) -> np.ndarray:
        """(T, k): whether each component belongs to each of these classes."""
        return self.owners == classes[:, None]

    def own(self, rows: np.ndarray) -> np.ndarray:
        """(T, k): whether each component belongs to the row's label."""
        return self.members(self.labels[rows])

    def with_allowance(self, reaches: np.ndarray) -> "Surface":
        """With rounding counted against the labels, for offsets no larger than these (n, r)."""
        allowance = _ROUNDING * (1 + self.sizes[0] + (self.sizes[1] + (self.roots @ reaches).T) ** 2)
        return replace(
            self, heights=self.heights + np.where(self.members(self.labels), -allowance, allowance)
        )

    def scores(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(T, k) at (n, T) offsets. Relaxed offsets are (v, n, T), and their squares add up."""
        vectors = offsets.reshape(-1, *offsets.shape[-2:])
        squares = np.einsum("vpt,vqt->pqt", vectors, vectors).reshape(-1, len(rows))
        scores = self.heights[rows]
        for tasks, row in _runs(rows):
            scores[tasks] += vectors[0, :, tasks].T @ self.slopes[row].T
        for tasks, pattern in _runs(self.patterns[rows]):
            scores[tasks] -= squares[:, tasks].T @ self.precisions[pattern].T / 2
        return scores

    def blend(self, rows: np.ndarray, shares: np.ndarray) -> Quadratics:
        """The sum of the components' scores times (T, k) shares, as a function of the offset."""
        width = self.slopes.shape[2]
        slopes, bends = np.empty((width, len(rows))), np.empty((width * width, len(rows)))
        for tasks, row in _runs(rows):
            np.matmul(self.slopes[row].T, shares[tasks].T, out=slopes[:, tasks])
        for tasks, pattern in _runs(self.patterns[rows]):
            np.matmul(self.precisions[pattern].T, -shares[tasks].T, out=bends[:, tasks])
        return Quadratics((shares * self.heights[rows]).sum(axis=1), slopes, bends.reshape(width, width, -1))

    def gradients(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(T, k, n) at (n, T) offsets."""
        gradients, width = self.slopes[rows], len(offsets)
        for tasks, pattern in _runs(self.patterns[rows]):
            bent = offsets[:, tasks].T @ self.precisions[pattern].reshape(-1, width).T
            gradients[tasks] -= bent.reshape(gradients[tasks].shape)
        return gradients


def _runs(keys: np.ndarray) -> Iterator[tuple[slice, int]]:
    """Each run of equal keys, and its key."""
    for start, stop in pairwise([*np.flatnonzero(np.diff(keys, prepend=-1)).tolist(), len(keys)]):
        yield slice(start, stop), keys[start]


def total(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The log-sum-exp of the chosen scores, over the last axis."""
    scores = np.where(chosen, scores, -np.inf)
    tops = scores.max(axis=-1)
    shift = np.where(np.isfinite(tops), tops, 0)
    # Exponentials that underflow are many times slower, and add nothing.
    return tops + np.log(np.exp(np.clip(scores - shift[..., None], -100, 0)).sum(axis=-1))


def posteriors(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Shares that sum to 1 over the chosen scores. Those too small to matter are 0."""
    gaps = np.where(chosen, scores, -np.inf)
    gaps -= gaps.max(axis=-1, keepdims=True)
    shares = np.exp(np.maximum(gaps, -15)) * (gaps > -15)
    return shares / shares.sum(axis=-1, keepdims=True)


def _pulls(components: Components, offsets: np.ndarray, blank: np.ndarray) -> tuple[np.ndarray, ...]:
    """For (k, n, r) offsets d, 0 where (n, r) blank: P d, (k, r) d'Pd and the blanks' log-volumes."""
    family, whiteners = components.family, components.whiteners
    whitened, log_volumes = family.multiply(whiteners, offsets), np.zeros((1, 1))
    if blank.any():
        log_volumes = family.marginalise(np, whiteners, whitened, blank)[0]
    pulls = family.multiply(family.transposed(whiteners), whitened) * ~blank
    return pulls, np.einsum("knr,knr->kr", whitened, whitened), log_volumes
