"""The account of a fit that is saved in its mixture's metadata. `description.py` puts it in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.prepare.repeats import are_measurements
from gmmnet.fitting.values import EMResult, Refined, Trial
from gmmnet.header import FLAGS_NOTHING
from gmmnet.mixture import Mixture

_MANY_COPIES = 0.5


def _table_record(data: Prepared) -> dict[str, Any]:
    """The part that is about the rows and the columns, whatever was fitted to them."""
    census, encoder = data.census, data.scaling.encoder
    columns, faint = encoder.columns, [encoder.columns.numeric[place] for place in data.scaling.faint]
    constant = [index for index in np.compress(~data.scaling.varying, columns.numeric) if index not in faint]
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
        "wild_cells": [*_wild_cells(data)],
        "wild_cells_blanked": encoder.fences is not None,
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


def _wild_cells(data: Prepared) -> Iterator[dict[str, Any]]:
    """For each column, the commonest wild value, or of equals the farthest out."""
    encoder = data.scaling.encoder
    for index, shape in data.shapes.items():
        low, high = shape.fences if encoder.fences is None else encoder.fences[:, index]
        if (is_wild := (shape.values < low) | (shape.values > high)).any():
            values, shares = shape.values[is_wild], shape.shares[is_wild]
            value = values[np.lexsort((np.abs(values), shares))[-1]]
            yield {"column": encoder.columns.name(index), "value": value, "share": shares.sum()}
