"""Models in words, and as JSON."""

from typing import Any

import numpy as np

from gmmnet.cli.console import count, grid
from gmmnet.cli.inputs import recorded_target, width_of
from gmmnet.fitting import describe
from gmmnet.mixture import Mixture
from gmmnet.network import Network
from gmmnet.report.evaluation import Model, is_density
from gmmnet.tables.names import listing, quote

_MOST_NAMES = 64


def fit_summary(mixture: Mixture) -> list[str]:
    components = count(len(mixture.weights), f"{mixture.covariance_type} component")
    kind = (
        "density"
        if is_density(mixture)
        else f"classifier of {count(len(mixture.classes), 'class', 'classes')}"
    )
    return [
        f"A mixture {kind}: {components} in {count(width_of(mixture), 'column')}.",
        *describe(mixture.metadata),
    ]


def network_summary(network: Network) -> list[str]:
    units = " + ".join(f"{width:,}" for width in network.hidden_units)
    if len(network.hidden_units) > 4:
        units = f"{sum(network.hidden_units):,}"
    size = f"{units} hidden units in {count(len(network.hidden_units), 'layer')}"
    heading = f"Network {network.kind}: {size}, {count(network.parameters, 'parameter')}, {network.dtype}."
    return [heading, *([str(network.certificate)] if network.certificate else [])]


def in_words(model: Model) -> list[str]:
    lines = fit_summary(model) if isinstance(model, Mixture) else network_summary(model)
    lines += [
        "",
        f"Columns: {listing(model.columns, _MOST_NAMES) if model.columns else 'matched by position'}",
    ]
    if target := recorded_target(model):
        lines.append(f"Target: {quote(target)}")
    if model.outlier_threshold is not None:
        lines.append(f"Outliers: rows whose log-density is below {model.outlier_threshold:.6g}")
    if is_density(model):
        return lines
    if isinstance(model, Network):
        return [*lines, f"Classes: {listing([str(label) for label in model.classes.tolist()], _MOST_NAMES)}"]
    priors, components = _class_totals(model)
    rows = zip(model.classes.tolist(), (f"{prior:.2%}" for prior in priors), components, strict=True)
    return [*lines, "", *grid([("class", "prior", "components"), *rows])]


def as_fields(model: Model) -> dict[str, Any]:
    shared = {
        "classes": model.classes.tolist(),
        "n_columns": width_of(model),
        "columns": model.columns,
        "target": recorded_target(model),
        "outlier_threshold": model.outlier_threshold,
        "metadata": model.metadata,
    }
    if isinstance(model, Mixture):
        priors, components = _class_totals(model)
        own = {"covariance_type": model.covariance_type, "priors": priors, "components": components}
        return {"model": "mixture"} | own | shared
    return {
        "model": "network",
        "kind": model.kind,
        "output": model.output,
        "dtype": model.dtype.name,
        "hidden_units": model.hidden_units,
        "parameters": model.parameters,
        "certificate": model.certificate and vars(model.certificate),
    } | shared


def _class_totals(mixture: Mixture) -> tuple[list[float], list[int]]:
    """Each class's prior and its number of components."""
    classes = np.searchsorted(mixture.classes, mixture.labels)
    return np.bincount(classes, mixture.weights).tolist(), np.bincount(classes).tolist()
