"""The thresholds below which a row is an outlier.

A model scores its own training rows too kindly, so the cut comes from rows that were held out. But tuning
shifts the folds' models and the final one by different amounts. So what is carried across is a *margin*: how
far a score lies from its model's *anchor*, a level at which that model scores its own training rows.
"""

import math
from typing import NamedTuple

import numpy as np

from gmmnet.base import logspace
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.assemble import assemble
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import UNLABELLED, Batch
from gmmnet.fitting.validation.folds import Fold
from gmmnet.fitting.values import Refined, Thresholds, Trial
from gmmnet.header import FLAGS_NOTHING
from gmmnet.mixture import Mixture

FEWEST_HELD_OUT = 10
_ROUNDING_MARGIN = 1e-3  # on data of few distinct rows the cut falls on a row, which must stay inside it
_POOLED_ROWS = 10  # a class of so many has an anchor halfway to the others'; a much larger one keeps its own
_LOW_SHARE, _TAIL_SHARE = 0.1, 0.25
_TAIL_ROWS = 20
_ANCHOR_ROWS, _CLASS_ANCHOR_ROWS = 2500, 25
_MOST_SLIPS = 3  # rows; any more are a heavy tail
_WILD_DEPTH = 500  # in log-density below the lowest tenth of the rows: over 30 deviations out,
_WILD_SPREADS = 10  # and this many times their gap from the median beyond that


def calibrate(trial: Trial, mixture: Mixture) -> Thresholds:
    """The cuts, in the user's units, that the share `contamination` of fresh rows fall below."""
    data, folds, fold_models = trial.data, trial.folds, trial.fold_models
    share, batch = data.settings.contamination, _enough_of(data, data.batch)
    if share is None:
        return Thresholds(None)
    unit = data.row_weight
    weights = np.concatenate([np.zeros(0), *(fold.held_out.weights for fold in folds)])
    # Where every row is the same, there is nothing to hold out and nothing to overfit.
    if (weights.sum() if data.width else math.inf) < (FEWEST_HELD_OUT - 0.5) * unit:
        return Thresholds(FLAGS_NOTHING)
    scores = _log_joint(data, mixture, batch)
    anchors = _Anchors.of(data, mixture, scores, batch)
    cuts = [_cut(margins, batch.weights, unit, share) for margins in anchors.margins(scores)]
    if folds:  # the training rows then give only a ceiling
        held_out = np.hstack(
            [_held_out_margins(data, *pair) for pair in zip(fold_models, folds, strict=True)]
        )
        cuts = np.minimum(cuts, [_cut(margins, weights, unit, share, True) for margins in held_out]).tolist()
    return Thresholds(anchors.overall + cuts[0], anchors.by_class + cuts[1])


def cut_among_own_rows(data: Prepared, mixture: Mixture) -> Thresholds:
    """For a table that holds its own anomalies: the cut that flags the share `contamination` of its rows."""
    share, batch = data.settings.contamination, data.batch
    if share is None:
        return Thresholds(None)
    scores = _log_joint(data, mixture, batch)[:, 0]
    order = np.argsort(scores)
    ranks = (batch.weights[order].cumsum() - batch.weights[order] / 2) / batch.weights.sum()
    first_kept = min(int(np.searchsorted(ranks, share)), len(order) - 1)
    below, above = scores[order[[max(first_kept - 1, 0), first_kept]]]
    gap = min(_ROUNDING_MARGIN, (above - below) / 2) or _ROUNDING_MARGIN
    return Thresholds(max(float(above - gap), FLAGS_NOTHING / 2))


