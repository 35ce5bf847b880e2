"""Checks on the arguments that the bounds and the builders share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_array, finite_number

Function = Callable[[np.ndarray], Any]  # (rows, d) to (rows,)


def positive(value: float, name: str) -> float:
    if finite_number(value, name) <= 0:
        raise RefusalError(f"{name} must be above 0, not {value!r}.")
    return float(value)


def whole(value: int, name: str, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise RefusalError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def values_of(function: Function, rows: np.ndarray) -> np.ndarray:
    """(rows,): a caller's function at each row."""
    if not callable(function):
        raise RefusalError(f"This needs a function of rows, such as a network's scores, not {function!r}.")
    values = finite_array(function(rows.copy()), "The function's values", np.float64)
    if values.shape not in ((len(rows),), (len(rows), 1)):
        raise RefusalError(
            f"The function must take all the rows at once and give one number for each, but for shape "
            f"{rows.shape} it gave {values.shape}. Write x[:, 0] for the first coordinate."
        )
    return values.reshape(len(rows))
