"""A few rows that lie far from the rest. A density that followed them would take them for ordinary.

Those beyond the table's edge are left out before the fit. Others show by getting a component to themselves.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from gmmnet.fitting.likelihood.statistics import Prior, Statistics
from gmmnet.fitting.outliers import far_edge, few_rows
from gmmnet.fitting.prepare.prepared import Prepared

_LIGHT = 0.25  # of the mass of the component that a typical row is in
_DEVIATIONS, _SQUARES = 6, 15  # past a row's usual squared distance, in its own deviations and then in all
_OWN_SQUARES = 9  # a wide component that reaches back to the others describes a heavy tail, and stays


def without_far_rows(data: Prepared) -> Prepared:
    """Where the sample is the whole table. In a larger one, a few rows cannot stretch a component."""
    batch = data.batch
    scores = -np.nansum(batch.rows[:, : len(data.scaling.modelled)] ** 2, axis=1) / 2
    if data.whole or (edge := far_edge(scores, batch.weights / data.row_weight)) is None:
        return data
    _announce(batch.weights[scores < edge].sum() / batch.weights.sum())
    return replace(data, batch=batch.take(scores > edge))


def without_strays(data: Prepared, statistics: Statistics, prior: Prior) -> Statistics:
    """For one class. No more than a few rows are given up in all, and the lightest components go first."""
    mass, (count, width) = statistics.mass, statistics.means.shape
    most = few_rows(mass.sum() / data.row_weight) * data.row_weight
    is_light = mass <= min(most, _LIGHT * mass @ mass / mass.sum())
    if not (width and is_light.any()):
        return statistics
    model = replace(statistics.maximise(prior).whitened(), class_bounds=np.arange(count + 1), tables=None)
    # Entry (i, j) is the squared distance of mean i, as component j measures it.
    squares = 2 * (model.log_peaks - data.engine.scorer(model).log_joint(model.means, 1))
    is_apart = (squares > width + _DEVIATIONS * math.sqrt(2 * width) + _SQUARES) & (squares.T > _OWN_SQUARES)
    strays = np.flatnonzero(is_light & is_apart[:, ~is_light].all(axis=1))
    strays = strays[np.argsort(mass[strays])]
    strays = strays[mass[strays].cumsum() <= most]
    if len(strays):
        _announce(mass[strays].sum() / mass.sum())
    return statistics.keeping(~np.isin(np.arange(count), strays))


def _announce(share: float) -> None:
    logging.getLogger("gmmnet").warning(
        "%.2g%% of the rows lie far from all the others, and the density leaves them out as anomalies. "
        "If they are ordinary, give the number of components.",
        100 * share,
    )
