"""A table's predictions as CSV or Parquet, made a batch at a time so that memory stays bounded."""

import logging
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gmmnet.base import logspace
from gmmnet.base.threads import fed_thread_count, in_order
from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.network import Network
from gmmnet.tables import TableBatch, arrow, coded_column, csv_header, csv_rows
from gmmnet.tables.names import quote
from gmmnet.tables.writing import Column
from gmmnet.tasks.drift import DriftNotice
from gmmnet.tasks.inputs import ModelTable

_CELLS_AT_ONCE = 2**18  # of output, for each thread

_notify = logging.getLogger("gmmnet").info


def as_csv(
    model: Model, data: ModelTable, jobs: int | None, scheduler: str | None
) -> Generator[bytes, None, None]:
    """The header waits for the first batch, so that most refusals come before any output."""
    header = csv_header(_names(model, data))
    pieces = _in_order(partial(_lines, model), _batches(model, data), jobs, scheduler)
    yield header + next(pieces, b"")
    yield from pieces


def as_parquet(
    model: Model, data: ModelTable, jobs: int | None, scheduler: str | None
) -> Generator[bytes, None, None]:
    """Labels and kept columns have their own types."""
    from gmmnet.tables.parquet_writing import parquet_pieces

    names, nothing = _names(model, data), np.empty((0, model.header.columns.width))
    empty = [*(arrow.from_strings([]) for _ in data.kept), *_typed_results(model, nothing)]
    batches = _in_order(partial(_columns, model), _batches(model, data), jobs, scheduler)
    yield from parquet_pieces(names, next(batches, empty), batches)


def _names(model: Model, data: ModelTable) -> list[str]:
    names = list(_results(model, np.empty((0, model.header.columns.width))))
    return [*kept_names(data.kept, names), *names]


def _in_order(
    work: Callable[[TableBatch], Any], batches: Iterator[TableBatch], jobs: int | None, scheduler: str | None
) -> Iterator[Any]:
    if scheduler is None:
        return in_order(work, batches, jobs or fed_thread_count(None))
    from gmmnet.fitting.table import workers

    return workers.ordered_map(scheduler, work, batches)


def _batches(model: Model, data: ModelTable) -> Iterator[TableBatch]:
    warn_of_blanks, most = isinstance(model, Network), model.most_blanks if isinstance(model, Network) else 0
    drift = DriftNotice(model.header) if model.header.profile else None
    for batch in data.batches(f"Labelling {data.table.name}", data.kept, drift):
        if warn_of_blanks and (blank := _blank_counts(model, batch.rows) > most).any():
            warn_of_blanks = False
            _notify(
                "This network cannot score a row with %s, such as row %d, so it gets no label. "
                "Use the mixture, or compile it with more --blanks.",
                f"more than {most} blank or wild numbers" if most else "a blank or wild number",
                batch.row_numbers[blank.argmax()],
            )
        yield from batch.split(max(1, _CELLS_AT_ONCE // (len(model.classes) + 3)))


def _blank_counts(model: Model, rows: np.ndarray) -> np.ndarray:
    return np.isnan(model.header.blanking.without_wild(rows)).sum(axis=1)


def kept_names(kept: list[str], results: list[str]) -> list[str]:
    """The true labels are often called "label" too."""
    taken, names = {*kept, *results}, []
    for column in kept:
        name = column
        while column in results and name in taken:
            name = f"input_{name}"
        if name != column:
            _notify("The kept column %s is written as %s.", quote(column), quote(name))
        names.append(name)
    return names


def _lines(model: Model, batch: TableBatch) -> bytes:
    return csv_rows([*batch.texts.values(), *_results(model, batch.rows).values()])


def _columns(model: Model, batch: TableBatch) -> list[Column]:
    return [*batch.stored.values(), *_typed_results(model, batch.rows)]


def _typed_results(model: Model, rows: np.ndarray) -> list[Column]:
    results = _results(model, rows)
    if isinstance(labels := results.get("label"), pa.DictionaryArray) and model.classes.dtype.kind in "biuf":
        results["label"] = arrow.from_numpy(model.classes).take(labels.indices)
    return [*results.values()]


def _results(model: Model, rows: np.ndarray) -> dict[str, Column]:
    """The output's columns by name."""
    rows = model.header.columns.as_encoded(rows)
    return _of_mixture(model, rows) if isinstance(model, Mixture) else _of_network(model, rows)


def _of_mixture(model: Mixture, rows: np.ndarray) -> dict[str, Column]:
    log_density, results = model.score_samples(rows, n_jobs=1), {}
    if model.header.kind != "density":
        shares, costs = model.predict_proba(rows, n_jobs=1), model.header.costs
        is_scored = log_density > -np.inf
        if len(far := np.flatnonzero(~is_scored)):  # but a wild cell or a constant column spoils no label
            is_scored[far] = (model.relative_log_joint(rows[far], 1) > -np.inf).any(axis=1)
        best = (shares if costs is None else shares * costs).argmax(axis=1)
        results = _by_class(model, "p_", shares, best, is_scored)
    results["log_density"] = log_density
    if model.outlier_threshold is not None:
        results["outlier"] = model.outlier_scores(rows, 1, log_density) < model.outlier_threshold
    return results


def _of_network(model: Network, rows: np.ndarray) -> dict[str, Column]:
    if model.output == "raw":
        scores = model.scores(rows)
        return _by_class(model, "score_", scores, scores.argmax(axis=1), ~np.isnan(scores).any(axis=1))
    log_joint, results = model.log_joint(rows), {}
    log_density = logspace.log_sum_exp(log_joint)
    if model.header.kind != "density":
        best = model.best_classes(rows, log_joint)
        results = _by_class(model, "p_", logspace.softmax(log_joint), best, log_density > -np.inf)
    results["log_density"] = log_density
    if model.outlier_threshold is not None:
        results["outlier"] = model.compared_scores(rows, log_joint) < model.outlier_threshold
    return results | {"certified": model.are_certified(rows, log_joint)}


def _by_class(
    model: Model, prefix: str, scores: np.ndarray, best: np.ndarray, is_scored: np.ndarray
) -> dict[str, Column]:
    """A row that has no score is left blank, where the first class would pass for an answer."""
    labels = [str(label) for label in model.classes.tolist()]
    columns = {
        prefix + label: arrow.from_numpy(column, is_scored)
        for label, column in zip(labels, scores.T, strict=True)
    }
    return {"label": coded_column(labels, np.where(is_scored, best, -1))} | columns
