"""Draws the classes and their components over the rows."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator

from gmmnet.mixture import Mixture
from gmmnet.report.evaluation import UNSEEN, Model, is_density, predicted_indices
from gmmnet.report.scene import OUTLINE_DEVIATIONS, Scene
from gmmnet.report.style import LITERAL, MUTED, RED, class_colours, dress, shorten, size_in_points, text_width

_MOST_TAGS = 40
_TAG_SHIFTS = [(0, 0), (0, 1), (0, -1), (0.7, 0), (-0.7, 0), (0, 2), (0, -2)]  # in tag widths and heights
_MAP_MULTIPLICATIONS = 2e9  # the most work to spend on shading a plane by the predicted class


def draw_classes(ax: Axes, scene: Scene) -> None:
    colours = to_rgba_array(colours_of(scene.model))
    names = axis_names(scene)
    ax.set_xlim(*scene.view[:, 0])
    if len(names) == 1:
        anchors = _draw_line(ax, scene, colours)
        ax.set_yticks([])
        dress(ax, names[0], "Density")
    else:
        ax.set_ylim(*scene.view[:, 1])
        anchors = _draw_plane(ax, scene, colours)
        ax.yaxis.set_major_locator(MaxNLocator(5))
        dress(ax, *names)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    if not is_density(scene.model):
        _tag_classes(ax, scene.model, anchors, colours)


def colours_of(model: Model) -> list[str]:
    """Each class's colour. The background of a region network is grey."""
    if not isinstance(model, Mixture) and model.output == "raw" and "background" in model.metadata:
        return ["#9aa3af", *class_colours(len(model.classes) - 1)]
    return class_colours(len(model.classes))


def axis_names(scene: Scene) -> list[str]:
    def name(column: int, width: int) -> str:
        return shorten(scene.model.columns[column], width) if scene.model.columns else f"column {column + 1}"

    if scene.plane.followed is None:
        return [name(column, 40) for column in range(scene.view.shape[1])]
    return [
        f"Direction {number} (follows {name(first, 16)}, {name(second, 16)})"
        for number, (first, second) in enumerate(scene.plane.followed, 1)
    ]


def is_mapped(scene: Scene) -> bool:
    """Whether the plane is the model's whole space, so that each spot in it has one predicted class."""
    return scene.plane.directions.shape == (2, 2) and len(scene.model.classes) > 1


def _draw_plane(ax: Axes, scene: Scene, colours: np.ndarray) -> dict[int, np.ndarray]:
    """Returns where to name each class, the most important first."""
    anchors = _middles(scene.points, scene.point_classes)
    if is_mapped(scene):
        anchors |= _shade_by_prediction(ax, scene, colours)
    _draw_points(ax, scene, colours)
    outlines = scene.outlines
    for index in reversed(range(len(outlines.weights))):
        members = outlines.classes == outlines.classes[index]
        strength = math.sqrt(outlines.weights[index] / outlines.weights[members].max())
        colour = colours[outlines.classes[index]]
        ax.add_patch(_outline(outlines.means[index], outlines.covariances[index], colour, strength))
    classes, heaviest = np.unique(outlines.classes, return_index=True)
    order = np.argsort(heaviest)
    return dict(zip(classes[order].tolist(), outlines.means[heaviest[order]], strict=True)) or anchors


def _draw_points(ax: Axes, scene: Scene, colours: np.ndarray) -> None:
    visible = ((scene.points >= scene.view[0]) & (scene.points <= scene.view[1])).all(axis=1)
    unseen, flagged = visible & (scene.point_classes == UNSEEN), visible & scene.flagged
    ordinary = visible & ~unseen & ~flagged
    x, y = scene.points.T
    size = float(np.clip(450 / math.sqrt(len(scene.points) + 1), 7, 26))
    dots: dict[str, Any] = {"linewidths": 0, "rasterized": True}
    ax.scatter(x[ordinary], y[ordinary], size, c=colours[scene.point_classes[ordinary]], alpha=0.55, **dots)
    ax.scatter(x[flagged], y[flagged], s=1.6 * size, color=RED, **dots)
    ax.scatter(x[unseen], y[unseen], size, color=MUTED, marker="x", linewidths=0.7, rasterized=True)


