"""The three ReLU layers that lead a network whose mixture has levels or warps.

    number ──▶ hinges ──▶ ramps   ──▶ the warped number's distance above and below a pivot
    code   ──▶ hinges ──▶ one-hot ──▶ √(−log θ) of its level, in each component

That root joins the component's whitened numbers as one more coordinate of y. Its square in g = |y|² then
multiplies the score by the level's probability θ, so no construction need know of levels. The other
level, whose code is −1, has a one-hot unit like any.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmnet.base.factors import Block, Dense, Diagonal, Factor, Gather, SegmentSum, side_by_side
from gmmnet.columns import Columns, Levels
from gmmnet.compiler.arithmetic import Arithmetic
from gmmnet.compiler.ramps import UNWARPED, Ramps
from gmmnet.components import Components
from gmmnet.network import readout
from gmmnet.network.activations import RELU
from gmmnet.network.layer import Layer

_ROUNDINGS_BESIDE_THE_SUM = 6  # relative errors in a ramp, and taking one side from the other


@dataclass(frozen=True, eq=False)
class Front:
    """For n numeric and m categorical columns, and k components."""

    columns: Columns
    components: Components
    arithmetic: Arithmetic
    ramps: tuple[Ramps, ...]  # (n,)

    @staticmethod
    def of(columns: Columns, components: Components, centre: np.ndarray, arithmetic: Arithmetic) -> "Front":
        """`centre` is (n,), in warped units."""
        warps = columns.warps or (UNWARPED,) * len(centre)
        ramps = (Ramps.best(warp, middle, arithmetic) for warp, middle in zip(warps, centre, strict=True))
        return Front(columns, components, arithmetic, tuple(ramps))

    @property
    def centre(self) -> np.ndarray:
        """Of the encoded row. Codes are left as they are."""
        centre = np.zeros(self.columns.width, self.arithmetic.dtype)
        centre[self.columns.numeric] = [ramps.pivot for ramps in self.ramps]
        return centre

    @property
    def warped_centre(self) -> np.ndarray:
        return np.array([ramps.height for ramps in self.ramps])

    @cached_property
    def log_slopes(self) -> np.ndarray:
        """(2, warps): the least and the greatest of each."""
        return np.log([[pick(warp.slopes) for warp in self.columns.warps] for pick in (np.min, np.max)])

    @property
    def jacobian_range(self) -> float:
        """The log of the largest Jacobian over the smallest."""
        return float(np.diff(self.log_slopes, axis=0).sum())

    @property
    def log_complete(self) -> np.ndarray:
        """(k,) the log of the probability that no marked number is blank."""
        tables = self.components.tables
        if tables is None:
            return np.zeros(len(self.components.means))
        return tables.logs[:, tables.bounds[len(self.columns.levels) : -1]].sum(axis=1)

    @property
    def level_logs(self) -> list[np.ndarray]:
        """For each categorical column, (k, 1 + levels) what each code adds to a log-score, from −1 up."""
        return [levels.with_other(logs) for levels, logs in self._tables]

    @property
    def level_shares(self) -> list[np.ndarray]:
        """As `level_logs`, the log of the share of a component's own rows that have each code."""
        return [
            np.roll(logs, 1, axis=1)
            if levels.pools
            else np.pad(logs, ((0, 0), (1, 0)), constant_values=-np.inf)
            for levels, logs in self._tables
        ]

    @cached_property
    def roundings(self) -> int:
        """The relative error of a warped number's distance from the pivot."""
        return (
            max((int(each.side_lengths.max()) for each in self.ramps), default=0) + _ROUNDINGS_BESIDE_THE_SUM
        )

    @property
    def hidden_units(self) -> tuple[int, ...]:
        ramps, levels, categorical = self._sizes
        return ramps + levels + categorical, ramps + levels, 2 * len(self.ramps) + self._roots

    @property
    def parameters(self) -> int:
        """Those of `layers`."""
        ramps, levels, _ = self._sizes
        weights = self.hidden_units[0] + ramps + 2 * (levels > 0) + len(self.components.means) * levels
        return weights + sum(self.hidden_units)

    def layers(self) -> Iterator[Layer]:
        """A code's hinges are relu(code − l) from l = −2. They and the one-hot units round nothing."""
        (_, level_count, categorical), counts = self._sizes, readout.code_counts(self.columns) + 1
        weights, biases, turns, rises = np.hstack([np.empty((4, 0)), *(each.units for each in self.ramps)])
        hinges = [len(each.slopes) for each in self.ramps] + (counts + 1).tolist()
        sources = Gather(self.columns.width, np.repeat([*self.columns.numeric, *self.columns.levels], hinges))
        weights = np.append(weights, np.ones(level_count + categorical))
        biases = np.concatenate([biases, *(2 - np.arange(count + 1) for count in counts)])
        yield Layer((sources, Diagonal(weights)), biases, RELU)

        second: list[tuple[Factor, ...]] = []
        third: list[tuple[Factor, ...]] = []
        if self.ramps:
            second.append((Diagonal(turns),))
            third.append((SegmentSum(np.append(0, np.cumsum([each.side_lengths for each in self.ramps]))),))
        if categorical:
            below = np.arange(level_count) + np.repeat(np.arange(categorical), counts)
            neighbours = Gather(level_count + categorical, (below[:, None] + [0, 1]).ravel())
            second.append((neighbours, Block(np.array([[[1.0, -2.0]]]), level_count)))
            tables = [(Dense(np.sqrt(np.abs(logs))),) for logs in self.level_logs]
            third.append(side_by_side(tables, len(self.components.means)))
        yield Layer(side_by_side(second), np.append(rises, np.zeros(level_count)), RELU)
        yield Layer(side_by_side(third), np.zeros(self.hidden_units[-1]), RELU)

    def factors(self, whitening: tuple[Factor, ...], scales: np.ndarray | float) -> tuple[Factor, ...]:
        """From the last layer's units to every component's n + m coordinates, given the numbers' chain."""
        count, categorical = len(self.components.means), len(self.columns.levels)
        branches = [(Block(np.array([[[-1.0, 1.0]]]), len(self.ramps)), *whitening)] if self.ramps else []
        scaled = [(Diagonal(np.repeat(np.broadcast_to(scales, count), categorical)),)] if categorical else []
        return side_by_side([*branches, *scaled], count)

    @property
    def factor_parameters(self) -> int:
        """Those that `factors` adds."""
        return 2 * bool(self.ramps) + self._roots

    @property
    def _tables(self) -> Iterator[tuple[Levels, np.ndarray]]:
        if tables := self.components.tables:
            own = np.split(tables.logs, tables.bounds[1:-1], axis=1)
            yield from zip(self.columns.levels.values(), own, strict=False)  # the marks' tables come last

    @property
    def _roots(self) -> int:
        return len(self.components.means) * len(self.columns.levels)

    @property
    def _sizes(self) -> tuple[int, int, int]:
        """How many ramps, codes and categorical columns there are."""
        counts = readout.code_counts(self.columns) + 1
        return sum(len(each.slopes) for each in self.ramps), int(counts.sum()), len(counts)
