"""Models and results in words, and as JSON."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gmmnet.cli import cluster_words
from gmmnet.cli.console import count, grid, wrapped
from gmmnet.cli.validation_words import validation_lines
from gmmnet.fitting.description import brief, describe, trade_off
from gmmnet.mixture import Mixture
from gmmnet.models import Model, recorded_target
from gmmnet.network import Network
from gmmnet.network.certificate import AnyCertificate, Certificate, IntervalCertificate
from gmmnet.report import worth
from gmmnet.report.evaluation import Evaluation
from gmmnet.report.wording import ceiling
from gmmnet.tables.names import listing, quote

if TYPE_CHECKING:
    from gmmnet.compiler import Option
    from gmmnet.exporters.description import Description
    from gmmnet.header import Header

_MOST_NAMES = 64
_MOST_LEVELS = 20
_MOST_GRID_CLASSES = 26
_COMMON_MISTAKES = 15
_NO_FLAGS = "never flagged, as the fit had too few rows to set a threshold"


def fit_summary(mixture: Mixture, is_brief: bool = True) -> list[str]:
    columns = mixture.header.columns
    shape = f"{mixture.covariance_type} " if columns.numeric else ""
    components = count(len(mixture.weights), f"{shape}component")
    categorical = f" ({len(columns.levels):,} categorical)" if columns.levels else ""
    classes = count(len(mixture.classes), "class", "classes")
    kind = "density" if mixture.header.kind == "density" else f"classifier of {classes}"
    kind = f"of {count(len(mixture.classes), 'cluster')}" if mixture.header.kind == "clusters" else kind
    heading = f"A mixture {kind}: {components} in {count(columns.width, 'column')}{categorical}."
    account = brief(mixture.metadata) if is_brief else describe(mixture.metadata)
    return [heading, *account, *_costs(mixture.header), *validation_lines(mixture)]


def _costs(header: "Header", is_plain: bool = False) -> list[str]:
    if header.costs is None:
        return []
    pairs = [
        f"{quote(str(label))} costs {cost:g}"
        for label, cost in zip(header.classes, header.costs, strict=True)
    ]
    rule = (
        "A plain chain gives no label, so weigh each score by its class's cost"
        if is_plain
        else "Labels have the least expected cost"
    )
    return [f"{rule}, where missing {listing(pairs, _MOST_NAMES, str)}."]


def network_summary(network: Network, is_brief: bool = True, is_plain: bool = False) -> list[str]:
    units = " + ".join(f"{width:,}" for width in network.hidden_units)
    if len(network.hidden_units) > 4:
        units = f"{sum(network.hidden_units):,}"
    size = f"{units} hidden units in {count(len(network.hidden_units), 'layer')}"
    heading = f"Network {network.kind}: {size}, {count(network.parameters, 'parameter')}, {network.dtype}."
    if network.blanks:
        heading += f" It marginalises up to {count(network.blanks.most, 'blank number')} a row."
    if network.certificate is None:
        return [heading]
    return [
        heading,
        *_costs(network.header, is_plain),
        _promise(network.certificate, len(network.classes)) if is_brief else str(network.certificate),
    ]


def _promise(certificate: AnyCertificate, classes: int) -> str:
    """What matters most in a certificate. A density has no labels, so its scores must stand for it."""
    if not isinstance(certificate, Certificate | IntervalCertificate):
        return str(certificate)
    claim = "a row marked certified has the mixture's label"
    if classes == 1 and isinstance(certificate, Certificate):
        claim = (
            f"on a row marked certified, the density is within {ceiling(certificate.delta)} of the mixture's"
        )
    if certificate.rounding == "bounded":
        return f"Proved, with rounding error included: {claim}."
    return f"Proved in exact arithmetic, with rounding error only estimated: {claim}."


def of_export(stated: "Description") -> list[str]:
    heading = f"Network {stated.kind}: {count(stated.inputs, 'input')}, {stated.dtype}."
    names = listing(stated.columns, _MOST_NAMES) if stated.columns else "matched by position"
    return [
        heading,
        *_costs(stated.header, stated.plain),
        *([str(stated.certificate)] if stated.certificate else []),
        "",
        f"Columns: {names}",
    ]


def in_words(model: Model) -> list[str]:
    lines = fit_summary(model, False) if isinstance(model, Mixture) else network_summary(model, False)
    lines += [
        "",
        f"Columns: {listing(model.columns, _MOST_NAMES) if model.columns else 'matched by position'}",
        *_column_kinds(model),
    ]
    if target := recorded_target(model):
        lines.append(f"Target: {quote(target)}")
    if model.header.class_thresholds is not None:
        lines.append("Outliers: rows that every class scores below its own threshold")
    elif model.header.can_flag:
        lines.append(f"Outliers: rows whose log-density is below {model.outlier_threshold:.6g}")
    elif model.outlier_threshold is not None:
        lines.append(f"Outliers: {_NO_FLAGS}")
    if model.header.kind == "density":
        return [*lines, *_budget_table(model)]
    if isinstance(model, Network):
        return [*lines, f"Classes: {listing([str(label) for label in model.classes.tolist()], _MOST_NAMES)}"]
    if model.header.kind == "clusters":
        return [*lines, *cluster_words.profile_lines(model), *cluster_words.criterion_lines(model)]
    priors, components = _class_totals(model)
    rows = zip(model.classes.tolist(), (f"{prior:.2%}" for prior in priors), components, strict=True)
    lines += ["", *grid([("class", "prior", "components"), *rows])]
    return [*lines, *_budget_table(model)]


def _budget_table(model: Model) -> list[str]:
    tried, notes = trade_off(model.metadata)
    return ["", *grid(tried), *(line for note in notes for line in wrapped(note))] if tried else []


def _column_kinds(model: Model) -> Iterator[str]:
    columns = model.header.columns
    for name, levels in columns.levels_by_name.items():
        yield f"Levels of {_value(name)}: {listing(levels, _MOST_LEVELS, _value)}"
    if columns.warps:
        yield "Warped: every numeric column. Log-densities are still in the table's units."
    if columns.marked:
        marked = [columns.name(position) for position in columns.marked]
        yield f"Being blank is a level in: {listing(marked, _MOST_NAMES, _value)}"


def _value(value: Any) -> str:
    return "blank" if value is None else quote(value) if isinstance(value, str) else str(value)


def as_fields(model: Model) -> dict[str, Any]:
    shared = {
        "classes": model.classes.tolist(),
        "n_columns": model.header.columns.width,
        "columns": model.columns,
        "levels": model.header.columns.levels_by_name,
        "warped": bool(model.header.columns.warps),
        "target": recorded_target(model),
        "outlier_threshold": model.outlier_threshold,
        "class_thresholds": None
        if model.header.class_thresholds is None
        else model.header.class_thresholds.tolist(),
        "metadata": model.metadata,
    }
    if isinstance(model, Mixture):
        priors, components = _class_totals(model)
        own = {"covariance_type": model.covariance_type, "priors": priors, "components": components}
        own |= {"clusters": cluster_words.profile_fields(model)} if model.header.kind == "clusters" else {}
        return {"model": "mixture"} | own | shared
    return {
        "model": "network",
        "kind": model.kind,
        "output": model.output,
        "dtype": model.dtype.name,
        "hidden_units": model.hidden_units,
        "parameters": model.parameters,
        "blanks": model.most_blanks,
        "certificate": model.certificate and vars(model.certificate),
    } | shared


def _class_totals(mixture: Mixture) -> tuple[list[float], list[int]]:
    """Each class's prior and its number of components."""
    classes = np.searchsorted(mixture.classes, mixture.labels)
    return np.bincount(classes, mixture.weights).tolist(), np.bincount(classes).tolist()


