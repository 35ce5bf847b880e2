"""One hidden layer against two, on a polygon: both fit it nearby, but only one is zero far away."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from scipy.integrate import cumulative_trapezoid

from gmmnet import regions
from gmmnet.base import progress
from gmmnet.network import Network
from gmmnet.network.activations import RELU, SIGMOID, Activation
from gmmnet.report.style import BLUE, FAINT, INK, MUTED, RED, class_colours, dress
from gmmnet.report.theory_figures.sheet import Cell, TheoryFigure, blank_figure, caption, name_line
from gmmnet.theory.shallow import shallow_network

UNITS = 400
WINDOW = 3  # the shallow networks are fitted on the square that reaches this far
MARGIN = 0.1
HEADER = (
    "radius",
    *(
        f"{name}_{measure}"
        for measure in ("integral", "largest")
        for name in ("relu", "sigmoid", "two_layer")
    ),
)

_SHAFT = ((-1.7, -0.55), (0.2, 0.55))
_HEAD = ((0.2, -1.4), (1.8, 0.0), (0.2, 1.4))
_ARROW = np.array([_SHAFT[0], (0.2, -0.55), *_HEAD, _SHAFT[1], (-1.7, 0.55), _SHAFT[0]])
_FAR = 30
_STEEPNESS = 6
_RIDGE = 1e-6  # of the normal equations' mean diagonal
_PIXELS = 220
_RADII_A_DECADE, _ANGLES, _REPORTED_EVERY = 80, 360, 10
_COLOURS = LinearSegmentedColormap.from_list("signed", [RED, "white", BLUE])
_ORANGE = class_colours(2)[1]


def draw() -> TheoryFigure:
    arrow = regions.union(regions.box(*_SHAFT), regions.hull(_HEAD))
    deep = regions.compile(arrow, "relu", MARGIN)
    radii = np.logspace(-2, 3, 5 * _RADII_A_DECADE + 1)
    with progress.task("Fitting and integrating"):
        networks = [_fitted(RELU, deep), _fitted(SIGMOID, deep), deep]
        integrals, largest = np.stack([_by_radius(network, radii) for network in networks], axis=1)
        shown = radii >= 1
        figure = _plot(networks, radii[shown], integrals[:, shown])
    table = np.vstack([radii, integrals, largest]).T[shown][::_REPORTED_EVERY]
    rows: list[tuple[Cell, ...]] = [tuple(row) for row in table.tolist()]
    return TheoryFigure(figure, HEADER, rows)


def _fitted(unit: Activation, target: Network) -> Network:
    """Random ridges across the window, with least-squares output weights."""
    generator = np.random.default_rng(0)
    angles = generator.uniform(0, 2 * np.pi, UNITS)
    weights = _STEEPNESS * np.column_stack([np.cos(angles), np.sin(angles)])
    biases = _STEEPNESS * generator.uniform(-WINDOW, WINDOW, UNITS)
    points = _square(WINDOW, 100)
    features = unit.apply(points @ weights.T + biases)
    products = features.T @ features
    products += _RIDGE * products.diagonal().mean() * np.eye(UNITS)
    outputs = np.linalg.solve(products, features.T @ _values(target, points))
    return shallow_network(f"shallow {unit.name}", weights, biases, unit, outputs)


def _by_radius(network: Network, radii: np.ndarray) -> np.ndarray:
    """(2, radii): the integral of f² over each disc, and the largest |f| on its rim."""
    angles = (np.arange(_ANGLES) + 0.5) * 2 * np.pi / _ANGLES
    points = radii[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    values = _values(network, points.reshape(-1, 2)).reshape(len(radii), _ANGLES)
    integrals = cumulative_trapezoid((values**2).mean(axis=1), np.pi * radii**2, initial=0)
    return np.stack([integrals, np.abs(values).max(axis=1)])


def _values(network: Network, points: np.ndarray) -> np.ndarray:
    return network.scores(points)[:, -1].astype(np.float64)


def _square(reach: float, side: int) -> np.ndarray:
    """(side², 2): the centres of the square's pixels, row by row."""
    ticks = reach * (2 * np.arange(side) + 1 - side) / side
    return np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)


def _plot(networks: Sequence[Network], radii: np.ndarray, integrals: np.ndarray) -> Figure:
    figure = blank_figure(10.2, 5.4)
    axes = figure.subplot_mosaic("abe;cde", width_ratios=[1, 1, 1.25])
    _, shallow, deep = networks
    deep_units = " + ".join(map(str, deep.hidden_units))
    panels = {
        "a": (shallow, WINDOW, f"One layer, {UNITS} sigmoids"),
        "b": (shallow, _FAR, "The same, from afar"),
        "c": (deep, WINDOW, f"Two layers, {deep_units} ReLUs"),
        "d": (deep, _FAR, "The same, from afar"),
    }
    for key, (network, reach, title) in panels.items():
        image = _map(axes[key], network, reach)
        caption(axes[key], title)
    bar = figure.colorbar(
        image, ax=[axes["b"], axes["d"]], shrink=0.5, extend="both", ticks=[-1, 0, 1], pad=0.06
    )
    bar.ax.set_title("f", style="italic", color=INK, pad=12)
    bar.ax.tick_params(color=FAINT, labelcolor=MUTED)
    bar.ax.spines[:].set_color(FAINT)

    ax = axes["e"]
    names = (f"one layer,\n{UNITS} ReLUs", f"one layer,\n{UNITS} sigmoids", "two layers")
    for name, integral, colour in zip(names, integrals, (_ORANGE, RED, BLUE), strict=True):
        ax.loglog(radii, integral, color=colour, linewidth=2)
        name_line(ax, name, (radii[-1], integral[-1]), colour)
    ax.set_xlim(radii[0], radii[-1])
    ax.minorticks_off()
    ax.grid(axis="y", color=FAINT, linewidth=0.4)
    dress(ax, "radius", "")
    caption(ax, "Integral of f² over a disc")
    return figure


def _map(ax: Axes, network: Network, reach: float) -> AxesImage:
    values = _values(network, _square(reach, _PIXELS)).reshape(_PIXELS, _PIXELS)
    extent = (-reach, reach, -reach, reach)
    image = ax.imshow(
        values, _COLOURS, vmin=-1, vmax=1, origin="lower", extent=extent, interpolation="bilinear"
    )
    outline = _ARROW if reach == WINDOW else WINDOW * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])
    ax.plot(*outline.T, color=INK, linewidth=0.7)
    ax.set(xticks=[-reach, 0, reach], yticks=[-reach, 0, reach])
    ax.spines[:].set_color(FAINT)
    ax.tick_params(color=FAINT, labelcolor=MUTED)
    return image
