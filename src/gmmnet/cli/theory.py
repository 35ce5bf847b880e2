"""gmmnet theory"""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from gmmnet.cli import console, options, outputs
from gmmnet.errors import RefusalError

_SUFFIXES = (".png", ".svg", ".pdf")


class FigureName(Enum):
    DEPTH = "depth"
    LOCALISATION = "localisation"
    FIXED_WIDTH = "fixed-width"


def theory(
    name: Annotated[FigureName, typer.Argument(help="The figure to draw.")],
    output: Annotated[Path, options.output("FIGURE", "A .png, .svg or .pdf file. Its numbers go beside it.")],
) -> None:
    """Draw a figure of the theory, with its numbers as CSV."""
    import numpy as np

    from gmmnet.report.theory_figures import draw
    from gmmnet.tables import csv_header, csv_rows

    if output.suffix.lower() not in _SUFFIXES:
        raise RefusalError(f"Cannot tell what to write as {output}. End it in {', '.join(_SUFFIXES)}.")
    numbers = output.with_suffix(".csv")
    outputs.check_destination(output)
    outputs.check_destination(numbers)
    drawn = draw(name.value)
    with outputs.draft_of(output) as picture, outputs.draft_of(numbers) as table:
        drawn.figure.savefig(picture)
        table.write_bytes(csv_header(drawn.header) + csv_rows(list(np.array(drawn.rows, object).T)))
    console.say(f"Wrote {output} and {numbers}.")
