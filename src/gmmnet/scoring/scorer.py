"""Scores any number of rows under one mixture, in bounded memory, by the same rules on every backend."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from gmmnet.base import logspace
from gmmnet.base.spaces import HOST, ArraySpace, precision_of
from gmmnet.base.threads import check_jobs, in_order
from gmmnet.columns import Columns
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK
from gmmnet.scoring import choice
from gmmnet.scoring.backend import BEST_CLASS, LOG_DENSITY, LOG_JOINT, PROBABILITIES
from gmmnet.scoring.low_rank import LowRankBackend
from gmmnet.scoring.plain import PlainBackend
from gmmnet.scoring.screen import Screen
from gmmnet.scoring.squares import Squares

_BATCH_CELLS = 2**21  # of input and output together; no copy is larger than a batch
_CACHED_CELLS, _LEAST_BATCH_ROWS = 2**17, 1024  # for rows that pass through several steps
# Inside these bounds, products of two deviations and their sums are far from the ends of float32's range.
_FLOAT32_SCALE, _FLOAT32_MEAN = 1e12, 1e30

_REDUCTIONS: dict[int, Callable[[Any, Any], Any]] = {
    LOG_JOINT: lambda joint, _xp: joint,
    PROBABILITIES: logspace.softmax,
    LOG_DENSITY: lambda joint, xp: logspace.log_sum_exp(joint, xp)[:, None],
    BEST_CLASS: lambda joint, _xp: joint.argmax(axis=1)[:, None],
}


def working_precision(components: Components, dtype: Any) -> np.dtype:
    """Float32 for float32 rows, unless the model's own numbers are out of its range."""
    if dtype == np.float32 and components.family.suits_float32(components.whiteners):
        scales = components.family.diagonals(components.whiteners)
        in_range = (scales < _FLOAT32_SCALE) & (scales > 1 / _FLOAT32_SCALE)
        if in_range.all() and (np.abs(components.means) < _FLOAT32_MEAN).all():
            return np.dtype(np.float32)
    return np.dtype(np.float64)


