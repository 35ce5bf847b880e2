"""Making a likelihood model a better classifier: a temperature, then descent for as long as it helps.

The result is a mixture of the same in which every class has the weight that it had before.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter, methodcaller
from typing import NamedTuple

import numpy as np

from gmmnet.base import progress
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.tuning.descent import BATCH_ROWS, Descent, Style, Tuned
from gmmnet.fitting.tuning.frames import FRAMES
from gmmnet.fitting.tuning.tilt import tilt_towards
from gmmnet.fitting.validation.losses import HeldOutLoss

_STOPS = (12, 32, 80, 200)  # step counts at which the folds are judged
_GENEROUS_STOPS = (50, 120, 240, 400)
_GENEROUS_STYLE = Style(rate=0.045, margin=0, dropout=0.2, penalty=0.7, blanking_steps=6)
_RATE = 0.015
_MARGINS = (1.0, 5.0)  # for a hard table and an easy one
_JITTER = 0.25  # for an easy table
_RIVAL_STOPS = 2  # after these, only the best style goes on
_PATIENCE = 2  # stops without a gain
_SHORTFALL = 0.02  # of the loss that a temperature promised; a tilt that comes this near has done its job
_EASY_LOSSES = (0.07, 0.15)  # held out: a table is easy below the first, and hard above the second
_MAX_WORK = 10**11  # multiplications in one descent; past it, only a temperature is fitted


@dataclass(frozen=True, eq=False)
class Tempering:
    """A factor on every precision, which leaves each weighted Gaussian a weighted Gaussian."""

    sharpness: float  # one over the temperature
    priors: np.ndarray  # (c,) the class weights to go back to afterwards
    tilts: bool  # by a tilt, which changes no probability, as far as it can; otherwise by rescaling alone

    def apply(self, model: Components) -> Components:
        model = model.sharpened(self.sharpness)
        return (tilt_towards(model, self.priors) if self.tilts else model).with_priors(self.priors)


@dataclass(frozen=True, eq=False)
class Schedule:
    """How to tune, as found on the folds."""

    before: Tempering
    style: Style
    steps: int
    after: Tempering | None  # None where there are no steps
    loss: float  # held out
    untuned_loss: float


class _Tempered(NamedTuple):
    loss: float
    tempering: Tempering
    models: list[Components]


class _Descended(NamedTuple):
    loss: float  # that the models would have once tempered
    style: Style
    steps: int
    models: list[Tuned]
    held_out: HeldOutLoss  # whose held-out rows have been through the models' warps


def plan(
    data: Prepared, models: Sequence[Components], held_out: HeldOutLoss, is_generous: bool, has_rival: bool
) -> tuple[Schedule | None, list[Tuned]]:
    """The best schedule for the folds' `models`, or None if none helps, and the models as it leaves them.

    A generous model has more components than the rows can fix, and needs a longer, regularised descent.
    """
    totals = np.exp(np.mean([model.class_log_weights for model in models], axis=0))
    priors, stops = totals / totals.sum(), _stops(is_generous, has_rival)
    is_low_rank = data.family is LOW_RANK  # which has no descent, and a tilt that costs little
    row_work = math.inf if is_low_rank else FRAMES[data.family.name].work(*models[0].means.shape)
    untuned_loss = held_out.mean_loss(models)
    may_descend = stops[0] * BATCH_ROWS * row_work <= _MAX_WORK
    start = _best_tempering(models, held_out, priors, may_tilt=may_descend or is_low_rank)
    styles = [_GENEROUS_STYLE] if is_generous else _styles(start.loss)
    best = Schedule(start.tempering, styles[0], 0, None, start.loss, untuned_loss)
    best_models = [Tuned(model) for model in start.models]
    if affordable := [steps for steps in stops if steps * BATCH_ROWS * row_work <= _MAX_WORK]:
        descended = _best_descent(data, start, held_out, styles, affordable)
        end = _best_tempering([tuned.model for tuned in descended.models], descended.held_out, priors, True)
        if end.loss < best.loss:
            best = replace(
                best, style=descended.style, steps=descended.steps, after=end.tempering, loss=end.loss
            )
            best_models = [
                Tuned(model, tuned.warps) for model, tuned in zip(end.models, descended.models, strict=True)
            ]
    return (best, best_models) if best.loss < untuned_loss else (None, [Tuned(model) for model in models])


def tune(data: Prepared, model: Components, schedule: Schedule) -> Tuned:
    priors = np.exp(model.class_log_weights)
    model = replace(schedule.before, priors=priors).apply(model)
    if schedule.after is None:
        return Tuned(model)
    start = Tuned(model, data.scaling.warps)
    tuned = Descent(start, data.batch, priors, schedule.style, data.seed, data.engine).run_to(schedule.steps)
    return tuned._replace(model=replace(schedule.after, priors=priors).apply(tuned.model))


def _stops(is_generous: bool, has_rival: bool) -> tuple[int, ...]:
    """Where a long descent pays, a generous start does better, so its rival makes only a short one."""
    return _GENEROUS_STOPS if is_generous else _STOPS[: 2 if has_rival else None]


def _styles(loss: float) -> list[Style]:
    """An easy table has few wrong rows to learn from, so its rows are jittered and need a wider margin.

    That blurs the classes' edges, which harms a table that is easy because they are sharp. So it has a rival.
    """
    eases = sorted({0.0, float(np.interp(loss, _EASY_LOSSES, (1, 0)))})
    return [Style(_RATE, float(np.interp(ease, (0, 1), _MARGINS)), ease * _JITTER) for ease in eases]


def _best_tempering(
    models: Sequence[Components], held_out: HeldOutLoss, priors: np.ndarray, may_tilt: bool
) -> _Tempered:
    """A tilt usually wins. It cannot where a family has fewer parameters than there are classes to serve."""

    def tried(tempering: Tempering) -> _Tempered:
        tempered = [tempering.apply(model) for model in models]
        return _Tempered(held_out.mean_loss(tempered), tempering, tempered)

    options = []
    if may_tilt:
        sharpness, promised_loss = held_out.best_sharpness(models, None)
        options.append(tried(Tempering(sharpness, priors, tilts=True)))
        if options[0].loss < (1 + _SHORTFALL) * promised_loss:
            return options[0]
    options.append(tried(Tempering(held_out.best_sharpness(models, priors)[0], priors, tilts=False)))
    return min(options, key=attrgetter("loss"))


def _best_descent(
    data: Prepared, start: _Tempered, held_out: HeldOutLoss, styles: Sequence[Style], stops: list[int]
) -> _Descended:
    """Descend in each style while the held-out loss falls."""

    def run_to(steps: int) -> Iterator[_Descended]:
        descents = [descent for each_fold in rivals.values() for descent in each_fold]
        reached = iter(data.engine.map(methodcaller("run_to", steps), descents))
        for style in rivals:
            models = list(islice(reached, len(held_out.folds)))
            pairs = zip(models, held_out.folds, strict=True)
            own = replace(
                held_out, folds=[replace(fold, held_out=tuned.warped(fold.held_out)) for tuned, fold in pairs]
            )
            yield _Descended(
                own.best_sharpness([tuned.model for tuned in models], None)[1], style, steps, models, own
            )

    starts = [
        (Tuned(model, data.scaling.warps), fold.training)
        for model, fold in zip(start.models, held_out.folds, strict=True)
    ]
    rivals = {
        style: [Descent(*each, start.tempering.priors, style, data.seed, data.engine) for each in starts]
        for style in styles
    }
    reached: list[_Descended] = []
    with progress.task("Tuning", len(stops)) as advance:
        for stop, steps in enumerate(stops):
            reached.append(leader := min(run_to(steps), key=attrgetter("loss")))
            advance(1)
            if stop + 1 >= _RIVAL_STOPS:
                rivals = {leader.style: rivals[leader.style]}
            if stop - np.argmin([each.loss for each in reached]) == _PATIENCE:
                break
    return min(reached, key=attrgetter("loss"))
