"""Names the classes where they lie in a picture, so that it needs neither a legend nor colour vision."""

from itertools import islice

import numpy as np
from matplotlib.axes import Axes

from gmmnet.report.scene import Scene
from gmmnet.report.style import LITERAL, darker, shorten, size_in_points, text_width

# For each class index, the most important first: the places that would stand for it, in data coordinates.
Anchors = dict[int, list[np.ndarray]]

MOST_TAGS = 26
_FEW_TAGS = 12
_MOST_TRIED_ROWS = 60
_NEIGHBOURS = 25
_FOREIGN_COST = (
    6  # a tag among another class's rows misleads, where one far from its own middle only looks odd
)
_GRID = 30  # spots along each side, for a tag that has no room among its own rows


def tag_classes(ax: Axes, scene: Scene, anchors: Anchors, colours: np.ndarray) -> None:
    """Spots and extents are in points from the lower left."""
    size, letters = (9.5, 18) if len(anchors) <= _FEW_TAGS else (8.5, 12)
    frame = size_in_points(ax)
    taken: list[tuple[np.ndarray, np.ndarray]] = []
    for index, places in islice(anchors.items(), MOST_TAGS):
        name = shorten(scene.model.classes[index], letters)
        extent = size * np.array([0.62 * text_width(name) + 0.9, 1.7])
        own = np.clip(_own_spots(ax, scene, index, places), extent / 2, frame - extent / 2)
        grid = np.stack(np.meshgrid(*np.linspace(extent / 2, frame - extent / 2, _GRID).T), axis=-1)
        grid = grid.reshape(-1, 2)
        spots = np.concatenate([own, grid[np.argsort(np.hypot(*(grid - own[0]).T), kind="stable")]])
        is_free = np.ones(len(spots), bool)
        for other, other_extent in taken:
            is_free &= (np.abs(spots - other) >= 0.499 * (extent + other_extent)).any(axis=1)
        if is_free.any():
            spot = spots[is_free.argmax()]
            taken.append((spot, extent))
            if is_free.argmax() >= len(own):
                line = np.array([spot, own[0]]).T / frame[:, None]
                ax.plot(
                    *line, transform=ax.transAxes, color=darker(colours[index]), linewidth=0.7, zorder=2.5
                )
            _write(ax, spot / frame, name, size, colours[index])


def _own_spots(ax: Axes, scene: Scene, index: int, places: list[np.ndarray]) -> np.ndarray:
    """(any, 2) the class's places and some of its rows. The best are near its middle, and not others'."""
    frame = size_in_points(ax)
    spots = ax.transLimits.transform(places) * frame
    if len(spots) == 1 or len(scene.points) <= _NEIGHBOURS:
        return spots
    dots, is_own = ax.transLimits.transform(scene.points) * frame, scene.point_classes == index
    is_shown = ((dots > 0) & (dots < frame)).all(axis=1)
    spots = np.concatenate([spots, dots[is_own & is_shown][:_MOST_TRIED_ROWS]])
    nearest = np.argpartition(np.abs(dots - spots[:, None]).sum(axis=2), _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    distances = np.hypot(*(spots - spots[0]).T)
    costs = _FOREIGN_COST * (~is_own[nearest]).mean(axis=1) + distances / (np.median(distances) or 1)
    return spots[np.argsort(costs, kind="stable")]


def _write(ax: Axes, position: np.ndarray, name: str, size: float, colour: np.ndarray) -> None:
    box = {"boxstyle": "round,pad=0.25", "facecolor": (1, 1, 1, 0.9), "edgecolor": colour, "linewidth": 0.8}
    tag = ax.text(position[0], position[1], name, transform=ax.transAxes, ha="center", va="center", **LITERAL)
    tag.set(size=size, weight="bold", color=darker(colour), bbox=box, in_layout=False)
