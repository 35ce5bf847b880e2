"""Finds the table among the first rows of a text file or a sheet: its header, and its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmmnet.columns.amounts import Amount
from gmmnet.tables.names import fold, quote, tidy, unnamed
from gmmnet.tables.numbers import MISSING, as_number, looks_numeric
from gmmnet.tables.reader import Options, notify

Row = list[str]  # cells without padding

_BODY_ROWS, _SEVERAL_ROWS = 20, 3
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")  # as R and pandas write it, and read it back
_COMMENT_MARK = re.compile(r"^#+ ?(?!of )(?=[^\W\d])")  # which NumPy puts before a header
_FEWEST_WAVELENGTHS = 5
_NEVER_ORDERED_BY_CHANCE = 8  # as one row in 20,000 is


@dataclass(frozen=True)
class _Body:
    """The last rows of the head. They are surely data, so they show what a row of data looks like."""

    width: int
    filled: list[int]  # the columns that hold anything
    numeric: list[int]  # the columns that hold mostly numbers
    levels: dict[int, set[str]]  # for each column of words that keep coming back, the cells that do

    @staticmethod
    def of(head: Sequence[Row]) -> "_Body":
        rows = [row for row in head if any(row)]
        rows = rows[len(rows) // 2 :][-_BODY_ROWS:]
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda cells: (widths[cells], cells))
        rows = [row for row in rows if len(row) == width]
        columns = list(enumerate(zip(*rows, strict=True)))
        numeric = [index for index, cells in columns if count_numbers(cells) > _count_words(cells)]
        return _Body(
            width, [index for index, cells in columns if any(cells)], numeric, find_levels(head, width)
        )

    def resembles(self, row: Row) -> bool:
        if len(row) <= self.filled[-1]:
            return False
        if 2 * count_numbers([row[index] for index in self.numeric]) > len(self.numeric):
            return True
        known = sum(index < len(row) and row[index] in levels for index, levels in self.levels.items())
        return 2 * known > len(self.levels) and not self.has_strange_word(row)

    def has_strange_word(self, row: Row) -> bool:
        """Whether a column of numbers holds a word here that is not one of its own, as "5 or more" may be."""
        return _count_words([row[at] for at in self.numeric if row[at] not in self.levels.get(at, ())]) > 0

    def could_hold(self, row: Row) -> bool:
        """Whether `row` could be data, however many of its cells are missing."""
        fits = len(row) == self.width and any(row) and not self.has_strange_word(row)
        return fits or self.resembles(row)

    def could_name(self, row: Row) -> bool:
        """Whether `row` is more than a row of data with words in its text and gaps in its numbers."""
        cells = [row[at] for at in self.numeric if at < len(row)]
        return _count_words(row) > 0 and (_count_words(cells) > 0 or not any(cells) or len(row) != self.width)

    def could_be_named_by(self, row: Row) -> bool:
        """Whether `row` has a cell for every filled column but the first, which may be an index."""
        named = self.filled[1:] or self.filled
        if len(row) == self.width - 1 and all(row):  # R leaves out the index's cell altogether
            return len(row) > 1 or len(self.filled) > 1
        return len(row) > named[-1] and all(row[index] for index in named)


def find_layout(typed: Sequence[Row], options: Options, name: str) -> tuple[list[str | None], bool, int]:
    """The names, whether a header gave them, and how many rows are above the data. Not all is blank."""
    head = [["NA" if cell and cell in options.missing else cell for cell in row] for row in typed]
    body, expected = _Body.of(head), set(map(fold, options.expected))
    header = None if options.header is False else _find_header(head, body, expected)
    is_doubtful = header is not None and not (
        options.header or _is_surely_header(head[header:], body, expected)
    )
    if header is not None and is_doubtful and options.expects_no_header and body.could_hold(head[header]):
        is_from_pandas = _counts_up(head[header], body) and "." in "".join(head[-1])
        header = header if is_from_pandas else None
    top = header
    if top is None:
        is_forced = options.header is False
        tops = (
            body.could_hold(row) or (is_forced and body.could_be_named_by(row) and row[0][:1] != "#")
            for row in head
        )
        top = next((at for at, is_top in enumerate(tops) if is_top), 0)
    if titles := [" ".join(filter(None, row)) for row in typed[:top] if any(row)]:
        notify(
            f"{name}: the table starts in row {top + 1}. Skipped what is above, such as {quote(titles[0])}."
        )
    if header is None and not options.header:
        if options.header is None:
            notify(
                f"{name} has no header, so its columns are called column1, column2 and so on. "
                f"If row {top + 1} holds names, pass --header."
            )
        return _column_names([""] * body.width, head[top:], 0), False, top
    if is_doubtful:
        notify(f"{name}: row {top + 1} is taken as the header. If it is data, pass --no-header.")
    return _header_names(typed[top], head[top + 1 :], body, name), True, top + 1


def fewest_cells(data: Sequence[Row], width: int) -> int:
    """How short a row may be. Some programs leave off the empty cells at its end, and then do so throughout.

    One short row among full ones has more likely lost a cell, and the others would then be shifted.
    """
    rows = [row for row in data if any(row)]
    short = [len(row) for row in rows if 1 < len(row) < width]
    is_unused = not any(len(row) >= width and row[width - 1] for row in rows)
    is_never_spelt_out = not any(len(row) >= width and not row[width - 1] for row in rows)
    return min(short) if len(short) >= _SEVERAL_ROWS and (is_unused or is_never_spelt_out) else width


def count_numbers(cells: Sequence[str]) -> int:
    return sum(map(_is_number, cells))


def find_levels(head: Sequence[Row], width: int) -> dict[int, set[str]]:
    """The columns of a few repeated values, words among them, and the values that are in several rows."""
    rows = [tuple(row) for row in head if len(row) == width]
    # A header that is repeated must not vouch for itself.
    columns = zip(zip(*rows, strict=True), zip(*set(rows), strict=True), strict=True)
    levels = {}
    for index, (cells, in_distinct_rows) in enumerate(columns):
        if 2 * len(set(cells)) <= len(cells):
            repeated = {cell for cell, uses in Counter(in_distinct_rows).items() if cell and uses > 1}
            if _count_words(list(repeated)):
                levels[index] = repeated
    return levels


def _count_words(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell not in MISSING and not _is_number(cell))


def _is_number(cell: str) -> bool:
    """Money and percentages are. With any other unit, such as "5 kg", a cell may as well be a name."""
    if looks_numeric(cell):
        return True
    amount = Amount.of(cell)
    return bool(amount and (amount.is_money or amount.suffix == "%"))


def _find_header(head: Sequence[Row], body: _Body, expected: set[str]) -> int | None:
    """The header's index, or None if the table starts with data."""
    start = next((index for index, row in enumerate(head) if body.resembles(row)), len(head))
    full = [index for index, row in enumerate(head[: start + 1]) if body.could_be_named_by(row)]
    # A header may have gaps, as a survey's does above each question's further options.
    with_gaps = [at for at, row in enumerate(head[:start]) if 2 * _count_words(row) > len(body.filled) > 2]
    for index in (*full, *with_gaps):
        if expected and expected <= set(map(fold, head[index])):
            return index
    # Above a table of text alone, even a row of numbers stands out.
    if worded := [at for at in full if at < start and (body.could_name(head[at]) or not body.numeric)]:
        return _likeliest_header(head, body, worded, start < len(head))
    if start < len(head) and _names_are_numbers(head[start], head[start + 1 :], body):
        return start
    above = [index for index in range(start) if any(head[index])]
    if start == len(head):
        return above[0]
    worded = [at for at in above if 2 * _count_words(head[at]) > len(body.filled)]
    return next((at for at in worded if body.could_name(head[at])), None)


