"""gmmnet verify"""

from pathlib import Path
from typing import Annotated

import typer

from gmmnet.cli import console, options


def verify(
    model: options.ModelPath,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", readable=False, help="A .gmmnet, .onnx, .h or .tflite network.")
    ],
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", readable=False, help="Check on these rows too.")
    ] = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Run a file in its real runtime against its model.

    The exit status is 1 if the file breaks its certificate.
    """
    from gmmnet import storage
    from gmmnet.cli import delivery, inputs

    loaded = storage.load(model)
    if data is None:
        verdict = delivery.verify(loaded, file)
    else:
        with inputs.open_for(loaded, inputs.TableArgument(data, sheet, decimal)) as matched:
            batches = matched.table.batches(matched.columns, description=f"Checking on {matched.table.name}")
            verdict = delivery.verify(loaded, file, (batch.rows for batch in batches))
    console.say(str(verdict))
    if not verdict.passed:
        raise typer.Exit(options.VERIFICATION_FAILED)
