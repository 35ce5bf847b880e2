"""The levels of one categorical column, and how a cell finds its own."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError

UNKNOWN = -1
RARE = "(rare)"  # the level that stands for all the pooled values
MISSING = ("", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None")


def spelling(value: Any) -> str:
    """What a cell has in common with itself as another program would hold it. A blank's is empty."""
    if value is None or value != value:
        return ""
    text = unicodedata.normalize("NFC", str(value).strip())
    if text.lower() in ("true", "false"):
        return text.lower()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


@dataclass(frozen=True)
class Levels:
    values: tuple[Any, ...]  # in code order: text, numbers or booleans, and None for the blank level
    pooled: tuple[Any, ...] = ()  # the rare values, which all have the code of RARE

    def __post_init__(self) -> None:
        cells = (*self.values, *self.pooled)
        if not all(
            cell is None or (isinstance(cell, str | int | float) and abs(_size(cell)) < np.inf)
            for cell in cells
        ):
            raise RefusalError("A level must be text, a finite number or None.")
        if (
            not self.values
            or len(set(map(spelling, cells))) < len(cells)
            or (self.pooled and RARE not in self.values)
        ):
            raise RefusalError(f"A column needs distinct levels, among them {RARE!r} if any are pooled.")

    @cached_property
    def lookup(self) -> dict[str, int]:
        """From each `spelling` that has a code to that code."""
        codes = {spelling(value): code for code, value in enumerate(self.values)}
        codes |= {spelling(value): codes[RARE] for value in self.pooled}
        # One reader keeps "NA" as typed and another makes it a blank, so either finds the other.
        marks = {codes[mark] for mark in MISSING if mark in codes}
        blank = codes.get("", marks.pop() if len(marks) == 1 else UNKNOWN)
        return codes if blank == UNKNOWN else dict.fromkeys(MISSING, blank) | codes

    @property
    def blank_code(self) -> int:
        return self.lookup.get("", UNKNOWN)

    @cached_property
    def has_text(self) -> bool:
        return any(isinstance(value, str) and value != RARE for value in (*self.values, *self.pooled))

    def encode(self, distinct: Sequence[Any], indices: np.ndarray) -> np.ndarray:
        """(r,) codes, from a column's distinct values and each row's index among them, or -1 for a blank."""
        codes = [self.lookup.get(spelling(value), UNKNOWN) for value in distinct]
        return np.array([*codes, self.blank_code], np.float64)[indices]

    def are_blank(self, distinct: Sequence[Any], indices: np.ndarray) -> np.ndarray:
        """(r,) as for `encode`. A mark such as "NA" is blank, unless training made it a level as typed."""
        marks = set(MISSING) - {
            spelling(value) for value in (*self.values, *self.pooled) if value is not None
        }
        return np.array([*(spelling(value) in marks for value in distinct), True])[indices]


def _size(cell: Any) -> float:
    return cell if isinstance(cell, float) else 0
