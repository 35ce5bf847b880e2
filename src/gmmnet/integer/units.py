"""Scores as whole numbers: a base-2 logarithm, times 1,024."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import read_only

FRACTION_BITS = 10
PER_NAT = 2**FRACTION_BITS / math.log(2)
NOTHING = -(2**29)  # the score of zero. Its negative stands for no upper bound.
LARGEST_SCORE = 2**28  # in magnitude, which leaves a gap to NOTHING that no sum can cross

GAP_BITS = 7
# log2(1 + 2^−gap), at every eighth of a bit up to 12 bits, where it rounds to 0.
GAINS = np.rint(PER_NAT * np.log1p(2.0 ** (-np.arange(97) / 8))).astype(np.uint16)
LONGEST_GAP = (len(GAINS) - 1) << GAP_BITS
DOWN, NEAREST, UP = -2, 0, 1  # nudges that cover the table's rounding and its interpolation


def log_add(a: np.ndarray, b: np.ndarray, nudge: int) -> np.ndarray:
    """The score of the sum of two scores."""
    gap = np.minimum(np.abs(a - b), LONGEST_GAP)
    table, place = np.append(GAINS, 0).astype(np.int64), gap >> GAP_BITS
    fall = (table[place] - table[place + 1]) * (gap - (place << GAP_BITS)) >> GAP_BITS
    return np.maximum(a, b) + np.maximum(table[place] - fall + nudge, 0)


def in_nats(scores: np.ndarray) -> np.ndarray:
    return np.where(np.abs(scores) == -NOTHING, np.copysign(np.inf, scores), scores / PER_NAT)


def bonuses(label_shifts: np.ndarray) -> np.ndarray:
    """(classes,): each class's cost over the least, as a score that is rounded down."""
    return np.floor(PER_NAT * (label_shifts - label_shifts.min())).astype(np.int64)


def weighed(nats: np.ndarray, label_shifts: np.ndarray) -> np.ndarray:
    """(rows, classes): the whole scores that `in_nats` was given, plus their bonuses."""
    return np.rint(PER_NAT * nats) + bonuses(label_shifts)


def narrowest(values: ArrayLike, *dtypes: type[np.integer]) -> np.ndarray:
    """Whole numbers, in the first of these types that holds them all."""
    array = np.asarray(values)
    for dtype in dtypes:
        if ((array >= np.iinfo(dtype).min) & (array <= np.iinfo(dtype).max)).all():
            return array.astype(dtype)
    raise RefusalError(f"An integer network's constants do not fit {np.dtype(dtypes[-1])}. Use float32.")


def freeze(value: object, name: str, shape: tuple[int, ...], *dtypes: type) -> None:
    """Check a dataclass's array, and keep a read-only copy of it."""
    array = np.array(getattr(value, name), order="C")
    if array.shape != shape or array.dtype not in dtypes or not np.isfinite(array).all():
        raise RefusalError(f"An integer network's {name} cannot be {array.dtype} of shape {array.shape}.")
    object.__setattr__(value, name, read_only(array))
