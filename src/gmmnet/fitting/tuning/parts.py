"""What a descent moves beside the Gaussians, and the optimiser that moves each array."""

from typing import Any

import numpy as np

from gmmnet.columns import Warp
from gmmnet.columns.level_tables import LevelTables
from gmmnet.fitting.tuning.frames import disagreement_slopes

_EPSILON = 1e-4
_LEVEL_RIDGE = 2.0
_LOG_STRETCH_LIMIT = 6.0  # no piece of a warp is flattened or stretched by more


class Adam:
    """For one (k, p) array, whose entries have (p,) relative rates."""

    def __init__(self, like: np.ndarray, rates: Any, arithmetic: Any) -> None:
        self._mean, self._mean_square, self._steps = np.zeros_like(like), np.zeros_like(like), 0
        self._rates, self._arithmetic = np.full(like.shape[1], rates, np.float32), arithmetic

    def step(self, pull: np.ndarray) -> np.ndarray:
        """Overwrites `pull`, which points downhill, with the step."""
        self._steps += 1
        settled = (1 - 0.99**self._steps) ** 0.5  # the corrections for starting from zero
        rates = self._rates * (settled / (1 - 0.9**self._steps))
        self._arithmetic.adam_step(pull, self._mean, self._mean_square, rates, np.float32(_EPSILON * settled))
        return pull


class LevelPart:
    """(k, L) logits. Each moves by a step of its own, and by one that its whole class shares."""

    def __init__(
        self, tables: LevelTables, class_bounds: np.ndarray, rows: np.ndarray, rate: float, arithmetic: Any
    ) -> None:
        self.parameters = tables.logs.astype(np.float32)
        self._bounds, self._positions = tables.bounds, tables.positions(rows)
        self._starts, self._sizes = class_bounds[:-1], np.diff(class_bounds)
        self._own = Adam(self.parameters, rate, arithmetic)
        self._shared = Adam(self.parameters[self._starts], rate, arithmetic)

    def normalise(self) -> np.ndarray:
        """Make the logits log-probabilities again. Returns (k,) what their scores lost by that."""
        tables, log_factors = LevelTables.of_logits(self.parameters, self._bounds)
        self.parameters[...] = tables.logs
        return log_factors

    def scores(self, chosen: np.ndarray) -> np.ndarray:
        self._flags = np.zeros((len(chosen), self.parameters.shape[1]), np.float32)
        self._flags[np.arange(len(chosen))[:, None], self._positions[chosen]] = 1
        return self.parameters @ self._flags.T

    def move(self, slopes: np.ndarray, expected: np.ndarray, penalty: float) -> None:
        """`expected` (k,) is the part of each component's slope that its class's fixed weight takes back."""
        pull = expected[:, None] * np.exp(self.parameters) - slopes @ self._flags
        if penalty:
            # A column's logits can all move together and change nothing but the component's weight.
            gaps = self.parameters - self.parameters.mean(axis=0)
            sizes = np.diff(self._bounds)
            gaps -= np.repeat(np.add.reduceat(gaps, self._bounds[:-1], axis=1) / sizes, sizes, axis=1)
            pull -= penalty * (
                disagreement_slopes(gaps[:, :, None])[:, :, 0] + 2 * _LEVEL_RIDGE / len(gaps) * gaps
            )
        shared = self._shared.step(np.add.reduceat(pull, self._starts))
        self.parameters += self._own.step(pull) + np.repeat(shared, self._sizes, axis=0)


class WarpPart:
    """(n, p) logs of how far each piece of each column is stretched. A column's mean stays where it is."""

    def __init__(
        self, warps: tuple[Warp, ...], rows: np.ndarray, shares: np.ndarray, rate: float, arithmetic: Any
    ) -> None:
        self._warps, shape = warps, (len(warps), max(len(warp.slopes) for warp in warps))
        self.parameters, self._rises = np.zeros(shape, np.float32), np.zeros(shape)
        self._pieces, self._fractions = (
            np.empty((len(rows), len(warps)), np.int32),
            np.empty((len(rows), len(warps)), np.float32),
        )
        for index, warp in enumerate(warps):
            self._rises[index, : len(warp.slopes)] = rises = np.diff(warp.knots)
            pieces = warp.knots[1:-1].searchsorted(np.nan_to_num(rows[:, index]), side="right")
            self._pieces[:, index] = index * shape[1] + pieces
            self._fractions[:, index] = (rows[:, index] - warp.knots[pieces]) / rises[pieces]
        present = shares[:, None] * ~np.isnan(self._fractions)
        self._passed = self._ramp_sums(slice(None), present / np.maximum(present.sum(axis=0), 1e-30))
        self._means = np.array([warp.knots[0] for warp in warps]) + (self._rises * self._passed).sum(axis=1)
        self._adam = Adam(self.parameters, rate, arithmetic)

    def rows(self, chosen: np.ndarray) -> np.ndarray:
        starts, rises = (each.astype(np.float32).ravel() for each in self._lines(self.parameters))
        pieces = self._pieces[chosen]
        return starts[pieces] + self._fractions[chosen] * rises[pieces]

    def move(self, chosen: np.ndarray, row_pulls: np.ndarray) -> None:
        pull = self._ramp_sums(chosen, row_pulls) - self._passed * row_pulls.sum(axis=0)[:, None]
        self.parameters += self._adam.step((pull * self._rises * np.exp(self.parameters)).astype(np.float32))
        np.clip(self.parameters, -_LOG_STRETCH_LIMIT, _LOG_STRETCH_LIMIT, out=self.parameters)

    def warps(self, parameters: np.ndarray) -> tuple[Warp, ...]:
        starts, rises = self._lines(parameters.astype(np.float64))
        heights = np.column_stack([starts[:, 0], starts + rises])
        return tuple(
            Warp(warp.knots, row[: len(warp.knots)]) for warp, row in zip(self._warps, heights, strict=True)
        )

    def _lines(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's height where it starts, and its rise."""
        rises = self._rises * np.exp(parameters)
        return rises.cumsum(axis=1) - rises + (self._means - (rises * self._passed).sum(axis=1))[
            :, None
        ], rises

    def _ramp_sums(self, chosen: Any, weights: np.ndarray) -> np.ndarray:
        """(n, p): the sums of (r, n) weights times how much of each piece lies below the cell."""
        pieces, size = self._pieces[chosen].ravel(), self._rises.size
        inside = np.bincount(pieces, weights.ravel(), size).reshape(self._rises.shape)
        partly = np.bincount(pieces, (weights * np.nan_to_num(self._fractions[chosen])).ravel(), size)
        return inside.sum(axis=1, keepdims=True) - inside.cumsum(axis=1) + partly.reshape(inside.shape)
