"""The priors that the search may choose among, and its walk across them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.likelihood import low_rank
from gmmnet.fitting.likelihood.statistics import Prior
from gmmnet.fitting.settings import is_auto
from gmmnet.fitting.values import Candidate

Point = tuple[int, ...]  # an index on each axis of a grid

DENSITY_BLUR, _CLASSIFIER_BLUR = 0.2, 0.05  # in pooled deviations
_STRENGTHS = 4.0 ** np.arange(-8, 7)  # in rows for each column
_ISOTROPIES = (1e-6, 1e-4, 1e-2, 0.1, 0.3, 1.0)
_KINSHIPS = (0.0, 0.5)
_USUAL = (8, 3, 0, 0)  # one row a column, a tenth of it spherical
_FAINT = (2, 3, 0, 0)  # too weak to swamp a class that is far narrower than the rest
# Held-out rows resemble the training rows more than fresh ones do, which flatters a weak prior, and tuning
# can sharpen a model later. So the first steps below the usual strength must each save this much log-loss.
_WEAK_PRIOR_TOLL, _TOLLED_STEPS = 0.1, 2
_LEAST_GAIN = 0.002  # as a share of the loss
_UNEVEN, _FEW_ROWS = 1.5, 4  # the largest class over the smallest; the smallest's rows for each column
_ROWS_PER_COMPONENT = 10

_SHARED_ISOTROPIES, _USUAL_ISOTROPY = (1e-4, 1e-2, 0.1, 0.5, 0.9, 1.0), 0.9
_RANKS, _USUAL_RANK = (0, 2, 4, 8, 16, 32, 64, 128), 32
_MOST_LOADINGS = 2**22
_USUAL_ODDS = 4  # of the prior against a class's own rows
_RANK_TOLL = 0.015  # the share of a classifier's loss that doubling the rank must save
_ROWS_PER_DIRECTION = 4


def grid_for(candidate: Candidate) -> "PriorGrid":
    return (LowRankGrid if candidate.data.family is LOW_RANK else PriorGrid)(candidate)


class PriorGrid:
    """Its axes are the strength, the isotropy, the kinship and the evenness."""

    most_rank = 0
    rows_per_component = _ROWS_PER_COMPONENT

    def __init__(self, candidate: Candidate) -> None:
        data = candidate.data
        self._data, self._is_free = data, is_auto(data.settings.shrinkage)
        self._is_classifier = len(data.class_rows) > 1
        self.usual: Point = _USUAL

    def at(self, point: Point) -> Prior:
        return replace(
            self._with_strength(float(_STRENGTHS[point[0]]), _ISOTROPIES[point[1]]),
            kinship=_KINSHIPS[point[2]],
            is_even=bool(point[3]),
        )

    def for_em(self, prior: Prior) -> Prior:
        """The prior under which EM shares the rows out; `prior` itself replaces it for the last M-step.

        A strong one would make all the components alike before they had found their rows.
        """
        usual = self.at(self.usual)
        strength, isotropy = min(prior.strength, usual.strength), min(prior.isotropy, usual.isotropy)
        return replace(usual, strength=strength, isotropy=isotropy)

    def best(self, loss: Callable[[Point], float], start: Point) -> Point:
        data, rows = self._data, self._data.class_rows
        if not self._is_free:
            return start
        toll = _WEAK_PRIOR_TOLL if data.settings.tune and self._is_classifier else 0

        def cost(point: Point) -> float:
            return loss(point) + toll * np.clip(_USUAL[0] - point[0], 0, _TOLLED_STEPS)

        has_kin = self._is_classifier and not data.family.is_shared
        is_uneven = rows.min() < min(rows.max() / _UNEVEN, _FEW_ROWS * len(data.scaling.modelled))
        shape = (len(_STRENGTHS), len(_ISOTROPIES), 1 + has_kin, 1 + (has_kin and is_uneven))
        best = _walk_downhill(cost, start, shape)
        # Where the prior swamps some classes, a slightly weaker one does too, and the walk sees no slope.
        return _walk_downhill(cost, _FAINT, shape) if cost(_FAINT) < cost(best) else best

    def _with_strength(self, strength: float, isotropy: float) -> Prior:
        data = self._data
        if not self._is_free:
            given = float(data.settings.shrinkage)
            return Prior(given, isotropy, smoothing=given)
        # A row counts as the mean weight of one, so that the search does not depend on the weights' units.
        unit = float(data.batch.weights.mean())
        return Prior(
            unit * strength,
            isotropy,
            smoothing=unit * max(strength, 1),
            # With one row a class, all that is known is how far rows lie apart.
            slack=data.slack(self._is_classifier and data.class_rows.max() == 1),
            blur=_CLASSIFIER_BLUR if self._is_classifier else DENSITY_BLUR,
        )


class LowRankGrid(PriorGrid):
    """Its axes are the strength, the isotropy and the rank."""

    def __init__(self, candidate: Candidate) -> None:
        super().__init__(candidate)
        rows, width = candidate.data.class_rows, len(candidate.data.scaling.modelled)
        if candidate.rank is None:
            count = len(rows) if candidate.counts is None else candidate.counts.sum()
            most = min(width // 2, rows.max() - 1, _MOST_LOADINGS // (count * width))
            self._ranks = sorted({min(rank, int(most)) for rank in _RANKS})
        else:
            self._ranks = [min(candidate.rank, width)]
        rank = min(int(np.searchsorted(self._ranks, _USUAL_RANK)), len(self._ranks) - 1)
        strength = np.abs(np.log(_STRENGTHS) - math.log(_USUAL_ODDS * rows.mean() / width)).argmin()
        self.usual = (int(strength), _SHARED_ISOTROPIES.index(_USUAL_ISOTROPY), rank)
        self.most_rank = self._ranks[-1]
        self.rows_per_component = max(_ROWS_PER_COMPONENT, _ROWS_PER_DIRECTION * self._ranks[rank])

    def at(self, point: Point) -> Prior:
        prior = self._with_strength(float(_STRENGTHS[point[0]]), _SHARED_ISOTROPIES[point[1]])
        smoothing = float(self._data.batch.weights.mean()) if self._is_free else prior.smoothing
        return replace(prior, rank=self._ranks[point[2]], smoothing=smoothing)

    def for_em(self, prior: Prior) -> Prior:
        return replace(prior, isotropy=min(prior.isotropy, low_rank.ISOTROPY))

    def best(self, loss: Callable[[Point], float], start: Point) -> Point:
        toll = _RANK_TOLL if self._is_classifier else _LEAST_GAIN

        def cost(point: Point) -> float:
            return loss(point) + toll * abs(loss(start)) * (point[2] - start[2])

        shape = (len(_STRENGTHS), len(_SHARED_ISOTROPIES), len(self._ranks))
        return _walk_downhill(cost, start, shape, first_axis=0 if self._is_free else 1)


def _walk_downhill(loss: Callable[[Point], float], point: Point, shape: Point, first_axis: int = 0) -> Point:
    moves = [(axis, step) for axis in range(first_axis, len(shape)) for step in (1, -1)]
    while True:
        for move in moves:
            axis, step = move
            neighbour = (*point[:axis], point[axis] + step, *point[axis + 1 :])
            is_inside = 0 <= neighbour[axis] < shape[axis]
            if is_inside and loss(neighbour) < loss(point) - _LEAST_GAIN * abs(loss(point)):
                point = neighbour
                moves.sort(key=move.__ne__)  # try the same way first
                break
        else:
            return point
