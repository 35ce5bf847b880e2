"""The thresholds below which a row is an outlier.

A model scores its own training rows too kindly, so the cut comes from rows that were held out. But tuning
shifts the folds' models and the final one by different amounts. So what is carried across is a *margin*: how
far a score lies from its model's *anchor*, a level at which that model scores its own training rows.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmmnet.base import logspace
from gmmnet.base.threshold_curve import SHARES, ThresholdCurve
from gmmnet.columns import Warp
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.assemble import assemble
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.prepare.shapes import PIECES, Shape
from gmmnet.fitting.table.batches import UNLABELLED, Batch
from gmmnet.fitting.validation.folds import Fold
from gmmnet.fitting.values import Refined, Thresholds, Trial
from gmmnet.header import FLAGS_NOTHING
from gmmnet.mixture import Mixture

FEWEST_HELD_OUT = 10
_ROUNDING_MARGIN = 1e-3  # on data of few distinct rows the cut falls on a row, which must stay inside it
_POOLED_ROWS = 10  # a class of so many has an anchor halfway to the others'; a much larger one keeps its own
_LOW_SHARE, _TAIL_SHARE = 0.1, 0.25
_TAIL_ROWS, _ANCHOR_SHARE = 20, 0.01
_FITTED_ROWS, _SURE_RANK = 40, 10
_FEW_ROWS, _FEW_SHARES = 20, (0.005, 0.02)  # the first, but kept between these shares of the table
_FAR_GAP, _FAR_DEPTHS = 12, 2.5  # in log-density, and times the depth of the gap's top below the median
_FEWEST_GROUPS, _GROUP_TAIL_SHARE, _ODD_DEPTHS = 4, 0.02, 3
_LARGE_GROUP = 50  # rows
_AMPLE_ROWS = 2000  # of which a warp hardly feels any one
_ANCHOR_ROWS, _CLASS_ANCHOR_ROWS = 2500, 25
_ANCHOR_SCORES = 5 * 10**6  # rows times classes
_MOST_SLIPS = 3  # rows; any more are a heavy tail
_WILD_DEPTH = 500  # in log-density below the lowest tenth of the rows: over 30 deviations out,
_WILD_SPREADS = 10  # and this many times their gap from the median beyond that


class _Scored(NamedTuple):
    log_priors: np.ndarray  # (c,) of the model that scored them
    batch: Batch
    log_joint: np.ndarray  # (r, c)

    @staticmethod
    def of(data: Prepared, mixture: Mixture, batch: Batch) -> "_Scored":
        return _Scored(mixture.components.class_log_weights, batch, _log_joint(data, mixture, batch))


_ScoredFold = tuple[_Scored, _Scored]  # its training rows and its held-out rows


def calibrate(trial: Trial, mixture: Mixture, by_class: bool = True) -> Thresholds:
    """The cuts, in the user's units, that the share `contamination` of fresh, ordinary rows fall below."""
    data, folds = trial.data, trial.folds
    share, batch, unit = data.settings.contamination, _enough_of(data, data.batch), data.row_weight
    if share is None:
        return Thresholds(None)
    # Where every row is the same, there is nothing to hold out and nothing to overfit.
    if data.width and sum(fold.held_out.weights.sum() for fold in folds) < (FEWEST_HELD_OUT - 0.5) * unit:
        return Thresholds(FLAGS_NOTHING)
    shares, own = np.union1d(SHARES, share), _Scored.of(data, mixture, batch)
    pairs = [_scored_fold(data, model, fold) for model, fold in zip(trial.fold_models, folds, strict=True)]
    ordinary = _ordinary_part(data, mixture, own, pairs)
    own, pairs = ordinary(own), [(ordinary(training), ordinary(held_out)) for training, held_out in pairs]
    anchors = _Anchors.of(data, own)
    cuts = _cuts(anchors.margins(own.log_joint), own.batch.weights, unit, shares)
    if pairs:  # the training rows then give only a ceiling
        margins = np.hstack([_Anchors.of(data, training).margins(held.log_joint) for training, held in pairs])
        weights = np.concatenate([held.batch.weights for _, held in pairs])
        fresh = _cuts(margins, weights, unit, shares)
        if data.batch.groups is not None:
            groups = np.concatenate([np.asarray(held.batch.groups) for _, held in pairs])
            fresh = np.maximum(fresh, _typical_group_cuts(margins, weights, groups, unit, shares))
        cuts = np.minimum(cuts, fresh)
    classes = (anchors.by_class, cuts[1]) if by_class else ()
    return _on_curve(ThresholdCurve(shares, anchors.overall + cuts[0], *classes), share)


