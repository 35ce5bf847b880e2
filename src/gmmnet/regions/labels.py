"""Which label a point gets when it is in no region, or in several."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError

UNLABELLED = "inside"


def background_label(labels: Sequence[Any], chosen: Any) -> Any:
    """The caller's choice, else "outside" or −1, or the nearest to those that no region uses."""
    if chosen is not None:
        if chosen in labels:
            raise RefusalError(f"The background label {chosen!r} is also a region's. Choose another.")
        return chosen
    is_text = isinstance(labels[0], str)
    candidates = ("outside" + "_" * tries if is_text else -1 - tries for tries in count())
    return next(candidate for candidate in candidates if candidate not in labels)


def precedence(bounds: np.ndarray) -> np.ndarray:
    """(regions,) from their boxes (regions, 2, d): each ranks after all earlier ones that it may overlap."""
    ranks = np.zeros(len(bounds), np.int64)
    for index, (lower, upper) in enumerate(bounds):
        overlapping = ((bounds[:index, 0] < upper) & (bounds[:index, 1] > lower)).all(axis=1)
        ranks[index] = ranks[:index][overlapping].max(initial=-1) + 1
    return ranks
