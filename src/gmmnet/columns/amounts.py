"""Numbers as people write them: with a currency or a unit, and with separators between the thousands."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_GAPS = "'’ \u00a0\u202f"  # which only ever separate thousands
_DIGITS = (
    rf"[1-9][0-9]{{0,2}}(?P<gap>[.,{_GAPS}])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*(?:(?!(?P=gap))[.,][0-9]+)?"
    r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}(?:\.[0-9]+)?"  # in lakhs
    r"|(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
)
_LETTERS = r"[^\s\d.,:;()\[\]\"'_=−–-]"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+−]?)(?P<prefix>(?:{_LETTERS}{{1,4}}(?:(?<=[a-z])\.)?)?)\s?(?P<later_sign>[-−]?)"
    rf"(?P<digits>{_DIGITS})\s?(?P<suffix>(?:{_LETTERS}{{1,12}}(?: {_LETTERS}{{1,6}})?(?:[23.](?<!\W.))?)?)"
)
_IN_DOUBT = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_THREE_DECIMALS = re.compile(r"[.,][0-9]{3}(?![0-9.,])")
_BOUNDS = frozenset("<>≤≥~")
_WITH_DECIMAL_POINTS = frozenset("$£¥₹₩₱₪฿")  # currencies whose users put commas between thousands
# Other letters before a number make a code, such as A12 or Q3.
_CURRENCY_WORD = re.compile(
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|MAD|"
    "MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR|"
    r"(S?Fr|Kč|[Kk]r|K[Ss]h|RM|Rp|Rs|zł)\.?"
)


class AmountError(ValueError):
    """Says what is wrong with a cell. Whoever knows its row and column words the refusal."""


class Amount(NamedTuple):
    """One cell, cut into its parts."""

    is_negative: bool
    prefix: str
    digits: str
    suffix: str

    @staticmethod
    def of(text: str) -> "Amount | None":
        """None for what is no amount. Brackets make it negative, as in accounts."""
        ends = text[:1] + text[-1:]
        found = _AMOUNT.fullmatch(text[1:-1].strip() if ends in ("()", '""', "''") else text)
        if not found or (found["sign"] and found["later_sign"]):
            return None
        if (prefix := found["prefix"]) and not (prefix in _BOUNDS or _is_currency(prefix)):
            return None
        is_negative = ends == "()" or (found["sign"] or found["later_sign"]) in ("-", "−")
        return Amount(is_negative, prefix, found["digits"], found["suffix"])

    @property
    def measure(self) -> str:
        """What every spelling of its unit shares, as "1 Year" and "2 years" do. Empty for a bare number."""
        return _measure(self.prefix, self.suffix)

    @property
    def is_money(self) -> bool:
        return _is_currency(self.prefix) or _is_currency(self.suffix)

    @property
    def is_in_doubt(self) -> bool:
        """Whether its one mark could be a decimal mark or separate thousands, as in 1,234."""
        return bool(_IN_DOUBT.fullmatch(self.digits))

    @property
    def is_grouped(self) -> bool:
        """Whether its thousands are surely separated."""
        return sum(map(self.digits.count, ".,")) > 1 or any(gap in self.digits for gap in _GAPS)

    @property
    def decimal_mark(self) -> str:
        """As far as this cell proves it, or else empty."""
        marks = [character for character in self.digits if character in ".,"]
        if not marks or self.is_in_doubt:
            return ""
        return _other_mark(marks[-1]) if marks.count(marks[-1]) > 1 else marks[-1]

    def value(self, mark: str) -> float:
        """`mark` is the decimal one, and matters only where the cell leaves that in doubt."""
        mark = self.decimal_mark or mark
        if not mark and "," in self.digits:
            raise AmountError(f"is ambiguous: it could be {self.value(','):g} or {self.value('.'):g}.")
        kept = self.digits.translate(dict.fromkeys(map(ord, _GAPS + _other_mark(mark or "."))))
        return float(kept.replace(",", ".")) * (-1 if self.is_negative else 1)


@dataclass(frozen=True)
class Unit:
    """How a numeric column is written as text. A bare number is taken to be in the column's unit."""

    prefix: str = ""
    suffix: str = ""
    mark: str = ""  # the decimal mark, where training showed it

    def __str__(self) -> str:
        return " ".join(filter(None, (self.prefix, self.suffix)))

    @property
    def measure(self) -> str:
        return _measure(self.prefix, self.suffix)

    def value(self, text: str) -> float:
        """Raises AmountError if the text is no finite amount in this unit."""
        if (amount := Amount.of(text)) is None:
            raise AmountError("is not a number.")
        if amount.measure not in ("", self.measure):
            own = f"is in {str(self)!r}" if self.measure else "has no unit"
            written = Unit(amount.prefix, amount.suffix)
            raise AmountError(f"is in {str(written)!r}, but the column {own}. Keep it to one unit.")
        if math.isinf(value := amount.value(self.mark)):
            raise AmountError("is infinite.")
        return value

    def text(self, value: float, mark: str = "") -> str:
        """What `value` reads back. `mark` is the decimal mark of the table that it goes into."""
        digits = repr(float(f"{abs(value):.15g}")).removesuffix(".0")  # further digits are only rounding
        digits += "0" * bool(self != NO_UNIT and _IN_DOUBT.fullmatch(digits))
        digits = digits.replace(".", mark or self.mark or ".")
        before, after = " " * self.prefix[-1:].isalpha(), " " * self.suffix[:1].isalpha()
        return f"{'-' * (value < 0)}{self.prefix}{before}{digits}{after}{self.suffix}"


NO_UNIT = Unit()


def decimal_mark_of(amounts: Sequence[Amount], of_table: str) -> str:
    """What one column's cells prove or, failing that, what their sizes, table or currency suggest."""
    if mark := _voted_mark(amounts):
        return mark
    if not (doubtful := [amount for amount in amounts if amount.is_in_doubt]):
        return of_table
    # Whoever writes $850 beside $1,200 is not writing three decimals.
    has_hundreds = any(amount.digits.isdecimal() and len(amount.digits) == 3 for amount in amounts)
    first, written = doubtful[0], doubtful[0].digits[-4]
    if has_hundreds and (first.is_money or (written == "," and not of_table)):
        return _other_mark(written)
    return of_table or ("." if _WITH_DECIMAL_POINTS & {*first.prefix} else "")


def proven_mark(texts: Iterable[str]) -> str:
    """The decimal mark that some cells of a column prove, if others leave it in doubt. Otherwise empty."""
    texts = list(texts)
    has_doubts = any(map(_THREE_DECIMALS.search, texts))
    return _voted_mark(filter(None, map(Amount.of, map(str.strip, texts)))) if has_doubts else ""


def _voted_mark(amounts: Iterable[Amount]) -> str:
    votes = [amount.decimal_mark for amount in amounts]
    return max(".,", key=votes.count) if any(votes) else ""


def _is_currency(text: str) -> bool:
    return bool(_CURRENCY_WORD.fullmatch(text)) or "Sc" in map(unicodedata.category, text)


def _measure(prefix: str, suffix: str) -> str:
    word = suffix.rstrip(".")
    word = word.casefold().removesuffix("s") if len(word) > 2 else word  # but m and M differ, as ms does
    return f"{prefix.rstrip('.')} {word.casefold() if len(word) == 2 else word}".strip()


def _other_mark(mark: str) -> str:
    return "," if mark == "." else "."
