"""Turns a column's cells into floats, and says which cell is at fault where that cannot be done."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmmnet.base.threads import cut_rows, in_order
from gmmnet.columns.amounts import Amount, Unit
from gmmnet.columns.cells import Coded
from gmmnet.columns.levels import MISSING
from gmmnet.columns.reading import Rule, UnreadableError
from gmmnet.tables import arrow
from gmmnet.tables.names import quote

_TRUE, _FALSE = ("TRUE", "True", "true"), ("FALSE", "False", "false")  # 1 and 0, in a column of nothing else
_MARK_NAMES = {".": "point", ",": "comma"}
_WHOLE = r"[-+−]?[0-9]+"
_FRACTION = r"[-+−]?(?:[0-9]+{mark}[0-9]*|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER = rf"{_WHOLE}(?:[eE][-+]?[0-9]+)?|{_FRACTION}"
_THOUSANDS_OR_DECIMALS = r"[-+−]?[1-9][0-9]{{0,2}}{mark}[0-9]{{3}}"
_GROUPED = re.compile("[-+−]?[0-9]{1,3}([.,'’ \u00a0\u202f][0-9]{3})+([.,][0-9]+)?")
_NOT_FINITE = r"[-+]?(?i:inf|infinity)|[-+](?i:nan)"
_CAST_COST = 256  # of one cell, in multiply-adds

# Whether a cell is a number under either decimal mark, or would be without its thousands separators.
_ANY_NUMBER = f"{_NUMBER.format(mark='[.,]')}|{_GROUPED.pattern}|{_NOT_FINITE}"
looks_numeric = re.compile(_ANY_NUMBER).fullmatch


class CellError(Exception):
    """A fault in one cell of a block. The table, which knows the names, words the refusal."""

    def __init__(self, row: int, column: int, fault: str, word: str | None = None) -> None:
        """`word` is the cell, if its fault is that it is no number."""
        super().__init__(fault)
        self.row, self.column, self.word = row, column, word


class _Cells:
    """Columns of text end to end, so that a wide table costs no more calls to Arrow than a narrow one.

    `values` is (columns, rows), and holds the plain numbers. The tests look only at the other cells.
    """

    def __init__(self, columns: Sequence[pa.Array], mark: str | None) -> None:
        self.positions = [at for at, cells in enumerate(columns) if not _holds_numbers(cells.type)]
        texts = arrow.joined([_strings(columns[at], at) for at in self.positions])
        self.values = _plain_numbers(texts, mark).reshape(len(self.positions), -1)
        self.others = np.isnan(self.values)
        self.texts = as_text(texts.take(arrow.from_numpy(np.flatnonzero(self.others))))

    def match(self, pattern: str) -> np.ndarray:
        return self._in_place(pc.match_substring_regex(self.texts, f"^(?:{pattern})$"))

    def among(self, words: Sequence[str]) -> np.ndarray:
        return self._in_place(pc.is_in(self.texts, arrow.from_strings(words)))

    def first(self, chosen: np.ndarray) -> tuple[str, int, int]:
        """The text, row and position of the first chosen cell, in reading order."""
        row, column = np.argwhere(chosen.T)[0]
        before = np.count_nonzero(self.others.ravel()[: column * chosen.shape[1] + row])
        return self.texts[before].as_py(), row, self.positions[column]

    def _in_place(self, passed: pa.Array) -> np.ndarray:
        found = np.zeros_like(self.others)
        found[self.others] = arrow.to_numpy(passed)
        return found


class NumberParser:
    """Reads the number columns of one pass over a table, which all share one decimal mark.

    Unless the user gave the mark, the first block that holds a point or a comma settles it.
    """

    def __init__(self, mark: str | None, missing: Sequence[str], points_may_group: bool) -> None:
        self.mark, self._is_mark_given, self._missing = mark, mark is not None, [*MISSING, *missing]
        self._points_may_group = points_may_group  # as in 1.234 for 1234, where commas are for decimals

    def floats(self, columns: Sequence[pa.Array], units: Mapping[int, Unit]) -> list[np.ndarray]:
        """NaN stands for a missing cell. Stored floats of 32 bits or fewer stay float32."""
        bare = without_amounts(columns, units)
        is_stored = [_holds_numbers(cells.type) for cells in bare]
        parsed = iter(() if all(is_stored) else self._parse(_Cells(bare, self.mark)))
        found = [_stored_floats(cells) if is_stored[at] else next(parsed) for at, cells in enumerate(bare)]
        for at, unit in units.items():
            is_text = not _holds_numbers(columns[at].type)
            found[at] = self._amounts(columns[at], unit, at) if is_text else _stored_floats(columns[at])
        return found

    def with_words(self, columns: Sequence[pa.Array]) -> list[int]:
        """The positions of the columns with a cell that no decimal mark or separator would make a number."""
        if any(not _holds_numbers(cells.type) for cells in columns):
            with suppress(CellError):  # a column of neither numbers nor text, which must be left out first
                cells = _Cells(columns, self.mark)
                numeric = cells.match(f"(?:{_ANY_NUMBER})(?: +(?:{_ANY_NUMBER}))*")
                return [
                    cells.positions[at] for at in np.flatnonzero(self._unread(cells, numeric).any(axis=1))
                ]
        return []

    def _amounts(self, cells: pa.Array, unit: Unit, position: int) -> np.ndarray:
        encoded = _strings(cells, position).dictionary_encode()
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
        column = Coded(encoded.dictionary.to_pylist(), arrow.to_numpy(encoded.indices))
        try:
            values = Rule(position, None, unit, self._missing).column(column, self.mark or "")
        except UnreadableError as error:
            if (amount := Amount.of(error.text.strip())) and amount.measure in ("", unit.measure):
                raise CellError(error.row, position, f"{error} Pass --decimal point or comma.") from None
            raise CellError(error.row, position, str(error), None if amount else error.text.strip()) from None
        if unit.suffix == "%" and not any("%" in text for text in column.distinct):
            _refuse_shares(values, position)
        return values

    def _parse(self, cells: _Cells) -> np.ndarray:
        self.mark = self.mark or self._settle_mark(cells)
        mark = self.mark or "."
        numeric = cells.match(f"{_NUMBER.format(mark=f'[{mark}]')}|{_NOT_FINITE}")
        if (unread := self._unread(cells, numeric)).any():
            self._read_grouped(cells, unread, mark)
        plain = cells.texts.filter(arrow.from_numpy(numeric[cells.others]))
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        cells.values[numeric] = arrow.to_numpy(plain.cast(pa.float64()))
        cells.values[cells.among(_TRUE)], cells.values[cells.among(_FALSE)] = 1, 0
        return cells.values

    def _read_grouped(self, cells: _Cells, unread: np.ndarray, mark: str) -> None:
        """Fill in the numbers whose thousands are separated, if they leave no doubt. Refuse the rest."""
        if (words := unread & ~cells.match(_GROUPED.pattern)).any():
            raise _misfit(*cells.first(words), mark)
        texts = cells.texts.filter(arrow.from_numpy(unread[cells.others])).to_pylist()
        cells.values[unread] = [self._grouped_value(Amount.of(text), mark) for text in texts]
        if (doubtful := unread & np.isnan(cells.values)).any():
            raise _misfit(*cells.first(doubtful), mark)

    def _grouped_value(self, amount: Amount | None, mark: str) -> float:
        is_clear = (
            amount and amount.decimal_mark in ("", mark) and (self._is_mark_given or not amount.is_in_doubt)
        )
        return amount.value(mark) if amount and is_clear else np.nan

    def _unread(self, cells: _Cells, numeric: np.ndarray) -> np.ndarray:
        are_flags = cells.among([*self._missing, *_TRUE, *_FALSE]).all(axis=1, keepdims=True)
        return cells.others & ~(numeric | cells.among(self._missing) | are_flags)

    def _settle_mark(self, cells: _Cells) -> str | None:
        marked = {mark: cells.match(_FRACTION.format(mark=f"[{mark}]")) for mark in ".,"}
        unclear = {mark: cells.match(_THOUSANDS_OR_DECIMALS.format(mark=f"[{mark}]")) for mark in ".,"}
        votes = {mark: np.count_nonzero(marked[mark] & ~unclear[mark]) for mark in ".,"}
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        ambiguous = unclear[","]
        if self._points_may_group:  # whoever writes 850 beside 1.200 is not writing three decimals
            ambiguous = ambiguous | unclear["."] & cells.match(_WHOLE).any(axis=1, keepdims=True)
        if ambiguous.any():
            raise _ambiguity(*cells.first(ambiguous))
        return "." if marked["."].any() else None


def _refuse_shares(percentages: np.ndarray, position: int) -> None:
    """A spreadsheet shows 38.3%, but stores 0.383."""
    if (are_fractions := percentages % 1 > 0).any() and not (np.abs(percentages) > 1).any():
        value = percentages[row := int(are_fractions.argmax())]
        fault = f"{value:g} could be {value:g}% or {100 * value:g}%, and the model was fitted to percentages."
        raise CellError(row, position, f"{fault} Save the table as CSV, with the % signs.")


def without_amounts(columns: Sequence[pa.Array], units: Mapping[int, Unit]) -> list[pa.Array]:
    """With blanks in place of the columns that have a unit."""
    return [pa.nulls(len(cells)) if at in units else cells for at, cells in enumerate(columns)]


def _plain_numbers(texts: pa.Array, mark: str | None) -> np.ndarray:
    """NaN for a cell that does not end in a digit, or throughout if one that does is no number."""
    content = arrow.joined_bytes(texts)
    if b" " in content:
        content = arrow.joined_bytes(texts := pc.ascii_trim_whitespace(texts))
    if mark != ".":  # until the mark is known, only whole numbers are plain
        content = content.translate(bytes.maketrans(b".,", b"?." if mark else b"??"))
    if content:
        plain, parts = arrow.ending_in_digits(texts, content), cut_rows(len(texts), _CAST_COST, None)
        with suppress(pa.ArrowInvalid):
            return np.concatenate([*in_order(lambda part: _stored_floats(plain[part]), parts, None)])
    return np.full(len(texts), np.nan)


def _strings(cells: pa.Array, position: int) -> pa.Array:
    try:
        return cells if cells.type == pa.string() and not cells.null_count else as_text(cells)
    except pa.ArrowException as error:
        raise CellError(0, position, f"it holds {cells.type} values, not numbers.", "") from error


def as_number(text: str) -> float | None:
    """One cell, under either decimal mark."""
    if text in (*_TRUE, *_FALSE):
        return float(text in _TRUE)
    is_number = re.fullmatch(f"{_NUMBER.format(mark='[.,]')}|{_NOT_FINITE}", text)
    return float(text.replace(",", ".").replace("−", "-")) if is_number else None


def flag_words(texts: pa.Array) -> tuple[str, str] | None:
    """How a column of text writes false and true, if it does."""
    found = texts.filter(pc.is_in(texts, arrow.from_strings([*_FALSE, *_TRUE])))
    if not len(found):
        return None
    style = (*_FALSE, *_TRUE).index(found[0].as_py()) % len(_TRUE)
    return _FALSE[style], _TRUE[style]


def _holds_numbers(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests)


def _stored_floats(cells: pa.Array) -> np.ndarray:
    narrow = cells.type in (pa.float16(), pa.float32())
    return arrow.to_numpy(cells.cast(pa.float32() if narrow else pa.float64(), safe=False))


def as_text(cells: pa.Array) -> pa.Array:
    """Strings without padding. A null or a stored NaN is blank."""
    text = arrow.joined([cells.cast(pa.string())])
    if cells.null_count or pa.types.is_floating(cells.type):
        text = pc.if_else(cells.is_null(nan_is_null=True), arrow.string(""), text)
    return pc.utf8_trim_whitespace(text)


def _ambiguity(cell: str, row: int, position: int) -> CellError:
    mark = "," if "," in cell else "."
    fault = f"{quote(cell)} is ambiguous: it could be {cell.replace(',', '.')} or {cell.replace(mark, '')}."
    own, other = _MARK_NAMES[mark], _MARK_NAMES["." if mark == "," else ","]
    remedy = f"If that is a decimal {own}, pass --decimal {own}. If not, pass --decimal {other}."
    return CellError(row, position, f"{fault} {remedy}")


def _misfit(cell: str, row: int, position: int, mark: str) -> CellError:
    if looks_numeric(cell):
        remedy = "Say which mark it has with --decimal, or save" if _GROUPED.fullmatch(cell) else "Save"
        fault = f"{quote(cell)} is ambiguous in a table read with a decimal {_MARK_NAMES[mark]}."
        return CellError(row, position, f"{fault} {remedy} the table with one decimal mark.")
    if all(map(looks_numeric, cell.split())):
        remedy = "Separate cells with commas, semicolons or tabs."
        return CellError(row, position, f"{quote(cell)} is more than one number. {remedy}")
    return CellError(row, position, f"{quote(cell)} is not a number.", cell)
