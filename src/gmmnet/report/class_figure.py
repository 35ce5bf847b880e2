"""Draws the classes and their components over the rows."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator

from gmmnet.mixture import Mixture
from gmmnet.models import Model, has_class_scores
from gmmnet.report.evaluation import UNSEEN, predicted_indices
from gmmnet.report.outlines import MOST_READABLE, OUTLINE_DEVIATIONS, Outlines
from gmmnet.report.scene import Scene
from gmmnet.report.style import MUTED, RED, ROUND_STEPS, class_colours, darker, dress
from gmmnet.report.tags import MOST_TAGS, Anchors, tag_classes

_MAP_MULTIPLICATIONS = 2e9  # the most work to spend on shading a plane by the predicted class


def draw_classes(ax: Axes, scene: Scene) -> None:
    own = colours_of(scene.model)  # a clustering's rows may be coloured by more groups than it has clusters
    colours = to_rgba_array([*own, *class_colours(scene.point_classes.max(initial=0) + 1)[len(own) :]])
    names = axis_names(scene)
    ax.set_xlim(*scene.view[:, 0])
    if len(names) == 1:
        anchors = _draw_line(ax, scene, colours)
        ax.set_yticks([])
        dress(ax, names[0], "Density")
    else:
        ax.set_ylim(*scene.view[:, 1])
        anchors = _draw_plane(ax, scene, colours)
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=ROUND_STEPS))
        dress(ax, *names)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=ROUND_STEPS))
    if scene.model.header.kind != "density":
        tag_classes(ax, scene, anchors, colours)


def colours_of(model: Model) -> list[str]:
    """Each class's colour. The background of a region network is grey."""
    if not has_class_scores(model) and "background" in model.metadata:
        return ["#9aa3af", *class_colours(len(model.classes) - 1)]
    return class_colours(len(model.classes))


def axis_names(scene: Scene) -> list[str]:
    name = scene.coordinates.name
    if scene.plane.followed is None:
        return [name(column, 40) for column in range(scene.view.shape[1])]
    return [
        f"Direction {number} (follows {name(column, 28).removesuffix(', warped')})"
        for number, column in enumerate(scene.plane.followed, 1)
    ]


def is_mapped(scene: Scene) -> bool:
    """Whether the plane is the model's whole space, so that each spot in it has one predicted class."""
    is_whole = scene.plane.directions.shape == (2, 2) and not scene.model.header.columns.levels
    return is_whole and len(scene.model.classes) > 1


def is_tangled(outlines: Outlines) -> bool:
    """Whether even one outline for each class is too many to draw."""
    return outlines.are_classes and len(outlines.weights) > MOST_READABLE


def _draw_plane(ax: Axes, scene: Scene, colours: np.ndarray) -> Anchors:
    anchors = _middles(scene.points, scene.point_classes)
    if is_mapped(scene):
        anchors |= _shade_by_prediction(ax, scene, colours)
    _draw_points(ax, scene, colours)
    outlines = scene.outlines
    boldness = min(1, 8 / max(1, len(outlines.weights)))  # many outlines would hide the rows
    for index in reversed(range(0 if is_tangled(outlines) else len(outlines.weights))):
        members = outlines.classes == outlines.classes[index]
        strength = boldness * (outlines.weights[index] / outlines.weights[members].max()) ** 0.3
        colour = colours[outlines.classes[index]]
        ax.add_patch(_outline(outlines.means[index], outlines.covariances[index], colour, strength))
    return {
        index: [*places, *anchors.get(index, [])] for index, places in _middles_and_rims(outlines).items()
    } or anchors


def _middles_and_rims(outlines: Outlines) -> Anchors:
    """For each class, the middle, top and bottom of its heaviest outline."""
    anchors: Anchors = {}
    for index, mean, covariance in zip(
        outlines.classes.tolist(), outlines.means, outlines.covariances, strict=True
    ):
        upwards = OUTLINE_DEVIATIONS * covariance[1] / math.sqrt(covariance[1, 1])
        anchors.setdefault(index, [mean, mean + upwards, mean - upwards])
    return anchors


def _draw_points(ax: Axes, scene: Scene, colours: np.ndarray) -> None:
    visible = ((scene.points >= scene.view[0]) & (scene.points <= scene.view[1])).all(axis=1)
    unseen, flagged = visible & (scene.point_classes == UNSEEN), visible & scene.flagged
    ordinary = visible & ~unseen & ~flagged
    x, y = scene.points.T
    size = float(np.clip(450 / math.sqrt(len(scene.points) + 1), 7, 26))
    alpha = 0.6 if len(x) < 1000 else 0.4
    dots: dict[str, Any] = {"linewidths": 0, "rasterized": True}
    ax.scatter(x[ordinary], y[ordinary], size, c=colours[scene.point_classes[ordinary]], alpha=alpha, **dots)
    ax.scatter(x[flagged], y[flagged], s=1.6 * size, color=RED, **dots)
    ax.scatter(x[unseen], y[unseen], size, color=MUTED, marker="x", linewidths=0.7, rasterized=True)


