"""Each component's probabilities for the levels of the categorical columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmnet.base.logspace import segment_log_sum_exp
from gmmnet.base.spaces import space_of


@dataclass(frozen=True, eq=False)
class LevelTables:
    """For k components and m columns, with all L of their levels laid end to end.

    Within a component the columns are independent, of one another and of the numbers.
    """

    logs: np.ndarray  # (k, L) log-probabilities; each column's sum to 1
    bounds: np.ndarray  # (m + 1,) column j has the levels bounds[j]:bounds[j + 1]

    @staticmethod
    def of_logits(logits: np.ndarray, bounds: np.ndarray) -> tuple["LevelTables", np.ndarray]:
        """The tables in proportion to exp(logits), and (k,) the log of the factor that was divided out."""
        totals = segment_log_sum_exp(logits, bounds)
        return LevelTables(logits - np.repeat(totals, np.diff(bounds), axis=1), bounds), totals.sum(axis=1)

    @property
    def padded(self) -> np.ndarray:
        """(k, L + 1). A cell without an entry is summed over, which leaves a probability of 1."""
        return np.column_stack([self.logs, np.zeros(len(self.logs))])

    def positions(self, rows: Any) -> Any:
        """(r, m) places in `padded`, for model rows, whose last m cells are codes."""
        space = space_of(rows)
        codes = space.cast(rows[:, rows.shape[1] + 1 - len(self.bounds) :], np.int64)
        places = codes + space.cast(self.bounds[:-1], np.int64)
        return space.xp.where(none, int(self.bounds[-1]), places) if (none := codes < 0).any() else places

    def draw(self, components: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """(r, m) codes, each row from the given component."""
        codes = np.empty((len(components), len(self.bounds) - 1))
        for column, logs in enumerate(np.split(self.logs, self.bounds[1:-1], axis=1)):
            cumulative = np.exp(logs[:, :-1]).cumsum(axis=1)
            codes[:, column] = (cumulative[components] < generator.random((len(components), 1))).sum(axis=1)
        return codes