def _outline(mean: np.ndarray, covariance: np.ndarray, colour: np.ndarray, strength: float) -> Polygon:
    # Unlike an angle and two radii, a Cholesky factor stays accurate when the axes' units differ hugely.
    angles = np.linspace(0, 2 * math.pi, 72, endpoint=False)
    circle = OUTLINE_DEVIATIONS * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    red, green, blue, _ = colour
    return Polygon(
        mean + circle @ np.linalg.cholesky(covariance).T,
        facecolor=(red, green, blue, 0.07 * strength),
        edgecolor=(red, green, blue, 0.45 + 0.55 * strength),
        linewidth=0.5 + 0.9 * strength,
        zorder=2,
    )


def _shade_by_prediction(ax: Axes, scene: Scene, colours: np.ndarray) -> dict[int, np.ndarray]:
    model = scene.model
    cost = 8 * len(model.weights) if isinstance(model, Mixture) else 10 * model.parameters
    side = int(np.clip(math.sqrt(_MAP_MULTIPLICATIONS / cost), 50, 500))
    centres = scene.view[0] + (np.arange(side)[:, None] + 0.5) / side * (scene.view[1] - scene.view[0])
    spots = np.stack(np.meshgrid(*centres.T), axis=-1).reshape(-1, 2)
    classes = predicted_indices(model, spots)
    (left, bottom), (right, top) = scene.view
    shades = colours[classes].reshape(side, side, 4)
    alpha = 0.1 if isinstance(model, Mixture) else 0.25
    ax.imshow(shades, extent=(left, right, bottom, top), origin="lower", aspect="auto", alpha=alpha)
    return _middles(spots, classes)


def _middles(points: np.ndarray, classes: np.ndarray) -> dict[int, np.ndarray]:
    """For each large class, its point nearest its median, which unlike the median lies within it."""
    indices, sizes = np.unique(classes[classes >= 0], return_counts=True)
    middles = {}
    for index in indices[np.argsort(-sizes, kind="stable")][:_MOST_TAGS].tolist():
        members = points[classes == index]
        distances = np.abs(members - np.median(members, axis=0))
        middles[index] = members[(distances / (distances.mean(axis=0) + 1e-300)).sum(axis=1).argmin()]
    return middles


def _draw_line(ax: Axes, scene: Scene, colours: np.ndarray) -> dict[int, np.ndarray]:
    """With one column there is room for each class's density, over a histogram of its rows."""
    values, outlines = scene.points[:, 0], scene.outlines
    left, right = scene.view[:, 0]
    edges = np.linspace(left, right, int(np.clip(1.5 * math.sqrt(len(values)), 12, 80)))
    anchors = {}
    for index in _middles(scene.points, scene.point_classes):
        counts, _ = np.histogram(values[scene.point_classes == index], edges)
        heights = counts / len(values) / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=colours[index], alpha=0.3, linewidth=0)
        anchors[index] = np.array([edges[heights.argmax() :][:2].mean(), heights.max()])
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
        anchors[index] = np.array([line[total.argmax()], total.max()])
    ax.set_ylim(0, 1.12 * ax.dataLim.ymax)
    return {index: peak + np.array([0, 0.06 * ax.dataLim.ymax]) for index, peak in anchors.items()}


def _tag_classes(ax: Axes, model: Model, anchors: dict[int, np.ndarray], colours: np.ndarray) -> None:
    """Name classes where they lie, so that colour is not needed. A tag with no free spot is left out."""
    size, letters = (9.5, 18) if len(anchors) <= 12 else (7.5, 12)
    frame = size_in_points(ax)
    taken: list[tuple[np.ndarray, np.ndarray]] = []
    for index, anchor in anchors.items():
        name = shorten(model.classes[index], letters)
        extent = size * np.array([0.62 * text_width(name) + 0.9, 1.7])
        home = ax.transLimits.transform(anchor) * frame
        spots = (np.clip(home + extent * shift, extent / 2, frame - extent / 2) for shift in _TAG_SHIFTS)
        spot = next((spot for spot in spots if _is_free(spot, extent, taken)), None)
        if spot is None or len(taken) == _MOST_TAGS:
            continue
        taken.append((spot, extent))
        box = {"boxstyle": "round,pad=0.25", "fc": (1, 1, 1, 0.9), "ec": colours[index], "lw": 0.8}
        x, y = spot / frame
        ax.text(
            x, y, name, transform=ax.transAxes, ha="center", va="center", size=size, weight="bold",
            color=0.75 * colours[index, :3], bbox=box, in_layout=False, **LITERAL,
        )  # fmt: skip


def _is_free(spot: np.ndarray, extent: np.ndarray, taken: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    return all((np.abs(spot - other) >= 0.499 * (extent + size)).any() for other, size in taken)
