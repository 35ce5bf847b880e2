"""The teachers, and the weights with which their scores are added up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from gmmnet.base import progress
from gmmnet.components import Components
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.teaching.lessons import Lessons, Teacher, log_softmax, warped
from gmmnet.fitting.teaching.logistic import linear_teacher, smooth_teacher, squared_distances
from gmmnet.fitting.teaching.trees import Trees
from gmmnet.fitting.validation.losses import HeldOutLoss, class_scores

_MOST_WEIGHT, _EVENNESS = 2, 2  # the second pulls the weights together, as so many rows would
_LEAST_WEIGHT = 0.02  # a teacher that has less is not asked
_GAUSSIAN_DOUBT = 1e-3  # added to each probability, since Gaussian tails are too thin
_DOUBT = 50  # over the rows squared, the share of the priors in an answer: few rows cannot show long odds
_ASKED_COMPONENTS = 48  # once the folds' mixtures have so many, the others add little
_BLOCK_ROWS = 4096

_NEAR_SHARE, _FAR_SHARE = 0.35, 0.3  # of its cells that a row takes from a near partner, and at most from any
_OFFERED_PARTNERS, _OFFER_ROWS = 100, 200  # the second share one offer
_REAL_EVERY = 10


@dataclass(frozen=True, eq=False)
class Blend:
    lessons: Lessons
    teachers: dict[str, Teacher]
    weights: dict[str, float]  # they need not add up to 1, so they set the temperature too
    trees: Trees

    @staticmethod
    def of(data: Prepared, lessons: Lessons, held_out: HeldOutLoss, models: Sequence[Components]) -> "Blend":
        """`models` are the folds' plain mixtures, once tempered."""
        generator, gaussian = np.random.default_rng(data.seed), _gaussian_teacher(data, held_out, models)
        with progress.task("Fitting the teachers", 2) as advance:
            trees = Trees(lessons, lessons.loss(gaussian.held_out), generator, data.engine)
            advance(1)
            teachers = {
                "trees": trees.teacher,
                "smooth": smooth_teacher(lessons, trees.importances, generator),
                "linear": linear_teacher(lessons, trees.importances),
                "gaussian": gaussian,
            }
        weights = best_weights(lessons, [teacher.held_out for teacher in teachers.values()])
        return Blend(lessons, teachers, dict(zip(teachers, weights.tolist(), strict=True)), trees)

    @cached_property
    def held_out(self) -> np.ndarray:
        """(c, h) scores."""
        return np.sum([self.weights[name] * each.held_out for name, each in self.teachers.items()], axis=0)

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """(c, r)."""
        scores = np.zeros((len(self.lessons.priors), len(rows)))
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            for name, weight in self.weights.items():
                if weight > _LEAST_WEIGHT:
                    scores[:, block] += weight * self.teachers[name].scores(rows[block])
        doubt = min(_DOUBT / self.lessons.weights.sum() ** 2, 0.01)
        return (1 - doubt) * np.exp(log_softmax(scores)) + doubt * self.lessons.priors[:, None]

    def invent(
        self, rows: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """Real rows that take some cells from a partner: a near one in the first half, then any."""
        first, second = generator.choice(len(rows), (2, count), p=weights / weights.sum())
        scales = np.sqrt(self.trees.importances)[self.lessons.point_columns].astype(np.float32)
        points, shares = self.lessons.points(rows) * scales, _FAR_SHARE * generator.random((count, 1))
        for start in range(0, count // 2, _OFFER_ROWS):
            block, offered = (
                slice(start, start + _OFFER_ROWS),
                generator.integers(len(rows), size=_OFFERED_PARTNERS),
            )
            second[block] = offered[squared_distances(points[first[block]], points[offered]).argmin(axis=1)]
            shares[block] = _NEAR_SHARE
        shares[::_REAL_EVERY] = 0
        is_taken = self.lessons.with_marks_tied(generator.random((count, rows.shape[1])) < shares)
        return np.where(is_taken, rows[second], rows[first])


def best_weights(lessons: Lessons, held_out: Sequence[np.ndarray]) -> np.ndarray:
    """One for each of several (c, h) scores: those at which their sum loses least."""
    scores, even = np.array(held_out, np.float64), 1 / len(held_out)
    classes, weights = lessons.held_out_classes, lessons.held_out_weights
    cases = np.arange(len(classes))
    right = scores[:, classes, cases] @ weights

    def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        logs, gaps = log_softmax(np.tensordot(factors, scores, 1)), factors - even
        value = _EVENNESS * gaps @ gaps - logs[classes, cases] @ weights
        slopes = np.tensordot(scores, np.exp(logs) * weights, 2) - right + 2 * _EVENNESS * gaps
        return value / weights.sum(), slopes / weights.sum()

    return minimize(loss, np.full(len(scores), even), jac=True, bounds=[(0, _MOST_WEIGHT)] * len(scores)).x


def _gaussian_teacher(data: Prepared, held_out: HeldOutLoss, models: Sequence[Components]) -> Teacher:
    asked = models[: math.ceil(_ASKED_COMPONENTS / len(models[0].means))]

    def softened(log_joint: np.ndarray) -> np.ndarray:
        return np.log(np.exp(log_softmax(log_joint)) + _GAUSSIAN_DOUBT)

    def scores(rows: np.ndarray) -> np.ndarray:
        standard = warped(rows, data.scaling.warps)
        return np.mean([softened(class_scores(model, standard, data.engine)) for model in asked], axis=0)

    return Teacher(softened(held_out.log_joint(models)), scores)
