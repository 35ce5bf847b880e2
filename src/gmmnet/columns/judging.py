"""Tells what a training column that holds text is: levels, or numbers in some unit."""

from collections import Counter
from collections.abc import Mapping

from gmmnet.columns.amounts import Amount, Unit, decimal_mark_of
from gmmnet.columns.levels import MISSING

_FEW_NUMBERS = 20  # distinct ones, which may well be the names of levels
_FEW_SLIPS, _SLIP_SHARE = 5, 0.05  # distinct words among numbers, and their share of the rows
_FEW_UNITS = 8  # any more are the words of names or addresses
_SEVERAL = 3
_CODE_ENDINGS = {"A", "a", "th"}  # beside another ending, as in seats and ranks


def unit_of(tally: Mapping[str, int], table_mark: str = "", is_typed: bool = False) -> Unit | None:
    """None for levels. Numbers with slips or mixed units get their usual unit, and reading refuses the rest.

    `tally` has the rows of each spelling in the whole column. Counts such as 2, 3 and "5 or more" are levels,
    and so are tickets of which many have letters. A column `is_typed` if its owner stored it as text.
    """
    held = {text: rows for text, rows in tally.items() if rows and text not in MISSING}
    amounts = _amounts_among(held)
    if not amounts:
        return None
    measures: Counter[str] = Counter()
    for text, amount in amounts.items():
        measures[amount.measure] += held[text] * (
            amount.measure != "" or text != "0"
        )  # a bare 0 has any unit
    measure = max(measures, key=lambda each: (measures[each], each))
    own = {text: amount for text, amount in amounts.items() if amount.measure == measure or text == "0"}
    usual = max(own.items(), key=lambda pair: (pair[1].measure == measure, held[pair[0]]))[1]
    numbers = [held[text] for text in (amounts if len(amounts) > _FEW_NUMBERS else own)]
    if len(own) == len(held):
        is_numeric = _are_measurements(own, usual, numbers, is_typed)
    else:
        is_numeric = _are_mistyped(
            usual, numbers, len(held) - len(numbers), sum(held.values()) - sum(numbers)
        )
    if not is_numeric:
        return None
    return Unit(usual.prefix, usual.suffix, _needed_mark([*own.values()], measure, table_mark))


def _amounts_among(texts: Mapping[str, int]) -> dict[str, Amount]:
    amounts = {text: amount for text in texts if (amount := Amount.of(text))}
    endings = {amount.measure for amount in amounts.values() if not amount.is_money}
    are_codes = len(endings) > _FEW_UNITS or (len(endings) > 1 and endings & _CODE_ENDINGS)
    return {text: amount for text, amount in amounts.items() if not (are_codes and amount.measure)}


def _are_many(numbers: list[int]) -> bool:
    """Or, in a short table, so seldom repeated that they would be."""
    return len(numbers) > _FEW_NUMBERS or 3 * len(numbers) > 2 * sum(numbers) > 6


def _are_measurements(
    amounts: Mapping[str, Amount], usual: Amount, numbers: list[int], is_typed: bool
) -> bool:
    """For a column that keeps to one unit."""
    if not usual.measure:
        is_padded = any(text[0] == "0" and text[1:].isdecimal() for text in amounts)
        return not is_typed or (_are_many(numbers) and not is_padded)
    is_word = usual.suffix.islower() or len(usual.suffix) > 1  # and no class such as 2B, or bound such as 5+
    return (
        _are_many(numbers) or usual.is_money or usual.suffix == "%" or (is_word and len(numbers) >= _SEVERAL)
    )


def _are_mistyped(usual: Amount, numbers: list[int], words: int, worded_rows: int) -> bool:
    total, are_words_fewer = sum(numbers) + worded_rows, worded_rows <= sum(numbers)
    if len(numbers) > _FEW_NUMBERS or (are_words_fewer and _are_many(numbers)):
        return words <= _FEW_SLIPS or worded_rows <= 2 * _SLIP_SHARE * total
    is_rare = are_words_fewer and worded_rows <= max(1, _SLIP_SHARE * total)
    return is_rare and (usual.is_money or not usual.measure)


def _needed_mark(amounts: list[Amount], measure: str, table_mark: str) -> str:
    """Bare numbers get none for a lone 1,234, which is as likely to be a slip as to be a thousand."""
    mark = decimal_mark_of(amounts, table_mark)
    if measure or not mark:
        return mark
    separator = "," if mark == "." else "."
    separated = [amount for amount in amounts if amount.is_in_doubt and separator in amount.digits]
    is_shown = len(separated) >= _SEVERAL or any(amount.is_grouped for amount in amounts)
    return mark if is_shown or (mark == "," and not separated) else ""
