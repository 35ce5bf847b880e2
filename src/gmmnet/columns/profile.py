"""What the training table's columns looked like, as shares of bins. It holds no cell of any one row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns.described import Columns

OTHER, BLANK = -2, -1  # the places of every column's last two bins


@dataclass(frozen=True)
class ColumnProfile:
    """It has a bin for each level or each run between edges, one for any other value, and one for blanks.

    The other values of a numeric column are its wild cells. A categorical column has only `shares`.
    """

    shares: tuple[float, ...]
    edges: tuple[float, ...] = ()  # round numbers near the quantiles
    low: float = 0.0  # the range of the cells, rounded inwards
    high: float = 0.0
    step: float = 0.0  # 1 for whole numbers, 0.1 for those with one decimal, and so on; 0 for any others
    deviation: float = 0.0

    def to_fields(self) -> dict[str, Any]:
        stated = vars(self) | {"shares": [*self.shares], "edges": [*self.edges]}
        return {name: value for name, value in stated.items() if value}

    def rescaled(self, origin: float, unit: float) -> "ColumnProfile":
        """Of `origin + unit * x`, for a positive unit."""
        low, high, *edges = (origin + unit * value for value in (self.low, self.high, *self.edges))
        return replace(
            self, edges=tuple(edges), low=low, high=high, step=0.0, deviation=unit * self.deviation
        )

    def snapped(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that a numeric column can have."""
        if self.step:
            values = np.round(values, -round(math.log10(self.step)))
        return np.clip(values, self.low, self.high)


@dataclass(frozen=True)
class Profile:
    rows: float  # how many the shares are worth
    columns: tuple[ColumnProfile, ...]

    def to_fields(self) -> dict[str, Any]:
        return {"rows": self.rows, "columns": [each.to_fields() for each in self.columns]}

    def rescaled(self, origins: np.ndarray, units: np.ndarray) -> "Profile":
        columns = map(ColumnProfile.rescaled, self.columns, origins.tolist(), units.tolist())
        return Profile(self.rows, tuple(columns))

    @staticmethod
    def from_fields(stated: Mapping[str, Any], columns: Columns) -> "Profile":
        """Raises LookupError, TypeError or ValueError if the fields are malformed."""
        profile = Profile(float(stated["rows"]), tuple(map(_column, stated["columns"])))
        if not 0 < profile.rows < math.inf or len(profile.columns) != columns.width:
            raise RefusalError("The profile of the training table does not fit the columns.")
        for index, own in enumerate(profile.columns):
            numbers = [*own.edges, own.low, own.high, own.step, own.deviation]
            if not (
                len(own.shares) == bin_count(columns, index, own.edges)
                and all(0 <= share <= 1 for share in own.shares)
                and all(map(math.isfinite, numbers))
                and list(own.edges) == sorted(own.edges)
                and min(own.high - own.low, own.step, own.deviation) >= 0
            ):
                raise RefusalError(f"The profile of column {columns.name(index)!r} is not valid.")
        return profile


def bin_count(columns: Columns, index: int, edges: tuple[float, ...]) -> int:
    return 2 + (len(columns.levels[index].values) if index in columns.levels else len(edges) + 1)


def bin_totals(
    columns: Columns, edges: list[tuple[float, ...]], rows: np.ndarray, weights: np.ndarray | None = None
) -> list[np.ndarray]:
    """For each column, how many of these encoded rows are in each bin."""
    rows = columns.blanking.without_codes(np.asarray(rows))
    wild = np.isnan(columns.blanking.without_wild(rows))
    totals = []
    for index, cells in enumerate(np.ascontiguousarray(rows.T)):
        count = bin_count(columns, index, edges[index])
        if index in columns.levels:
            levels = columns.levels[index]
            bins = np.clip(np.nan_to_num(cells, nan=-1), -1, count - 2).astype(np.intp)
            is_other, is_blank = bins < 0, np.isnan(cells) | ((bins == levels.blank_code) & (bins >= 0))
        else:
            bins, is_other, is_blank = np.searchsorted(edges[index], cells), wild[:, index], np.isnan(cells)
        bins[is_other], bins[is_blank] = count + OTHER, count + BLANK
        totals.append(np.bincount(bins, weights, count))
    return totals


def _column(stated: Mapping[str, Any]) -> ColumnProfile:
    return ColumnProfile(
        tuple(map(float, stated["shares"])),
        tuple(map(float, stated.get("edges", ()))),
        *(float(stated.get(name, 0)) for name in ("low", "high", "step", "deviation")),
    )
