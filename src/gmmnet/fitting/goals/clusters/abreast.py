"""EM for many mixtures of one model at once.

On a small table a step of EM is nearly all overhead, and a search takes thousands. So the mixtures are laid
end to end, as the classes of one stack of Gaussians, and every step serves them all.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gmmnet.components import Components
from gmmnet.covariance import Family
from gmmnet.fitting.likelihood.statistics import Gaussians, Statistics
from gmmnet.fitting.table.batches import Batch

_MOST_ROWS, _MOST_TERMS = 10_000, 2**21  # past these, the engine's own E-step is as quick
_NEGLIGIBLE = -60.0  # the log of a share; exponentials that underflow are slow


class Expansion:
    """Rows as the terms in which a Gaussian's score is linear: 1, cells, products, levels and blanks.

    That expands squares, so it serves only a search. There rows are in standard units and variances have a
    floor, which leaves the scores digits enough.
    """

    def __init__(self, batch: Batch, family: Family, width: int, level_bounds: np.ndarray) -> None:
        cells, codes = np.split(batch.rows.T, [width])
        blanks, cells = np.isnan(cells), np.nan_to_num(cells)
        products = cells**2 if family.is_diagonal else (cells[:, None] * cells).reshape(width**2, -1)
        flags = np.zeros((level_bounds[-1], len(batch.rows)))
        np.put_along_axis(flags, codes.astype(int) + level_bounds[:-1, None], 1, axis=0)
        self.has_blanks = bool(blanks.any())
        parts = [np.ones((1, len(batch.rows))), cells, products, flags, blanks[: width * self.has_blanks]]
        self._terms, self._parts = np.vstack(parts), list(pairwise(np.cumsum([0, *map(len, parts)])))
        self._family, self._weights, self._level_bounds = family.unshared, batch.weights, level_bounds

    @staticmethod
    def of(batch: Batch, family: Family, width: int, level_bounds: np.ndarray) -> "Expansion | None":
        """None for a large table, or where a blank cell would change how the others are weighed."""
        rows, terms = len(batch.rows), (3 if family.is_diagonal else width) * width + level_bounds[-1]
        is_linear = family.is_diagonal or not np.isnan(batch.rows).any()
        is_small = rows <= _MOST_ROWS and rows * terms <= _MOST_TERMS
        return Expansion(batch, family, width, level_bounds) if width and is_small and is_linear else None

    def e_step(self, model: Components) -> tuple[Statistics, np.ndarray]:
        """The statistics of each class as a mixture of its own, and its mean log-likelihood."""
        bounds, owners, weights = model.class_bounds, model.owners, self._weights
        precisions = self._family.gram(model.whiteners)
        slopes = self._family.apply(precisions, model.means)
        depths = slopes * model.means / 2
        factors = [model.log_peaks - depths.sum(axis=1), slopes, precisions.reshape(len(slopes), -1) / -2]
        factors += [model.tables.logs] if model.tables else []
        factors += [depths + np.log(2 * np.pi / precisions) / 2] if self.has_blanks else []
        scores = np.column_stack(factors) @ self._terms
        places = np.minimum(bounds[:-1] + np.arange(np.diff(bounds).max())[:, None], bounds[1:] - 1)
        tops = scores[places].max(axis=0)
        scores -= tops[owners]
        shares = np.exp(np.maximum(scores, _NEGLIGIBLE, out=scores), out=scores)
        totals = (owners == np.arange(len(tops))[:, None]).astype(float) @ shares
        shares *= (weights / totals)[owners]
        return self._summed(shares, bounds, model), (tops + np.log(totals)) @ weights / weights.sum()

    def of_members(self, memberships: Sequence[np.ndarray], counts: Sequence[int]) -> Statistics:
        """Of mixtures in each of which every row is wholly in one cluster. For rows without blanks."""
        is_member = np.vstack(
            [own == np.arange(count)[:, None] for own, count in zip(memberships, counts, strict=True)]
        )
        return self._summed((is_member + np.exp(_NEGLIGIBLE)) * self._weights, np.cumsum([0, *counts]))

    def _summed(self, shares: np.ndarray, bounds: np.ndarray, model: Components | None = None) -> Statistics:
        sums = shares @ self._terms.T
        mass, first, second, levels, unseen = (sums[:, start:end] for start, end in self._parts)
        if model and self.has_blanks:
            first, second = (
                first + unseen * model.means,
                second + unseen * (model.means**2 + model.covariances),
            )
        means = first / mass
        scatter = second.reshape(self._family.shape(*means.shape)) - self._family.outer(mass[:, 0], means)
        tables = (levels, self._level_bounds) if levels.size else ()
        return Statistics(self._family, mass[:, 0], means, scatter, bounds, *tables)


def joined(mixtures: list[Gaussians]) -> Gaussians:
    """As the classes of one stack, in which each cluster has a matrix to itself."""
    first, counts = mixtures[0], [len(each.weights) for each in mixtures]
    covariances = np.concatenate([each.covariances for each in mixtures])
    logs = [each.tables.logs for each in mixtures if each.tables]
    return Gaussians(
        first.family.unshared,
        np.concatenate([each.weights for each in mixtures]),
        np.concatenate([each.means for each in mixtures]),
        covariances.repeat(counts, axis=0) if first.family.is_shared else covariances,
        np.cumsum([0, *counts]),
        first.tables and replace(first.tables, logs=np.concatenate(logs)),
    )


def parted(stack: Gaussians, family: Family) -> list[Gaussians]:
    """The reverse of `joined`."""
    return [
        Gaussians(
            family,
            stack.weights[first:last],
            stack.means[first:last],
            stack.covariances[first : first + 1 if family.is_shared else last],
            np.array([0, last - first]),
            stack.tables and replace(stack.tables, logs=stack.tables.logs[first:last]),
        )
        for first, last in pairwise(stack.class_bounds.tolist())
    ]
