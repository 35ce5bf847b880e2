"""Finds what each doubtful column of a training table holds: levels, amounts, or numbers with a slip."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmmnet.columns.cells import Coded
from gmmnet.columns.levels import spelling
from gmmnet.tables import Table

_ENOUGH_VALUES = 10_000  # a column with so many has shown what it is
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}|-?(0|[1-9][0-9]{0,6})\.(0|[0-9]{0,5}[1-9])")


def tallies(table: Table, columns: Sequence[str]) -> dict[str, Counter[str]]:
    """The rows of each spelling in the whole column, since a sorted table may hold every "5+" at its end."""
    found: dict[str, Counter[str]] = {column: Counter() for column in columns}
    unsettled = list(columns)
    for batch in table.batches([], columns, description=f"Reading {table.name}") if columns else ():
        for column in unsettled:
            for text, rows in tally(batch.coded(column)).items():
                found[column][spelling(text)] += rows
        if not (unsettled := [column for column in unsettled if len(found[column]) < _ENOUGH_VALUES]):
            break
    return found


def tally(column: Coded, weights: np.ndarray | None = None) -> dict[str, Any]:
    """The rows that hold each value, or their weight."""
    counts = np.bincount(column.codes + 1, weights, len(column.distinct) + 1)[1:]
    return dict(zip(column.distinct, counts.tolist(), strict=True))


def as_plain_number(text: str) -> int | float | None:
    """The number, if it would be written back just as it was typed, which 01 and 3.10 would not."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return None
    return int(text) if (text := spelling(text)).lstrip("-").isdecimal() else float(text)
