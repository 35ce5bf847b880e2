"""What a model costs, measured on its real network so that no formula has to keep step with the exporters."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.compiler.driver import exact_network
from gmmnet.exporters.c.header import constant_bytes
from gmmnet.fitting.assemble import to_mixture
from gmmnet.fitting.problem import Problem
from gmmnet.fitting.selection.priors import grid_for
from gmmnet.fitting.selection.search import count_ladder
from gmmnet.fitting.start import initial_statistics
from gmmnet.fitting.statistics import Prior
from gmmnet.mixture import Mixture

_LEAST_STEP = 1.25  # a rung that is nearer than this to the most that fits is not worth its time


def size_of(mixture: Mixture, dtype: str) -> int:
    """The bytes that its header states, or those that `compare` does if they are more."""
    network = exact_network(mixture, dtype)
    return max(constant_bytes(network), network.parameters * network.dtype.itemsize)


def likely_size(problem: Problem, counts: np.ndarray) -> float:
    """Of a model that is only started. The values can move a finished one's by a few bytes."""
    prior = Prior(
        float(problem.batch.weights.mean()), 0.1, slack=problem.slack, rank=grid_for(problem).most_rank
    )
    start = initial_statistics(problem, problem.batch, counts, rank=prior.rank)
    mixture = to_mixture(problem, start.maximise(prior), ())
    if problem.settings.contamination is not None:
        mixture = mixture.replace(outlier_threshold=1e30, class_thresholds=np.full(len(counts), 1e30))
    with suppress(RefusalError):
        return size_of(mixture, problem.settings.device_dtype)
    return math.inf


def affordable_counts(problem: Problem, most_bytes: float) -> Iterator[tuple[np.ndarray, float]]:
    """The usual ladder with each rung's likely size. It ends on as many components as will fit."""
    below = None
    for counts in count_ladder(problem):
        if (size := likely_size(problem, counts)) > most_bytes:
            break
        if below:
            yield below
        below = counts, size
    else:
        counts = below[0] if below else counts
    if not below:
        return
    totals = range(below[0].sum() + 1, counts.sum())
    fitting = bisect_right(
        totals, most_bytes, key=lambda total: likely_size(problem, fewer(problem, counts, total))
    )
    if not fitting or totals[fitting - 1] >= _LEAST_STEP * below[0].sum():
        yield below
    if fitting:
        counts = fewer(problem, counts, totals[fitting - 1])
        yield counts, likely_size(problem, counts)


def fewer(problem: Problem, counts: np.ndarray, total: int) -> np.ndarray:
    """Cut to `total`, from the classes that have the most components and, of those, the fewest rows."""
    counts, rows = counts.copy(), problem.class_rows
    for _ in range(counts.sum() - total):
        counts[np.lexsort((rows, -counts))[0]] -= 1
    return counts
