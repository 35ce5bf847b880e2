"""Turns a column's cells into floats, and says which cell is at fault where that cannot be done."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmmnet.tables import arrow
from gmmnet.tables.names import quote

MISSING = ("", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None")
MARK_NAMES = {".": "point", ",": "comma"}

_NUMBER = r"[-+−]?(?:[0-9]+(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"
_WHOLE = r"^[-+−]?[0-9]+$"
_THOUSANDS_OR_DECIMALS = r"^[-+−]?[1-9][0-9]{{0,2}}{mark}[0-9]{{3}}$"
_GROUPED = re.compile(r"[-+−]?[0-9]{1,3}([.,'’\s][0-9]{3})+([.,][0-9]+)?")
_INFINITY = r"^[-+]?(?i:inf|infinity)$"

# Whether a cell is a number under either decimal mark, or would be without its thousands separators.
looks_numeric = re.compile(f"{_NUMBER.format(mark='[.,]')}|{_GROUPED.pattern}").fullmatch


class CellError(Exception):
    """A fault in one cell of a block. The table, which knows the names, words the refusal."""

    def __init__(self, row: int, column: int, fault: str, not_numeric: bool = False) -> None:
        super().__init__(fault)
        self.row, self.column, self.not_numeric = row, column, not_numeric


class NumberParser:
    """Reads the number columns of one pass over a table, which all share one decimal mark.

    Unless the user gave the mark, the first block that holds a point or a comma settles it.
    """

    def __init__(self, mark: str | None, points_may_group: bool = False) -> None:
        self.mark = mark
        self._points_may_group = points_may_group  # as in 1.234 for 1234, where commas are for decimals

    def floats(self, columns: Sequence[pa.Array]) -> list[np.ndarray]:
        """NaN stands for a missing cell. Stored floats of 32 bits or fewer stay float32."""
        texts = {
            position: _as_text(cells, position)
            for position, cells in enumerate(columns)
            if not _holds_numbers(cells.type)
        }
        if texts and self.mark is None:
            self.mark = self._settle_mark(texts)
        return [
            self._parse(texts[position], position) if position in texts else _stored_floats(cells)
            for position, cells in enumerate(columns)
        ]

    def _settle_mark(self, texts: dict[int, pa.Array]) -> str | None:
        cells = pa.concat_arrays(list(texts.values()))
        shape = (len(texts), -1)
        uses = {mark: _matches(cells, f"^{_NUMBER.format(mark=f'[{mark}]')}$") for mark in MARK_NAMES}
        marked = {mark: uses[mark] & _matches(cells, f"[{mark}]") for mark in MARK_NAMES}
        unclear = {m: _matches(cells, _THOUSANDS_OR_DECIMALS.format(mark=f"[{m}]")) for m in MARK_NAMES}
        votes = {mark: np.count_nonzero(marked[mark] & ~unclear[mark]) for mark in MARK_NAMES}
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        ambiguous = unclear[","].reshape(shape)
        if self._points_may_group:  # whoever writes 850 beside 1.200 is not writing three decimals
            mixed = _matches(cells, _WHOLE).reshape(shape).any(axis=1, keepdims=True)
            ambiguous = ambiguous | unclear["."].reshape(shape) & mixed
        if ambiguous.any():
            row, column = np.argwhere(ambiguous.T)[0]
            position = list(texts)[column]
            raise CellError(row, position, _ambiguity(texts[position][row].as_py()))
        return "." if marked["."].any() else None

    def _parse(self, cells: pa.Array, position: int) -> np.ndarray:
        mark = self.mark or "."
        missing = arrow.to_numpy(pc.is_in(cells, arrow.from_strings(MISSING)))
        readable = missing | _matches(cells, f"^{_NUMBER.format(mark=f'[{mark}]')}$|{_INFINITY}")
        if not readable.all():
            row = int(readable.argmin())
            raise _misfit(cells[row].as_py(), row, position, mark)
        plain = pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-")
        plain = pc.if_else(arrow.from_numpy(missing), arrow.string("nan"), plain)
        return arrow.to_numpy(plain.cast(pa.float64()))


def _holds_numbers(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests)


def _stored_floats(cells: pa.Array) -> np.ndarray:
    narrow = cells.type in (pa.float16(), pa.float32())
    return arrow.to_numpy(cells.cast(pa.float32() if narrow else pa.float64(), safe=False))


def as_text(cells: pa.Array) -> pa.Array:
    """Strings without padding. A null or a stored NaN is blank."""
    text = cells.cast(pa.string())
    if cells.null_count or pa.types.is_floating(cells.type):
        text = pc.if_else(cells.is_null(nan_is_null=True), arrow.string(""), text)
    return pc.utf8_trim_whitespace(text)


def _as_text(cells: pa.Array, position: int) -> pa.Array:
    try:
        return as_text(cells)
    except pa.ArrowException as error:
        raise CellError(0, position, f"it holds {cells.type} values, not numbers.", True) from error


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return arrow.to_numpy(pc.match_substring_regex(cells, pattern))


def _ambiguity(cell: str) -> str:
    mark = "," if "," in cell else "."
    return (
        f"{quote(cell)} is ambiguous: it could be {cell.replace(',', '.')} or {cell.replace(mark, '')}. "
        f"If that is a decimal {MARK_NAMES[mark]}, pass --decimal {MARK_NAMES[mark]}. "
        "Otherwise save the table without thousands separators."
    )


def _misfit(cell: str, row: int, position: int, mark: str) -> CellError:
    if not looks_numeric(cell):
        return CellError(row, position, f"{quote(cell)} is not a number.", not_numeric=True)
    remedy = "without thousands separators" if _GROUPED.fullmatch(cell) else "with one decimal mark"
    fault = f"{quote(cell)} is ambiguous in a table read with a decimal {MARK_NAMES[mark]}."
    return CellError(row, position, f"{fault} Save the table {remedy}.")
