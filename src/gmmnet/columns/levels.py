"""The levels of one categorical column, and how a cell finds its own."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError

OTHER = -1  # the code of every value that is no level, whether training saw it seldom or never
NO_ENTRY = -1  # in a model row, a cell that the tables sum over
MISSING = ("", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None")
FORMULA_START = r"\s*[=+\-@＝＋－＠]|[\t\r]"  # which CSV output guards with an apostrophe

_GUARD = re.compile(rf"^'(?={FORMULA_START})")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.0+)?")
_PLAIN_NUMBER = re.compile(r"[-+−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]{1,3})?")
_FLAGS = {"false": Decimal(0), "true": Decimal(1)}


def unguarded(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the text as a formula."""
    return _GUARD.sub("", text) if text[:1] == "'" else text


def spelling(value: Any) -> str:
    """What a cell has in common with itself as another program would hold it. A blank's is empty."""
    if value is None or value != value:
        return ""
    text = unicodedata.normalize("NFC", unguarded(str(value).strip()).strip())
    if text.lower() in _FLAGS:
        return text.lower()
    if ":" in text and (moment := _TIMESTAMP.fullmatch(text)):
        return f"{moment[1]} {moment[2]}".removesuffix(" 00:00:00")
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


def exact_number(text: str) -> Decimal | None:
    """The number that a `spelling` writes, with all its digits, or None. False is 0 and true is 1."""
    if _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text.replace(",", ".").replace("−", "-"))
    return _FLAGS.get(text)


@dataclass(frozen=True)
class Levels:
    """Only a level's own text is held, so a model cannot give away a rare value."""

    values: tuple[Any, ...]  # in code order: text, numbers or booleans, and None for the blank level
    pools: bool = False  # whether training had other values, which then share the last entry of each table
    # What OTHER adds to every component's score, so that no one such value is likelier than a level.
    other_log: float = field(default=0.0, compare=False)

    def __post_init__(self) -> None:
        if not all(map(_can_be_level, self.values)):
            raise RefusalError("A level must be text, a finite number or None.")
        if not self.values or len(set(map(spelling, self.values))) < len(self.values):
            raise RefusalError("A categorical column needs distinct levels.")
        if not -math.inf < self.other_log <= 0:
            raise RefusalError(
                "The log-probability of a value that is no level must be finite and not positive."
            )

    @property
    def size(self) -> int:
        """The entries of a component's table for this column."""
        return len(self.values) + self.pools

    @property
    def other_entry(self) -> int:
        """What a model row holds for OTHER. Where the tables have no entry, it favours no component."""
        return len(self.values) if self.pools else NO_ENTRY

    @property
    def blank_entry(self) -> int:
        return self.other_entry if self.blank_code == OTHER else self.blank_code

    def with_other(self, logs: np.ndarray) -> np.ndarray:
        """From this column's (k, size) tables to (k, 1 + levels) what each code adds, from OTHER up."""
        other = logs[:, -1] if self.pools else np.zeros(len(logs))
        return np.column_stack([other + self.other_log, logs[:, : len(self.values)]])

    @cached_property
    def blank_code(self) -> int:
        return self._by_text.get("", OTHER)

    @cached_property
    def has_words(self) -> bool:
        """Whether any level is no number, so that an array of numbers can only hold codes."""
        return any(text not in MISSING and exact_number(text) is None for text in map(spelling, self.values))

    def code(self, value: Any) -> int:
        """Of the level that is spelt like the cell or, failing that, of the only one that is its number."""
        if (code := self._by_text.get(value if type(value) is str else "\0")) is not None:
            return code
        text = spelling(value)
        if (code := self._by_text.get(text)) is not None:
            return code
        return self._by_number.get(exact_number(text), OTHER) if self._by_number else OTHER

    def is_blank(self, value: Any) -> bool:
        """A mark such as "NA" is blank, unless training made it a level as typed."""
        text = spelling(value)
        return text in MISSING and not (text and text in self.values)

    @property
    def spellings(self) -> dict[str, int]:
        """From text to code, for an export that can only compare bytes. True and false are in lower case."""
        numbers = [format(number.normalize(), "f") for number in self._by_number if number is not None]
        forms = (
            form
            for text in (*self._by_text, *numbers)
            for form in (text, f"{text}.0", unicodedata.normalize("NFD", text))
        )
        return {form: code for form in forms if (code := self.code(form)) != OTHER}

    @cached_property
    def _by_text(self) -> dict[str, int]:
        codes = {spelling(value): code for code, value in enumerate(self.values)}
        # One reader keeps "NA" as typed and another makes it a blank, so either finds the other.
        marks = {codes[mark] for mark in MISSING if mark in codes}
        blank = codes.get("", marks.pop() if len(marks) == 1 else OTHER)
        return codes if blank == OTHER else dict.fromkeys(MISSING, blank) | codes

    @cached_property
    def _by_number(self) -> dict[Decimal | None, int]:
        """3.1 and 3.10 may be two levels, and then 3.100 is neither."""
        pairs = {
            (form, code)
            for code, value in enumerate(self.values)
            if (number := exact_number(spelling(value))) is not None
            for form in (number, *_through_float32(number))
        }
        uses = Counter(form for form, _ in pairs)
        return {form: code for form, code in sorted(pairs) if uses[form] == 1}


def _through_float32(number: Decimal) -> list[Decimal]:
    """A fraction as float32 holds it, and as one that came from float32 is printed."""
    if number == number.to_integral_value() or abs(number) > 2**24:
        return []
    single = np.float32(float(number))
    held, printed = Decimal(repr(float(single))), Decimal(str(single))
    return [held, printed] if number in (held, printed) else []


def _can_be_level(value: Any) -> bool:
    return (
        value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    )
