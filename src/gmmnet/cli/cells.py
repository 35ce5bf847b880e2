"""The commands that look at a table cell by cell: explain and impute."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from gmmnet.cli import console, options
from gmmnet.cli.results import check_table_output, is_parquet, write_table
from gmmnet.report.wording import brief, percent

if TYPE_CHECKING:
    from gmmnet.mixture import Mixture
    from gmmnet.report.reasons import DecidingCell, SurprisingCell
    from gmmnet.tasks.cells import ExplainedRow

_MOST_BLANKS = 8
_KEY = "A signed number is how far the log-odds against the runner-up would fall if that cell were blank."


def explain(
    model: options.ModelPath,
    table: options.TablePath,
    row: Annotated[
        list[int],
        typer.Option(min=1, metavar="N", help="A row to explain: 1 is the first of data. May be repeated."),
    ],
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
) -> None:
    """Say why rows got their labels, and which cells are surprising."""
    from gmmnet.tables.names import listing
    from gmmnet.tasks import cells, inputs

    mixture = cells.load_mixture(model, "explain")
    with inputs.open_for(mixture, inputs.TableArgument(table, sheet, decimal, header, missing)) as data:
        rows = cells.explained_rows(mixture, data, row)
    # A line end in a name or a level must not pass for a line of the answer.
    console.say(*(line.replace("\n", r"\n") for each in rows for line in _lines(each, mixture)))
    if any(each.reason.deciding or each.reason.opposing for each in rows):
        console.say("", _KEY)
        if telling := [*map(mixture.header.columns.shown_name, mixture.header.columns.telling_blanks)]:
            console.say(f"A blank is itself evidence in {listing(telling, _MOST_BLANKS)}.")


def impute(
    model: options.ModelPath,
    table: options.TablePath,
    output: options.TableOutput = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
    jobs: options.Jobs = None,
) -> None:
    """Fill the blank cells of a table, as CSV or Parquet."""
    from gmmnet.tasks import cells, inputs

    output = check_table_output("impute", output, model, table)
    mixture = cells.load_mixture(model, "impute")
    with inputs.open_for(mixture, inputs.TableArgument(table, sheet, decimal, header, missing)) as data:
        pieces = cells.imputed_parquet if is_parquet(output) else cells.imputed_csv
        write_table(pieces(mixture, data, jobs), output)


def _lines(row: "ExplainedRow", mixture: "Mixture") -> Iterator[str]:
    from gmmnet.tables.names import listing

    reason, classes, has_threshold = (
        row.reason,
        mixture.classes.tolist(),
        mixture.header.can_flag,
    )
    title, kinds = ("cluster ", "clusters") if mixture.header.kind == "clusters" else ("", "classes")
    if len(classes) > 1:
        label, runner_up = (
            f"{title}{classes[index]} ({percent(probability)})"
            for index, probability in zip(reason.classes, reason.probabilities, strict=True)
        )
        truth = "" if row.other_label is None else f" The table says {row.other_label}."
        yield f"Row {row.number}: {label}, with runner-up {runner_up}.{truth}"
        yield f"  Decided by: {_deciding(reason.deciding) or 'no one cell'}"
        if reason.opposing:
            yield f"  Against: {_deciding(reason.opposing)}"
        if reason.is_outlier:
            yield f"  An outlier: it looks like none of the {kinds}."
    else:
        verdict = "an outlier" if reason.is_outlier else "not an outlier"
        yield f"Row {row.number}: {verdict if has_threshold else 'the model has no outlier threshold'}."
    for cell in reason.surprising:
        yield f"  Surprising: {_surprising(cell)}"
    if not reason.surprising and reason.is_outlier and reason.least_usual:
        yield f"  No one cell is surprising. Least usual: {_surprising(reason.least_usual)}"
    if row.blanks:
        yield f"  Blank or unknown: {listing(row.blanks, _MOST_BLANKS, str)}"


def _deciding(cells: "Sequence[DecidingCell]") -> str:
    return ", ".join(f"{cell.column} = {cell.value} ({brief(cell.support, '+')})" for cell in cells)


def _surprising(cell: "SurprisingCell") -> str:
    return f"{cell.column} = {cell.value}, expected {cell.expected} ({brief(cell.surprise)} deviations off)"
