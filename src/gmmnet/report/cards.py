"""The rows that the page lists one by one, with their cells and reasons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.report.reasons import Reason, reasons, spell_cell
from gmmnet.report.shortlist import ListedRow

MOST_CELLS = 64  # of a row; a wider model's page would be too large to mail


@dataclass(frozen=True)
class Card:
    row: ListedRow
    cells: list[tuple[str, str]]  # the first columns' names and values
    reason: Reason | None  # None for a network, which cannot leave a cell out


def cards(model: Model, rows: Sequence[ListedRow]) -> list[Card]:
    """A wrong label is explained against the true class."""
    columns = model.header.columns
    found: Sequence[Reason | None] = [None] * len(rows)
    if rows and isinstance(model, Mixture):
        against = None if model.header.kind == "density" else np.array([row.truth for row in rows])
        found = reasons(model, columns.as_encoded(np.stack([row.cells for row in rows])), against)
    return [
        Card(
            row,
            [
                (columns.shown_name(position), spell_cell(columns, position, value))
                for position, value in enumerate(row.cells[:MOST_CELLS].tolist())
            ],
            reason,
        )
        for row, reason in zip(rows, found, strict=True)
    ]
