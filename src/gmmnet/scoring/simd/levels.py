"""The inner loops for categorical columns: adding their log-probabilities, and counting their levels."""

from typing import Any

import numpy as np

from gmmnet.components import Components
from gmmnet.scoring.simd.compiling import subroutine
from gmmnet.scoring.simd.vectors import REGISTER_BYTES, fill_register, lane_of, load_register, pointer

_LANES = REGISTER_BYTES // 8
_NONE = np.empty((0, 0), np.int64)


def padded_logs(components: Components) -> np.ndarray:
    """(L + 1, k and a register of zeros), so that one load serves several components; or else empty."""
    if components.tables is None:
        return np.empty((0, 0))
    return np.ascontiguousarray(np.pad(components.tables.padded.T, ((0, 0), (0, _LANES))))


def split_rows(components: Components, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of model rows, and (r, m) their places in `padded_logs`."""
    if components.tables is None:
        return rows, _NONE
    return rows[:, : components.means.shape[1]], np.ascontiguousarray(components.tables.positions(rows))


@subroutine
def add_levels(
    logs: Any, positions: Any, first: int, last: int, start: int, count: int, scores: Any, step: int
) -> None:
    """To the scores of components `first:last`, which lie `step` apart, on `count` rows from `start`."""
    columns, places = positions.shape[1], pointer(positions) + start * positions.shape[1]
    for lowest in range(first, last if columns else first, _LANES):
        table, own = pointer(logs) + lowest, scores + (lowest - first) * step
        for row in range(count):
            totals = fill_register(table, 0.0)
            for column in range(columns):
                totals += load_register(table + places[row * columns + column] * logs.shape[1])
            for lane in range(_LANES):
                if lowest + lane < last:
                    own[lane * step + row] += lane_of(totals, lane)


@subroutine
def count_levels(positions: Any, start: int, count: int, shares: Any, sums: Any, component: int) -> None:
    """Adds one component's shares of `count` rows from `start` to its sum for each of their levels."""
    columns, places = positions.shape[1], pointer(positions) + start * positions.shape[1]
    counts = pointer(sums.levels) + (component - sums.lowest) * sums.levels.shape[1]
    for row in range(count if columns else 0):
        for column in range(columns):
            counts[places[row * columns + column]] += shares[row]
