"""Which backend does a fit's arithmetic, and on how many threads."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gmmnet.base.threads import Result, fed_thread_count, in_order
from gmmnet.columns import Columns
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK, Family
from gmmnet.fitting.table.batches import Batch, Census
from gmmnet.scoring import choice, plain_descent, plain_trees
from gmmnet.scoring.backend import Moments
from gmmnet.scoring.e_step import expectation
from gmmnet.scoring.scorer import Scorer

_SCORINGS = 1500  # a whole search costs about as much as scoring each row under this many components
_MIXED_FACTOR = 3  # with levels or warps
_SMALL_MODEL_VALUES = 2**14
_WIDE = 128  # columns, from which BLAS gains from threads


@dataclass(frozen=True)
class Engine:
    compiled: bool
    n_jobs: int | None

    @staticmethod
    def for_table(census: Census, family: Family, width: int, is_plain: bool, n_jobs: int | None) -> "Engine":
        """The size alone decides, so that the same table always gives the same model."""
        if family is LOW_RANK:  # its work is in large products, which BLAS does as well as a kernel
            return Engine(False, n_jobs)
        time = choice.plain_time(
            family,
            (_SCORINGS * (1 if is_plain else _MIXED_FACTOR), width),
            census.rows,
            min(census.missing_cells, census.rows),
        )
        return Engine(choice.is_large(time), n_jobs)

    @property
    def descent(self) -> Any:
        """The module that has the arithmetic of tuning."""
        return (self.compiled and choice.simd("descent")) or plain_descent

    @property
    def trees(self) -> Any:
        """The module that grows trees. NumPy is so slow at it that even a small table repays the kernels."""
        return (choice.asked_for() is not False and choice.simd("trees")) or plain_trees

    def map(self, work: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
        """On threads, unless the table is small: NumPy's short steps would only fight for the GIL."""
        pieces = list(zip(*arguments, strict=True))
        return list(in_order(lambda piece: work(*piece), pieces, self.n_jobs if self.compiled else 1))

    def batches_at_once(self, model: Components) -> int:
        """Under a small model a batch is too little work to share, so each thread takes one of its own."""
        is_small = self.compiled and model.whiteners.size <= _SMALL_MODEL_VALUES
        return fed_thread_count(self.n_jobs) if is_small else 1

    def scorer(self, model: Components, columns: Columns | None = None) -> Scorer:
        return Scorer(model, np.float64, columns, compiled=self.compiled)

    def rough_scorer(self, model: Components) -> Scorer:
        """For comparing models on standard rows. In low rank that is most of a fit, and float32 will do."""
        return Scorer(model, np.float32 if model.family is LOW_RANK else np.float64, compiled=self.compiled)

    def moments(self, model: Components, batch: Batch) -> Moments:
        if model.row_width == 0:  # every column is constant, so each class has one component
            mass = [float(batch.weights[batch.classes == index].sum()) for index in range(len(model.means))]
            return Moments(np.array(mass), model.means, model.whiteners, 0.0)
        return expectation(model, batch.rows, batch.classes, batch.weights, self.n_jobs, self.compiled)


def blas_threads(width: int) -> AbstractContextManager[Any]:
    """On small matrices BLAS's threads only wait, and take the cores from the kernels' own."""
    return nullcontext() if width >= _WIDE else _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)
