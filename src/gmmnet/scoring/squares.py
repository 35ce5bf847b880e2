"""Scores as sums of squares about one centre: the form that a mixture and its exact network share."""

from dataclasses import dataclass, replace

import numpy as np

from gmmnet.base.factors import Block, Diagonal, Factor, Tile, Triangular
from gmmnet.components import Components
from gmmnet.covariance import FAMILIES


@dataclass(frozen=True, eq=False)
class Squares:
    """Component j scores `log_peaks[j] - factor |whiteners[j] (x - centre) + offsets[j]|²`, plus levels."""

    components: Components  # whose means are not read
    centre: np.ndarray  # (n,)
    offsets: np.ndarray  # (k, n)
    offset_sizes: np.ndarray  # (k, n) the total magnitude of the terms that each offset was summed from
    factor: float

    @staticmethod
    def for_labels(components: Components) -> "Squares | None":
        """Without the common columns, which cannot change a label. None where the family has no such form."""
        family, means = components.family, components.means
        if not means.size or family.summed_terms(means.shape[1]) is None:
            return None
        centre, whiteners = means.mean(axis=0), components.whiteners
        if len(common := components.common_columns):
            whiteners = whiteners.copy()
            whiteners[..., common] = 0
        gaps = centre - means
        offsets, sizes = family.apply(whiteners, gaps), family.apply(np.abs(whiteners), np.abs(gaps))
        return Squares(replace(components, whiteners=whiteners), centre, offsets, sizes, 0.5)

    @staticmethod
    def of_factors(
        chains: tuple[tuple[Factor, ...], tuple[Factor, ...]],
        biases: tuple[np.ndarray, np.ndarray],
        class_bounds: np.ndarray,
        centre: np.ndarray,
    ) -> "Squares | None":
        """Of a layer of squares and the one that sums them. None for any other factors."""
        count, width = len(biases[1]), len(centre)
        match chains[1]:
            case (Block(weights),) if weights.shape == (1, 1, width) and (weights == -1).all():
                pass
            case _:
                return None
        match chains[0]:
            case (Triangular(whiteners),):
                family = FAMILIES["full"]
            case (Triangular(whiteners), Tile()) if len(whiteners) == 1:
                family = FAMILIES["tied"]
            case (Tile(), Diagonal(scales)):
                family, whiteners = FAMILIES["diag"], scales.reshape(count, width)
            case _:
                return None
        offsets = biases[0].reshape(count, width).astype(np.float64)
        log_peaks, whiteners = biases[1].astype(np.float64), whiteners.astype(np.float64, copy=False)
        components = Components(family, log_peaks, np.zeros((count, width)), whiteners, class_bounds)
        return Squares(components, centre.astype(np.float64), offsets, np.abs(offsets), 1.0)
