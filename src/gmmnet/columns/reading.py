"""Each column's reading rule, from a raw cell to a number or a code. Python and the command both apply it."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns import amounts, cells
from gmmnet.columns.amounts import NO_UNIT, AmountError, Unit
from gmmnet.columns.cells import Coded
from gmmnet.columns.levels import MISSING, OTHER, Levels, exact_number, spelling

_NUMBERS_IN_WORDS = {"false": 0.0, "true": 1.0, "inf": math.inf, "-inf": -math.inf} | dict.fromkeys(
    MISSING, math.nan
)
_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 60


class UnreadableError(Exception):
    """A cell of a numeric column. Whoever knows the table words the refusal."""

    def __init__(self, row: int, text: str, fault: str) -> None:
        super().__init__(f"{text[:_EXAMPLE_CHARACTERS]!r} {fault}")
        self.row, self.text = row, text


@dataclass(frozen=True, eq=False)
class Rule:
    """For a categorical column if it has `levels`, and otherwise for a numeric one."""

    name: str | int
    levels: Levels | None = None
    unit: Unit = NO_UNIT
    missing: Sequence[str] = ()  # the codes that the user declared

    def cell(self, value: Any) -> float:
        """Raises AmountError for what is no number in a numeric column."""
        if type(value) not in cells.PLAIN_TYPES:
            value = cells.plain(value)
        if self.levels is not None:
            return self.levels.blank_code if self._is_declared(value) else self.levels.code(value)
        if type(value) is not str:
            return math.nan if value is None else value
        if (text := spelling(value)) in _NUMBERS_IN_WORDS:
            return _NUMBERS_IN_WORDS[text]
        return math.nan if self._is_declared(value) else self.unit.value(text)

    def column(self, column: Coded, table_mark: str = "") -> np.ndarray:
        """(r,) float64. Raises UnreadableError at the first cell that `cell` would refuse.

        A later file may use another decimal mark than training did, so its own cells and table come first.
        """
        rule = self
        if self.levels is None:
            mark = amounts.proven_mark(value for value in column.distinct if isinstance(value, str))
            rule = replace(self, unit=replace(self.unit, mark=mark or table_mark or self.unit.mark))
        values = np.empty(len(column.distinct) + 1)
        for at, value in enumerate([*column.distinct, None]):
            try:
                values[at] = rule.cell(value)
            except AmountError as error:
                raise UnreadableError(int((column.codes == at).argmax()), str(value), str(error)) from None
        return values[column.codes]

    def value(self, cell: float) -> Any:
        """The reverse of `cell`, for a number or a level's code."""
        return self.levels.values[int(cell)] if self.levels else float(cell)

    @property
    def spellings(self) -> dict[str, int]:
        """For an export that can only compare bytes: the texts of a categorical column that have a code."""
        assert self.levels
        declared = [form for mark in self.missing for form in (mark, spelling(mark), f"{spelling(mark)}.0")]
        return {
            text: code
            for text in (*self.levels.spellings, *declared)
            if (code := int(self.cell(text))) != OTHER
        }

    @property
    def usual_spellings(self) -> dict[str, int]:
        """`spellings`, with each level as it is listed, and in the capitals that programs often write."""
        assert self.levels
        listed = [str(value).strip() for value in self.levels.values if value is not None]
        forms = (form for text in (*self.spellings, *listed) for form in (text, text.title(), text.upper()))
        return {form: code for form in forms if (code := int(self.cell(form))) != OTHER}

    def are_blank(self, column: Coded) -> np.ndarray:
        """(r,) for a categorical column. Its codes cannot tell, since a blank may be OTHER."""
        assert self.levels
        found = [self._is_declared(value) or self.levels.is_blank(value) for value in column.distinct]
        return np.array([*found, True])[column.codes]

    def of_python(self, column: Any) -> np.ndarray:
        """(r,) float64 for a numeric column, from one of those that `cells.split` gives."""
        if (numbers := cells.typed_numbers(column)) is not None:
            return numbers
        try:
            return self.column(cells.coded(column, self.name))
        except UnreadableError as error:
            raise self.refusal(error) from None

    def refusal(self, error: UnreadableError) -> RefusalError:
        return RefusalError(f"Column {self.name!r} of X, row {error.row} (counting from 0): {error}")

    def _is_declared(self, value: Any) -> bool:
        if not self.missing:
            return False
        text = spelling(value)
        return text in self._declared or exact_number(text) in self._declared

    @cached_property
    def _declared(self) -> set[Any]:
        texts = set(map(spelling, self.missing))
        return (texts | set(map(exact_number, texts))) - {None}


class OtherValues:
    """Counts the cells that are no level of their column. Add them, and then call `announce`."""

    def __init__(self) -> None:
        self._rows: Counter[Rule] = Counter()
        self._examples: dict[Rule, dict[str, None]] = defaultdict(dict)

    def codes(self, rule: Rule, column: Coded) -> np.ndarray:
        """(r,) the column's codes, with those that are OTHER counted."""
        codes = rule.column(column)
        if not (are_other := codes == OTHER).any():
            return codes
        places, rows = np.unique(column.codes[are_other], return_counts=True)
        for place, count in zip(places.tolist(), rows.tolist(), strict=True):
            self.add(rule, None if place < 0 else column.distinct[place], count)
        return codes

    def add(self, rule: Rule, value: Any, rows: int = 1) -> None:
        self._rows[rule] += rows
        if len(examples := self._examples[rule]) < _EXAMPLES:
            text = spelling(cells.plain(value))
            examples[repr(text[:_EXAMPLE_CHARACTERS]) if text else "a blank"] = None

    def announce(self, usual_too: bool = True) -> None:
        """A warning, unless they are usual: training had other values in all of these columns too."""
        unusual = {
            rule: count for rule, count in self._rows.items() if not (rule.levels and rule.levels.pools)
        }
        if rows := self._rows if usual_too else unusual:
            found = (
                f"{rule.name!r} in {count:,} row{'s' * (count > 1)}, "
                f"such as {', '.join(self._examples[rule])}"
                for rule, count in rows.items()
            )
            logging.getLogger("gmmnet").log(
                logging.WARNING if unusual else logging.INFO,
                'Values that training saw seldom or never count as "other": column %s.',
                "; column ".join(found),
            )


def read_columns(rules: Sequence[Rule], columns: Sequence[Any]) -> np.ndarray:
    """(rows, width) encoded, from what `cells.split` gives. Each distinct text is read once."""
    others, encoded = OtherValues(), np.empty((0, 0))
    for index, (rule, column) in enumerate(zip(rules, columns, strict=True)):
        own = others.codes(rule, cells.coded(column, rule.name)) if rule.levels else rule.of_python(column)
        encoded = encoded if index else np.empty((len(rules), len(own)))
        encoded[index] = own
    others.announce()
    return encoded.T  # column by column, as they came and as the kernels read them


def read_records(rules: Sequence[Rule], records: Sequence[Sequence[Any]]) -> np.ndarray:
    """As `read_columns`, cell by cell, which is far quicker for a few rows."""
    encoded, others = [], OtherValues()
    for row, record in enumerate(records):
        for rule, value in zip(rules, record, strict=True):
            try:
                encoded.append(cell := rule.cell(value))
            except (AmountError, TypeError) as error:
                raise rule.refusal(UnreadableError(row, str(value), str(error))) from None
            if cell == OTHER and rule.levels:
                others.add(rule, value)
    others.announce()
    return np.array(encoded, np.float64).reshape(len(records), len(rules))
