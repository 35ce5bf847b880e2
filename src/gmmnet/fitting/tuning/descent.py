"""Adam on the cross-entropy between a mixture's class probabilities and a teacher's, in float32.

The Gaussians, the tables of levels and the warps move together. Each column has a *gate*, which scales how
fast all that belongs to it moves, so that a column which hardly matters adds little noise.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gmmnet.columns import Warp
from gmmnet.components import Components
from gmmnet.fitting.tuning.frames import FRAMES

_LEVEL_RATE, _WARP_RATE = 3.0, 1.2  # relative to the means'
_LOG_STRETCH_LIMIT = 4.0  # no piece of a warp is flattened or stretched by more
_MOST_BLANK_SHARE, _MOST_BLANKS = 0.35, 5  # expected in a row that is blanked; the cost grows as their square
_FAINTEST = np.float32(-30)  # the log of a share; any less would make subnormal numbers, which are slow


class Descent:
    """One run from `start`, on rows that `warps` are to take to its units, if there are any."""

    def __init__(
        self,
        start: Components,
        warps: Sequence[Warp],
        gates: np.ndarray,
        rows: np.ndarray,
        targets: np.ndarray,
        arithmetic: Any,
    ) -> None:
        """`gates` has one entry for each cell of a row, and `targets` is (classes, rows)."""
        width = start.means.shape[1]
        self._gates, self._targets, self._arithmetic = gates, targets.astype(np.float32), arithmetic
        self._numbers = _WarpedNumbers(warps, rows[:, :width]) if warps else None
        self._rows = rows[:, : 0 if warps else width].astype(np.float32)
        self._positions = start.tables.positions(rows) if start.tables else None
        self._members = (start.owners == np.arange(start.class_count)[:, None]).astype(np.float32)
        self.restart(start)

    def restart(self, model: Components) -> None:
        """Go on from another model of the same shape, with the warps as they are."""
        width = model.means.shape[1]
        self._start, self._owners = model, model.owners
        self._frame = FRAMES[model.family.name](model, self._arithmetic)
        self._adam = _Adam(*self._frame.layout(self._gates[:width]))
        self._levels = model.tables and _Levels(model, self._gates[width:], self._members)

    @property
    def model(self) -> Components:
        """Its class weights have drifted, and need not sum to 1."""
        model = self._frame.components()
        return model.with_logits(self._levels.logits.astype(np.float64)) if self._levels else model

    @property
    def warps(self) -> tuple[Warp, ...]:
        return self._numbers.warps() if self._numbers else ()

    def step(
        self, chosen: np.ndarray, rate: float, moves_warps: bool, blanked: int, generator: np.random.Generator
    ) -> None:
        """On the `chosen` rows, of which the first `blanked` lose some cells but keep their targets."""
        frame, cells = self._frame, self._cells(chosen)
        if blanked and cells.size:
            shares = generator.random((blanked, 1)) * min(_MOST_BLANK_SHARE, _MOST_BLANKS / cells.shape[1])
            cells[:blanked][generator.random((blanked, cells.shape[1])) < shares] = np.nan
        scores = frame.scores(cells)
        if self._levels and self._positions is not None:
            scores += self._levels.scores(self._positions[chosen])
        slopes = self._slopes(scores, self._targets[:, chosen])
        pull = frame.moments(slopes)
        if self._levels:
            self._levels.move(slopes, _LEVEL_RATE * rate)
        if self._numbers and moves_warps:
            self._numbers.move(chosen, frame.row_pulls(slopes), _WARP_RATE * rate)
        frame.restrict(pull)
        frame.move(self._adam.step(pull, rate))

    def _cells(self, chosen: np.ndarray) -> np.ndarray:
        return self._numbers.cells(chosen) if self._numbers else self._rows[chosen]

    def _slopes(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """(k, r): of the mean cross-entropy, in each component's score."""
        bounds = self._start.class_bounds
        tops = np.array([scores[first:last].max(axis=0) for first, last in pairwise(bounds)])
        shares = np.exp(np.maximum(scores - tops[self._owners], _FAINTEST))
        totals = self._members @ shares
        odds = totals * np.exp(np.maximum(tops - tops.max(axis=0), _FAINTEST))
        shares *= ((odds / odds.sum(axis=0) - targets) / (totals * scores.shape[1]))[self._owners]
        return shares * (np.abs(shares) > 1e-9)


