"""Finds the blank cells of whatever a caller passes as X, and gives it back with values in them."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from gmmnet.base.spaces import is_tensor, precision_of, space_of, to_host
from gmmnet.columns import cells
from gmmnet.columns.described import Columns
from gmmnet.columns.levels import OTHER
from gmmnet.columns.reading import Rule


def blank_cells(columns: Columns, X: Any, rows: np.ndarray) -> np.ndarray:
    """(rows, width), for X and its encoded rows. A value that is no level is not blank."""
    blank = np.isnan(np.asarray(rows))
    if _is_encoded(columns, X := to_host(X)):
        for index, levels in columns.levels.items():  # a code of OTHER holds no value that could be kept
            empty = levels.blank_code if None in levels.values else OTHER
            blank[:, index] |= np.isin(rows[:, index], [OTHER, empty])
    elif columns.levels:
        given = cells.split(X, columns.names)
        places = columns.positions_among(len(given))
        for index in columns.levels:
            blank[:, index] = columns.rules[index].are_blank(
                cells.coded(given[places[index]], columns.name(index))
            )
    return blank


def refilled(columns: Columns, X: Any, filled: np.ndarray, blank: np.ndarray) -> Any:
    """A copy of X, of the same kind, whose `blank` cells come from the encoded rows `filled`."""
    changed = np.flatnonzero(blank.any(axis=0)).tolist()
    if (frame := cells.as_frame(X)) is not None:
        names = cells.as_frame(frame, columns.names).columns
        names = [names[at] for at in columns.positions_among(len(names))]
        made = [
            _refilled_column(frame.get_column(names[at]), columns.rules[at], filled[:, at], blank[:, at])
            for at in changed
        ]
        return (frame.with_columns(made) if made else frame.clone()).to_native()
    if (dicts := cells.as_dicts(X)) is not None:
        copies = [dict(row) for row in dicts]
        for row, at in np.argwhere(blank).tolist():
            copies[row][columns.name(at)] = columns.rules[at].value(filled[row, at])
        return copies[0] if isinstance(X, Mapping) else copies
    given = to_host(X)
    places = columns.positions_among(np.shape(given)[-1])
    if _is_encoded(columns, given):
        result = columns.as_encoded(
            np.array(given, np.float64).reshape(len(filled), -1) if len(filled) else filled
        )
        for at in changed:
            result[blank[:, at], places[at]] = filled[blank[:, at], at]
    else:
        are_numbers = isinstance(given, np.ndarray) and given.dtype.kind in "fiub"
        result = np.array(given, np.float64 if are_numbers else object)
        for at in changed:
            result[blank[:, at], places[at]] = [*map(columns.rules[at].value, filled[blank[:, at], at])]
        if not are_numbers:
            return result
    if is_tensor(X):
        return space_of(X).cast(np.asarray(result), precision_of(X))
    return result.astype(precision_of(X), copy=False) if isinstance(X, np.ndarray) else result


def _is_encoded(columns: Columns, X: Any) -> bool:
    return cells.as_dicts(X) is None and cells.as_frame(X) is None and columns.is_encoded(X)


def _refilled_column(column: Any, rule: Rule, filled: np.ndarray, blank: np.ndarray) -> Any:
    """A narwhals series, of the type that it had if that can hold the new values."""
    import narwhals

    places, new = np.flatnonzero(blank).tolist(), filled[blank]
    if rule.levels is None and (numbers := _typed_numbers(column, new)) is not None:
        column = column.cast(numbers.dtype) if column.dtype != numbers.dtype else column
        return column.scatter(places, numbers)
    everything = column.to_list()
    if rule.levels:
        # A level is written as the column writes it: a model fitted to a file may hold True as "TRUE".
        codes, firsts = np.unique(np.where(blank, OTHER, filled), return_index=True)
        spelt = {code: everything[first] for code, first in zip(codes, firsts, strict=True) if code != OTHER}
        values = [spelt.get(code, rule.value(code)) for code in new]
    elif column.dtype == narwhals.Duration:
        values = [timedelta(seconds=seconds) for seconds in new]
    elif blank.all():
        return narwhals.new_series(column.name, filled, backend=column.implementation)
    else:
        kinds = {
            type(cells.plain(cell)) for cell, is_new in zip(everything, blank, strict=True) if not is_new
        }
        values = [
            rule.unit.text(value) if str in kinds else bool(value > 0.5) if kinds == {bool} else value
            for value in new.tolist()
        ]
    for place, value in zip(places, values, strict=True):
        everything[place] = value
    return _of_same_type(column, everything)


def _typed_numbers(column: Any, values: np.ndarray) -> Any:
    """The values as a series of the column's own type, or else of float64. None if it is not numeric."""
    import narwhals

    dtype = column.dtype
    if dtype == narwhals.Boolean:
        values = values > 0.5
    elif dtype.is_integer() and np.array_equal(values, np.rint(values)):
        values = values.astype(np.int64)
    elif dtype.is_numeric():
        dtype = dtype if dtype.is_float() else narwhals.Float64
        values = values.astype(np.float32 if dtype == narwhals.Float32 else np.float64)
    else:
        return None
    return narwhals.new_series("", values, dtype, backend=column.implementation)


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
    fits = column.dtype in (narwhals.Categorical, narwhals.Duration) or (
        column.dtype.is_integer() and made.dtype.is_integer()
    )
    return made.cast(column.dtype) if fits else made
