"""The teacher that finds thresholds and interactions: boosted oblivious trees, one forest for each fold."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from gmmnet.fitting.engine import Engine
from gmmnet.fitting.teaching.lessons import Lessons, Teacher, as_scores
from gmmnet.scoring.plain_trees import Forest, Offers

_STOPS = (32, 45, 64, 90, 128, 181, 256, 362, 512, 724)  # counts of trees at which the folds are judged
_DEPTH = 7
_ROW_SHARE, _COLUMN_SHARE = 0.66, 0.2  # that a tree's splits see, and that one level chooses among
_MOST_EDGES = 254  # so that a bin fits in a byte, with 0 for a blank
_MERGED_BINS = 32
_HOPELESS_STOP, _HOPELESS_RATIO = (
    90,
    2.5,
)  # by so many trees, a loss this many times a rival's will not catch up


class Trees:
    """The forests grow side by side, for as long as their pooled held-out loss falls."""

    def __init__(
        self, lessons: Lessons, rival_loss: float, generator: np.random.Generator, engine: Engine
    ) -> None:
        self._lessons, self._arithmetic = lessons, engine.trees
        self.edges = [_edges(cells) for cells in lessons.rows.T[: lessons.width]]
        bins = self._bins(lessons.rows)
        pairs = zip(lessons.training, generator.spawn(len(lessons.shares)), strict=True)
        growers = [_Grower(lessons, bins, weights, own, engine.trees) for weights, own in pairs]
        grown: list[Forest] = []
        least = math.inf
        for before, stop in pairwise((0, *_STOPS)):
            more = engine.map(_Grower.grow, growers, [stop - before] * len(growers))
            held_out = lessons.held_out_scores(np.array([grower.outputs for grower in growers]))
            if (loss := lessons.loss(held_out)) >= least:
                break
            grown, least, self.teacher = grown + more, loss, Teacher(held_out, self._scores)
            if stop >= _HOPELESS_STOP and loss > _HOPELESS_RATIO * rival_loss:
                break
        self._forest = Forest(*map(np.concatenate, zip(*grown, strict=True)))

    @property
    def importances(self) -> np.ndarray:
        """(n + m,) with a mean of 1."""
        totals = np.bincount(
            self._forest.splits[:, :, 0].ravel(), self._gains.ravel(), self._lessons.rows.shape[1]
        )
        return (totals + 1e-12) / (totals + 1e-12).mean()

    def edge_gains(self, column: int) -> np.ndarray:
        """What splitting at each of a numeric column's `edges` has gained."""
        own = self._forest.splits[:, :, 0] == column
        return np.bincount(self._forest.splits[own][:, 1], self._gains[own], 257)[
            2 : len(self.edges[column]) + 2
        ]

    @property
    def _gains(self) -> np.ndarray:
        """A level gains by chance in each of its nodes, so deep levels count for less."""
        return self._forest.gains / 2 ** np.arange(_DEPTH)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self._lessons.wanted), len(rows)), np.float32)
        self._arithmetic.add_up(self._bins(rows), self._forest, sums)
        return as_scores(self._lessons.prior_outputs + sums / len(self._lessons.shares))

    def _bins(self, rows: np.ndarray) -> np.ndarray:
        bins = np.empty(rows.shape[::-1], np.uint8)
        for column, edges in enumerate(self.edges):
            cells = rows[:, column]
            bins[column] = (1 + edges.searchsorted(cells)) * (cells == cells)
        bins[len(self.edges) :] = np.minimum(rows.T[len(self.edges) :] + 1, _MOST_EDGES + 1)
        return bins


class _Grower:
    """One fold's boosting, with the rows that it learns from put first."""

    def __init__(
        self,
        lessons: Lessons,
        bins: np.ndarray,
        weights: np.ndarray,
        generator: np.random.Generator,
        arithmetic: Any,
    ) -> None:
        self._order, learnt = np.argsort(weights == 0, kind="stable"), weights > 0
        self._bins, self._wanted = bins.take(self._order, axis=1), lessons.wanted.compress(learnt, axis=1)
        self._weights, self._generator, self._arithmetic = weights[learnt], generator, arithmetic
        self._outputs = np.repeat(lessons.prior_outputs, len(weights), axis=1)
        self._tops = bins.max(axis=1).astype(np.int32)
        self._shifts = np.frexp(self._tops // _MERGED_BINS)[1].astype(np.int32)
        self._shifts[lessons.width :] = -1

    @property
    def outputs(self) -> np.ndarray:
        return self._outputs[:, np.argsort(self._order)]

    def grow(self, count: int) -> Forest:
        forest = Forest(
            np.zeros((count, _DEPTH, 3), np.int32),
            np.zeros((count, len(self._outputs), 2**_DEPTH), np.float32),
            np.zeros((count, _DEPTH), np.float32),
        )
        self._arithmetic.grow(
            self._bins, self._wanted, self._weights, self._outputs, self._offers(count), forest
        )
        return forest

    def _offers(self, count: int) -> Offers:
        generator, width = self._generator, len(self._bins)
        offered = max(2, math.ceil(_COLUMN_SHARE * width))
        columns = (
            generator.random((count, _DEPTH, width)).argsort()[:, :, :offered].astype(np.int32, order="C")
        )
        shifts = self._shifts[columns]
        offsets = generator.integers(1 << shifts.clip(0), dtype=np.int32)
        cuts = ((self._tops[columns] + offsets) >> shifts.clip(0)) + 1
        lots = generator.random(len(self._weights) + count) < _ROW_SHARE
        return Offers(columns, shifts, offsets, cuts, generator.standard_normal(columns.shape), lots)


def _edges(cells: np.ndarray) -> np.ndarray:
    """Midway between neighbouring values: all such places, or those at quantiles."""
    filled = np.sort(cells[~np.isnan(cells)])
    values = np.unique(filled)
    edges = values[1:] / 2 + values[:-1] / 2
    if len(edges) <= _MOST_EDGES:
        return edges
    places = values.searchsorted(filled[np.arange(1, _MOST_EDGES + 1) * len(filled) // (_MOST_EDGES + 1)])
    return edges[np.unique(places.clip(max=len(edges) - 1))]
