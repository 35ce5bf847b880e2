"""Chooses the covariance family and the component counts by held-out loss, among the models that fit.

Every candidate is searched and tuned as an ordinary fit is, and all are judged on the same folds.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from gmmnet.base import progress
from gmmnet.base.errors import RefusalError
from gmmnet.fitting.choice import Choice, held_out_loss
from gmmnet.fitting.device.sizes import affordable_counts, fewer, likely_size, size_of
from gmmnet.fitting.device.snapping import in_eight_bits
from gmmnet.fitting.outliers import calibrate
from gmmnet.fitting.problem import Problem
from gmmnet.fitting.selection.search import better_of, count_ladder, folds_wanted
from gmmnet.fitting.settings import Settings
from gmmnet.integer.network import INTEGER_DTYPES

if TYPE_CHECKING:
    from gmmnet.fitting.recipe import Fit

_CHEAPER_FAMILIES = ("tied", "diag")  # than "full"
_RANKS, _COLUMNS_PER_RANK = (2, 8, 32), 8
_MOST_CHEAP_COMPONENTS = 64  # in a class: it takes more of them to follow its shape
_PATIENCE = 2  # rungs without a gain


@dataclass(frozen=True, eq=False)
class _Contender:
    problem: Problem
    counts: np.ndarray
    size: (
        float  # in bytes: likely until it has been fitted to every row, and infinite if it cannot be compiled
    )
    choice: Choice

    @property
    def loss(self) -> float:
        return held_out_loss(self.choice)


@dataclass(frozen=True)
class DeviceFitter:
    """The steps of the ordinary recipe, to be taken for each candidate."""

    settings: Settings
    prepare: Callable[[Settings], list[Problem]]
    choose: Callable[[Problem], Choice]
    finish: Callable[[Problem, Choice], "Fit"]

    def fit(self) -> "Fit":
        settings = _with_fixed_rank(self.settings)
        if settings.max_bytes is None:
            problem = better_of(self.prepare(settings))
            return self._finished(problem, self.choose(problem))
        problems, most_bytes = self._problems(settings), int(settings.max_bytes)
        with progress.task("Fitting within the budget", len(problems)) as advance:
            seen: list[_Contender] = []
            for problem in problems:
                seen += self._climb(problem, most_bytes)
                advance(1)
        return self._best_that_fits(problems, seen, most_bytes)

    def _problems(self, settings: Settings) -> list[Problem]:
        """One for each form, with the same rows and the same folds."""
        own = self.prepare(settings)
        place = own.index(better_of(own))
        width = len(own[place].scaling.modelled)
        forms = _cheaper_forms(self.settings, width) if width else ()
        problems = [own[place], *(self.prepare(form)[place] for form in forms)]
        folds = folds_wanted(replace(own[place], counts=None))
        return [replace(problem, fold_count=folds) for problem in problems]

    def _climb(self, problem: Problem, most_bytes: int) -> list[_Contender]:
        climbed: list[_Contender] = []
        for counts, size in affordable_counts(problem, most_bytes):
            climbed.append(self._judged(problem, counts, size))
            if len(climbed) - np.argmin([each.loss for each in climbed]) > _PATIENCE:
                break
        return climbed

    def _judged(self, problem: Problem, counts: np.ndarray, size: float) -> _Contender:
        return _Contender(problem, counts, size, self.choose(replace(problem, counts=counts)))

    def _best_that_fits(self, problems: list[Problem], seen: list[_Contender], most_bytes: int) -> "Fit":
        """Only a finished model's size is certain. One that proves too large tries again, smaller."""
        waiting, spare, failures = list(seen), self._smallest(problems), []
        while best := min(waiting, key=attrgetter("loss")) if waiting else next(spare, None):
            waiting, seen = ([each for each in group if each is not best] for group in (waiting, seen))
            try:
                fit = self._finished(best.problem, best.choice)
            except RefusalError as refusal:
                failures.append((math.inf, refusal))
                continue
            size, total = fit.mixture.metadata["fit"]["device"]["bytes"], int(best.counts.sum())
            if size <= most_bytes:
                return _with_trade_off(fit, replace(best, size=size), seen)
            failures.append((size, _too_small(best.problem.settings, size)))
            if best.problem.counts is None and total > len(best.counts):
                counts = fewer(best.problem, best.counts, max(total * most_bytes // size, len(best.counts)))
                smaller = self._judged(best.problem, counts, likely_size(best.problem, counts))
                waiting, seen = [*waiting, smaller], [*seen, smaller]
        raise min(failures, key=lambda failure: failure[0])[1]

    def _smallest(self, problems: list[Problem]) -> Iterator[_Contender]:
        """The last resort is really fitted, so that a refusal names a budget that is known to do."""
        starts = [(problem, next(count_ladder(problem))) for problem in problems]
        sizes = [likely_size(*start) for start in starts]
        yield self._judged(*starts[int(np.argmin(sizes))], min(sizes))

    def _finished(self, problem: Problem, choice: Choice) -> "Fit":
        settings, fit, snap = self.settings, self.finish(problem, choice), None
        mixture = fit.mixture
        if settings.device_dtype == "int8":
            mixture, snap = in_eight_bits(problem, mixture)
            mixture = mixture.replace(**calibrate(problem, mixture, choice[0].folds, choice[2])._asdict())
        size = size_of(mixture, settings.device_dtype)
        device = {
            "dtype": settings.device_dtype,
            "bytes": size,
            "max_bytes": settings.max_bytes,
            "snap": snap,
        }
        return _recorded(
            replace(fit, mixture=mixture),
            device=device | {"asked_for": settings.covariance_type, "tried": []},
        )


def _with_fixed_rank(settings: Settings) -> Settings:
    """A size must be known before its model is searched, and an integer network holds whole matrices."""
    is_sized = settings.max_bytes is not None or settings.device_dtype in INTEGER_DTYPES
    return replace(settings, rank=None) if is_sized and settings.rank == "auto" else settings


def _cheaper_forms(settings: Settings, width: int) -> Iterator[Settings]:
    """A user who names a rank, or another family than the default, gets that."""
    if settings.covariance_type == "full" and settings.rank in ("auto", None):
        if settings.rank == "auto" and settings.device_dtype not in INTEGER_DTYPES:
            yield from (replace(settings, rank=rank) for rank in _RANKS if _COLUMNS_PER_RANK * rank <= width)
        most = settings.max_components or (
            _MOST_CHEAP_COMPONENTS if settings.n_components == "auto" else None
        )
        for family in _CHEAPER_FAMILIES:
            yield replace(settings, covariance_type=family, max_components=most)


def _too_small(settings: Settings, least: int) -> RefusalError:
    remedies = ["Raise max_bytes to that", "use fewer columns"]
    remedies += ["use a narrower dtype"] * (settings.device_dtype != "int8")
    remedies += ["leave the components to the search"] * (settings.n_components != "auto")
    return RefusalError(
        f"No model fits in {settings.max_bytes:,} bytes of {settings.device_dtype}: the smallest takes "
        f"{least:,}. {', or '.join(remedies)}."
    )


def _with_trade_off(fit: "Fit", best: _Contender, others: list[_Contender]) -> "Fit":
    tried = [
        {
            "covariance_type": _form(each.problem.settings),
            "components": len(fit.mixture.weights) if each is best else each.counts.sum(),
            "bytes": each.size,
            "loss": None if math.isnan(each.loss) else each.loss,
            "chosen": each is best,
        }
        for each in sorted([best, *others], key=lambda each: each.size)
        if math.isfinite(each.size)
    ]
    record = fit.mixture.metadata["fit"]
    source = "given" if record["components_from"] == "given" else "budget"
    return _recorded(fit, components_from=source, device=record["device"] | {"tried": tried})


def _form(settings: Settings) -> str:
    return settings.covariance_type if settings.rank in ("auto", None) else f"rank {settings.rank}"


def _recorded(fit: "Fit", **entries: Any) -> "Fit":
    metadata = fit.mixture.metadata
    return replace(fit, mixture=fit.mixture.replace(metadata=metadata | {"fit": metadata["fit"] | entries}))
