"""The numbers that a model reads as blank: codes for a missing value, and wild cells.

A row must mean the same in float64 as after its rounding to float32, or an export could certify a label for
another row than the one that the user holds. So each code and each fence stands for all the numbers that
round to the same float32.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import precision_of, space_of

_SINGLE = np.finfo(np.float32)
_FOLDED_CELLS = 2048  # NumPy compares long rows far faster than short ones


@dataclass(frozen=True)
class Blanking:
    """Positions are those of numeric columns in an encoded row, and numbers are in the user's units."""

    width: int = 0
    declared: tuple[str, ...] = ()  # the user's own marks for a missing value, which hold in every column
    codes: Mapping[float, tuple[int, ...]] = field(default_factory=dict)  # the columns in which each is blank
    fences: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # a cell outside them is wild

    def __post_init__(self) -> None:
        numbers = [*self.codes, *(end for ends in self.fences.values() for end in ends)]
        if not all(map(math.isfinite, numbers)) or any(low >= high for low, high in self.fences.values()):
            raise RefusalError("Missing codes and fences must be finite, and a low fence below its high one.")
        if not all(0 <= index < self.width for index in self.positions):
            raise RefusalError("The missing codes and fences do not fit the columns.")

    def __bool__(self) -> bool:
        return bool(self.declared or self.codes or self.fences)

    @property
    def positions(self) -> set[int]:
        return {*self.fences, *(index for places in self.codes.values() for index in places)}

    def to_fields(self) -> dict[str, Any]:
        return {
            "declared": [*self.declared],
            "codes": [{"code": code, "columns": [*places]} for code, places in self.codes.items()],
            "fences": [[index, *ends] for index, ends in self.fences.items()],
        }

    @staticmethod
    def from_fields(width: int, stated: Mapping[str, Any]) -> "Blanking":
        return Blanking(
            width,
            tuple(map(str, stated["declared"])),
            {float(each["code"]): tuple(map(int, each["columns"])) for each in stated["codes"]},
            {int(index): (float(low), float(high)) for index, low, high in stated["fences"]},
        )

    def with_declared_numbers(self, numeric: Sequence[int]) -> "Blanking":
        """Each declared mark that is a number becomes a code in these columns."""
        codes = dict(self.codes)
        for mark in self.declared if numeric else ():
            with suppress(ValueError):
                if math.isfinite(number := float(mark.replace(",", "."))):
                    codes[number] = tuple(numeric)
        return replace(self, codes=codes)

    def rescaled(self, origins: np.ndarray, units: np.ndarray) -> "Blanking":
        """For cells origin + x · unit. A code was a cell of the scaled table, so each column's differs."""
        codes: dict[float, tuple[int, ...]] = {}
        for code, places in self.codes.items():
            for index in places:
                number = float(origins[index] + code * units[index])
                codes[number] = (*codes.get(number, ()), index)
        fences = {
            index: (float(origins[index] + low * units[index]), float(origins[index] + high * units[index]))
            for index, (low, high) in self.fences.items()
        }
        return Blanking(self.width, (), codes, fences)

    @cached_property
    def limits(self) -> np.ndarray:
        """(2, width): the least and the greatest cell that is not wild. They may be cast to float32."""
        limits = np.repeat([[-np.inf], [np.inf]], self.width, axis=1)
        if self.fences:
            lows, highs = np.array(list(self.fences.values())).T
            limits[:, list(self.fences)] = -_last_alike(-lows, rounds_up=True), _last_alike(highs, True)
        return limits

    @cached_property
    def spans(self) -> np.ndarray:
        """(codes, 2, width): the least and the greatest cell that is each code, or else an empty span."""
        spans = np.tile([[np.inf], [-np.inf]], (len(self.codes), 1, self.width))
        for span, (code, places) in zip(spans, self.codes.items(), strict=True):
            span[:, list(places)] = -_last_alike(np.array([-code])), _last_alike(np.array([code]))
        return spans

    def without_codes(self, rows: Any) -> Any:
        """Encoded rows, in an array or a tensor, with NaN for each code. They may be the very same rows."""
        for span in self.spans if self.codes else ():
            least, greatest = space_of(rows).cast(span, precision_of(rows))
            rows = _blanked(rows, (rows >= least) & (rows <= greatest))
        return rows

    def without_wild(self, rows: Any) -> Any:
        """As `without_codes`, with NaN for each wild cell too."""
        rows = self.without_codes(rows)
        return rows if self._is_tame(rows) else _blanked(rows, self._outside(rows))

    def wild_cells(self, rows: Any) -> Any:
        """(rows, width). Neither a code nor infinity is wild."""
        return self._outside(self.without_codes(rows))

    def wild_rows(self, rows: Any) -> Any:
        """(rows,), or None where it is quick to see that there are none."""
        return None if self._is_tame(rows) else self.wild_cells(rows).any(1)

    def _outside(self, rows: Any) -> Any:
        low, high = space_of(rows).cast(self.limits, precision_of(rows))
        return ((rows < low) | (rows > high)) & (abs(rows) < np.inf)

    def _is_tame(self, rows: Any) -> bool:
        """A quick test that nearly every batch passes."""
        if not self.fences:
            return True
        if not isinstance(rows, np.ndarray):
            return False
        (low, high), fold = self._typed_limits[rows.dtype.char == "f"], _FOLDED_CELLS // self.width
        if len(rows) > _FOLDED_CELLS and rows.strides[0] == rows.itemsize:  # as a data frame's are
            rows = np.stack([np.fmin.reduce(rows), np.fmax.reduce(rows)])
        elif fold > 1 and len(rows) >= 4 * fold and rows.flags.c_contiguous:
            folded, rest = rows[len(rows) % fold :].reshape(-1, fold * self.width), rows[:fold]
            ends = (reduce(folded).reshape(fold, self.width) for reduce in (np.fmin.reduce, np.fmax.reduce))
            rows = np.concatenate([*ends, rest])
        return not (np.count_nonzero(rows < low) or np.count_nonzero(rows > high))

    @cached_property
    def _typed_limits(self) -> list[tuple[np.ndarray, ...]]:
        return [tuple(space_of(self.limits).cast(self.limits, dtype)) for dtype in (np.float64, np.float32)]


def _blanked(rows: Any, chosen: Any) -> Any:
    if not chosen.any():
        return rows
    space = space_of(rows)
    return space.xp.where(chosen, np.nan, space.cast(rows, precision_of(rows)))


def _last_alike(values: np.ndarray, rounds_up: bool = False) -> np.ndarray:
    """The greatest float64 that rounds to the same float32 as each value, or to the next one up from it.

    A value that float32 cannot hold stays as it is.
    """
    is_held = (np.abs(values) > _SINGLE.tiny) & (np.abs(values) < _SINGLE.max / 2)
    single = np.where(is_held, values, 1).astype(np.float32)
    if rounds_up:
        single = np.where(single < values, np.nextafter(single, np.inf), single)
    halfway = (single.astype(np.float64) + np.nextafter(single, np.inf)) / 2
    last = np.where(halfway.astype(np.float32) > single, np.nextafter(halfway, -np.inf), halfway)
    return np.where(is_held, last, values)
