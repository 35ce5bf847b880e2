"""What the classes' probabilities would be, were a group of a row's cells not known."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from gmmnet.base import logspace
from gmmnet.columns.levels import NO_ENTRY
from gmmnet.explaining.conditionals import CellConditioner, tamed
from gmmnet.explaining.repeats import Group
from gmmnet.explaining.support import class_falls
from gmmnet.mixture import Mixture
from gmmnet.scoring.scorer import Scorer

_VALUES_AT_ONCE = 2**21
_SWAMPING = 1e9  # a gap between two log-scores from which a cell's part cannot be subtracted accurately


class Absences:
    """A cell that is not known is more than blank: in some columns a blank is itself evidence."""

    def __init__(self, mixture: Mixture, groups: Sequence[Group]) -> None:
        components, columns = mixture.components, mixture.header.columns
        self._components, self._columns, self._groups = components, columns, groups
        self._scorer = Scorer(components, np.float64)  # of model rows
        self._conditioners = [
            CellConditioner(components, slice(*bounds)) for bounds in pairwise(components.class_bounds)
        ]
        self._owners = np.array(
            [*columns.numeric, *columns.levels, *columns.marked]
        )  # of a model row's cells

    def log_probabilities(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For runs of r encoded rows: (r, classes) as they are, and (r, groups, classes) without each."""
        step = max(1, _VALUES_AT_ONCE // (self._columns.width * self._components.class_count))
        for start in range(0, len(rows), step):
            cells = tamed(self._components, self._columns, np.asarray(rows[start : start + step]))[0]
            known = self._scored(cells)
            yield known, self._without_groups(cells, known)

    def _without_groups(self, cells: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Single cells are left out all at once in closed form. Anything else takes a scoring of its own."""
        falls = np.stack([self._falls(conditioner, cells) for conditioner in self._conditioners], axis=2)
        scores = known[:, None] - falls[:, [group[0] for group in self._groups]]
        without = logspace.log_softmax(scores.reshape(-1, known.shape[1])).reshape(scores.shape)
        far = np.flatnonzero(np.abs(falls).max(axis=(1, 2)) > _SWAMPING)
        for place, group in enumerate(self._groups):
            if len(chosen := np.arange(len(cells)) if len(group) > 1 else far):
                without[chosen, place] = self._scored(self._hidden(cells[chosen], group))
        return without

    def _falls(self, conditioner: CellConditioner, cells: np.ndarray) -> np.ndarray:
        falls = np.empty((len(cells), self._columns.width))
        for chunk in conditioner.chunks(cells):
            falls[chunk] = class_falls(conditioner, self._components, self._columns, True, cells, chunk)
        return self._columns.in_table_order(falls)

    def _hidden(self, cells: np.ndarray, group: Group) -> np.ndarray:
        unknown = np.where(np.arange(len(self._owners)) < len(self._columns.numeric), np.nan, NO_ENTRY)
        return np.where(np.isin(self._owners, group), unknown, cells)

    def _scored(self, cells: np.ndarray) -> np.ndarray:
        return logspace.log_softmax(self._scorer.relative_log_joint(cells))
