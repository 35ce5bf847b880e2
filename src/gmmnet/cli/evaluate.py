"""gmmnet evaluate"""

from typing import TYPE_CHECKING, Any

from gmmnet.cli import console, options
from gmmnet.errors import RefusalError

if TYPE_CHECKING:
    from gmmnet.report.evaluation import Evaluation

_MOST_GRID_CLASSES = 26
_COMMON_MISTAKES = 15


def evaluate(
    model: options.ModelPath,
    table: options.TablePath,
    as_json: options.AsJson = False,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Measure a model on a table with known labels."""
    from gmmnet import storage
    from gmmnet.cli import inputs
    from gmmnet.report import evaluation

    loaded = storage.load(model)
    with inputs.open_for(loaded, inputs.TableArgument(table, sheet, decimal), target) as data:
        name = data.table.name
        if data.target is None and not evaluation.is_density(loaded):
            recorded = inputs.recorded_target(loaded)
            lack = f"no column {recorded!r}" if recorded else "no column that is known to hold the labels"
            raise RefusalError(f"{name} has {lack}. Name the column of true labels with --target.")
        totals = evaluation.evaluate(loaded, data.labelled_batches(f"Evaluating on {name}"))
    if data.target and not totals.labelled:
        raise RefusalError(f"{name}, column {data.target!r}: every label is blank. Name another --target.")
    if as_json:
        console.say_json(_fields(totals))
    else:
        console.say(*console.grid(_figures(totals), left=(0, 1)), *_mistakes(totals))


def _fields(totals: "Evaluation") -> dict[str, Any]:
    return {
        "error": totals.error,
        "log_loss": totals.log_loss,
        "confusion": totals.confusion.tolist(),
        "classes": totals.classes.tolist(),
        "rows": totals.rows,
        "labelled": totals.labelled,
        "unseen": totals.unseen,
        "mean_log_density": totals.mean_log_density,
        "outliers": totals.outliers,
        "certified": totals.certified,
    }


def _figures(totals: "Evaluation") -> list[tuple[str, str]]:
    from gmmnet.tables.names import listing

    def share(part: int, whole: int) -> str:
        return f"{part / whole:.2%} ({part:,} of {whole:,})"

    figures = [("Rows", f"{totals.rows:,}")]
    if totals.labelled:
        figures.append(("Error", share(totals.mistakes, totals.labelled)))
    if totals.log_loss is not None:
        figures.append(("Log loss", f"{totals.log_loss:.4f}"))
    if not totals.labelled and totals.mean_log_density is not None:
        figures.append(("Mean log-density", f"{totals.mean_log_density:.6g}"))
    for name, rows in (("Outliers", totals.outliers), ("Certified", totals.certified)):
        if rows is not None:
            figures.append((name, share(rows, totals.rows)))
    if 0 < totals.labelled < totals.rows:
        figures.append(("Blank labels", f"{totals.rows - totals.labelled:,}, left out of the error"))
    if totals.unseen:
        figures.append(
            ("Unseen labels", f"{totals.unseen:,}, counted as errors: {listing(totals.unseen_labels)}")
        )
    return figures


def _mistakes(totals: "Evaluation") -> list[str]:
    """The confusion matrix or, where that would be too wide to read, its largest mistakes."""
    import numpy as np

    if not totals.labelled:
        return []
    classes, counts = totals.classes.tolist(), totals.confusion
    if len(classes) <= _MOST_GRID_CLASSES:
        rows = [[label, *row] for label, row in zip(classes, counts.tolist(), strict=True)]
        return ["", *console.grid([["true \\ predicted", *classes], *rows])]
    wrong = [(-counts[true, given], true, given) for true, given in np.argwhere(counts) if true != given]
    rows = [[classes[true], classes[given], -rank] for rank, true, given in sorted(wrong)[:_COMMON_MISTAKES]]
    return ["", *console.grid([["true", "predicted", "rows"], *rows], left=(0, 1))] if rows else []
