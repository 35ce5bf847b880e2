"""Decides what each column of a training table is for, and questions what is probably a mistake."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns
from gmmnet.columns.amounts import NO_UNIT, Amount, Unit
from gmmnet.columns.blanking import Blanking
from gmmnet.columns.cells import Coded
from gmmnet.columns.judging import unit_of
from gmmnet.columns.levels import MISSING
from gmmnet.columns.words import fingerprinted
from gmmnet.fitting import pipeline
from gmmnet.fitting.goals import goal_for
from gmmnet.fitting.goals.clusters.goal import Clusters
from gmmnet.fitting.goals.clusters.options import ClusterOptions
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table import workers
from gmmnet.fitting.table.chunks import Chunk
from gmmnet.fitting.table.streaming import streamed
from gmmnet.fitting.table.survey import SurveyedTable
from gmmnet.fitting.values import Goal
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture
from gmmnet.tables import Table, TableBatch, WordsError
from gmmnet.tables.names import fold, listing, quote
from gmmnet.tables.numbers import NumberParser
from gmmnet.tasks.imputing import point_out_marks
from gmmnet.tasks.inputs import USUAL_TARGETS, TrainedLayout
from gmmnet.tasks.remarks import Remarks
from gmmnet.tasks.suspects import point_out_ids
from gmmnet.tasks.text_columns import as_plain_number, tallies, tally

_FEW_CLASSES = 20  # which are believed, however few the rows
_SEARCHED_BATCHES = 8  # for more faults, once the table is sure to be refused
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")

Result = TypeVar("Result")

_notify = logging.getLogger("gmmnet").info


@dataclass(frozen=True)
class Training:
    table: Table
    columns: list[str]  # the model's inputs
    target: str | None
    weight: str | None
    group: str | None
    many_classes: bool
    categorical: frozenset[str]  # by the user's word
    for_clusters: bool
    texts: frozenset[str] = frozenset()  # the inputs that have proved to be text
    numbered: frozenset[str] = frozenset()  # those among them whose levels are all plainly written numbers
    units: Mapping[str, Unit] = field(default_factory=dict)  # of those that have proved to be amounts

    @staticmethod
    def of(
        table: Table,
        roles: dict[str, str | None],
        ignore: Sequence[str],
        categorical: Sequence[str],
        many_classes: bool,
        for_clusters: bool = False,
    ) -> "Training":
        """`roles` gives the target, weight and group as the user spelt them."""
        found = {
            role: None if name is None else table.find(name, f"--{role}") for role, name in roles.items()
        }
        for column, uses in Counter(filter(None, found.values())).items():
            if uses > 1:
                options = " and ".join(f"--{role}" for role in found if found[role] == column)
                raise RefusalError(f"{options} both name the column {quote(column)}. Give each its own.")
        others = {*found.values(), *table.find_all(ignore, "--ignore")}
        if index := [column for column in table.reader.index if column not in others]:
            _notify("Leaving out the table's index: %s.", listing(index))
        columns = [column for column in table.columns if column not in others]
        limits.check_limit(len(columns), limits.MAX_COLUMNS, f"columns in {table.name}", "Use fewer of them.")
        levelled = frozenset(table.find_all(categorical, "--categorical"))
        if unused := sorted(levelled - set(columns)):
            raise RefusalError(
                f"--categorical names {listing(unused)}, which the model will not read. Name only its inputs."
            )
        target, weight, group = found["target"], found["weight"], found["group"]
        return Training(
            table, columns, target, weight, group, many_classes, levelled, for_clusters
        )._inspected()

    def fit(self, settings: Settings, scheduler: str | None) -> Mixture:
        if self.table.reader.needs_warp and settings.warp == "auto":
            _notify("Cytometry channels are usually very skewed, so --warp would probably help.")
        kind: ModelKind = "classifier" if self.target else "density"
        return self._fitted(lambda table: goal_for(kind, table, settings), settings, scheduler)

    def cluster(self, options: ClusterOptions, settings: Settings, scheduler: str | None) -> Mixture:
        return self._fitted(lambda _table: Clusters(options), settings, scheduler)

    @property
    def _categorical_positions(self) -> list[str | int]:
        return [at for at, column in enumerate(self.columns) if column in self.categorical]

    def _fitted(
        self, goal: Callable[[SurveyedTable], Goal], settings: Settings, scheduler: str | None
    ) -> Mixture:
        settings = replace(settings, categorical=self._categorical_positions or settings.categorical)
        survey: Any = streamed if scheduler is None else partial(workers.dealt, scheduler)

        def fit(known: Training) -> Mixture:
            with survey(known.read, settings.seed(), class_values if self.target else None) as table:
                return pipeline.fit(table, goal(table), settings).mixture

        mixture = self._finding_text(fit)
        for position, levels in mixture.header.columns.levels.items():
            texts = [value for value in levels.values if isinstance(value, str)]
            if similar := _look_alikes(texts):
                column = mixture.header.columns.name(position)
                _notify("These levels of %r look alike, and are kept apart: %s.", column, listing(similar))
        point_out_marks(mixture.header.columns.rules)
        target = {"target": self.target} if self.target else {}
        return mixture.replace(
            metadata=mixture.metadata | target | TrainedLayout.of_table(self.table).as_metadata()
        )

    def read(self) -> Iterator[Chunk]:
        """One pass."""
        # A table with no header that is surely used whole gives no names, so that any will match later.
        is_named = (
            self.table.has_header
            or self.texts
            or self.columns != [*self.table.headings][: len(self.table.columns)]
        )
        units = {at: self.units[name] for at, name in enumerate(self.columns) if name in self.units}
        width, names = len(self.columns), tuple(self.columns) if is_named else None
        columns = Columns(
            width, names, units=units, blanking=Blanking(width, tuple(self.table.options.missing))
        )
        sizes: Counter[str] = Counter()
        remarks = Remarks(self.table.name, len(self._numbers(self.columns)), self.target)
        for batch in self._batches(self.columns):
            labels, groups = (batch.labels(name) if name else None for name in (self.target, self.group))
            texts = {at: batch.coded(name) for at, name in enumerate(self.columns) if name in self.texts}
            if labels is not None:
                self._refuse_measurements(labels)
                sizes.update(tally(labels))
                limits.check_limit(
                    len(sizes), limits.MAX_CLASSES, f"classes in {self._place}", "Check --target."
                )
            remarks.add(batch, labels, {self.columns[at]: cells for at, cells in texts.items()})
            prints = {at: fingerprinted(self._typed(at, cells)) for at, cells in texts.items()}
            rows = batch.rows_with({at: cells for at, (cells, _) in prints.items()})
            words = {at: values for at, (_, values) in prints.items()}
            yield Chunk(rows, labels, batch.weights, groups, columns, words)
        if labels is not None:
            self._question_classes(sizes)
        remarks.refuse(sizes)

    @property
    def _place(self) -> str:
        return f"{self.table.name}, column {quote(self.target or '')}"

    def _finding_text(self, work: Callable[["Training"], Result]) -> Result:
        """Columns are numbers until a word turns up, however far down. Then the work starts again."""
        known = self
        while True:
            try:
                return work(known)
            except WordsError as error:
                suspects = {error.column, *error.columns} - {*known.units}
                judged = known._judged(
                    [name for name in self.columns if name in suspects], error.decimal_mark
                )
                if (judged.texts, judged.units) == (known.texts, known.units):
                    error.columns = known._with_faults([error.column, *error.columns])
                    raise
                known = judged

    def _judged(self, columns: Sequence[str], decimal_mark: str) -> "Training":
        """With these columns known for levels or amounts, where they are."""
        reader, texts, numbered, units = self.table.reader, {*self.texts}, {*self.numbered}, {**self.units}
        for column, counts in tallies(self.table, columns).items():
            if not (held := counts.keys() - MISSING):
                continue
            is_declared, is_typed = column in (*self.categorical, *reader.categories), column in reader.texts
            if is_declared or (unit := unit_of(counts, decimal_mark, is_typed)) is None:
                texts.add(column)
                if not is_typed and None not in map(as_plain_number, held):
                    numbered.add(column)
            elif unit != NO_UNIT:
                units[column] = unit
        return replace(self, texts=frozenset(texts), numbered=frozenset(numbered), units=units)

    def _typed(self, position: int, cells: Coded) -> Coded:
        """Codes such as 1, 2 and 3 are the same levels as Python would have from a column of numbers."""
        if self.columns[position] not in self.numbered:
            return cells
        values = [text if (number := as_plain_number(text)) is None else number for text in cells.distinct]
        return Coded([None if value in MISSING else value for value in values], cells.codes)

    def _with_faults(self, found: list[str]) -> list[str]:
        """These columns and those whose first slip is further down, so that one refusal names them all."""
        others = [column for column in self._numbers(self.columns) if column not in {*found, *self.units}]
        later: list[str] = []
        parser = NumberParser(".", self.table.options.missing, False)
        with suppress(RefusalError):
            for batch in islice(self.table.batches([], others), _SEARCHED_BATCHES) if others else ():
                later += [
                    others[at] for at in parser.with_words([*batch.texts.values()]) if others[at] not in later
                ]
            judged = self._judged(later, "")
            return found + sorted({*later} - {*judged.texts, *judged.units}, key=others.index)
        return found

    def _numbers(self, columns: Sequence[str]) -> list[str]:
        return [column for column in columns if column not in self.texts]

    def _batches(self, columns: Sequence[str]) -> Iterator[TableBatch]:
        texts = [*filter(None, (self.target, self.group)), *(name for name in columns if name in self.texts)]
        remedy = (
            "Correct the cell, or leave the column out with --ignore. If it holds levels, pass --categorical."
        )
        if not (self.target or self.for_clusters):
            remedy += " If it holds the labels, name it with --target."
        return self.table.batches(
            self._numbers(columns), texts, self.weight, f"Reading {self.table.name}", remedy, self.units
        )

    def _inspected(self) -> "Training":
        """Look at the first rows, and leave out the columns that prove to be empty throughout."""
        self._require_columns()
        reader, mark = self.table.reader, self.table.options.decimal_mark or ""
        typed = {*self.categorical, *reader.categories, *reader.texts}
        known = self._judged([column for column in self.columns if column in typed], mark)
        known, first, empty = known._finding_text(Training._first_look)
        point_out_ids(known._numbers(self.columns), first.rows)
        if not self.target and (labels := known._likely_labels(first)):
            _notify(
                "The clusters will follow %s too. If it holds known groups, leave it out with --ignore."
                if self.for_clusters
                else "With no --target, this is a density. If %s holds the labels, name it with --target.",
                quote(labels),
            )
        if empty:
            _notify(
                "Leaving out what is empty: %s.", listing([name for name in self.columns if name in empty])
            )
        inspected = replace(known, columns=[column for column in self.columns if column not in empty])
        inspected._require_columns()
        return inspected

    def _first_look(self) -> tuple["Training", TableBatch, set[str]]:
        first = next(self._batches(self.columns), None)
        if first is None:
            raise RefusalError(f"{self.table.name} has a header but no rows. Give a table with rows.")
        blank = [self._numbers(self.columns)[index] for index in np.flatnonzero(_blank(first))]
        return self, first, set(self._empty_among(blank))

    def _likely_labels(self, first: TableBatch) -> str | None:
        """A text column with a usual name for labels, or else the last that has few values."""
        texts = [column for column in self.columns if column in self.texts]
        most = max(_FEW_CLASSES, len(first.rows) ** 0.5)
        few = [column for column in texts if len(first.coded(column).distinct) <= most]
        return next((column for column in texts if fold(column) in USUAL_TARGETS), few[-1] if few else None)

    def _empty_among(self, suspects: list[str]) -> list[str]:
        blank = np.ones(len(suspects), bool)
        for batch in self._batches(suspects) if suspects else ():
            blank &= _blank(batch)
            if not blank.any():
                break
        return [suspects[index] for index in np.flatnonzero(blank)]

    def _require_columns(self) -> None:
        if not self.columns:
            raise RefusalError(
                f"{self.table.name} has no column to fit: its columns are "
                f"{listing(self.table.columns)}. Leave at least one that is not empty."
            )

    def _refuse_measurements(self, labels: Coded) -> None:
        amounts = [Amount.of(label) for label in labels.distinct if label not in MISSING]
        if self.many_classes or not all(
            each and (each.is_money or each.suffix in ("", "%")) for each in amounts
        ):
            return
        fractions = (
            each for each in amounts if each and not each.value(each.decimal_mark or ".").is_integer()
        )
        if fraction := next(fractions, None):
            raise RefusalError(
                f"{self._place}: it holds fractions, such as {fraction.digits}, and gmmnet does not do "
                "regression. Name a column of classes with --target, or pass --many-classes if these "
                "are classes."
            )

    def _question_classes(self, sizes: Counter[str]) -> None:
        if not sizes:
            raise RefusalError(
                f"{self._place}: every label is blank. Name another --target, or none for a density."
            )
        if len(sizes) > max(_FEW_CLASSES, sizes.total() / 2) and not self.many_classes:
            raise RefusalError(
                f"{self._place}: there are {len(sizes):,} classes in {sizes.total():,} rows. "
                "Is it an ID or a measurement? gmmnet does not do regression. Name the column of labels "
                "with --target, or pass --many-classes if it is right."
            )
        for mark in filter(sizes.__contains__, MISSING):
            _notify("The label %s is a class. If it means missing, pass --missing %s.", *[quote(mark)] * 2)
        if similar := _look_alikes(list(sizes)):
            _notify("These labels look alike, and are kept as separate classes: %s.", listing(similar))


def class_values(labels: Sequence[str]) -> list[str] | list[int]:
    """Labels become integers only if all of them would be written back exactly as typed."""
    integers = all(map(_PLAIN_INTEGER.fullmatch, labels))
    return [*map(int, labels)] if integers else list(labels)


def _blank(batch: TableBatch) -> np.ndarray:
    return np.isnan(batch.rows).all(axis=0)


def _look_alikes(texts: Sequence[str]) -> list[str]:
    spellings = Counter(map(_loose_spelling, texts))
    return sorted(text for text in texts if spellings[_loose_spelling(text)] > 1)


def _loose_spelling(label: str) -> str:
    return fold(label).removesuffix(".0").rstrip(".")
