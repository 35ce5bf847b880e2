"""A copy of a table with its blanks filled, as CSV or Parquet. Every other cell stays as it was."""

import logging
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gmmnet.columns.levels import MISSING
from gmmnet.columns.reading import Rule
from gmmnet.mixture import Mixture
from gmmnet.tables import TableBatch, arrow, csv_header, csv_rows
from gmmnet.tables.names import quote
from gmmnet.tables.numbers import flag_words
from gmmnet.tables.writing import Column, count_formulas, with_cells
from gmmnet.tasks.inputs import ModelTable

_notify = logging.getLogger("gmmnet").info


class _Filled(NamedTuple):
    batch: TableBatch  # as it was read
    blank: np.ndarray  # (r, the model's columns)
    rows: np.ndarray  # encoded, with no blanks
    new_cells: list[list[str]]  # each column's, as text

    def texts(self, names: Sequence[str]) -> dict[str, Column]:
        """The batch's, with the new cells in the model's columns, which the table calls `names`."""
        return self.batch.texts | {
            name: with_cells(self.batch.texts[name], self.blank[:, at], self.new_cells[at])
            for at, name in enumerate(names)
            if self.new_cells[at]
        }


def as_csv(mixture: Mixture, data: ModelTable, jobs: int | None) -> Generator[bytes, None, None]:
    """Every column of the table. The header waits for the first batch, so most refusals come before it."""
    table, formulas = data.table, 0
    header = csv_header([*table.headings.values()]) if table.has_header else b""
    for filled in _filled_batches(mixture, data, [*table.headings], jobs):
        columns = [*filled.texts(data.columns).values()]
        formulas += sum(map(count_formulas, columns))
        yield header + csv_rows(columns)
        header = b""
    yield header
    if formulas:
        _notify(f"Cells that a spreadsheet would run as formulas now start with an apostrophe: {formulas:,}.")


def as_parquet(mixture: Mixture, data: ModelTable, jobs: int | None) -> Generator[bytes, None, None]:
    """Parquet keeps all its types. From any other format, the model's numbers become floats."""
    from gmmnet.tables.parquet_copying import Replacement, copied_pieces
    from gmmnet.tables.parquet_writing import parquet_pieces

    table, levels = data.table, mixture.header.columns.levels
    if hasattr(table.reader, "stored_tables"):
        replacements = (
            {
                table.position(name): Replacement(
                    blank[:, at], texts[at], None if at in levels else rows[:, at]
                )
                for at, name in enumerate(data.columns)
            }
            for _, blank, rows, texts in _filled_batches(mixture, data, data.columns, jobs)
        )
        yield from copied_pieces(table.reader, replacements)
        return
    given = {} if table.has_header else dict(zip(data.columns, mixture.columns or (), strict=False))
    given = given if set(given.values()).isdisjoint(table.headings) else {}
    names = [
        given.get(column, heading or f"__index_level_{at}__")  # which is pandas' name for no name
        for at, (column, heading) in enumerate(table.headings.items())
    ]

    def columns(filled: _Filled) -> list[Column]:
        texts, inputs = filled.texts(data.columns), enumerate(data.columns)
        rows = filled.rows.astype(filled.batch.rows.dtype)
        own = {name: texts[name] if at in levels else rows[:, at] for at, name in inputs}
        return [*(filled.batch.stored | own).values()]

    batches = map(columns, _filled_batches(mixture, data, [*table.headings], jobs))
    yield from parquet_pieces(names, next(batches, [arrow.from_strings([])] * len(names)), batches)


def _filled_batches(
    mixture: Mixture, data: ModelTable, texts: Sequence[str], jobs: int | None
) -> Iterator[_Filled]:
    rules, cells, rows = mixture.header.columns.rules, 0, 0
    flags: dict[str, tuple[str, str] | None] = {}
    for batch in data.batches(f"Filling {data.table.name}", texts):
        blank = np.isnan(np.asarray(batch.rows))
        for at in mixture.header.columns.levels:
            blank[:, at] = rules[at].are_blank(batch.coded(data.columns[at]))
        flags = {name: flags.get(name) or flag_words(batch.texts[name]) for name in data.columns}
        filled = mixture.filled_rows(batch.rows, blank, jobs)
        new_cells = [
            _spelt(rule, filled[blank[:, at], at].tolist(), flags[name], batch.decimal_mark)
            for at, (rule, name) in enumerate(zip(rules, data.columns, strict=True))
        ]
        cells, rows = cells + int(blank.sum()), rows + int(blank.any(axis=1).sum())
        yield _Filled(batch, blank, filled, new_cells)
    _notify(f"Filled {cells:,} blank cell{'s' * (cells != 1)} in {rows:,} row{'s' * (rows != 1)}.")
    point_out_marks(rules, "so it was left as it is. If it means missing, fit again with")


def point_out_marks(rules: Sequence[Rule], remedy: str = "and no blank. If it means missing, pass") -> None:
    """R writes every blank as NA, but it is also a region and a grade, so text keeps it as typed."""
    for rule in rules:
        for mark in filter(MISSING.__contains__, rule.levels.values if rule.levels else ()):
            _notify("%s is a level of column %r, %s --missing %s.", quote(mark), rule.name, remedy, mark)


def _spelt(rule: Rule, cells: list[float], flags: tuple[str, str] | None, decimal_mark: str) -> list[str]:
    """`flags` are the column's words for 0 and 1, if it has any. A number among those would be refused."""
    if rule.levels is None:
        return [flags[cell > 0.5] if flags else rule.unit.text(cell, decimal_mark) for cell in cells]
    values = ("" if (value := rule.value(cell)) is None else value for cell in cells)
    return [
        repr(value).removesuffix(".0").replace(".", decimal_mark or ".")
        if isinstance(value, float)
        else str(value)
        for value in values
    ]
