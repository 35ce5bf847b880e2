"""Passes with Dask doing the sums. Only statistics and the bounded sample leave the workers."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any

from gmmnet.base.errors import RefusalError, import_extra
from gmmnet.fitting.table.batches import Batch, Total
from gmmnet.fitting.table.chunks import Chunk
from gmmnet.fitting.table.survey import ClassValues, Survey, SurveyedTable

# Given a function from the table's delayed chunks to one delayed value, computes that value.
Compute = Callable[[Callable[[Sequence[Any]], Any]], Any]

_FAN_IN = 8


def partitioned(compute: Compute, seed: int, class_values: ClassValues | None = None) -> SurveyedTable:
    """A table whose chunks are Dask tasks. It gives the model that the same rows give in memory."""
    lengths = compute(lambda chunks: _delayed([_delayed(len)(chunk) for chunk in chunks]))
    if not lengths:
        raise RefusalError("There is nothing to fit: the table has no rows.")
    first_rows = [0, *accumulate(lengths[:-1])]
    survey = _delayed(partial(Survey.of, seed=seed))
    whole = compute(lambda chunks: _sum_in_order(list(map(survey, chunks, first_rows))))
    return whole.table(partial(Partitions, compute), seed, class_values)


@dataclass(frozen=True, eq=False)
class Partitions:
    """The source that sums each chunk on the worker that holds it."""

    compute: Compute
    class_of_label: Mapping[Any, int]

    def sum(self, measure: Callable[[Batch], Total], threads: int = 1) -> Total:
        # As a task of its own, the model travels once to each worker, not once with each chunk.
        job = _delayed(_Job(measure, self.class_of_label), traverse=False)
        return self.compute(lambda chunks: _sum_in_order([job.run(chunk) for chunk in chunks]))


@dataclass(frozen=True, eq=False)
class _Job:
    measure: Callable[[Batch], Any]
    class_of_label: Mapping[Any, int]

    def run(self, chunk: Chunk) -> Any:
        return _add_up(map(self.measure, chunk.batches(self.class_of_label)))


def _sum_in_order(terms: list[Any]) -> Any:
    """A fixed tree of neighbours, so the rounding does not depend on which worker finishes first."""
    while len(terms) > 1:
        terms = [_delayed(_add_up)(terms[start : start + _FAN_IN]) for start in range(0, len(terms), _FAN_IN)]
    return terms[0]


def _add_up(terms: Iterable[Any]) -> Any:
    """None stands for the sum over no rows."""
    present = (term for term in terms if term is not None)
    return reduce(operator.add, present, next(present, None))


def _delayed(value: Any, **options: Any) -> Any:
    return import_extra("dask", "dask").delayed(value, **options)
