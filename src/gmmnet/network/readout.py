"""What a network does with an encoded row outside its layers, because neither is a continuous function.

It turns away a cell that is no code, and it adds the warps' Jacobian to the log-scores. The layers score
every cell as if it lay on its warp's steepest piece, so that term is never positive.
"""

from dataclasses import dataclass

import numpy as np

from gmmnet.columns import Columns
from gmmnet.columns.blanking import Blanking
from gmmnet.columns.levels import OTHER


@dataclass(frozen=True, eq=False)
class JacobianTable:
    """Every warp's pieces, laid end to end. A cell x lies on the one that has lower ≤ x < upper."""

    columns: np.ndarray  # (pieces,) positions in the encoded row
    lowers: np.ndarray
    uppers: np.ndarray
    logs: np.ndarray  # the log of the slope over the warp's steepest

    @staticmethod
    def of(columns: Columns, dtype: np.dtype) -> "JacobianTable":
        """Knots are rounded upwards, so a cell of this type compares with them as with the true ones."""
        largest, parts = float(np.finfo(dtype).max), []
        for index, warp in zip(columns.numeric, columns.warps, strict=True):
            knots = np.concatenate([[-largest], warp.knots[1:-1].clip(-largest, largest), [largest]])
            ends = knots.astype(dtype)
            ends[ends < knots] = np.nextafter(ends[ends < knots], np.inf)
            logs = np.log(warp.slopes)
            parts.append((np.full(len(logs), index), ends[:-1], ends[1:], (logs - logs.max()).astype(dtype)))
        return JacobianTable(*map(np.concatenate, zip(*parts, strict=True)))


def with_blank_codes(columns: Columns, rows: np.ndarray) -> np.ndarray:
    """Encoded rows in which a NaN among the codes has become the blank's code, as the mixture reads it."""
    if not columns.levels:
        return rows
    rows = np.array(rows)
    for index, levels in columns.levels.items():
        rows[np.isnan(rows[:, index]), index] = levels.blank_code
    return rows


def code_counts(columns: Columns) -> np.ndarray:
    return np.array([len(levels.values) for levels in columns.levels.values()], np.int64)


def are_scorable(columns: Columns, rows: np.ndarray, most_blanks: int = 0) -> np.ndarray:
    """(rows,): whether every number is finite but for so many blanks, and every categorical cell a code."""
    codes = rows[:, list(columns.levels)]
    are_codes = (codes >= OTHER) & (codes < code_counts(columns)) & (codes == np.floor(codes))
    return (np.isnan(rows).sum(axis=1) <= most_blanks) & ~np.isinf(rows).any(axis=1) & are_codes.all(axis=1)


def blanking_tables(blanking: Blanking, dtype: np.dtype) -> dict[str, np.ndarray]:
    """The codes and fences as a header holds them."""
    tables, largest = {}, float(np.finfo(dtype).max)
    if blanking.codes:
        least, greatest = blanking.spans.transpose(1, 0, 2)
        ends = np.column_stack([least.min(axis=1), greatest.max(axis=1)])
        tables["missing_columns"] = (least <= greatest).astype(np.uint8).ravel()
        tables["missing_spans"] = ends.clip(-largest, largest).astype(dtype).ravel()
    if blanking.fences:
        tables["fences"] = blanking.limits.T.clip(-largest, largest).astype(dtype).ravel()
    return tables


def log_jacobian(columns: Columns, rows: np.ndarray) -> np.ndarray:
    """(rows,) in float64: the log of the warps' Jacobian over its largest value."""
    total = np.zeros(len(rows))
    for index, warp in zip(columns.numeric, columns.warps, strict=False):
        logs = np.log(warp.slopes)
        pieces = np.searchsorted(warp.knots[1:-1], rows[:, index], side="right")
        total += np.where(np.isnan(rows[:, index]), 0, (logs - logs.max())[pieces])
    return total
