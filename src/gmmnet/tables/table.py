"""A table of any format: its columns by name, and its rows in checked batches."""

import difflib
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmmnet.base import progress
from gmmnet.base.errors import RefusalError
from gmmnet.columns.amounts import Unit
from gmmnet.columns.cells import Coded
from gmmnet.tables import arrow
from gmmnet.tables.limits import MAX_LABEL_CHARACTERS
from gmmnet.tables.names import fold, listing, quote, tidy, unnamed
from gmmnet.tables.numbers import CellError, NumberParser, as_number, as_text, without_amounts
from gmmnet.tables.reader import Options, Reader

_MEND_CELL = "Correct the cell, or leave it blank."
_LONGEST_MARK = 16  # characters, in what could be a word for a missing value


class WordsError(RefusalError):
    """A cell could not be read as a number. `columns` are all those of its batch that hold words."""

    def __init__(self, fault: str, column: str, columns: list[str], decimal_mark: str = "") -> None:
        super().__init__(fault)
        self.column, self.columns, self.decimal_mark = column, columns, decimal_mark

    def __str__(self) -> str:
        others = [column for column in self.columns if column != self.column]
        more = f" These columns have cells that are not numbers too: {listing(others, 40)}." if others else ""
        return f"{self.args[0]}{more}"


@dataclass(frozen=True, eq=False)
class TableBatch:
    rows: np.ndarray  # (r, n) float64, or float32 if all are stored so; NaN is missing and none is infinite
    weights: np.ndarray | None  # (r,) float64, finite and not negative
    texts: dict[str, pa.Array]  # (r,) strings for each text column; "" is blank
    row_numbers: np.ndarray  # (r,) as a spreadsheet would show them
    table_name: str
    decimal_mark: str = ""  # empty until the table has shown it
    missing: Sequence[str] = ()  # the user's codes, which are still in `texts`
    stored: dict[str, pa.Array] = field(default_factory=dict)  # the text columns in their own types

    def labels(self, column: str) -> Coded:
        """As `coded`, for a column whose values must be short."""
        lengths = arrow.to_numpy(pc.utf8_length(self.texts[column]))
        if lengths.max() > MAX_LABEL_CHARACTERS:
            raise RefusalError(
                f"{_place(self.table_name, self.row_numbers[lengths.argmax()], column)}: the label is longer "
                f"than the limit of {MAX_LABEL_CHARACTERS:,} characters. Shorten it."
            )
        return self.coded(column)

    def coded(self, column: str) -> Coded:
        """A text column's distinct values, and each row's index among them, or -1 if its cell is blank."""
        encoded = self.texts[column].dictionary_encode()
        spellings = [tidy(label) for label in encoded.dictionary.to_pylist()]
        if self.missing:
            codes = {*self.missing, *map(as_number, self.missing)} - {None}
            spellings = ["" if {label, as_number(label)} & codes else label for label in spellings]
        distinct = {label: index for index, label in enumerate(dict.fromkeys(filter(None, spellings)))}
        indices = np.array([distinct.get(label, -1) for label in spellings])
        return Coded(list(distinct), indices[arrow.to_numpy(encoded.indices)])

    def rows_with(self, others: Mapping[int, np.ndarray]) -> np.ndarray:
        """`rows`, with more columns set among them at these positions. With any, it is float64."""
        if not others:
            return self.rows
        rows = np.empty((len(self.rows), self.rows.shape[1] + len(others)))
        rows[:, [position for position in range(rows.shape[1]) if position not in others]] = self.rows
        for position, cells in others.items():
            rows[:, position] = cells
        return rows

    def split(self, most: int) -> Iterator["TableBatch"]:
        """Consecutive batches of at most `most` rows."""
        for start in range(0, len(self.rows), most):
            part = slice(start, start + most)
            texts, stored = ({name: c[part] for name, c in d.items()} for d in (self.texts, self.stored))
            rows, numbers, weights = self.rows[part], self.row_numbers[part], self.weights
            weights = None if weights is None else weights[part]
            yield replace(self, rows=rows, weights=weights, texts=texts, row_numbers=numbers, stored=stored)


