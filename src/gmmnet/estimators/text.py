"""Finds the text in a frame or an array of objects, and makes one matrix of it and the numbers."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals
import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns, cells
from gmmnet.columns.amounts import NO_UNIT, Unit
from gmmnet.columns.cells import Coded
from gmmnet.columns.judging import unit_of
from gmmnet.columns.levels import spelling
from gmmnet.columns.reading import Rule, UnreadableError
from gmmnet.columns.words import Words, fingerprinted
from gmmnet.estimators.inputs import as_matrix, column_names, holds_text

_EXACT_INTEGERS = 2**53  # in float64


class TrainingRows(NamedTuple):
    rows: Any  # a matrix in which text is fingerprints
    columns: Columns  # with the units of the amounts
    words: Words


def training_rows(
    X: Any, listed: Any, earlier: Columns | None = None, texts: Collection[int] = ()
) -> TrainingRows:
    """The `listed` columns are categorical. In `earlier` rows, those at the positions `texts` were text."""
    names = earlier.names if earlier else column_names(X)
    frame = cells.as_frame(X, names)
    if not (
        texts
        or holds_text(X if frame is None else frame.to_native())
        or (listed and not earlier and _may_lose_digits(X, frame))
    ):
        rows = as_matrix(X if frame is None else frame.to_native())
        return TrainingRows(rows, earlier or Columns.checked(rows.shape[1], names), {})
    given = cells.split(X, names or (column_names(X) if cells.as_dicts(X) else None))
    columns = earlier or Columns.checked(len(given), names)
    parts, words, units = [], {}, dict(columns.units)
    for index, column in enumerate(given):
        name = names[index] if names and index < len(names) else index
        is_listed = not {name, index, index - len(given)}.isdisjoint(listed)
        numbers = None if index in texts or (is_listed and not earlier) else cells.typed_numbers(column)
        if numbers is None:
            coded = cells.coded(column, name)
            is_text = index in texts or is_listed
            if (unit := None if is_text else units.get(index) or _unit_of(column, coded)) is None:
                numbers, words[index] = fingerprinted(coded)
            else:
                numbers = _amounts(Rule(name, None, unit), coded)
                units |= {} if unit == NO_UNIT else {index: unit}
        parts.append(numbers)
    return TrainingRows(
        np.column_stack(parts),
        replace(columns, units=units) if len(given) == columns.width else columns,
        words,
    )


def _may_lose_digits(X: Any, frame: Any) -> bool:
    """Whether a float could merge two of its codes. A frame's types may change from one part to the next."""
    if frame is not None or not isinstance(X, np.ndarray | list | tuple):
        return frame is not None
    array = np.asarray(X, None if isinstance(X, np.ndarray) else object)
    if array.ndim != 2 or array.dtype.kind not in "iuO":
        return False
    return (
        array.dtype == object or max(int(array.max(initial=0)), -int(array.min(initial=0))) > _EXACT_INTEGERS
    )


def _unit_of(column: Any, coded: Coded) -> Unit | None:
    """None for levels. A frame's categories and dates are levels, whatever they spell."""
    tally: Counter[str] = Counter()
    for value, rows in zip(
        coded.distinct,
        np.bincount(coded.codes + 1, minlength=len(coded.distinct) + 1)[1:].tolist(),
        strict=True,
    ):
        tally[spelling(value)] += rows
    if not tally.keys() - {""}:  # a column with only empty cells is often typed as text
        return NO_UNIT
    if isinstance(column, np.ndarray) or column.dtype in (narwhals.Object, narwhals.Unknown):
        return unit_of(tally)
    return unit_of(tally, is_typed=True) if column.dtype == narwhals.String else None


def _amounts(rule: Rule, coded: Coded) -> np.ndarray:
    try:
        return rule.column(coded)
    except UnreadableError as error:
        raise RefusalError(
            f"{rule.refusal(error)} Correct the cell, or list the column as categorical."
        ) from None
