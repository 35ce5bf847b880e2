"""The log-density below which a row is an outlier."""

from collections.abc import Sequence

import numpy as np

from gmmnet import kernels
from gmmnet.components import Components
from gmmnet.fitting.data import Batch
from gmmnet.fitting.folds import Fold
from gmmnet.fitting.gaussians import with_priors

_ROUNDING_MARGIN = 1e-3  # on data of few distinct rows the cut falls on a row, which must stay inside it


def outlier_threshold(
    model: Components,
    batch: Batch,
    fold_models: Sequence[Components],
    folds: Sequence[Fold],
    offsets: np.ndarray,
    priors: np.ndarray | None,
    contamination: float,
    n_jobs: int | None,
) -> float:
    """The cut that `contamination` of fresh rows fall below. `offsets` (r,) convert to the user's units.

    A model scores its own training rows too kindly, so the cut comes from rows that were held out. The
    training rows give only a ceiling, which is all there is for a table too small to split.
    """

    def log_densities(components: Components, rows: np.ndarray) -> np.ndarray:
        if rows.shape[1] == 0:
            return np.zeros(len(rows))
        return kernels.Scorer(with_priors(components, priors), rows.dtype, None).log_density(rows, n_jobs)

    cut = _low_quantile(log_densities(model, batch.rows) + offsets, batch.weights, contamination)
    if folds:
        held_out = [
            log_densities(fold_model, fold.held_out.rows) + offsets[fold.held_out_indices]
            for fold_model, fold in zip(fold_models, folds, strict=True)
        ]
        weights = np.concatenate([fold.held_out.weights for fold in folds])
        cut = min(cut, _low_quantile(np.concatenate(held_out), weights, contamination))
    return cut - _ROUNDING_MARGIN


def _low_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """A fresh value falls below the i-th lowest of r with probability i / (r + 1)."""
    order = np.argsort(values)
    ranks = weights[order].cumsum()
    return float(values[order[np.searchsorted(ranks, share * ranks[-1] - weights.mean() / 2)]])
