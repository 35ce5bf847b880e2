"""Finds the text in a frame or an array of objects, and makes one matrix of it and the numbers."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import narwhals
import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns, cells
from gmmnet.columns.words import Words, fingerprinted, is_mistyped_numbers
from gmmnet.estimators.inputs import as_matrix

_TEXT_TYPES = (narwhals.String, narwhals.Categorical, narwhals.Enum, narwhals.Date, narwhals.Datetime)


def training_rows(
    X: Any, columns: Columns | None, known: Collection[int] = (), listed: Any = ()
) -> tuple[Any, Words]:
    """X as a matrix in which text is fingerprints, and their words.

    The columns at `known` positions were text in earlier rows. Those that are `listed` are not questioned.
    """
    names = columns.names if columns else None
    frame = cells.as_frame(X, names)
    if frame is not None:
        has_text = any(
            not (dtype.is_numeric() or dtype == narwhals.Boolean) for dtype in frame.schema.dtypes()
        )
    else:
        is_sequence = isinstance(X, np.ndarray | list | tuple)
        has_text = is_sequence and _holds_text(np.asarray(X, None if isinstance(X, np.ndarray) else object))
    if not (has_text or known):
        return as_matrix(X if frame is None else frame.to_native()), {}
    parts, words = [], {}
    for index, column in enumerate(cells.split(X, names)):
        name = getattr(column, "name", index)
        if index not in known and (numbers := _as_numbers(column, name)) is not None:
            parts.append(numbers)
            continue
        coded = cells.coded(column, name)
        is_declared = getattr(column, "dtype", None) in _TEXT_TYPES[1:] or index in known
        if not (is_declared or index in listed or name in listed) and is_mistyped_numbers(coded):
            raise RefusalError(
                f"Column {name!r} of X holds numbers as text, or numbers with some words among them. "
                "Make it numeric, or list it as categorical."
            )
        fingerprints, words[index] = fingerprinted(coded)
        parts.append(fingerprints)
    return np.column_stack(parts), words


def _holds_text(array: np.ndarray) -> bool:
    is_object = array.dtype == object
    return array.ndim == 2 and (array.dtype.kind in "UT" or (is_object and str in set(map(type, array.flat))))


def _as_numbers(column: Any, name: Any) -> np.ndarray | None:
    """None for text. A column of another kind, such as lists, is refused."""
    if isinstance(column, np.ndarray) or column.dtype in (*_TEXT_TYPES, narwhals.Object, narwhals.Unknown):
        with suppress(RefusalError):
            return cells.numbers(column, name)
        return None
    return cells.numbers(column, name)
