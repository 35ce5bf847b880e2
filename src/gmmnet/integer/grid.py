"""From an encoded row to int16: the only step that touches a float."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns
from gmmnet.integer.units import freeze
from gmmnet.network import readout

EDGE = 32767  # a cell past the end of its grid stops here
INVALID = -32768  # a number that is not finite, or a false code
LOWEST_CELL = float(np.finfo(np.float32).min)
LONGEST_STRIDE = 65536.0  # from any point of a grid, this is past its edge


@dataclass(frozen=True, eq=False)
class InputGrid:
    """A cell x becomes base + round((x − origin) · scale), kept within its piece's own stretch of the grid.

    Each column has one piece, or one for each piece of its warp. A code's has a scale of 1.
    """

    bounds: np.ndarray  # (columns + 1,) column i has the pieces bounds[i]:bounds[i + 1]
    starts: np.ndarray  # (pieces,) the least cell on each
    origins: np.ndarray
    scales: np.ndarray
    bases: np.ndarray
    firsts: np.ndarray  # the least point of the grid on each, so that a point tells its piece
    log_slopes: np.ndarray  # as a score: the piece's slope over its warp's steepest

    def __post_init__(self) -> None:
        pieces = np.size(self.starts)
        freeze(self, "bounds", (np.size(self.bounds),), np.uint16)
        for name in ("starts", "origins", "scales"):
            freeze(self, name, (pieces,), np.float32)
        for name in ("bases", "firsts"):
            freeze(self, name, (pieces,), np.int16)
        freeze(self, "log_slopes", (pieces,), np.int32)
        is_cut = (
            self.bounds[0] == 0 and self.bounds[-1] == pieces and (self.bounds[1:] > self.bounds[:-1]).all()
        )
        if not (is_cut and (self.scales > 0).all() and all(map(self._is_in_order, self.columns))):
            raise RefusalError("An integer network's grid needs pieces that rise, for every column.")

    @property
    def columns(self) -> list[slice]:
        """Each one's pieces."""
        return [slice(*ends) for ends in pairwise(self.bounds.tolist())]

    def points(self, columns: Columns, rows: np.ndarray) -> np.ndarray:
        """(rows, columns) in int64. A row that cannot be scored is INVALID throughout."""
        with np.errstate(over="ignore"):
            cells = np.asarray(rows, np.float32)
            # Rounding can turn a false code into a true one, and a finite number into infinity.
            is_valid = (readout.are_scorable(columns, rows) & np.isfinite(cells).all(axis=1))[:, None]
            cells = np.where(is_valid, cells, 0)
            pieces = self._pieces(self.starts, cells)
            strides = ((cells - self.origins[pieces]) * self.scales[pieces]).astype(np.float64)
        strides = np.trunc(strides + np.copysign(0.5, strides)).clip(-LONGEST_STRIDE, LONGEST_STRIDE)
        lasts = np.append(self.firsts[1:].astype(np.int64) - 1, EDGE)
        lasts[self.bounds[1:] - 1] = EDGE
        points = (self.bases[pieces] + strides.astype(np.int64)).clip(self.firsts[pieces], lasts[pieces])
        return np.where(is_valid, points, INVALID)

    def cells(self, points: np.ndarray) -> np.ndarray:
        """(rows, columns): cells that lie near these points, which need not be whole."""
        pieces = self._pieces(self.firsts, points)
        return self.origins[pieces] + (points - self.bases[pieces]) / self.scales[pieces]

    def log_jacobian(self, points: np.ndarray) -> np.ndarray:
        """(rows,) as a score."""
        return self.log_slopes[self._pieces(self.firsts, points)].sum(axis=1, dtype=np.int64)

    def _pieces(self, lowest: np.ndarray, values: np.ndarray) -> np.ndarray:
        pieces = np.tile(self.bounds[:-1].astype(np.intp), (len(values), 1))
        for index, own in enumerate(self.columns):
            if own.stop > own.start + 1:
                pieces[:, index] += np.searchsorted(lowest[own][1:], values[:, index], side="right")
        return pieces

    def _is_in_order(self, own: slice) -> bool:
        starts, firsts = self.starts[own], self.firsts[own]
        return bool(
            (starts[0], firsts[0]) == (LOWEST_CELL, -EDGE)
            and (firsts[1:] > firsts[:-1]).all()
            and (starts[1:] >= starts[:-1]).all()
        )
