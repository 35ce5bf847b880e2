"""Making a likelihood model a better classifier: a temperature, then descent for as long as it helps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gmmnet import progress
from gmmnet.components import Components
from gmmnet.fitting import descent as D
from gmmnet.fitting.data import Batch
from gmmnet.fitting.descent import BATCH_ROWS, Descent
from gmmnet.fitting.families import Family
from gmmnet.fitting.frames import frame_type
from gmmnet.fitting.gaussians import with_priors, Gaussians
from gmmnet.fitting.judge import Judge

_STOPS = (12, 24, 48, 100, 200)
_PATIENCE = 2
_MAX_WORK = 10**11  # multiplications in one run


@dataclass(frozen=True, eq=False)
class Schedule:
    """How to tune, as found on the folds."""

    sharpness: float  # the factor on every precision before the descent
    steps: int
    final_sharpness: float  # and after it
    loss: float  # held out
    priors: np.ndarray | None  # class weights that tuning must keep


def temper(components: Components, sharpness: float, priors: np.ndarray | None) -> Components:
    """A multiple of a weighted Gaussian's log-score is again one, so the result is still a mixture."""
    log_peaks, whiteners = sharpness * components.log_peaks, np.sqrt(sharpness) * components.whiteners
    return with_priors(replace(components, log_peaks=log_peaks, whiteners=whiteners), priors)


def _noise(model):
    if not D._NOISE:
        return np.zeros(1)
    g = Gaussians.of(model)
    return np.linalg.cholesky(np.einsum("k,kij->ij", g.weights, g.covariances)).T


def plan(
    models: Sequence[Components], family: Family, judge: Judge, priors: np.ndarray | None, seed: int
) -> tuple[Schedule, list[Components]]:
    """The best schedule for the folds' `models`, and those models as it leaves them."""
    tempered = partial(temper, priors=priors)
    sharpness, loss = judge.best_sharpness(models, tempered)
    best, best_models = (
        Schedule(sharpness, 0, 1.0, loss, priors),
        [tempered(model, sharpness) for model in models],
    )
    step_work = BATCH_ROWS * frame_type(family).work(*models[0].means.shape)
    stops = [steps for steps in _STOPS if steps * step_work <= _MAX_WORK]
    if not stops:
        return best, best_models
    pairs = zip(best_models, judge.folds, models, strict=True)
    runs = [Descent(model, family, fold.training, priors, seed, _noise(m)) for model, fold, m in pairs]
    misses = 0
    with progress.task("Tuning", len(stops)) as advance:
        for steps in stops:
            tuned = [run.run_to(steps) for run in runs]
            final_sharpness, loss = judge.best_sharpness(tuned, tempered)
            advance(1)
            if loss < best.loss:
                best = replace(best, steps=steps, final_sharpness=final_sharpness, loss=loss)
                best_models, misses = [tempered(model, final_sharpness) for model in tuned], 0
            elif (misses := misses + 1) == _PATIENCE:
                break
    return best, best_models


def tune(model: Components, family: Family, batch: Batch, schedule: Schedule, seed: int) -> Components:
    noise = _noise(model)
    model = temper(model, schedule.sharpness, schedule.priors)
    if schedule.steps:
        model = Descent(model, family, batch, schedule.priors, seed, noise).run_to(schedule.steps)
    return temper(model, schedule.final_sharpness, schedule.priors)
