"""The price of a fixed width: the digits of the largest weight against the error."""

from itertools import product
from operator import floordiv

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmmnet import theory
from gmmnet.base import progress
from gmmnet.report.style import BLUE, FAINT, INK, MUTED, class_colours, dress
from gmmnet.report.theory_figures.sheet import Cell, TheoryFigure, blank_figure, caption, name_line
from gmmnet.theory.fixed_width.activation import flatness
from gmmnet.theory.fixed_width.big import WORKING_BITS, gmp, precision

DIMENSIONS = (1, 2, 3)
ERRORS = (0.2, 0.1, 0.05, 0.02, 0.01)
HEADER = ("d", "error", "sampled_error", "first_layer", "second_layer", "bits")

_FORMULA = r"$F(x) = \sin(3x_1 + 2x_d^2)\,\cos(2\bar{x})$"


def draw() -> TheoryFigure:
    rows: list[tuple[Cell, ...]] = []
    with progress.task("Building fixed-width networks", len(DIMENSIONS) * len(ERRORS)) as advance:
        for dimensions, error in product(DIMENSIONS, ERRORS):
            network = theory.fixed_width_network(_target, dimensions, error)
            rows.append((dimensions, error, network.sampled_error, *network.widths, network.bits))
            advance(1)
    return TheoryFigure(_plot(np.array(rows, float)), HEADER, rows)


def _target(x: np.ndarray) -> np.ndarray:
    return np.sin(3 * x[:, 0] + 2 * x[:, -1] ** 2) * np.cos(2 * x.mean(axis=1))


def _plot(table: np.ndarray) -> Figure:
    figure = blank_figure(9.6, 5.2)
    axes = figure.subplot_mosaic("ac;bc", width_ratios=[1, 1.3])
    _plot_activation(axes["a"])
    _plot_slope(axes["b"])
    _plot_bits(axes["c"], table)
    return figure


def _plot_activation(ax: Axes) -> None:
    arguments = np.linspace(-20, 20, 801)
    ax.plot(arguments, [float(theory.universal_activation(x)) for x in arguments.tolist()], color=INK)
    ax.set(xlim=(-20, 20), ylim=(0, 1), yticks=[0, 0.5, 1])
    dress(ax, "x", "σ(x)")
    caption(ax, "One smooth activation for every target")


def _plot_slope(ax: Axes) -> None:
    """Zoom in on the stretch of the activation that the finest network for d = 1 reads."""
    (first,), (lookup, *_), _ = theory.fixed_width_network(_target, 1, ERRORS[-1]).layers
    hidden = (theory.universal_activation(first.at([x], WORKING_BITS)) for x in (0, 1))
    start, end = (lookup.at([value], WORKING_BITS) for value in hidden)
    code = floordiv(*start.as_integer_ratio())
    offsets = np.linspace(float(start - code), float(end - code), 401)
    with precision(flatness(code) + WORKING_BITS):
        values = [theory.universal_activation(code + gmp().mpfr(offset)) for offset in offsets.tolist()]
        rises = [float(gmp().mul_2exp(value - values[0], flatness(code))) for value in values]
    ax.plot(offsets, np.gradient(rises, offsets), color=BLUE)
    dress(ax, f"x − m, for a whole number m of {code.bit_length()} bits", "")
    ax.set_ylabel(rf"σ′(x) $\cdot\, 2^{{{flatness(code)}}}$", parse_math=True)
    caption(ax, "Far out, its slope traces F for d = 1")


def _plot_bits(ax: Axes, table: np.ndarray) -> None:
    for dimensions, colour in zip(DIMENSIONS, class_colours(len(DIMENSIONS)), strict=True):
        _, errors, _, first, second, bits = table[table[:, 0] == dimensions].T
        ax.loglog(errors, bits, "o-", color=colour, linewidth=2, markersize=4, clip_on=False)
        name_line(
            ax, f"d = {dimensions}\n{first[-1]:.0f} + {second[-1]:.0f} units", (errors[-1], bits[-1]), colour
        )
    float64_bits = np.finfo(np.float64).maxexp
    ax.axhline(float64_bits, color=MUTED, linewidth=0.9, linestyle="--")
    ax.text(0.047, 1.15 * float64_bits, "float64 overflows", color=MUTED, fontsize=9)
    ax.text(0.03, 0.96, _FORMULA, transform=ax.transAxes, va="top", color=INK)
    ax.set_xticks(ERRORS, map(str, ERRORS))
    ax.set_xlim(1.1 * ERRORS[0], ERRORS[-1])
    ax.minorticks_off()
    ax.grid(axis="y", color=FAINT, linewidth=0.4)
    dress(ax, "error allowed on the unit cube, ε", "bits in the largest weight")
    caption(ax, "The widths stay fixed, and the weights grow")
