"""Applies a model's reading rules to the batches of a table."""

import logging
from collections.abc import Sequence

import numpy as np

from gmmnet.columns import Columns
from gmmnet.columns.reading import OtherValues
from gmmnet.tables import TableBatch
from gmmnet.tables.names import quote


class TableEncoder:
    """Give it every batch of one pass, and then call `announce`."""

    def __init__(self, columns: Columns, names: Sequence[str]) -> None:
        """`names` are the table's, in the model's order."""
        self._columns, self._others = columns, OtherValues()
        self._names, self._wild_rows, self._wild_cell = names, 0, ""
        self.numbers = [names[position] for position in columns.numeric]
        self.texts = [names[position] for position in columns.levels]
        self.units = {names[position]: unit for position, unit in columns.units.items()}

    def rows(self, batch: TableBatch) -> np.ndarray:
        codes = {
            position: self._others.codes(self._columns.rules[position], batch.coded(name))
            for position, name in zip(self._columns.levels, self.texts, strict=True)
        }
        blanking = self._columns.blanking
        rows = blanking.without_codes(batch.rows_with(codes))
        if (is_wild := blanking.wild_rows(rows)) is not None and is_wild.any():
            row = int(is_wild.argmax())
            column = int(blanking.wild_cells(rows[row : row + 1]).argmax())
            place = f"row {batch.row_numbers[row]}, column {quote(self._names[column])}"
            self._wild_cell = self._wild_cell or f"{rows[row, column]:.10g} in {place}"
            self._wild_rows += int(is_wild.sum())
        return self._columns.as_encoded(rows)

    def announce(self, usual_too: bool) -> None:
        self._others.announce(usual_too)
        if self._wild_rows:
            logging.getLogger("gmmnet").warning(
                "%s a wild cell, such as %s. It decides no label, and makes its row an outlier. "
                "If it means missing, pass it to --missing.",
                "1 row has" if self._wild_rows == 1 else f"{self._wild_rows:,} rows have",
                self._wild_cell,
            )
