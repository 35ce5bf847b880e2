"""Copies a Parquet table with some cells replaced. Every other cell, every type and the index are kept."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gmmnet.base.errors import RefusalError
from gmmnet.tables import arrow
from gmmnet.tables.names import quote
from gmmnet.tables.parquet import TICKS
from gmmnet.tables.parquet_writing import table_pieces


class Replacement(NamedTuple):
    """For one column of a batch."""

    chosen: np.ndarray  # (r,) the cells to replace
    texts: list[str]  # the new cells, as text would have them
    numbers: np.ndarray | None  # (r,) a numeric column, whole, with its new cells in place


def copied_pieces(reader: Any, batches: Iterable[Mapping[int, Replacement]]) -> Generator[bytes, None, None]:
    """`reader` is a file's or a folder's. Each batch has the same positions, and covers the next rows."""
    return table_pieces(_copies(reader, batches))


def _copies(reader: Any, batches: Iterable[Mapping[int, Replacement]]) -> Iterator[pa.Table]:
    stored, waiting, is_empty = reader.stored_tables(), reader.schema.empty_table(), True
    for replacements in batches:
        count = len(next(iter(replacements.values())).chosen)
        while len(waiting) < count:
            waiting = pa.concat_tables([waiting, next(stored)], promote_options="permissive")
        table, waiting, is_empty = waiting[:count], waiting[count:], False
        by_name = defaultdict(list)
        for position, replacement in sorted(replacements.items()):
            is_key = position >= len(reader.fields)  # of a subfolder
            name = reader.names[position] if is_key else reader.fields[position].name
            by_name[name].append((0 if is_key else reader.fields[position].place, replacement))
        for name, parts in by_name.items():
            try:
                cells = _replaced(table[name].combine_chunks(), dict(parts))
            except pa.ArrowException as error:
                fault = f"Column {quote(name)} is {table[name].type}, which cannot hold its new cells"
                raise RefusalError(f"{fault} ({error}). Write CSV.") from error
            table = table.set_column(table.column_names.index(name), name, cells)
        yield table
    if is_empty:
        yield waiting


def _replaced(cells: pa.Array, parts: Mapping[int, Replacement]) -> pa.Array:
    """A column of lists has a part for each place in them that the model reads."""
    chosen, first = np.any([part.chosen for part in parts.values()], axis=0), next(iter(parts.values()))
    if pa.types.is_null(cells.type):
        cells = cells.cast(pa.string() if first.numbers is None else pa.float64())
    if not chosen.any():
        return cells
    if pa.types.is_nested(cells.type):
        new = _new_lists(cells, parts, np.flatnonzero(chosen))
    else:
        new = _new_cells(cells.type, first.texts, None if first.numbers is None else first.numbers[chosen])
    places = np.where(chosen, len(cells) + chosen.cumsum() - 1, np.arange(len(cells)))
    return pa.concat_arrays([cells, new]).take(arrow.from_numpy(places))


def _new_cells(kind: pa.DataType, texts: list[str], numbers: np.ndarray | None) -> pa.Array:
    if pa.types.is_dictionary(kind):
        return _new_cells(kind.value_type, texts, numbers).dictionary_encode().cast(kind)
    if numbers is None or not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)):
        return arrow.from_strings(texts).cast(kind)
    if pa.types.is_boolean(kind):
        return arrow.from_numpy(numbers > 0.5)
    if pa.types.is_duration(kind):
        return arrow.from_numpy(np.rint(numbers * TICKS[kind.unit]).astype(np.int64)).cast(kind)
    return arrow.from_numpy(np.rint(numbers) if pa.types.is_integer(kind) else numbers).cast(kind)


def _new_lists(cells: pa.Array, parts: Mapping[int, Replacement], rows: np.ndarray) -> pa.Array:
    lists = [own or [None] * (max(parts) + 1) for own in cells.take(arrow.from_numpy(rows)).to_pylist()]
    for place, part in parts.items():
        for own, row in zip(lists, rows, strict=True):
            if part.chosen[row] and part.numbers is not None:
                value = part.numbers[row].item()
                own[place] = round(value) if pa.types.is_integer(cells.type.value_type) else value
    return pa.array(lists, cells.type)
