"""Fitting a stream that passes only once.

Online EM lets the first chunks fix the components for good, which ruins a sorted stream. So nothing that
is remembered here depends on a model: only the bounded sample, and each class's running mean and scatter.
The model is fitted afresh from those, and depends neither on the rows' order nor on the chunks' sizes,
beyond the luck of the sample.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.base.spaces import on_host, space_of
from gmmnet.columns import Columns
from gmmnet.covariance import FAMILIES, Family
from gmmnet.fitting.census import Census
from gmmnet.fitting.frontier import Frontier
from gmmnet.fitting.recipe import Fit
from gmmnet.fitting.reservoir import capacity
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.sources.chunks import Chunk, Coded
from gmmnet.fitting.sources.data import UNLABELLED, Batch, InMemory
from gmmnet.fitting.statistics import Statistics
from gmmnet.fitting.survey import Survey

_MOST_SPARE_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class Digest:
    """All that is remembered of the chunks so far. Its size does not grow with them."""

    family: Family  # "diag" or "full": the shape of the scatters
    seed: int
    survey: Survey
    position: int  # the rows that have passed, those of weight 0 included
    totals: Mapping[Any, Statistics]  # by label, in the user's units; NaN once a cell has been missing
    earlier: Frontier | None = None  # of the finished fit that this goes on from
    is_low_rank: bool = False  # the model may be, and then `totals` is given up once it grows large

    @staticmethod
    def start(columns: Columns, is_density: bool, settings: Settings) -> "Digest":
        family = FAMILIES["diag" if FAMILIES[settings.covariance_type].is_diagonal else "full"]
        survey, is_low_rank = Survey.blank(columns, is_density), settings.is_low_rank(columns.width)
        return Digest(family, settings.seed(), survey, 0, {}, is_low_rank=is_low_rank)

    @staticmethod
    def resume(fit: Fit, is_density: bool, settings: Settings) -> "Digest":
        """Go on from a finished fit. That keeps no rows, so draws from its likelihood model stand in."""
        digest = Digest.start(fit.state.scaling.encoder.source, is_density, settings)
        rng = np.random.default_rng(digest.seed)
        stand_ins = _stand_ins(fit, rng)
        digest = digest.extended(replace(stand_ins, labels=None) if is_density else stand_ins)
        return replace(
            digest, survey=replace(digest.survey, census=_census(fit)), earlier=Frontier.of(fit, rng)
        )

    def extended(self, chunk: Chunk) -> "Digest":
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

    def fit(self, settings: Settings, metadata: Mapping[str, Any] | None) -> Fit:
        fit = self._fit(settings, metadata)
        return self.earlier.kept_inside(fit) if self.earlier else fit

    def _fit(self, settings: Settings, metadata: Mapping[str, Any] | None) -> Fit:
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
            exact = self.survey.fit(partial(self._source, counts == 1), settings, metadata)
            if exact.state.scaling.encoder.fences is None:
                return exact
        searched = self.survey.fit(partial(self._source, none), settings, metadata)
        counts, is_raw = (
            np.diff(searched.state.statistics.class_bounds),
            is_raw and searched.state.scaling.encoder.fences is None,
        )
        if self.survey.reservoir.is_whole or counts.min() > 1 or not is_raw or settings.max_bytes:
            return searched
        if not self.totals:
            return searched
        # Only now is it known which classes can be exact. The record of the search stays with the model.
        chosen = replace(settings, n_components=dict(zip(classes.tolist(), counts.tolist(), strict=True)))
        exact = self._fit(chosen, metadata)
        described = exact.mixture.metadata
        described["fit"] |= {
            key: searched.mixture.metadata["fit"][key] for key in ("components_from", "search")
        }
        return replace(exact, mixture=exact.mixture.replace(metadata=described))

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
    scaling, statistics, encoder = fit.state.scaling, fit.state.statistics, fit.state.scaling.encoder
    room, tables = (
        min(_census(fit).rows, capacity(encoder.source.width)),
        statistics.tables(),
    )
    parts = []
    counts = (statistics.mass / statistics.mass.sum() * room).astype(int)
    for component, offsets in enumerate(statistics.stand_ins(fit.state.prior, counts, rng)):
        codes = [tables.draw(np.full(len(offsets), component), rng)] if tables else []
        parts.append(np.hstack([statistics.means[component] + offsets, *codes]))
    standard, sizes = np.concatenate(parts), [len(part) for part in parts]
    encoded, columns = np.asarray(scaling.encoded(standard)), encoder.columns
    blank = fit.mixture.metadata["fit"]["blank_columns"]
    encoded[:, np.isin(columns.names or range(columns.width), blank)] = np.nan
    marks = standard[:, np.argsort(scaling.order)][:, len(scaling.order) - len(columns.marked) :]
    encoded[:, columns.marked] = np.where(marks == 1, np.nan, encoded[:, columns.marked])
    rows, words = encoder.decoded(encoded, rng)
    owners = np.repeat(np.arange(len(fit.mixture.classes)), np.diff(statistics.class_bounds))
    labels = Coded(fit.mixture.classes.tolist(), np.repeat(owners, sizes))
    return Chunk(rows, labels, np.repeat(statistics.mass / sizes, sizes), None, encoder.source, words)


def _census(fit: Fit) -> Census:
    record = fit.mixture.metadata["fit"]
    return Census(record["rows"], record["unlabelled_rows"], record["missing_cells"])
