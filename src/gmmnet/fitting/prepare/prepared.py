"""A table, checked and put in the form that every stage of a fit reads."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from gmmnet.base import limits
from gmmnet.covariance import FAMILIES, LOW_RANK, Family
from gmmnet.fitting.engine import Engine
from gmmnet.fitting.prepare.encoder import Encoder
from gmmnet.fitting.prepare.grain import rounding_variances
from gmmnet.fitting.prepare.kinds import find_kinds, informative_blanks
from gmmnet.fitting.prepare.order import canonical
from gmmnet.fitting.prepare.repeats import are_measurements, find_clumps
from gmmnet.fitting.prepare.scaling import Scaling, measure_scaling
from gmmnet.fitting.prepare.shapes import Shape
from gmmnet.fitting.prepare.wild import EVERY_CELL, WildColumn, WildRules, find_blanking, find_wild_columns
from gmmnet.fitting.settings import Settings, is_auto
from gmmnet.fitting.table.batches import UNLABELLED, Batch, Census, InMemory, Source
from gmmnet.fitting.table.reservoir import capacity
from gmmnet.fitting.table.survey import SurveyedTable

_FLAT_VARIANCE, _SLACK_VARIANCE = 1e-12, 1e-4  # in standard units

_BUDGET_FOR_A_WARP = 1000  # bytes: it takes 400 to 700 of them, and components need the rest


@dataclass(frozen=True)
class ColumnRules:
    """How a goal wants its columns prepared."""

    wild: WildRules = field(default_factory=WildRules)
    keeps_wild_rows: bool = False  # wild cells are then blank only while the units are measured
    warps_beside_text: bool = True  # what `warp="auto"` does
    drops_faint: bool = True
    drops_constant: bool = True
    drops_counters: bool = True  # the numeric columns that only count the rows


@dataclass(frozen=True, eq=False)
class Prepared:
    settings: Settings
    seed: int
    classes: np.ndarray  # (c,)
    priors: np.ndarray | None  # (c,) as given
    family: Family  # that the units and the engine suit
    engine: Engine
    batch: Batch  # the sample, canonical and in standard units
    scaling: Scaling
    whole: Source | None  # the table that the sample was drawn from, if it is only a part
    census: Census  # of the whole table
    shapes: dict[int, Shape]  # of the model's numeric columns, by position, without codes or wild cells
    wild_columns: list[WildColumn]
    most_blanks: int  # of the numbers in one row of the whole table, with its codes and wild cells

    @property
    def width(self) -> int:
        """The number of cells in a standard row."""
        return self.batch.rows.shape[1]

    @cached_property
    def clumps(self) -> np.ndarray | None:
        """(r,) groups of rows that nearly repeat one another, where the user gave no groups."""
        return find_clumps(self.batch, len(self.scaling.modelled)) if self.batch.groups is None else None

    @cached_property
    def row_weight(self) -> float:
        """Of one observation. Copies of a count are so many more, but copies of a measurement are not."""
        least = float(self.batch.weights.min())
        return least if least <= 1 or are_measurements(self.batch.rows) else 1.0

    @property
    def counted_rows(self) -> float:
        """How many rows the sample is worth. A weight counts as copies, but no row as less than one."""
        if self.whole:
            return capacity(self.scaling.encoder.source.width)
        return max(float(self.batch.weights.sum()), len(self.batch.rows))

    @cached_property
    def rounding(self) -> np.ndarray:
        """(v,) variances. A component that was narrower than its columns' steps would sit on a tie."""
        return rounding_variances(self.batch.rows[:, : len(self.scaling.modelled)])

    def slack(self, variance: float = 0.0) -> np.ndarray:
        """What every covariance gains, with this further variance in each column."""
        return self.diagonal(self.rounding + variance) + self._flat_directions

    def diagonal(self, variances: np.ndarray) -> np.ndarray:
        """A stack of one, as near to these independent variances as the family allows."""
        return self.family.constrained(self.family.independent(variances[None]))

    @cached_property
    def _flat_directions(self) -> np.ndarray | float:
        """A small variance in each direction in which no row varies, as where one column sums two others.

        Without it, fresh rows that were only rounded would be outliers, with labels that rounding chose.
        """
        rows = self.batch.rows[:, : len(self.scaling.modelled)]
        rows = rows[~np.isnan(rows).any(axis=1)]
        if self.family.is_diagonal or not 2 <= rows.shape[1] < len(rows) / 2:
            return 0.0
        variances, axes = np.linalg.eigh(np.cov(rows.T))
        flat = axes[:, variances < _FLAT_VARIANCE]
        return _SLACK_VARIANCE * flat @ flat.T if flat.size else 0.0

    @cached_property
    def blanks_in_a_row(self) -> float:
        """On average."""
        return float(np.isnan(self.batch.rows).sum() / len(self.batch.rows))

    def matrix_values(self, count: int, rank: int = 0) -> int:
        """In the covariances of so many components."""
        return _matrix_values(self.family, count, self.width, rank)

    def in_family(self, family: Family, engine: Engine | None = None) -> "Prepared":
        """With the same rows in the same order, in units that suit the family."""
        scaling, modelled, is_plain = (
            self.scaling,
            self.scaling.modelled,
            self.scaling.encoder.columns.is_plain,
        )
        engine = engine or Engine.for_table(self.census, family, self.width, is_plain, self.settings.n_jobs)
        scales = scaling.scales.copy()
        if len(modelled) and family is not self.family:
            scales[modelled] = family.units(scales[modelled])
        if np.array_equal(scales, scaling.scales):
            return replace(self, family=family, engine=engine)
        rows = self.batch.rows.copy()
        rows[:, : len(modelled)] *= (scaling.scales / scales)[modelled]
        batch = replace(self.batch, rows=rows)
        return replace(
            self, family=family, engine=engine, scaling=replace(scaling, scales=scales), batch=batch
        )

    @property
    def class_rows(self) -> np.ndarray:
        """(c,) the distinct rows of each class in the sample."""
        return np.bincount(self.batch.classes[self.batch.classes != UNLABELLED])


