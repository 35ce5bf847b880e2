"""Parquet, a few pages at a time however large its row groups are."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from gmmnet.base.errors import RefusalError
from gmmnet.base.progress import Advance
from gmmnet.tables import arrow, parquet_lists
from gmmnet.tables.names import tidy
from gmmnet.tables.reader import CellBlock, Options, Reader, block_rows
from gmmnet.tables.source import ByteSource

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0|")
_BUFFER_BYTES = 2**16  # for each column
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second


def read_file(source: ByteSource, _options: Options) -> "ParquetReader":
    return ParquetReader(source.name, source.whole())


class ParquetReader(Reader):
    def __init__(self, name: str, content: IO[bytes] | str) -> None:
        self.name, self._content = name, content
        with self._opened() as file:
            self.size, self.fields = file.metadata.num_rows, parquet_lists.fields_of(file, name)
            self.schema = file.schema_arrow
        of_pandas = self.schema.pandas_metadata or {}
        index = of_pandas.get("index_columns", ())
        self.names = [
            None if _UNNAMED_INDEX.fullmatch(field.name) else tidy(field.title) for field in self.fields
        ]
        self.index = [name for name in self.names if name and name in index]
        self.texts = [tidy(field.name) for field in self.schema if _is_text(field.type)]
        self.categories = [
            *(tidy(field.name) for field in self.schema if pa.types.is_dictionary(field.type)),
            *(
                tidy(str(column.get("field_name")))
                for column in of_pandas.get("columns", ())
                if column.get("pandas_type") == "categorical"
            ),
        ]

    def blocks(self, positions: Sequence[int], advance: Advance) -> Iterator[CellBlock]:
        return self.blocks_of([self.fields[at] for at in positions], advance)

    def blocks_of(
        self, fields: Sequence[parquet_lists.ParquetField], advance: Advance
    ) -> Iterator[CellBlock]:
        wanted, row = list(dict.fromkeys(field.name for field in fields)), 1
        step = block_rows(sum({field.name: field.length or 1 for field in fields}.values()))
        with self._opened() as file:
            for batch in file.iter_batches(step, columns=wanted, use_threads=False):
                columns = parquet_lists.columns_of(batch, fields, self.name, row)
                yield [*map(_in_seconds, columns)], row + np.arange(len(batch))
                row += len(batch)
                advance(len(batch))

    def stored_tables(self) -> Iterator[pa.Table]:
        """Every column just as the file has it, for a copy."""
        with self._opened() as file:
            for batch in file.iter_batches(block_rows(len(self.fields)), use_threads=False):
                yield pa.Table.from_batches([batch])

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            yield pyarrow.parquet.ParquetFile(
                self._content, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except RefusalError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise RefusalError(
                f"{self.name} is a damaged Parquet file ({str(error).strip()}). Copy it again."
            ) from error


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _in_seconds(cells: pa.Array) -> pa.Array:
    if not pa.types.is_duration(cells.type):
        return cells
    ticks = arrow.to_numpy(cells.cast(pa.int64()).cast(pa.float64(), safe=False))
    return arrow.from_numpy(ticks / TICKS[cells.type.unit])
