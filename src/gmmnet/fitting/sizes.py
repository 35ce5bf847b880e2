"""What a model costs, measured on its real network so that no formula has to keep step with the exporters.

No other fit needs the compiler, so it is imported only to measure.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.fitting.assemble import assemble
from gmmnet.fitting.likelihood.starts import initial_statistics
from gmmnet.fitting.likelihood.statistics import Prior
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.table.batches import UNLABELLED
from gmmnet.fitting.values import Candidate, Refined
from gmmnet.mixture import Mixture

_LEAST_STEP = 1.25  # a rung that is nearer than this to the most that fits is not worth its time


def size_of(mixture: Mixture, dtype: str) -> int:
    """The bytes that its header states, or those that `compare` does if they are more."""
    from gmmnet.compiler.driver import exact_network
    from gmmnet.exporters.c.header import constant_bytes

    network = exact_network(mixture, dtype)
    return max(constant_bytes(network), network.parameters * network.dtype.itemsize)


def code_size_of(mixture: Mixture, dtype: str) -> int | None:
    """What its header says to allow besides."""
    from gmmnet.compiler.driver import exact_network
    from gmmnet.exporters.c.code_size import code_bytes

    return code_bytes(exact_network(mixture, dtype))


def sized(candidate: Candidate, counts: np.ndarray) -> Candidate:
    """With these counts, and the size of a model that is only started. A finished one's can differ."""
    data, size = candidate.data, math.inf
    rank = min(candidate.rank or 0, len(data.scaling.modelled))
    prior = Prior(float(data.batch.weights.mean()), 0.1, slack=data.slack(), rank=rank)
    mixture = assemble(data, Refined(initial_statistics(data, data.batch, counts, rank=rank).maximise(prior)))
    if data.settings.contamination is not None:
        mixture = mixture.replace(outlier_threshold=1e30, class_thresholds=np.full(len(counts), 1e30))
    with suppress(RefusalError):
        size = size_of(mixture, data.settings.device_dtype)
    return replace(candidate, counts=counts, ladder=[counts], likely_bytes=size)


def affordable_rungs(candidate: Candidate, most_bytes: float) -> Iterator[Candidate]:
    """Those of its ladder that are likely to fit, ending on as many components as will."""
    below = None
    for counts in candidate.ladder:
        if (rung := sized(candidate, counts)).likely_bytes > most_bytes:
            break
        if below:
            yield below
        below = rung
    if not below:
        return

    def cut_to(total: int) -> Candidate:
        return sized(candidate, fewer(candidate.data, counts, total))

    fewest = below.ladder[0].sum()
    totals = range(fewest + 1, counts.sum())
    fitting = bisect_right(totals, most_bytes, key=lambda total: cut_to(total).likely_bytes)
    if not fitting or totals[fitting - 1] >= _LEAST_STEP * fewest:
        yield below
    if fitting:
        yield cut_to(totals[fitting - 1])


def fewer(data: Prepared, counts: np.ndarray, total: int) -> np.ndarray:
    """Cut to `total`, from the classes that have the most components and, of those, the fewest rows."""
    counts, rows = counts.copy(), data.class_rows
    for _ in range(counts.sum() - total):
        counts[np.lexsort((rows, -counts))[0]] -= 1
    return counts


def in_eight_bits(data: Prepared, mixture: Mixture) -> tuple[Mixture, dict[str, float] | None]:
    """The snapped mixture and, for a classifier, its error on the sample beside that of the original."""
    from gmmnet.compiler.integer.build import snapped

    batch, own = data.batch, snapped(mixture.with_whole_matrices(), np.dtype(np.int8))
    if mixture.header.kind != "classifier":
        return own, None
    labelled = batch.classes != UNLABELLED
    rows = np.asarray(data.scaling.encoded(batch.rows[labelled]))

    def error(model: Mixture) -> float:
        scores = data.engine.scorer(model.components, model.header.columns).log_joint(
            rows, data.engine.n_jobs
        )
        return float(
            np.average(scores.argmax(axis=1) != batch.classes[labelled], weights=batch.weights[labelled])
        )

    return own, {"error_before": error(mixture), "error": error(own)}