def _is_surely_header(rows: Sequence[Row], body: _Body, expected: set[str]) -> bool:
    """Whether the first row holds the names that were asked for, or new words above most of the numbers."""
    row = [""] * (body.width - len(rows[0])) + rows[0]
    if expected <= set(map(fold, row)) and (_count_words([*expected]) or len(expected) > 2):
        return True
    words = [row[at] for at in body.numeric if any(map(str.isalpha, row[at]))]
    recurs = any(
        cell and cell == below for other in rows[1:] for cell, below in zip(row, other, strict=False)
    )
    return 2 * _count_words(words) > len(body.numeric) - (not row[0]) and bool(words) and not recurs


def _likeliest_header(head: Sequence[Row], body: _Body, candidates: list[int], are_above_data: bool) -> int:
    """The row with the most distinct names, and of equals the upper one.

    If that is wrong, the lower one is refused for not being numbers. The other mistake would drop a row of
    data unseen.
    """
    if body.numeric or are_above_data:  # an empty row sets the table off from its title
        gap = max((index for index in range(candidates[-1]) if not any(head[index])), default=-1)
        candidates = [index for index in candidates if index > gap]
    return max(candidates, key=lambda index: len(set(head[index][: body.width]) - {""}))


def _names_are_numbers(row: Row, below: Sequence[Row], body: _Body) -> bool:
    """Whether a row of numbers is a header: pandas' 0, 1, 2, or wavelengths, or either beside a word."""
    if body.has_strange_word(row) or _counts_up(row, body):
        return True
    rows = [other for other in [row, *below[:_BODY_ROWS]] if len(other) == len(row)]
    columns = [at for at in body.numeric if looks_numeric(row[at])]
    values = np.array([[as_number(other[at]) for at in columns] for other in rows], float)
    is_ordered = np.abs(np.sign(np.diff(values, axis=1)).sum(axis=1)) == len(columns) - 1
    if len(columns) < _FEWEST_WAVELENGTHS or not is_ordered[0] or is_ordered[1:].any():
        return False
    is_amid = (values[1:] <= values[0]).any(axis=0) & (values[1:] >= values[0]).any(axis=0)
    return len(columns) >= _NEVER_ORDERED_BY_CHANCE or bool(is_amid.mean() < 0.5)