class _Anchors(NamedTuple):
    overall: float  # of the log-density
    by_class: np.ndarray  # (c,) of the log-joint

    @staticmethod
    def of(data: Prepared, mixture: Mixture, log_joint: np.ndarray, batch: Batch) -> "_Anchors":
        """The classes' typical levels, all lowered together to as near the cut as the rows can fix."""
        log_priors, labelled = mixture.components.class_log_weights, batch.classes != UNLABELLED
        edges = np.searchsorted(batch.classes, np.arange(len(log_priors) + 1))
        levels = np.array([
            _level(log_joint[own, index], batch.weights[own]) - log_priors[index]
            for index, own in enumerate(map(slice, edges[:-1], edges[1:]))
        ])  # fmt: skip
        rows = np.bincount(batch.classes[labelled])
        pooled = levels + (np.average(levels, weights=rows) - levels) / (1 + (rows / _POOLED_ROWS) ** 2)
        share = min(max(data.settings.contamination or 0, _TAIL_ROWS / data.class_rows.sum()), 0.5)
        typical, unit = _Anchors(0.0, pooled + log_priors), data.row_weight
        overall, depth = (_cut(margins, batch.weights, unit, share) for margins in typical.margins(log_joint))
        return _Anchors(overall, typical.by_class + depth)

    def margins(self, log_joint: np.ndarray) -> np.ndarray:
        """(2, r): of the log-density, and of the best-placed class."""
        return np.stack(
            [logspace.log_sum_exp(log_joint) - self.overall, (log_joint - self.by_class).max(axis=1)]
        )


def _held_out_margins(data: Prepared, model: Refined, fold: Fold) -> np.ndarray:
    mixture = assemble(data, model)
    training = _enough_of(data, fold.training)
    anchors = _Anchors.of(data, mixture, _log_joint(data, mixture, training), training)
    return anchors.margins(_log_joint(data, mixture, fold.held_out))


def _enough_of(data: Prepared, batch: Batch) -> Batch:
    """Evenly spaced training rows of each class. In low rank, scoring them all would be most of the fit."""
    if data.family is not LOW_RANK or len(batch.rows) <= _ANCHOR_ROWS:
        return batch
    _, starts, sizes = np.unique(batch.classes, return_index=True, return_counts=True)
    kept = np.minimum(sizes, np.maximum(sizes * _ANCHOR_ROWS // len(batch.rows), _CLASS_ANCHOR_ROWS))
    chosen = np.concatenate(
        [
            start + np.arange(count) * size // count
            for start, size, count in zip(starts, sizes, kept, strict=True)
        ]
    )
    return Batch(
        batch.rows[chosen], batch.classes[chosen], batch.weights[chosen] * np.repeat(sizes / kept, kept)
    )


def _log_joint(data: Prepared, mixture: Mixture, batch: Batch) -> np.ndarray:
    """As the finished mixture will give it, with constant columns, warps and the allowance for blanks."""
    scorer = data.engine.scorer(mixture.components, mixture.header.columns)
    rows = np.asarray(data.scaling.encoded(batch.rows))
    return scorer.class_outlier_scores(rows, lambda part: part.clip(FLAGS_NOTHING), data.engine.n_jobs)


def _level(scores: np.ndarray, weights: np.ndarray) -> float:
    """Their mean, once the lowest are raised so that no wild row can drag it down."""
    order = np.argsort(scores)
    low = scores[order[_at_shares(weights[order], _LOW_SHARE)]]
    return float(np.average(np.maximum(scores, low), weights=weights))


def _cut(values: np.ndarray, weights: np.ndarray, unit: float, share: float, extends: bool = False) -> float:
    """Just under the value that a fresh one has the chance `share` of falling below, unless that is wild.

    In a small table the cut falls on one of the lowest rows. Were that a slip such as 9999, nothing would
    ever be flagged, so the cut moves up to the lowest row that is not wild. Where even the lowest row is too
    high, a cut that `extends` goes on below it, as far as an exponential tail would.
    """
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    rank = share * (weights.sum() / unit + 1)
    shares = np.array([math.floor(rank + 1e-9) * unit / weights.sum(), _LOW_SHARE, _TAIL_SHARE, 0.5])
    cut, low, tail, median = values[_at_shares(weights, shares)]
    first_tame = np.searchsorted(values, low - _WILD_DEPTH - _WILD_SPREADS * (median - low))
    if first_tame <= _MOST_SLIPS:
        cut = max(cut, values[first_tame])
    if extends and rank < 1:
        depths = np.maximum(tail - values[first_tame:], 0)
        cut += math.log(rank) * np.average(depths, weights=weights[first_tame:]) / _TAIL_SHARE
    return float(cut - _ROUNDING_MARGIN)


def _at_shares(weights: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """Indices. The nudge keeps rounding in the weights from choosing between two neighbours."""
    cumulative = weights.cumsum()
    return np.searchsorted(cumulative, (np.asarray(shares) - 1e-9) * cumulative[-1])
