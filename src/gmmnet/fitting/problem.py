"""One table and one request, checked and put in the form that every stage of a fit reads."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns
from gmmnet.columns.words import Words
from gmmnet.covariance import FAMILIES, LOW_RANK, Family
from gmmnet.fitting.census import Census
from gmmnet.fitting.columns.encoder import Encoder
from gmmnet.fitting.columns.grain import rounding_variances
from gmmnet.fitting.columns.kinds import find_kinds, informative_blanks
from gmmnet.fitting.columns.shapes import Shape
from gmmnet.fitting.engine import Engine
from gmmnet.fitting.scaling import Scaling, measure_scaling
from gmmnet.fitting.selection.folds import canonical
from gmmnet.fitting.selection.repeats import are_measurements, find_clumps
from gmmnet.fitting.settings import Settings, is_auto
from gmmnet.fitting.sources.data import UNLABELLED, Batch, InMemory, Source

DENSITY_BLUR, _CLASSIFIER_BLUR = 0.2, 0.05  # in pooled deviations
_MOST_LONE_SLIPS = (
    2  # in a column; a far value that comes more often is a code, which fresh rows will have too
)
_FLAT_VARIANCE, _SLACK_VARIANCE = 1e-12, 1e-4  # in standard units


@dataclass(frozen=True, eq=False)
class Problem:
    settings: Settings
    family: Family
    seed: int
    engine: Engine
    counts: np.ndarray | None  # (c,) the components asked for, or None to search
    priors: np.ndarray | None  # (c,) as given
    batch: Batch  # the sample, canonical and in standard units
    scaling: Scaling
    whole: Source | None  # the table that the sample was drawn from, if it is only a part
    census: Census  # of the whole table
    shapes: dict[int, Shape]  # of the model's numeric columns, by position
    tails: Batch | None  # the rows in which the fences blanked a cell of a heavy tail, with that cell left in
    fold_count: int | None = None  # where problems are to be compared, and so must hold out the same rows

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
    def blur(self) -> float:
        return DENSITY_BLUR if len(self.class_rows) == 1 else _CLASSIFIER_BLUR

    @cached_property
    def rounding(self) -> np.ndarray:
        """(v,) variances. A component that was narrower than its columns' steps would sit on a tie."""
        return rounding_variances(self.batch.rows[:, : len(self.scaling.modelled)])

    @cached_property
    def slack(self) -> np.ndarray:
        """What every covariance gains. With one row a class, all that is known is how far rows lie apart."""
        is_unknown = len(self.class_rows) > 1 and self.class_rows.max() == 1
        return self.diagonal(self.rounding + is_unknown) + self._flat_directions()

    def diagonal(self, variances: np.ndarray) -> np.ndarray:
        """A stack of one, as near to these independent variances as the family allows."""
        return self.family.constrained(self.family.independent(variances[None]))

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

    def in_family(self, family: Family) -> "Problem":
        """For one that has the same units."""
        is_plain, n_jobs = self.scaling.encoder.columns.is_plain, self.settings.n_jobs
        return replace(
            self, family=family, engine=Engine.for_table(self.census, family, self.width, is_plain, n_jobs)
        )

    @property
    def is_tuned(self) -> bool:
        return self.settings.tune and len(self.class_rows) > 1

    @property
    def is_descended_generously(self) -> bool:
        """Whether a long descent from many components is a candidate. It pays with levels or warps."""
        return self.is_tuned and self.family is not LOW_RANK and not self.scaling.encoder.columns.is_plain

    @property
    def class_rows(self) -> np.ndarray:
        """(c,) the distinct rows of each class in the sample."""
        return np.bincount(self.batch.classes[self.batch.classes != UNLABELLED])


def prepare(
    sample: Batch,
    classes: np.ndarray | None,
    settings: Settings,
    columns: Columns,
    words: Words,
    whole: Source | None,
    constant: np.ndarray | None,
    census: Census | None,
) -> list[Problem]:
    """One problem or, where the folds are to judge wild cells, one without them and one with."""
    family = FAMILIES[settings.covariance_type]
    labels = np.zeros(1, int) if classes is None else classes
    counts = settings.component_counts(labels)
    if settings.contaminated and classes is not None:
        raise RefusalError("Only a density can be fitted as contaminated. Leave out the labels.")
    priors = None if classes is None else settings.class_priors(classes)
    census = census or (whole or InMemory(sample)).sum(Census.of)
    sample, seed = canonical(sample), settings.seed()
    encoders, shapes = _encoders(sample, settings, columns, words, is_density=len(labels) == 1)
    components = len(labels) if counts is None else int(counts.sum())
    if settings.is_low_rank(len(shapes)):
        check_size(
            LOW_RANK, len(labels), components, len(shapes), 0 if is_auto(settings.rank) else settings.rank
        )
    else:
        check_size(family, len(labels), components, len(shapes))
    problems = []
    for encoder in encoders:
        scaling = measure_scaling(sample, encoder, family, constant, drops_faint=is_auto(settings.shrinkage))
        if settings.contaminated:  # wild cells must not set the units, but their rows are the ones to find
            scaling = replace(scaling, encoder=replace(encoder, fences=None))
        batch = canonical(scaling.standardise(sample))  # now in an order that the columns' does not affect
        own = LOW_RANK if settings.is_low_rank(len(scaling.modelled)) else family
        check_size(own, len(labels), components, len(shapes))
        engine = Engine.for_table(census, own, batch.rows.shape[1], encoder.columns.is_plain, settings.n_jobs)
        tails = _tail_rows(sample, scaling, shapes)
        problems.append(
            Problem(settings, own, seed, engine, counts, priors, batch, scaling, whole, census, shapes, tails)
        )
    return problems


