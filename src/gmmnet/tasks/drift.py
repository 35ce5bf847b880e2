"""Drift for a caller's table, for the command's, and as a notice while a table is scored."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.deciding.drifting import Drift, DriftCounter
from gmmnet.header import Header
from gmmnet.models import as_model

_ROWS_IN_FULL = 50_000  # after which a notice looks at ever fewer, so that it does not slow a long table
_MOST_NAMED = 3


def drift(model: Any, X: Any) -> Drift:
    """Compare X with the model's training table, column by column.

    The result's `drifted` lists the columns whose change is both real and large, worst first. Printing it
    says what changed in each.
    """
    from gmmnet.tasks.workflows import labelled_batches

    value = as_model(model)
    return compare(value.header, (rows for rows, _ in labelled_batches(value, X, None)), "X")


def compare(header: Header, batches: Iterable[np.ndarray], table_name: str) -> Drift:
    """From batches of encoded rows."""
    counter = DriftCounter(header)
    for rows in batches:
        counter.add(rows)
    if not (result := counter.result()).rows:
        raise RefusalError(f"There is nothing to compare: {table_name} has no rows.")
    return result


class DriftNotice:
    """Give it every batch of encoded rows, and then call `announce`."""

    def __init__(self, header: Header) -> None:
        self._counter = DriftCounter(header)
        self._seen, self._random = 0, np.random.default_rng(0)

    def add(self, rows: np.ndarray) -> None:
        self._seen += len(rows)
        if self._seen <= _ROWS_IN_FULL or not len(rows):
            self._counter.add(rows)
        else:
            count = 1 + len(rows) * _ROWS_IN_FULL // self._seen
            self._counter.add(rows[self._random.choice(len(rows), count, replace=False)], len(rows) / count)

    def announce(self) -> None:
        notify, changes = logging.getLogger("gmmnet").info, self._counter.result().changes
        for change in changes[:_MOST_NAMED]:
            notify("Column %r has drifted: %s", change.name, change.sentence)
        if more := len(changes[_MOST_NAMED:]):
            notify("So %s %d more. gmmnet drift lists them.", "has" if more == 1 else "have", more)
