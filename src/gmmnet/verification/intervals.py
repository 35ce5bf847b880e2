"""Holds an integer network's outputs to their own intervals, and a header to the network's very bits."""

import math

import numpy as np

from gmmnet.exporters.description import Description
from gmmnet.exporters.runtime import Outputs, Runtime, integer_outputs
from gmmnet.integer import units
from gmmnet.integer.grid import EDGE
from gmmnet.integer.network import IntegerNetwork
from gmmnet.integer.units import FRACTION_BITS
from gmmnet.mixture import Mixture
from gmmnet.network import readout
from gmmnet.verification import judge
from gmmnet.verification.verdict import Tally

MEASURE = "share of an interval"
_SUM_ERROR = 2e-3  # of a log-density, for each class that is added to it


def log_threshold(mixture: Mixture) -> float:
    """A level for probes to reach. Below it, every component is well into its tail."""
    width = mixture.header.columns.width
    return float(mixture.components.log_peaks.min()) - width / 2 - 4 * math.sqrt(width) - 10


def judge_intervals(
    description: Description, rows: np.ndarray, outputs: Outputs, truth: np.ndarray
) -> judge.Judgement:
    """As `judge_class_scores`. The error is the share of its room that the best score takes."""
    finite = readout.are_scorable(description.layout, description.header.blanking.without_wild(rows))
    low, logs, high, certified = (outputs[name] for name in ("low", "log_joint", "high", "certified"))
    shifts = description.header.label_shifts
    lows, ranks, highs = (units.weighed(scores, shifts) for scores in (low, logs, high))
    is_best = np.arange(logs.shape[1]) == ranks.argmax(axis=1)[:, None]
    covered = finite & np.isfinite(high).all(axis=1)
    with np.errstate(all="ignore"):
        shares = np.where(truth > logs, (truth - logs) / (high - logs), (logs - truth) / (logs - low))
        errors = np.where(covered, np.nan_to_num(shares[is_best]), 0)
    agreeing = (truth + shifts)[is_best] == (truth + shifts).max(axis=1)
    faults = {
        "A class score is outside its interval": finite & ((truth < low) | (truth > high)).any(axis=1),
        "A score is outside the file's own interval": ((logs < low) | (logs > high)).any(axis=1),
        "A certified label is wrong": certified & ~agreeing & finite,
        "A row that is not finite has a score": ~finite & (logs != -np.inf).any(axis=1),
        "certified does not follow from the intervals": certified
        != (lows[is_best] > np.where(is_best, -np.inf, highs).max(axis=1) + units.bonuses(shifts).any()),
        **judge.label_faults(description, outputs, ranks, finite),
        # A row that is off the grid is an outlier, whatever its scores.
        **judge.outlier_faults(
            description, outputs, np.where(covered[:, None], logs, -np.inf), 0, _SUM_ERROR * logs.shape[1]
        ),
    }
    return judge.Judgement(
        judge.count(finite, covered, errors, agreeing, faults, int(certified.sum())), errors
    )


def tally_bits(network: IntegerNetwork, runtime: Runtime, rows: np.ndarray, _bound: float) -> Tally:
    found, expected = runtime.run(rows), integer_outputs(network, rows)
    finite = readout.are_scorable(network.header.columns, network.header.blanking.without_wild(rows))
    logs = found["log_joint"]
    faults = {
        f"The output {name} is not the network's": (found[name] != own).reshape(len(rows), -1).any(axis=1)
        for name, own in expected.items()
        if name in found
    }
    ranks = units.weighed(logs, network.header.label_shifts)
    faults |= judge.label_faults(runtime.description, found, ranks, finite)
    errors = np.abs(np.where(finite[:, None], logs, 0) - np.where(finite[:, None], expected["log_joint"], 0))
    agreeing = ranks.argmax(axis=1) == network.best_classes(rows, expected["log_joint"])
    return judge.count(finite, finite, errors.max(axis=1), agreeing, faults, int(found["certified"].sum()))


def probes(network: IntegerNetwork, count: int) -> np.ndarray:
    """Rows at all distances from each component's mean, as its weights give it, with any codes."""
    columns, whiteners, random = network.header.columns, network.whiteners, np.random.default_rng(0)
    width, components = len(columns.numeric), len(network.components.peaks)
    points = np.zeros((count, columns.width))
    for index, at_zero in zip(range(count), whiteners.whitened(np.zeros((1, width), np.int64)), strict=False):
        own = np.arange(index, count, components)
        noise = random.standard_normal((len(own), width)) * 2 ** random.uniform(-4, 2, (len(own), 1))
        numbers = np.linalg.lstsq(whiteners.slopes(index), (noise * 2**FRACTION_BITS - at_zero).T)[0].T
        points[np.ix_(own, np.array(columns.numeric, int))] = numbers.clip(-2 * EDGE, 2 * EDGE)
    for index, levels in columns.levels.items():
        points[:, index] = random.integers(-1, len(levels.values), count)
    return network.grid.cells(points)
