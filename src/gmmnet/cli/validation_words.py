"""A classifier's cross-validated figures beside the baseline's."""

from typing import Any

from gmmnet.cli.console import count, grid, wrapped
from gmmnet.mixture import Mixture
from gmmnet.models import fit_record

_SOURCES = {
    "teachers": "These are the figures of the teachers that the model copies, so it may do slightly worse.",
    "training": "The model does worse on its training rows than its teachers did held out, so these are its "
    "training figures. New rows may do worse.",
}


def validation_lines(mixture: Mixture) -> list[str]:
    """None for a model that was not cross-validated."""
    fit = fit_record(mixture)
    try:
        found = fit.get("validation") or {}
        table = _table(found) if found else _older_table(fit)
        notes = ["The baseline reads no column.", _SOURCES.get(found.get("of", ""), "")]
        if found and mixture.costs:
            notes.append("The error is that of the likeliest class, without the costs.")
        if found.get("under_priors"):
            notes.append(
                "The model has your priors, but these rows have the table's shares of the classes. That "
                "can raise its error and log-loss, so go by the ROC area."
            )
        elif found and not mixture.costs and found["error"] >= found["baseline_error"]:
            notes.append("The model's labels are no better than the baseline's.")
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):  # metadata is free-form
        return []
    return ["", *grid(table), *wrapped(" ".join(filter(None, notes)))]


def _table(found: dict[str, Any]) -> list[tuple[str, str, str]]:
    heading = "Measured" if found.get("of") == "training" else "Cross-validated"
    return [
        (f"{heading} on {count(found['rows'], 'row')}", "model", "baseline"),
        ("Error", f"{found['error']:.2%}", f"{found['baseline_error']:.2%}"),
        ("Log-loss", f"{found['log_loss']:.4f}", f"{found['baseline_log_loss']:.4f}"),
        ("ROC area", f"{found['roc_area']:.4f}", "0.5000"),
    ]


def _older_table(fit: dict[str, Any]) -> list[tuple[str, str, str]]:
    return [
        (f"Cross-validated on {count(fit['held_out_rows'], 'row')}", "model", "baseline"),
        ("Log-loss", f"{fit['held_out_loss']:.4f}", f"{fit['loss_of_priors']:.4f}"),
    ]
