"""What is ordinary in each column for a model, so that a cell can be called high or low."""

import math
from dataclasses import dataclass

import numpy as np

from gmmnet.columns import Columns
from gmmnet.columns.profile import OTHER, ColumnProfile
from gmmnet.header import Header

VALUE_DIGITS = 7
_GRADES = ("very low", "low", "typical", "high", "very high")
_GRADE_SHARES = (0.1, 0.3, 0.7, 0.9)  # of the rows, below each boundary between grades
_DRAWN_CUTS = np.arange(1, 10) / 10
_NEAR_HALF = 0.03


@dataclass(frozen=True)
class Cell:
    column: str
    value: str
    grade: str = ""  # empty for a level or a blank
    typical: str = ""
    is_marked: bool = False  # whether it is evidence that the cell is not blank

    @property
    def remark(self) -> str:
        """What follows the value in a sentence."""
        if self.grade in ("", "typical"):
            return self.grade and f" is {'filled in and ' * self.is_marked}typical"
        return f" is {self.grade} (typically {self.typical})"

    def __str__(self) -> str:
        return f"{self.column} = {self.value}{self.remark}"


class Norms:
    """From the bins of the training table. For a model that has none, from complete rows drawn from it."""

    def __init__(self, header: Header, draws: np.ndarray) -> None:
        self._columns, self._edges, self._grades, self._typical = header.columns, {}, {}, {}
        for position in header.columns.numeric:
            own = header.profile.columns[position] if header.profile else _drawn_profile(draws[:, position])
            shares = np.array(own.shares[:OTHER]) / (sum(own.shares[:OTHER]) or 1)
            self._edges[position], self._typical[position] = own.edges, _median(own, shares.cumsum())
            # A value that many rows share is ranked in their middle.
            ranks = shares.cumsum() - shares / 2 if own.edges else [0.5]
            self._grades[position] = np.searchsorted(_GRADE_SHARES, ranks) - 2

    def grades(self, rows: np.ndarray) -> np.ndarray:
        """(rows, columns) from -2 for very low to 2 for very high. A level or a blank has 0."""
        rows, grades = np.asarray(rows), np.zeros(rows.shape, int)
        for position, edges in self._edges.items():
            grades[:, position] = self._grades[position][np.searchsorted(edges, rows[:, position])]
        return np.where(np.isnan(rows), 0, grades)

    def cell(self, position: int, value: float, grade: int, typed: str | None = None) -> Cell:
        name, spelt = (
            self._columns.shown_name(position),
            spell_cell(self._columns, position, value, typed=typed),
        )
        if position in self._columns.levels or math.isnan(value):
            return Cell(name, spelt)
        return Cell(
            name, spelt, _GRADES[grade + 2], self._typical[position], position in self._columns.marked
        )


def _drawn_profile(cells: np.ndarray) -> ColumnProfile:
    edges = np.quantile(cells, _DRAWN_CUTS).tolist()
    return ColumnProfile((*[0.1] * 10, 0, 0), tuple(edges), float(cells.min()), float(cells.max()))


def _median(own: ColumnProfile, below: np.ndarray) -> str:
    """Roughly: an edge that halves the rows, or else the middle of the bin that does."""
    bounds, place = [own.low, *own.edges, own.high], min(int(below.searchsorted(0.5)), len(own.edges))
    middle, width = bounds[place] / 2 + bounds[place + 1] / 2, bounds[place + 1] - bounds[place]
    if own.edges and (gaps := np.abs(below[:-1] - 0.5)).min() < _NEAR_HALF:
        middle = own.edges[gaps.argmin()]
    return spell_number(float(own.snapped(np.array(float(rounded(middle, 5 * width))))), 15)


def spell_cell(
    columns: Columns, position: int, value: float, digits: int = VALUE_DIGITS, typed: str | None = None
) -> str:
    """An encoded cell as the table would show it. A rare or new level needs what was `typed`."""
    if levels := columns.levels.get(position):
        code = levels.blank_code if math.isnan(value) else int(value)
        if code < 0:
            return f"{typed} (other)" if typed else "other"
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
