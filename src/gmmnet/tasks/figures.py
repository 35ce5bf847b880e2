"""Writes a figure of the theory, with its numbers beside it."""

from pathlib import Path

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.report.theory_figures import draw
from gmmnet.tables import csv_header, csv_rows
from gmmnet.tasks import outputs

_SUFFIXES = (".png", ".svg", ".pdf")


def write_figure(name: str, output: Path) -> Path:
    """Returns where the numbers are."""
    if output.suffix.lower() not in _SUFFIXES:
        raise RefusalError(f"Cannot tell what to write as {output}. End it in {', '.join(_SUFFIXES)}.")
    numbers = output.with_suffix(".csv")
    outputs.check_destination(output)
    outputs.check_destination(numbers)
    drawn = draw(name)
    with outputs.draft_of(output) as picture, outputs.draft_of(numbers) as table:
        drawn.figure.savefig(picture)
        table.write_bytes(csv_header(drawn.header) + csv_rows(list(np.array(drawn.rows, object).T)))
    return numbers
