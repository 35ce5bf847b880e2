"""The figures by which a user judges a classifier, from its scores for held-out rows."""

import numpy as np

from gmmnet.base.logspace import log_sum_exp
from gmmnet.fitting.validation.losses import HeldOutLoss


def figures(held_out: HeldOutLoss, scores: np.ndarray, priors: np.ndarray | None) -> dict[str, float]:
    """`scores` is (c, h), under the classes' shares of the rows. The baseline knows only those shares."""
    classes, shares = held_out.classes, held_out.shares
    totals = np.bincount(classes, shares, len(scores))
    if priors is not None:
        scores = scores + np.log(priors / totals.clip(1 / len(classes)))[:, None]
    logs = scores - log_sum_exp(scores.T)
    areas = [
        _roc_area(logs[index], classes == index, shares) for index in np.flatnonzero(totals % totals.sum())
    ]
    return {
        "error": float(shares @ (logs.argmax(axis=0) != classes)),
        "log_loss": float(-shares @ logs[classes, np.arange(len(classes))].clip(np.log(1e-15))),
        "roc_area": float(np.mean(areas or 0.5)),  # of each class against the rest
        "baseline_error": float(1 - totals.max()),
        "baseline_log_loss": held_out.loss_of_priors,
        "under_priors": priors is not None,
        "folds": len(held_out.folds),
        "rows": len(np.flatnonzero(sum(fold.shares for fold in held_out.folds))),
    }


def _roc_area(scores: np.ndarray, is_own: np.ndarray, shares: np.ndarray) -> float:
    ranks = np.unique(scores, return_inverse=True)[1]
    own, others = np.bincount(ranks, shares * is_own), np.bincount(ranks, shares * ~is_own)
    return float(own @ (others.cumsum() - others / 2) / (own.sum() * others.sum()))
