"""The account of a fit that is saved in its mixture's metadata. `description.py` puts it in words."""

import logging
from typing import Any

import numpy as np

from gmmnet.columns.blanking import Blanking
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.prepare.repeats import are_measurements
from gmmnet.fitting.prepare.wild import doubtful_codes
from gmmnet.fitting.values import EMResult, Refined, Trial
from gmmnet.header import FLAGS_NOTHING
from gmmnet.mixture import Mixture

_MANY_COPIES = 0.5
_EXAMPLES = 6


def _table_record(data: Prepared) -> dict[str, Any]:
    """The part that is about the rows and the columns, whatever was fitted to them."""
    census, encoder = data.census, data.scaling.encoder
    columns, faint = encoder.columns, [encoder.columns.numeric[place] for place in data.scaling.faint]
    unmodelled = np.compress(~data.scaling.varying, columns.numeric)
    # Where being blank is evidence, a column of one value does change labels.
    constant = [index for index in unmodelled if index not in (*faint, *columns.marked)]
    return {
        "rows": census.rows,
        "unlabelled_rows": census.unlabelled_rows,
        "missing_cells": census.missing_cells,
        "constant_columns": [columns.name(index) for index in constant if len(data.shapes[index].values)],
        "blank_columns": [columns.name(index) for index in constant if not len(data.shapes[index].values)],
        "faint_columns": [columns.name(index) for index in faint],
        "categorical_columns": [columns.name(index) for index in columns.levels],
        "left_out_columns": [encoder.source.name(index) for index in columns.skipped],
        "amount_columns": [[columns.name(index), str(unit)] for index, unit in columns.units.items()],
        "informative_blanks": [columns.name(index) for index in columns.marked],
        "warped": bool(columns.warps),
        "skewed_columns": [columns.name(index) for index, shape in data.shapes.items() if shape.is_skewed],
        "most_blanks": data.most_blanks,
        "missing_codes": _missing_codes(data),
        "wild_cells": [{"column": each.name, "share": each.share} for each in data.wild_columns],
        "wild_cells_blanked": encoder.blanks_wild,
    }


def record(trial: Trial, result: EMResult, model: Refined, mixture: Mixture) -> dict[str, Any]:
    """What every fit notes, and then what its goal's stages did."""
    data, folds, prior = trial.data, trial.folds, trial.prior
    account = _table_record(data) | {
        "folds": len(folds),
        "held_out_rows": sum(len(fold.held_out.rows) for fold in folds),
        "grouped": data.batch.groups is not None,
        "repeated_share": _repeated_share(data) if folds else 0.0,
        "components": np.diff(model.gaussians.class_bounds),
        "iterations": len(result.log_likelihoods),
        "converged": result.converged,
        "contamination": data.settings.contamination,
        "contaminated": data.settings.contaminated,
        "flags_nothing": mixture.outlier_threshold == FLAGS_NOTHING,
    }
    if prior:
        account |= {
            "shrinkage": prior.strength,
            "isotropy": prior.isotropy,
            "kinship": prior.kinship,
            "even_shrinkage": prior.is_even,
            "rank": prior.rank if data.family is LOW_RANK else None,
            "search": trial.search,
        }
    return {**account, **trial.notes, **result.notes}


def amended(mixture: Mixture, **entries: Any) -> Mixture:
    """With these entries written over its record's."""
    metadata = mixture.metadata
    metadata.setdefault("fit", {}).update(entries)
    return mixture.replace(metadata=metadata)


def _repeated_share(data: Prepared) -> float:
    """Of the rows that repeat another, exactly or nearly, where that is more than chance would do."""
    batch, clumps = data.batch, data.clumps
    if clumps is not None:
        return 1 - len(np.unique(clumps)) / len(clumps)
    share = 0.0 if data.whole or batch.groups is not None else 1 - len(batch.rows) / data.census.rows
    return share if share >= _MANY_COPIES and are_measurements(batch.rows) else 0.0


def _missing_codes(data: Prepared) -> list[float]:
    """Those that the fit found by itself."""
    blanking, numeric = data.scaling.encoder.columns.blanking, data.scaling.encoder.columns.numeric
    declared = Blanking(blanking.width, blanking.declared).with_declared_numbers(numeric).codes
    return [code for code in blanking.codes if code not in declared]


def point_out_far_cells(data: Prepared) -> None:
    """Only these notices quote a cell. The record does not, so that no model file or page can."""
    logger, columns = logging.getLogger("gmmnet"), data.scaling.encoder.columns
    if found := data.wild_columns:
        places = ", ".join(f"{each.value:.10g} in column {each.name!r}" for each in found[:_EXAMPLES])
        fate = "treated them as blank" if data.scaling.encoder.blanks_wild else "ignores such rows"
        logger.warning("Some cells lie very far from the rest, such as %s. The fit %s.", places, fate)
    doubted: dict[float, list[str]] = {}
    for index, shape in data.shapes.items():
        for code in doubtful_codes(shape.values):
            doubted.setdefault(code, []).append(repr(columns.name(index)))
    for code, names in doubted.items():
        logger.info(
            "%.10g stands apart from the other values of %s. If it means missing, pass --missing %.10g.",
            *(code, ", ".join(names[:_EXAMPLES]), code),
        )
