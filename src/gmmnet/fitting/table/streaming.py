"""Passes in one process. An array in memory and a file too large for memory take the same route."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Any

from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import is_tensor
from gmmnet.base.threads import in_order
from gmmnet.fitting.table.batches import Batch, Total
from gmmnet.fitting.table.chunks import Chunk
from gmmnet.fitting.table.spill import Read, Spill
from gmmnet.fitting.table.survey import ClassValues, Survey, SurveyedTable


@dataclass(frozen=True, eq=False)
class Stream:
    """The source that sums over one chunk after another."""

    read: Read
    class_of_label: Mapping[Any, int]

    def sum(self, measure: Callable[[Batch], Total], threads: int = 1) -> Total:
        batches = (batch for chunk in self.read() for batch in chunk.batches(self.class_of_label))
        first = next(batches)
        if is_tensor(first.rows):  # PyTorch's stream and modes belong to the caller's thread
            threads = 1
        return reduce(operator.add, in_order(measure, chain([first], batches), threads))


def in_memory(table: Chunk, seed: int) -> SurveyedTable:
    """An array or a tensor, where it lies."""
    return Survey.of(table, 0, seed).table(partial(Stream, lambda: [table]), seed)


@contextmanager
def streamed(read: Read, seed: int, class_values: ClassValues | None = None) -> Iterator[SurveyedTable]:
    """A table of any length, until the block ends. It is read once, if the disk has room for a copy."""
    with closing(Spill(read)) as spill:
        yield _survey_and_record(read(), spill, seed).table(partial(Stream, spill.replay), seed, class_values)


def _survey_and_record(chunks: Iterable[Chunk], spill: Spill, seed: int) -> Survey:
    survey, first_row = None, 0
    for chunk in chunks:
        survey = (Survey.of if survey is None else survey.extended)(chunk, first_row, seed)
        first_row += len(chunk)
        spill.record(chunk)
    if survey is None:
        raise RefusalError("There is nothing to fit: the table has no rows.")
    return survey
