"""Columns that are all but zero, such as the dead units of an embedding.

Modelled, such a column is only magnified rounding, and its weights are out of float32's range. But no size is
small in itself, so a column is faint only beside many others that plainly share one unit.
"""

import numpy as np

from gmmnet.fitting.table.batches import Batch

_FEWEST_COLUMNS = 32
_ONE_UNIT = 4  # the middle four fifths of the columns' scales are within this factor
_FAINT, _UNSQUARABLE = 1e-6, 1e-15  # of the median scale
_SURE = 4  # deviations


def faint_columns(sample: Batch, centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """(n,) for a canonical batch of numbers. One that tells anything about the classes is not faint."""
    varies, none = scales > 0, np.zeros(len(scales), bool)
    if varies.sum() < _FEWEST_COLUMNS:
        return none
    low, usual, high = np.quantile(scales[varies], [0.1, 0.5, 0.9], method="nearest")
    faint = varies & (scales + np.abs(centres) < _FAINT * usual)
    if high > _ONE_UNIT * low or not faint.any():
        return none
    starts = np.flatnonzero(np.diff(sample.classes, prepend=sample.classes[0] - 1))
    if len(starts) == 1:
        return faint
    rows = np.nan_to_num((sample.rows - centres) / np.where(varies, scales, 1), copy=False)
    sizes = np.diff(starts, append=len(rows))[:, None]
    between = (sizes * (np.add.reduceat(rows, starts) / sizes - rows.mean(axis=0)) ** 2).sum(axis=0)
    freedom = len(starts) - 1
    is_telling = between > freedom + _SURE * (np.sqrt(2 * freedom) + 1)  # by chance it is about χ²
    # The squares of a still smaller one are beyond float32, which is worth it only for the best of all.
    return faint & np.where(scales > _UNSQUARABLE * usual, ~is_telling, between <= between[~faint].max())
