"""The teacher that finds smooth trends: logistic regression, on the columns and on bumps around some rows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gmmnet.fitting.teaching.lessons import Lessons, Teacher, as_scores

_RIDGES = tuple(4.0**power for power in range(1, -6, -1))
_STEPS, _TOLERANCE, _LARGEST_CHANGE = 25, 1e-5, 4  # for each ridge; in the mean loss; of a score in a step
_LANDMARKS = 300
_LINEAR_SHARE = np.float32(0.55)  # the columns' own weight beside the bumps'


def linear_teacher(lessons: Lessons, importances: np.ndarray) -> Teacher:
    points = _weighed_points(lessons, importances**0.25)
    held_out, slopes, intercepts = fit_logistic(lessons, points(lessons.rows))
    return Teacher(held_out, lambda rows: as_scores(slopes[-1] @ points(rows).T + intercepts[-1]))


def smooth_teacher(lessons: Lessons, importances: np.ndarray, generator: np.random.Generator) -> Teacher:
    points = _weighed_points(lessons, importances**0.5)
    landmarks = points(lessons.rows[generator.permutation(len(lessons.rows))[:_LANDMARKS]])

    def bumps(own: np.ndarray) -> np.ndarray:
        return np.exp(-squared_distances(own, landmarks).clip(0, 30))

    def features(rows: np.ndarray) -> np.ndarray:
        return np.hstack([bumps(own := points(rows)), _LINEAR_SHARE * own])

    # Nyström's features: a ridge on them penalises roughness, however the landmarks overlap.
    overlaps, axes = np.linalg.eigh(bumps(landmarks).astype(np.float64))
    mixing = np.eye(sum(landmarks.shape), dtype=np.float32)
    mixing[: len(landmarks), : len(landmarks)] = axes / np.sqrt(overlaps.clip(0) + 1e-3)
    held_out, slopes, intercepts = fit_logistic(lessons, features(lessons.rows) @ mixing)
    slopes, intercepts = slopes[-1] @ mixing.T, intercepts[-1]
    return Teacher(held_out, lambda rows: as_scores(slopes @ features(rows).T + intercepts))


def _weighed_points(lessons: Lessons, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """With each column multiplied by its weight, and a total variance of 1."""
    scales = weights[lessons.point_columns].astype(np.float32)
    scales /= math.sqrt(lessons.points(lessons.rows).var(axis=0) @ scales**2) or 1
    return lambda rows: lessons.points(rows) * scales


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = points @ (-2 * others.T)
    squares += (others**2).sum(axis=1)
    squares += (points**2).sum(axis=1)[:, None]
    return squares


class Logistic(NamedTuple):
    """On d features. The last of the f + 1 models is the folds' mean, or else was fitted to every row."""

    held_out: np.ndarray  # (c, h) scores
    slopes: np.ndarray  # (f + 1, outputs, d)
    intercepts: np.ndarray  # (f + 1, outputs, 1)


def fit_logistic(
    lessons: Lessons,
    features: np.ndarray,
    ridges: Sequence[float] = _RIDGES,
    steps: int = _STEPS,
    refits: bool = False,
) -> Logistic:
    """The ridge is relaxed for as long as the held-out loss falls."""
    weights = lessons.weights.astype(np.float32)
    centre = weights @ features / weights.sum()
    features = features - centre
    energies, axes = np.linalg.eigh((features.T * weights) @ features)
    matrix = np.vstack([np.ones(len(features), np.float32), axes.T @ features.T])
    design = _Design(matrix, np.append(weights.sum(), energies.clip(0)), lessons.wanted, steps)
    coefficients = np.zeros((len(lessons.shares), len(lessons.wanted), len(matrix)), np.float32)
    coefficients[:, :, :1], least = lessons.prior_outputs, math.inf
    for ridge in ridges:
        coefficients = design.minimised(coefficients, lessons.training, ridge)
        scores = lessons.held_out_scores(_times(coefficients, matrix))
        if (loss := lessons.loss(scores)) >= least:
            break
        least, held_out, best, best_ridge = loss, scores, coefficients, ridge
    last = best.mean(axis=0, keepdims=True)
    best = np.concatenate([best, design.minimised(last, weights[None], best_ridge) if refits else last])
    slopes = best[:, :, 1:] @ axes.T
    return Logistic(held_out, slopes, best[:, :, :1] - slopes @ centre[:, None])


class _Design(NamedTuple):
    matrix: np.ndarray  # (1 + d, r) ones and then the features, turned so that its rows are orthogonal
    energies: np.ndarray  # (1 + d,) their weighted sums of squares
    wanted: np.ndarray
    steps: int

    def minimised(self, coefficients: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
        """Conjugate gradients for each of several (f, r) weights at once, with a Newton step along each."""
        penalties = np.append(1e-3, np.full(len(self.matrix) - 1, ridge)).astype(np.float32)
        outputs, wanted = _times(coefficients, self.matrix), weights[:, None] * self.wanted
        direction, last_slope, last_promise = 0 * coefficients, 0 * coefficients, math.inf
        for _ in range(self.steps):
            chances = _chances(outputs)
            weighted = weights[:, None] * chances
            slope = _times(weighted - wanted, self.matrix.T) + penalties * coefficients
            bends = np.vecdot(weighted, 1 - chances).sum(axis=0)[:, None] / weights.sum()
            scaled = slope / (bends * self.energies + penalties)
            if (promise := float(np.vdot(slope, scaled))) < _TOLERANCE * weights.sum():
                break
            direction = (
                max(promise - float(np.vdot(last_slope, scaled)), 0) / last_promise * direction - scaled
            )
            change, last_slope, last_promise = _times(direction, self.matrix), slope, promise
            # These arrays are as large as a fit gets, so each is reused once it has been read.
            chances *= change
            centred = np.subtract(change, chances.sum(axis=1, keepdims=True), out=chances)
            weighted *= change
            curvature = np.vdot(weighted, centred) + np.vdot(penalties * direction, direction)
            limit = _LARGEST_CHANGE / (np.abs(change).max() + np.float32(1e-30))
            step = np.clip(-np.vdot(slope, direction) / curvature, -limit, limit)
            coefficients = coefficients + step * direction
            outputs += step * change
            del chances, centred, weighted, change
        return coefficients


def _chances(outputs: np.ndarray) -> np.ndarray:
    if outputs.shape[1] == 1:
        return 0.5 + 0.5 * np.tanh(outputs / 2)
    odds = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30))
    return odds / odds.sum(axis=1, keepdims=True)


def _times(factors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """As one product, which reads the matrix once."""
    return (factors.reshape(-1, len(matrix)) @ matrix).reshape(*factors.shape[:2], -1)
