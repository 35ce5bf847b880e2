"""A file that has been loaded in its runtime, whichever that is."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gmmnet import storage
from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath, as_path
from gmmnet.base.targets import target_of
from gmmnet.columns.blanking import Blanking
from gmmnet.exporters.description import Description
from gmmnet.integer.network import IntegerNetwork
from gmmnet.integer.units import in_nats
from gmmnet.network import Network, readout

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
        """The rows as the file gets them."""
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(rows, self.description.row_dtype)

    def batches(self, rows: Rows) -> Iterator[np.ndarray]:
        """The rows as given, encoded, and few enough at a time to keep memory bounded."""
        description = self.description
        step = max(1, min(self.batch_values // description.values_per_row, _BATCH_VALUES // self._row_size))
        with_codes = replace(description.layout, blanking=Blanking())  # which the file must read for itself
        for part in rows if isinstance(rows, Iterator) else [rows]:
            table = with_codes.rows(part)
            for start in range(0, len(table), step):
                yield readout.with_blank_codes(description.layout, table[start : start + step])

    @property
    def _row_size(self) -> int:
        return self.description.inputs + 8 * len(self.description.classes)


def open_file(path: StrPath) -> AbstractContextManager[Runtime]:
    file = as_path(path)
    target = target_of(file, f"Cannot verify {file}: its name must end in")
    try:
        file.open("rb").close()
    except OSError as error:
        raise RefusalError(f"Cannot read {file}: {error.strerror}.") from error
    return target.function("runner")(file)


@contextmanager
def open_network(path: Path) -> Iterator[Runtime]:
    """It gives only scores: a network's other answers follow from them by our own code, not by the file's."""
    network = storage.load(path)
    if not isinstance(network, Network):
        raise RefusalError(f"{path} holds a mixture. Give the network that was compiled from it.")
    name = "scores" if network.output == "raw" else "log_joint"

    def run(rows: np.ndarray) -> Outputs:
        if isinstance(network, IntegerNetwork):
            return integer_outputs(network, rows)
        return {name: getattr(network, name)(network.header.columns.as_encoded(rows))}

    yield Runtime(f"NumPy {np.__version__}", Description.of(network), run)


def integer_outputs(network: IntegerNetwork, rows: np.ndarray) -> Outputs:
    """What its header must give too."""
    intervals = network.intervals(rows)
    scores = {"log_joint": intervals.score, "low": intervals.low, "high": intervals.high}
    outputs = {name: in_nats(each.T) for name, each in scores.items()} | {"certified": intervals.certified}
    return (
        outputs
        if network.outlier_threshold is None
        else outputs | {"outlier": network.are_outliers(intervals)}
    )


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
