"""Sums and shares of numbers that are held as logarithms. Minus infinity stands for zero."""

from typing import Any

import numpy as np


def segment_log_sum_exp(logs: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """(rows, segments): the log of the sum over each run of columns `bounds[i]:bounds[i + 1]`."""
    tops = np.maximum(np.maximum.reduceat(logs, bounds[:-1], axis=1), np.finfo(logs.dtype).min)
    shares = np.exp(logs - np.repeat(tops, np.diff(bounds), axis=1))
    with np.errstate(divide="ignore"):
        return tops + np.log(np.add.reduceat(shares, bounds[:-1], axis=1))


def log_sum_exp(logs: Any, xp: Any = np) -> Any:
    """(rows,): the log of each row's sum. `xp` is NumPy, or PyTorch for a tensor."""
    tops = xp.nan_to_num(xp.amax(logs, axis=1))
    with np.errstate(divide="ignore"):
        return tops + xp.log(xp.exp(logs - tops[:, None]).sum(axis=1))


def softmax(logs: Any, xp: Any = np) -> Any:
    """Each entry's share of its row. A row of zeros gets equal shares."""
    shares = xp.exp(_gaps(logs, xp))
    return shares / shares.sum(axis=1, keepdims=True)


def log_softmax(logs: Any, xp: Any = np) -> Any:
    """The logarithms of those shares, which stay finite where a share would round to 0."""
    gaps = _gaps(logs, xp)
    return gaps - xp.log(xp.exp(gaps).sum(axis=1, keepdims=True))


def _gaps(logs: Any, xp: Any) -> Any:
    finite = xp.clip(logs, xp.finfo(logs.dtype).min, None)
    with np.errstate(over="ignore"):
        return finite - xp.amax(finite, axis=1, keepdims=True)
