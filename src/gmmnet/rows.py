"""Turns what a caller passes as X into a checked float matrix in the model's column order."""

from typing import Any

import numpy as np

from gmmnet.errors import RefusalError


def as_real_rows(X: Any, width: int, columns: tuple[str, ...] | None) -> np.ndarray:
    """As `as_rows`, but an array of any real dtype stays as it is, to be converted in batches."""
    is_ready = type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "fiub" and X.shape[1:] == (width,)
    return np.asarray(X) if is_ready else as_rows(X, width, columns)


def as_rows(X: Any, width: int, columns: tuple[str, ...] | None) -> np.ndarray:
    """A (rows, width) array: float32 if X is float32, otherwise float64. It may be a view of X.

    A data frame's columns are matched by name where the model has names. Empty cells become NaN.
    """
    if not isinstance(X, np.ndarray | list | tuple):
        X = _frame_cells(X, columns)
    rows = _as_floats(X)
    if rows.shape == (0,):
        return rows.reshape(0, width)
    if rows.ndim != 2:
        raise RefusalError(
            f"X must be a table of shape (rows, {width}), not {rows.shape}. For one row, pass [row]."
        )
    if rows.shape[1] != width:
        raise RefusalError(f"X has {rows.shape[1]} columns, but the model has {width}.")
    return rows


def refuse_infinity(rows: np.ndarray, columns: tuple[str, ...] | None, first_row: int = 0) -> None:
    """Refuse the first infinite cell, if there is one. `first_row` is the index of `rows[0]` in X."""
    infinite = np.isinf(rows)
    if infinite.any():
        row, column = np.unravel_index(infinite.argmax(), rows.shape)
        name = repr(columns[column]) if columns else column
        raise RefusalError(
            f"X holds infinity at row {first_row + row}, column {name} (counting from 0). "
            "Use NaN for a missing value."
        )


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


def _frame_cells(X: Any, columns: tuple[str, ...] | None) -> Any:
    import narwhals  # only callers who bring frames pay for this import

    try:
        frame = narwhals.from_native(X, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        raise RefusalError(f"X repeats a column's name. Rename or drop the repeat. {error}") from error
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return X
    if columns is not None:
        frame = _in_model_order(frame, columns)
    dtypes = frame.schema.dtypes()
    if all(dtype.is_numeric() or dtype == narwhals.Boolean for dtype in dtypes):
        single = all(dtype == narwhals.Float32 for dtype in dtypes)
        return frame.select(narwhals.all().cast(narwhals.Float32 if single else narwhals.Float64)).to_numpy()
    return np.column_stack([_column_cells(column) for column in frame.iter_columns()])


def _in_model_order(frame: Any, columns: tuple[str, ...]) -> Any:
    # pandas reads a sheet's header 400 as a number, which a model records as "400".
    positions = {str(name): position for position, name in enumerate(frame.columns)}
    missing = [name for name in columns if name not in positions]
    if not missing:
        return frame[:, [positions[name] for name in columns]]
    if any(isinstance(name, str) for name in frame.columns):
        raise RefusalError(f"X lacks these columns of the model: {', '.join(map(repr, missing))}.")
    return frame  # pandas numbers the columns of a frame made from an array; those are positions, not names


def _column_cells(column: Any) -> np.ndarray:
    """For any type of column. One with only empty cells, as in a frame of one row, is often typed as text."""
    import narwhals

    if column.dtype.is_numeric() or column.dtype == narwhals.Boolean:
        return column.cast(narwhals.Float64).to_numpy()
    cells, filled = np.full(len(column), np.nan), ~column.is_null().to_numpy()
    if len(column) and not filled.any():
        return cells
    if column.dtype not in (narwhals.Object, narwhals.Unknown):
        raise RefusalError(f"Column {column.name!r} of X holds {column.dtype} values, not numbers.")
    try:
        cells[filled] = column.to_numpy()[filled]
    except (TypeError, ValueError) as error:
        raise RefusalError(f"Column {column.name!r} of X holds more than numbers: {error}.") from error
    return cells