class Table:
    def __init__(self, name: str, reader: Reader, options: Options) -> None:
        self.name, self.reader, self.options = name, reader, options
        self.has_header = reader.has_header  # if not, the columns are called column1, column2 and so on
        self.columns = tuple(column for column in reader.names if column and column not in reader.index)
        self.headings: dict[str, str] = {}  # every stored column, and what a copy's header should call it
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._spellings: dict[str, set[str]] = defaultdict(set)
        named = set(reader.names)
        for position, stored in enumerate(reader.names):
            column = stored or unnamed(position)  # an index is not among the columns, but can be asked for
            if stored or column not in named:
                self.headings[column] = stored or ""
                self._positions[column].append(position)
                self._spellings[fold(column)].add(column)
        if not self.columns:
            raise RefusalError(f"{name} has no columns. Give a table with a header and rows.")
        if options.header not in (None, self.has_header):
            raise RefusalError(f"The format of {name} settles its names. Drop --header and --no-header.")

    def lookup(self, name: str) -> str | None:
        """The table's spelling of a column's name, if exactly one column answers to it."""
        if tidy(name) in self._positions:
            return tidy(name)
        spellings = self._spellings.get(fold(name), set())
        return next(iter(spellings)) if len(spellings) == 1 else None

    def find(self, name: str, asked_by: str = "") -> str:
        """Like `lookup`, but refuses with the closest names. `asked_by` is the option that gave the name."""
        if (column := self.lookup(name)) is not None:
            return column
        close = difflib.get_close_matches(fold(name), list(self._spellings), n=5, cutoff=0.5)
        similar = [column for folded in close for column in sorted(self._spellings[folded])]
        hint = f"Did you mean {listing(similar)}?" if similar else self._describe_columns()
        raise RefusalError(f"{self.name} has no column {quote(name)}{asked_by and f' ({asked_by})'}. {hint}")

    def find_all(self, names: Sequence[str], asked_by: str) -> list[str]:
        """As `find`. A name that is no column may be several with commas between, or a column of lists."""
        parts = [part for name in names for part in ([name] if self.lookup(name) else name.split(","))]
        lists = ([c for c in self.columns if fold(c).startswith(f"{fold(part)}[")] for part in parts)
        found = (
            items if items and not self.lookup(part) else [self.find(part, asked_by)]
            for part, items in zip(parts, lists, strict=True)
        )
        return [*dict.fromkeys(column for columns in found for column in columns)]

    def match(self, wanted: Sequence[str] | None, width: int, skip: Sequence[str] = ()) -> list[str]:
        """The table's columns in a model's order: by name, or by position if either side has no names.

        `skip` are columns that are known to be no input, such as the target.
        """
        found = [self.lookup(name) for name in wanted or ()]
        if wanted is None or (not self.has_header and None in found):
            return self._match_by_position(width, skip)
        # Of a model's "a" and "A", a table's "a" answers only to the first.
        exact = set(map(tidy, wanted))
        pairs = zip(wanted, found, strict=True)
        missing = [name for name, column in pairs if not column or (column != tidy(name) and column in exact)]
        if missing:
            raise RefusalError(
                f"{self.name} lacks these columns of the model: {listing(missing, 40)}. Add or rename them. "
                f"{self._describe_columns()}"
            )
        return [column for column in found if column]

    def batches(
        self,
        numbers: Sequence[str],
        texts: Sequence[str] = (),
        weight: str | None = None,
        description: str = "Reading",
        remedy: str = _MEND_CELL,
        units: Mapping[str, Unit] | None = None,
    ) -> Iterator[TableBatch]:
        """One pass over the table. No batch is empty. `remedy` is advice for a cell that is not a number.

        The `numbers` that have `units` may be written as amounts.
        """
        own = {at: units[column] for at, column in enumerate(numbers) if units and column in units}
        numeric = [*numbers, weight] if weight else list(numbers)
        positions, missing = [self.position(column) for column in (*numeric, *texts)], self.options.missing
        parser = NumberParser(self.options.decimal_mark, missing, self.reader.separator == ";")
        plain = {*positions[: len(numeric)]} - {*positions[len(numeric) :], *(positions[at] for at in own)}
        with progress.task(description, self.reader.size) as advance:
            for cells, row_numbers in self.reader.number_blocks(
                positions, advance, plain, lambda: parser.mark
            ):
                if not len(row_numbers):
                    continue
                try:
                    floats = parser.floats(cells[: len(numeric)], own)
                    weights = _checked_weights(floats.pop(), len(numbers)) if weight else None
                    rows = _checked_rows(floats, missing) if floats else np.empty((len(row_numbers), 0))
                except CellError as error:
                    bare = without_amounts(cells[: len(numbers)], own)
                    worded = [numbers[at] for at in parser.with_words(bare)]
                    place = _place(self.name, row_numbers[error.row], column := numeric[error.column])
                    fault = f"{place}: {error}{_advice(error.word, remedy)}"
                    if error.word == "":  # the column holds no text at all
                        raise RefusalError(fault) from None
                    raise WordsError(fault, column, worded, parser.mark or "") from None
                stored = dict(zip(texts, cells[len(numeric) :], strict=True))
                spelt = {column: self._text(column, stored[column]) for column in stored}
                yield TableBatch(
                    rows, weights, spelt, row_numbers, self.name, parser.mark or "", missing, stored
                )

    def _text(self, column: str, cells: pa.Array) -> pa.Array:
        try:
            return as_text(cells)
        except pa.ArrowException as error:
            fault = f"its {cells.type} values are neither text nor numbers. Leave it out, or write Parquet."
            raise RefusalError(f"{self.name}, column {quote(column)}: {fault}") from error

    def position(self, column: str) -> int:
        """Among the reader's stored columns."""
        first, *others = self._positions[column]
        if others:
            raise RefusalError(
                f"{self.name}: columns {first + 1} and {others[0] + 1} are both called {quote(column)}. "
                "Rename one of them."
            )
        return first

    def _match_by_position(self, width: int, skip: Sequence[str]) -> list[str]:
        # With no header, an empty column may be an input. So may one that was to be skipped, if it is kept.
        layouts = [list(self.columns)] if self.has_header else [list(self.headings), list(self.columns)]
        rests = [[column for column in layout if column not in skip] for layout in layouts]
        for columns in (*rests, *layouts):
            if len(columns) == width:
                return columns
        nameless = "The model has no column names" if self.has_header else "It has no header"
        raise RefusalError(
            f"{self.name} has {len(rests[-1])} columns for the model's {width}. {nameless}, so columns are "
            "matched by position: give a table with just the model's columns, in order."
        )

    def _describe_columns(self) -> str:
        if self.has_header:
            return f"Its columns are {listing(self.columns)}."
        return f"It has no header, so its columns are called {listing(self.columns, 3)}."


