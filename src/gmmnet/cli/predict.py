"""gmmnet predict"""

import sys
from collections.abc import Iterable
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from gmmnet import progress
from gmmnet.cli import console, options, outputs


def predict(
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[
        Path | None, options.output("FILE", "The CSV file to write, instead of stdout.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column to copy to the output. May be repeated.")
    ] = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Label the rows of a table, as CSV."""
    from gmmnet import storage
    from gmmnet.cli import inputs, predictions

    if output is None or output == outputs.STANDARD_STREAM:
        output = None
        outputs.check_stdout(model, table)
    else:
        outputs.check_destination(output, model, table)
        outputs.check_suffix(output, ".csv", "predict writes plain CSV")
    loaded = storage.load(model)
    with (
        inputs.open_for(loaded, inputs.TableArgument(table, sheet, decimal), keep=keep or ()) as data,
        closing(predictions.as_csv(loaded, data, jobs, scheduler)) as pieces,
    ):
        if output is None:
            _print(pieces)
        else:
            with outputs.draft_of(output) as draft, draft.open("wb") as file:
                file.writelines(pieces)


def _print(pieces: Iterable[bytes]) -> None:
    if sys.stdout.isatty():
        # A progress bar would be drawn through the rows.
        with progress.shown_by(lambda _description, _total: nullcontext(lambda _steps: None)):
            for piece in pieces:
                console.say(piece.decode().removesuffix("\n"))
        return
    with suppress(BrokenPipeError):
        for piece in pieces:
            with console.writing_to_stdout():
                sys.stdout.buffer.write(piece)
                sys.stdout.buffer.flush()
