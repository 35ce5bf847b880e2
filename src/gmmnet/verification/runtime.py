"""A file that has been loaded in its runtime, whichever that is."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gmmnet.errors import RefusalError
from gmmnet.exporters.description import Description
from gmmnet.rows import as_rows

Outputs = dict[str, np.ndarray]  # under the names that an ONNX file gives them
Rows = np.ndarray | Iterable[np.ndarray]  # a table, or an iterator over its batches

_BATCH_VALUES = 2**22
_PRODUCTS_A_VALUE = 16  # a product inside a matrix costs about this much less than a value through memory


class MissingRuntimeError(RefusalError):
    """The file may be right, but this machine has nothing that can run it."""


@dataclass(frozen=True)
class Runtime:
    name: str  # with its version
    description: Description
    run: Callable[[np.ndarray], Outputs]  # takes C-ordered rows in the file's precision
    batch_values: int = _BATCH_VALUES  # how many of the network's values one call may make

    def affordable_rows(self, values: float) -> int:
        """How many rows the network can score for about the cost of making `values` values."""
        cost = self.description.values_per_row + self.description.products_per_row / _PRODUCTS_A_VALUE
        return int(values / cost)

    def received(self, rows: np.ndarray) -> np.ndarray:
        """The rows as the file gets them. A certificate covers these, not the digits that were lost."""
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(rows, self.description.dtype)

    def batches(self, rows: Rows) -> Iterator[np.ndarray]:
        """The rows as received, few enough at a time to keep memory bounded."""
        description = self.description
        step = max(1, min(self.batch_values // description.values_per_row, _BATCH_VALUES // self._row_size))
        for part in rows if isinstance(rows, Iterator) else [rows]:
            table = as_rows(part, description.inputs, description.columns)
            for start in range(0, len(table), step):
                yield self.received(table[start : start + step])

    @property
    def _row_size(self) -> int:
        return self.description.inputs + 8 * len(self.description.classes)


@contextmanager
def unreadable_as(kind: str, path: Path) -> Iterator[None]:
    """Runtimes raise many unrelated types, and all of them here mean that the file is at fault."""
    try:
        yield
    except MissingRuntimeError:
        raise
    except Exception as error:
        reason = "it has no gmmnet description" if isinstance(error, KeyError) else str(error).strip()[:300]
        raise RefusalError(
            f"{path} cannot be run as {kind} written by gmmnet: {reason.rstrip('.')}. Export it again."
        ) from error
