"""Holds a file's outputs on one batch to its own certificate, given the true log-scores."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from gmmnet.base import logspace
from gmmnet.exporters.description import Description
from gmmnet.exporters.runtime import Outputs
from gmmnet.network import readout
from gmmnet.network.certificate import Certificate
from gmmnet.verification.verdict import Tally

Faults = dict[str, np.ndarray]  # a sentence, and (rows,) whether it is true of each row

_DECISION_ROUNDINGS = 64  # how far a file's own softmax and thresholds may stray from ours, in roundings


@dataclass(frozen=True)
class Judgement:
    tally: Tally
    strain: np.ndarray  # (rows,) the share of its allowance that each row's worst class score uses


def judge_class_scores(
    description: Description, rows: np.ndarray, outputs: Outputs, truth: np.ndarray, bound: float
) -> Judgement:
    """Definition 1 with `bound` for delta. `truth` is ignored where a row is not finite, or has no code."""
    certificate = description.certificate
    assert isinstance(certificate, Certificate)
    blanking = description.header.blanking
    is_wild, rows = blanking.wild_cells(rows).any(axis=1), blanking.without_wild(rows)
    finite = readout.are_scorable(description.layout, rows, description.blanks)
    logs = _log_joint(description, rows, outputs, finite)
    slack = (_DECISION_ROUNDINGS + logs.shape[1]) * float(np.finfo(description.dtype).eps)
    above = (truth >= certificate.log_threshold) & finite[:, None]
    with np.errstate(all="ignore"):
        deviations = np.expm1(logs - np.where(above, truth, certificate.log_threshold))
        errors = np.where(above, np.abs(deviations), 0).max(axis=1)
        excesses = np.where(above, 0, deviations).max(axis=1)
        shifts = description.header.label_shifts
        proved, doubtful = _row_test(logs, shifts, certificate, np.dtype(description.dtype))
        certified = outputs.get("certified", proved)
        ranks, costed = description.header.weighed(logs), truth + shifts
        agreeing = np.take_along_axis(costed, ranks.argmax(axis=1)[:, None], 1)[:, 0] == costed.max(axis=1)
        faults = {
            "A class score is NaN": np.isnan(logs).any(axis=1),
            "A class score is off by more than the bound": errors > bound,
            "A class score that should be below the threshold is above it": excesses > bound,
            "A certified label is wrong": certified & ~agreeing & finite,
            "A row that is not finite has a score": ~finite & (logs != -np.inf).any(axis=1),
            "certified does not follow from the scores": (certified != proved) & ~doubtful,
            **label_faults(description, outputs, ranks, finite, _shift_rounding(shifts, description.dtype)),
            **_probability_faults(outputs, logs, slack),
        }
        # The flag of a row with blanks takes an allowance that the file does not state.
        is_marginal = finite & np.isnan(rows).any(axis=1)
        flags = outlier_faults(description, outputs, logs, slack, slack)
        faults |= {fault: wrong & ~is_marginal for fault, wrong in flags.items()}
        if "outlier" in outputs and description.header.can_flag:
            faults["A row with a wild cell is not an outlier"] = is_wild & ~outputs["outlier"]
    counted = count(finite, above.any(axis=1), errors, agreeing, faults, int(certified.sum()))
    return Judgement(counted, np.nan_to_num(np.maximum(errors, excesses) / bound, nan=np.inf))


def count(
    finite: np.ndarray,
    covered: np.ndarray,
    errors: np.ndarray,
    agreeing: np.ndarray,
    faults: Faults,
    certified: int | None = None,
) -> Tally:
    return Tally(
        rows=len(finite),
        skipped=int((~finite).sum()),
        covered=int(covered.sum()),
        worst_error=float(np.nan_to_num(errors[covered], nan=np.inf, posinf=np.inf).max(initial=0)),
        agreeing=int((agreeing & finite).sum()),
        certified=certified,
        faults=Counter({fault: int(rows.sum()) for fault, rows in faults.items() if rows.any()}),
    )


def label_faults(
    description: Description, outputs: Outputs, scores: np.ndarray, finite: np.ndarray, slack: float = 0
) -> Faults:
    """`scores` have any costs in them, and adding those may have cost the file so much `slack`."""
    faults = {}
    if "label" in outputs:
        wrong = outputs["label"] != description.classes[scores.argmax(axis=1)]
        if slack:
            is_near = scores >= scores.max(axis=1, keepdims=True) - slack
            wrong &= ~(is_near & (outputs["label"][:, None] == description.classes)).any(axis=1)
        faults["The label is not that of the best score"] = wrong & finite & ~np.isnan(scores).any(axis=1)
    if "refused" in outputs:
        faults["The index -1 does not mark the rows that are not finite"] = outputs["refused"] == finite
    return faults


def _log_joint(
    description: Description, rows: np.ndarray, outputs: Outputs, finite: np.ndarray
) -> np.ndarray:
    if "log_joint" in outputs:
        return outputs["log_joint"].astype(np.float64)
    # A plain chain leaves it to its caller to take the logarithm, add the Jacobian and turn rows away.
    scores = outputs["scores"].astype(np.float64)
    with np.errstate(divide="ignore"):
        logs = np.log(np.maximum(scores, 0)) if description.output == "density" else scores
    usable = finite & (logs < np.inf).all(axis=1)
    log_factors = description.log_scale + readout.log_jacobian(description.layout, rows)
    return np.where(usable[:, None], logs + log_factors[:, None], -np.inf)


def _shift_rounding(shifts: np.ndarray, dtype: DTypeLike) -> float:
    return 16 * float(np.finfo(dtype).eps) * (1 + float(np.abs(shifts).max())) if shifts.any() else 0


def _row_test(
    logs: np.ndarray, shifts: np.ndarray, certificate: Certificate, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows the certificate proves, and which are so near its limits that rounding may decide."""
    ranked = np.sort(np.column_stack([np.full(len(logs), -np.inf), logs + shifts]), axis=1)
    best, second = ranked[:, -1], ranked[:, -2]
    least = np.maximum(certificate.log_threshold, second - math.log1p(-certificate.delta))
    room = best - math.log1p(certificate.delta) - least
    return room > 0, np.abs(room) < 4 * np.finfo(dtype).eps * (1 + np.abs(best)) + _shift_rounding(
        shifts, dtype
    )


def _probability_faults(outputs: Outputs, logs: np.ndarray, slack: float) -> Faults:
    if "probabilities" not in outputs:
        return {}
    close = np.abs(outputs["probabilities"] - logspace.softmax(logs)) <= slack
    return {"The probabilities do not follow from the scores": ~close.all(axis=1)}


def outlier_faults(
    description: Description, outputs: Outputs, logs: np.ndarray, relative: float, absolute: float
) -> Faults:
    """The flag may go either way within these distances of the threshold."""
    threshold = description.outlier_threshold
    if "outlier" not in outputs or threshold is None:
        return {}
    by_class = description.header.class_thresholds
    room = description.header.compared_scores(logs) - threshold
    size = abs(threshold) if by_class is None else np.abs(by_class).max()
    is_clear = np.abs(room) > absolute + relative * size
    return {"outlier does not follow from the scores": (outputs["outlier"] != (room < 0)) & is_clear}
