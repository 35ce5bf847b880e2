"""Cuts an E-step into pieces for threads, and adds up their sums in a fixed order."""

from collections.abc import Callable

import numpy as np

from gmmnet.base.threads import in_order
from gmmnet.components import Components
from gmmnet.scoring.backend import Moments, WeightedRows
from gmmnet.scoring.simd.levels import split_rows
from gmmnet.scoring.simd.packing import layout_of, plain
from gmmnet.scoring.simd.summing import Sums, to_moments, zero_sums

_PIECE_OPERATIONS = 2**26
_PIECE_CELLS = 2**19  # bounds the copies that are made of a piece
_PIECE_MULTIPLE = 2048  # rows: enough to be worth zeroing and adding a piece's own sums


# Takes rows, their levels' positions, their runs, their float64 weights and the sums to add them to.
# A run is the rows of one class and the components that share them: (first row, end row, first component,
# end component). Returns the log-likelihood and the indices of the rows that it left out.
Adder = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Sums], tuple[float, np.ndarray]]


def sum_in_pieces(
    add: Adder, components: Components, table: WeightedRows, n_jobs: int | None
) -> tuple[Moments, np.ndarray]:
    """The moments, and the rows that `add` left out. The pieces do not depend on `n_jobs`."""
    family, (count, width) = layout_of(components), components.means.shape
    levels = components.tables.logs.shape[1] + 1 if components.tables else 0
    order, size = _class_order(table.classes), _piece_rows(components, table.classes)

    def sum_piece(start: int) -> tuple[Sums, float, np.ndarray]:
        rows, classes, weights = table.take(
            slice(start, start + size) if order is None else order[start : start + size]
        )
        runs = _runs(classes, components.class_bounds)
        lowest = int(runs[0, 2])
        sums = zero_sums(family, width, levels, lowest, int(max(runs[0, 3], runs[-1, 3])) - lowest)
        log_likelihood, left_out = add(*split_rows(components, rows), runs, plain(weights, np.float64), sums)
        return (sums, log_likelihood, start + left_out if order is None else order[start + left_out])

    total, log_likelihood, left_out = zero_sums(family, width, levels, 0, count), 0.0, [np.empty(0, np.intp)]
    for sums, piece_likelihood, rows in in_order(sum_piece, range(0, len(table.rows), size), n_jobs):
        total = sums if len(left_out) == 1 and len(sums.mass) == count else _add_into(total, sums)
        log_likelihood += piece_likelihood
        left_out.append(rows)
    return to_moments(total, family, width, log_likelihood), np.concatenate(left_out)


def _class_order(classes: np.ndarray) -> np.ndarray | None:
    """None for classes that are sorted already."""
    if classes.strides == (0,) or (classes[1:] >= classes[:-1]).all():
        return None
    narrow = np.int16 if classes.max() < 2**15 else np.int64  # NumPy sorts short integers in linear time
    return np.argsort(classes.astype(narrow), kind="stable")


def _piece_rows(components: Components, classes: np.ndarray) -> int:
    count, width = components.means.shape
    has_unlabelled = len(classes) > _PIECE_MULTIPLE and classes[:: len(classes) // 64].min() < 0
    sharing = count if has_unlabelled else count / components.class_count
    operations = sharing * (components.whiteners[0].size + 6 * width + 32)
    rows = min(int(_PIECE_OPERATIONS / operations), _PIECE_CELLS // max(width, 1))
    return max(rows // _PIECE_MULTIPLE, 1) * _PIECE_MULTIPLE


def _runs(classes: np.ndarray, class_bounds: np.ndarray) -> np.ndarray:
    changes = [] if classes[0] == classes[-1] else ((classes[1:] != classes[:-1]).nonzero()[0] + 1).tolist()
    starts, ends, bounds = [0, *changes], [*changes, len(classes)], class_bounds.tolist()
    owners = [
        (0, bounds[-1]) if index < 0 else bounds[index : index + 2] for index in classes[starts].tolist()
    ]
    return np.array(
        [(start, end, *own) for start, end, own in zip(starts, ends, owners, strict=True)], np.int64
    )


def _add_into(total: Sums, piece: Sums) -> Sums:
    for whole, part in zip(total[1:], piece[1:], strict=True):
        lowest = piece.lowest if len(whole) == len(total.mass) else 0  # a tied matrix pools all components
        whole[lowest : lowest + len(part)] += part
    return total
