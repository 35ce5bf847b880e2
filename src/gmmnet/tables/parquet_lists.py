"""A Parquet column of lists of numbers, such as embeddings, as one column for each place in the list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.tables import arrow
from gmmnet.tables.names import quote

_ROWS_AT_ONCE = 256  # in the search for a column's first list


class ParquetField(NamedTuple):
    """Where one of a table's columns is stored."""

    name: str
    length: int = 0  # of each list, or 0 for a plain column
    place: int = 0

    @property
    def title(self) -> str:
        return f"{self.name}[{self.place}]" if self.length else self.name


def fields_of(file: pyarrow.parquet.ParquetFile, table_name: str) -> list[ParquetField]:
    fields = []
    for stored in file.schema_arrow:
        length = _list_length(file, stored)
        limits.check_limit(length, 2 * limits.MAX_COLUMNS, f"numbers in a list of {table_name}")
        fields += [ParquetField(stored.name, length, place) for place in range(length or 1)]
    return fields


def columns_of(
    batch: pa.RecordBatch, fields: Sequence[ParquetField], table_name: str, first_row: int
) -> list[pa.Array]:
    lengths = {field.name: field.length for field in fields if field.length}
    spread = {}
    for name, length in lengths.items():
        lists = batch[name]
        found = _lengths(lists)
        if (uneven := (found != length) & (found != 0)).any():
            raise RefusalError(
                f"{table_name}, row {first_row + uneven.argmax()}, column {quote(name)}: the list has "
                f"{found[uneven.argmax()]} numbers, but the first has {length}. Give them all one length, or "
                "leave the column out."
            )
        kind = pa.float32() if lists.type.value_type in (pa.float16(), pa.float32()) else pa.float64()
        numbers = arrow.to_numpy(lists.flatten().cast(kind, safe=False))
        spread[name] = np.full((length, len(lists)), np.nan, numbers.dtype)  # a row with no list is blank
        spread[name][:, found > 0] = numbers.reshape(-1, length).T
    return [
        arrow.from_numpy(spread[field.name][field.place]) if field.length else batch[field.name]
        for field in fields
    ]


def _list_length(file: pyarrow.parquet.ParquetFile, stored: pa.Field) -> int:
    """That of the first list that is not empty. 0 for any column but one of lists of numbers."""
    kind = stored.type
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)):
        return 0
    if pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type):
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=[stored.name], use_threads=False):
            if (lengths := _lengths(batch[stored.name])).any():
                return int(lengths[lengths > 0][0])
    return 0


def _lengths(lists: pa.Array) -> np.ndarray:
    return np.nan_to_num(arrow.to_numpy(pc.list_value_length(lists).cast(pa.float64()))).astype(int)
