"""Orders for the rows and the columns that follow from what they hold, so that theirs cannot matter."""

import numpy as np

from gmmnet.fitting.table.batches import UNLABELLED, Batch

_DIGITS = 7  # rounding must not part two columns that are alike


def canonical(batch: Batch) -> Batch:
    """The distinct rows in float64, sorted by class and then by value, each with the weight of its copies.

    Everything random then depends on neither the rows' order, nor their units, nor whether a row came
    three times or once with a weight of 3.
    """
    groups = None if batch.groups is None else np.unique(batch.groups, return_inverse=True)[1]
    keys = _sort_keys([batch.classes, batch.rows, *([] if groups is None else [groups])])
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    del keys  # as large as the table
    first, weights = order[starts], np.add.reduceat(batch.weights[order], starts, dtype=np.float64)
    rows, classes = batch.rows[first].astype(np.float64, copy=False), batch.classes[first].astype(np.int64)
    return Batch(rows, classes, weights, None if groups is None else groups[first])


def _sort_keys(columns: list[np.ndarray]) -> np.ndarray:
    """(r,) strings of bytes that sort as the rows of numbers do, far quicker than column by column."""
    cells = np.concatenate([part.reshape(len(part), -1) for part in columns], axis=1, dtype=np.float64)
    cells = np.ascontiguousarray(cells)
    cells += 0.0  # one form of zero,
    cells[np.isnan(cells)] = np.inf  # and one of NaN
    bits, negative = cells.view(np.uint64), cells < 0
    np.invert(bits, out=bits, where=negative)
    np.bitwise_or(bits, np.uint64(1 << 63), out=bits, where=~negative)
    if np.little_endian:
        bits.byteswap(inplace=True)
    return bits.view(f"V{8 * bits.shape[1]}").ravel()


def canonical_order(batch: Batch, names: list[str]) -> np.ndarray:
    """For columns of about unit spread. Those that tell most about the class go first; names break ties."""
    rows, shares = np.nan_to_num(batch.rows), batch.weights / batch.weights.sum()
    rows = rows - shares @ rows
    starts = np.flatnonzero(np.diff(batch.classes, prepend=UNLABELLED - 1))
    sums = np.add.reduceat(rows * shares[:, None], starts)
    between = (sums**2 / np.add.reduceat(shares, starts)[:, None]).sum(axis=0)
    keys = (shares @ (rows * rows * rows), (shares * rows.sum(axis=1)) @ rows, -between)
    return np.lexsort((names, *(np.round(key, _DIGITS) for key in keys)))
