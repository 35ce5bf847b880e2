"""The one pass before a fit. It finds the classes and the constant columns, and draws the sample."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmmnet.base import fields, limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import is_tensor, on_host
from gmmnet.columns import Columns
from gmmnet.columns.words import Words
from gmmnet.fitting.table.batches import UNLABELLED, Batch, Census, Source
from gmmnet.fitting.table.chunks import Chunk, class_lookup
from gmmnet.fitting.table.reservoir import Reservoir, draw_keys

ClassValues = Callable[[list[Any]], Sequence[Any]]  # from all the distinct labels to the class of each
MakeSource = Callable[[Mapping[Any, int]], Source]  # given the class index of each label


@dataclass(frozen=True, eq=False)
class SurveyedTable:
    """All that a fit is given of a table. Every choice is made on the sample, and EM ends on the whole."""

    sample: Batch  # its weights add up to the table's, and each class has a labelled row in it
    classes: np.ndarray  # (c,) sorted; just 0 where the table has no labels
    whole: Source | None  # None where the sample is the whole table
    columns: Columns
    words: Words
    census: Census
    lowest: np.ndarray  # (n,) of the whole table
    highest: np.ndarray  # (n,)
    seed: int  # from which the sample, and every other random choice of the fit, follows


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of some consecutive rows, in bounded memory. Rows of weight 0 count for nothing."""

    columns: Columns
    labels: tuple[Any, ...]  # label i is the reservoir's stratum i + 1; stratum 0 is the unlabelled rows
    census: Census
    lowest: np.ndarray  # (n,) infinity in a column that has no value yet
    highest: np.ndarray  # (n,)
    reservoir: Reservoir
    words: Words  # for the fingerprints that are in the reservoir

    @staticmethod
    def blank(columns: Columns) -> "Survey":
        endless = np.full(columns.width, np.inf)
        return Survey(columns, (), Census(0, 0, 0), endless, -endless, Reservoir.empty(columns.width), {})

    @staticmethod
    def of(chunk: Chunk, first_row: int, seed: int) -> "Survey":
        """Survey a chunk that starts at `first_row` of its table."""
        return Survey.blank(chunk.columns).extended(chunk, first_row, seed)

    def extended(self, chunk: Chunk, first_row: int, seed: int, origin: int = 0) -> "Survey":
        """This survey with the next chunk added. A refusal counts rows from `origin`."""
        survey = self
        for start, piece in chunk.pieces():
            keys = draw_keys(seed, first_row + start, piece.filled_weights())
            survey += _survey_piece(piece, keys, first_row + start - origin)
        return survey

    def __add__(self, later: "Survey") -> "Survey":
        labels = tuple(dict.fromkeys(self.labels + later.labels))
        limits.check_limit(len(labels), limits.MAX_CLASSES, "classes", "Is the target a column of classes?")
        stratum_of = {label: stratum for stratum, label in enumerate(labels, start=1)}
        renumbered = np.array([0, *(stratum_of[label] for label in later.labels)])
        dropped = np.bincount(renumbered, later.reservoir.dropped, len(labels) + 1)
        arrivals = replace(later.reservoir, strata=renumbered[later.reservoir.strata], dropped=dropped)
        reservoir = self.reservoir.merged(arrivals)
        return Survey(
            self._merged_units(later.columns),
            labels,
            self.census + later.census,
            np.minimum(self.lowest, later.lowest),
            np.maximum(self.highest, later.highest),
            reservoir,
            {
                index: self._merged_words(later, index, reservoir.rows[:, index])
                for index in {*self.words, *later.words}
            },
        )

    def _merged_units(self, later: Columns) -> Columns:
        """Each part of a table in Python finds its own."""
        for index, unit in later.units.items():
            if (own := self.columns.units.get(index, unit)).measure != unit.measure:
                raise RefusalError(
                    f"Column {self.columns.name(index)!r} is in {str(own)!r} in some rows and "
                    f"{str(unit)!r} in others. Keep it to one unit."
                )
        is_known = later.units.keys() <= self.columns.units.keys()
        return (
            self.columns if is_known else replace(self.columns, units={**later.units, **self.columns.units})
        )

    def _merged_words(self, later: "Survey", index: int, kept: np.ndarray) -> dict[float, Any]:
        if any(np.isfinite(part.lowest[index]) and index not in part.words for part in (self, later)):
            raise RefusalError(
                f"Column {self.columns.name(index)!r} holds numbers in some rows and text in others. "
                "Give it one type throughout."
            )
        words = {**later.words.get(index, {}), **self.words.get(index, {})}
        return {key: words[key] for key in np.unique(kept[kept == kept]).tolist()}

    def classes(self, class_values: ClassValues | None = None) -> tuple[np.ndarray, dict[Any, int]]:
        """The sorted classes, and the index among them of each label."""
        if self.census.rows == 0:
            raise RefusalError(
                "There is nothing to fit: the table has no rows, or all their weights are zero."
            )
        if not self.labels:
            raise RefusalError("No row has a label. Label some, or fit a density without a target.")
        values = class_values(list(self.labels)) if class_values else self.labels
        classes, indices = np.unique(fields.label_array(values), return_inverse=True)
        return classes, dict(zip(self.labels, indices.tolist(), strict=True))

    def sample(self, class_of_label: Mapping[Any, int]) -> Batch:
        reservoir = self.reservoir
        classes = class_lookup(self.labels, class_of_label)[reservoir.strata - 1]
        return Batch(reservoir.rows, classes, reservoir.inflated_weights(), reservoir.group_numbers())

    def table(
        self, make_source: MakeSource, seed: int, class_values: ClassValues | None = None
    ) -> SurveyedTable:
        classes, class_of_label = self.classes(class_values)
        sample = self.sample(class_of_label)
        whole = None if self.reservoir.is_whole else make_source(class_of_label)
        return SurveyedTable(
            sample, classes, whole, self.columns, self.words, self.census, self.lowest, self.highest, seed
        )


