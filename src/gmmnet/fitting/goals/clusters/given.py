"""Parameters as scikit-learn shapes them, and starts that the user gives in those shapes."""

from typing import Any

import numpy as np

from gmmnet.base import fields
from gmmnet.base.errors import RefusalError
from gmmnet.columns.level_tables import LevelTables
from gmmnet.covariance import Family
from gmmnet.fitting.goals.clusters.options import ClusterOptions
from gmmnet.fitting.likelihood.statistics import Gaussians
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.mixture import Mixture

_LEAST_WEIGHT = 1e-300  # a weight of 0 has no logarithm


def compact(family: Family, stack: np.ndarray) -> np.ndarray:
    """A stack without the axis that its family has no use for."""
    if family.name != "spherical":
        return stack[0] if family.is_shared else stack
    # A constant column, which stands apart, is alike in every component, and narrow.
    return stack[:, np.lexsort((stack[0], np.ptp(stack, axis=0)))[-1]] if stack.size else np.ones(len(stack))


def as_stack(family: Family, values: Any, count: int, width: int, name: str) -> np.ndarray:
    """The reverse of `compact`, for a caller's covariances or precisions."""
    shape = family.shape(count, width)
    array = _shaped(values, compact(family, np.empty(shape)).shape, name)
    stack = np.broadcast_to(array.reshape(*shape[:-1], -1), shape)
    try:
        family.check(stack)
        family.cholesky(stack)
    except (RefusalError, np.linalg.LinAlgError) as error:
        wanted = "positive" if family.is_diagonal else "symmetric and positive definite"
        raise RefusalError(f"{name} must be {wanted}.") from error
    return stack


def given_parts(data: Prepared, options: ClusterOptions) -> dict[str, Any]:
    """The fields of the starting `Gaussians` that the three `*_init` settle, in standard units."""
    inits = weights, means, precisions = options.weights_init, options.means_init, options.precisions_init
    if all(each is None for each in inits):
        return {}
    if options.is_searched:
        raise RefusalError(
            'weights_init, means_init and precisions_init cannot go with "auto" or several counts.'
        )
    family, count, width, parts = data.family, options.least_count, len(data.scaling.varying), {}
    if weights is not None:
        weights = _shaped(weights, (count,), "weights_init")
        if weights.min() < 0 or abs(weights.sum() - 1) > fields.ROUNDING_ALLOWANCE:
            raise RefusalError(f"weights_init must be shares that sum to 1, not {weights.tolist()}.")
        parts["weights"] = np.maximum(weights, _LEAST_WEIGHT)
    if means is not None:
        parts["means"] = _standard_means(data, _shaped(means, (count, width), "means_init"))
    if precisions is not None:
        precisions = as_stack(family, precisions, count, width, "precisions_init")
        standard = family.rescaled(precisions, data.scaling.scales)
        parts["covariances"] = family.inverse(standard)[family.cells(data.scaling.modelled)]
    return parts


def resumed(data: Prepared, mixture: Mixture) -> Gaussians:
    """A mixture with one component in each class, in this data's standard units."""
    family, scaling, tables = data.family, data.scaling, mixture.tables
    columns = scaling.encoder.columns
    if (mixture.header.columns.width, mixture.levels) != (columns.width, columns.levels_by_name):
        raise RefusalError(
            "warm_start needs the columns and the levels of the last fit. Fit a clone instead."
        )
    return Gaussians(
        family,
        np.maximum(mixture.weights, _LEAST_WEIGHT),
        _standard_means(data, mixture.means),
        family.rescaled(mixture.covariances, 1 / scaling.scales)[family.cells(scaling.modelled)],
        np.array([0, len(mixture.weights)]),
        tables and LevelTables(tables.logs[:, np.concatenate(scaling.level_order)], scaling.level_bounds),
    )


def _standard_means(data: Prepared, means: np.ndarray) -> np.ndarray:
    return ((means - data.scaling.centres) / data.scaling.scales)[:, data.scaling.modelled]


def _shaped(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = fields.finite_array(values, name, np.float64)
    if array.shape != shape:
        raise RefusalError(f"{name} must have shape {shape}, not {array.shape}.")
    return array
