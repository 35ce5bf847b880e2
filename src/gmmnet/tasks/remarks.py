"""Finds the rows of a training table that remark on the data: totals, footnotes and headings.

In a sheet they have as many cells as any other row, so the reader passes them, and each would become a
class, a level or a wild row.
"""

import re
from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns.cells import Coded
from gmmnet.tables import TableBatch
from gmmnet.tables.names import fold, quote

_TOTALS = re.compile(r"(grand)?totals?:?|sum|mean|average")
_LAST_ROWS = 10  # room for a block of summaries, such as mean, deviation, least and greatest
_ROWS_A_LEVEL = 4  # on average, in a column whose words keep coming back
_SUM_TOLERANCE = 1e-4  # a sheet saved as text holds its cells as they were shown, rounded


class _Row(NamedTuple):
    number: int
    label: str | None
    cells: np.ndarray  # the numbers
    first_text: str | None
    is_note: bool  # whether it holds one piece of text that is nowhere else in its batch, and nothing more


class Remarks:
    """Give it every batch of one pass, and then call `refuse`."""

    def __init__(self, table_name: str, width: int, target: str | None) -> None:
        """`width` counts the columns of numbers."""
        self._table_name, self._target = table_name, target
        self._sums = np.zeros(width)
        self._last: deque[_Row] = deque(maxlen=_LAST_ROWS)
        self._first_rows: dict[str, int | None] = {}  # of each label, or None once it has had a cell

    def add(self, batch: TableBatch, labels: Coded | None, texts: Mapping[str, Coded]) -> None:
        self._refuse_header(batch, {**texts, self._target: labels} if self._target and labels else texts)
        if not self._last:
            self._refuse_second_header(batch, [*texts.values(), *filter(None, [labels])])
        present = ~np.isnan(batch.rows)
        with np.errstate(over="ignore", invalid="ignore"):
            self._sums += batch.rows.sum(axis=0, dtype=np.float64, where=present)
        for at in range(len(batch.rows))[-_LAST_ROWS:]:
            self._last.append(_row(batch, labels, list(texts.values()), at))
        if labels is not None:
            filled = np.any([present.any(axis=1), *(column.codes >= 0 for column in texts.values())], axis=0)
            measured = np.bincount(labels.codes[filled] + 1, minlength=len(labels.distinct) + 1)
            for code, label in enumerate(labels.distinct):
                if measured[code + 1]:
                    self._first_rows[label] = None
                elif label not in self._first_rows:
                    self._first_rows[label] = batch.row_numbers[(labels.codes == code).argmax()]

    def refuse(self, class_sizes: Counter[str]) -> None:
        for label, number in self._first_rows.items():
            if number is not None:
                raise RefusalError(
                    f"{self._table_name}, row {number}: no row labelled {quote(label)} holds anything else, "
                    "so it looks like a note or a heading. Delete it or, if it is a class, fill it in."
                )
        for row in reversed(self._last):
            # Where the first column is text, the word stands there, and the row has no label.
            word = row.label or (row.first_text if self._target else None)
            if word is None or class_sizes[row.label or ""] > 1:
                break
            if _TOTALS.fullmatch(fold(word)):
                raise RefusalError(
                    f"{self._table_name}, row {row.number}: {quote(word)} looks like a row of totals. "
                    "Delete it or, if it is data, move it up."
                )
        if self._last and (row := self._last[-1]).is_note:
            raise RefusalError(
                f"{self._table_name}, row {row.number}: {quote(row.first_text or '')} stands alone, so it "
                "looks like a footnote. Delete it or, if it is data, move it up."
            )
        if self._ends_in_sums():
            raise RefusalError(
                f"{self._table_name}, row {self._last[-1].number}: its cells are the sums of those above, so "
                "it looks like a row of totals. Delete it or, if it is data, move it up."
            )

    def _refuse_header(self, batch: TableBatch, texts: Mapping[str, Coded]) -> None:
        """In a column of numbers, the reader has refused a repeated header already."""
        if len(texts) > 1 and all(name in column.distinct for name, column in texts.items()):
            named = np.all(
                [column.codes == column.distinct.index(name) for name, column in texts.items()], axis=0
            )
            if not batch.rows.shape[1] and named.any():
                raise RefusalError(
                    f"{self._table_name}, row {batch.row_numbers[named.argmax()]}: it repeats the header. "
                    "Delete it."
                )

    def _refuse_second_header(self, batch: TableBatch, texts: list[Coded]) -> None:
        """Surveys put "Response" under each question. Such a row has no number and no level."""
        filled = [column for column in texts if column.codes[0] >= 0]
        levelled = [column for column in filled if _ROWS_A_LEVEL * len(column.distinct) <= len(column.codes)]
        if len(levelled) < 2 or not np.isnan(batch.rows[0]).all():
            return
        if all(np.count_nonzero(column.codes == column.codes[0]) == 1 for column in filled):
            raise RefusalError(
                f"{self._table_name}, row {batch.row_numbers[0]}: its words, such as "
                f"{quote(_cell(levelled[0], 0) or '')}, are in no other row, so it looks like a second "
                "header. Delete it or, if it is data, move it down."
            )

    def _ends_in_sums(self) -> bool:
        """Such a row may have no label, or have it in a column that is ignored."""
        if len(self._last) < _LAST_ROWS:
            return False  # among few rows, one may be the sum of the others by chance
        *above, last = (row.cells for row in self._last)
        present = ~np.isnan(last)
        # Small numbers of both signs, or mostly zeros, may add up to one of themselves.
        stands_out = np.abs(last) > 2 * np.abs(np.nan_to_num(above)).max(axis=0)
        adds_up = np.allclose(self._sums[present] / 2, last[present], rtol=_SUM_TOLERANCE, atol=0)
        return adds_up and bool((stands_out & np.nan_to_num(above).any(axis=0)).any())


def _row(batch: TableBatch, labels: Coded | None, texts: list[Coded], at: int) -> _Row:
    label, numbers = _cell(labels, at), batch.rows[at].copy()
    filled = [column for column in texts if column.codes[at] >= 0]
    is_alone = (
        len(filled) == 1 and label is None and np.isnan(numbers).all() and len(texts) + len(numbers) > 2
    )
    is_note = is_alone and np.count_nonzero(filled[0].codes == filled[0].codes[at]) == 1
    return _Row(
        batch.row_numbers[at], label, numbers, _cell(filled[0], at) if filled else None, bool(is_note)
    )


def _cell(column: Coded | None, row: int) -> str | None:
    return None if column is None or column.codes[row] < 0 else column.distinct[column.codes[row]]
