"""The reasons for a table's rows: a few chosen ones, or all of them as a table."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns.levels import UNKNOWN
from gmmnet.mixture import Mixture
from gmmnet.report.evaluation import class_indices
from gmmnet.report.reasons import MOST_DRIVERS, Reason, Reasoner
from gmmnet.report.shortlist import Typed
from gmmnet.tables import TableBatch, arrow, csv_header, csv_rows
from gmmnet.tables.writing import Column
from gmmnet.tasks.inputs import ModelTable
from gmmnet.tasks.predictions import kept_names

CELLS_AT_ONCE = 2**16


@dataclass(frozen=True)
class ExplainedRow:
    number: int  # counting the rows of data from 1
    cells: np.ndarray  # encoded
    names: Typed  # its cells in the columns that tell rows apart
    reason: Reason
    other_label: str | None  # the table's label, if it is not the model's
    blanks: list[str]  # the columns whose cells are blank, or hold a level that the model has never seen


def explained_rows(mixture: Mixture, data: ModelTable, numbers: Sequence[int]) -> list[ExplainedRow]:
    """In the order asked for."""
    target = data.target if mixture.header.kind == "classifier" else None
    columns, reasoner, naming, found = mixture.header.columns, Reasoner(mixture), data.naming_columns, {}
    for batch, places, here in _chosen(data, numbers, [target] if target else []):
        labels = batch.labels(target).take(places) if target else None
        truth, rows = class_indices(mixture.classes, labels, len(places)), batch.rows[places]
        typed = [*map(data.typed_cells(batch), places.tolist())]
        for at, reason in enumerate(reasoner.reasons(rows, typed)):
            is_other = labels and labels.codes[at] >= 0 and truth[at] != reason.label
            other_label = labels.distinct[labels.codes[at]] if labels and is_other else None
            blanks = [
                columns.shown_name(position)
                for position, cell in enumerate(rows[at])
                if cell != cell or (position in columns.levels and cell == UNKNOWN)
            ]
            names = {name: typed[at][name] for name in naming if typed[at][name]}
            found[int(here[at])] = ExplainedRow(int(here[at]), rows[at], names, reason, other_label, blanks)
    return [found[number] for number in dict.fromkeys(numbers)]


def as_columns(mixture: Mixture, reasons: Sequence[Reason]) -> dict[str, np.ndarray]:
    """One entry for each row. A row with fewer reasons than others has empty text and no points."""
    classes, columns = mixture.classes, {}
    if len(classes) > 1:
        columns["label"] = classes[[reason.label for reason in reasons]]
        columns["probability"] = np.array([reason.probabilities[reason.label] for reason in reasons])
        for rank in range(MOST_DRIVERS):
            drivers = [reason.drivers[rank] if rank < len(reason.drivers) else None for reason in reasons]
            columns |= {
                f"column_{rank + 1}": _texts(each.cell.column if each else "" for each in drivers),
                f"reason_{rank + 1}": _texts(
                    f"{each.cell}{each.company}" if each else "" for each in drivers
                ),
                f"favours_{rank + 1}": _texts(classes[each.favours] if each else "" for each in drivers),
                f"points_{rank + 1}": np.array([round(each.points, 1) if each else 0.0 for each in drivers]),
            }
    if mixture.outlier_threshold is not None:
        columns["outlier"] = np.array([reason.is_outlier for reason in reasons], bool)
    odd = ("; ".join(map(str, reason.surprising or reason.odd_together)) for reason in reasons)
    return columns | {"odd_cells": _texts(odd)}


def as_csv(mixture: Mixture, data: ModelTable, numbers: Sequence[int] | None) -> Generator[bytes, None, None]:
    """The header waits for the first batch, so that most refusals come before any output."""
    header, pieces = csv_header(_names(mixture, data)), map(csv_rows, _batches(mixture, data, numbers, False))
    yield header + next(pieces, b"")
    yield from pieces


def as_parquet(
    mixture: Mixture, data: ModelTable, numbers: Sequence[int] | None
) -> Generator[bytes, None, None]:
    from gmmnet.tables.parquet_writing import parquet_pieces

    names, batches = _names(mixture, data), _batches(mixture, data, numbers, True)
    yield from parquet_pieces(names, next(batches, [arrow.from_strings([])] * len(names)), batches)


def _names(mixture: Mixture, data: ModelTable) -> list[str]:
    names = ["row", *as_columns(mixture, [])]
    return [*kept_names(data.naming_columns, names), *names]


def _batches(
    mixture: Mixture, data: ModelTable, numbers: Sequence[int] | None, keeps_types: bool
) -> Iterator[list[Column]]:
    reasoner, naming = Reasoner(mixture), data.naming_columns
    for batch, places, here in _chosen(data, numbers, []):
        typed = [*map(data.typed_cells(batch), places.tolist())]
        found = as_columns(mixture, reasoner.reasons(batch.rows[places], typed, is_bulk=True))
        kept = batch.stored if keeps_types else batch.texts
        yield [
            *(kept[name].take(arrow.from_numpy(places)) for name in naming),
            here,
            *(
                arrow.from_strings(each.tolist()) if each.dtype.kind in "OU" else each
                for each in found.values()
            ),
        ]


def _chosen(
    data: ModelTable, numbers: Sequence[int] | None, texts: Sequence[str]
) -> Iterator[tuple[TableBatch, np.ndarray, np.ndarray]]:
    """Each batch that has a wanted row, with those rows' places and numbers. None wants every row.

    The table is read only as far as the last of them.
    """
    seen = 0
    for whole in data.batches(f"Explaining {data.table.name}", [*data.typed_columns, *texts]):
        for batch in whole.split(max(1, CELLS_AT_ONCE // len(data.columns))):
            here = np.arange(seen, seen + len(batch.rows)) + 1
            places = np.flatnonzero(np.isin(here, numbers)) if numbers else np.arange(len(here))
            if len(places):
                yield batch, places, here[places]
            seen += len(here)
            if numbers and seen >= max(numbers):
                return
    if numbers:
        raise RefusalError(
            f"{data.table.name} has {seen:,} row{'s' * (seen != 1)} of data, so it has no row "
            f"{max(numbers):,}. Row 1 is the first below the header."
        )


def _texts(cells: Iterable[object]) -> np.ndarray:
    return np.array([*map(str, cells)], object)
