"""Moves vectors between NumPy and Arrow.

pyarrow's own conversions, `pa.array`, `pa.scalar` and `to_numpy`, import pandas wherever it is installed,
which would double the command's start-up time. So does passing a Python scalar to a compute function.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def from_numpy(values: np.ndarray, is_filled: np.ndarray | None = None) -> pa.Array:
    """A vector of booleans or numbers, in the machine's byte order. It is null where `is_filled` is false."""
    stored = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    buffers = [None if is_filled is None else from_numpy(is_filled).buffers()[1], pa.py_buffer(stored)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def buffer(content: bytes) -> pa.Buffer:
    """A copy that Arrow owns. Its threads may be the last to hold it, and must not then call into Python."""
    owned = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(owned).write(content)
    return owned


def joined(columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Array:
    """Columns of text, end to end."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    return pa.concat_arrays(chunks) if chunks else from_strings([])


def string(text: str) -> pa.Scalar:
    return from_strings([text])[0]


def to_numpy(values: pa.Array) -> np.ndarray:
    """Booleans or numbers. A null becomes NaN, so only floats may hold one."""
    if pa.types.is_boolean(values.type):
        return to_numpy(values.cast(pa.uint8())).view(bool)
    if not values.null_count:
        return np.from_dlpack(values)
    stored = pa.Array.from_buffers(values.type, len(values), [None, values.buffers()[1]], 0, values.offset)
    return np.where(to_numpy(values.is_null()), np.nan, np.from_dlpack(stored))


def ending_in_digits(texts: pa.Array, content: bytes) -> pa.Array:
    """A whole array of strings, respelt byte for byte as `content`. Those that end otherwise are null."""
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)
    valid = (np.frombuffer(content, np.uint8).take(offsets[1:] - 1) - ord("0") < 10) & (np.diff(offsets) > 0)
    buffers = [from_numpy(valid).buffers()[1], texts.buffers()[1], pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def joined_bytes(texts: pa.Array) -> bytes:
    """Every string of an array that has no nulls, end to end."""
    _, offsets, content = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32)[texts.offset :]
    return content[bounds[0] : bounds[len(texts)]].to_pybytes()
