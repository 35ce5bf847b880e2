"""Sums and shares of numbers that are held as logarithms. Minus infinity stands for zero."""

import numpy as np


def segment_log_sum_exp(logs: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """(rows, segments): the log of the sum over each run of columns `bounds[i]:bounds[i + 1]`."""
    tops = np.maximum(np.maximum.reduceat(logs, bounds[:-1], axis=1), np.finfo(logs.dtype).min)
    shares = np.exp(logs - np.repeat(tops, np.diff(bounds), axis=1))
    with np.errstate(divide="ignore"):
        return tops + np.log(np.add.reduceat(shares, bounds[:-1], axis=1))


def log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """(rows,): the log of each row's sum."""
    return segment_log_sum_exp(logs, np.array([0, logs.shape[1]]))[:, 0]


def softmax(logs: np.ndarray) -> np.ndarray:
    """Each entry's share of its row. A row of zeros gets equal shares."""
    finite = np.maximum(logs, np.finfo(logs.dtype).min)
    with np.errstate(over="ignore"):
        shares = np.exp(finite - finite.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)
