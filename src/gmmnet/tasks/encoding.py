"""Applies a model's reading rules to the batches of a table."""

from collections.abc import Sequence

import numpy as np

from gmmnet.columns import Columns
from gmmnet.columns.reading import OtherValues
from gmmnet.tables import TableBatch


class TableEncoder:
    """Give it every batch of one pass, and then call `announce`."""

    def __init__(self, columns: Columns, names: Sequence[str]) -> None:
        """`names` are the table's, in the model's order."""
        self._columns, self._others = columns, OtherValues()
        self.numbers = [names[position] for position in columns.numeric]
        self.texts = [names[position] for position in columns.levels]
        self.units = {names[position]: unit for position, unit in columns.units.items()}

    def rows(self, batch: TableBatch) -> np.ndarray:
        codes = {
            position: self._others.codes(self._columns.rules[position], batch.coded(name))
            for position, name in zip(self._columns.levels, self.texts, strict=True)
        }
        return self._columns.as_encoded(batch.rows_with(codes))

    def announce(self, usual_too: bool) -> None:
        self._others.announce(usual_too)
