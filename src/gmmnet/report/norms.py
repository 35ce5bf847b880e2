"""What is ordinary in each column under a mixture, so that a cell can be called high or low."""

import math
from dataclasses import dataclass

import numpy as np

from gmmnet.columns import Columns
from gmmnet.columns.levels import UNKNOWN

VALUE_DIGITS = 7
_GRADES = ("very low", "low", "typical", "high", "very high")
_GRADE_SHARES = (0.03, 0.3, 0.7, 0.97)  # of the rows, below each boundary between grades


@dataclass(frozen=True)
class Cell:
    column: str
    value: str
    grade: str = ""  # empty for a level or a blank
    typical: str = ""

    @property
    def remark(self) -> str:
        """What follows the value in a sentence."""
        if self.grade in ("", "typical"):
            return self.grade and f" is {self.grade}"
        return f" is {self.grade} (typically {self.typical})"

    def __str__(self) -> str:
        return f"{self.column} = {self.value}{self.remark}"


class Norms:
    def __init__(self, columns: Columns, draws: np.ndarray) -> None:
        """`draws` are complete encoded rows."""
        self._columns, self._bounds = columns, np.quantile(draws, _GRADE_SHARES, axis=0)
        spreads = self._bounds[2] - self._bounds[1]
        self._typical = [*map(rounded, np.median(draws, axis=0).tolist(), spreads.tolist())]

    def grades(self, rows: np.ndarray) -> np.ndarray:
        """(rows, columns) from -2 for very low to 2 for very high. A level or a blank has 0."""
        cells = np.asarray(rows)[:, None]
        grades = (cells > self._bounds[2:]).sum(axis=1) - (cells < self._bounds[:2]).sum(axis=1)
        grades[:, list(self._columns.levels)] = 0
        return grades

    def cell(self, position: int, value: float, grade: int, typed: str | None = None) -> Cell:
        name, spelt = (
            self._columns.shown_name(position),
            spell_cell(self._columns, position, value, typed=typed),
        )
        if position in self._columns.levels or math.isnan(value):
            return Cell(name, spelt)
        return Cell(name, spelt, _GRADES[grade + 2], self._typical[position])


def spell_cell(
    columns: Columns, position: int, value: float, digits: int = VALUE_DIGITS, typed: str | None = None
) -> str:
    """An encoded cell as the table would show it. A rare or new level needs what was `typed`."""
    if levels := columns.levels.get(position):
        code = levels.blank_code if math.isnan(value) else int(value)
        if code == UNKNOWN:
            return f"{typed} (unknown)" if typed else "unknown"
        level = levels.values[code]
        return "blank" if level is None else typed or str(level)
    return "blank" if math.isnan(value) else spell_number(value, digits)


def spell_number(value: float, digits: int = VALUE_DIGITS) -> str:
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0:.{digits}g}"
    whole_digits = len(str(int(abs(value))))
    return np.format_float_positional(value, max(digits, whole_digits), fractional=False, trim="-")


def rounded(value: float, spread: float) -> str:
    """With only the digits that matter beside the spread of its column."""
    places = -math.floor(math.log10(spread / 5)) if 0 < spread < math.inf else VALUE_DIGITS
    return spell_number(round(value, places), 15)
