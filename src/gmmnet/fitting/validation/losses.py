"""One measure for every choice: the loss on held-out rows, pooled over the folds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gmmnet.columns.level_tables import LevelTables
from gmmnet.components import Components
from gmmnet.fitting.engine import Engine
from gmmnet.fitting.table.batches import Batch
from gmmnet.fitting.validation.folds import Fold

# A classifier's loss is its log-loss plus this much of a density's, which is the negative log-likelihood
# for each column. Where the classes are so far apart that any model is right, that picks the true one.
_DENSITY_SHARE = 0.003
_WILD_DENSITY_LOSS = 10.0  # beyond this a row's loss grows only as a logarithm, lest one row decide
_LEAST_PROBABILITY = 1e-15  # for the same reason
_SHARPNESS_RANGE = (1 / 64, 4.0)
_SHARPNESS_STEPS = 4
_FAR = 1e30  # no log-score is taken to be below minus this, so that all stay within float32


@dataclass(frozen=True, eq=False)
class HeldOutLoss:
    """Models come in lists, one for each fold, and are scored on the rows that their fold held out."""

    folds: Sequence[Fold]
    classes: np.ndarray  # (h,) of the held-out rows, fold after fold
    shares: np.ndarray  # (h,) their weights, summing to 1
    engine: Engine
    of_labels: bool  # whether the loss is a classifier's, or a density's

    @staticmethod
    def of(folds: Sequence[Fold], engine: Engine, of_labels: bool) -> "HeldOutLoss":
        weights = np.concatenate([fold.held_out.weights for fold in folds])
        classes = np.concatenate([fold.held_out.classes for fold in folds])
        return HeldOutLoss(folds, classes, weights / weights.sum(), engine, of_labels)

    def losses(self, models: Sequence[Components], tempered: bool) -> np.ndarray:
        """(h,). A model that will be `tempered` is forgiven for being too sure, or not sure enough."""
        log_joint = self.log_joint(models)
        own = log_joint[self.classes, np.arange(len(self.classes))]
        density_losses = _density_losses(own, models[0].row_width)
        if not self.of_labels:
            return density_losses
        gaps = _single(log_joint - own)
        sharpness = _minimise(lambda factor: self.shares @ _log_losses(factor * gaps))[0] if tempered else 1.0
        return _log_losses(sharpness * gaps) + _DENSITY_SHARE * density_losses

    def own_class_losses(self, models: Sequence[Components]) -> np.ndarray:
        """(h,) how badly each row's own class describes it, as a density."""
        log_joint = self.log_joint(models)
        return _density_losses(log_joint[self.classes, np.arange(len(self.classes))], models[0].row_width)

    @property
    def loss_of_priors(self) -> float:
        """The log-loss of a classifier that knows only how common each class is."""
        return float(-self.shares @ np.log(np.bincount(self.classes, self.shares)[self.classes]))

    def mean_loss(self, models: Sequence[Components]) -> float:
        return float(self.shares @ self.losses(models, tempered=False))

    def best_sharpness(self, models: Sequence[Components], priors: np.ndarray | None) -> tuple[float, float]:
        """The factor on the log-peaks and precisions at which the models lose least, and that loss.

        With `priors`, the class weights are taken to be scaled back to those afterwards.
        """
        pairs = zip(models, self.folds, strict=True)
        curves = [_loss_curve(model, fold.held_out, priors, self.engine) for model, fold in pairs]
        return _minimise(lambda factor: self.shares @ np.concatenate([curve(factor) for curve in curves]))

    def standard_error(self, losses: np.ndarray) -> float:
        return float(np.linalg.norm(self.shares * (losses - self.shares @ losses)))

    def log_joint(self, models: Sequence[Components]) -> np.ndarray:
        """(c, h)."""
        pairs = zip(models, self.folds, strict=True)
        return np.hstack([class_scores(model, fold.held_out.rows, self.engine) for model, fold in pairs])


def class_scores(model: Components, rows: np.ndarray, engine: Engine) -> np.ndarray:
    """(c, r) log-scores. Classes come first, because NumPy reduces much faster along the first axis."""
    log_joint = engine.rough_scorer(model).log_joint(rows, engine.n_jobs)
    return np.maximum(log_joint.T, -_FAR, order="C", dtype=np.float64)


