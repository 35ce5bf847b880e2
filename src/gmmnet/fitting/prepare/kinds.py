"""Which columns are categorical and what their levels are, and which are names, IDs or dates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import chdtri

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns, Levels
from gmmnet.columns.levels import MISSING, OTHER, spelling
from gmmnet.fitting.prepare.encoder import STAND_IN, Encoder, Lookup
from gmmnet.fitting.prepare.identifiers import are_passing_dates, counts_rows
from gmmnet.fitting.table.batches import UNLABELLED, Batch
from gmmnet.fitting.table.survey import SurveyedTable

MOST_LEVELS = 255
_RARE_ROWS, _RARE_SHARE = 5, 0.01  # a value is rare if it is under both
_FEW_VALUES = 20  # among more, a value in so few rows is rare however short the table
_LEAST_KNOWN_SHARE = 0.1  # text of which less is in levels names its rows
_CHANCE = 0.001  # that blanks which have nothing to do with the class are taken to be informative


def find_kinds(
    table: SurveyedTable, sample: Batch, asked: Sequence[str | int], drops_counters: bool
) -> Encoder:
    """`sample` is the table's, canonical. The columns `asked` for are categorical if they can be."""
    source, words = table.columns, table.words
    listed = {_position(source, column) for column in asked}
    kept: list[int] = []
    found: dict[int, tuple[Levels, Lookup]] = {}
    counters = []
    for index, cells in enumerate(sample.rows.T):
        if (words.get(index) or index in listed) and not np.isnan(cells).all():
            if not (own := _categorical(table, sample, index, is_listed=index in listed)):
                continue
            found[index] = own
        elif drops_counters and counts_rows(cells, source.name(index)):
            counters.append(index)
        kept.append(index)
    kept = [index for index in kept if index not in counters] or kept  # a lone column is all there is to fit
    if not kept:
        raise RefusalError("There is nothing to fit: every column holds names, IDs or dates.")
    places = {index: place for place, index in enumerate(kept)}
    columns = Columns(
        len(kept),
        source.names and tuple(source.names[index] for index in kept),
        {places[index]: levels for index, (levels, _) in found.items()},
        units={places[index]: unit for index, unit in source.units.items() if index in places},
        skipped=tuple(index for index in range(source.width) if index not in places),
    )
    lookups = {places[index]: lookup for index, (_, lookup) in found.items()}
    return Encoder(source, columns, kept, lookups, frozenset(index for index in words if words[index]))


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


def _plain(value: Any) -> Any:
    """A whole number is an integer or, where JSON's readers would round it, text."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value


def _categorical(
    table: SurveyedTable, sample: Batch, index: int, is_listed: bool
) -> tuple[Levels, Lookup] | None:
    """None for a column of names, IDs or dates, whose values later rows will not repeat."""
    cells, words = sample.rows[:, index], table.words.get(index)
    filled = ~np.isnan(cells)
    keys, members, rows = np.unique(cells[filled], return_inverse=True, return_counts=True)
    values = [_plain(words[key] if words else key) for key in keys.tolist()]
    texts, weights = [*map(spelling, values)], np.bincount(members, sample.weights[filled])
    is_level = _are_common(rows, weights, sample.weights.sum()) & [
        not text.startswith(STAND_IN) for text in texts
    ]
    if not is_level.any():
        return None
    if not is_listed:
        written = weights * [text not in MISSING for text in texts]
        in_order = table.sample.rows[:, index]
        if written @ is_level < _LEAST_KNOWN_SHARE * written.sum() or are_passing_dates(
            texts, keys.searchsorted(in_order[~np.isnan(in_order)])
        ):
            return None
    own = _in_order([values[at] for at in np.flatnonzero(is_level)]) + ([] if filled.all() else [None])
    # A rare spelling of a level, such as 01 for 1, is that level and no other value.
    codes = np.array([*map(Levels(tuple(own)).code, values)], np.float64)
    is_known = codes != OTHER
    return Levels(tuple(own), pools=not is_known.all()), Lookup(keys[is_known], codes[is_known])


def _are_common(rows: np.ndarray, weights: np.ndarray, total: float) -> np.ndarray:
    """From each value's distinct rows and their weight. No text of just one row is kept, in any table."""
    copies = np.maximum(rows, weights)
    is_rare = (rows < _RARE_ROWS) & (weights < _RARE_SHARE * total)
    is_rare |= copies < (_RARE_ROWS if len(rows) > _FEW_VALUES else 2)
    is_rare[np.argsort(-weights, kind="stable")[MOST_LEVELS - 1 :]] = True  # one is left for the blank
    return ~is_rare


def _in_order(values: list[Any]) -> list[Any]:
    """Numbers by size, and then text."""
    return sorted(values, key=lambda value: (isinstance(value, str), value))
