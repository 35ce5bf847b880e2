"""The depth figure in three lines: the deep network, the best shallow one, and the lower bound."""

import numpy as np
from matplotlib.figure import Figure

from gmmnet import theory
from gmmnet.report.style import BLUE, INK, RED
from gmmnet.report.theory_figures import depth
from gmmnet.report.theory_figures.sheet import Cell, TheoryFigure, blank_figure, name_line
from gmmnet.theory import Bump

DIMENSIONS = range(2, 25, 2)
HEADER = ("n", "one_layer", "rank_bound", "two_layers")


def draw() -> TheoryFigure:
    rows = depth.measured_rows(_row, DIMENSIONS)
    return TheoryFigure(_plot(*np.array(rows, float).T), HEADER, rows)


def _row(bump: Bump) -> tuple[Cell, ...]:
    return (
        bump.dimensions,
        depth.BEST_SHALLOW.width(bump),
        theory.rank_width_bound(bump, depth.ERROR),
        sum(theory.deep_network(bump).hidden_units),
    )


def _plot(n: np.ndarray, shallow: np.ndarray, bound: np.ndarray, deep: np.ndarray) -> Figure:
    figure = blank_figure(6.6, 3.8)
    ax = figure.subplots()
    lines = (
        (shallow, "one hidden layer,\nthe best that we build", INK, "-", 9),
        (bound, "one hidden layer,\nthe lower bound", RED, "--", 0),
        (deep, "two hidden layers", BLUE, "-", 0),
    )
    for units, name, colour, dashes, lift in lines:
        ax.plot(n, units, dashes, color=colour, linewidth=2.2)
        last = np.flatnonzero(~np.isnan(units))[-1]
        name_line(ax, name, (n[last], units[last]), colour, lift)
    depth.dress_axes(ax, n)
    ax.yaxis.set_major_formatter("{x:,.0f}")
    return figure
