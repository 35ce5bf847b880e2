"""The shapes that stand for a mixture's components in a plane."""

from dataclasses import dataclass

import numpy as np

from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.report.projection import Plane

OUTLINE_DEVIATIONS = 2  # in a plane, an ellipse this wide holds 86% of a Gaussian
_MOST_OUTLINES = 400
MOST_READABLE = 16
_FEWEST_MEMBERS = 5
_STRAY = 10  # median absolute deviations: a row this far out would make an outline all its own


@dataclass(frozen=True, eq=False)
class Outlines:
    """The heaviest components, heaviest first."""

    weights: np.ndarray  # (k,)
    means: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d, d)
    classes: np.ndarray  # (k,) class indices
    follow_rows: bool = False  # whether these describe each component's rows, and not its parameters
    are_classes: bool = False  # whether each stands for all of a class's components


def own_outlines(model: Model, plane: Plane) -> Outlines:
    if not isinstance(model, Mixture):
        size = plane.directions.shape[1]
        return Outlines(np.empty(0), np.empty((0, size)), np.empty((0, size, size)), np.empty(0, np.intp))
    shown = _heaviest(model)
    return Outlines(
        model.weights[shown],
        plane.project(model.means[shown]),
        plane.project_covariances(model)[shown],
        np.searchsorted(model.classes, model.labels[shown]),
    )


def untangled(outlines: Outlines) -> Outlines:
    """Where there are too many to read, each class gets one, with the mean and covariance of all its own."""
    classes, owners = np.unique(outlines.classes, return_inverse=True)
    if len(owners) <= max(MOST_READABLE, len(classes)) or len(classes) == 1:
        return outlines
    weights = np.bincount(owners, outlines.weights)
    shares = (owners == np.arange(len(classes))[:, None]) * outlines.weights / weights[:, None]
    means = shares @ outlines.means
    offsets = outlines.means - means[owners]
    covariances = np.tensordot(shares, outlines.covariances + offsets[:, :, None] * offsets[:, None], 1)
    order = np.argsort(-weights, kind="stable")
    return Outlines(
        weights[order], means[order], covariances[order], classes[order], outlines.follow_rows, True
    )


def row_outlines(
    mixture: Mixture, own: Outlines, rows: np.ndarray, points: np.ndarray, classes: np.ndarray
) -> Outlines:
    """The mean and covariance of the rows that each component scores best within their class.

    Tuning stretches and moves components to sharpen boundaries, until their own outlines say little of
    where any row lies. This is for an older model, which has not kept its fit from before tuning. Its own
    outlines are still what is drawn if no component has enough rows.
    """
    shown = _heaviest(mixture)
    apart = mixture.replace(
        weights=own.weights / own.weights.sum(),
        means=mixture.means[shown],
        **mixture.family.arguments(mixture.family.take(mixture.stack, shown)),
        labels=range(len(shown)),
        kind_of_model="clusters",
        log_levels=mixture.tables and mixture.tables.logs[shown],
    )
    eligible = classes[:, None] == own.classes
    owners = np.where(eligible, apart.log_joint(rows), -np.inf).argmax(axis=1)
    groups = [_without_strays(points[(owners == index) & eligible[:, index]]) for index in range(len(shown))]
    sizes = np.array([len(group) for group in groups])
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= _FEWEST_MEMBERS)]
    if not len(kept):
        return own
    return Outlines(
        weights=sizes[kept] / len(rows),
        means=np.stack([groups[index].mean(axis=0) for index in kept]),
        # A trace of the component's own spread keeps the outline of equal rows from vanishing.
        covariances=np.stack([np.atleast_2d(np.cov(groups[index].T)) for index in kept])
        + 1e-3 * own.covariances[kept],
        classes=own.classes[kept],
        follow_rows=True,
    )


def _heaviest(mixture: Mixture) -> np.ndarray:
    return np.argsort(-mixture.weights, kind="stable")[
        : min(_MOST_OUTLINES, np.count_nonzero(mixture.weights))
    ]


def _without_strays(points: np.ndarray) -> np.ndarray:
    if not len(points):
        return points
    distances = np.abs(points - np.median(points, axis=0))
    return points[(distances <= _STRAY * np.median(distances, axis=0)).all(axis=1)]
