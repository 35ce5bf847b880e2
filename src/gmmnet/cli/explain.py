"""gmmnet explain"""

import decimal
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gmmnet.base.errors import RefusalError
from gmmnet.cli import console, costs, options
from gmmnet.cli.results import check_table_output, is_parquet, write_table
from gmmnet.report.wording import percent

if TYPE_CHECKING:
    from gmmnet.mixture import Mixture
    from gmmnet.tasks.explanations import ExplainedRow

_MOST_BLANKS = 8


def explain(
    model: options.ModelPath,
    table: options.TablePath,
    row: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="A row to explain: 1 is the first of data. May be repeated."),
    ] = None,
    output: Annotated[
        Path | None, options.output("FILE", "A .csv or .parquet file of reasons, by default for every row.")
    ] = None,
    tolerance: Annotated[
        list[str] | None,
        typer.Option(metavar="COL=T", help="Prove how many times T the cell can move. May be repeated."),
    ] = None,
    fixed: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column that must stay as it is in another row. May be repeated."),
    ] = None,
    keep: options.Naming = None,
    cost: costs.CostOption = None,
    contamination: options.Contamination = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
) -> None:
    """Say why rows got their labels, which cells are odd, and what would change the label."""
    from gmmnet.report.reasons import KEY
    from gmmnet.tasks import explanations, inputs

    destination = check_table_output("explain", output, model, table)
    request = explanations.Request(row or (), dict(map(_tolerance, tolerance or ())), fixed or ())
    if len(request.tolerances) < len(tolerance or ()):
        raise RefusalError("--tolerance names a column twice. Give it once.")
    if fixed and (output or not row):
        raise RefusalError("--fixed is for rows that are explained in words. Give --row, and no -o.")
    mixture = costs.applied(inputs.load_mixture(model, "explain"), cost, contamination)
    argument = inputs.TableArgument(table, sheet, decimal, header, missing)
    with inputs.open_for(mixture, argument, keep=keep or ()) as data:
        if output or not row:
            pieces = explanations.as_parquet if is_parquet(destination) else explanations.as_csv
            write_table(pieces(mixture, data, request), destination)
            return
        rows = explanations.explained_rows(mixture, data, request)
    # A line end in a name or a level must not pass for a line of the answer.
    console.say(*(line.replace("\n", r"\n") for each in rows for line in _lines(each, mixture)))
    if len(mixture.classes) > 1:
        console.say("", *console.wrapped(f"{KEY} All of this describes the model, and is not advice."))


def _tolerance(text: str) -> tuple[str, float]:
    column, _, amount = text.rpartition("=")
    with suppress(ValueError):
        if column:
            return column, float(amount)
    raise RefusalError(f"--tolerance must be a column and an amount, as in temp=0.5, not {text!r}.")


def _lines(row: "ExplainedRow", mixture: "Mixture") -> Iterator[str]:
    from gmmnet.tables.names import listing

    reason = row.reason
    title, kinds = ("cluster ", "clusters") if mixture.header.kind == "clusters" else ("", "classes")
    classes = [f"{title}{label}" for label in mixture.classes.tolist()]
    heading = f"Row {row.number}" + "".join(f" ({name} = {cell})" for name, cell in row.names.items())
    if len(classes) > 1:
        own, next_best = (reason.probabilities[index] for index in (reason.label, reason.runner_up))
        rival = f"{classes[reason.runner_up]} ({percent(next_best)})"
        rival = f"with runner-up {rival}" if own >= next_best else f"as it costs more to miss than {rival}"
        truth = "" if row.other_label is None else f" The table says {row.other_label}."
        yield f"{heading}: {classes[reason.label]} ({percent(own)}), {rival}.{truth}"
        for driver in reason.drivers:
            yield f"  {driver.amount} for {classes[driver.favours]}: {driver.cell}{driver.company}"
        if reason.is_outlier:
            yield f"  An outlier: it looks like none of the {kinds}."
    elif mixture.header.can_flag:
        yield f"{heading}: {'an outlier' if reason.is_outlier else 'not an outlier'}."
    else:
        yield f"{heading}: the model has no outlier threshold."
    for cell in reason.surprising:
        yield f"  Surprising: {cell}"
    if odd := reason.odd_together:
        yield f"  {'Odd together' if len(odd) > 1 else 'Unusual'}: {'; '.join(map(str, odd))}"
    if row.blanks:
        yield f"  Blank or unknown: {listing(row.blanks, _MOST_BLANKS, str)}"
    if other := row.alternative:
        changes = " and ".join(f"{name} = {new} instead of {old}" for name, new, old in other.changes)
        yield f"  It would be {classes[other.label]} with {changes}."
    elif len(classes) > 1:
        yield "  No change of one or two cells was found that gives another label."
    if row.margin:
        yield f"  {_margin(*row.margin)}"


def _margin(radius: float, distance: float) -> str:
    """Each figure is rounded in the direction that keeps it true."""
    if math.isinf(radius):
        return "Proved: the cells that have a tolerance cannot change the label."
    proved, found = (
        decimal.Context(prec=3, rounding=rounding).create_decimal(value)
        for value, rounding in ((radius, decimal.ROUND_DOWN), (distance, decimal.ROUND_UP))
    )
    change = "No change was found." if math.isinf(distance) else f"It can change within {found:f} times."
    return f"Proved: the label holds within {proved:f} times the tolerances. {change}"
