"""What passes between the stages of a fit, and what a goal must supply."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from gmmnet.columns import Warp
from gmmnet.fitting.likelihood.em import Run
from gmmnet.fitting.likelihood.statistics import Gaussians, Prior, Statistics
from gmmnet.fitting.prepare.prepared import ColumnRules, Prepared
from gmmnet.fitting.prepare.scaling import Scaling
from gmmnet.fitting.table.batches import Census
from gmmnet.fitting.validation.folds import Fold
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture

Notes = Mapping[str, Any]  # for the record, which steers nothing


@dataclass(frozen=True, eq=False)
class Candidate:
    """A form of model to try. What is None is left for the goal's `evaluate` to search."""

    data: Prepared  # in the candidate's family
    counts: np.ndarray | None = None  # (c,) the components in each class
    ladder: Sequence[np.ndarray] = ()  # the counts that a search would climb, fewest first
    rank: int | None = None  # of the low-rank family
    margin: float = 0.0  # the share of its loss by which it must beat the others
    fold_count: int | None = None
    likely_bytes: float = 0.0  # of its network, where a size was asked for
    shared: Any = None  # work that the goal's candidates have in common; nothing else reads it


@dataclass(frozen=True, eq=False)
class Refined:
    """A model in standard units, as it is to score."""

    gaussians: Gaussians
    warps: tuple[
        Warp, ...
    ] = ()  # if any were learnt, they take the modelled columns' cells to the model's units
    untuned: Gaussians | None = None  # the likelihood model, where it is another


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate, and what the sample says of it."""

    candidate: Candidate
    loss: float = np.nan  # held out, or a BIC; NaN where nothing could be compared
    prior: Prior | None = None
    folds: Sequence[Fold] = ()
    fold_models: Sequence[Refined] = ()  # fitted and refined without each fold's held-out rows
    search: Sequence[Notes] = ()  # each model that `evaluate` compared
    plan: Any = None  # whatever else the goal's later stages need; nothing else reads it
    notes: Notes = field(default_factory=dict)

    @property
    def data(self) -> Prepared:
        return self.candidate.data


@dataclass(frozen=True, eq=False)
class EMResult:
    """The likelihood model of every row, in standard units."""

    gaussians: Gaussians
    log_likelihoods: tuple[float, ...]  # the mean over rows, in the user's units, in each iteration
    converged: bool
    statistics: Statistics | None = None  # from which `partial_fit` can go on
    notes: Notes = field(default_factory=dict)

    @staticmethod
    def of(run: Run, prior: Prior, scaling: Scaling) -> "EMResult":
        log_units = np.log(scaling.scales[scaling.modelled]).sum()
        trace = tuple(float(value - log_units) for value in run.log_likelihoods)
        return EMResult(run.statistics.maximise(prior), trace, run.converged, run.statistics)


class Thresholds(NamedTuple):
    """Named as the header's fields."""

    outlier_threshold: float | None
    class_thresholds: np.ndarray | None = None
    threshold_curve: Mapping[str, Any] | None = None


class Goal(Protocol):
    """What a fit is for. The pipeline runs these stages in turn, and never asks which goal it has."""

    @property
    def kind(self) -> ModelKind: ...

    @property
    def column_rules(self) -> ColumnRules: ...

    def candidates(self, data: Prepared) -> Iterable[Candidate]:
        """The forms of model worth trying, the likeliest first. Every "auto" is resolved here or searched."""
        ...

    def evaluate(self, candidate: Candidate) -> Trial: ...

    def estimate(self, trial: Trial) -> EMResult: ...

    def refine(self, trial: Trial, result: EMResult) -> Refined: ...

    def thresholds(self, trial: Trial, mixture: Mixture) -> Thresholds: ...


@dataclass(frozen=True, eq=False)
class Fit:
    """All that `partial_fit` and the estimators read of a finished fit."""

    mixture: Mixture
    scaling: Scaling
    statistics: Statistics | None
    prior: Prior | None
    log_likelihoods: tuple[float, ...]  # as `EMResult`'s
    converged: bool
    census: Census
    blank_columns: tuple[int, ...]  # the positions, in the model, of those that had no value
    contamination: float | None
    requested_family: str  # a byte budget may have chosen a cheaper one
    search: Sequence[Notes]  # as `Trial`'s

    @staticmethod
    def of(mixture: Mixture, trial: Trial, result: EMResult) -> "Fit":
        data = trial.data
        return Fit(
            mixture,
            data.scaling,
            result.statistics,
            trial.prior,
            result.log_likelihoods,
            result.converged,
            data.census,
            tuple(index for index, shape in data.shapes.items() if not len(shape.values)),
            data.settings.contamination,
            data.settings.covariance_type,
            trial.search,
        )

    def with_metadata(self, metadata: Mapping[str, Any]) -> "Fit":
        return replace(self, mixture=self.mixture.replace(metadata=self.mixture.metadata | dict(metadata)))
