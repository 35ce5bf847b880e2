"""The commands that use a saved model: predict, impute, evaluate, report and show."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from gmmnet.cli import console, costs, options


def predict(
    model: options.ModelPath,
    table: options.TablePath,
    output: options.TableOutput = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column to copy to the output. May be repeated.")
    ] = None,
    cost: costs.CostOption = None,
    contamination: options.Contamination = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Label the rows of a table, as CSV or Parquet."""
    from gmmnet import storage
    from gmmnet.tasks import inputs, predictions

    output = check_table_output("predict", output, model, table)
    loaded = costs.applied(storage.load(model), cost, contamination)
    with inputs.open_for(
        loaded, inputs.TableArgument(table, sheet, decimal, header, missing), keep=keep or ()
    ) as data:
        pieces = predictions.as_parquet if is_parquet(output) else predictions.as_csv
        write_table(pieces(loaded, data, jobs, scheduler), output)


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
    from gmmnet.tasks import imputing, inputs

    output = check_table_output("impute", output, model, table)
    mixture = inputs.load_mixture(model, "impute")
    with inputs.open_for(mixture, inputs.TableArgument(table, sheet, decimal, header, missing)) as data:
        pieces = imputing.as_parquet if is_parquet(output) else imputing.as_csv
        write_table(pieces(mixture, data, jobs), output)


def check_table_output(command: str, output: Path | None, *inputs: Path) -> Path | None:
    """The file to write, or None for stdout."""
    from gmmnet.tasks import outputs

    if output is None or output == outputs.STANDARD_STREAM:
        outputs.check_stdout(*inputs)
        return None
    outputs.check_destination(output, *inputs)
    if not is_parquet(output):
        outputs.check_suffix(output, ".csv", f"{command} writes Parquet or plain CSV")
    return output


def is_parquet(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() in (".parquet", ".parq", ".pq")


def write_table(pieces: Generator[bytes, None, None], output: Path | None) -> None:
    from gmmnet.tasks import outputs

    with closing(pieces):
        if output is None:
            console.say_pieces(pieces)
        else:
            with outputs.draft_of(output) as draft, draft.open("wb") as file:
                file.writelines(pieces)


def evaluate(
    model: options.ModelPath,
    table: options.TablePath,
    as_json: options.AsJson = False,
    target: options.TargetColumn = None,
    cost: costs.CostOption = None,
    contamination: options.Contamination = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
) -> None:
    """Measure a model on a table with known labels, or a density on known anomalies."""
    from gmmnet import storage
    from gmmnet.cli import descriptions
    from gmmnet.tasks import inputs

    loaded = costs.applied(storage.load(model), cost, contamination)
    with inputs.open_for(
        loaded, inputs.TableArgument(table, sheet, decimal, header, missing), target
    ) as data:
        totals = data.evaluate(loaded)
    if as_json:
        console.say_json(totals.as_fields())
    else:
        console.say(*descriptions.evaluation_summary(totals))


def report(
    model: options.ModelPath,
    output: Annotated[Path, options.output("FILE", "The HTML file to write.")],
    table: options.OptionalTablePath = None,
    target: options.TargetColumn = None,
    keep: options.Naming = None,
    cost: costs.CostOption = None,
    contamination: options.Contamination = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
) -> None:
    """Write one HTML page about a model and a table."""
    from gmmnet import storage
    from gmmnet.tasks import inputs, outputs
    from gmmnet.tasks.workflows import write_page

    outputs.check_destination(output, model, table)
    outputs.check_suffix(output, ".html", "report writes an HTML page")
    loaded = costs.applied(storage.load(model), cost, contamination)
    if table is None:
        write_page(loaded, output, None, model.name)
    else:
        argument = inputs.TableArgument(table, sheet, decimal, header, missing)
        with inputs.open_for(loaded, argument, target, keep or ()) as data:
            batches = data.labelled_batches(f"Reading {data.table.name}", with_typed=True)
            name = Path(data.table.name).name
            write_page(loaded, output, batches, model.name, name, data.spare_columns, data.naming_columns)
            data.point_out_missing_labels(loaded)
    console.say(f"Wrote {output}.")


def show(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", readable=False, help="A .gmmnet, .onnx, .h or .tflite file.")
    ],
    as_json: options.AsJson = False,
) -> None:
    """Describe a mixture and how it was fitted, or a network and its certificate."""
    from gmmnet import storage
    from gmmnet.base.targets import EXPORT_SUFFIXES
    from gmmnet.cli import descriptions

    if model.suffix.lower() in EXPORT_SUFFIXES:
        from gmmnet.exporters.runtime import open_file

        with open_file(model) as runtime:
            stated = runtime.description
        console.say(*([stated.to_json()] if as_json else descriptions.of_export(stated)))
        return
    loaded = storage.load(model)
    if as_json:
        console.say_json(descriptions.as_fields(loaded))
    else:
        console.say(*descriptions.in_words(loaded))
