"""Making a row with blank cells comparable with a threshold that was set for complete rows.

A density over fewer columns has other units, so a blank can raise or lower it by any amount. Adding back
what the blank cells would typically have contributed makes the outlier test the same in any units.
"""

from collections.abc import Callable

import numpy as np

from gmmnet.components import Components

_CHUNK_CELLS = 2**20


def typical_contribution(
    rows: np.ndarray, components: Components, log_density: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """(r,) the expected log-density of each row's blank cells given its others; 0 for a complete row.

    It is read off at the heaviest component's mean, where each blank cell scores 1/2 more than it does
    on average. `log_density` scores float64 rows under `components`.
    """
    mean = components.means[components.log_weights.argmax()]
    contributions = np.zeros(len(rows))
    step = max(1, _CHUNK_CELLS // len(mean))
    for start in range(0, len(rows), step):
        blank = np.isnan(rows[start : start + step])
        if blank.any():
            incomplete = np.flatnonzero(blank.any(axis=1))
            scores = log_density(np.vstack([mean, np.where(blank[incomplete], np.nan, mean)]))
            contributions[start + incomplete] = scores[0] - scores[1:] - blank[incomplete].sum(axis=1) / 2
    return contributions
