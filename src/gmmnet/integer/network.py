"""The exact network in whole numbers, as a `Network`."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.plain import Plain, Tensors, restored
from gmmnet.columns.levels import OTHER
from gmmnet.integer import units
from gmmnet.integer.components import IntegerComponents, ScoreIntervals
from gmmnet.integer.forms import FORMS, PackedWhiteners
from gmmnet.integer.grid import EDGE, INVALID, InputGrid
from gmmnet.integer.units import LARGEST_SCORE, NEAREST, NOTHING
from gmmnet.network import Network, readout, state
from gmmnet.network.certificate import IntervalCertificate

INTEGER_DTYPES = ("int16", "int8")
_PARTS = ("grid", "whiteners", "components")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class IntegerNetwork(Network):
    """It has no layers of floats. `scores` are base-2 logarithms times 1,024, and `dtype` is its weights'.

    A row that lies past the edge of the grid has a label, but is an uncertified outlier.
    """

    grid: InputGrid
    whiteners: PackedWhiteners
    components: IntegerComponents

    def _build(self, *given: Any, **arguments: Any) -> None:
        vars(self).update({name: arguments.pop(name) for name in _PARTS})
        centre = self.grid.cells(np.zeros((1, len(self.grid.columns))))[0]
        arguments.update(kind="exact", centre=centre, layers=(), output="log")
        super()._build(*given, **arguments)
        self._check_parts()

    @property
    def dtype(self) -> np.dtype:
        return self.whiteners.weights.dtype

    @property
    def hidden_units(self) -> tuple[int, ...]:
        return self.whiteners.offsets.size, len(self.components.peaks)

    @property
    def parameters(self) -> int:
        parts = (
            self.whiteners.weights,
            self.whiteners.offsets,
            self.components.peaks,
            self.components.costs,
        )
        return sum(part.size for part in parts)

    def certified(self, X: Any) -> np.ndarray:
        """(rows,): whether the row's intervals prove that the network's label is the mixture's."""
        return self._map_rows(X, lambda rows: self.intervals(rows).certified)

    def outlier(self, X: Any) -> np.ndarray:
        if self.outlier_threshold is None:
            return super().outlier(X)
        return self._map_rows(X, lambda rows: self.are_outliers(self.intervals(rows)))

    def dense_layers(self) -> NoReturn:
        raise RefusalError(f"An {self.dtype} network has no layers of floats. Compile it with dtype float32.")

    @property
    def arguments(self) -> dict[str, Any]:
        return super().arguments | {name: getattr(self, name) for name in _PARTS}

    def to_plain(self) -> Plain:
        tensors = {
            f"integers.{part}.{name}": array
            for part in _PARTS
            for name, array in vars(getattr(self, part)).items()
        }
        return state.describe(self.arguments) | {"integers": self.whiteners.name}, tensors

    @classmethod
    def from_plain(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        kinds = zip(_PARTS, (InputGrid, FORMS[description["integers"]], IntegerComponents), strict=True)
        parts = {part: restored(kind, {}, tensors, f"integers.{part}.") for part, kind in kinds}
        return cls.of(**state.stated_arguments(description), **parts)

    @property
    def _widest(self) -> int:
        return max(self.header.columns.width, len(self.classes))

    @property
    def thresholds(self) -> np.ndarray | None:
        """As scores: one for each class, or a single one for their sum."""
        if self.outlier_threshold is None:
            return None
        nats = (
            self.outlier_threshold if self.header.class_thresholds is None else self.header.class_thresholds
        )
        farthest = LARGEST_SCORE / units.PER_NAT
        return np.asarray(np.rint(units.PER_NAT * np.clip(nats, -farthest, farthest)), np.int32)

    @property
    def bonuses(self) -> np.ndarray:
        return units.bonuses(self.header.label_shifts)

    @property
    def tables(self) -> dict[str, np.ndarray]:
        """Every constant that it takes to run the network, by name."""
        columns, grid = self.header.columns, vars(self.grid)
        tables = {"grid_" + name: grid[name] for name in (grid if columns.warps else ("origins", "scales"))}
        blanking = readout.blanking_tables(self.header.blanking, np.dtype(np.float32))
        tables |= {"grid_" + name: table for name, table in blanking.items()}
        tables |= vars(self.whiteners) | vars(self.components) | {"gains": units.GAINS}
        if columns.levels:
            counts = np.zeros(columns.width, np.int16)
            counts[[*columns.levels]] = readout.code_counts(columns)
            tables["level_counts"] = counts
        if (thresholds := self.thresholds) is not None:
            tables["thresholds"] = thresholds
        return {name: table.ravel() for name, table in tables.items() if table.size}

    def intervals(self, rows: np.ndarray) -> ScoreIntervals:
        columns, thresholds = self.header.columns, self.thresholds
        points = self.grid.points(columns, self.header.blanking.without_wild(rows))
        is_valid, numbers, codes = (
            points[:, 0] != INVALID,
            points[:, columns.numeric],
            points[:, [*columns.levels]],
        )
        sizes = readout.code_counts(columns) + 1  # each column's costs start with the other level's
        found = self.components.intervals(
            self.whiteners.whitened(numbers),
            np.where(is_valid[:, None], codes - OTHER, 0) + sizes.cumsum() - sizes,
            self.grid.log_jacobian(points),
            thresholds if thresholds is not None and thresholds.ndim else None,
            self.bonuses,
        )
        is_inside = is_valid & (np.abs(numbers) < EDGE).all(axis=1)
        return ScoreIntervals(
            np.where(is_inside, found.low, NOTHING),
            np.where(is_valid, found.score, NOTHING),
            np.where(is_inside, found.high, -NOTHING),
            found.bonuses,
        )

    def are_outliers(self, intervals: ScoreIntervals) -> np.ndarray:
        thresholds, is_outside = self.thresholds, intervals.high[0] == -NOTHING
        assert thresholds is not None
        if thresholds.ndim:
            return is_outside | (intervals.score < thresholds[:, None]).all(axis=0)
        total = intervals.score[0]
        for score in intervals.score[1:]:
            total = units.log_add(total, score, NEAREST)
        return is_outside | (total < thresholds)

    def best_classes(self, rows: np.ndarray, log_joint: np.ndarray) -> np.ndarray:
        return units.weighed(log_joint, self.header.label_shifts).argmax(axis=1)

    def are_certified(self, rows: np.ndarray, log_joint: np.ndarray) -> np.ndarray:
        return self.certified(self.header.columns.as_encoded(rows))

    def compared_scores(self, rows: np.ndarray, log_joint: np.ndarray) -> np.ndarray:
        scores, threshold = super().compared_scores(rows, log_joint), self.outlier_threshold
        if threshold is None:
            return scores
        # The flag is decided in whole numbers, and is always raised off the grid.
        below = np.minimum(scores, np.nextafter(threshold, -np.inf))
        return np.where(
            self.outlier(self.header.columns.as_encoded(rows)), below, np.maximum(scores, threshold)
        )

    def _last_layer(self, rows: np.ndarray) -> np.ndarray:
        scores = self.intervals(rows).score.T
        return np.where(scores == NOTHING, np.nan, scores)

    def _log_joint(self, rows: np.ndarray) -> np.ndarray:
        return units.in_nats(self.intervals(rows).score.T)

    def _check_consistency(self) -> None:
        classes = len(self.classes)
        owners = np.unique(self.components.owners).tolist()
        if len(np.unique(self.classes)) != classes or owners != list(range(classes)):
            raise RefusalError("An integer network needs distinct classes, each with a component.")
        if not isinstance(self.certificate, IntervalCertificate):
            raise RefusalError("An integer network needs a certificate of intervals.")

    def _check_parts(self) -> None:
        columns, components, grid = self.header.columns, self.components, self.grid
        counts, own = readout.code_counts(columns), grid.bounds[[*columns.levels]]
        pieces = np.ones(columns.width, int)
        pieces[columns.numeric] = [len(warp.slopes) for warp in columns.warps] or 1
        keeps_codes = not (grid.origins[own].any() or grid.bases[own].any() or (grid.scales[own] != 1).any())
        if (
            self.whiteners.offsets.shape != (len(components.peaks), len(columns.numeric))
            or components.costs.shape[1] != counts.sum() + len(counts)
            or not (np.array_equal(np.diff(grid.bounds), pieces) and keeps_codes)
            or not (columns.warps or not (grid.log_slopes.any() or grid.bases.any()))
        ):
            raise RefusalError("An integer network's parts do not fit its columns.")
        limits.check_limit(int(counts.max(initial=0)), EDGE - 1, "levels in a column of an integer network")
        gentlest = np.maximum.reduceat(np.abs(grid.log_slopes.astype(float)), grid.bounds[:-1])
        span = np.abs(components.peaks.astype(float)).max() + gentlest.sum()
        if span + len(counts) * int(components.costs.max(initial=0)) > LARGEST_SCORE:
            raise RefusalError("This model's scores span more than an integer network can hold. Use float32.")
