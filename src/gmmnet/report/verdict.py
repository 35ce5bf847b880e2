"""Whether a model's probabilities can be taken at face value, in a word."""

from typing import Literal

import numpy as np

from gmmnet.report.evaluation import Evaluation
from gmmnet.report.score_figures import calibration_bands, wilson_interval

_FEWEST_ROWS = 100  # to vouch for a model; fewer may still convict one
_MATTERS = 0.02  # a gap between the stated and the true share of right answers
_MATTERS_AMONG_FEW = 0.25  # or, where mistakes are rare, this much of the stated share of them


def calibration_verdict(
    evaluation: Evaluation,
) -> Literal["confident", "cautious", "uneven", "unsure", "good"]:
    """A gap counts if it is large enough to matter, and lies outside the 95% interval."""
    rows, confidence, right = evaluation.calibration.sum(axis=0)
    overall = float(_excess(np.array(rows), np.array(confidence / rows), np.array(right / rows)))
    matters = min(_MATTERS * rows, _MATTERS_AMONG_FEW * (rows - confidence))
    if abs(overall) * rows > 1 and abs(confidence - right) > matters:
        return "confident" if overall > 0 else "cautious"
    bands = calibration_bands(evaluation)
    if bands[:, 0] @ np.abs(_excess(*bands.T)) > _MATTERS * rows:
        return "uneven"
    _, radius = wilson_interval(right / rows, rows)
    is_open = min(radius, abs(confidence - right) / rows) > _MATTERS
    return "unsure" if is_open or rows < _FEWEST_ROWS else "good"


def _excess(rows: np.ndarray, confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How far the confidence lies above the interval of the share that is right, or below if negative."""
    centres, radii = wilson_interval(right, rows)
    return confidence - np.clip(confidence, centres - radii, centres + radii)