def prepare(table: SurveyedTable, rules: ColumnRules, settings: Settings) -> Prepared:
    family, sample, priors = (
        FAMILIES[settings.covariance_type],
        canonical(table.sample),
        settings.class_priors(table.classes),
    )
    constant = (table.lowest >= table.highest) & rules.drops_constant
    drops_faint = rules.drops_faint and is_auto(settings.shrinkage)
    encoder, shapes, wild_columns = _encoder(table, sample, rules, settings)
    scaling = measure_scaling(sample, encoder, family, constant, drops_faint)
    if rules.keeps_wild_rows:
        scaling = replace(scaling, encoder=replace(encoder, blanks_wild=False))
    batch = canonical(scaling.standardise(sample))  # now in an order that the columns' does not affect
    width, is_plain = batch.rows.shape[1], encoder.columns.is_plain
    engine = Engine.for_table(table.census, family, width, is_plain, settings.n_jobs)
    stated = settings, table.seed, table.classes, priors, family, engine, batch, scaling
    return Prepared(
        *stated, table.whole, table.census, shapes, wild_columns, _most_blanks(table, scaling.encoder)
    )


def _encoder(
    table: SurveyedTable, sample: Batch, rules: ColumnRules, settings: Settings
) -> tuple[Encoder, dict[int, Shape], list[WildColumn]]:
    encoder = find_kinds(table, sample, settings.listed, rules.drops_counters)
    encoded = replace(sample, rows=encoder.encoded(sample.rows))
    wild_rules = EVERY_CELL if settings.shrinkage == 0 else rules.wild  # maximum likelihood
    blanking = find_blanking(encoded, encoder.columns, table.columns.blanking.declared, wild_rules)
    columns, extremes = replace(encoder.columns, blanking=blanking), np.stack([table.lowest, table.highest])
    wild_columns = (
        find_wild_columns(encoded, extremes[:, encoder.kept], columns) if wild_rules.has_slips else []
    )
    tame = replace(encoded, rows=blanking.without_wild(encoded.rows))
    shapes = {index: Shape.of(tame.rows[:, index], sample.weights) for index in columns.numeric}
    has_room = settings.max_bytes is None or len(shapes) * _BUDGET_FOR_A_WARP <= settings.max_bytes
    is_usual = bool(columns.levels) and rules.warps_beside_text and has_room
    is_warped = is_usual if is_auto(settings.warp) else settings.warp
    # A found code may have been evidence of the class, as a top-coded amount is, and its blank keeps that.
    has_found_code = np.isin(encoded.rows, [*blanking.codes]).sum(axis=0)
    markable = [index for index in columns.numeric if is_warped or columns.levels or has_found_code[index]]
    warps = tuple(shape.warp() for shape in shapes.values()) if is_warped else ()
    columns = replace(columns, warps=warps, marked=informative_blanks(tame, markable))
    return replace(encoder, columns=columns, blanks_wild=bool(wild_columns)), shapes, wild_columns


def _most_blanks(table: SurveyedTable, encoder: Encoder) -> int:
    if not (encoder.columns.numeric and (table.census.missing_cells or encoder.alters_cells)):
        return 0
    return (table.whole or InMemory(table.sample)).sum(partial(_MostBlanks.of, encoder)).count


@dataclass(frozen=True)
class _MostBlanks:
    count: int

    @staticmethod
    def of(encoder: Encoder, batch: Batch) -> "_MostBlanks":
        numbers = encoder.blanked(batch.rows)[:, encoder.columns.numeric]
        return _MostBlanks(int((numbers != numbers).sum(1).max()) if len(numbers) else 0)

    def __add__(self, other: "_MostBlanks") -> "_MostBlanks":
        return _MostBlanks(max(self.count, other.count))


def _matrix_values(family: Family, count: int, width: int, rank: int) -> int:
    if family is LOW_RANK:
        return width * (width + count * min(rank, width))
    return math.prod(family.shape(count, width))


def check_size(family: Family, classes: int, components: int, width: int, rank: int = 0) -> None:
    limits.check_limit(classes, limits.MAX_CLASSES, "classes")
    limits.check_limit(components, limits.MAX_COMPONENTS, "components")
    limits.check_limit(
        8 * _matrix_values(family, components, width, rank),
        limits.MAX_MODEL_BYTES,
        "bytes of covariances",
        'Use fewer components, a low rank, or the covariance type "tied" or "diag".',
    )
