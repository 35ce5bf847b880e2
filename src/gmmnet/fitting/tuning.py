"""Making a likelihood model a better classifier: a temperature, then descent for as long as it helps.

The result is a mixture of the same family, in which every class has the weight that it had before.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gmmnet import progress
from gmmnet.components import Components
from gmmnet.fitting.data import Batch
from gmmnet.fitting.descent import BATCH_ROWS, Descent
from gmmnet.fitting.families import Family
from gmmnet.fitting.frames import frame_type
from gmmnet.fitting.gaussians import with_priors
from gmmnet.fitting.judge import Judge
from gmmnet.fitting.tilt import tilt_towards

_STOPS = (0, 12, 24, 48, 100, 200)  # step counts at which the folds are judged
_PATIENCE = 2  # stops without a gain
_MAX_WORK = 10**11  # multiplications in one descent; past it, only the temperature is fitted


@dataclass(frozen=True, eq=False)
class Schedule:
    """How to tune, as found on the folds. A sharpness multiplies every precision: it is 1 / temperature."""

    priors: np.ndarray  # (c,) the class weights to keep
    sharpness_before: float
    steps: int
    sharpness_after: float
    loss: float  # held out
    untuned_loss: float


def plan(
    models: Sequence[Components], family: Family, judge: Judge, priors: np.ndarray, seed: int
) -> tuple[Schedule | None, Sequence[Components]]:
    """The best schedule for the folds' `models`, or None if none helps, and the models as it leaves them."""
    step_work = BATCH_ROWS * frame_type(family).work(*models[0].means.shape)
    stops = [steps for steps in _STOPS if steps * step_work <= _MAX_WORK]
    before = judge.best_sharpness(models, partial(_temper, priors=None))[0] if stops[-1] else 1.0
    tuned = [_start(model, family, priors, before) for model in models]
    pairs = zip(tuned, judge.folds, strict=True)
    descents = (
        [Descent(model, family, fold.training, priors, seed) for model, fold in pairs] if stops[-1] else []
    )
    untuned_loss = float(judge.shares @ judge.losses(models, tempered=False))
    best, least, misses = None, np.inf, 0
    with progress.task("Tuning", len(stops)) as advance:
        for steps in stops:
            tuned = [descent.run_to(steps) for descent in descents] if steps else tuned
            after, loss = judge.best_sharpness(tuned, partial(_temper, priors=priors))
            advance(1)
            if loss < untuned_loss and loss < least:
                best = Schedule(priors, before, steps, after, loss, untuned_loss)
                models = [_temper(model, after, priors) for model in tuned]
            least, misses = min(least, loss), 0 if loss < least else misses + 1
            if misses == _PATIENCE:
                break
    return best, models


def tune(model: Components, family: Family, batch: Batch, schedule: Schedule, seed: int) -> Components:
    model = _start(model, family, schedule.priors, schedule.sharpness_before)
    if schedule.steps:
        model = Descent(model, family, batch, schedule.priors, seed).run_to(schedule.steps)
    return _temper(model, schedule.sharpness_after, schedule.priors)


def _start(model: Components, family: Family, priors: np.ndarray, sharpness: float) -> Components:
    if sharpness != 1:
        model = tilt_towards(_temper(model, sharpness, None), family, priors)
    return with_priors(model, priors)


def _temper(model: Components, sharpness: float, priors: np.ndarray | None) -> Components:
    """A multiple of a weighted Gaussian's log-score is again one, so the result is still a mixture."""
    log_peaks, whiteners = sharpness * model.log_peaks, np.sqrt(sharpness) * model.whiteners
    return with_priors(replace(model, log_peaks=log_peaks, whiteners=whiteners), priors)
