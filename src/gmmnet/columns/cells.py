"""Reads the cells of whatever a caller passes as X: an array, a list of rows or a data frame."""

import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmmnet.base.errors import RefusalError


class Coded(NamedTuple):
    """A column of labels or levels in which each distinct value is held once."""

    distinct: Sequence[Any]
    codes: np.ndarray  # (r,) index into `distinct`, or -1 for a blank

    def take(self, chosen: slice | np.ndarray) -> "Coded":
        return Coded(self.distinct, self.codes[chosen])


def as_frame(X: Any, names: tuple[str, ...] | None = None) -> Any:
    """X as a narwhals frame with the named columns in that order, or None if it is no frame."""
    if isinstance(X, np.ndarray | list | tuple):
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


def as_numbers(X: Any, names: tuple[str, ...] | None) -> np.ndarray:
    """Float32 if X is float32, otherwise float64. It may be a view of X. Empty cells become NaN."""
    frame = as_frame(X, names)
    return _as_floats(X if frame is None else _frame_numbers(frame))


def split(X: Any, names: tuple[str, ...] | None = None) -> list[Any]:
    """A table's columns, for `numbers` and `coded`."""
    if (frame := as_frame(X, names)) is not None:
        return list(frame.iter_columns())
    cells = np.asarray(X, None if isinstance(X, np.ndarray) else object)
    if cells.ndim != 2:
        raise RefusalError(
            f"X must be a table of shape (rows, columns), not {cells.shape}. For one row, pass [row]."
        )
    return list((np.where(X.mask, np.array(None), cells) if hasattr(X, "mask") else cells).T)


def numbers(column: Any, name: Any) -> np.ndarray:
    """(r,) float64. A column with only empty cells, as in a frame of one row, is often typed as text."""
    if not isinstance(column, np.ndarray):
        import narwhals

        if column.dtype.is_numeric() or column.dtype == narwhals.Boolean:
            return column.cast(narwhals.Float64).to_numpy()
        is_blank = column.is_null().to_numpy()
        if column.dtype not in (narwhals.Object, narwhals.Unknown) and not (len(column) and is_blank.all()):
            raise RefusalError(f"Column {name!r} of X holds {column.dtype} values, not numbers.")
        column = np.where(is_blank, np.array(None), column.to_numpy().astype(object))
    try:
        return column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise RefusalError(f"Column {name!r} of X holds more than numbers: {error}.") from error


def coded(column: Any, name: Any) -> Coded:
    """The values are text, numbers or booleans. Anything else, such as a date, is spelt out as text."""
    if isinstance(column, np.ndarray):
        cells = column.tolist()
    elif _is_typed_as_text(column):
        import narwhals
        import pyarrow

        encoded = (
            pyarrow.chunked_array(column.cast(narwhals.String).to_arrow())
            .combine_chunks()
            .dictionary_encode()
        )
        indices = np.where(column.is_null().to_numpy(), -1, encoded.indices.fill_null(-1).to_numpy())
        return Coded(encoded.dictionary.to_pylist(), indices)
    else:
        cells = [
            None if blank else cell for cell, blank in zip(column.to_list(), column.is_null(), strict=True)
        ]
    try:
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise RefusalError(
            f"Column {name!r} of X holds neither numbers nor text: {reprlib.repr(cells)}."
        ) from error
    distinct = [cell.item() if isinstance(cell, np.generic) else cell for cell in places]
    distinct = [cell if cell is None or isinstance(cell, int | float) else str(cell) for cell in distinct]
    return Coded(distinct, np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)))


def _is_typed_as_text(column: Any) -> bool:
    import narwhals

    return bool(column.dtype == narwhals.String)


def _as_floats(X: Any) -> np.ndarray:
    try:
        cells = np.asarray(X)
        if cells.dtype.kind in "cmM":
            raise TypeError(f"its cells are {cells.dtype}")
        rows = cells if cells.dtype == np.float32 else cells.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise RefusalError(f"X must be a dense table of real numbers: {error}.") from error
    is_masked = isinstance(X, np.ndarray) and hasattr(X, "mask")  # naming numpy.ma would import it
    return np.where(X.mask, np.nan, rows) if is_masked else rows


def _frame_numbers(frame: Any) -> np.ndarray:
    import narwhals

    dtypes = frame.schema.dtypes()
    single = all(dtype == narwhals.Float32 for dtype in dtypes)
    if all(dtype.is_numeric() or dtype == narwhals.Boolean for dtype in dtypes):
        cells = frame.select(narwhals.all().cast(narwhals.Float32 if single else narwhals.Float64)).to_numpy()
        if cells.dtype != object:  # as it is where pandas holds a blank as its own NA
            return cells
    cells = np.column_stack([numbers(column, column.name) for column in frame.iter_columns()])
    return cells.astype(np.float32 if single else np.float64, copy=False)


def _in_order(frame: Any, columns: tuple[str, ...]) -> Any:
    # pandas reads a sheet's header 400 as a number, which a model records as "400".
    positions = {str(name): position for position, name in enumerate(frame.columns)}
    missing = [name for name in columns if name not in positions]
    if not missing:
        return frame[:, [positions[name] for name in columns]]
    if any(isinstance(name, str) for name in frame.columns):
        raise RefusalError(f"X lacks these columns of the model: {', '.join(map(repr, missing))}.")
    return frame  # pandas numbers the columns of a frame made from an array; those are positions, not names
