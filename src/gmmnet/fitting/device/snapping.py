"""Eight bits hold a whitener only roughly, so the user gets the mixture that they hold exactly."""

from typing import Any

import numpy as np

from gmmnet.compiler.integer.build import snapped
from gmmnet.fitting.problem import Problem
from gmmnet.fitting.sources.data import UNLABELLED
from gmmnet.mixture import Mixture


def in_eight_bits(problem: Problem, mixture: Mixture) -> tuple[Mixture, dict[str, Any]]:
    """The snapped mixture, and its error on the labelled rows of the sample beside that of the original."""
    batch, own = problem.batch, snapped(mixture.with_whole_matrices(), np.dtype(np.int8))
    labelled = batch.classes != UNLABELLED
    rows = np.asarray(problem.scaling.encoded(batch.rows[labelled]))

    def error(model: Mixture) -> float:
        scores = problem.engine.scorer(model.components, model.header.columns).log_joint(
            rows, problem.engine.n_jobs
        )
        return float(
            np.average(scores.argmax(axis=1) != batch.classes[labelled], weights=batch.weights[labelled])
        )

    return own, {"error_before": error(mixture), "error": error(own)}
