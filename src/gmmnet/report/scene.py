"""What the picture of the classes holds: rows and components, flattened into the most telling plane."""

from dataclasses import dataclass

import numpy as np

from gmmnet.fields import finite_array
from gmmnet.mixture import Mixture
from gmmnet.report.evaluation import BLANK, Model, has_class_scores, predicted_indices
from gmmnet.report.projection import MOST_COLUMNS, Plane, most_telling_plane
from gmmnet.report.sample import Sample, width_of

OUTLINE_DEVIATIONS = 2  # in a plane, an ellipse this wide holds 86% of its component
_MOST_POINTS = 4000
_MOST_OUTLINES = 400
_FARTHEST = 1e150  # past this, squares and differences overflow


@dataclass(frozen=True, eq=False)
class Outlines:
    """The heaviest components, heaviest first."""

    weights: np.ndarray  # (k,)
    means: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d, d)
    classes: np.ndarray  # (k,) class indices


@dataclass(frozen=True, eq=False)
class Scene:
    model: Model
    plane: Plane
    points: np.ndarray  # (points, d)
    point_classes: np.ndarray  # (points,) the label's class index, else the predicted one, or UNSEEN
    flagged: np.ndarray  # (points,) outliers; only a model of one class has any, to keep the others clear
    outlines: Outlines
    view: np.ndarray  # (2, d) the lowest and highest coordinates shown
    filled: int  # points whose blank cells were filled in
    dropped: int  # rows left out because of blank cells

    @property
    def beyond_view(self) -> int:
        return int(((self.points < self.view[0]) | (self.points > self.view[1])).any(axis=1).sum())


def compose(model: Model, sample: Sample) -> Scene | None:
    """None if there is nothing to show, as for a compiled network without rows."""
    rows, truth = sample.rows[:_MOST_POINTS], sample.truth[:_MOST_POINTS]
    complete = np.isfinite(rows).all(axis=1)
    # In a plane of two columns, a filled cell would pass for a measured one.
    placed = complete | (isinstance(model, Mixture) and width_of(model) > 2)
    rows, truth = rows[placed], truth[placed]
    predicted = predicted_indices(model, rows)
    point_classes = np.where(truth == BLANK, predicted, truth)
    flagged = np.zeros(len(rows), bool)
    if len(model.classes) == 1 and model.outlier_threshold is not None:
        flagged = model.outlier(rows)
    if isinstance(model, Mixture):
        plane = most_telling_plane(model)
        rows = np.where(np.isnan(rows), _class_means(model)[predicted], rows)
    elif len(rows) > 2:
        plane = most_telling_plane(_stand_in(rows, point_classes))
    else:
        plane = Plane.of_first_columns(width_of(model))
    points = np.clip(np.nan_to_num(plane.project(rows), nan=np.inf), -_FARTHEST, _FARTHEST)
    outlines = _outlines(model, plane)
    view = _view(points, _landmarks(model, outlines))
    if view is None:
        return None
    filled, dropped = int((placed & ~complete).sum()), int((~placed).sum())
    return Scene(model, plane, points, point_classes, flagged, outlines, view, filled, dropped)


def _class_means(mixture: Mixture) -> np.ndarray:
    components = mixture._components
    weights, starts = np.exp(components.log_weights)[:, None], components.class_bounds[:-1]
    return np.add.reduceat(weights * components.means, starts) / np.add.reduceat(weights, starts)


def _stand_in(rows: np.ndarray, classes: np.ndarray) -> Mixture:
    """One Gaussian a class from the rows themselves, because a network no longer has components."""
    low, high = np.quantile(rows, 0.01, 0, method="higher"), np.quantile(rows, 0.99, 0, method="lower")
    rows = np.clip(np.clip(rows, low, high), -_FARTHEST, _FARTHEST)
    _, groups, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.stack([rows[groups == group].mean(axis=0) for group in range(len(sizes))])
    residuals, spread = rows - means[groups], rows.var(axis=0)
    variances = residuals.var(axis=0) + np.where(spread > 0, 1e-3 * spread, 1)
    count, width = rows.shape
    if width > MOST_COLUMNS:
        return Mixture(sizes / count, means, np.tile(variances, (len(sizes), 1)), range(len(sizes)))
    # With few rows for their columns, unshrunk discriminants would separate even noise.
    pooled = (residuals.T @ residuals + width * np.diag(variances)) / (count + width)
    return Mixture(sizes / count, means, pooled[None], range(len(sizes)))


def _outlines(model: Model, plane: Plane) -> Outlines:
    if not isinstance(model, Mixture):
        size = plane.directions.shape[1]
        return Outlines(np.empty(0), np.empty((0, size)), np.empty((0, size, size)), np.empty(0, np.intp))
    shown = np.argsort(-model.weights, kind="stable")[: min(_MOST_OUTLINES, np.count_nonzero(model.weights))]
    return Outlines(
        model.weights[shown],
        plane.project(model.means[shown]),
        plane.project_covariances(model)[shown],
        np.searchsorted(model.classes, model.labels[shown]),
    )


def _landmarks(model: Model, outlines: Outlines) -> np.ndarray:
    """(any, d): what must be in view whatever the rows are: the outlines, or a flat map's corners."""
    if not has_class_scores(model):
        corners = finite_array(model.metadata.get("bounds", []), "The network's bounds", np.float64)
        return corners if corners.shape == (2, width_of(model)) == (2, 2) else outlines.means
    reach = (OUTLINE_DEVIATIONS + 0.3) * np.sqrt(np.diagonal(outlines.covariances, axis1=1, axis2=2))
    return np.concatenate([outlines.means - reach, outlines.means + reach])


def _view(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray | None:
    """The landmarks and the bulk of the points, with stragglers as far as they leave those readable."""
    core = landmarks
    if len(points):
        tail = 0.25 if len(landmarks) else 0.02
        core = np.concatenate([landmarks, np.quantile(points, [tail, 1 - tail], axis=0, method="nearest")])
    if not len(core):
        return None
    low, high = core.min(axis=0), core.max(axis=0)
    span = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    near = points[((points >= low - 0.3 * span) & (points <= high + 0.3 * span)).all(axis=1)]
    shown = np.concatenate([core, near])
    return np.stack([shown.min(axis=0) - 0.04 * span, shown.max(axis=0) + 0.04 * span])
