"""Fitting in one process. An array in memory and a file too large for memory take the same route."""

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
from gmmnet.fitting.recipe import Fit
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.sources.chunks import Chunk
from gmmnet.fitting.sources.data import Batch, Total
from gmmnet.fitting.sources.spill import Read, Spill
from gmmnet.fitting.survey import ClassValues, MakeSource, Survey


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


def fit_array(table: Chunk, settings: Settings, metadata: Mapping[str, Any] | None = None) -> Fit:
    """Fit an array or a tensor where it lies."""
    return Survey.of(table, 0, settings.seed()).fit(partial(Stream, lambda: [table]), settings, metadata)


def fit_stream(
    read: Read,
    settings: Settings,
    metadata: Mapping[str, Any] | None = None,
    class_values: ClassValues | None = None,
) -> Fit:
    """Fit a table of any length. `read` is called once, unless the disk has no room for a copy."""
    with surveyed(read, settings.seed()) as (survey, make_source):
        return survey.fit(make_source, settings, metadata, class_values)


@contextmanager
def surveyed(read: Read, seed: int) -> Iterator[tuple[Survey, MakeSource]]:
    """The first pass over a table, and the means to make more until the block ends."""
    with closing(Spill(read)) as spill:
        yield _survey_and_record(read(), spill, seed), partial(Stream, spill.replay)


def _survey_and_record(chunks: Iterable[Chunk], spill: Spill, seed: int) -> Survey:
    survey, first_row = None, 0
    for chunk in chunks:
        survey = (Survey.of if survey is None else survey.extended)(chunk, first_row, seed)
        first_row += len(chunk)
        spill.record(chunk)
    if survey is None:
        raise RefusalError("There is nothing to fit: the table has no rows.")
    return survey