class Scorer:
    """A mixture prepared for one dtype of results, in one space. Threads may share it.

    Rows are (rows, n) encoded, in any real type and layout. Results do not depend on `n_jobs`. `compiled`
    fixes whether arrays run on the kernels; by default `choice` decides call by call.
    """

    def __init__(
        self,
        components: Components,
        dtype: Any,
        columns: Columns | None = None,
        space: ArraySpace = HOST,
        compiled: bool | None = None,
    ) -> None:
        self._components, self._dtype, self._space = components, np.dtype(dtype), space
        self._columns = columns or Columns(components.row_width)
        self._compiled = space is HOST and (choice.asked_for() if compiled is None else compiled)
        self._precision, self._classes = working_precision(components, dtype), components.class_count
        self._batch_rows = _BATCH_CELLS // (self._columns.width + self._classes)
        self._simd: Any = None  # the compiled backend, once it has been looked at
        self._is_built = False  # whether its kernel for complete rows is known to be
        self._front: Any = None  # the compiled pass to model rows, once it has been looked at
        self._screen = Screen(partial(Squares.for_labels, components))

    def log_joint(self, rows: Any, n_jobs: int | None = None) -> Any:
        return self._run(rows, LOG_JOINT, self._classes, n_jobs)

    def relative_log_joint(self, rows: Any, n_jobs: int | None = None) -> Any:
        """`log_joint` less a term that all classes share, so that their gaps are those of `probabilities`."""
        return self._run(rows, LOG_JOINT, self._classes, n_jobs, is_relative=True)

    def probabilities(self, rows: Any, n_jobs: int | None = None) -> Any:
        return self._run(rows, PROBABILITIES, self._classes, n_jobs, is_relative=True)

    def log_density(self, rows: Any, n_jobs: int | None = None) -> Any:
        return self._run(rows, LOG_DENSITY, 1, n_jobs, keeps_wild=True).ravel()

    def best_class(self, rows: Any, labels: np.ndarray, n_jobs: int | None = None) -> Any:
        """(rows,): the label of the largest class score, and the first of equals."""
        if len(rows) <= self._batch_rows:
            return self._space.labels(labels, self._best_indices(rows, 0, len(rows), n_jobs))
        space = HOST if labels.dtype.kind == "U" else self._space
        results = space.empty((len(rows),), labels.dtype)
        for start in range(0, len(rows), self._batch_rows):
            batch = slice(start, start + self._batch_rows)
            results[batch] = self._space.labels(
                labels, self._best_indices(rows[batch], start, len(rows), n_jobs)
            )
        return results

    @choice.falls_back
    def _best_indices(self, rows: Any, first: int, job: int, n_jobs: int | None) -> Any:
        """Float32 settles the rows that it can. The others run on the backend that the whole job would."""
        model, is_plain = self._components, self._columns.is_plain
        precision = np.dtype(precision_of(rows) if is_plain else np.float64)
        if self._compiled is False or not self._screen.applies(len(rows), precision, model, job):
            return self._run(rows, BEST_CLASS, 1, n_jobs, True, first, job).ravel()
        self._check(rows, n_jobs)
        cells, _ = self._model_rows(rows, False, first, job, n_jobs)
        indices = self._screen.labels(HOST.cast(cells, precision), n_jobs)
        if len(doubtful := np.flatnonzero(indices < 0)):
            others = rows if len(doubtful) == len(rows) else rows[doubtful]
            if np.isinf(others).any():
                self._columns.refuse_infinity(rows, first)
            indices[doubtful] = self._run(others, BEST_CLASS, 1, n_jobs, True, job=job).ravel()
        return indices

    def outlier_scores(self, rows: Any, n_jobs: int | None = None, log_density: Any = None) -> Any:
        """(rows,): the log-density, which may be passed in, made comparable with a complete row's."""
        scores = self.log_density(rows, n_jobs) if log_density is None else log_density + 0
        for start in range(0, len(rows), self._batch_rows):
            batch = slice(start, start + self._batch_rows)
            self._allow_for_blanks(rows[batch], scores[batch][:, None], None, n_jobs)
        return scores

    def class_outlier_scores(self, rows: Any, reduce: Callable[[Any], Any], n_jobs: int | None = None) -> Any:
        """What `reduce` makes of the log-joint, batch by batch, once it is comparable with complete rows'."""
        parts = []
        for start in range(0, len(rows) or 1, self._batch_rows):
            batch = rows[start : start + self._batch_rows]
            log_joint = self._run(batch, LOG_JOINT, self._classes, n_jobs, first=start, keeps_wild=True)
            self._allow_for_blanks(batch, log_joint, log_joint, n_jobs)
            parts.append(reduce(log_joint))
        return self._space.xp.concatenate(parts)

    def _allow_for_blanks(self, rows: Any, scores: Any, log_joint: Any, n_jobs: int | None) -> None:
        """Add to (rows, any) scores what each row's blank cells would typically have contributed.

        A density over fewer columns has other units, so a blank can raise or lower it by any amount. This
        makes the outlier test the same in any units. The amount is read off at a mean, where a cell scores
        1/2 more than on average: the heaviest component's, of the row's best class if `log_joint` is given.
        """
        space, xp, width = self._space, self._space.xp, self._components.means.shape[1]
        rows = self._read(rows, keeps_wild=True)
        blank = xp.isnan(rows[:, self._columns.numeric if self._columns.levels else slice(width)])
        if not len(incomplete := xp.where(blank.any(axis=1))[0]):
            return
        means, blank = space.cast(self._typical_rows, np.float64), blank[incomplete]
        chosen = (
            xp.full_like(incomplete, self._classes) if log_joint is None else log_joint[incomplete].argmax(1)
        )
        probes = xp.concatenate([means, xp.where(blank, np.nan, means[chosen])])
        densities = self._of_numbers.log_density(probes, n_jobs)
        typical = densities[chosen] - densities[len(means) :] - blank.sum(axis=1) / 2
        scores[incomplete] += space.cast(typical, self._dtype)[:, None]

    def _run(
        self,
        rows: Any,
        output: int,
        width: int,
        n_jobs: int | None,
        is_relative: bool = False,
        first: int = 0,
        job: int = 0,
        keeps_wild: bool = False,
    ) -> Any:
        self._check(rows, n_jobs)
        results, job = self._space.empty((len(rows), width), self._dtype), job or len(rows)
        # Model rows are made a few at a time, to stay in the cache, so each thread takes a batch of its own.
        is_staged = self._compiled is not False and not self._columns.is_plain
        size = self._batch_rows
        if is_staged:
            size = min(size, max(_CACHED_CELLS // self._columns.width, _LEAST_BATCH_ROWS))

        def score(start: int) -> None:
            own, place = slice(start, start + size), first + start
            batch, log_jacobian = self._model_rows(rows[own], keeps_wild, place, job, n_jobs)
            if log_jacobian is not None and self._precision == np.float32:
                batch = self._space.xp.clip(
                    batch, -_FLOAT32_MEAN, _FLOAT32_MEAN
                )  # a finite cell must stay so
            batch = self._space.cast(batch, self._precision)
            if is_relative and len(self._common_columns):
                batch = self._without_common_term(batch)
            self._score_batch(batch, place, job, output, results[own], n_jobs)
            if log_jacobian is not None and not is_relative:
                results[own] += self._space.cast(log_jacobian, self._dtype)[:, None]

        starts = range(0, len(rows), size)
        for _ in in_order(score, starts, n_jobs) if is_staged else map(score, starts):
            pass
        return results

    @choice.falls_back
    def _model_rows(
        self, rows: Any, keeps_wild: bool, first: int, job: int, n_jobs: int | None
    ) -> tuple[Any, Any]:
        """As `Columns.model_rows`, once the cells that count as blank are. Plain rows add nothing: None."""
        if self._columns.is_plain:
            return self._read(rows, keeps_wild), None
        front, keeps_wild = self._compiled_front(job), keeps_wild or self._classes == 1
        if front and (found := front.of(HOST.cast(rows, np.float64), keeps_wild, n_jobs)):
            return found
        rows = self._read(rows, keeps_wild)  # the kernel leaves every refusal to this way
        self._columns.refuse_infinity(rows, first)
        return self._columns.model_rows(rows)

    def _compiled_front(self, count: int) -> Any:
        if self._compiled is False or not (module := choice.simd("front")):
            return None
        self._front = self._front or module.ModelRows(self._columns)
        is_due = self._compiled or self._front.is_built()
        time = choice.plain_front_time(count, self._columns.width)
        return self._front if is_due or choice.has_earned("front", time) else None

    def _read(self, rows: Any, keeps_wild: bool = False) -> Any:
        """A wild cell must not decide between classes, but it does make its row unlikely."""
        blanking = self._columns.blanking
        return (
            blanking.without_codes(rows) if keeps_wild or self._classes == 1 else blanking.without_wild(rows)
        )

    def _check(self, rows: Any, n_jobs: int | None) -> None:
        check_jobs(n_jobs)
        if rows.ndim != 2 or rows.shape[1] != self._columns.width:  # the kernels check no index
            raise ValueError(f"Expected rows of {self._columns.width} columns, not shape {rows.shape}.")

    @choice.falls_back
    def _score_batch(
        self, rows: Any, first: int, job: int, output: int, results: Any, n_jobs: int | None
    ) -> None:
        """`first` is where the batch starts among the `job` rows of its call."""
        space = self._space
        scores = results if self._dtype == self._precision else space.empty(results.shape, self._precision)
        # The kernel reduces complete rows while their scores are in the cache, and names the other rows.
        kernel = self._simd if self._is_built else self._compiled_for(job, has_blanks=False)
        left: Any = kernel.fill(scores, rows, output, n_jobs) if kernel else slice(None)
        if not kernel or len(left):
            if space.xp.isinf(others := rows[left]).any():
                self._columns.refuse_infinity(rows, first)
            backend = (kernel and self._compiled_for(len(left), has_blanks=True)) or self._plain
            joint = space.cast(backend.log_joint(others, n_jobs), self._precision)
            scores[left] = _REDUCTIONS[output](joint, space.xp)
        if scores is not results:
            results[...] = space.cast(scores, self._dtype)

    def _compiled_for(self, count: int, has_blanks: bool) -> Any:
        """The compiled backend, if it is the one to score so many rows."""
        if has_blanks and self._components.family is LOW_RANK:
            return None
        if self._compiled is False or not (module := choice.simd("backend")):
            return None
        self._simd = self._simd or module.SimdBackend(self._components, self._precision)
        if self._simd.is_built(has_blanks):
            self._is_built = True
            return self._simd
        kernel, model = "blanks" if has_blanks else self._precision.name, self._components
        time = choice.plain_time(model.family, model.means.shape, count, count * has_blanks)
        return self._simd if self._compiled or choice.has_earned(kernel, time) else None

    @cached_property
    def _plain(self) -> PlainBackend | LowRankBackend:
        if self._components.family is LOW_RANK:
            return LowRankBackend(self._components, self._space, self._precision)
        return PlainBackend(self._components, self._precision, self._space)

    @cached_property
    def _of_numbers(self) -> "Scorer":
        """In float64, for the numeric columns alone."""
        columns = Columns(self._components.means.shape[1], warps=self._columns.warps)
        return Scorer(
            replace(self._components, tables=None), np.float64, columns, self._space, self._compiled
        )

    @cached_property
    def _typical_rows(self) -> np.ndarray:
        """(c + 1, n): the mean of each class's heaviest component, and then of the heaviest of all."""
        logs, bounds = self._components.log_weights, self._components.class_bounds
        heaviest = [first + logs[first:last].argmax() for first, last in (*pairwise(bounds), (0, len(logs)))]
        return self._of_numbers._columns.encoded_rows(self._components.means[heaviest])

    @cached_property
    def _common_columns(self) -> np.ndarray:
        return self._components.common_columns

    def _without_common_term(self, rows: Any) -> Any:
        """A row far off in a common column adds one huge term to all scores, which rounds their gaps away."""
        xp, columns = self._space.xp, self._common_columns
        cells, means = rows[:, columns], self._space.cast(self._components.means[0, columns], self._precision)
        if not ((cells != means) & ~xp.isinf(cells)).any():
            return rows
        rows = xp.asarray(rows, copy=True)
        rows[:, columns] = xp.where(xp.isinf(cells), cells, means)  # a blank too, which would be slow
        return rows
