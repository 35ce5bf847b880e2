"""Takes apart whatever a caller passes as X: an array, a list of rows, dicts or a data frame."""

import reprlib
import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from gmmnet.base.errors import RefusalError

PLAIN_TYPES = frozenset({str, int, float, bool, type(None)})

_FEW_ROWS = 32  # up to here, a loop in Python is quicker than a call into the frame for each column
_BLANK_TYPES = ("NAType", "NaTType", "MaskedConstant")  # by name, since naming the types would import pandas


class Coded(NamedTuple):
    """A column of labels or levels in which each distinct value is held once."""

    distinct: Sequence[Any]
    codes: np.ndarray  # (r,) index into `distinct`, or -1 for a blank

    def take(self, chosen: slice | np.ndarray) -> "Coded":
        return Coded(self.distinct, self.codes[chosen])


def plain(cell: Any) -> str | int | float | None:
    """One of PLAIN_TYPES. A duration is its seconds, and anything else, such as a date, is spelt out.

    Raises TypeError for a list or the like.
    """
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, np.datetime64):
        return None if np.isnat(cell) else str(cell)
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if type(cell) in PLAIN_TYPES:
        return cell
    if type(cell).__name__ in _BLANK_TYPES:
        return None
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if not isinstance(cell, str) and np.iterable(cell):
        raise TypeError("is neither one number nor one piece of text.")
    return float(cell) if isinstance(cell, float) else str(cell)


def as_dicts(X: Any) -> Sequence[Mapping[Any, Any]] | None:
    """A dict is one row, and a list of dicts is a table. None for anything else."""
    if isinstance(X, Mapping) and not hasattr(X, "tocsr"):  # one of SciPy's sparse matrices is a dict too
        return [X]
    if not (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        return None
    if not all(isinstance(row, Mapping) for row in X):
        raise RefusalError("X starts with a dict, so each of its rows must be one.")
    return X


def as_records(X: Any, names: tuple[str, ...] | None, keeps_digits: bool) -> Any:
    """The named cells of dicts or of a short frame, as a list of rows or an array of floats.

    None for what is better read by columns. With `keeps_digits`, no whole number passes through a float.
    """
    if (rows := as_dicts(X)) is not None:
        return _dict_records(rows, names)
    polars = sys.modules.get("polars")
    if _is_pandas(X) and len(X.index) <= _FEW_ROWS:
        own, cells = X.columns.tolist(), X.to_numpy(object if keeps_digits else None)
    elif polars and type(X) is polars.DataFrame and 0 < len(X) <= _FEW_ROWS:
        is_single = not keeps_digits and all(dtype == polars.Float32 for dtype in X.dtypes)
        own, cells = X.columns, X.to_numpy() if is_single else X.rows()
    else:
        return None
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "f":
        cells = None if cells.dtype.kind in "mM" else cells.tolist()
    if names is None or cells is None or tuple(own) == names:
        return None if names is None else cells
    positions = {name: position for position, name in enumerate(own)}
    if len(positions) < len(own) or not all(map(positions.__contains__, names)):
        return None  # the general way knows what to make of these, or how to refuse them
    wanted = [positions[name] for name in names]
    return (
        cells[:, wanted] if isinstance(cells, np.ndarray) else [[row[at] for at in wanted] for row in cells]
    )


def pandas_floats(X: Any, names: tuple[str, ...] | None) -> np.ndarray | None:
    """As `frame_floats`, in one call, for a pandas frame that has just these columns in NumPy's types."""
    if not _is_pandas(X) or (names is not None and tuple(X.columns) != names):
        return None
    dtypes = set(X.dtypes)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    return X.to_numpy(np.float32 if dtypes == {np.dtype(np.float32)} else np.float64)


def pandas_columns(X: Any, names: tuple[str, ...] | None) -> list[Any] | None:
    """As `split`, for the usual pandas frame, with its text already `Coded`. None for any other table.

    Going through narwhals would take longer than scoring a few thousand rows.
    """
    if names is None or not _is_pandas(X):
        return None
    own, pandas = dict(X.items()), sys.modules["pandas"]
    columns: list[Any] = []
    if len(own) < X.shape[1] or not all(map(own.__contains__, names)):
        return None
    for column in (own[name].array for name in names):
        if isinstance(column, pandas.Categorical):
            codes, distinct = column.codes, column.categories
        elif isinstance(column.dtype, pandas.StringDtype):
            codes, distinct = column.factorize()
        elif type(column) is pandas.arrays.NumpyExtensionArray:
            columns.append(np.asarray(column))
            continue
        else:
            return None
        columns.append(Coded([*map(plain, distinct.tolist())], codes))
    return columns


def _is_pandas(X: Any) -> bool:
    return "pandas" in sys.modules and type(X) is sys.modules["pandas"].DataFrame


def as_frame(X: Any, names: tuple[str, ...] | None = None) -> Any:
    """X as a narwhals frame with the named columns in that order, or None if it is no frame."""
    if isinstance(X, np.ndarray | list | tuple | Mapping):
        return None
    import narwhals  # only callers who bring frames pay for this import

    try:
        frame = narwhals.from_native(X, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        raise RefusalError(f"X repeats a column's name. Rename or drop the repeat. {error}") from error
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    return frame if names is None else _in_order(frame, names)


def holds_only_numbers(X: Any) -> bool:
    """For anything but a frame or dicts. None is an empty number."""
    if isinstance(X, np.ndarray):
        return X.dtype.kind not in "OSUT"
    try:
        kinds = set(map(type, np.asarray(X, object).flat))
    except ValueError:  # rows of uneven shapes, which `as_floats` refuses
        return True
    return not any(issubclass(kind, str | bytes) or kind.__name__ in _BLANK_TYPES for kind in kinds)


def as_floats(X: Any) -> np.ndarray:
    """Float32 if X is float32, otherwise float64. It may be a view of X. Empty cells become NaN."""
    try:
        cells = np.asarray(X)
        if cells.dtype.kind in "cmM":
            raise TypeError(f"its cells are {cells.dtype}")
        rows = cells if cells.dtype == np.float32 else cells.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise RefusalError(f"X must be a dense table of real numbers: {error}.") from error
    is_masked = isinstance(X, np.ndarray) and hasattr(X, "mask")  # naming numpy.ma would import it
    return np.where(X.mask, np.nan, rows) if is_masked else rows


def frame_floats(frame: Any) -> np.ndarray | None:
    """As `as_floats`, for a narwhals frame. None unless all its columns are typed as numbers."""
    import narwhals

    dtypes = frame.schema.dtypes()
    if not all(dtype.is_numeric() or dtype == narwhals.Boolean for dtype in dtypes):
        return None
    is_single = all(dtype == narwhals.Float32 for dtype in dtypes)
    cells = frame.select(narwhals.all().cast(narwhals.Float32 if is_single else narwhals.Float64)).to_numpy()
    if cells.dtype == object:  # as it is where pandas holds a blank as its own NA
        cells = np.column_stack([*map(typed_numbers, frame.iter_columns())])  # type: ignore[list-item]
    return cells.astype(np.float32 if is_single else np.float64, copy=False)


def split(X: Any, names: tuple[str, ...] | None = None) -> list[Any]:
    """A table's columns, for `typed_numbers` and `coded`."""
    if (frame := as_frame(X, names)) is not None:
        return list(frame.iter_columns())
    if (rows := as_dicts(X)) is not None:
        X = _dict_records(rows, names)
    cells = np.asarray(X, None if isinstance(X, np.ndarray) else object)
    if cells.ndim != 2:
        raise RefusalError(
            f"X must be a table of shape (rows, columns), not {cells.shape}. For one row, pass [row]."
        )
    return list((np.where(X.mask, np.array(None), cells) if hasattr(X, "mask") else cells).T)


def typed_numbers(column: Any) -> np.ndarray | None:
    """(r,) float64 with durations in seconds, or None if any cell is text."""
    if isinstance(column, Coded):
        return None
    if not isinstance(column, np.ndarray):
        import narwhals

        if column.dtype.is_numeric() or column.dtype == narwhals.Boolean:
            return column.cast(narwhals.Float64).to_numpy()
        if column.dtype not in (narwhals.Duration, narwhals.Object, narwhals.Unknown):
            return None
        column = np.fromiter(column.to_list(), object, len(column))
    if column.dtype == object and not set(map(type, column)) <= PLAIN_TYPES:
        try:
            column = np.array([*map(plain, column)], object)
        except TypeError:
            return None  # and `coded` refuses it by name
    has_text = column.dtype.kind not in "biufO" or (column.dtype == object and str in set(map(type, column)))
    return None if has_text else column.astype(np.float64, copy=False)


def coded(column: Any, name: Any) -> Coded:
    """The values are `plain`, in the order in which they first occur unless they are typed as numbers."""
    if isinstance(column, Coded):
        return column
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        numbers, codes = np.unique(column, return_inverse=True)
        return Coded(numbers.tolist(), codes)
    if isinstance(column, np.ndarray):
        cells = column.tolist()
    elif _is_typed_as_text(column):
        import narwhals
        import pyarrow

        texts = pyarrow.chunked_array(column.cast(narwhals.String).to_arrow())
        encoded = texts.combine_chunks().dictionary_encode()
        indices = np.where(column.is_null().to_numpy(), -1, encoded.indices.fill_null(-1).to_numpy())
        return Coded(encoded.dictionary.to_pylist(), indices)
    else:
        blanks = column.is_null().to_list()
        cells = [None if is_blank else cell for cell, is_blank in zip(column.to_list(), blanks, strict=True)]
    try:
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        distinct = [*map(plain, places)]
    except TypeError as error:
        raise RefusalError(
            f"Column {name!r} of X holds neither numbers nor text: {reprlib.repr(cells)}."
        ) from error
    return Coded(distinct, np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)))


