"""Points out numbers that are probably no measurements: IDs, clocks, and codes for a missing value."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from gmmnet.fitting.prepare.identifiers import ID_NAME, counts_rows
from gmmnet.tables.names import listing

_FEWEST_ORDERED_ROWS = 20
_MANY_VALUES = 10
_CLOCK_NAME = re.compile(r"(date)?time|date|clock", re.IGNORECASE)
_NINES = [sign * (10.0**digits - 1) for digits in range(2, 10) for sign in (1, -1)]
_CODES = [*_NINES, -1, -9, -99.9, -99.99, -999.9, -999.99, -999.25, -9999.9, 999.9, 9999.9]
_CODES += [-32768, 32767, 65535]  # the ends of 16 bits

_notify = logging.getLogger("gmmnet").info


def point_out_ids(names: Sequence[str], rows: np.ndarray) -> None:
    """Those that the fit will not leave out by itself. `rows` are the table's first."""
    steps = np.diff(rows, axis=0) if len(rows) >= _FEWEST_ORDERED_ROWS else np.zeros((1, len(names)))
    is_ordered = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)) & ((steps != 0).mean(axis=0) > 0.5)
    if others := [
        name
        for at, name in enumerate(names)
        if (is_ordered[at] or ID_NAME.search(name) or _CLOCK_NAME.fullmatch(name))
        and not counts_rows(rows[:, at], name)
    ]:
        _notify(
            "By their names or their order, these inputs may be IDs or clocks: %s. If so, pass --ignore.",
            listing(others),
        )


class MissingCodes:
    """Finds a code such as -999 that stands far from the rest of its column. Add batches, then `announce`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._columns: dict[float, dict[str, None]] = {}  # that hold each code
        self._cleared: set[tuple[float, int]] = set()  # an ordinary value of that column

    def add(self, rows: np.ndarray) -> None:
        for ends in (np.fmin.reduce(rows, axis=0), np.fmax.reduce(rows, axis=0)):
            for at in np.flatnonzero(np.isin(ends, np.array(_CODES, rows.dtype))).tolist():
                code, cells = float(str(ends[at])), rows[:, at]
                if (code, at) in self._cleared or self._names[at] in self._columns.get(code, ()):
                    continue
                if _stands_apart(code, np.unique(cells[(cells != ends[at]) & ~np.isnan(cells)])):
                    self._columns.setdefault(code, {})[self._names[at]] = None
                elif len(rows) > 1000:
                    self._cleared.add((code, at))

    def announce(self) -> None:
        for code, columns in self._columns.items():
            _notify(
                "%s stands apart from the other values of %s. If it means missing, pass --missing %s.",
                *(f"{code:.10g}", listing([*columns], 6), f"{code:.10g}"),
            )


def _stands_apart(code: float, others: np.ndarray) -> bool:
    """`others` are sorted and distinct. Among many amounts, the only negative one stands apart too."""
    if len(others) < 2:
        return False
    gap = max(others[0] - code, code - others[-1])
    return bool(gap > others[-1] - others[0] or (code < 0 <= others[0] and len(others) > _MANY_VALUES))
