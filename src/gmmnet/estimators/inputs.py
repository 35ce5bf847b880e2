"""Turns the arguments of `fit` into a chunk, with the checks and messages that scikit-learn users know."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals
import numpy as np
import pyarrow
from sklearn.utils import check_array, column_or_1d

from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import is_tensor, to_host
from gmmnet.columns import Columns, cells
from gmmnet.columns.words import Words
from gmmnet.fitting.table.chunks import Chunk, Coded


def as_chunk(
    rows: Any, columns: Columns, y: Any, sample_weight: Any, groups: Any, words: Words | None = None
) -> Chunk:
    """`rows` is already checked. Each of the others is None or has one value for each row."""
    count = len(rows)
    return Chunk(
        columns.as_encoded(rows) if isinstance(rows, np.ndarray) else rows,
        None if y is None else as_labels(y, count),
        None if sample_weight is None else as_weights(sample_weight, count),
        None if groups is None else _coded(groups, count, "groups"),
        columns,
        words or {},
    )


def is_dask(X: object) -> bool:
    dask = sys.modules.get("dask")  # whoever holds a collection has imported it
    return dask is not None and not isinstance(X, np.ndarray) and dask.is_dask_collection(X)


def column_names(X: Any) -> tuple[str, ...] | None:
    """A frame's names. pandas numbers the columns of a frame made from an array; those are not names."""
    if (dicts := cells.as_dicts(X)) is not None:
        names = list(dict.fromkeys(name for row in dicts for name in row))
    else:
        names = list(getattr(X, "columns", ())) if is_dask(X) else _frame_columns(X)
    is_text = {isinstance(name, str) for name in names}
    if len(is_text) > 1:
        raise RefusalError("Column names must be all text, or none. Use X.columns = X.columns.astype(str).")
    return tuple(names) if True in is_text else None


def holds_text(X: Any) -> bool:
    """Or anything else that only a column's reading rule makes a number, such as pandas' NA or a duration."""
    if cells.as_dicts(X) is not None:
        return True
    if (frame := cells.as_frame(X)) is not None:
        return not all(dtype.is_numeric() or dtype == narwhals.Boolean for dtype in frame.schema.dtypes())
    if not isinstance(X, np.ndarray | list | tuple):
        return False
    array = np.asarray(X, None if isinstance(X, np.ndarray) else object)
    return array.ndim == 2 and not cells.holds_only_numbers(
        array.tolist() if array.dtype == object else array
    )


def as_matrix(X: Any) -> Any:
    """(r, n) real numbers, as an array or a tensor. An array of any numeric type is not copied."""
    if is_tensor(X):
        return Columns(max(X.shape[-1], 1) if X.ndim else 1).rows_in_place(X)
    with as_refusals():
        if width := len(_frame_columns(X)):
            return Columns(width).rows(X)
        if np.ma.isMaskedArray(X):
            X = np.where(X.mask, np.nan, X.data)
        # A list that holds None is read as objects, which only a float type turns into NaN.
        dtype = np.float64 if isinstance(X, list | tuple) else "numeric"
        rows = check_array(X, dtype=dtype, ensure_all_finite=False, ensure_min_samples=0, input_name="X")
    return rows if rows.dtype.kind in "biuf" else Columns(rows.shape[1]).rows(rows)


def as_labels(y: Any, count: int) -> Coded:
    """None and NaN are blanks."""
    labels = _coded(y, count, "y")
    for label in labels.distinct:
        if not isinstance(label, str | int) and not (isinstance(label, float) and label.is_integer()):
            kind = "continuous" if isinstance(label, float) else type(label).__name__
            raise RefusalError(
                f"Unknown label type: {kind}. A class is text or a whole number, not {label!r}."
                + " gmmnet does not do regression." * (kind == "continuous")
            )
    return labels


def as_weights(sample_weight: Any, count: int) -> np.ndarray:
    with as_refusals():
        weights = np.asarray(_in_memory(sample_weight), np.float64)
    if weights.ndim == 0:
        weights = np.full(count, weights)
    if weights.shape != (count,):
        raise RefusalError(
            f"sample_weight must have shape ({count},), a weight for each row, not {weights.shape}."
        )
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        raise RefusalError(
            f"sample_weight must be finite and not negative, but is {weights[bad][0]} at row {bad.argmax()}."
        )
    return weights


@contextmanager
def as_refusals() -> Iterator[None]:
    """Another library's complaint about an argument is a refusal like any other."""
    try:
        yield
    except RefusalError:
        raise
    except ValueError as error:
        raise RefusalError(str(error)) from error


def _frame_columns(X: Any) -> list[Any]:
    """Empty for anything but a data frame."""
    with as_refusals():
        frame = X if isinstance(X, np.ndarray) else narwhals.from_native(X, pass_through=True)
    return (
        frame.collect_schema().names() if isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame) else []
    )


def _coded(values: Any, count: int, name: str) -> Coded:
    try:
        column = _arrow_column(_in_memory(values))
        if pyarrow.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pyarrow.types.is_floating(column.type):  # polars and Arrow tell NaN from null
            column = pyarrow.array(column.to_numpy(zero_copy_only=False), pyarrow.float64(), from_pandas=True)
        encoded = column.dictionary_encode()
    except (pyarrow.ArrowException, OverflowError) as error:
        raise RefusalError(
            f"Unknown label type: {name} must be all text or all numbers ({error})."
        ) from error
    if len(column) != count:
        raise RefusalError(f"X and {name} have inconsistent numbers of samples: {count} and {len(column)}.")
    return Coded(encoded.dictionary.drop_null().to_pylist(), encoded.indices.fill_null(-1).to_numpy())


def _arrow_column(values: Any) -> pyarrow.Array:
    """Arrow finds the blanks and the distinct values of any kind of column without a loop in Python."""
    series = narwhals.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, narwhals.Series):
        column = series.to_arrow()
        return column.combine_chunks() if isinstance(column, pyarrow.ChunkedArray) else column
    # Left to itself, NumPy would turn the NaN in a list of words into the word "nan".
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    with as_refusals():
        if array.ndim != 1:
            array = array.ravel()[column_or_1d(np.arange(array.size).reshape(array.shape), warn=True)]
    blanks = values.mask.ravel() if np.ma.isMaskedArray(values) and values.mask.any() else None
    return pyarrow.array(array, mask=blanks, from_pandas=True)


def _in_memory(values: Any) -> Any:
    return values.compute() if is_dask(values) else to_host(values)
