"""Encoded rows that try every level and missing code, both sides of every knot and fence, and far tails."""

import numpy as np

from gmmnet.columns import Columns, Warp
from gmmnet.columns.blanking import Blanking
from gmmnet.columns.levels import OTHER
from gmmnet.network import Network

_TAILS = np.array([1e-3, 0.1, 1, 10, 1e3, 1e9])  # how far past the end, in the warp's own span
_STEPS = 10.0 ** np.arange(-30, 31)
_NOTICEABLE = 2.0  # a fall in the log-score


def varied(columns: Columns, starts: np.ndarray, dtype: str, most: int) -> np.ndarray:
    """Rows of `starts` with one cell changed: each telling value in each row, or as many as `most` allows."""
    values = {index: np.arange(OTHER, len(levels.values)) for index, levels in columns.levels.items()}
    values |= {
        index: _telling(warp, dtype) for index, warp in zip(columns.numeric, columns.warps, strict=False)
    }
    for index, own in _blanking_values(columns.blanking, dtype).items():
        values[index] = np.append(values.get(index, []), own)
    if not values:
        return np.empty((0, columns.width))
    places = np.repeat(list(values), [len(each) for each in values.values()])
    random, total = np.random.default_rng(0), len(places)
    turns = np.arange(min(most, total * len(starts)))
    picks = random.permutation(total)[turns % total]
    rows = np.array(starts)[(random.integers(len(starts), size=total)[picks] + turns // total) % len(starts)]
    rows[turns, places[picks]] = np.concatenate(list(values.values()))[picks]
    return columns.as_encoded(rows)


def blanked(columns: Columns, rows: np.ndarray, most: int) -> np.ndarray:
    """The rows with from one blank number up to one more than the `most` that a file takes."""
    random, numeric = np.random.default_rng(0), columns.numeric
    rows, counts = np.array(rows), random.integers(1, most + 2, (len(rows), 1))
    is_blank = random.random((len(rows), len(numeric))).argsort(axis=1) < counts
    rows[:, numeric] = np.where(is_blank, np.nan, rows[:, numeric])
    return columns.as_encoded(rows)


def around(network: Network, dtype: str, count: int) -> np.ndarray:
    """Where there is no mixture to draw from: rows at all distances from the centre, with any codes."""
    columns, random = network.header.columns, np.random.default_rng(0)
    noise = random.standard_normal((count // 2, columns.width)) * 10 ** random.uniform(-2, 1, (count // 2, 1))
    rows = network.centre + noise * [_scale(network, index) for index in range(columns.width)]
    for index, levels in columns.levels.items():
        rows[:, index] = random.integers(OTHER, len(levels.values), len(rows))
    return np.concatenate([rows, varied(columns, rows, dtype, len(rows))])


def _scale(network: Network, index: int) -> float:
    """About the least step in a numeric column that lowers the centre's best score much."""
    if index in network.header.columns.levels:
        return 0.0
    rows = network.centre + np.outer(np.append(0, _STEPS), np.arange(len(network.centre)) == index)
    best = network.log_joint(network.header.columns.as_encoded(rows)).max(axis=1)
    return float(_STEPS[np.argmax(best[1:] < best[0] - _NOTICEABLE)])


def _blanking_values(blanking: Blanking, dtype: str) -> dict[int, np.ndarray]:
    """Each column's fences and missing codes, and the file's numbers on either side of them."""
    ends = np.concatenate([blanking.limits, *blanking.spans])
    with np.errstate(over="ignore"):
        ends = ends.astype(dtype)
    values = np.concatenate([ends, np.nextafter(ends, -np.inf), np.nextafter(ends, np.inf)])
    # A runtime may flush the numbers beside zero.
    are_telling = np.tile(np.isfinite(ends), (3, 1)) & (
        (values == 0) | (np.abs(values) >= np.finfo(dtype).tiny)
    )
    return {index: np.unique(values[are_telling[:, index], index]) for index in sorted(blanking.positions)}


def _telling(warp: Warp, dtype: str) -> np.ndarray:
    """Each knot and the file's numbers on either side of it, the middle of each piece, and the tails."""
    with np.errstate(over="ignore"):
        knots, tails = warp.knots.astype(dtype), np.ptp(warp.knots) * _TAILS
    beside = np.nextafter(knots, -np.inf), np.nextafter(knots, np.inf)
    middles = warp.knots[:-1] + np.diff(warp.knots) / 2
    values = np.concatenate([knots, *beside, middles, warp.knots[0] - tails, warp.knots[-1] + tails])
    return np.where(np.abs(values) < np.finfo(dtype).tiny, 0, values)  # a runtime may flush these
