"""Training rows as fitting sees them, whether they come from an array, a file or a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Batch:
    rows: np.ndarray  # (r, n) floats in the user's units; NaN is a missing cell, and none is infinite
    classes: np.ndarray  # (r,) index into the sorted classes, or UNLABELLED; all 0 for a density
    weights: np.ndarray  # (r,) float64, positive: a weight of 3 stands for three copies of the row
    groups: np.ndarray | None = None  # (r,) integers; rows of one group stay in one fold

    def take(self, chosen: np.ndarray) -> "Batch":
        groups = None if self.groups is None else self.groups[chosen]
        return Batch(self.rows[chosen], self.classes[chosen], self.weights[chosen], groups)


@dataclass(frozen=True)
class Census:
    rows: int
    unlabelled_rows: int
    missing_cells: int

    @staticmethod
    def of(batch: Batch) -> "Census":
        missing = batch.rows != batch.rows  # unlike np.isnan, this also works on a tensor
        return Census(len(batch.rows), int((batch.classes == UNLABELLED).sum()), int(missing.sum()))

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.rows + other.rows,
            self.unlabelled_rows + other.unlabelled_rows,
            self.missing_cells + other.missing_cells,
        )

    @property
    def is_complete(self) -> bool:
        return not (self.unlabelled_rows or self.missing_cells)


class Summable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Total = TypeVar("Total", bound=Summable)


class Source(Protocol):
    """A table that can be passed over again and again. Sources differ only in who does the sum."""

    def sum(self, measure: Callable[[Batch], Total], threads: int = 1) -> Total:
        """Add up `measure` over every batch. It must pickle, since a worker may be the one to run it.

        A source with no workers may give a batch to each of its `threads`. The sum does not depend on that.
        """
        ...


@dataclass(frozen=True, eq=False)
class InMemory:
    """The source that is one batch."""

    batch: Batch

    def sum(self, measure: Callable[[Batch], Total], threads: int = 1) -> Total:
        return measure(self.batch)
