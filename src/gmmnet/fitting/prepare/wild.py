"""Every rule for wild cells. Fences are (2, columns), and a cell outside them is treated as blank."""

from typing import Literal

import numpy as np

from gmmnet.fitting.prepare.shapes import Shape

# Which to blank: those of heavy tails too, only those past a wide gap, only a few such values, or none.
Blanked = Literal["tails", "slips", "few slips", "none"]

_MOST_LONE_SLIPS = 2  # in a column; a far value that comes more often is a code, which fresh rows have too
_MOST_SLIP_VALUES = 8  # distinct ones; any more that lie so far out may be a cluster


def fences(shapes: dict[int, Shape], width: int, blanked: Blanked) -> np.ndarray | None:
    found = np.repeat([[-np.inf], [np.inf]], width, axis=1)
    rule = {"tails": _tail_fences, "slips": _slip_fences, "few slips": _close_slip_fences}.get(blanked)
    for index, shape in shapes.items():
        if rule and shape.is_wild.any():
            found[:, index] = rule(shape)
    return found if np.isfinite(found).any() else None


def lone_slip_fences(rows: np.ndarray, shapes: dict[int, Shape]) -> np.ndarray | None:
    """A warp that reached out to a mistyped cell would take it for ordinary, and drag every mean that way."""
    if (found := fences(shapes, rows.shape[1], "slips")) is None:
        return None
    is_code = ((rows < found[0]) | (rows > found[1])).sum(axis=0) > _MOST_LONE_SLIPS
    found[:, is_code] = [[-np.inf], [np.inf]]
    return found if np.isfinite(found).any() else None


def _tail_fences(shape: Shape) -> tuple[float, float]:
    return shape.fences


def _slip_fences(shape: Shape) -> tuple[float, float]:
    return shape.slip_fences


def _close_slip_fences(shape: Shape) -> tuple[float, float]:
    """As close in as is safe, since the rows outside the sample may hold milder slips."""
    low, high = shape.slip_fences
    tame = shape.values[(low <= shape.values) & (shape.values <= high)]
    if not 0 < len(shape.values) - len(tame) <= _MOST_SLIP_VALUES:
        return -np.inf, np.inf
    return (
        max(low, min(shape.fences[0], tame[0])) if low > -np.inf else low,
        min(high, max(shape.fences[1], tame[-1])) if high < np.inf else high,
    )
