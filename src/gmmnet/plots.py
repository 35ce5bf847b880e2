"""The report's pictures, on a matplotlib axis of your own.

Each function takes a fitted estimator or pipeline, a `Mixture` or a `Network`, draws on `ax` and returns it.
Without `ax` it makes a figure that pyplot does not know of: save that with `ax.figure.savefig`. In `y`, None
and NaN mark a row without a label.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmmnet.base.errors import RefusalError
from gmmnet.mixture import Mixture
from gmmnet.models import Model, as_model, has_class_scores
from gmmnet.report.class_figure import draw_classes
from gmmnet.report.cluster_figures import draw_criterion, draw_uncertainty, group_colours, name_groups
from gmmnet.report.clusters import criterion_curves
from gmmnet.report.evaluation import UNSEEN, Evaluation, evaluate
from gmmnet.report.sample import Sample, Sampler, drawn_sample
from gmmnet.report.scene import compose
from gmmnet.report.score_figures import draw_calibration, draw_confusion, draw_outliers
from gmmnet.tasks.workflows import labelled_batches

__all__ = ["calibration", "classes", "confusion", "criterion", "outliers", "uncertainty"]


def classes(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The classes and components over the rows, in the two directions that best tell the classes apart.

    Rows are coloured by `y`, or else by their predicted class. Without X, they are drawn from the model.
    For a clustering, `y` may be any known groups, which a legend names.
    """
    model = as_model(model)
    has_groups = model.header.kind == "clusters" and X is not None and y is not None
    known = evaluate(model, labelled_batches(model, X, y)).known_groups if has_groups else None
    sample = _sample(model, X, y, np.array(known.groups) if known else None)
    if known:
        colours = group_colours(known)
        sample = replace(sample, truth=np.where(sample.truth < 0, UNSEEN, colours[sample.truth.clip(0)]))
    scene = compose(model, sample)
    if scene is None:
        raise RefusalError("A network has no components to show. Give X, with rows that have no blank cell.")
    ax = _axis(ax)
    draw_classes(ax, scene)
    if known:
        name_groups(ax, known, colours)
    return ax


def confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Rows counted by true and predicted class. Those whose label is not a class are left out."""
    evaluation = _evaluation(as_model(model), X, y)
    ax = _axis(ax)
    draw_confusion(ax, evaluation)
    return ax


def calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """How often the predicted class is right, against the probability that it was given."""
    evaluation = _evaluation(_with_class_scores(model), X, y)
    ax = _axis(ax)
    draw_calibration(ax, evaluation)
    return ax


def outliers(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """A histogram of the rows' log-densities, with the threshold. Without X, of draws from the model."""
    model = _with_class_scores(model)
    sample = _sample(model, X, None)
    if not len(sample.rows):
        raise RefusalError("There are no rows to score. Give X, with at least one row.")
    ax = _axis(ax)
    draw_outliers(ax, model, sample)
    return ax


def criterion(model: Any, *, ax: Axes | None = None) -> Axes:
    """The BIC or ICL of each candidate that a search for clusters tried, with a ring round its choice."""
    model = as_model(model)
    if not isinstance(model, Mixture) or (curves := criterion_curves(model)) is None:
        raise RefusalError('This model was not chosen among clusterings. Fit GaussianMixture("auto").')
    ax = _axis(ax)
    draw_criterion(ax, curves)
    return ax


def uncertainty(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Each row's chance of belonging elsewhere than in its likeliest cluster or class, in rising order."""
    model = _with_class_scores(model)
    if model.header.kind == "density":
        raise RefusalError("A density has no clusters to be unsure of. Plot its outliers instead.")
    if not len(rows := _sample(model, X, None).rows):
        raise RefusalError("There are no rows to score. Give X, with at least one row.")
    ax = _axis(ax)
    draw_uncertainty(ax, model.predict_proba(rows))
    return ax


def _axis(ax: Axes | None) -> Axes:
    return Figure(layout="constrained").add_subplot() if ax is None else ax


def _with_class_scores(model: Any) -> Model:
    model = as_model(model)
    if not has_class_scores(model):
        raise RefusalError("This network gives no probabilities or densities. Plot its classes instead.")
    return model


def _sample(model: Model, X: Any, y: Any, groups: np.ndarray | None = None) -> Sample:
    if X is None:
        return drawn_sample(model)
    sampler = Sampler(model, groups)
    for batch in labelled_batches(model, X, y):
        sampler.add(batch)
    return sampler.sample


def _evaluation(model: Model, X: Any, y: Any) -> Evaluation:
    evaluation = evaluate(model, labelled_batches(model, X, y))
    if evaluation.labelled == evaluation.unseen:
        raise RefusalError(
            f"No label in y is one of the model's classes, such as {model.classes[0].item()!r}."
        )
    return evaluation
