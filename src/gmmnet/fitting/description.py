"""What a fit chose and why, in plain words. It reads the record that `record.py` leaves in the metadata."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

_MOST_NAMED = 8
_LEAST_GAIN = 0.005  # as a share of the priors' loss
_COLUMN_LISTS = {
    "constant_columns": "Constant columns, which change no label",
    "blank_columns": "Blank columns, which change no label",
    "categorical_columns": "Categorical columns",
    "informative_blanks": "Being blank tells something about the class in",
}
_REASONS = {
    "given": "as given",
    "search": "chosen by cross-validation",
    "generous": "as many as the rows allow, which tuned better than a searched number",
    "student": "those of a student, which was chosen by cross-validation",
    "budget": "chosen with the covariance type by cross-validation, within the budget",
    "default": "the default for so few rows",
}
_TAUGHT_ERROR = (
    "~ This model learnt from teachers that between them saw every row, so its error is an estimate: their "
    "cross-validated error, or its own training error where it fits worse than they do."
)


def describe(metadata: Mapping[str, Any]) -> list[str]:
    """Sentences about the fit, or none if the metadata does not come from one."""
    parts: tuple[Any, ...] = (
        _size,
        _rows,
        _columns,
        _doubts,
        _advice,
        _components,
        _shrinkage,
        _em,
        _tuning,
        _device,
        _outliers,
    )
    return _lines(metadata, parts, (_size, _rows, _columns, _doubts, _cluster_choice, _em, _outliers))


def brief(metadata: Mapping[str, Any]) -> list[str]:
    """The few of those sentences that a fit prints at once."""
    return _lines(metadata, (_size, _device), (_size, _cluster_choice))


def _lines(metadata: Mapping[str, Any], parts: tuple[Any, ...], cluster_parts: tuple[Any, ...]) -> list[str]:
    try:
        parts = cluster_parts if "clusters" in metadata["fit"] else parts
        return [line for part in parts for line in part(metadata["fit"])]
    except (KeyError, TypeError, ValueError, OverflowError):  # metadata is free-form: "fit" may be anything
        return []


def announce(fit: Mapping[str, Any]) -> None:
    """Log what the user should know at once. Python shows a warning even where nobody has set up logging."""
    for level, part in ((logging.WARNING, _doubts), (logging.INFO, _advice)):
        for line in part(fit):
            logging.getLogger("gmmnet").log(level, "%s", line)


def _size(fit: Mapping[str, Any]) -> Iterator[str]:
    yield f"Fitted to {_count(fit['rows'], 'row')}."
    if fit["unlabelled_rows"]:
        yield f"{_count(fit['unlabelled_rows'], 'unlabelled row')} took part in EM."


def _rows(fit: Mapping[str, Any]) -> Iterator[str]:
    if fit["missing_cells"]:
        yield f"{_count(fit['missing_cells'], 'missing cell')}: integrated out, not filled in."
    if fit.get("folds"):
        grouped = ", with each group inside one fold" if fit["grouped"] else ""
        rows, folds = _count(fit["held_out_rows"], "row"), _count(fit["folds"], "fold")
        yield f"Cross-validation held out {rows} in {folds}{grouped}."


def _columns(fit: Mapping[str, Any]) -> Iterator[str]:
    for key, heading in _COLUMN_LISTS.items():
        if fit.get(key):
            yield f"{heading}: {_listed(list(map(repr, fit[key])))}."
    if cells := fit.get("wild_cells"):
        yield f"Columns that had wild cells: {_listed([repr(cell['column']) for cell in cells])}."
    if fit.get("warped"):
        yield "The numeric columns are warped, so the means and covariances are in warped units."


def _doubts(fit: Mapping[str, Any]) -> Iterator[str]:
    if names := fit.get("left_out_columns"):
        every = ", ".join(map(repr, names))
        yield (
            f"Left out, as names, IDs or dates: {every}. To keep one, list it as categorical or, if its "
            "numbers are measurements, rescale it."
        )
    if names := fit.get("faint_columns"):
        faint = _listed(list(map(repr, names)))
        yield f"Treated as constant, being all but zero beside the others: {faint}. To keep one, rescale it."
    if codes := fit.get("missing_codes"):
        spelt = _listed([f"{code:.10g}" for code in codes])
        yield f"Read as blank, being repeated and far from the other values of their columns: {spelt}."
    if share := fit.get("repeated_share"):
        yield (
            f"{share:.0%} of the rows repeat another, exactly or nearly, so cross-validation kept such rows "
            "together. If they are repeated measurements, say which belong together with groups (--group)."
        )
    if fit.get("flags_nothing"):
        yield "There are too few rows to set an outlier threshold, so this model flags no row as an outlier."
    if (of_priors := fit.get("loss_of_priors")) and fit["held_out_loss"] > (1 - _LEAST_GAIN) * of_priors:
        yield (
            f"This fit is no better than the class priors: its held-out loss is {fit['held_out_loss']:.4f}, "
            f"and theirs is {of_priors:.4f}. Check that the columns say something about the labels."
        )
    if "clusters" in fit:
        yield from _cluster_doubts(fit["clusters"])


def _cluster_doubts(clusters: Mapping[str, Any]) -> Iterator[str]:
    if clusters["scores"] and clusters["scores"][0]["bic"] is None:
        yield "In every candidate, a cluster collapsed onto a few rows or tied values. Ask for fewer."
    if clusters["empty"]:
        yield f"{_count(clusters['empty'], 'cluster')} got no rows. Ask for fewer."
    if names := clusters.get("coarse_columns"):
        yield (
            "Some clusters differ only in a column of a few values, which can part them even if it is noise: "
            f"{_listed(list(map(repr, names)))}. Unless it matters, leave it out or make it categorical."
        )
    if clusters["is_at_limit"]:
        yield "The best fit has the most clusters that are tried. To have more, give their number."


def _cluster_choice(fit: Mapping[str, Any]) -> Iterator[str]:
    clusters, criterion = fit["clusters"], fit["clusters"].get("criterion", "bic")
    sound = [score for score in clusters["scores"] if score["bic"] is not None]
    if len(sound) > 1:
        best, second = (
            f"{_count(each['n_components'], each['covariance_type'] + ' cluster')} ({each[criterion]:,.2f})"
            for each in sound[:2]
        )
        sample = (
            f", on a sample of {_count(clusters['scored_rows'], 'row')}" if clusters["scored_rows"] else ""
        )
        candidates = f"{len(clusters['scores'])} candidates{sample}"
        yield f"Chosen by {str(criterion).upper()} from {candidates}: {best}, ahead of {second}."


def _advice(fit: Mapping[str, Any]) -> Iterator[str]:
    if amounts := fit.get("amount_columns"):
        named = [f"{name!r} in {unit!r}" if unit else repr(name) for name, unit in amounts]
        yield f"Read as numbers: {_listed(named)}."
    is_settled = fit.get("warped") or fit.get("tuning") or "clusters" in fit or fit.get("device")
    if (names := fit.get("skewed_columns")) and not is_settled:
        skewed = _listed(list(map(repr, names)))
        yield f"These columns are very skewed, so warp=True (--warp) would probably help: {skewed}."


def _listed(texts: list[str]) -> str:
    more = f" and {len(texts) - _MOST_NAMED:,} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more


def _components(fit: Mapping[str, Any]) -> Iterator[str]:
    fewest, most = min(fit["components"]), max(fit["components"])
    amount = f"{most}" if fewest == most else f"{fewest} to {most}"
    each = " in each class" if len(fit["components"]) > 1 else ""
    if fit.get("contaminated"):
        yield f"Components: {amount}, with one covariance, fitted to all but the least likely rows."
        return
    yield f"Components: {amount}{each}, {_REASONS[fit['components_from']]}."
    if fit["components_from"] == "search":
        losses = ", ".join(f"{rung['components']}: {rung['loss']:.4f}" for rung in fit["search"])
        yield f"Held-out loss by components{each}: {losses}. A larger model must win by more than noise."


def _shrinkage(fit: Mapping[str, Any]) -> Iterator[str]:
    if fit.get("contaminated"):
        return
    if (rank := fit.get("rank")) is not None:
        directions, reason = _count(rank, "direction"), _REASONS[fit["rank_from"]]
        yield f"Rank: one shared covariance and {directions} for each component, {reason}."
    if fit["shrinkage"] == 0:
        if rank is not None:
            return
        yield "Shrinkage: none, so the covariances are fitted by maximum likelihood."
    else:
        yield (
            f"Shrinkage: {fit['shrinkage']:.4g}, {_REASONS[fit['shrinkage_from']]}, towards the pooled "
            f"covariance with {100 * fit['isotropy']:g}% of it made spherical."
        )
    if kinship := fit.get("kinship"):
        yield f"Each class's own covariance then replaces {100 * kinship:g}% of that target."
    if fit.get("even_shrinkage"):
        yield "Small and large classes are shrunk by the same share."


def _em(fit: Mapping[str, Any]) -> Iterator[str]:
    iterations = _count(fit["iterations"], "iteration")
    yield f"EM converged in {iterations}." if fit["converged"] else f"EM stopped at max_iter, {iterations}."


def _tuning(fit: Mapping[str, Any]) -> Iterator[str]:
    if not (tuning := fit["tuning"]):
        yield "Not tuned: this is the likelihood model."
        return
    losses = f"the held-out loss from {tuning['loss_before']:.4f} to {tuning['loss']:.4f}"
    if teaching := fit.get("teaching"):
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in teaching["weights"].items())
        yield (
            f"Tuned for the labels, as the student of a blend of teachers ({weights}). "
            f"As estimated, that took {losses}. "
            "The shrinkage and EM are those of the likelihood model, which is kept for sample and impute."
        )
    else:
        descent = f" and {_count(tuning['steps'], 'step')} of descent" if tuning["steps"] else ""
        descent = " and a linear term" if tuning.get("linear") else descent
        yield f"Tuned for the labels: temperature {tuning['temperature']:.3g}{descent} took {losses}."
    yield "For calibrated densities, fit without tuning."


def _device(fit: Mapping[str, Any]) -> Iterator[str]:
    if device := fit.get("device"):
        budget = f", of the {device['max_bytes']:,} allowed" if device["max_bytes"] else ""
        size = f"{device['bytes']:,} bytes{budget}"
        code = f" Allow {device['code_bytes']:,} more for its code." if device.get("code_bytes") else ""
        yield f"With dtype {device['dtype']}, a C header's constants take {size}.{code}"
        if snap := device["snap"]:
            yield (
                "The covariances were moved to those that int8 holds exactly, which took the training error "
                f"from {snap['error_before']:.2%} to {snap['error']:.2%}."
            )


def trade_off(metadata: Mapping[str, Any]) -> tuple[list[tuple[str, ...]], list[str]]:
    """The models that a byte budget compared, as a table with a heading, and any notes on it."""
    try:
        tried = metadata["fit"]["device"]["tried"]
        has_errors = any(each.get("error") is not None for each in tried)
        is_estimate = [each.get("error_of") not in (None, "model") for each in tried]
        rows = [
            (
                str(each["covariance_type"]),
                f"{each['components']:,}",
                f"{each['bytes']:,}",
                *(["~" * is_rough + _figure(each["error"], ".1%")] if has_errors else []),
                _figure(each["loss"], ".4f"),
                "chosen" if each["chosen"] else "",
            )
            for each, is_rough in zip(tried, is_estimate, strict=True)
        ]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        return [], []
    heading = (
        "covariance",
        "components",
        "bytes",
        *["cross-validated error"] * has_errors,
        "held-out loss",
        "",
    )
    return [heading, *rows] if rows else [], [_TAUGHT_ERROR] * any(is_estimate)


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _outliers(fit: Mapping[str, Any]) -> Iterator[str]:
    if fit["contamination"] is not None and not fit.get("flags_nothing"):
        rows = "held-out" if fit.get("folds") else "training"
        yield f"The outlier threshold flags about {100 * fit['contamination']:g}% of {rows} rows."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
