"""The account of a fit that is saved in its mixture's metadata. `description.py` puts it in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.em import Run
from gmmnet.fitting.outliers import Thresholds
from gmmnet.fitting.problem import Problem
from gmmnet.fitting.selection.judge import Judge
from gmmnet.fitting.selection.repeats import are_measurements
from gmmnet.fitting.selection.search import Selection
from gmmnet.fitting.tuning.schedule import Schedule
from gmmnet.header import FLAGS_NOTHING

_MANY_COPIES = 0.5


def table_record(problem: Problem) -> dict[str, Any]:
    """The part that is about the rows and the columns, whatever was fitted to them."""
    census, encoder = problem.census, problem.scaling.encoder
    columns, faint = encoder.columns, [encoder.columns.numeric[place] for place in problem.scaling.faint]
    constant = [
        index for index in np.compress(~problem.scaling.varying, columns.numeric) if index not in faint
    ]
    return {
        "rows": census.rows,
        "unlabelled_rows": census.unlabelled_rows,
        "missing_cells": census.missing_cells,
        "constant_columns": [columns.name(index) for index in constant if len(problem.shapes[index].values)],
        "blank_columns": [columns.name(index) for index in constant if not len(problem.shapes[index].values)],
        "faint_columns": [columns.name(index) for index in faint],
        "categorical_columns": [columns.name(index) for index in columns.levels],
        "left_out_columns": [
            encoder.source.name(index) for index in np.delete(range(encoder.source.width), encoder.kept)
        ],
        "informative_blanks": [columns.name(index) for index in columns.marked],
        "warped": bool(columns.warps),
        "skewed_columns": [columns.name(index) for index, shape in problem.shapes.items() if shape.is_skewed],
        "wild_cells": [*_wild_cells(problem)],
        "wild_cells_blanked": encoder.fences is not None,
    }


def record(
    problem: Problem, selection: Selection, run: Run, schedule: Schedule | None, cuts: Thresholds
) -> dict[str, Any]:
    settings, folds = problem.settings, selection.folds
    searched = "search" if folds else "default"
    is_classifier = bool(folds) and len(problem.class_rows) > 1
    return table_record(problem) | {
        "held_out_loss": (schedule.loss if schedule else selection.best.loss) if folds else None,
        "loss_of_priors": Judge.of(folds, problem.engine).loss_of_priors if is_classifier else None,
        "folds": len(folds),
        "held_out_rows": sum(len(fold.held_out.rows) for fold in folds),
        "grouped": problem.batch.groups is not None,
        "repeated_share": _repeated_share(problem) if folds else 0.0,
        "components": np.diff(run.statistics.class_bounds),
        "components_from": ("generous" if selection.best.is_generous else searched)
        if problem.counts is None
        else "given",
        "shrinkage": selection.best.prior.strength,
        "isotropy": selection.best.prior.isotropy,
        "kinship": selection.best.prior.kinship,
        "even_shrinkage": selection.best.prior.is_even,
        "rank": selection.best.prior.rank if problem.family is LOW_RANK else None,
        "rank_from": searched if settings.rank == "auto" else "given",
        "shrinkage_from": searched if settings.shrinkage == "auto" else "given",
        "search": [
            {
                "components": rung.counts.max(),
                "shrinkage": rung.prior.strength,
                "isotropy": rung.prior.isotropy,
                "kinship": rung.prior.kinship,
                "loss": rung.loss,
            }
            for rung in selection.tried
        ],
        "iterations": len(run.log_likelihoods),
        "converged": run.converged,
        "tuning": schedule and _tuning(schedule),
        "contamination": settings.contamination,
        "contaminated": settings.contaminated,
        "flags_nothing": cuts.outlier_threshold == FLAGS_NOTHING,
    }


def _repeated_share(problem: Problem) -> float:
    """Of the rows that repeat another, exactly or nearly, where that is more than chance would do."""
    batch, clumps = problem.batch, problem.clumps
    if clumps is not None:
        return 1 - len(np.unique(clumps)) / len(clumps)
    share = 0.0 if problem.whole or batch.groups is not None else 1 - len(batch.rows) / problem.census.rows
    return share if share >= _MANY_COPIES and are_measurements(batch.rows) else 0.0


def _wild_cells(problem: Problem) -> Iterator[dict[str, Any]]:
    """For each column, the commonest wild value, or of equals the farthest out."""
    encoder = problem.scaling.encoder
    for index, shape in problem.shapes.items():
        low, high = shape.fences if encoder.fences is None else encoder.fences[:, index]
        if (is_wild := (shape.values < low) | (shape.values > high)).any():
            values, shares = shape.values[is_wild], shape.shares[is_wild]
            value = values[np.lexsort((np.abs(values), shares))[-1]]
            yield {"column": encoder.columns.name(index), "value": value, "share": shares.sum()}


def _tuning(schedule: Schedule) -> dict[str, Any]:
    sharpness = schedule.before.sharpness * (schedule.after.sharpness if schedule.after else 1)
    return {
        "temperature": 1 / sharpness,
        "steps": schedule.steps,
        "loss_before": schedule.untuned_loss,
        "loss": schedule.loss,
    }