def _counts_up(row: Row, body: _Body) -> bool:
    numbers = [row[at] for at in body.numeric if looks_numeric(row[at])]
    return numbers == [str(count) for count in range(max(len(numbers), 2))]


def _header_names(header: Row, data: Sequence[Row], body: _Body, table: str) -> list[str | None]:
    cells = [_COMMENT_MARK.sub("", tidy(header[0])), *map(tidy, header[1:])]
    rows = [row for row in data if len(row) == body.width and any(row)]
    firsts = [row[0] for row in rows]
    counts_rows = any(firsts == [str(at + start) for at in range(len(firsts))] for start in (0, 1))
    if len(cells) == body.width - 1 == body.filled[-1]:
        # R gives its row names no cell. An unquoted decimal comma also leaves digits in a row's first two.
        maybe_split = all(row[0].lstrip("-").isdigit() and row[1].isdigit() for row in rows)
        are_names = len(set(firsts)) == len(firsts) and not any("." in c and looks_numeric(c) for c in firsts)
        if counts_rows or (are_names and not maybe_split):
            cells.insert(0, "")
        elif (texts := sorted({*body.filled} - {*body.numeric})) in ([0], [len(cells)]):
            cells.insert(texts[0], unnamed(texts[0]))
            notify(
                f"{table}: the header is one name short, so its column of text is called {cells[texts[0]]}."
            )
    if not any(cells[body.width :]) and not any(any(row[len(cells) :]) for row in data):
        cells = (cells + [""] * body.width)[: body.width]  # only one of the two ends in a separator
    indexes = next((at for at, cell in enumerate(cells) if not _INDEX_NAME.fullmatch(cell)), len(cells))
    if indexes and any(firsts) and not counts_rows:
        notify(f"{table}: column1 has no name, so it is taken as the rows' names and left out.")
    return _column_names(cells, data, indexes)


def _column_names(cells: Row, data: Sequence[Row], indexes: int) -> list[str | None]:
    filled = {at for row in data for at, cell in enumerate(row) if cell}
    return [
        (cell or unnamed(at)) if at >= indexes and (cell or at in filled) else None
        for at, cell in enumerate(cells)
    ]
