"""Text in a training table, before anyone knows which levels the whole table holds.

Each value travels as its fingerprint, a number that is the same in every batch and on every worker. So a
table with text is still one matrix, and only the values that are in the bounded sample need be remembered.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from gmmnet.columns.cells import Coded
from gmmnet.columns.levels import spelling

Words = Mapping[
    int, Mapping[float, Any]
]  # for the position of each text column, the value of each fingerprint


def fingerprint(value: Any) -> float:
    """NaN for a blank. 52 bits, which float64 holds exactly."""
    text = spelling(value).encode(errors="replace")
    return float(int.from_bytes(hashlib.blake2b(text, digest_size=7).digest()) >> 4) if text else np.nan


def fingerprinted(column: Coded) -> tuple[np.ndarray, dict[float, Any]]:
    """(r,) the column's fingerprints, and their values."""
    prints = [fingerprint(value) for value in column.distinct]
    pairs = zip(prints, column.distinct, strict=True)
    values = {key: value.strip() if isinstance(value, str) else value for key, value in pairs if key == key}
    return np.array([*prints, np.nan])[column.codes], values
