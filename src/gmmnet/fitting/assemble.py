"""From standard units back to a Mixture in the user's units, with every column in its place."""

from dataclasses import replace
from typing import Any

import numpy as np

from gmmnet.columns import Columns, Warp
from gmmnet.fitting.likelihood.statistics import Gaussians
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.prepare.scaling import Scaling
from gmmnet.fitting.values import Refined
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture

_MOST_DISCOUNT = 3.0  # in log-density; more would let a column's rare values fill the outliers' share


def assemble(data: Prepared, model: Refined, kind: ModelKind = "classifier") -> Mixture:
    """With the priors that were given, and no thresholds yet."""
    untuned = model.untuned and _mixture(data, model.untuned, (), kind).as_untuned
    return _mixture(data, model.gaussians, model.warps, kind, untuned=untuned)


def _mixture(
    data: Prepared, gaussians: Gaussians, warps: tuple[Warp, ...], kind: ModelKind, **fields: Any
) -> Mixture:
    scaling, family = _with_warps(data.scaling, warps) if warps else data.scaling, gaussians.family
    sizes, weights = np.diff(gaussians.class_bounds), gaussians.weights
    if data.priors is not None:
        totals = np.add.reduceat(weights, gaussians.class_bounds[:-1])
        weights = weights * np.repeat(data.priors / totals, sizes)

    # In standard units a constant column has mean 0 and variance 1, and is independent of the rest.
    count, width, modelled = len(weights), len(scaling.varying), scaling.modelled
    means = np.zeros((count, width))
    means[:, modelled] = gaussians.means
    covariances = family.rescaled(family.embedded(gaussians.covariances, modelled, width), scaling.scales)
    columns, logs = scaling.encoder.columns, None
    if tables := gaussians.tables:
        logs = np.minimum(tables.logs[:, np.argsort(np.concatenate(scaling.level_order))], 0)
        columns = _with_other_logs(columns, logs, weights, data.census.rows)
    return Mixture.of(
        weights=weights,
        means=means * scaling.scales + scaling.centres,
        labels=np.repeat(np.arange(len(sizes)) if kind == "clusters" else data.classes, sizes),
        kind_of_model=kind,
        columns=columns.names,
        covariance_type=family.covariance_type,
        described=columns.to_fields(),
        log_levels=logs,
        **family.arguments(family.stored(covariances)),
        **fields,
    )


def _with_warps(scaling: Scaling, learnt: tuple[Warp, ...]) -> Scaling:
    """Learnt warps do the centring and the scaling too. A constant column stays as it was."""
    columns, centres, scales = scaling.encoder.columns, scaling.centres.copy(), scaling.scales.copy()
    warps = list(columns.warps or [Warp(np.arange(2.0), np.arange(2.0))] * len(scales))
    for index, warp in zip(scaling.modelled, learnt, strict=True):
        warps[index], centres[index], scales[index] = warp, 0, 1
    encoder = replace(scaling.encoder, columns=replace(columns, warps=tuple(warps)))
    return replace(scaling, centres=centres, scales=scales, encoder=encoder)


def _with_other_logs(columns: Columns, logs: np.ndarray, weights: np.ndarray, rows: int) -> Columns:
    """One value that is no level must be no likelier than the rarest level, in any component.

    All such values together may be common, so each gets only a part of their entry in the tables. Where
    training had none, one is as likely as a value in none of its rows. The part is the same in every
    component, so it moves no label.
    """
    levels = {}
    for (index, own), table in zip(
        columns.levels.items(), np.split(logs, columns.level_bounds[1:], axis=1), strict=False
    ):
        shares = np.log(np.maximum(weights @ np.exp(table), np.finfo(float).tiny))
        rarest = shares[: len(own.values)].argmin()
        if own.pools:
            overall = min(shares[rarest] - shares[-1], 0)
            other_log = np.clip((table[:, rarest] - table[:, -1]).min(), overall - _MOST_DISCOUNT, overall)
        else:
            other_log = min(table[:, rarest].min(), -np.log1p(rows))
        levels[index] = replace(own, other_log=float(other_log))
    return replace(columns, levels=levels)
