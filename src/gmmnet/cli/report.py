"""gmmnet report"""

from pathlib import Path
from typing import Annotated

from gmmnet.cli import console, options, outputs


def report(
    model: options.ModelPath,
    output: Annotated[Path, options.output("FILE", "The HTML file to write.")],
    table: options.OptionalTablePath = None,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Write one HTML page about a model and a table."""
    from gmmnet import storage
    from gmmnet.cli import inputs
    from gmmnet.report.page import render

    outputs.check_destination(output, model, table)
    outputs.check_suffix(output, ".html", "report writes an HTML page")
    loaded = storage.load(model)
    if table is None:
        page = render(loaded, title=model.name)
    else:
        with inputs.open_for(loaded, inputs.TableArgument(table, sheet, decimal), target) as data:
            batches = data.labelled_batches(f"Reading {data.table.name}")
            page = render(loaded, batches, title=model.name, table=Path(data.table.name).name)
    with outputs.draft_of(output) as draft:
        draft.write_text(page, "utf-8", errors="replace")
    console.say(f"Wrote {output}.")