def cut_among_own_rows(data: Prepared, mixture: Mixture) -> Thresholds:
    """For a table that holds its own anomalies: the cut that flags the share `contamination` of its rows."""
    share, batch = data.settings.contamination, data.batch
    if share is None:
        return Thresholds(None)
    shares, scores = np.union1d(SHARES, share), _log_joint(data, mixture, batch)[:, 0]
    order = np.argsort(scores)
    ranks = (batch.weights[order].cumsum() - batch.weights[order] / 2) / batch.weights.sum()
    first_kept = np.minimum(np.searchsorted(ranks, shares), len(order) - 1)
    below, above = scores[order[[np.maximum(first_kept - 1, 0), first_kept]]]
    # A cut that lay just under a row would give that row's score away, and in one column its cell.
    spacings = np.maximum(scores[order[np.minimum(first_kept + 2, len(order) - 1)]] - above, _ROUNDING_MARGIN)
    gaps = np.where(above > below, np.minimum(spacings, (above - below) / 2), _ROUNDING_MARGIN)
    gaps = np.where(first_kept == 0, spacings, gaps)
    return _on_curve(ThresholdCurve(shares, above - gaps), share)


def few_rows(rows: float) -> float:
    """The most, of so many, that are anomalies if they lie far from the rest. More are a real group."""
    return max(float(np.clip(_FEW_ROWS, _FEW_SHARES[0] * rows, _FEW_SHARES[1] * rows)), 1) + 0.5


def _on_curve(curve: ThresholdCurve, share: float) -> Thresholds:
    return Thresholds(**replace(curve, overall=curve.overall.clip(FLAGS_NOTHING / 2)).header_fields(share))


def _ordinary_part(
    data: Prepared, mixture: Mixture, own: _Scored, pairs: list[_ScoredFold]
) -> Callable[[_Scored], _Scored]:
    """What takes anomalies and odd groups out of any rows. They would use up the share to be flagged."""
    anchors = _Anchors.of(data, own)
    edge = far_edge(anchors.margins(own.log_joint)[1], own.batch.weights / data.row_weight)
    odd = _odd_groups(data, pairs) if pairs and data.batch.groups is not None else np.zeros(0)

    def ordinary(scored: _Scored) -> _Scored:
        batch = scored.batch
        kept = np.ones(len(batch.rows), bool) if batch.groups is None else ~np.isin(batch.groups, odd)
        if edge is not None:
            kept &= anchors.margins(_log_joint(data, mixture, batch))[1] > edge
        kept |= ~np.isin(batch.classes, batch.classes[kept])  # every class needs an anchor
        return _Scored(scored.log_priors, batch.take(kept), scored.log_joint[kept])

    return ordinary if edge is not None or len(odd) else lambda scored: scored


def far_edge(margins: np.ndarray, rows: np.ndarray) -> float | None:
    """A margin in the wide gap that parts a few anomalies from the other training rows, if there is one."""
    order = np.argsort(margins)
    margins, rows = margins[order], rows[order]
    gaps, depths = np.diff(margins), margins[_at_shares(rows, 0.5)] - margins[1:]
    is_wide = (gaps > _FAR_GAP + _FAR_DEPTHS * depths) & (rows.cumsum()[:-1] <= few_rows(rows.sum()))
    return (
        float(margins[1:][is_wide][-1] - _FAR_GAP / 2) if is_wide.any() and len(rows) >= _TAIL_ROWS else None
    )


