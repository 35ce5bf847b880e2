"""Points out numbers that are probably no measurements: IDs and clocks."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from gmmnet.fitting.prepare.identifiers import ID_NAME, counts_rows
from gmmnet.tables.names import listing

_FEWEST_ORDERED_ROWS = 20
_CLOCK_NAME = re.compile(r"(date)?time|date|clock", re.IGNORECASE)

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
