"""Writes CSV whose numbers read back exactly, and whose text no spreadsheet will run."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmmnet.columns.levels import FORMULA_START
from gmmnet.tables import arrow

Column: TypeAlias = np.ndarray | pa.Array

_FORMULA = f"^({FORMULA_START})"
_HARMLESS = r"^([-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+/ ]+|[=@])$"  # a number, or signs
_NEEDS_QUOTES = r'[",;\t\r\n]'  # a spreadsheet may split at a semicolon or a tab, and so uncover a formula


def csv_header(names: Sequence[str]) -> bytes:
    return ",".join(_text_cells(arrow.from_strings(names)).to_pylist()).encode() + b"\n"


def csv_rows(columns: Sequence[Column]) -> bytes:
    """Lines of UTF-8 from columns of equal length. A dictionary-encoded column is guarded once per value."""
    if not len(columns[0]):
        return b""
    cells = [pc.coalesce(own, arrow.string("")) if own.null_count else own for own in map(_cells, columns)]
    cells[-1] = pc.binary_join_element_wise(cells[-1], arrow.string(""), arrow.string("\n"))
    return arrow.joined_bytes(pc.binary_join_element_wise(*cells, arrow.string(",")))


def coded_column(distinct: Sequence[str], indices: np.ndarray) -> pa.Array:
    """An index of -1 is a blank."""
    return pa.DictionaryArray.from_arrays(
        arrow.from_numpy(indices, indices >= 0), arrow.from_strings(distinct)
    )


def with_cells(texts: pa.Array, chosen: np.ndarray, cells: Sequence[str]) -> pa.Array:
    """A column of text, with these cells in the places that `chosen` marks."""
    return pc.replace_with_mask(texts, arrow.from_numpy(chosen), arrow.from_strings(cells))


def count_formulas(texts: pa.Array) -> int:
    """How many of the cells `csv_rows` would guard with an apostrophe."""
    return int(_would_run(texts).true_count)


def _would_run(texts: pa.Array) -> pa.Array:
    return pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _HARMLESS))


def _cells(column: Column) -> pa.Array:
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "biuf":
            return arrow.from_numpy(column).cast(pa.string())  # the fewest digits that read back the same
        column = arrow.from_strings(["" if cell is None else str(cell) for cell in column.tolist()])
    if isinstance(column, pa.DictionaryArray):
        return _text_cells(column.dictionary).take(column.indices)
    return column.cast(pa.string()) if pa.types.is_floating(column.type) else _text_cells(column)


def _text_cells(texts: pa.Array) -> pa.Array:
    """An apostrophe before a formula makes a spreadsheet show it as text."""
    runs = _would_run(texts)
    if runs.true_count:
        texts = pc.if_else(runs, _enclose("'", texts, ""), texts)
    splits = pc.match_substring_regex(texts, _NEEDS_QUOTES)
    if splits.true_count:
        texts = pc.if_else(splits, _enclose('"', pc.replace_substring(texts, '"', '""'), '"'), texts)
    return texts


def _enclose(before: str, texts: pa.Array, after: str) -> pa.Array:
    return pc.binary_join_element_wise(arrow.string(before), texts, arrow.string(after), arrow.string(""))
