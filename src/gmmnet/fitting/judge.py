"""One measure for every choice: the loss on held-out rows, pooled over the folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmmnet import kernels
from gmmnet.components import Components
from gmmnet.fitting.folds import Fold

# A classifier's loss is its log-loss plus this much of a density's, which is the negative log-likelihood
# for each column. Where the classes are so far apart that any model is right, that picks the true one.
_DENSITY_SHARE = 0.003
_WILD_DENSITY_LOSS = 10.0  # beyond this a row's loss grows only as a logarithm, lest one row decide
_LEAST_PROBABILITY = 1e-15  # for the same reason
_SHARPNESS_RANGE = (1 / 64, 4.0)
_SHARPNESS_STEPS = 7


@dataclass(frozen=True, eq=False)
class Judge:
    """Models come in lists, one for each fold, and are scored on the rows that their fold held out."""

    folds: Sequence[Fold]
    classes: np.ndarray  # (h,) of the held-out rows, fold after fold
    shares: np.ndarray  # (h,) their weights, summing to 1
    n_jobs: int | None

    @staticmethod
    def of(folds: Sequence[Fold], n_jobs: int | None) -> "Judge":
        weights = np.concatenate([fold.held_out.weights for fold in folds])
        classes = np.concatenate([fold.held_out.classes for fold in folds])
        return Judge(folds, classes, weights / weights.sum(), n_jobs)

    def log_joint(self, models: Sequence[Components]) -> np.ndarray:
        """(c, h): classes come first, because NumPy reduces along the first axis much faster."""
        pairs = zip(models, self.folds, strict=True)
        return np.concatenate(
            [scores(model, fold.held_out.rows, self.n_jobs).T for model, fold in pairs], axis=1
        )

    def losses(self, models: Sequence[Components], tempered: bool) -> np.ndarray:
        """(h,). A model that will be `tempered` is forgiven for being too sure, or not sure enough."""
        log_joint = self.log_joint(models)
        own = log_joint[self.classes, np.arange(len(self.classes))]
        density_losses = _density_losses(own, models[0].means.shape[1])
        if len(log_joint) == 1:
            return density_losses
        gaps = np.ascontiguousarray(np.clip(log_joint - own, -1e9, 1e9), np.float32)
        sharpness = _minimise(lambda factor: self.shares @ _log_losses(factor * gaps)) if tempered else 1.0
        return _log_losses(sharpness * gaps) + _DENSITY_SHARE * density_losses

    def best_sharpness(
        self, models: Sequence[Components], temper: Callable[[Components, float], Components]
    ) -> tuple[float, float]:
        """The factor on the precisions at which the `temper`ed models lose least, and that loss."""
        pairs = zip(models, self.folds, strict=True)
        curves = [_loss_curve(model, fold, temper, self.n_jobs) for model, fold in pairs]

        def loss(sharpness: float) -> float:
            return float(self.shares @ np.concatenate([curve(sharpness) for curve in curves]))

        best = _minimise(loss)
        return best, loss(best)

    def standard_error(self, losses: np.ndarray) -> float:
        return float(np.linalg.norm(self.shares * (losses - self.shares @ losses)))


def scores(model: Components, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """(r, c): each row's log-score in each class, with missing cells marginalised."""
    return kernels.Scorer(model, rows.dtype, None).log_joint(rows, n_jobs)


def _loss_curve(
    model: Components, fold: Fold, temper: Callable[[Components, float], Components], n_jobs: int | None
) -> Callable[[float], np.ndarray]:
    """The held-out losses as a function of the sharpness, from one scoring of each component."""
    rows, classes = fold.held_out.rows, fold.held_out.classes
    apart = replace(model, log_peaks=0 * model.log_peaks, class_bounds=np.arange(len(model.means) + 1))
    at_one = np.ascontiguousarray(scores(apart, rows, n_jobs).T)
    blanks = np.isnan(rows).sum(axis=1)
    slopes = at_one
    if blanks.any():  # integrating over a blank cell leaves a term that the sharpness does not multiply
        at_two = scores(replace(apart, whiteners=np.sqrt(2) * model.whiteners), rows, n_jobs).T
        slopes = at_two - at_one + blanks / 2 * np.log(2)
    runs = list(zip(model.class_bounds[:-1], model.class_bounds[1:], strict=True))

    def losses(sharpness: float) -> np.ndarray:
        terms = (sharpness - 1) * slopes
        terms += at_one
        terms += temper(model, sharpness).log_peaks[:, None]
        log_joint = np.stack([_log_sum_exp(terms[first:last]) for first, last in runs])
        own = log_joint[classes, np.arange(len(classes))]
        density_losses = _density_losses(own - blanks / 2 * np.log(sharpness), rows.shape[1])
        return _log_losses(log_joint - own) + _DENSITY_SHARE * density_losses

    return losses


def _log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """Down the columns, and only as exactly as a comparison of losses needs."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(np.maximum(logs - top, -30), dtype=np.float32).sum(axis=0))


def _log_losses(gaps: np.ndarray) -> np.ndarray:
    """`gaps` (c, h) is how far each class's score is above that of the row's own class."""
    odds = np.exp(np.clip(gaps, -30, 60), dtype=np.float32).sum(axis=0)
    return -np.log(1 / odds + _LEAST_PROBABILITY)


def _density_losses(log_densities: np.ndarray, width: int) -> np.ndarray:
    losses = -log_densities / width
    return np.minimum(losses, _WILD_DENSITY_LOSS) + np.log1p(np.maximum(losses - _WILD_DENSITY_LOSS, 0))


def _minimise(loss: Callable[[float], float]) -> float:
    """Golden-section search for the best sharpness, on a logarithmic scale."""
    ratio = (np.sqrt(5) - 1) / 2
    far, near = _SHARPNESS_RANGE
    best = far * (near / far) ** ratio
    least = loss(float(best))
    for _ in range(_SHARPNESS_STEPS):
        probe = near * (far / near) ** ratio
        if (probed := loss(float(probe))) < least:
            near, best, least = best, probe, probed
        else:
            far, near = near, probe
    return float(best)
