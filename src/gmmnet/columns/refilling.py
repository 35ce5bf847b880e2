"""Finds the blank cells of whatever a caller passes as X, and gives it back with values in them."""

from typing import Any

import numpy as np

from gmmnet.base.spaces import is_tensor, precision_of, space_of, to_host
from gmmnet.columns import cells
from gmmnet.columns.described import Columns
from gmmnet.columns.levels import UNKNOWN, Levels


def blank_cells(columns: Columns, X: Any, rows: np.ndarray) -> np.ndarray:
    """(rows, width), for X and its encoded rows. A level that the model has never seen is not blank."""
    blank = np.isnan(np.asarray(rows))
    if columns.is_encoded(X := to_host(X)):
        for index, levels in columns.levels.items():
            empty = levels.blank_code if None in levels.values else UNKNOWN
            blank[:, index] |= np.isin(rows[:, index], [UNKNOWN, empty])
        return blank
    given = cells.split(X, columns.names)
    for index, levels in columns.levels.items():
        blank[:, index] = levels.are_blank(*cells.coded(given[index], columns.name(index)))
    return blank


def refilled(columns: Columns, X: Any, filled: np.ndarray, blank: np.ndarray) -> Any:
    """A copy of X, of the same kind, whose `blank` cells come from the encoded rows `filled`."""
    if (frame := cells.as_frame(X)) is not None:
        names = cells.as_frame(frame, columns.names).columns
        changed = [
            _refilled_column(
                frame.get_column(name), columns.levels.get(index), filled[:, index], blank[:, index]
            )
            for index, name in enumerate(names)
            if blank[:, index].any()
        ]
        return (frame.with_columns(changed) if changed else frame.clone()).to_native()
    given = to_host(X)
    if columns.is_encoded(given):
        result = columns.as_encoded(filled)
    else:
        are_numbers = isinstance(given, np.ndarray) and given.dtype.kind in "fiub"
        result = np.array(given, np.float64 if are_numbers else object)
        for index in np.flatnonzero(blank.any(axis=0)).tolist():
            gaps = blank[:, index]
            result[gaps, index] = _values(columns.levels.get(index), filled[gaps, index])
        if not are_numbers:
            return result
    if is_tensor(X):
        return space_of(X).cast(np.asarray(result), precision_of(X))
    return result.astype(precision_of(X), copy=False) if isinstance(X, np.ndarray) else result


def _values(levels: Levels | None, encoded: np.ndarray) -> list[Any]:
    return [levels.values[int(code)] for code in encoded] if levels else encoded.tolist()


def _refilled_column(column: Any, levels: Levels | None, filled: np.ndarray, blank: np.ndarray) -> Any:
    """A narwhals series, of the type that it had if that can hold the new values."""
    import narwhals

    places, backend = np.flatnonzero(blank).tolist(), column.implementation
    if levels is None:
        if column.dtype.is_numeric() or column.dtype == narwhals.Boolean:
            column = column if column.dtype.is_float() else column.cast(narwhals.Float64)
            values = filled[blank].astype(np.float32 if column.dtype == narwhals.Float32 else np.float64)
            return column.scatter(places, narwhals.new_series("", values, column.dtype, backend=backend))
        return narwhals.new_series(column.name, filled, backend=backend)
    # A level is written as the column already writes it: a model fitted to a file may hold True as "TRUE".
    everything = column.to_list()
    codes, firsts = np.unique(np.where(blank, UNKNOWN, filled), return_index=True)
    spelt = {code: everything[first] for code, first in zip(codes, firsts, strict=True)}
    for place, value in zip(places, _values(levels, filled[blank]), strict=True):
        everything[place] = spelt.get(filled[place], value)
    return _of_same_type(column, everything)


def _of_same_type(column: Any, values: list[Any]) -> Any:
    """A series of these values in the column's own type, widened where that cannot hold them."""
    import narwhals

    native, backend = column.to_native(), column.implementation
    kinds = {isinstance(value, str) for value in values}
    if backend.is_pandas_like():
        made, dtype = type(native)(values, native.index, name=native.name, dtype=object), native.dtype
        if dtype == "category":
            known = native.cat.categories.tolist()
            dtype = type(dtype)([*dict.fromkeys([*known, *values])], dtype.ordered)
        elif kinds != {column.dtype == narwhals.String} or column.is_null().all():
            return narwhals.from_native(made if dtype == "object" else made.infer_objects(), series_only=True)
        return narwhals.from_native(made.astype(dtype), series_only=True)
    made = narwhals.new_series(column.name, [*map(str, values)] if True in kinds else values, backend=backend)
    if isinstance(column.dtype, narwhals.Enum):
        return made.cast(narwhals.Enum([*dict.fromkeys([*column.dtype.categories, *map(str, values)])]))
    fits = column.dtype == narwhals.Categorical or (column.dtype.is_integer() and made.dtype.is_integer())
    return made.cast(column.dtype) if fits else made
