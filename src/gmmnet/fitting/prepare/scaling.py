"""Standard units: fitting works on centred, scaled columns, so that no choice depends on the user's units."""

from dataclasses import dataclass, replace

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import HOST, precision_of, space_of
from gmmnet.columns import Columns, Warp
from gmmnet.covariance import Family
from gmmnet.fitting.prepare.encoder import Encoder
from gmmnet.fitting.prepare.faint import faint_columns
from gmmnet.fitting.prepare.order import canonical_order
from gmmnet.fitting.table.batches import Batch

# A constant column has no spread to measure, so its deviation is stated. It is narrow, to flag a row that
# differs there, yet far wider than the rounding of its value to float32.
_CONSTANT_SHARE = 0.01
_CONSTANT_RESOLUTION = 1e-6
_SCALE_RANGE = (1e-140, 1e140)  # outside it, a variance leaves the range of float64


@dataclass(frozen=True, eq=False)
class Scaling:
    """For the n numeric columns of model rows. A standard row has the v varying ones, and then the codes."""

    centres: np.ndarray  # (n,) each column's median
    scales: np.ndarray  # (n,) a varying column's unit, or a constant one's stated deviation
    varying: np.ndarray  # (n,) whether the column is modelled; standard units leave the others out
    order: np.ndarray  # (v + m,) where each cell of a standard row is in a model row
    encoder: Encoder
    faint: tuple[int, ...] = ()  # the columns that count as constant because they are all but zero

    @property
    def modelled(self) -> np.ndarray:
        """(v,)."""
        return self.order[: self.varying.sum()]

    @property
    def level_order(self) -> list[np.ndarray]:
        """For each code of a standard row, where its levels are among the model's."""
        bounds, width = self.encoder.columns.level_bounds, len(self.varying)
        return [np.arange(*bounds[index - width :][:2]) for index in self.order[len(self.modelled) :]]

    @property
    def level_bounds(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.level_order)])

    @property
    def warps(self) -> tuple[Warp, ...]:
        """For each modelled column, all that takes its cells from the user's units to standard ones."""
        own, warps = self.encoder.columns.warps, []
        for index in self.modelled:
            centre, scale = self.centres[index], self.scales[index]
            ends = np.array([0, scale + abs(centre)])
            warp = own[index] if own else Warp(ends, ends)
            warps.append(Warp(warp.knots, (warp.heights - centre) / scale))
        return tuple(warps)

    def standardise(self, batch: Batch) -> Batch:
        """From the table's own cells, in an array or a tensor."""
        space, modelled = space_of(batch.rows), self.modelled
        rows = self.encoder.model_rows(batch.rows)
        rows = rows.take(self.order, axis=1) if space is HOST else rows[:, self.order]
        numbers = rows[:, : len(modelled)]
        numbers -= space.cast(self.centres[modelled], precision_of(rows))
        numbers /= space.cast(self.scales[modelled], precision_of(rows))
        return replace(batch, rows=rows)

    def encoded(self, rows: np.ndarray) -> np.ndarray:
        """From standard rows back to encoded ones. Constant columns have their value."""
        model, width = np.zeros((len(rows), len(self.varying) + len(self.level_order))), len(self.varying)
        model[:, self.order] = rows
        model[:, :width] = model[:, :width] * self.scales + self.centres
        return self.encoder.columns.encoded_rows(model)


def measure_scaling(
    sample: Batch, encoder: Encoder, family: Family, constant: np.ndarray, drops_faint: bool
) -> Scaling:
    """`constant` marks the columns that are constant in the whole table, of which `sample` may be a part."""
    columns, rows = encoder.columns, encoder.model_rows(sample.rows)
    width = len(columns.numeric)
    measured = [_centre_and_scale(column, sample.weights) for column in rows.T]
    all_centres, all_scales = np.array(measured).T
    centres, scales = all_centres[:width], all_scales[:width]
    blank, spread = np.isnan(centres), scales != 0
    centres[blank] = 0
    faint = faint_columns(replace(sample, rows=rows[:, :width]), centres, scales) & drops_faint
    spread &= ~faint
    _refuse_extreme_scales(np.where(faint, 0, scales), columns)
    varying = ~constant[encoder.kept][columns.numeric] & ~faint
    typical = np.median(scales[spread]) if spread.any() else 1.0
    sizes = np.where(faint, 0, np.abs(centres))
    narrow = _CONSTANT_SHARE * np.where(sizes > 0, np.minimum(sizes, typical), typical)
    stated = np.clip(np.maximum(narrow, _CONSTANT_RESOLUTION * sizes), *_SCALE_RANGE)
    scales = np.where(spread, scales, np.where(blank | varying, typical, stated))

    spread_rows = (rows - all_centres) / np.where(all_scales > 0, all_scales, 1)
    names = [str(columns.name(index)) for index in (*columns.numeric, *columns.levels, *columns.marked)]
    order = canonical_order(replace(sample, rows=spread_rows), names)
    order = np.append(order[np.isin(order, np.flatnonzero(varying))], order[order >= width])
    if varying.any():
        scales[order[: varying.sum()]] = family.units(scales[order[: varying.sum()]])
    return Scaling(
        np.where(faint, 0, centres), scales, varying, order, encoder, tuple(np.flatnonzero(faint).tolist())
    )


def _centre_and_scale(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The scale is the deviation or, if larger, the mean distance of the values that are off the median.

    A column that is nearly always one value has a tiny deviation, which would blow its rare values up.
    """
    order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
    if len(order) == 0:
        return np.nan, 0.0
    values, weights = column[order], weights[order]
    cumulative = weights.cumsum()
    # The nudge keeps rounding in the weights from choosing between two middle values.
    median = values[np.searchsorted(cumulative, cumulative[-1] * (0.5 - 1e-12))]
    with np.errstate(over="ignore"):
        reach = values[-1] - values[0]
    if reach == 0 or np.isinf(reach):
        return median, reach
    offsets = (values - median) / reach
    variance = weights @ (offsets - weights @ offsets / cumulative[-1]) ** 2 / cumulative[-1]
    return median, reach * max(np.sqrt(variance), weights @ np.abs(offsets) / (weights @ (offsets != 0)))


def _refuse_extreme_scales(scales: np.ndarray, columns: Columns) -> None:
    extreme = (scales != 0) & ((scales < _SCALE_RANGE[0]) | (scales > _SCALE_RANGE[1]))
    if extreme.any():
        index = int(extreme.argmax())
        raise RefusalError(
            f"Column {columns.name(columns.numeric[index])!r} has a spread of {scales[index]:.3g}, "
            "whose square is out of floating-point range. Rescale it."
        )
