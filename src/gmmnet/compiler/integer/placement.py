"""Lays each number's int16 grid over the mixture, and bounds how far a cell can land from its true place."""

from dataclasses import dataclass

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns, Warp
from gmmnet.compiler.arithmetic import FLOAT32
from gmmnet.compiler.ramps import UNWARPED
from gmmnet.integer.grid import EDGE, LONGEST_STRIDE, LOWEST_CELL, InputGrid
from gmmnet.integer.units import PER_NAT, narrowest
from gmmnet.mixture import Mixture
from gmmnet.network import readout

GRID_KEY = "grid"  # in the metadata of a mixture that was snapped to one

_REACH = 8  # deviations on either side of every mean
_KNOT_ROOM = 0.05  # of the span, past the outermost knots
_EXTREME = 2.0**100  # within this of 1, nothing that matters overflows or underflows float32


@dataclass(frozen=True, eq=False)
class Placement:
    """A warped number z belongs at (z − centre) · gain on its grid. Both are (n,)."""

    centres: np.ndarray
    gains: np.ndarray

    @staticmethod
    def of(mixture: Mixture) -> "Placement":
        if kept := Placement._kept_by(mixture):
            return kept
        components = mixture.components
        spreads = _REACH * np.sqrt(components.family.diagonals(components.covariances))
        lows, highs = (components.means - spreads).min(axis=0), (components.means + spreads).max(axis=0)
        for place, warp in enumerate(mixture.header.columns.warps):
            inner, room = warp.heights[1:-1], _KNOT_ROOM * (highs[place] - lows[place])
            lows[place] = (inner - room).min(initial=lows[place])
            highs[place] = (inner + room).max(initial=highs[place])
        return Placement((lows + highs) / 2, 2 * EDGE / (highs - lows))

    @staticmethod
    def _kept_by(mixture: Mixture) -> "Placement | None":
        """Any grid is sound, so all that matters is that it holds the means."""
        try:
            centres, gains = np.array(mixture.metadata[GRID_KEY], np.float64).reshape(
                2, mixture.means.shape[1]
            )
        except (KeyError, TypeError, ValueError):
            return None
        holds = (gains > 0).all() and (np.abs((mixture.means - centres) * gains) < EDGE).all()
        return Placement(centres, gains) if holds else None

    def grid(self, columns: Columns) -> tuple[InputGrid, np.ndarray]:
        """The grid, and (n,) the most by which a float64 cell that is inside it can miss its place."""
        warps = columns.warps or (UNWARPED,) * len(columns.numeric)
        parts, errors = [_CODE] * columns.width, []
        for index, warp, centre, gain in zip(columns.numeric, warps, self.centres, self.gains, strict=True):
            parts[index], error = _pieces(warp, centre, gain)
            origins, scales = parts[index][1:3]
            if not ((np.abs(origins) < _EXTREME) & (scales < _EXTREME) & (scales > 1 / _EXTREME)).all():
                raise RefusalError(
                    f"Column {columns.name(index)!r} is in units too extreme for an integer network, which "
                    "takes its rows as float32. Rescale the column, or use dtype float64."
                )
            errors.append(error)
        starts, origins, scales, bases, firsts, log_slopes = np.hstack(parts)
        grid = InputGrid(
            bounds=narrowest(np.cumsum([0, *(part.shape[1] for part in parts)]), np.uint16),
            starts=starts.astype(np.float32),
            origins=origins.astype(np.float32),
            scales=scales.astype(np.float32),
            bases=narrowest(bases, np.int16),
            firsts=narrowest(firsts, np.int16),
            log_slopes=narrowest(log_slopes, np.int32),
        )
        return grid, np.array(errors)


_CODE = np.array([[LOWEST_CELL, 0, 1, 0, -EDGE, 0]]).T


def _pieces(warp: Warp, centre: float, gain: float) -> tuple[np.ndarray, float]:
    """(6, pieces) in the order of `InputGrid`'s fields, and the error."""
    table = readout.JacobianTable.of(Columns(1, warps=(warp,)), FLOAT32.dtype)
    places, scales = (warp.heights - centre) * gain, warp.slopes * gain
    # Every piece gets a point of its own, however gentle it is.
    turns = np.arange(len(scales) - 1)
    inner = np.maximum.accumulate(np.ceil(places[1:-1]) - turns) + turns
    bases = np.append(inner[:1], inner) if len(inner) else np.zeros(1)

    def cells_at(points: np.ndarray) -> np.ndarray:
        return warp.knots[:-1] + (points - places[:-1]) / scales

    origins = cells_at(bases).astype(np.float32).astype(np.float64)
    ends = cells_at(np.append(-EDGE, places[1:-1])), cells_at(np.append(places[1:-1], EDGE))
    rounding = max(0.5, np.maximum(inner - places[1:-1], places[1:-1] - inner + 1).max(initial=0))
    misplaced = (scales * np.abs(origins - cells_at(bases))).max()
    cast = FLOAT32.error(1) * (scales * np.abs(ends)).max()
    arithmetic = FLOAT32.error(4) * LONGEST_STRIDE  # three roundings, and one for underflow and for float64
    log_slopes = np.rint(PER_NAT * np.log(warp.slopes / warp.slopes.max()))
    fields = [table.lowers, origins, scales, bases, np.append(-EDGE, inner), log_slopes]
    return np.array(fields, np.float64), rounding + misplaced + cast + arithmetic
