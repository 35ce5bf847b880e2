"""The rows that the page lists one by one, with their cells and reasons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.report.evaluation import Evaluation
from gmmnet.report.norms import spell_cell
from gmmnet.report.reasons import Reason, Reasoner
from gmmnet.report.shortlist import ListedRow

_MOST_CELLS = 64  # of a row; a wider model's page would be too large to mail
_UNUSUAL_ROWS = 4  # that are listed where none is an outlier
_MOST_EXAMPLES = 40


@dataclass(frozen=True)
class Card:
    row: ListedRow
    cells: list[tuple[str, str]]  # the first columns' names and values
    reason: Reason | None  # None for a network, which cannot leave a cell out


def card_lists(model: Model, totals: Evaluation) -> dict[str, list[Card]]:
    """Every list of the page, by name."""
    reasoner = Reasoner(model) if isinstance(model, Mixture) and totals.rows else None
    examples = totals.examples.rows[:_MOST_EXAMPLES] if reasoner and len(model.classes) > 1 else []
    lists = {
        "examples": sorted(examples, key=lambda row: (-row.size, totals.predictions[row.predicted])),
        "mistakes": totals.worst_mistakes.rows,
        "outliers": totals.worst_outliers.rows or totals.least_likely.rows[:_UNUSUAL_ROWS],
        "uncertain": totals.least_sure.rows,
    }
    return {name: _cards(model, reasoner, rows) for name, rows in lists.items()}


def _cards(model: Model, reasoner: Reasoner | None, rows: Sequence[ListedRow]) -> list[Card]:
    columns = model.header.columns
    found: Sequence[Reason | None] = [None] * len(rows)
    if rows and reasoner:
        cells = columns.as_encoded(np.stack([row.cells for row in rows]))
        found = reasoner.reasons(cells, [row.typed for row in rows])
    names = [*map(columns.shown_name, range(min(columns.width, _MOST_CELLS)))]
    return [
        Card(
            row,
            [
                (name, spell_cell(columns, at, float(row.cells[at]), typed=row.typed.get(name)))
                for at, name in enumerate(names)
            ],
            reason,
        )
        for row, reason in zip(rows, found, strict=True)
    ]
