"""How finely the numeric columns are recorded, and how widely their ordinary cells spread."""

import numpy as np

from gmmnet.fitting.table.batches import Batch

_TO_DEVIATION = 1.4826  # from a Gaussian's median distance from its median
_MOST_ROWS = 2000  # which fix a spread closely enough


def rounding_variances(rows: np.ndarray) -> np.ndarray:
    """(n,) what rounding to each column's step hides. The step is the median gap between its values."""
    gaps = np.diff(np.sort(rows.T, axis=1), axis=1)
    return np.array([_median_of_positive(column, 0.0) for column in gaps]) ** 2 / 12


def spreads(batch: Batch, width: int) -> np.ndarray:
    """(n,) deviations within the classes of a canonical batch, which neither ties nor wild cells upset."""
    kept = slice(None, None, -(-len(batch.rows) // _MOST_ROWS))
    rows, classes = batch.rows[kept, :width], batch.classes[kept]
    distances = [np.abs(own - _medians(own)) for own in np.split(rows, np.flatnonzero(np.diff(classes)) + 1)]
    return _TO_DEVIATION * np.array(
        [_median_of_positive(column, 1.0) for column in np.concatenate(distances).T]
    )


def _medians(rows: np.ndarray) -> np.ndarray:
    """(n,) of the cells that are there. NaN sorts last."""
    filled = np.count_nonzero(rows == rows, axis=0)
    middles = np.take_along_axis(np.sort(rows, axis=0), np.stack([(filled - 1) // 2, filled // 2]), axis=0)
    return middles.mean(axis=0)


def _median_of_positive(values: np.ndarray, otherwise: float) -> float:
    positive = np.sort(values[values > 0])
    return float(positive[(len(positive) - 1) // 2]) if len(positive) else otherwise
