"""gmmnet drift"""

from dataclasses import asdict

from gmmnet.cli import console, options


def drift(
    model: options.ModelPath,
    table: options.TablePath,
    as_json: options.AsJson = False,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
) -> None:
    """Name the columns that are not as they were in training."""
    from gmmnet import storage
    from gmmnet.tasks import inputs
    from gmmnet.tasks.drift import compare

    loaded = storage.load(model)
    with inputs.open_for(loaded, inputs.TableArgument(table, sheet, decimal, header, missing)) as data:
        batches = data.batches(f"Reading {data.table.name}")
        found = compare(loaded.header, (batch.rows for batch in batches), data.table.name)
    if as_json:
        console.say_json({"drifted": found.drifted, **asdict(found)})
    else:
        console.say(str(found))
