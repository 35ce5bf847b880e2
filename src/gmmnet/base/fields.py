"""Checks shared by the fields of the immutable values. Each returns a copy that nobody else can change."""

import json
import reprlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gmmnet.base.errors import RefusalError

ROUNDING_ALLOWANCE = 1e-5  # parameters that were once float32 are this far from summing to 1, or symmetric


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def finite_array(values: ArrayLike, name: str, dtype: DTypeLike | None = None) -> np.ndarray:
    """A read-only, C-ordered copy of finite real numbers."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        with np.errstate(over="ignore"):
            array = np.array(array, dtype, order="C")
        finite = np.isfinite(array).all()
    except (OverflowError, TypeError, ValueError) as error:
        raise RefusalError(f"{name} must be an array of real numbers: {error}.") from error
    if not finite:
        raise RefusalError(f"{name} must be finite, but holds NaN or infinity as {array.dtype}.")
    return read_only(array)


def finite_number(value: Any, name: str) -> float:
    if not _is_finite_number(value):
        raise RefusalError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def in_order(values: Iterable[Any], name: str) -> list[Any]:
    """Text, a set and a dict can be iterated too, but not to give the items meant in the order meant."""
    if isinstance(values, str | bytes | set | frozenset | Mapping) or not np.iterable(values):
        raise RefusalError(f"{name} must be a list, not {reprlib.repr(values)}.")
    return list(values)


def by_label(values: Any) -> Any:
    """A pandas series as a dict. Its index names the classes, and `value_counts` does not sort by it."""
    return values.to_dict() if hasattr(values, "to_dict") and hasattr(values, "index") else values


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):  # which NumPy takes by itself only from 2.2
        random_state = random_state._bit_generator
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise RefusalError(
            f"random_state must be a whole number from 0 up, a NumPy generator or None, not {random_state!r}."
        ) from error


def label_array(labels: Iterable[Any]) -> np.ndarray:
    """Labels as a read-only vector: all text, or all finite numbers or booleans."""
    if not np.iterable(labels):
        raise RefusalError(f"Labels must be a list, not {labels!r}.")
    items = [label.item() if isinstance(label, np.generic) else label for label in labels]
    is_text = all(isinstance(label, str) for label in items)
    is_number = all(_is_finite_number(label) for label in items)
    array = np.array(items) if is_text or is_number else None
    if array is None or array.dtype == object or array.tolist() != items:
        raise RefusalError("Labels must be all text, or all finite numbers that fit in 64 bits.")
    return read_only(array)


def metadata_text(metadata: Mapping[str, Any] | None) -> str:
    """Metadata is held as JSON text, which proves that it can be saved and keeps it unchangeable."""
    try:
        return json.dumps(dict(metadata or {}), allow_nan=False, default=_plain_number_or_list)
    except (TypeError, ValueError) as error:
        raise RefusalError(f"metadata must be a dictionary that JSON can hold: {error}.") from error


def _is_finite_number(value: object) -> bool:
    # A comparison, because math.isfinite raises on an integer that no float can hold.
    number = value.item() if isinstance(value, np.generic) else value
    return isinstance(number, int | float) and abs(number) <= sys.float_info.max


def _plain_number_or_list(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
