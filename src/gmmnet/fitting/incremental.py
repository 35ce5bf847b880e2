"""Fitting a stream that passes only once.

Online EM lets the first chunks fix the components for good, which ruins a sorted stream. So nothing that
is remembered here depends on a model: only the bounded sample, and each class's running mean and scatter.
The model is fitted afresh from those, and depends neither on the rows' order nor on the chunks' sizes,
beyond the luck of the sample.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.base.spaces import on_host, space_of
from gmmnet.columns import Columns
from gmmnet.covariance import FAMILIES, Family
from gmmnet.fitting import pipeline
from gmmnet.fitting.frontier import Frontier
from gmmnet.fitting.goals import goal_for
from gmmnet.fitting.likelihood.statistics import Statistics
from gmmnet.fitting.record import amended
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.batches import UNLABELLED, Batch, InMemory
from gmmnet.fitting.table.chunks import Chunk, Coded
from gmmnet.fitting.table.reservoir import capacity
from gmmnet.fitting.table.survey import Survey
from gmmnet.fitting.values import Fit
from gmmnet.header import ModelKind

_MOST_SPARE_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class StreamSummary:
    """All that is remembered of the chunks so far. Its size does not grow with them."""

    family: Family  # "diag" or "full": the shape of the scatters
    seed: int
    survey: Survey
    position: int  # the rows that have passed, those of weight 0 included
    totals: Mapping[Any, Statistics]  # by label, in the user's units; NaN once a cell has been missing
    earlier: Frontier | None = None  # of the finished fit that this goes on from
    is_low_rank: bool = False  # the model may be, and then `totals` is given up once it grows large

    @staticmethod
    def start(columns: Columns, settings: Settings) -> "StreamSummary":
        family = FAMILIES["diag" if FAMILIES[settings.covariance_type].is_diagonal else "full"]
        survey, is_low_rank = Survey.blank(columns), settings.is_low_rank(columns.width)
        return StreamSummary(family, settings.seed(), survey, 0, {}, is_low_rank=is_low_rank)

    @staticmethod
    def resume(fit: Fit, settings: Settings) -> "StreamSummary":
        """Go on from a finished fit. That keeps no rows, so draws from its likelihood model stand in."""
        summary = StreamSummary.start(fit.scaling.encoder.source, settings)
        rng = np.random.default_rng(summary.seed)
        stand_ins = _stand_ins(fit, rng)
        summary = summary.extended(
            replace(stand_ins, labels=None) if fit.mixture.header.kind == "density" else stand_ins
        )
        return replace(
            summary, survey=replace(summary.survey, census=fit.census), earlier=Frontier.of(fit, rng)
        )

    def extended(self, chunk: Chunk) -> "StreamSummary":
        survey = self.survey.extended(chunk, self.position, self.seed, origin=self.position)
        scatter_bytes = 8 * math.prod(self.family.shape(len(survey.labels), chunk.rows.shape[1]))
        if self.is_low_rank and scatter_bytes > _MOST_SPARE_BYTES:
            return replace(self, survey=survey, position=self.position + len(chunk), totals={})
        limits.check_limit(scatter_bytes, limits.MAX_MODEL_BYTES, "bytes of running statistics", "Use fit.")
        totals = dict(self.totals)
        class_of_label = {label: index for index, label in enumerate(survey.labels)}
        for batch in () if survey.words else chunk.batches(class_of_label):
            for index in np.unique(batch.classes[batch.classes != UNLABELLED]):
                own, label = np.flatnonzero(batch.classes == index), survey.labels[index]
                added = _statistics(batch.rows[own], batch.weights[own], self.family)
                totals[label] = totals[label] + added if label in totals else added
        return replace(self, survey=survey, position=self.position + len(chunk), totals=totals)

    def fit(self, kind: ModelKind, settings: Settings) -> Fit:
        fit = self._fit(kind, settings)
        if self.earlier is None:
            return fit
        # The stand-ins are Gaussian, so beside their profile every real table would seem to have drifted.
        return self.earlier.kept_inside(replace(fit, mixture=fit.mixture.replace(profile=None)))

    def _fit(self, kind: ModelKind, settings: Settings) -> Fit:
        """The fit of all the rows while they are all in the sample. After that, a class with one component
        still has its exact mean and covariance, and a class with more is estimated from the sample."""
        classes = self.survey.classes()[0]
        counts, none = settings.component_counts(classes), np.zeros(len(classes), bool)
        # The running statistics are of the cells as they are: not of levels, warped numbers or tamed ones.
        is_raw = (
            not self.survey.words
            and settings.warp in ("auto", False)
            and not (settings.listed or settings.contaminated)
        )
        if counts is not None and is_raw:
            exact = self._fit_with_exact(counts == 1, kind, settings)
            if not exact.scaling.encoder.alters_cells:
                return exact
        searched = self._fit_with_exact(none, kind, settings)
        assert searched.statistics
        counts, is_raw = (
            np.diff(searched.statistics.class_bounds),
            is_raw and not searched.scaling.encoder.alters_cells,
        )
        if self.survey.reservoir.is_whole or counts.min() > 1 or not is_raw or settings.max_bytes:
            return searched
        if not self.totals:
            return searched
        # Only now is it known which classes can be exact. The record of the search stays with the model.
        chosen = replace(settings, n_components=dict(zip(classes.tolist(), counts.tolist(), strict=True)))
        exact = self._fit(kind, chosen)
        source = "search" if searched.search else "default"
        return replace(exact, mixture=amended(exact.mixture, components_from=source, search=searched.search))

    def _fit_with_exact(self, is_single: np.ndarray, kind: ModelKind, settings: Settings) -> Fit:
        table = self.survey.table(partial(self._source, is_single), self.seed)
        return pipeline.fit(table, goal_for(kind, table, settings), settings)

    def _source(self, is_single: np.ndarray, class_of_label: Mapping[Any, int]) -> InMemory:
        """The sample, with each single-component class replaced by a few rows that have its statistics."""
        sample, rng = self.survey.sample(class_of_label), np.random.default_rng(self.seed)
        exact = {
            index: self.totals[label]
            for label, index in class_of_label.items()
            if is_single[index] and label in self.totals and np.isfinite(self.totals[label].scatter).all()
        }
        others = ~np.isin(sample.classes, list(exact))
        parts = [(sample.rows[others], sample.classes[others], sample.weights[others])]
        for index, total in exact.items():
            rows = total.means[0] + self.family.exact_offsets(total.scatter[0] / total.mass[0], 0, rng)
            parts.append((rows, np.full(len(rows), index), np.full(len(rows), total.mass[0] / len(rows))))
        return InMemory(Batch(*map(np.concatenate, zip(*parts, strict=True))))


@dataclass(frozen=True, eq=False)
class Pending:
    """What `partial_fit` has taken in. The model is fitted on first use, so a call costs only a pass."""

    summary: StreamSummary
    kind: ModelKind
    settings: Settings
    metadata: dict[str, Any]
    fitted: list[Fit] = field(default_factory=list)  # that fit, once it has been made

    @property
    def fit(self) -> Fit:
        if not self.fitted:
            self.fitted.append(self.summary.fit(self.kind, self.settings).with_metadata(self.metadata))
        return self.fitted[0]


def _statistics(rows: Any, weights: np.ndarray, family: Family) -> Statistics:
    """The rows as one component. A tensor is summed on its device."""
    mass = weights.sum(keepdims=True)
    rows, shares = (space_of(rows).cast(values, np.float64) for values in (rows, weights / mass))
    mean = shares @ rows
    offsets = (rows - mean).T[None]
    return Statistics(
        family,
        mass,
        on_host(mean)[None],
        mass * on_host(family.squares(offsets * shares, offsets)),
        np.arange(2),
    )


def _stand_ins(fit: Fit, rng: np.random.Generator) -> Chunk:
    """Weighted rows that have exactly the statistics of each component, about as many as it explained."""
    scaling, statistics, encoder = fit.scaling, fit.statistics, fit.scaling.encoder
    assert statistics
    assert fit.prior
    room, tables = (
        min(fit.census.rows, capacity(encoder.source.width)),
        statistics.tables(),
    )
    parts = []
    counts = (statistics.mass / statistics.mass.sum() * room).astype(int)
    for component, offsets in enumerate(statistics.stand_ins(fit.prior, counts, rng)):
        codes = [tables.draw(np.full(len(offsets), component), rng)] if tables else []
        parts.append(np.hstack([statistics.means[component] + offsets, *codes]))
    standard, sizes = np.concatenate(parts), [len(part) for part in parts]
    encoded, columns = np.asarray(scaling.encoded(standard)), encoder.columns
    encoded[:, list(fit.blank_columns)] = np.nan
    marks = standard[:, np.argsort(scaling.order)][:, len(scaling.order) - len(columns.marked) :]
    encoded[:, columns.marked] = np.where(marks == 1, np.nan, encoded[:, columns.marked])
    rows, words = encoder.decoded(encoded)
    owners = np.repeat(np.arange(len(fit.mixture.classes)), np.diff(statistics.class_bounds))
    labels = Coded(fit.mixture.classes.tolist(), np.repeat(owners, sizes))
    return Chunk(rows, labels, np.repeat(statistics.mass / sizes, sizes), None, encoder.source, words)
