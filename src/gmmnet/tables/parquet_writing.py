"""Writes Parquet a batch at a time."""

import io
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from gmmnet.base.errors import RefusalError
from gmmnet.tables import arrow
from gmmnet.tables.writing import Column


def parquet_pieces(
    names: Sequence[str], start: Sequence[Column], rest: Iterable[Sequence[Column]]
) -> Generator[bytes, None, None]:
    """One file, with a row group for each batch. The first batch, `start`, decides the types."""
    return table_pieces(
        pa.table([*map(_typed, columns)], names=list(names)) for columns in chain([start], rest)
    )


def table_pieces(tables: Iterator[pa.Table]) -> Generator[bytes, None, None]:
    """As `parquet_pieces`, for one table or more."""
    first, sink = next(tables), io.BytesIO()
    with pyarrow.parquet.ParquetWriter(sink, first.schema, use_dictionary=_text_columns(first)) as writer:
        writer.write_table(first)
        for table in tables:
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
            try:
                writer.write_table(table.cast(first.schema))
            except pa.ArrowException as error:
                raise RefusalError(
                    f"A column changes its type between parts ({error}). Write CSV."
                ) from error
    yield sink.getvalue()


def _typed(column: Column) -> pa.Array:
    """A blank is null."""
    cells = arrow.from_numpy(column) if isinstance(column, np.ndarray) else column
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type != pa.string():
        return cells
    return pc.if_else(pc.equal(cells, arrow.string("")), pa.nulls(1, pa.string())[0], cells)


def _text_columns(table: pa.Table) -> list[str]:
    """Measurements seldom repeat, so a dictionary of them would only cost time."""
    return [
        field.name
        for field in table.schema
        if field.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(field.type)
    ]
