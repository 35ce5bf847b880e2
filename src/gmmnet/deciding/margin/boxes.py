"""Boxes of so many tolerances around rows, in the user's units and as warped offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmnet.columns.warp import Warp

_ROUNDING = 1e-14  # of the size of a warped value


@dataclass(frozen=True, eq=False)
class Surroundings:
    """For r rows and n moving columns. The methods take T tasks, and `rows` says whose each one is."""

    cells: np.ndarray  # (n, r) in the user's units; anywhere inside the fences where blank
    tolerances: np.ndarray  # (n, r); 0 where blank
    warps: Sequence[Warp]  # none, or one for each moving column
    fences: np.ndarray  # (2, n) past which a cell is read as blank, so that no box goes there

    def box(self, rows: np.ndarray, multiples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, T) least and (n, T) greatest offsets, widened for rounding. Warps increase, so it is a box."""
        cells, reaches = self.cells[:, rows], self.tolerances[:, rows] * multiples
        ends = self._fenced(np.hstack([cells - reaches, cells + reaches]))
        low, high = np.split(_through(self.warps, ends), 2, axis=1)
        room = _ROUNDING * (np.abs(low) + np.abs(high) + self._tallest) * (reaches > 0)
        return low - self._warped[:, rows] - room, high - self._warped[:, rows] + room

    def moved(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(n, T) cells in the user's units, from (n, T) warped offsets."""
        cells = _through([warp.inverse for warp in self.warps], self._warped[:, rows] + offsets)
        return np.where(offsets == 0, self.cells[:, rows], self._fenced(cells))

    def multiples(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(T,): of the least box that holds each offset."""
        tolerances = self.tolerances[:, rows]
        moves = np.abs(self.moved(rows, offsets) - self.cells[:, rows])
        return (moves / np.where(tolerances > 0, tolerances, np.inf)).max(axis=0)

    def _fenced(self, cells: np.ndarray) -> np.ndarray:
        return np.clip(cells, self.fences[0, :, None], self.fences[1, :, None])

    @cached_property
    def _warped(self) -> np.ndarray:
        return _through(self.warps, self.cells)

    @cached_property
    def _tallest(self) -> np.ndarray:
        return np.array([np.abs(warp.heights).max() for warp in self.warps] or [0.0])[:, None]


def _through(warps: Sequence[Warp], values: np.ndarray) -> np.ndarray:
    return (
        np.stack([warp.apply(own)[0] for warp, own in zip(warps, values, strict=True)]) if warps else values
    )