def comparison(networks: "list[Option]") -> list[str]:
    def number(value: int | None) -> str:
        return "-" if value is None else f"{value:,}"

    rows = [("network", "layers", "hidden units", "parameters", "bytes", "precision", "rounding")]
    for option in networks:
        units = option.hidden_units
        layers, total = (len(units), sum(units)) if units else (None, None)
        sizes = (number(layers), number(total), number(option.parameters), number(option.bytes))
        rows.append((option.kind, *sizes, option.dtype or "refused", option.rounding or "-"))
    refusals = [f"{option.kind}: {option.refusal}" for option in networks if option.refusal]
    return [*grid(rows, left=(0, 5, 6)), *([""] if refusals else []), *refusals]


def evaluation_summary(totals: Evaluation) -> list[str]:
    groups = cluster_words.group_lines(totals.known_groups) if totals.known_groups else []
    verdict = ["", *wrapped(" ".join(worth.in_words(totals, repr)))] if totals.baseline else []
    return [*grid(_figures(totals), left=(0, 1)), *verdict, *_mistakes(totals), *groups]


def _figures(totals: Evaluation) -> list[tuple[str, str]]:
    def share(part: int, whole: int) -> str:
        return f"{part / whole:.2%} ({part:,} of {whole:,})"

    figures = [("Rows", f"{totals.rows:,}")]
    if totals.error is not None:
        figures.append(("Error", share(totals.mistakes, totals.labelled)))
    if groups := totals.known_groups:
        labelled = f", on the {count(groups.rows, 'labelled row')}" if groups.rows < totals.rows else ""
        figures.append(("Adjusted Rand index", f"{groups.adjusted_rand_index:.4f}{labelled}"))
    if totals.balanced_error is not None:
        figures.append(("Balanced error", f"{totals.balanced_error:.2%}"))
    if totals.roc_auc is not None:
        figures.append(("ROC area", f"{totals.roc_auc:.4f}"))
    if known := totals.anomalies:
        caught, flagged = int(known.counts[1, 1]), int(known.counts[:, 1].sum())
        figures.append(("Known anomalies", share(known.total, totals.labelled)))
        if known.precision is not None:
            figures.append(("Precision", share(caught, flagged)))
        if known.recall is not None:
            figures.append(("Recall", share(caught, known.total)))
    if totals.log_loss is not None:
        figures.append(("Log loss", f"{totals.log_loss:.4f}{_extremes(totals)}"))
    if totals.cost is not None:
        figures.append(("Cost", f"{totals.cost:.4g} a row"))
    if baseline := totals.baseline:
        figures.append(("Baseline", f"error {baseline.error:.2%}, log loss {baseline.log_loss:.4f}"))
    if totals.error is None and totals.mean_log_density is not None:
        figures.append(("Mean log-density", f"{totals.mean_log_density:.6g}"))
    for name, rows in (
        ("Uncertain", totals.uncertain),
        ("Outliers", totals.outliers),
        ("Certified", totals.certified),
    ):
        if rows is not None:
            figures.append(
                (name, _NO_FLAGS if name == "Outliers" and not totals.can_flag else share(rows, totals.rows))
            )
    if totals.unscored:
        figures.append(
            ("Not scored", f"{totals.unscored:,}, for blank or wild numbers; their labels are arbitrary")
        )
    if 0 < totals.labelled < totals.rows:
        measure = "ROC area, precision and recall" if totals.anomalies else "error"
        figures.append(("Blank labels", f"{totals.rows - totals.labelled:,}, left out of the {measure}"))
    if totals.unseen:
        figures.append(
            ("Unseen labels", f"{totals.unseen:,}, counted as errors: {listing(totals.unseen_labels)}")
        )
    return figures


def _extremes(totals: Evaluation) -> str:
    if (rest := totals.log_loss_of_the_rest) is None:
        return ""
    rows, worst = count(totals.extreme_rows, "extreme row"), totals.worst_mistakes.rows[0].number
    return f", or {rest:.4f} without {rows}; see gmmnet explain --row {worst}"


def _mistakes(totals: Evaluation) -> list[str]:
    """The confusion matrix or, where that would be too wide to read, its largest mistakes."""
    if totals.error is None:
        return []
    classes, counts = totals.classes.tolist(), totals.confusion
    if len(classes) <= _MOST_GRID_CLASSES:
        rows = [[label, *row] for label, row in zip(classes, counts.tolist(), strict=True)]
        return ["", *grid([["true \\ predicted", *classes], *rows])]
    wrong = [(-counts[true, given], true, given) for true, given in np.argwhere(counts) if true != given]
    rows = [[classes[true], classes[given], -rank] for rank, true, given in sorted(wrong)[:_COMMON_MISTAKES]]
    return ["", *grid([["true", "predicted", "rows"], *rows], left=(0, 1))] if rows else []
