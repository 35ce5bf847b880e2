"""Finds the columns that only identify rows, or say when they were made. Later rows will not repeat them."""

import re
from collections.abc import Sequence

import numpy as np

from gmmnet.columns.levels import MISSING

_FEW_DATES = 8  # which name batches, if the table keeps coming back to them
_NEIGHBOURS = 30  # a measurement with so many pairs one step apart has no tie once in three million times
_FEWEST_NAMED_ROWS = 20
ID_NAME = re.compile(
    r"(?i:^(id|uu?id|index|idx|row\W?(names?|id|num(ber)?)?)$|timestamp|[\W_]id$|^id[\W_])|[a-z]I[Dd]$"
)

_YEAR, _SHORT_YEAR = r"(?:1[6-9]|2[01])\d\d", r"\d\d"
_MONTH, _DAY = r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_NAME = r"(?:jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_NTH = rf"{_DAY}(?:st|nd|rd|th|\.)?"
_DAY_AND_MONTH = rf"(?:{_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY})"
_FORMS = (
    rf"{_YEAR}[-/.]{_MONTH}(?:[-/.]{_DAY})?",
    rf"{_YEAR}年{_MONTH}月(?:{_DAY}日)?",
    rf"{_YEAR}[- ]?(?:q[1-4]|w\d\d?)|q[1-4][- /]?{_YEAR}",
    rf"(?:{_DAY_AND_MONTH}|{_MONTH})[-/.]{_YEAR}",
    rf"(?!\d\.|\d\d\.\d\.){_DAY_AND_MONTH}[-/.]{_SHORT_YEAR}",  # with points and no padding it is a version
    rf"(?:{_NTH}[- /]?)?{_NAME}[- /,]*(?:{_NTH}[-, /]+)?(?:{_YEAR}|{_SHORT_YEAR})",
)
_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{'|'.join(_FORMS)})(?:[ T,:]+\d\d?:\d\d.*|/{_YEAR}-.*)?", re.IGNORECASE
)


def counts_rows(cells: np.ndarray, name: str | int) -> bool:
    """Whether a column of numbers gives each row a whole number of its own, in any order.

    Measurements that lay so close together would have ties. Where the numbers are far apart, only the
    column's name can tell.
    """
    cells = cells[~np.isnan(cells)]
    if not np.array_equal(cells, np.rint(cells)):
        return False
    gaps = np.diff(np.sort(cells))
    if len(cells) < _FEWEST_NAMED_ROWS or not gaps.all():
        return False
    return bool(np.count_nonzero(gaps == gaps.min()) >= _NEIGHBOURS or ID_NAME.search(str(name)))


def are_passing_dates(texts: Sequence[str], members: np.ndarray) -> bool:
    """Whether a column holds dates that are many, or that the table leaves behind as it goes on.

    `members` is each row's index among the distinct `texts`, in the table's order.
    """
    rows = np.bincount(members, minlength=len(texts)) * [text not in MISSING for text in texts]
    is_date = np.array([bool(_DATE.fullmatch(text)) for text in texts])
    if 2 * rows[is_date].sum() <= rows.sum():
        return False
    dated = members[is_date[members]]
    runs = 1 + np.count_nonzero(np.diff(dated))
    return bool(is_date.sum() > _FEW_DATES or runs == len(np.unique(dated)))
