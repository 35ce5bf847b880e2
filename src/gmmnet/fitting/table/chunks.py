"""Rows as they arrive, before anyone knows which classes the whole table holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmmnet.base.spaces import is_tensor, on_host
from gmmnet.columns import Columns
from gmmnet.columns.cells import Coded
from gmmnet.columns.words import Words
from gmmnet.fitting.table.batches import UNLABELLED, Batch

# A piece is small enough that a temporary copy of it costs little, and large enough to outweigh the
# statistics that it is reduced to.
_PIECE_CELLS = 2**21
_LEAST_PIECE_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a table."""

    rows: Any  # (r, n) real numbers, as an array or a tensor; NaN is a missing cell
    labels: Coded | None = None  # None for a density
    weights: np.ndarray | None = None  # (r,) finite and not negative
    groups: Coded | None = None
    described: Columns | None = None  # by default the columns have no names
    words: Words = field(default_factory=dict)  # `rows` holds these columns as float64 fingerprints

    @property
    def columns(self) -> Columns:
        return self.described or Columns.checked(self.rows.shape[1], None)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: slice | np.ndarray) -> "Chunk":
        return Chunk(
            self.rows[chosen],
            self.labels and self.labels.take(chosen),
            None if self.weights is None else self.weights[chosen],
            self.groups and self.groups.take(chosen),
            self.described,
            self.words,
        )

    def pieces(self) -> Iterator[tuple[int, "Chunk"]]:
        """Views of bounded size, each with the position of its first row."""
        step = max(_PIECE_CELLS // self.rows.shape[1], _LEAST_PIECE_ROWS)
        for start in range(0, len(self), step):
            yield start, self.take(slice(start, start + step))

    def filled_labels(self) -> Coded:
        """A density is a classifier with one class."""
        return self.labels or Coded([0], np.zeros(len(self), np.int8))

    def filled_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def float_rows(self) -> Any:
        """The rows as float64, since sums in float32 would depend on where the table was cut.

        A float32 tensor stays as it is, because accelerators are many times slower in float64.
        """
        if not is_tensor(self.rows):
            return on_host(self.rows)
        return self.rows if self.rows.is_floating_point() and self.rows.itemsize == 4 else self.rows.double()

    def batches(self, class_of_label: Mapping[Any, int]) -> Iterator[Batch]:
        """The rows that have any weight, as EM takes them."""
        lookup = class_lookup(self.filled_labels().distinct, class_of_label)
        for _, piece in self.pieces():
            if piece.weights is not None and not piece.weights.all():
                piece = piece.take(np.flatnonzero(piece.weights))
            if len(piece):
                yield Batch(piece.float_rows(), lookup[piece.filled_labels().codes], piece.filled_weights())


def class_lookup(labels: Sequence[Any], class_of_label: Mapping[Any, int]) -> np.ndarray:
    """Takes a label's code to its class. The last entry is the one that a blank's -1 finds."""
    return np.array([*(class_of_label.get(label, UNLABELLED) for label in labels), UNLABELLED])
