"""The public workflows. A model is a Mixture, a Network, or a fitted estimator or pipeline."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gmmnet import verification
from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath, as_path
from gmmnet.models import Model, as_model
from gmmnet.report import evaluation
from gmmnet.report.evaluation import LabelledRows
from gmmnet.tasks import outputs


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


def write_report(model: Any, path: StrPath, X: Any = None, y: Any = None) -> None:
    """Write one HTML page about a model and, if they are given, its results on X and y."""
    value, destination = as_model(model), as_path(path)
    if X is None and y is not None:
        raise RefusalError("y labels the rows of X, but there is no X. Give both, or neither.")
    outputs.check_suffix(destination, ".html", "write_report writes an HTML page")
    outputs.check_destination(destination)
    write_page(value, destination, None if X is None else labelled_batches(value, X, y), destination.stem)


def write_page(
    model: Model,
    destination: Path,
    batches: Iterable[LabelledRows] | None,
    title: str,
    table: str | None = None,
    spare_columns: Sequence[str] = (),
) -> None:
    from gmmnet.report.page import render  # only this needs matplotlib

    page = render(model, batches, title=title, table=table, spare_columns=spare_columns)
    with outputs.draft_of(destination) as draft:
        draft.write_text(page, "utf-8", errors="replace")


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
