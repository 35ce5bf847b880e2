"""The public workflows. A model is a Mixture, a Network, or a fitted estimator or pipeline."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gmmnet import verification
from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath, as_path
from gmmnet.columns import cells
from gmmnet.models import Model, as_mixture, as_model
from gmmnet.report import evaluation
from gmmnet.report.evaluation import Batch, LabelledRows
from gmmnet.report.reasons import Reasoner
from gmmnet.report.shortlist import TypedCells
from gmmnet.tasks import explanations, outputs
from gmmnet.tasks.inputs import naming_column


def verify(model: Any, path: StrPath, X: Any = None) -> verification.Verdict:
    """Run a .gmmnet, .onnx, .h or .tflite network in its real runtime, against the model that it came from.

    The rows are the model's own samples, probes that look for faults, and X. The result's `passed` is false
    if the file breaks its certificate or belongs to another model, and printing the result says why.
    """
    origin = as_model(model)
    rows = None if X is None else (rows for rows, _ in labelled_batches(origin, X, None))
    return verification.verify(origin, path, rows)


def evaluate(model: Any, X: Any, y: Any = None) -> dict[str, Any]:
    """The figures of `gmmnet evaluate --json`. In `y`, None and NaN mark a row without a label.

    For a density, `y` is 1 or True for the known anomalies, and 0 or False for the other rows.
    """
    value = as_model(model)
    totals = evaluation.evaluate(value, labelled_batches(value, X, y))
    if not totals.rows:
        raise RefusalError("There is nothing to evaluate: X has no rows.")
    return totals.as_fields()


def reasons(model: Any, X: Any) -> dict[str, np.ndarray]:
    """The columns that `gmmnet explain -o` writes, by name, with an entry for each row of X."""
    mixture, first = as_mixture(model), 0
    reasoner, typed = Reasoner(mixture), _typed_cells(mixture, X)[1]
    parts = [explanations.as_columns(mixture, [])]
    step = max(1, explanations.CELLS_AT_ONCE // mixture.header.columns.width)
    for rows, _ in labelled_batches(mixture, X, None):
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            found = reasoner.reasons(part, [*map(typed, range(first, first + len(part)))], is_bulk=True)
            parts.append(explanations.as_columns(mixture, found))
            first += len(part)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def write_report(model: Any, path: StrPath, X: Any = None, y: Any = None) -> None:
    """Write one HTML page about a model and, if they are given, its results on X and y."""
    value, destination = as_model(model), as_path(path)
    if X is None and y is not None:
        raise RefusalError("y labels the rows of X, but there is no X. Give both, or neither.")
    outputs.check_suffix(destination, ".html", "write_report writes an HTML page")
    outputs.check_destination(destination)
    kept, typed = _typed_cells(value, X)
    batches = None if X is None else ((*batch, typed) for batch in labelled_batches(value, X, y))
    write_page(value, destination, batches, destination.stem, kept=kept)


def write_page(
    model: Model,
    destination: Path,
    batches: Iterable[Batch] | None,
    title: str,
    table: str | None = None,
    spare_columns: Sequence[str] = (),
    kept: Sequence[str] = (),
) -> None:
    from gmmnet.report.page import render  # only this needs matplotlib

    page = render(model, batches, title=title, table=table, spare_columns=spare_columns, kept=kept)
    with outputs.draft_of(destination) as draft:
        draft.write_text(page, "utf-8", errors="replace")


def _typed_cells(model: Model, X: Any) -> tuple[list[str], TypedCells]:
    """Any column that names the rows, and the cells as typed. Only a frame in memory has them to hand."""
    from gmmnet.estimators import inputs

    columns = model.header.columns
    if X is None or inputs.is_dask(X) or not columns.names or (frame := cells.as_frame(X)) is None:
        return [], lambda _at: {}
    series = {str(each.name): each for each in frame.iter_columns()}
    kept = naming_column([name for name in series if name not in columns.names])
    wanted = [name for name in (*kept, *map(columns.shown_name, columns.levels)) if name in series]
    coded = {name: cells.coded(series[name], name) for name in wanted}
    return kept, lambda at: {
        name: "" if codes[at] < 0 or (cell := distinct[codes[at]]) is None else str(cell)
        for name, (distinct, codes) in coded.items()
    }


def labelled_batches(model: Model, X: Any, y: Any) -> Iterator[LabelledRows]:
    """An array, a frame or a tensor as one batch, or a Dask collection a block at a time."""
    from gmmnet.estimators import inputs, lazy  # and only this needs scikit-learn

    columns, first_row = model.header.columns, 0
    if inputs.is_dask(X):
        delayed = lazy.as_chunks(lazy.as_row_blocks(X, columns), columns, y, None, None)
        chunks: Iterable[Any] = (chunk.compute() for chunk in delayed)
    else:
        chunks = [inputs.as_chunk(columns.rows(X), columns, y, None, None)]
    for chunk in chunks:
        rows = columns.rows(chunk.rows)
        columns.refuse_infinity(rows, first_row)
        first_row += len(rows)
        yield rows, chunk.labels
