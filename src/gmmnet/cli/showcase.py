"""The commands that show the product and its theory off: demo and theory."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gmmnet.cli import console, options

_CREDIT = (
    "The table is Optical Recognition of Handwritten Digits (E. Alpaydin and C. Kaynak, 1998; UCI Machine\n"
    "Learning Repository, CC BY 4.0), as scikit-learn ships it: 8 x 8 pixels and the digit that they show."
)
_STEPS = (
    "fit train.csv --target digit -o digits.gmmnet",
    "evaluate digits.gmmnet test.csv",
    "predict digits.gmmnet test.csv --keep digit -o predictions.csv",
    "compile digits.gmmnet --compare",
    "compile digits.gmmnet --network sigmoid -o digits.onnx",
    "verify digits.gmmnet digits.onnx --data test.csv",
    "report digits.gmmnet test.csv -o report.html",
)
_OTHER_TABLES = "Beside them are flowers.csv, the irises of Anderson and Fisher, and some made-up customers."
_FOLDER = Path("gmmnet-demo")


class FigureName(StrEnum):
    SEPARATION = "separation"
    DEPTH = "depth"
    LOCALISATION = "localisation"
    FIXED_WIDTH = "fixed-width"


def theory(
    name: Annotated[FigureName, typer.Argument(help="The figure to draw.")],
    output: Annotated[Path, options.output("FIGURE", "A .png, .svg or .pdf file. Its numbers go beside it.")],
) -> None:
    """Draw a figure of the theory, with its numbers as CSV."""
    from gmmnet.tasks.figures import write_figure

    console.say(f"Wrote {output} and {write_figure(name.value, output)}.")


def demo(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put the files.")] = _FOLDER,
) -> None:
    """Take a table of handwritten digits through every step."""
    from gmmnet.tasks import demo as files

    files.claim(folder)
    try:
        files.write_tables(folder)
        console.say(_CREDIT, f"Wrote {folder / 'train.csv'} and {folder / 'test.csv'}.", _OTHER_TABLES)
        for step in _STEPS:
            arguments = [str(folder / word) if word in files.FILES else word for word in step.split()]
            console.say("", f"$ gmmnet {shlex.join(arguments)}")
            files.record(folder)
            if status := context.find_root().command.main(arguments, "gmmnet", standalone_mode=False):
                raise typer.Exit(status)
    finally:
        files.record(folder)
    console.say("", f"Open {folder / 'report.html'} in a browser.")
