"""A low-rank mixture blended with a linear teacher. That only moves the means, so it needs no student."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmmnet.components import Components
from gmmnet.fitting.teaching.blend import best_weights
from gmmnet.fitting.teaching.lessons import Lessons, as_scores, log_softmax
from gmmnet.fitting.teaching.logistic import fit_logistic
from gmmnet.fitting.tuning.tilt import tilt_towards, with_linear_terms

_RIDGES, _STEPS = (0.2, 0.02, 0.003), 10  # fewer than a teacher's, since each is a large part of the fit
_LEAST_SHARPNESS = 0.2  # with less, the mixture would no longer describe the rows


@dataclass(frozen=True, eq=False)
class Leaning:
    sharpness: float
    slopes: np.ndarray  # (c, n)
    intercepts: np.ndarray  # (c,)

    def apply(self, model: Components) -> Components:
        priors, owners = np.exp(model.class_log_weights), model.owners
        model = with_linear_terms(model.sharpened(self.sharpness), self.slopes[owners]).shifted(
            self.intercepts
        )
        return tilt_towards(model, priors).with_priors(priors)


def leanings(lessons: Lessons, scores: np.ndarray) -> Sequence[Leaning]:
    """One for each fold, and one for all. The lessons are in standard units, and `scores` are held out."""
    size = math.sqrt(lessons.width)
    features = (np.nan_to_num(lessons.rows[:, : lessons.width]) / size).astype(np.float32)
    linear = fit_logistic(lessons, features, _RIDGES, _STEPS, refits=True)
    own, weight = best_weights(lessons, [log_softmax(scores), linear.held_out])
    return [
        Leaning(
            max(own, _LEAST_SHARPNESS),
            weight / size * as_scores(slopes),
            weight * as_scores(intercepts)[:, 0],
        )
        for slopes, intercepts in zip(linear.slopes, linear.intercepts, strict=True)
    ]
