"""What the picture of the classes holds: rows and components, flattened into the most telling plane."""

from dataclasses import dataclass

import numpy as np

from gmmnet.base.fields import finite_array
from gmmnet.mixture import Mixture
from gmmnet.models import Model, fit_record, has_class_scores
from gmmnet.report.coordinates import Coordinates
from gmmnet.report.evaluation import BLANK, predicted_indices
from gmmnet.report.outlines import OUTLINE_DEVIATIONS, Outlines, own_outlines, row_outlines, untangled
from gmmnet.report.projection import Plane
from gmmnet.report.row_projection import plane_for
from gmmnet.report.sample import Sample

_MOST_POINTS = 4000


@dataclass(frozen=True, eq=False)
class Scene:
    model: Model
    coordinates: Coordinates
    plane: Plane  # in those coordinates
    points: np.ndarray  # (points, d)
    point_classes: np.ndarray  # (points,) the label's class index, else the predicted one, or UNSEEN
    flagged: np.ndarray  # (points,) outliers; only a model of one class has any, to keep the others clear
    outlines: Outlines
    is_reshaped: bool  # whether the model was tuned, and has not kept its components as they were before
    view: np.ndarray  # (2, d) the lowest and highest coordinates shown
    filled: int  # points whose blank cells were filled in
    dropped: int  # rows left out because of blank cells

    @property
    def beyond_view(self) -> int:
        return int(((self.points < self.view[0]) | (self.points > self.view[1])).any(axis=1).sum())


def compose(model: Model, sample: Sample) -> Scene | None:
    """None if there is nothing to show, as for a compiled network without rows."""
    rows, truth = sample.rows[:_MOST_POINTS], sample.truth[:_MOST_POINTS]
    # Tuned widths say little of where rows lie, so labels come from the model but shapes from its first fit.
    fit = model.likelihood_fit if isinstance(model, Mixture) else model
    is_reshaped = isinstance(model, Mixture) and fit is model and bool(fit_record(model).get("tuning"))
    coordinates = Coordinates.of(fit, rows)
    complete = np.isfinite(np.asarray(rows)).all(axis=1)
    # In a plane of two columns, a filled cell would pass for a measured one.
    placed = complete | (isinstance(model, Mixture) and coordinates.width > 2)
    rows, truth = rows[placed], truth[placed]
    predicted = predicted_indices(model, rows)
    point_classes = np.where(truth == BLANK, predicted, truth)
    flagged = np.zeros(len(rows), bool)
    if len(model.classes) == 1 and model.outlier_threshold is not None:
        flagged = model.outlier(rows)
    shown, spots = fit, coordinates.locate(rows)
    if isinstance(fit, Mixture):
        shown = coordinates.gaussians(fit)
        spots = np.where(np.isnan(spots), _class_means(shown)[predicted], spots)
    plane = plane_for(shown, spots[:0] if sample.is_drawn else spots, point_classes)
    points, outlines = plane.project(spots), own_outlines(shown, plane)
    if isinstance(model, Mixture) and is_reshaped and not sample.is_drawn:
        outlines = row_outlines(model, outlines, rows, points, point_classes)
    outlines = untangled(outlines) if points.shape[1] == 2 else outlines
    view = _view(points, _landmarks(model, outlines))
    if view is None:
        return None
    filled, dropped = int((placed & ~complete).sum()), int((~placed).sum())
    return Scene(
        model,
        coordinates,
        plane,
        points,
        point_classes,
        flagged,
        outlines,
        is_reshaped,
        view,
        filled,
        dropped,
    )


def _class_means(mixture: Mixture) -> np.ndarray:
    components = mixture.components
    weights, starts = np.exp(components.log_weights)[:, None], components.class_bounds[:-1]
    return np.add.reduceat(weights * components.means, starts) / np.add.reduceat(weights, starts)


def _landmarks(model: Model, outlines: Outlines) -> np.ndarray:
    """(any, d): the corners of the outlines, or of a flat map."""
    if not has_class_scores(model):
        corners = finite_array(model.metadata.get("bounds", []), "The network's bounds", np.float64)
        return corners if corners.shape == (2, model.header.columns.width) == (2, 2) else outlines.means
    reach = (OUTLINE_DEVIATIONS + 0.3) * np.sqrt(np.diagonal(outlines.covariances, axis1=1, axis2=2))
    return np.concatenate([outlines.means - reach, outlines.means + reach])


def _view(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray | None:
    """The landmarks and the bulk of the points, with stragglers as far as they leave those readable."""
    everything = np.concatenate([points, landmarks])
    if not len(everything):
        return None
    low, high = _box(np.concatenate([landmarks, _box(points, 0.25 if len(landmarks) else 0.02)]))
    span = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    near = ((everything >= low - 0.35 * span) & (everything <= high + 0.35 * span)).all(axis=1)
    low, high = _box(np.concatenate([[low, high], everything[near]]))
    return np.stack([low - 0.04 * span, high + 0.04 * span])


def _box(points: np.ndarray, tail: float = 0) -> np.ndarray:
    """(2, d) the corners around all but a share `tail` at each side. No points have no corners."""
    return np.quantile(points, [tail, 1 - tail], axis=0, method="nearest") if len(points) else points
