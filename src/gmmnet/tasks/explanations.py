"""The reasons for a table's rows: a few chosen ones, or all of them as a table."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns.levels import OTHER
from gmmnet.mixture import Mixture
from gmmnet.report.evaluation import class_indices, predicted_indices
from gmmnet.report.norms import spell_cell
from gmmnet.report.reasons import MOST_DRIVERS, Reason, Reasoner
from gmmnet.report.shortlist import Typed
from gmmnet.tables import TableBatch, arrow, csv_header, csv_rows
from gmmnet.tables.writing import Column
from gmmnet.tasks.inputs import ModelTable
from gmmnet.tasks.predictions import kept_names

CELLS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Request:
    numbers: Sequence[int]  # of the rows, counting from 1; none means all
    tolerances: Mapping[str, float]  # none means that no margin is proved
    fixed: Sequence[str] = ()  # the columns that a counterfactual must leave alone


@dataclass(frozen=True)
class Alternative:
    """The nearest row that was found with another label."""

    label: int  # a class index
    changes: list[tuple[str, str, str]]  # each a column, its new value and its old one


@dataclass(frozen=True)
class ExplainedRow:
    number: int  # counting the rows of data from 1
    names: Typed  # its cells in the columns that tell rows apart
    reason: Reason
    other_label: str | None  # the table's label, if it is not the model's
    blanks: list[str]  # the columns whose cells are blank, or hold a level that the model has never seen
    alternative: Alternative | None
    margin: tuple[float, ...]  # the radius and the distance, if there are tolerances


def explained_rows(mixture: Mixture, data: ModelTable, request: Request) -> list[ExplainedRow]:
    """In the order asked for."""
    target = data.target if mixture.header.kind == "classifier" else None
    columns, reasoner, naming, found = mixture.header.columns, Reasoner(mixture), data.naming_columns, {}
    for batch, places, here in _chosen(data, request.numbers, [target] if target else []):
        labels = batch.labels(target).take(places) if target else None
        truth, rows = class_indices(mixture.classes, labels, len(places)), batch.rows[places]
        typed = [*map(data.typed_cells(batch), places.tolist())]
        margins, alternatives = _margins(mixture, rows, request), _alternatives(mixture, rows, typed, request)
        for at, reason in enumerate(reasoner.reasons(rows, typed)):
            is_other = labels and labels.codes[at] >= 0 and truth[at] != reason.label
            other_label = labels.distinct[labels.codes[at]] if labels and is_other else None
            blanks = [
                columns.shown_name(position)
                for position, cell in enumerate(rows[at])
                if cell != cell or (position in columns.levels and cell == OTHER)
            ]
            names = {name: typed[at][name] for name in naming if typed[at][name]}
            number, margin = int(here[at]), tuple(float(each[at]) for each in margins.values())
            found[number] = ExplainedRow(number, names, reason, other_label, blanks, alternatives[at], margin)
    return [found[number] for number in dict.fromkeys(request.numbers)]


def _margins(mixture: Mixture, rows: np.ndarray, request: Request) -> dict[str, np.ndarray]:
    if not request.tolerances:
        return {}
    found = mixture.robustness(mixture.finite_rows(rows), request.tolerances)
    return {"radius": found.radius, "distance": found.distance}


def _alternatives(
    mixture: Mixture, rows: np.ndarray, typed: Sequence[Typed], request: Request
) -> list[Alternative | None]:
    if len(mixture.classes) == 1:
        return [None] * len(rows)
    columns, rows = mixture.header.columns, mixture.finite_rows(rows)
    others = columns.as_encoded(np.asarray(mixture.counterfactual(rows, fixed=request.fixed)))
    found: list[Alternative | None] = []
    for old, new, texts, label in zip(rows, others, typed, predicted_indices(mixture, others), strict=True):
        changes = [
            (name, spell_cell(columns, at, new[at]), spell_cell(columns, at, old[at], typed=texts.get(name)))
            for at in np.flatnonzero(np.nan_to_num(new - old)).tolist()
            for name in [columns.shown_name(at)]
        ]
        found.append(Alternative(int(label), changes) if changes else None)
    return found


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


def as_csv(mixture: Mixture, data: ModelTable, request: Request) -> Generator[bytes, None, None]:
    """The header waits for the first batch, so that most refusals come before any output."""
    header, pieces = (
        csv_header(_names(mixture, data, request)),
        map(csv_rows, _batches(mixture, data, request, False)),
    )
    yield header + next(pieces, b"")
    yield from pieces


def as_parquet(mixture: Mixture, data: ModelTable, request: Request) -> Generator[bytes, None, None]:
    from gmmnet.tables.parquet_writing import parquet_pieces

    names, batches = _names(mixture, data, request), _batches(mixture, data, request, True)
    yield from parquet_pieces(names, next(batches, [arrow.from_strings([])] * len(names)), batches)


def _names(mixture: Mixture, data: ModelTable, request: Request) -> list[str]:
    names = ["row", *as_columns(mixture, []), *["radius", "distance"] * bool(request.tolerances)]
    return [*kept_names(data.naming_columns, names), *names]


def _batches(
    mixture: Mixture, data: ModelTable, request: Request, keeps_types: bool
) -> Iterator[list[Column]]:
    reasoner, naming = Reasoner(mixture), data.naming_columns
    for batch, places, here in _chosen(data, request.numbers, []):
        typed = [*map(data.typed_cells(batch), places.tolist())]
        found = as_columns(mixture, reasoner.reasons(batch.rows[places], typed, is_bulk=True))
        found |= _margins(mixture, batch.rows[places], request)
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
    data: ModelTable, numbers: Sequence[int], texts: Sequence[str]
) -> Iterator[tuple[TableBatch, np.ndarray, np.ndarray]]:
    """Each batch that has a wanted row, with those rows' places and numbers. No numbers means every row.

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