def _odd_groups(data: Prepared, pairs: list[_ScoredFold]) -> np.ndarray:
    """The people or sites whose lowest held-out rows are far lower than the others' lowest.

    One of them has more such rows than are to be flagged, and so would set the threshold alone.
    """
    groups, parts = np.concatenate([np.asarray(held.batch.groups) for _, held in pairs]), []
    for training, held in pairs:  # measured from the middle, which no odd group moves
        anchors = _Anchors.of(data, training)
        parts.append(anchors.margins(held.log_joint)[1] - np.median(anchors.margins(training.log_joint)[1]))
    margins = np.concatenate(parts)
    names, sizes = np.unique(groups, return_counts=True)
    large = names[sizes >= _TAIL_ROWS]
    if len(large) < _FEWEST_GROUPS:
        return large[:0]
    lows = [np.quantile(margins[groups == name], _GROUP_TAIL_SHARE) for name in large]
    depths = np.median(margins) - np.array(lows)
    odd = large[depths > _ODD_DEPTHS * max(np.quantile(depths, 0.75, method="lower"), 1)]
    if len(odd):
        logging.getLogger("gmmnet").warning(
            "The outlier threshold leaves out %d of the groups, whose rows are far odder than the others'. "
            "Expect it to flag many rows of such a group.",
            len(odd),
        )
    return odd