def _loss_curve(
    model: Components, held_out: Batch, priors: np.ndarray | None, engine: Engine
) -> Callable[[float], np.ndarray]:
    """The rows' losses as a function of the sharpness. Each component's score is linear in it."""
    rows, bounds, width = held_out.rows, model.class_bounds, model.means.shape[1]
    apart = replace(model, class_bounds=np.arange(len(model.means) + 1))
    slopes = class_scores(apart, rows, engine)
    blanks = np.isnan(rows).sum(axis=1)
    volumes: np.ndarray | float = 0.0
    if blanks.any():  # integrating over a blank cell leaves a term that the sharpness does not multiply
        doubled = apart.sharpened(2)
        volumes = 2 * slopes - class_scores(doubled, rows, engine) - blanks / 2 * np.log(2)
        slopes, volumes = slopes - volumes, _single(volumes)
    tops = slopes.max(axis=0)
    slopes, log_weights = _single(slopes - tops), model.log_weights
    own_cells = (held_out.classes, np.arange(len(rows)))

    def losses(sharpness: float) -> np.ndarray:
        terms = sharpness * slopes + volumes
        by_class = [_log_sum_exp(terms[first:last]) for first, last in pairwise(bounds)]
        weights = log_weights + (sharpness - 1) * model.log_peaks
        if model.tables:
            weights += LevelTables.of_logits(sharpness * model.tables.logs, model.tables.bounds)[1]
        totals = np.logaddexp.reduceat(weights, bounds[:-1])
        excess = np.logaddexp.reduce(totals) if priors is None else (totals - np.log(priors))[:, None]
        log_joint = np.array(by_class) - excess
        own = log_joint[own_cells]
        log_densities = own + sharpness * tops + (width - blanks) / 2 * np.log(sharpness)
        return _log_losses(_single(log_joint - own)) + _DENSITY_SHARE * _density_losses(
            log_densities, model.row_width
        )

    return losses


def _single(logs: np.ndarray) -> np.ndarray:
    """Differences of scores need only float32, whose exponential is several times faster."""
    return logs.astype(np.float32)


def _log_sum_exp(logs: np.ndarray) -> np.ndarray:
    if len(logs) == 1:
        return logs[0]
    top = logs.max(axis=0)
    return top + np.log(np.exp(np.maximum(logs - top, -30)).sum(axis=0))


def _log_losses(gaps: np.ndarray) -> np.ndarray:
    """`gaps` (c, h) is how far each class's score is above that of the row's own class."""
    odds = np.exp(np.minimum(np.maximum(gaps, -30), 60)).sum(axis=0)
    return -np.log(1 / odds + _LEAST_PROBABILITY)


def _density_losses(log_densities: np.ndarray, width: int) -> np.ndarray:
    losses = -log_densities / width
    return np.minimum(losses, _WILD_DENSITY_LOSS) + np.log1p(np.maximum(losses - _WILD_DENSITY_LOSS, 0))


def _minimise(loss: Callable[[float], float]) -> tuple[float, float]:
    """The best sharpness and its loss: a golden-section search of its logarithm, ending on a parabola."""
    losses: dict[float, float] = {}

    def probe(log_sharpness: float) -> float:
        if log_sharpness not in losses:
            losses[log_sharpness] = float(loss(math.exp(log_sharpness)))
        return losses[log_sharpness]

    ratio = (math.sqrt(5) - 1) / 2
    far, near = map(math.log, _SHARPNESS_RANGE)
    best = far + ratio * (near - far)
    for _ in range(_SHARPNESS_STEPS):
        inner = near + ratio * (far - near)
        if probe(inner) < probe(best):
            near, best = best, inner
        else:
            far, near = near, inner
    left, right = (best - far) * (probe(best) - probe(near)), (best - near) * (probe(best) - probe(far))
    if probe(best) < min(probe(far), probe(near)):
        probe(best - ((best - far) * left - (best - near) * right) / (2 * (left - right)))
    best = min(losses, key=losses.__getitem__)
    return math.exp(best), losses[best]
