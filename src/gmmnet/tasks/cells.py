"""Fills the blank cells of a table."""

import logging
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from gmmnet import explaining, storage
from gmmnet.base.errors import RefusalError
from gmmnet.mixture import Mixture
from gmmnet.tables import TableBatch, arrow, csv_header, csv_rows
from gmmnet.tables.numbers import flag_words
from gmmnet.tables.writing import Column, count_formulas, with_cells
from gmmnet.tasks.inputs import ModelTable

_notify = logging.getLogger("gmmnet").info


def load_mixture(path: Path, command: str) -> Mixture:
    model = storage.load(path)
    if not isinstance(model, Mixture):
        raise RefusalError(
            f"{path} holds a network, which cannot leave a cell out. Give {command} the mixture that it was "
            "compiled from."
        )
    return model


def imputed_csv(mixture: Mixture, data: ModelTable, jobs: int | None) -> Generator[bytes, None, None]:
    """Every column of the table. The header waits for the first batch, so most refusals come before it."""
    table, formulas = data.table, 0
    header = csv_header([*table.headings.values()]) if table.has_header else b""
    for batch in _filled_batches(mixture, data, jobs):
        formulas += sum(map(count_formulas, batch.texts.values()))
        yield header + csv_rows([*batch.texts.values()])
        header = b""
    yield header
    if formulas:
        _notify(f"Cells that a spreadsheet would run as formulas now start with an apostrophe: {formulas:,}.")


def imputed_parquet(mixture: Mixture, data: ModelTable, jobs: int | None) -> Generator[bytes, None, None]:
    """The model's numbers as floats and its levels as text. The other columns keep their stored types."""
    from gmmnet.tables.parquet_writing import parquet_pieces

    table, levels = data.table, mixture.header.columns.levels
    given = {} if table.has_header else dict(zip(data.columns, mixture.columns or (), strict=False))
    given = given if set(given.values()).isdisjoint(table.headings) else {}
    names = [
        given.get(column, heading or f"__index_level_{at}__")  # which is pandas' name for no name
        for at, (column, heading) in enumerate(table.headings.items())
    ]

    def columns(batch: TableBatch) -> list[Column]:
        inputs = enumerate(data.columns)
        filled = {name: batch.texts[name] if at in levels else batch.rows[:, at] for at, name in inputs}
        return [*(batch.stored | filled).values()]

    batches = map(columns, _filled_batches(mixture, data, jobs))
    yield from parquet_pieces(names, next(batches, [arrow.from_strings([])] * len(names)), batches)


def _filled_batches(mixture: Mixture, data: ModelTable, jobs: int | None) -> Iterator[TableBatch]:
    """With both the rows and the texts filled."""
    fit, cells, rows = mixture.likelihood_fit, 0, 0
    flags: dict[str, tuple[str, str] | None] = {}
    for batch in data.batches(f"Filling {data.table.name}", [*data.table.headings]):
        blank = _blank_cells(mixture, data, batch)
        flags = {name: flags.get(name) or flag_words(batch.texts[name]) for name in data.columns}
        filled = explaining.filling(fit.components, fit.header.columns, batch.rows, blank, jobs)
        numbers = np.where(blank, filled, batch.rows).astype(batch.rows.dtype)
        texts = batch.texts | _refilled_texts(mixture, data, batch, blank, flags, filled)
        cells, rows = cells + int(blank.sum()), rows + int(blank.any(axis=1).sum())
        yield replace(batch, rows=numbers, texts=texts)
    _notify(f"Filled {cells:,} blank cell{'s' * (cells != 1)} in {rows:,} row{'s' * (rows != 1)}.")


def _blank_cells(mixture: Mixture, data: ModelTable, batch: TableBatch) -> np.ndarray:
    blank = np.isnan(np.asarray(batch.rows))
    for position, levels in mixture.header.columns.levels.items():
        blank[:, position] = levels.are_blank(*batch.coded(data.columns[position]))
    return blank


def _refilled_texts(
    mixture: Mixture,
    data: ModelTable,
    batch: TableBatch,
    blank: np.ndarray,
    flags: Mapping[str, tuple[str, str] | None],
    filled: np.ndarray,
) -> dict[str, Column]:
    """`flags` are each column's words for 0 and 1, if it has any. A number among those would be refused."""
    texts = {}
    for position in np.flatnonzero(blank.any(axis=0)).tolist():
        name, values = data.columns[position], filled[blank[:, position], position].tolist()
        if levels := mixture.header.columns.levels.get(position):
            values = [levels.values[int(code)] for code in values]
        elif words := flags[name]:
            values = [words[value > 0.5] for value in values]
        else:
            values = [float(f"{value:.15g}") for value in values]  # further digits are only rounding
        spelt = [_spelt(value, batch.decimal_mark) for value in values]
        texts[name] = with_cells(batch.texts[name], blank[:, position], spelt)
    return texts


def _spelt(value: object, decimal_mark: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal_mark)
    return "" if value is None else str(value)
