"""Columns that are all but zero, such as the dead units of an embedding.

Modelled, such a column is only magnified rounding, and its weights are out of float32's range. But no size is
small in itself, so a column is faint only beside many others that plainly share one unit.
"""

import numpy as np

from gmmnet.fitting.table.batches import Batch

_FEWEST_COLUMNS = 32
_ONE_UNIT = 4  # the middle four fifths of the columns' scales are within this factor
_FAINT = 1e-6  # of the median scale


def faint_columns(sample: Batch, centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """(n,) for a canonical batch of numbers. One that tells the classes apart best of all is never faint."""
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
    return faint & (between <= between[~faint].max())
