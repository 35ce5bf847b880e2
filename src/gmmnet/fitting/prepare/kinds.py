"""Which columns are categorical and what their levels are, and which are names, IDs or dates."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import chdtri

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns, Levels
from gmmnet.columns.levels import MISSING, RARE, spelling
from gmmnet.columns.words import Words
from gmmnet.fitting.prepare.encoder import Encoder, Lookup
from gmmnet.fitting.table.batches import UNLABELLED, Batch

MOST_LEVELS = 255
_RARE_ROWS, _RARE_SHARE = 5, 0.01  # a value is rare if it is under both
_FEW_VALUES = 20  # which are levels however few rows each has
_ROWS_A_NAME = 2  # text whose values mostly occur no more often than this names its rows
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    r"|(\d\d?[- ][a-z]{3,9}\.?|[a-z]{3,9}\.? \d\d?,?)[- ]\d{2,4})"
    r"([ T]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_CHANCE = 0.001  # that blanks which have nothing to do with the class are taken to be informative


def find_kinds(sample: Batch, source: Columns, words: Words, asked: Sequence[str | int]) -> Encoder:
    """`sample` is canonical. The columns that were `asked` for are categorical whatever they hold."""
    listed = {_position(source, column) for column in asked}
    kept: list[int] = []
    levels, lookups = {}, {}
    for index, cells in enumerate(sample.rows.T):
        if (words.get(index) or index in listed) and (filled := ~np.isnan(cells)).any():
            keys, members, rows = np.unique(cells[filled], return_inverse=True, return_counts=True)
            values = [words[index][key] if words.get(index) else _plain(key) for key in keys.tolist()]
            weights = np.bincount(members, sample.weights[filled])
            if index not in listed and _tells_rows_apart(values, rows):
                continue
            found = levels[len(kept)] = _levels(values, rows, weights, has_blanks=not filled.all())
            lookups[len(kept)] = Lookup(keys, found.encode(values, np.arange(len(keys))))
        kept.append(index)
    if not kept:
        raise RefusalError("There is nothing to fit: every column holds names, IDs or dates.")
    names = source.names and tuple(source.names[index] for index in kept)
    texts = frozenset(index for index, values in words.items() if values)
    return Encoder(source, Columns(len(kept), names, levels), kept, lookups, texts)


def informative_blanks(sample: Batch, numeric: list[int]) -> tuple[int, ...]:
    """The numeric columns of an encoded sample in which the classes differ in how often a cell is blank."""
    labelled = sample.classes != UNLABELLED
    classes, blank = sample.classes[labelled], np.isnan(sample.rows[labelled])
    sizes, marked = np.bincount(classes), []
    for index in numeric if len(sizes) > 1 else ():
        if 0 < (share := blank[:, index].mean()) < 1:
            gaps = np.bincount(classes, blank[:, index]) - share * sizes
            if (gaps**2 / sizes).sum() / (share * (1 - share)) > chdtri(len(sizes) - 1, _CHANCE):
                marked.append(index)
    return tuple(marked)


def _position(source: Columns, column: str | int) -> int:
    if isinstance(column, str) and column in (source.names or ()):
        return (source.names or ()).index(column)
    if isinstance(column, str) or not -source.width <= column < source.width:
        raise RefusalError(f"categorical names the column {column!r}, but the table has no such column.")
    return int(column) % source.width


def _plain(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _tells_rows_apart(values: list[Any], rows: np.ndarray) -> bool:
    """Whether a column holds dates, names or IDs, which fresh rows will not repeat."""
    texts = [spelling(value) for value in values]
    filled = rows * [text not in MISSING for text in texts]
    dates = filled @ [bool(_DATE.fullmatch(text)) for text in texts]
    is_mostly_unique = 2 * filled[rows <= _ROWS_A_NAME].sum() > filled.sum()
    return bool(2 * dates > filled.sum() or (len(values) > _FEW_VALUES and is_mostly_unique))


def _levels(values: list[Any], rows: np.ndarray, weights: np.ndarray, has_blanks: bool) -> Levels:
    """Sorted, then the pooled level, then the blank one."""
    order = sorted(range(len(values)), key=lambda at: (isinstance(values[at], str), values[at]))
    is_rare = ((rows < _RARE_ROWS) & (weights < _RARE_SHARE * weights.sum()))[order]
    is_rare[np.argsort(-weights[order], kind="stable")[MOST_LEVELS - 2 :]] = True
    is_rare &= is_rare.sum() > 1
    common = [values[at] for at, rare in zip(order, is_rare, strict=True) if not rare]
    pooled = [values[at] for at, rare in zip(order, is_rare, strict=True) if rare and values[at] != RARE]
    extra = [*([RARE] if pooled and RARE not in common else []), *([None] if has_blanks else [])]
    return Levels((*common, *extra), tuple(pooled))
