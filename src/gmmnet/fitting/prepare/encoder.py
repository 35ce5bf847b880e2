"""From a training table's cells to model rows, by rules that were measured on the sample."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmmnet.base.spaces import space_of
from gmmnet.columns import Columns
from gmmnet.columns.levels import OTHER
from gmmnet.columns.words import Words, fingerprint

STAND_IN = "\0"  # starts a word that was made up for a value which is no level


@dataclass(frozen=True, eq=False)
class Lookup:
    """For one categorical column. It has only the levels' keys, since a rare value's could be guessed."""

    keys: np.ndarray  # sorted fingerprints or, where the column is not text, numbers
    codes: np.ndarray  # of each key


@dataclass(frozen=True, eq=False)
class Encoder:
    source: Columns  # the table's
    columns: Columns  # the model's
    kept: list[int]  # where each of the model's columns is in the table
    lookups: Mapping[int, Lookup] = field(default_factory=dict)  # by position among the model's columns
    texts: frozenset[int] = frozenset()  # the table's columns that hold fingerprints
    blanks_wild: bool = False  # whether the table has wild cells, and the fit reads them as blank

    @property
    def alters_cells(self) -> bool:
        """Whether some numbers of the table may be blank to the fit."""
        return self.blanks_wild or bool(self.columns.blanking.codes)

    def encoded(self, rows: Any) -> Any:
        if len(self.kept) == self.source.width and not self.lookups:
            return rows
        space = space_of(rows)
        encoded = space.cast(rows[:, self.kept], np.float64)
        for index, lookup in self.lookups.items():
            cells = encoded[:, index] + 0
            keys, codes = space.cast(lookup.keys, np.float64), space.cast(lookup.codes, np.float64)
            places = space.xp.searchsorted(keys[:-1], cells)
            found = space.xp.where(keys[places] == cells, codes[places], OTHER)
            encoded[:, index] = space.xp.where(cells == cells, found, self.columns.levels[index].blank_code)
        return encoded

    def blanked(self, rows: Any) -> Any:
        """Encoded, with NaN for each number that the fit reads as blank."""
        blanking = self.columns.blanking
        return (blanking.without_wild if self.blanks_wild else blanking.without_codes)(self.encoded(rows))

    def model_rows(self, rows: Any) -> Any:
        """They may be the very rows that were given."""
        rows = self.blanked(rows)
        return rows if self.columns.is_plain else self.columns.model_rows(rows)[0]

    def decoded(self, encoded: np.ndarray) -> tuple[np.ndarray, Words]:
        """The reverse of `encoded`, with the text's words. A column that was left out is blank."""
        rows = np.full((len(encoded), self.source.width), np.nan)
        rows[:, self.kept] = encoded
        words: dict[int, Any] = {place: {} for place in self.texts}
        for index, lookup in self.lookups.items():
            levels, place = self.columns.levels[index], self.kept[index]
            keys = dict(zip(lookup.codes.tolist(), lookup.keys.tolist(), strict=True))
            others = np.flatnonzero(encoded[:, index] == OTHER)
            made_up = [f"{STAND_IN}{row}" for row in others]
            for code, value in enumerate(levels.values):
                key = fingerprint(value) if place in self.texts else keys.get(code, np.nan)
                rows[encoded[:, index] == code, place] = key
            rows[others, place] = [*map(fingerprint, made_up)]
            if place in self.texts:
                words[place] = {fingerprint(value): value for value in (*levels.values, *made_up)}
        return rows, words