def _outline(mean: np.ndarray, covariance: np.ndarray, colour: np.ndarray, strength: float) -> Polygon:
    # Unlike a tilt and two radii, this form stays accurate when the axes' units differ hugely.
    deviations = np.sqrt(covariance.diagonal())
    lag = math.acos(np.clip(covariance[0, 1] / deviations[0] / deviations[1], -1, 1))
    angles = np.linspace(0, 2 * math.pi, 72, endpoint=False)[:, None]
    red, green, blue, _ = colour
    return Polygon(
        mean + OUTLINE_DEVIATIONS * deviations * np.cos(angles - [0, lag]),
        facecolor=(red, green, blue, 0.08 * strength**4),
        edgecolor=(*darker(colour), 0.2 + 0.8 * strength),
        linewidth=0.2 + 1.2 * strength,
        zorder=2,
    )


def _shade_by_prediction(ax: Axes, scene: Scene, colours: np.ndarray) -> Anchors:
    model = scene.model
    cost = 8 * len(model.weights) if isinstance(model, Mixture) else 10 * model.parameters
    side = int(np.clip(math.sqrt(_MAP_MULTIPLICATIONS / cost), 50, 500))
    centres = scene.view[0] + (np.arange(side)[:, None] + 0.5) / side * (scene.view[1] - scene.view[0])
    spots = np.stack(np.meshgrid(*centres.T), axis=-1).reshape(-1, 2)
    classes = predicted_indices(model, scene.coordinates.columns.encoded_rows(spots))
    (left, bottom), (right, top) = scene.view
    placing: dict[str, Any] = {"extent": (left, right, bottom, top), "origin": "lower", "aspect": "auto"}
    shades = colours[classes].reshape(side, side, 4)
    alpha = 0.1 if isinstance(model, Mixture) else 0.25
    ax.imshow(shades, alpha=alpha, interpolation="none", **placing)
    return _middles(spots, classes)


def _middles(points: np.ndarray, classes: np.ndarray) -> Anchors:
    """For each large class, its point nearest its median, which unlike the median lies within it."""
    indices, sizes = np.unique(classes[classes >= 0], return_counts=True)
    middles = {}
    for index in indices[np.argsort(-sizes, kind="stable")][:MOST_TAGS].tolist():
        members = points[classes == index]
        distances = np.abs(members - np.median(members, axis=0))
        middles[index] = [members[(distances / (distances.mean(axis=0) + 1e-300)).sum(axis=1).argmin()]]
    return middles


def _draw_line(ax: Axes, scene: Scene, colours: np.ndarray) -> Anchors:
    """With one column there is room for each class's density, over a histogram of its rows."""
    values, outlines = scene.points[:, 0], scene.outlines
    left, right = scene.view[:, 0]
    edges = np.linspace(left, right, int(np.clip(1.5 * math.sqrt(len(values)), 12, 80)))
    peaks = {}
    for index in np.unique(scene.point_classes).tolist():
        counts, _ = np.histogram(values[scene.point_classes == index], edges)
        heights = counts / len(values) / np.diff(edges)
        colour = MUTED if index == UNSEEN else colours[index]
        ax.stairs(heights, edges, fill=True, color=colour, alpha=0.3, linewidth=0)
        peaks[index] = np.array([edges[heights.argmax() :][:2].mean(), heights.max()])
    means, deviations = outlines.means, np.sqrt(outlines.covariances[:, 0])
    line = np.union1d(np.linspace(left, right, 400), means)  # a narrow peak must not fall between
    curves = outlines.weights[:, None] * np.exp(-(((line - means) / deviations) ** 2) / 2) / deviations
    curves /= math.sqrt(2 * math.pi)
    for index in np.unique(outlines.classes).tolist():
        parts = curves[outlines.classes == index]
        if len(parts) > 1:
            ax.plot(line, parts.T, color=colours[index], linewidth=0.8, linestyle=(0, (3, 2)))
        total = parts.sum(axis=0)
        ax.plot(line, total, color=colours[index], linewidth=1.6)
        peaks[index] = np.array([line[total.argmax()], total.max()])
    ax.set_ylim(0, 1.12 * ax.dataLim.ymax)
    headroom = np.array([0, 0.06 * ax.dataLim.ymax])
    return {index: [peak + headroom] for index, peak in peaks.items() if index != UNSEEN}