def _encoders(
    sample: Batch, settings: Settings, columns: Columns, words: Words, is_density: bool
) -> tuple[list[Encoder], dict[int, Shape]]:
    encoder = find_kinds(sample, columns, words, settings.listed)
    encoded, columns = replace(sample, rows=encoder.encoded(sample.rows)), encoder.columns
    shapes = {index: Shape.of(encoded.rows[:, index], sample.weights) for index in columns.numeric}
    # A warp that was learnt from anomalies would bring them in among the ordinary rows.
    is_warped = (
        bool(columns.levels) and not settings.contaminated if settings.warp == "auto" else settings.warp
    )
    if is_warped or columns.levels:
        fences = (
            _lone_slip_fences(encoded.rows, shapes) if is_warped and is_auto(settings.shrinkage) else None
        )
        tame = [
            shape if fences is None else shape.within(*fences[:, index]) for index, shape in shapes.items()
        ]
        warps = tuple(shape.warp() for shape in tame) if is_warped else ()
        marked = informative_blanks(encoded, columns.numeric)
        encoder = replace(encoder, columns=replace(columns, warps=warps, marked=marked), fences=fences)
    # A warp tames the other wild cells, and whoever sets the shrinkage gets the fit that they asked for.
    if is_warped or settings.shrinkage != "auto" or not any(shape.is_wild.any() for shape in shapes.values()):
        return [encoder], shapes
    # A heavy tail is part of what a density must describe, but a classifier may do better without it.
    fences = _fences(shapes, columns.width, slips_only=is_density and not settings.contaminated)
    return [replace(encoder, fences=fences), encoder] if np.isfinite(fences).any() else [encoder], shapes


def _fences(shapes: dict[int, Shape], width: int, slips_only: bool) -> np.ndarray:
    fences = np.repeat([[-np.inf], [np.inf]], width, axis=1)
    for index, shape in shapes.items():
        fences[:, index] = shape.slip_fences if slips_only else shape.fences
    return fences


def _lone_slip_fences(rows: np.ndarray, shapes: dict[int, Shape]) -> np.ndarray | None:
    """A warp that reached out to a mistyped cell would take it for ordinary, and drag every mean that way."""
    fences = _fences(shapes, rows.shape[1], slips_only=True)
    is_code = ((rows < fences[0]) | (rows > fences[1])).sum(axis=0) > _MOST_LONE_SLIPS
    fences[:, is_code] = [[-np.inf], [np.inf]]
    return fences if np.isfinite(fences).any() else None


def _tail_rows(sample: Batch, scaling: Scaling, shapes: dict[int, Shape]) -> Batch | None:
    encoder = scaling.encoder
    if encoder.fences is None:
        return None
    lenient = replace(encoder, fences=_fences(shapes, encoder.columns.width, slips_only=True))
    whole, fenced = (each.standardise(sample) for each in (replace(scaling, encoder=lenient), scaling))
    kept = (np.isnan(fenced.rows) > np.isnan(whole.rows)).any(axis=1)
    return Batch(whole.rows[kept], whole.classes[kept], whole.weights[kept]) if kept.any() else None


def _matrix_values(family: Family, count: int, width: int, rank: int) -> int:
    if family is LOW_RANK:
        return width * (width + count * min(rank, width))
    return math.prod(family.shape(count, width))


def check_size(family: Family, classes: int, components: int, width: int, rank: Any = 0) -> None:
    limits.check_limit(classes, limits.MAX_CLASSES, "classes")
    limits.check_limit(components, limits.MAX_COMPONENTS, "components")
    limits.check_limit(
        8 * _matrix_values(family, components, width, rank),
        limits.MAX_MODEL_BYTES,
        "bytes of covariances",
        'Use fewer components, a low rank, or the covariance type "tied" or "diag".',
    )
