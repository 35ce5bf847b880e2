"""The one contest: candidates are tried on the same folds, and ranked by their held-out loss."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from gmmnet.fitting.values import Candidate, Trial

Evaluate = Callable[[Candidate], Trial]

_PATIENCE = 2  # rungs without a gain


def select(ladders: Iterable[Iterable[Candidate]], evaluate: Evaluate) -> list[Trial]:
    """The trials, best first. Each ladder is one form of model, climbed for as long as that helps."""
    trials: list[Trial] = []
    for ladder in ladders:
        first = len(trials)
        for candidate in ladder:
            trials.append(evaluate(on_folds_of(trials[0], candidate) if trials else candidate))
            losses = [standing(trial) for trial in trials[first:]]
            if len(losses) - np.argmin(losses) > _PATIENCE:
                break
    return sorted(trials, key=standing)


def on_folds_of(trial: Trial, candidate: Candidate) -> Candidate:
    return replace(candidate, fold_count=len(trial.folds))


def standing(trial: Trial) -> float:
    """Lower is better. Where nothing could be held out all are equal, so the first stands."""
    return math.inf if math.isnan(trial.loss) else trial.loss + trial.candidate.margin * abs(trial.loss)
