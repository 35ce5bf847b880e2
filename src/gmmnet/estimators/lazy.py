"""Dask arrays and frames: cut into chunks for fitting, and scored block by block without being computed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns
from gmmnet.estimators.inputs import as_chunk, as_matrix, column_names, is_dask
from gmmnet.estimators.text import TrainingRows, training_rows
from gmmnet.fitting.table.chunks import Chunk
from gmmnet.fitting.table.partitions import Compute


def as_row_blocks(X: Any, columns: Columns | None = None) -> Any:
    """A Dask array whose blocks are whole rows. A frame's columns are matched to the model's, if given."""
    if not hasattr(X, "ndim") or X.ndim != 2:
        raise RefusalError("X must be a Dask array or frame of shape (rows, columns).")
    if not _has_partitions(X):
        as_matrix(np.empty((0, X.shape[1]), X.dtype))  # refuses text, complex numbers and no columns
        X = columns.without_skipped(X) if columns else X
        X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
        return X.map_blocks(partial(_encoded, columns), dtype=float) if columns and columns.levels else X
    columns = columns or Columns(len(X.columns))
    if columns.names and set(columns.names) <= set(X.columns):
        X = X[list(columns.names)]  # lets Dask leave the other columns unread
    return _as_array(X, partial(_encoded, columns))


def training_chunks(X: Any, listed: Any, y: Any, sample_weight: Any, groups: Any) -> list[Any]:
    """As `as_chunks`, for a collection that may hold text."""
    import dask.array

    rows = X if _has_partitions(X) and X.ndim == 2 else as_row_blocks(X)
    columns = Columns.checked(rows.shape[1], column_names(X))
    if not _has_partitions(rows):
        return as_chunks(rows, columns, y, sample_weight, groups)
    read = dask.delayed(partial(training_rows, listed=listed), traverse=False)
    tables = [dask.delayed(_in_block)(index, read, part) for index, part in enumerate(rows.to_delayed())]
    shape, meta = (math.nan, columns.width), np.empty((0, columns.width))
    blocks = dask.array.concatenate([dask.array.from_delayed(table[0], shape, meta=meta) for table in tables])
    chunks = as_chunks(blocks, columns, y, sample_weight, groups)
    return [dask.delayed(_with_words)(chunk, table) for chunk, table in zip(chunks, tables, strict=True)]


def _with_words(chunk: Chunk, table: TrainingRows) -> Chunk:
    return replace(chunk, described=table.columns, words=table.words)


def _encoded(columns: Columns, block: Any) -> np.ndarray:
    return np.asarray(columns.rows(block))


def as_chunks(rows: Any, columns: Columns, y: Any, sample_weight: Any, groups: Any) -> list[Any]:
    """A delayed chunk for each block of rows."""
    import dask

    extras = (y, sample_weight, groups)
    if any(values is not None for values in extras):
        rows = _sized(rows)
    blocks = [rows.to_delayed().ravel(), *(_aligned_blocks(values, rows) for values in extras)]
    shared = dask.delayed(columns, traverse=False)
    return [
        dask.delayed(_in_block)(index, as_chunk, block, shared, *parts)
        for index, (block, *parts) in enumerate(zip(*blocks, strict=True))
    ]


def held(chunks: list[Any]) -> Compute:
    """The chunks, ready for many passes. On a cluster they stay with the workers in between."""
    import dask

    if _has_client():  # workers spill to disk and recompute what they lose; local threads would do neither
        chunks = list(dask.persist(*chunks))
    return lambda build: build(chunks).compute()


def sum_chunks(function: Callable[[Chunk], np.ndarray], chunks: list[Any]) -> np.ndarray:
    import dask

    shared = dask.delayed(function, traverse=False)
    sums = [dask.delayed(_in_block)(index, shared, chunk) for index, chunk in enumerate(chunks)]
    return np.sum(dask.compute(*sums), axis=0)


def map_rows(function: Callable[[np.ndarray], np.ndarray], rows: Any) -> Any:
    """A lazy array of `function`, which gives one result or one row of results for each row."""
    import dask

    meta = function(np.empty((0, rows.shape[1]), rows.dtype))
    layout = {"drop_axis": 1} if meta.ndim == 1 else {"chunks": (rows.chunks[0], meta.shape[1:])}
    # As a task of its own, the model travels once to each worker, not once with each block.
    return rows.map_blocks(
        _apply, dask.delayed(function, traverse=False), meta=meta, dtype=meta.dtype, **layout
    )


def _apply(
    block: np.ndarray, function: Callable[[np.ndarray], np.ndarray], block_id: Any = None
) -> np.ndarray:
    return _in_block(block_id[0], function, block)


def _in_block(index: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """A task knows only its own rows, so its refusal must say which block it counts them in."""
    try:
        return function(*arguments)
    except RefusalError as error:
        raise RefusalError(f"In Dask partition {index}: {error}") from error


def _as_array(frame: Any, convert: Callable[[Any], np.ndarray]) -> Any:
    """A frame or a series as an array with blocks of unknown length."""
    import dask.array

    meta = convert(frame._meta)  # refuses missing columns and text before anything is computed
    parts = map(dask.delayed(convert), frame.to_delayed())
    shape = (math.nan, *meta.shape[1:])
    return dask.array.concatenate([dask.array.from_delayed(part, shape, meta=meta) for part in parts])


def _aligned_blocks(values: Any, rows: Any) -> Sequence[Any]:
    """One part of `values` for each block of `rows`.

    Even columns of one frame cannot just be paired off: Dask joins partitions when it reads few columns.
    """
    import dask.array

    if values is None or np.isscalar(values):
        return [values] * rows.numblocks[0]
    if _has_partitions(values):
        values = _as_array(values, _cells)
    values = _sized(values) if is_dask(values) else dask.array.from_array(_cells(values), -1)
    if len(values) != len(rows):
        raise RefusalError(f"X has {len(rows)} rows, but an argument that goes with it has {len(values)}.")
    return values.rechunk((rows.chunks[0], *values.shape[1:])).to_delayed().ravel()


def _cells(values: Any) -> np.ndarray:
    """Objects, unless NumPy holds the values already. Otherwise one blank would turn labels into floats."""
    return np.asarray(values, None if isinstance(getattr(values, "dtype", None), np.dtype) else object)


def _sized(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if math.isnan(array.shape[0]) else array


def _has_partitions(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def _has_client() -> bool:
    import dask

    return dask.config.get("scheduler", None) in ("dask.distributed", "distributed")
