"""Checks a file against the network that it was exported from, where there is no mixture to ask."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gmmnet.base import progress
from gmmnet.base.files import StrPath
from gmmnet.exporters.runtime import Rows, Runtime, open_file
from gmmnet.integer.network import IntegerNetwork
from gmmnet.network import Network
from gmmnet.network.certificate import Certificate, RegionCertificate
from gmmnet.verification import column_probes, identity, intervals, judge
from gmmnet.verification.probes import broken_rows, overflow_radii
from gmmnet.verification.verdict import Tally, Verdict

_VALUE_BUDGET = 3e8  # the values that all probes together may make in the network
_CELL_BUDGET = 2**21
_LANDMARKS = 256


def verify_export(network: Network, path: StrPath, rows: Rows | None = None) -> Verdict:
    """Run a file beside `network`, on probes and on `rows`. Otherwise as `verify_file`.

    Both sides round, so they may differ by about twice what the certificate allows either of them.
    """
    with open_file(path) as runtime:
        if mismatches := identity.mismatches(runtime, network):
            return Verdict(Path(path).name, runtime.name, mismatches=mismatches)
        count = max(
            200, min(20_000, runtime.affordable_rows(_VALUE_BUDGET), _CELL_BUDGET // len(network.centre))
        )
        columns, dtype = network.header.columns, runtime.description.row_dtype
        if isinstance(network, IntegerNetwork):
            probes = intervals.probes(network, count)
            probes = np.concatenate([probes, column_probes.varied(columns, probes, dtype, count // 4)])
        else:
            probes = (
                _probes(network, count) if columns.is_plain else column_probes.around(network, dtype, count)
            )
        if columns.is_plain and columns.blanking and not isinstance(network, IntegerNetwork):
            probes = np.concatenate([probes, column_probes.varied(columns, probes, dtype, count // 4)])
        if network.blanks:
            probes = np.concatenate(
                [probes, column_probes.blanked(columns, probes[::2], network.blanks.most)]
            )
        broken = broken_rows(columns, network.centre, dtype, overflowing=False)
        tables: dict[str, Rows] = {"probes": columns.as_encoded(np.concatenate([probes, broken]))}
        if rows is not None:
            tables["rows given"] = rows
        bound, tally = _standard(network)

        def received(table: Rows) -> Iterator[np.ndarray]:
            return map(runtime.received, runtime.batches(table))

        with progress.task(f"Verifying {Path(path).name}"):
            tallies = tuple(
                (name, sum((tally(runtime, batch, bound) for batch in received(table)), Tally()))
                for name, table in tables.items()
            )
        mismatches = identity.threshold_mismatches(runtime.description, network)
        if runtime.description.certificate != network.certificate:
            mismatches += ("The file's certificate is not the network's.",)
        return Verdict(Path(path).name, runtime.name, bound, tallies, mismatches)


def _standard(network: Network) -> tuple[float, Callable[[Runtime, np.ndarray, float], Tally]]:
    """The error that is allowed, and how to measure it."""
    if isinstance(network, IntegerNetwork):
        return 0.0, partial(intervals.tally_bits, network)
    match network.certificate:
        case Certificate(delta=delta):
            return 2 * delta / (1 - delta), partial(_tally_class_scores, network)
        case RegionCertificate(error=error):
            return 2 * error, partial(_tally_raw_scores, network)
    return float(np.finfo(network.dtype).eps) ** 0.5, partial(_tally_raw_scores, network)


def _tally_class_scores(network: Network, runtime: Runtime, rows: np.ndarray, bound: float) -> Tally:
    truth = network.log_joint(network.header.columns.as_encoded(rows)).astype(np.float64)
    return judge.judge_class_scores(runtime.description, rows, runtime.run(rows), truth, bound).tally


def _tally_raw_scores(network: Network, runtime: Runtime, rows: np.ndarray, bound: float) -> Tally:
    outputs, truth, finite = runtime.run(rows), network.scores(rows), np.isfinite(rows).all(axis=1)
    scores = outputs["scores"]
    with np.errstate(invalid="ignore"):
        errors = (np.abs(scores - truth) / np.maximum(np.abs(truth), 1)).max(axis=1)
    covered = np.isfinite(truth).all(axis=1)
    if isinstance(network.certificate, RegionCertificate):
        suspects = np.flatnonzero(covered & ~(errors <= bound))
        covered[suspects] = ~_near_boundary(network, rows[suspects], network.certificate)
    faults = {
        "A score is off by more than the bound": covered & ~(errors <= bound),
        **judge.label_faults(runtime.description, outputs, scores, finite),
    }
    return judge.count(finite, covered, errors, scores.argmax(axis=1) == truth.argmax(axis=1), faults)


def _near_boundary(network: Network, rows: np.ndarray, certificate: RegionCertificate) -> np.ndarray:
    """Whether the network's own scores change within a margin or two, where nothing is promised."""
    here, near = network.scores(rows), np.zeros(len(rows), bool)
    for step in 2 * certificate.margin * np.eye(rows.shape[1]):
        for moved in (rows + step, rows - step):
            near |= np.abs(network.scores(moved) - here).max(axis=1) > 2 * certificate.error
    return near


def _probes(network: Network, count: int) -> np.ndarray:
    """Rows at every distance from the landmarks, along and across the lines between them."""
    random = np.random.default_rng(0)
    landmarks, scales = _landmarks(network, random)
    starts, ends = landmarks[random.integers(len(landmarks), size=(2, count))]
    along = (ends - starts) * random.random((count, 1)) ** 3
    spreads = np.where(random.random((count, 1)) < 0.5, scales, landmarks.std(axis=0))
    across = random.standard_normal(starts.shape) * spreads * 10 ** random.uniform(-2, 0.5, (count, 1))
    if network.output != "raw":  # where the narrowest component overflows, a far wider one may score well
        far = across[::16]
        far[:] = (
            random.standard_normal(far.shape) * scales * overflow_radii(len(far), network.dtype.name, random)
        )
    return network.centre + starts + along + across


def _landmarks(network: Network, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Where runs of first-layer units come nearest to zero together, and each column's scale.

    Neighbouring units belong together, so these points are near a polygon's corners or a component's mean.
    """
    layer, width = network.layers[0], len(network.centre)
    count = max(1, min(_LANDMARKS, _CELL_BUDGET // width**2))
    strides = 2 ** random.integers(0, 6, (count, 1))
    lengths = 2 * width * strides
    firsts = random.integers(layer.outputs, size=(count, 1)) // lengths * lengths
    units = (firsts + np.arange(2 * width) * strides) % layer.outputs  # (count, 2n)
    weights = np.stack(
        [layer.multiply(np.eye(1, width, column))[0, units] for column in range(width)], axis=2
    )
    sizes = np.abs(weights).max(axis=(0, 1))
    scales = 1 / np.where(sizes > 0, sizes, 1)
    return scales * (np.linalg.pinv(weights * scales, 1e-6) @ -layer.bias[units, None])[:, :, 0], scales
