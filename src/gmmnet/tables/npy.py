"""NumPy's .npy files: a matrix, a vector, or a vector of named fields. Pickled objects are never loaded."""

import os
from collections.abc import Iterator, Sequence
from tokenize import TokenError

import numpy as np
import pyarrow as pa
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.progress import Advance
from gmmnet.tables import arrow
from gmmnet.tables.names import tidy, unnamed
from gmmnet.tables.reader import CellBlock, Options, Reader, block_rows
from gmmnet.tables.source import ByteSource

# Version 3 is version 2 with its fields' names in UTF-8.
_HEADER_READERS = {1: read_array_header_1_0, 2: read_array_header_2_0, 3: read_array_header_2_0}
_MOST_HEADER_BYTES = 2**21  # NumPy's own limit has room for only a few hundred named fields


class NpyReader(Reader):
    def __init__(self, source: ByteSource, _options: Options) -> None:
        self._file = source.whole()
        try:
            version, _ = read_magic(self._file)
            shape, self._by_column, self._dtype = _HEADER_READERS[version](self._file, _MOST_HEADER_BYTES)
            fields = [
                name.encode("latin1").decode() if version == 3 else name for name in self._dtype.names or ()
            ]
        except (KeyError, SyntaxError, TokenError, TypeError, ValueError) as error:
            raise RefusalError(f"{source.name} has a damaged .npy header. Save the array again.") from error
        self._offset = self._file.tell()
        kinds = {self._dtype[at].kind for at in range(len(fields))} or {self._dtype.kind}
        if not 1 <= len(shape) <= (1 if fields else 2) or min(shape) < 0 or not kinds <= set("biufUSMm"):
            raise RefusalError(
                f"{source.name} holds an array of shape {shape} and type {self._dtype}. "
                "Save a matrix of real numbers, of shape (rows, columns), or a vector of named fields."
            )
        self._rows, self._width = (*shape, 1)[:2]
        limits.check_limit(self._width, 2 * limits.MAX_COLUMNS, f"columns in {source.name}")
        if self._file.seek(0, os.SEEK_END) < self._offset + self._rows * self._width * self._dtype.itemsize:
            raise RefusalError(f"{source.name} is cut short. Copy it again.")
        self.size, self.has_header = self._rows, bool(fields)
        self.names = [*map(tidy, fields or map(unnamed, range(self._width)))]

    def blocks(self, positions: Sequence[int], advance: Advance) -> Iterator[CellBlock]:
        step = block_rows(len(self.names))
        for start in range(0, self._rows, step):
            count = min(step, self._rows - start)
            stored = self._read_columns(start, count)
            yield [_as_arrow(stored[at]) for at in positions], start + 1 + np.arange(count)
            advance(count)

    def _read_columns(self, start: int, count: int) -> Sequence[np.ndarray]:
        """The file is read rather than mapped, because mapped pages would pile up as resident memory."""
        if self._dtype.names:
            records = self._read(start, count)
            return [records[field] for field in self._dtype.names]
        if self._by_column:
            return [self._read(column * self._rows + start, count) for column in range(self._width)]
        return list(self._read(start * self._width, count * self._width).reshape(count, -1).T)

    def _read(self, first: int, count: int) -> np.ndarray:
        self._file.seek(self._offset + first * self._dtype.itemsize)
        return np.frombuffer(self._file.read(count * self._dtype.itemsize), self._dtype, count)


def _as_arrow(column: np.ndarray) -> pa.Array:
    if column.dtype.kind == "m":
        column = column / np.timedelta64(1, "s")
    if column.dtype.kind == "M":
        column = np.where(np.isnat(column), "", column.astype(str))
    if column.dtype.kind == "S":
        column = np.char.decode(column, "utf-8", "replace")
    if column.dtype.kind == "U":
        return arrow.from_strings(column.tolist())
    if column.dtype.kind == "f":
        return arrow.from_numpy(column.astype(np.float32 if column.itemsize <= 4 else np.float64))
    return arrow.from_numpy(column.astype(column.dtype.newbyteorder("=")))