def _advice(word: str | None, remedy: str) -> str:
    if word is None:
        return ""
    is_mark = 0 < len(word) <= _LONGEST_MARK and word.isprintable() and not any(map(str.isdigit, word))
    return f" If it means missing, pass --missing {shlex.quote(word)}." * is_mark + f" {remedy}"


def _place(table_name: str, row: int, column: str) -> str:
    return f"{table_name}, row {row}, column {quote(column)}"


def _checked_rows(columns: list[np.ndarray], missing: Sequence[str]) -> np.ndarray:
    if codes := [code for code in map(as_number, missing) if code is not None]:
        with np.errstate(over="ignore"):  # a code is rounded as its column's cells were
            columns = [np.where(np.isin(c, np.array(codes, c.dtype)), np.nan, c) for c in columns]
    rows = np.ascontiguousarray(np.stack(columns).T)
    if np.isinf(rows).any():
        row, column = np.argwhere(np.isinf(rows))[0]
        raise CellError(row, column, f"the value is infinite. {_MEND_CELL}")
    return rows


def _checked_weights(weights: np.ndarray, position: int) -> np.ndarray:
    if not (valid := (weights >= 0) & (weights < np.inf)).all():
        row = int(valid.argmin())
        shown = "a blank" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise CellError(row, position, f"{shown} is not a weight. Give a finite number, 0 or more.")
    return weights.astype(np.float64)