def _typical_group_cuts(
    margins: np.ndarray, weights: np.ndarray, groups: np.ndarray, unit: float, shares: np.ndarray
) -> np.ndarray | float:
    """(2, m) cuts that a few groups reach with their own rows, so that no one or two heavy tails decide.

    A group that is low as a whole is another matter, since new ones will be too. The cuts stay well under it.
    """
    names, sizes = np.unique(groups, return_counts=True)
    members = [groups == name for name in names[sizes >= _LARGE_GROUP]]
    if len(members) < _FEWEST_GROUPS:
        return -np.inf
    own = np.sort([_cuts(margins[:, each], weights[each], unit, shares) for each in members], axis=0)
    lowest = np.min([np.median(margins[:, each], axis=1) for each in members], axis=0)
    return np.minimum(
        own[min(2, (len(members) - 1) // 2)], (2 * lowest - np.median(margins, axis=1))[:, None]
    )


class _Anchors(NamedTuple):
    overall: float  # of the log-density
    by_class: np.ndarray  # (c,) of the log-joint

    @staticmethod
    def of(data: Prepared, scored: _Scored) -> "_Anchors":
        """The classes' typical levels, all lowered together to as near the usual cut as the rows can fix."""
        log_priors, batch, log_joint = scored
        labelled = batch.classes != UNLABELLED
        edges = np.searchsorted(batch.classes, np.arange(len(log_priors) + 1))
        levels = np.array([
            _level(log_joint[own, index], batch.weights[own]) - log_priors[index]
            for index, own in enumerate(map(slice, edges[:-1], edges[1:]))
        ])  # fmt: skip
        rows = np.bincount(batch.classes[labelled])
        pooled = levels + (np.average(levels, weights=rows) - levels) / (1 + (rows / _POOLED_ROWS) ** 2)
        share = min(max(_ANCHOR_SHARE, _TAIL_ROWS / data.class_rows.sum()), 0.5)
        typical, unit = _Anchors(0.0, pooled + log_priors), data.row_weight
        overall, depth = _cuts(typical.margins(log_joint), batch.weights, unit, np.array([share]))[:, 0]
        return _Anchors(overall, typical.by_class + depth)

    def margins(self, log_joint: np.ndarray) -> np.ndarray:
        """(2, r): of the log-density, and of the best-placed class."""
        return np.stack(
            [logspace.log_sum_exp(log_joint) - self.overall, (log_joint - self.by_class).max(axis=1)]
        )


def _scored_fold(data: Prepared, model: Refined, fold: Fold) -> _ScoredFold:
    mixture = _rewarped(data, assemble(data, model), fold.training)
    return _Scored.of(data, mixture, _enough_of(data, fold.training)), _Scored.of(
        data, mixture, fold.held_out
    )


def _rewarped(data: Prepared, mixture: Mixture, training: Batch) -> Mixture:
    """With warps as a fold's own rows would have placed them. The table's have seen its held-out rows too.

    Those rows are then never past a warp's ends, and each has made its own piece steeper.
    """
    first, columns = data.scaling.encoder.columns, mixture.header.columns
    if not first.warps or len(training.rows) > _AMPLE_ROWS:
        return mixture
    rows, warps = np.asarray(data.scaling.encoded(training.rows)), list(columns.warps)
    for place in data.scaling.modelled:
        if len((shape := Shape.of(rows[:, first.numeric[place]], training.weights)).values) > PIECES:
            own = shape.warp()
            cells = first.warps[place].inverse.apply(own.heights)[0]
            warps[place] = Warp(own.knots, warps[place].apply(cells)[0])
    return mixture.replace(described=replace(columns, warps=tuple(warps)).to_fields())


def _enough_of(data: Prepared, batch: Batch) -> Batch:
    """Evenly spaced training rows of each class, where scoring them all would be most of the fit."""
    most = _ANCHOR_ROWS if data.family is LOW_RANK else max(_ANCHOR_SCORES // len(data.classes), _ANCHOR_ROWS)
    if len(batch.rows) <= most:
        return batch
    _, starts, sizes = np.unique(batch.classes, return_index=True, return_counts=True)
    fewest = np.clip(most // len(sizes), 2, _CLASS_ANCHOR_ROWS)
    kept = np.minimum(sizes, np.maximum(sizes * most // len(batch.rows), fewest))
    chosen = np.concatenate(
        [
            start + np.arange(count) * size // count
            for start, size, count in zip(starts, sizes, kept, strict=True)
        ]
    )
    return replace(batch.take(chosen), weights=batch.weights[chosen] * np.repeat(sizes / kept, kept))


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


def _cuts(margins: np.ndarray, weights: np.ndarray, unit: float, shares: np.ndarray) -> np.ndarray:
    """(2, m) just under the margins that a fresh row has these increasing chances of falling below."""
    orders = np.argsort(margins, axis=1)
    cuts = [
        _quantiles(own[order], weights[order] / unit, shares)
        for own, order in zip(margins, orders, strict=True)
    ]
    return np.maximum.accumulate(cuts, axis=1) - _ROUNDING_MARGIN


def _quantiles(values: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of sorted values that stand for so many rows each.

    In a small table a quantile falls on one of the very lowest rows, which is as much luck as evidence. So
    there it is read off an exponential tail that is fitted to more of them. A slip such as 9999 is passed
    over, or nothing would ever be flagged.
    """
    total = rows.sum()
    ranks = shares * (total + 1)
    whole = np.maximum(np.floor(ranks + 1e-9), 1)
    low, median = values[_at_shares(rows, np.array([_LOW_SHARE, 0.5]))]
    first_tame = np.searchsorted(values, low - _WILD_DEPTH - _WILD_SPREADS * (median - low))
    found = values[np.maximum(_at_shares(rows, whole / total), first_tame * (first_tame <= _MOST_SLIPS))]
    fitted = min(_TAIL_SHARE * total, _FITTED_ROWS)
    top = _at_shares(rows, (fitted + 1) / total)
    few = ranks < min(fitted / 2, _SURE_RANK)
    # Rows that lie below a quantile count only as lying on it, so that none can drag it down.
    depths = np.maximum(values[top] - np.maximum(values[:top], found[few, None]), 0) @ rows[:top]
    smooth = values[top] + np.log(ranks[few] / (fitted + 0.5)) * depths / (fitted + 1 - whole[few])
    # Nor may it rise past many rows, as it could where they tie.
    found[few] = np.minimum(smooth, values[_at_shares(rows, 2 * (whole[few] + 1) / total)])
    return found


def _at_shares(weights: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """Indices. The nudge keeps rounding in the weights from choosing between two neighbours."""
    cumulative = weights.cumsum()
    return np.searchsorted(cumulative, (np.minimum(shares, 1) - 1e-9) * cumulative[-1])
