"""The rows of a table that most deserve a look, kept with their cells while the rest stream past."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

MOST_LISTED = 100

Typed = Mapping[str, str]  # by column, the cells that encoding loses: a row's ID, and its levels as typed
TypedCells = Callable[[int], Typed]  # of the row at a place in a batch


@dataclass(frozen=True, eq=False)
class ListedRow:
    number: int  # counting from 1, as `gmmnet explain --row` does
    cells: np.ndarray  # encoded
    predicted: int  # a class index
    truth: int  # a class index, BLANK or UNSEEN; for a density, an index into `KnownAnomalies.marks`
    size: float  # what the list is sorted by
    is_outlier: bool
    typed: Typed


@dataclass(frozen=True, eq=False)
class JudgedRows:
    """Consecutive rows, and what the model made of them."""

    first: int  # how many rows came before
    rows: np.ndarray
    predicted: np.ndarray
    truth: np.ndarray
    flagged: np.ndarray
    typed: TypedCells


@dataclass(eq=False)
class Shortlist:
    """The largest sizes first, and of equals the earliest row."""

    rows: list[ListedRow] = field(default_factory=list)

    def add(self, judged: JudgedRows, chosen: np.ndarray, sizes: np.ndarray) -> None:
        """`chosen` marks the rows that belong on this list, and `sizes` has a value for every row."""
        is_full = len(self.rows) == MOST_LISTED
        places = np.flatnonzero(chosen & (sizes > self.rows[-1].size) if is_full else chosen)
        entering = [
            ListedRow(
                judged.first + at + 1,
                np.array(judged.rows[at]),
                int(judged.predicted[at]),
                int(judged.truth[at]),
                float(sizes[at]),
                bool(judged.flagged[at]),
                judged.typed(at),
            )
            for at in places[np.argsort(-sizes[places], kind="stable")[:MOST_LISTED]].tolist()
        ]
        self.rows = sorted([*self.rows, *entering], key=lambda row: -row.size)[:MOST_LISTED]