def _is_typed_as_text(column: Any) -> bool:
    """narwhals judges a pandas column of objects by its first cells, though later ones may be numbers."""
    import narwhals

    return bool(column.dtype == narwhals.String and str(getattr(column.to_native(), "dtype", "")) != "object")


def _dict_records(rows: Sequence[Mapping[Any, Any]], names: tuple[str, ...] | None) -> list[Sequence[Any]]:
    """As in a frame made of them, a name that only some of the rows lack is blank in those."""
    if names is None:
        raise RefusalError("This model has no column names, so it cannot read a dict. Give a list of rows.")
    if lacking := [name for name in names if name not in rows[0] and not any(name in row for row in rows)]:
        raise _lack_of(lacking)
    return [[*map(row.get, names)] for row in rows]


def _in_order(frame: Any, columns: tuple[str, ...]) -> Any:
    # pandas reads a sheet's header 400 as a number, which a model records as "400".
    positions = {str(name): position for position, name in enumerate(frame.columns)}
    lacking = [name for name in columns if name not in positions]
    if not lacking:
        return frame[:, [positions[name] for name in columns]]
    if any(isinstance(name, str) for name in frame.columns):
        raise _lack_of(lacking)
    return frame  # pandas numbers the columns of a frame made from an array; those are positions, not names


def _lack_of(names: Sequence[str]) -> RefusalError:
    return RefusalError(f"X lacks these columns of the model: {', '.join(map(repr, names))}.")