def _survey_piece(piece: Chunk, keys: np.ndarray, first_row: int) -> Survey:
    """A survey that still holds every row of the piece, where it lies. Adding it to another trims it."""
    piece = replace(piece, rows=piece.float_rows(), weights=piece.filled_weights())
    lowest, highest = _column_ranges(piece.rows)
    if -np.inf in lowest or np.inf in highest:
        piece.columns.refuse_infinity(piece.rows, first_row)
    counted = np.flatnonzero(piece.filled_weights())
    if len(counted) == 0:
        return Survey.blank(piece.columns)
    if len(counted) < len(piece):
        piece, keys = piece.take(counted), keys[counted]
        lowest, highest = _column_ranges(piece.rows)

    labels, strata = _strata(piece)
    weights = piece.filled_weights()
    census = Census.of(Batch(piece.rows, strata + UNLABELLED, weights))
    reservoir = Reservoir(piece.rows, strata, weights, keys, _group_values(piece), np.zeros(len(labels) + 1))
    return Survey(piece.columns, labels, census, lowest, highest, reservoir, piece.words)


def _strata(piece: Chunk) -> tuple[tuple[Any, ...], np.ndarray]:
    """The labels that occur in the piece, and (r,) each row's stratum."""
    distinct, codes = piece.filled_labels()
    occurs = np.bincount(codes.astype(np.intp) + 1, minlength=len(distinct) + 1)[1:] > 0
    return tuple(distinct[code] for code in np.flatnonzero(occurs).tolist()), np.append(occurs.cumsum(), 0)[
        codes
    ]


def _group_values(piece: Chunk) -> np.ndarray:
    if piece.groups is None:
        return np.full(len(piece), None)
    used, positions = np.unique(piece.groups.codes, return_inverse=True)
    values = (None if code < 0 else piece.groups.distinct[code] for code in used.tolist())
    return np.fromiter(values, object, len(used))[positions]


def _column_ranges(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """(n,) each column's lowest and highest value, ignoring NaN."""
    if is_tensor(rows):
        blank = rows.isnan()
        ends = rows.masked_fill(blank, math.inf).amin(dim=0), rows.masked_fill(blank, -math.inf).amax(dim=0)
    else:
        ends = np.fmin.reduce(rows, axis=0, initial=np.inf), np.fmax.reduce(rows, axis=0, initial=-np.inf)
    return on_host(ends[0]), on_host(ends[1])
