"""What a fit has already settled for its networks: their number type, and how many blanks they must take."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gmmnet.compiler.ruling import Ruling
from gmmnet.integer.network import INTEGER_DTYPES
from gmmnet.mixture import Mixture
from gmmnet.models import fit_record
from gmmnet.network import Network

_MOST_UNASKED_BLANKS = 32  # a graph grows with the square of its blanks
_FINE_DELTA, _TRIAL_ROWS, _MOST_UNCERTIFIED = 0.001, 2000, 0.008

_notify = logging.getLogger("gmmnet").info


def fitted_dtype(mixture: Mixture) -> str | None:
    dtype = _device(mixture).get("dtype")
    return dtype if dtype in (*INTEGER_DTYPES, "float32", "float64") else None


def needed_blanks(mixture: Mixture) -> int:
    """The most blank numbers that a training row had. Where the record lacks it, one if any cell was."""
    record, columns = fit_record(mixture), mixture.header.columns
    if type(most := record.get("most_blanks")) is int:
        return min(max(most, 0), len(columns.numeric))
    return int(bool(record.get("missing_cells") and columns.numeric))


def blank_counts(mixture: Mixture) -> Iterator[int]:
    """To be tried in turn, should rounding rule out the first. A byte budget left no room for blanks."""
    most = 0 if _device(mixture).get("max_bytes") else min(needed_blanks(mixture), _MOST_UNASKED_BLANKS)
    while most:
        yield most
        most //= 2


def unless_too_coarse(ruling: Ruling, mixture: Mixture) -> Ruling:
    """Where classes overlap, rounding that is well within delta can still leave many labels uncertified."""
    certificate = ruling.certificate
    if (
        not certificate
        or certificate.delta < _FINE_DELTA
        or len(mixture.classes) < 2
        or not fit_record(mixture)
    ):
        return ruling
    scores = mixture.header.weighed(mixture.log_joint(mixture.sample(_TRIAL_ROWS, random_state=0)[0]))
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    share = np.mean(first - second < 2 * np.arctanh(certificate.delta))
    if share <= _MOST_UNCERTIFIED:
        return ruling
    return replace(ruling, certificate=None, obstacle=f"about {share:.0%} of rows would not be certified")


def announce_departures(mixture: Mixture, network: Network) -> None:
    """Says where the network is not the one that the fit was made for."""
    meant, needed = fitted_dtype(mixture), needed_blanks(mixture)
    if meant and (_device(mixture).get("max_bytes") or meant in INTEGER_DTYPES):
        is_wider = network.dtype.itemsize > np.dtype(meant).itemsize
        if network.kind != "exact" or network.blanks or is_wider:
            _notify("The fit was sized for a smaller network than this: exact, dtype %s, no blanks.", meant)
    if network.most_blanks < needed:
        _notify(
            "Training rows had up to %d blank numbers, and this network cannot score a row with %s. "
            "The exact network in floats can, with blanks set to %d.",
            *(needed, f"more than {network.most_blanks}" if network.blanks else "any", needed),
        )


def _device(mixture: Mixture) -> dict:
    device = fit_record(mixture).get("device")
    return device if isinstance(device, dict) else {}
