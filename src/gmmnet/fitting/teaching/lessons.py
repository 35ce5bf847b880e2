"""What every teacher is given, and what it gives back. Scores are (classes, rows) logs, up to a constant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from gmmnet.columns import Warp
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import UNLABELLED
from gmmnet.fitting.validation.folds import Fold, observations

_MOST_FLAGS = 32  # for each categorical column


@dataclass(frozen=True, eq=False)
class Lessons:
    """The r labelled rows of a canonical batch, and how f folds share them out."""

    rows: np.ndarray  # (r, n + m) numbers in the user's units, then codes
    width: int  # n
    classes: np.ndarray  # (r,)
    weights: np.ndarray  # (r,) in observations, so that a penalty means the same for any scale of weights
    shares: np.ndarray  # (f, r) of each row's weight that each fold holds out
    marks: tuple[tuple[int, int], ...] = ()  # each code that says whether a number is blank, and that number

    @staticmethod
    def of(data: Prepared, rows: np.ndarray, folds: Sequence[Fold]) -> "Lessons":
        """`rows` are the batch's, with its numbers in the user's units."""
        batch, columns, order = data.batch, data.scaling.encoder.columns, data.scaling.order.tolist()
        labelled = batch.classes != UNLABELLED
        weights = (
            batch.weights[labelled] * observations(batch)[labelled].sum() / batch.weights[labelled].sum()
        )
        pairs = [
            (columns.width + place, columns.numeric.index(at)) for place, at in enumerate(columns.marked)
        ]
        marks = tuple((order.index(mark), order.index(number)) for mark, number in pairs if number in order)
        shares = np.array([fold.shares[labelled] for fold in folds])
        return Lessons(
            rows[labelled], len(data.scaling.modelled), batch.classes[labelled], weights, shares, marks
        )

    def with_marks_tied(self, choices: np.ndarray) -> np.ndarray:
        """Choices for each cell, changed in place so that a mark goes with its number."""
        for mark, number in self.marks:
            choices[:, mark] = choices[:, number]
        return choices

    @cached_property
    def priors(self) -> np.ndarray:
        return np.bincount(self.classes, self.weights) / self.weights.sum()

    @cached_property
    def training(self) -> np.ndarray:
        """(f, r) weights."""
        return (self.weights * (1 - self.shares)).astype(np.float32)

    @cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """(h,) the fold and the row of each held-out case, fold after fold."""
        folds, rows = np.nonzero(self.shares)
        return folds, rows

    @cached_property
    def held_out_classes(self) -> np.ndarray:
        return self.classes[self.held_out[1]]

    @cached_property
    def held_out_weights(self) -> np.ndarray:
        return self.shares[self.held_out] * self.weights[self.held_out[1]]

    @cached_property
    def wanted(self) -> np.ndarray:
        """(outputs, r) flags of the classes. Of two classes, only the second needs an output."""
        count = len(self.priors)
        return (self.classes == np.arange(count == 2, count)[:, None]).astype(np.float32)

    @cached_property
    def prior_outputs(self) -> np.ndarray:
        """(outputs, 1)."""
        logs = np.log(self.priors)[:, None].astype(np.float32)
        return logs[1:] - logs[0] if len(logs) == 2 else logs

    def held_out_scores(self, outputs: np.ndarray) -> np.ndarray:
        """(c, h) from each fold's (f, outputs, r) for every row."""
        return as_scores(outputs[self.held_out[0], :, self.held_out[1]].T)

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """(h,) the log-loss of each held-out case."""
        return -log_softmax(scores)[self.held_out_classes, np.arange(scores.shape[1])]

    def loss(self, scores: np.ndarray) -> float:
        return float(np.average(self.losses(scores), weights=self.held_out_weights))

    def points(self, rows: np.ndarray) -> np.ndarray:
        """(rows, d) float32 for measuring distances: numbers by their Gaussian ranks, and flags of levels."""
        points = np.empty((len(self.point_columns), len(rows)), np.float32)
        for column, (values, heights) in enumerate(self._ranks):
            points[column] = np.nan_to_num(np.interp(rows[:, column], values, heights))
        points[self.width :] = rows.T[self.point_columns[self.width :]] == self._flags[1][:, None]
        return points.T

    @cached_property
    def point_columns(self) -> np.ndarray:
        """(d,) the column that each coordinate of a point comes from."""
        return np.append(np.arange(self.width), self._flags[0])

    @cached_property
    def _ranks(self) -> list[tuple[np.ndarray, np.ndarray]]:
        ranks = []
        for cells in self.rows.T[: self.width]:
            filled = np.sort(cells[~np.isnan(cells)])
            values = np.unique(filled[np.linspace(0, len(filled) - 1, 7).astype(int)]) if len(filled) else [0]
            middles = (filled.searchsorted(values) + filled.searchsorted(values, "right")) / 2
            heights = ndtri(np.clip(middles / max(len(filled), 1), 0.002, 0.998))
            warped = np.interp(filled if len(filled) else values, values, heights)
            ranks.append((np.asarray(values), (heights - warped.mean()) / (warped.std() or 1)))
        return ranks

    @cached_property
    def _flags(self) -> np.ndarray:
        """(2, d - n) the column and the code of each flag."""
        flags = []
        for column in range(self.width, self.rows.shape[1]):
            codes, counts = np.unique(self.rows[:, column], return_counts=True)
            flags += [(column, code) for code in codes[np.argsort(-counts, kind="stable")[:_MOST_FLAGS]]]
        return np.array(flags, int).reshape(-1, 2).T


class Teacher(NamedTuple):
    held_out: np.ndarray  # (c, h) each from the fold that did not see the case
    scores: Callable[[np.ndarray], np.ndarray]  # of any such rows, from all the folds together


def warped(rows: np.ndarray, warps: Sequence[Warp]) -> np.ndarray:
    """A copy, with a warp for each of the first columns."""
    rows = rows.copy()
    for column, warp in enumerate(warps):
        rows[:, column] = warp.apply(rows[:, column])[0]
    return rows


def as_scores(outputs: np.ndarray) -> np.ndarray:
    return outputs if len(outputs) > 1 else np.vstack([np.zeros_like(outputs), outputs])


def log_softmax(scores: np.ndarray) -> np.ndarray:
    gaps = scores - scores.max(axis=0)
    return gaps - np.log(np.exp(np.maximum(gaps, -60)).sum(axis=0))
