"""Opens a table for a command, and lines its columns up with a model's."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gmmnet import storage
from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns
from gmmnet.mixture import Mixture
from gmmnet.models import Model, recorded_target
from gmmnet.network.certificate import RegionCertificate
from gmmnet.report.evaluation import Batch, Evaluation, evaluate
from gmmnet.report.shortlist import TypedCells
from gmmnet.tables import Table, TableBatch, open_table
from gmmnet.tables.names import fold, listing, tidy, unnamed
from gmmnet.tasks.drift import DriftNotice
from gmmnet.tasks.encoding import TableEncoder

_MARKS = {None: None, "point": ".", "comma": ","}
_NAMING = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^id[\W_]|^name$)|[a-z]I[dD]$")
USUAL_TARGETS = ("label", "class", "target")
_USUAL_COORDINATES = (
    ("x", "y"),
    ("longitude", "latitude"),
    ("lon", "lat"),
    ("lng", "lat"),
    ("long", "lat"),
    ("easting", "northing"),
)


@dataclass(frozen=True)
class TableArgument:
    path: Path
    sheet: str | None
    decimal: str | None  # "point" or "comma"
    header: bool | None = None
    missing: Sequence[str] | None = None

    def open(self, expected: Sequence[str], one_pass: bool, **known: Any) -> AbstractContextManager[Table]:
        missing = tuple(filter(None, map(tidy, self.missing or ())))
        said = {"sheet": self.sheet, "decimal_mark": _MARKS[self.decimal], "header": self.header}
        return open_table(self.path, expected, one_pass=one_pass, missing=missing, **said, **known)


@dataclass(frozen=True)
class TrainedLayout:
    """What a model remembers of its training table, beyond the names of its inputs and its target."""

    width: int | None = None  # if the columns were known only by position

    @staticmethod
    def of_table(table: Table) -> "TrainedLayout":
        last = list(table.headings).index(table.columns[-1])
        is_positional = not table.has_header or fold(table.columns[-1]) == unnamed(last)
        return TrainedLayout(last + 1 if is_positional else None)

    @staticmethod
    def of_model(model: Model) -> "TrainedLayout":
        match model.metadata.get("table"):
            case {"width": int() as width}:
                return TrainedLayout(width)
        return TrainedLayout()

    def as_metadata(self) -> dict[str, Any]:
        return {"table": asdict(self)} if self.width else {}


@dataclass(frozen=True)
class ModelTable:
    """A table as a model sees it."""

    table: Table
    columns: list[str]  # in the model's order
    target: str | None  # None if the table has no labels
    kept: list[str]
    described: Columns  # the model's

    def batches(
        self, description: str, texts: Sequence[str] = (), drift: DriftNotice | None = None
    ) -> Iterator[TableBatch]:
        """One pass, in encoded rows. `texts` are columns that are wanted as typed."""
        encoder = TableEncoder(self.described, self.columns)
        batches = self.table.batches(
            encoder.numbers, [*encoder.texts, *texts], description=description, units=encoder.units
        )
        for batch in batches:
            typed, stored = ({name: cells[name] for name in texts} for cells in (batch.texts, batch.stored))
            rows = encoder.rows(batch)
            if drift:
                drift.add(rows)
            yield replace(batch, rows=rows, texts=typed, stored=stored)
        encoder.announce(usual_too=not drift)  # which tells when rare values have become more common
        if drift:
            drift.announce()

    def labelled_batches(self, description: str, with_typed: bool = False) -> Iterator[Batch]:
        target, empty = self.target, True
        for batch in self.batches(description, [*filter(None, [target]), *self.typed_columns * with_typed]):
            empty, labels = False, batch.labels(target) if target else None
            yield (batch.rows, labels, self.typed_cells(batch)) if with_typed else (batch.rows, labels)
        if empty:
            raise RefusalError(f"{self.table.name} has a header but no rows. Give a table with rows.")

    @property
    def spare_columns(self) -> list[str]:
        """Those that the model does not read, where labels may be."""
        inputs = set(self.columns)
        return [column for column in self.table.columns if column not in inputs]

    @property
    def naming_columns(self) -> list[str]:
        """Those by which a reader can tell rows apart: the kept ones, or else one that is called an ID."""
        return self.kept or naming_column([name for name in self.spare_columns if name != self.target])

    @property
    def typed_columns(self) -> list[str]:
        """What `typed_cells` needs a batch to have."""
        return [*self.naming_columns, *(self.columns[position] for position in self.described.levels)]

    def typed_cells(self, batch: TableBatch) -> TypedCells:
        """A level's column goes by the model's name for it."""
        names = [*self.naming_columns, *map(self.described.shown_name, self.described.levels)]
        texts = dict(zip(names, (batch.texts[column] for column in self.typed_columns), strict=True))
        return lambda at: {name: cells[at].as_py().strip() for name, cells in texts.items()}

    def point_out_missing_labels(self, model: Model) -> None:
        if self.target is None and model.header.kind != "density" and self.spare_columns:
            logging.getLogger("gmmnet").info("%s", self._lack_of_labels(model))

    def _lack_of_labels(self, model: Model) -> str:
        recorded = recorded_target(model)
        lack = f"no column {recorded!r}" if recorded else "no column that is known to hold the labels"
        return f"{self.table.name} has {lack}. Name the column of true labels with --target."

    def evaluate(self, model: Model) -> Evaluation:
        name = self.table.name
        if self.target is None and model.header.kind == "clusters":
            self.point_out_missing_labels(model)
        elif self.target is None and model.header.kind != "density":
            raise RefusalError(self._lack_of_labels(model))
        totals = evaluate(model, self.labelled_batches(f"Evaluating on {name}"))
        if self.target and not (totals.labelled or totals.known_groups):
            raise RefusalError(
                f"{name}, column {self.target!r}: every label is blank. Name another --target."
            )
        return totals


def naming_column(names: Sequence[str]) -> list[str]:
    """The first that is called something like id, customer_id or name, if any is."""
    return [name for name in names if _NAMING.search(name)][:1]


def load_mixture(path: Path, command: str) -> Mixture:
    model = storage.load(path)
    if not isinstance(model, Mixture):
        raise RefusalError(
            f"{path} holds a network, which cannot leave a cell out. Give {command} the mixture that it was "
            "compiled from."
        )
    return model


@contextmanager
def open_for(
    model: Model, argument: TableArgument, target: str | None = None, keep: Sequence[str] = ()
) -> Iterator[ModelTable]:
    """For one pass."""
    trained = TrainedLayout.of_model(model)
    if declared := model.header.columns.blanking.declared:
        logging.getLogger("gmmnet").info("As in the fit, these count as missing: %s.", listing(declared))
        argument = replace(argument, missing=[*declared, *(argument.missing or ())])
    with argument.open(
        model.columns or (), True, expects_no_header=trained.width is not None, keeps_blank_rows=True
    ) as table:
        kept = table.find_all(keep, "--keep")
        named = None if target is None else table.find(target, "--target")
        if trained.width and not table.has_header:
            columns, recorded = _as_trained(model, table, trained.width, kept, named)
            target = named or recorded
        else:
            target = named or _find_target(model, table)
            names = model.columns or _coordinate_names(model, table)
            columns = _matched(model, table, names, [*kept, *filter(None, [target])])
        if named is not None and named in columns:
            raise RefusalError(
                f"{table.name}: --target names {listing([named])}, but the model's inputs are "
                f"{listing(columns)}. Name a column of labels that is not one of them."
            )
        _point_out_positions(model, table, columns)
        yield ModelTable(table, columns, None if target in columns else target, kept, model.header.columns)


def _matched(model: Model, table: Table, names: Sequence[str] | None, skip: Sequence[str]) -> list[str]:
    """A model without names may be given its training table again, with the columns that it left out."""
    columns = model.header.columns
    whole = columns.width + len(columns.skipped)
    if model.columns is None and columns.skipped and len(set(table.columns) - set(skip)) == whole:
        found = table.match(None, whole, skip)
        return [found[at] for at in columns.positions_among(whole)]
    return table.match(names, columns.width, skip)


def _as_trained(
    model: Model, table: Table, width: int, kept: Sequence[str], named: str | None
) -> tuple[list[str], str | None]:
    """The inputs and the target. A name such as column2 holds only in a table as wide as the training one."""
    inputs, stored = model.header.columns.width, list(table.headings)
    filled = stored[: stored.index(table.columns[-1]) + 1]
    fits = len(filled) <= width <= len(stored)
    layout = stored[:width] if fits else [column for column in filled if column not in kept]
    if len(layout) == width and model.columns:
        places = {unnamed(at): column for at, column in enumerate(layout)}
        if all(fold(name) in places for name in model.columns):
            return [places[fold(name)] for name in model.columns], places.get(
                fold(recorded_target(model) or "")
            )
    try:
        return _matched(model, table, None, [*kept, *filter(None, [named])]), None
    except RefusalError as error:
        if width == inputs:
            raise
        raise RefusalError(
            f"{table.name} has no header and {len(filled)} columns, so which are the model's inputs is not "
            f"certain. It was fitted to {listing(model.columns or ())} of a table with {width}. "
            f"Give all {width} or just those {inputs}, or name the others with --keep."
        ) from error


def _coordinate_names(model: Model, table: Table) -> tuple[str, ...] | None:
    """A map names no columns, and tables often put the latitude first. None unless one pair is found."""
    if isinstance(model, Mixture) or not isinstance(model.certificate, RegionCertificate):
        return None
    pairs = [pair for pair in _USUAL_COORDINATES if all(map(table.lookup, pair))]
    return pairs[0] if len(pairs) == 1 and model.header.columns.width == 2 else None


def _point_out_positions(model: Model, table: Table, columns: list[str]) -> None:
    """Names on both sides are a check that the columns are the right ones. Say so where there is none."""
    if model.columns is None or not table.has_header:
        lack = "The model has no column names. " if table.has_header else ""
        logging.getLogger("gmmnet").info("%sIn order, the model gets %s.", lack, listing(columns, 6))


def _find_target(model: Model, table: Table) -> str | None:
    """The column that the model was fitted to. A model made in Python may not say."""
    if (recorded := recorded_target(model)) is not None:
        return table.lookup(recorded)
    if model.header.kind == "density":
        return None
    inputs = {table.lookup(name) for name in model.columns or ()}
    return next(
        (column for column in map(table.lookup, USUAL_TARGETS) if column and column not in inputs), None
    )