class _Adam:
    """For a (k, p) array. A row's entries of one kind share a second moment, so faint pulls stay faint."""

    def __init__(self, kinds: np.ndarray, gates: np.ndarray, rates: np.ndarray) -> None:
        """Each is (p,). An entry whose gate is 0 never moves."""
        flags = (kinds == np.unique(kinds)[:, None]) & (gates > 0)
        self._pooling = (flags * gates**2 / flags.sum(axis=1, keepdims=True).clip(1)).T.astype(np.float32)
        self._spreading = (flags * gates**2 * rates).astype(np.float32)
        self._mean: Any = np.float32(0)
        self._squares: Any = np.float32(0)
        self._steps = 0

    def step(self, pull: np.ndarray, rate: float) -> np.ndarray:
        """`pull` points downhill."""
        self._steps += 1
        self._mean = np.float32(0.9) * self._mean + pull + np.float32(1e-20)  # which keeps it normal
        self._squares += np.float32(0.01) * (
            np.square(pull) @ self._pooling + np.float32(1e-20) - self._squares
        )
        rate *= 0.1 * (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        return self._mean * (np.float32(rate) / (np.sqrt(self._squares) + np.float32(1e-6)) @ self._spreading)


class _Levels:
    """(k, L) logits. Each moves by a step of its own, and by one that its whole class shares."""

    def __init__(self, model: Components, gates: np.ndarray, members: np.ndarray) -> None:
        assert model.tables
        self.logits, self._members = model.tables.logs.astype(np.float32), members
        gates = np.repeat(gates, np.diff(model.tables.bounds))
        self._own, self._shared = (_Adam(0 * gates, gates, np.ones_like(gates)) for _ in range(2))

    def scores(self, positions: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(positions), self.logits.shape[1] + 1), np.float32)
        padded[np.arange(len(positions))[:, None], positions] = 1
        self._flags = padded[:, :-1]
        return self.logits @ self._flags.T

    def move(self, slopes: np.ndarray, rate: float) -> None:
        pull = -slopes @ self._flags
        self.logits += self._own.step(pull, rate) + self._members.T @ self._shared.step(
            self._members @ pull, rate
        )


class _WarpedNumbers:
    """(n, p) logs of how far each piece of each column is stretched. A column's mean stays where it is."""

    def __init__(self, warps: Sequence[Warp], rows: np.ndarray) -> None:
        self._warps, shape = warps, (len(warps), max(len(warp.slopes) for warp in warps))
        self._stretches, self._rises = np.zeros(shape), np.zeros(shape)
        self._pieces, self._fractions = np.empty(rows.shape, np.int32), np.empty(rows.shape, np.float32)
        for index, warp in enumerate(warps):
            self._rises[index, : len(warp.slopes)] = np.diff(warp.heights)
            pieces = warp.knots[1:-1].searchsorted(rows[:, index], side="right")
            self._pieces[:, index] = index * shape[1] + pieces
            self._fractions[:, index] = (rows[:, index] - warp.knots[pieces]) / np.diff(warp.knots)[pieces]
        present = ~np.isnan(self._fractions)
        self._passed = self._ramp_sums(slice(None), present / present.sum(axis=0).clip(1))
        self._means = np.array([warp.heights[0] for warp in warps]) + (self._rises * self._passed).sum(axis=1)
        ones = np.ones(self._rises.size)
        self._adam = _Adam(ones, self._rises.ravel() > 0, ones)
        self._draw_lines()

    def cells(self, chosen: np.ndarray) -> np.ndarray:
        pieces = self._pieces[chosen]
        return self._single_starts.take(pieces) + self._fractions[chosen] * self._single_rises.take(pieces)

    def move(self, chosen: np.ndarray, row_pulls: np.ndarray, rate: float) -> None:
        pull = self._ramp_sums(chosen, row_pulls) - self._passed * row_pulls.sum(axis=0)[:, None]
        self._stretches += self._adam.step((pull * self._stretched).reshape(1, -1), rate).reshape(pull.shape)
        np.clip(self._stretches, -_LOG_STRETCH_LIMIT, _LOG_STRETCH_LIMIT, out=self._stretches)
        self._draw_lines()

    def warps(self) -> tuple[Warp, ...]:
        heights = np.column_stack([self._starts[:, 0], self._starts + self._stretched])
        return tuple(
            Warp(warp.knots, row[: len(warp.knots)]) for warp, row in zip(self._warps, heights, strict=True)
        )

    def _draw_lines(self) -> None:
        """Each piece's height where it starts, and its rise."""
        self._stretched = rises = self._rises * np.exp(self._stretches)
        self._starts = rises.cumsum(axis=1) - rises + (self._means - np.vecdot(rises, self._passed))[:, None]
        self._single_starts, self._single_rises = self._starts.astype(np.float32), rises.astype(np.float32)

    def _ramp_sums(self, chosen: Any, weights: np.ndarray) -> np.ndarray:
        """(n, p): the sums of (r, n) weights times how much of each piece lies below the cell."""
        pieces, size, fractions = self._pieces[chosen].ravel(), self._rises.size, self._fractions[chosen]
        inside = np.bincount(pieces, weights.ravel(), size).reshape(self._rises.shape)
        partly = np.bincount(pieces, (weights * np.where(fractions == fractions, fractions, 0)).ravel(), size)
        return inside.sum(axis=1, keepdims=True) - inside.cumsum(axis=1) + partly.reshape(inside.shape)
