"""Calibrating a likelihood model: one factor on every precision, which leaves each Gaussian a Gaussian."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.tuning.tilt import tilt_towards
from gmmnet.fitting.validation.losses import HeldOutLoss

_SHORTFALL = 0.02  # of the loss that a temperature promised; a tilt that comes this near has done its job
_MOST_TILTED_VALUES, _MOST_TILTED_CLASSES = 2**26, 1000  # in the whiteners; past these a tilt takes too long
_FEW_ROWS, _LEAST_CEILING = 60, 1 / 64


@dataclass(frozen=True, eq=False)
class Tempering:
    sharpness: float  # one over the temperature
    tilts: bool  # restore the class weights by a tilt, which changes no probability, or else by rescaling

    def apply(self, model: Components) -> Components:
        priors, model = np.exp(model.class_log_weights), model.sharpened(self.sharpness)
        return (tilt_towards(model, priors) if self.tilts else model).with_priors(priors)


class Tempered(NamedTuple):
    tempering: Tempering
    models: list[Components]  # one for each fold
    loss: float


def temper(models: Sequence[Components], held_out: HeldOutLoss) -> Tempered | None:
    """None where the models are best as they are.

    A tilt usually wins. It cannot where a family has fewer parameters than there are classes to serve.
    """
    ceiling = _most_sharpness(held_out.log_joint(models))

    def tried(tempering: Tempering) -> Tempered:
        tempered = [tempering.apply(model) for model in models]
        return Tempered(tempering, tempered, held_out.mean_loss(tempered))

    first, options = models[0], []
    is_small = first.family is LOW_RANK or first.whiteners.size <= _MOST_TILTED_VALUES
    if is_small and first.class_count <= _MOST_TILTED_CLASSES:
        sharpness, promised_loss = held_out.best_sharpness(models, None)
        options.append(tried(Tempering(min(sharpness, ceiling), tilts=True)))
    if not options or options[0].loss > (1 + _SHORTFALL) * promised_loss:
        totals = np.exp(np.mean([model.class_log_weights for model in models], axis=0))
        sharpness = held_out.best_sharpness(models, totals / totals.sum())[0]
        options.append(tried(Tempering(min(sharpness, ceiling), tilts=False)))
    best = min(options, key=attrgetter("loss"))
    return best if ceiling < 1 or best.loss < held_out.mean_loss(models) else None


def _most_sharpness(log_joint: np.ndarray) -> float:
    """A few rows that are all labelled right cannot show that odds much longer than their count are true.

    So the median row's odds are held to about that count. The limit lifts quickly as rows grow.
    """
    rows, (second, first) = log_joint.shape[1], np.partition(log_joint, -2, axis=0)[-2:]
    allowed = math.log(rows + 1) * (1 + (rows / _FEW_ROWS) ** 3)
    return max(allowed / max(float(np.median(first - second)), 1e-9), _LEAST_CEILING)
