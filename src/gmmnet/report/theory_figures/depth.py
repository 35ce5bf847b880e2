"""Units against dimension: what one hidden layer needs for a Gaussian, and what two need."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median_low

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from gmmnet import theory
from gmmnet.base import progress
from gmmnet.report.style import BLUE, FAINT, INK, MUTED, RED, class_colours, dress
from gmmnet.report.theory_figures.sheet import Cell, TheoryFigure, blank_figure, caption, name_line
from gmmnet.theory import Bump, shallow

ERROR = 0.1
DIMENSIONS = range(2, 33)
SEEDS = range(3)

_, _ORANGE, _GREEN, _, _PURPLE, _BROWN = class_colours(6)


@dataclass(frozen=True)
class _Bound:
    column: str
    units: Callable[[Bump, float], float]
    legend: str
    colour: str
    dashes: str


@dataclass(frozen=True)
class _Experiment:
    column: str
    errors: Callable[[Bump, int, int], np.ndarray]  # (bump, seed, count) to the error at each width
    last_dimension: int  # even dimensions are measured up to here; past it the networks are too wide
    legend: str
    colour: str
    marker: str

    def width(self, bump: Bump) -> int | None:
        if bump.dimensions > self.last_dimension or bump.dimensions % 2:
            return None
        return median_low(shallow.first_width(partial(self.errors, bump, seed), ERROR) for seed in SEEDS)


def _expected_width(bump: Bump, error: float) -> int:
    return math.ceil(theory.expected_cosine_error(bump, 1) / error)


def _plain(bump: Bump, seed: int, count: int) -> np.ndarray:
    return shallow.plain_errors(shallow.random_cosines(bump, count, seed))


def _optimal(bump: Bump, seed: int, count: int, frequency_scale: float = 1.0) -> np.ndarray:
    return shallow.optimal_errors(shallow.random_cosines(bump, count, seed, frequency_scale))


def _relu(bump: Bump, seed: int, count: int) -> np.ndarray:
    return shallow.optimal_errors(shallow.random_rectifiers(bump, count, seed), free_bias=True)


_BOUNDS = (
    _Bound("equation_13", theory.width_bound, "necessary: equation 13,\nRMS weight 1", MUTED, ":"),
    _Bound(
        "correlation_bound",
        theory.correlation_width_bound,
        "necessary: correlation,\nRMS weight 1",
        MUTED,
        "-.",
    ),
    _Bound("rank_bound", theory.rank_width_bound, "necessary: rank bound,\nany units and weights", RED, "-"),
    _Bound("theorem_3", theory.sufficient_width, "sufficient: Theorem 3", INK, "-"),
    _Bound("expected_plain_cosine", _expected_width, "equal weights, on average", _ORANGE, "--"),
)
BEST_SHALLOW = _Experiment(
    "optimal_cosine_0.7",
    partial(_optimal, frequency_scale=0.7),
    12,
    "the same, frequencies × 0.7",
    _PURPLE,
    "v",
)
_EXPERIMENTS = (
    _Experiment("plain_cosine", _plain, 12, "cosines, equal weights", _ORANGE, "o"),
    _Experiment("optimal_cosine", _optimal, 12, "cosines, optimal weights", _GREEN, "s"),
    BEST_SHALLOW,
    _Experiment("optimal_relu", _relu, 8, "ReLUs, optimal weights", _BROWN, "x"),
)
HEADER = ("n", *(each.column for each in (*_BOUNDS, *_EXPERIMENTS)), "two_layers", "two_layers_error")


def draw() -> TheoryFigure:
    rows = measured_rows(_row, DIMENSIONS)
    columns = dict(zip(HEADER, np.array(rows, float).T, strict=True))
    return TheoryFigure(_plot(columns), HEADER, rows)


def measured_rows(row: Callable[[Bump], tuple[Cell, ...]], dimensions: range) -> list[tuple[Cell, ...]]:
    rows = []
    # BLAS's threads gain little on these matrices, and on a busy machine they wait for each other.
    with threadpool_limits(1), progress.task("Measuring shallow networks", len(dimensions)) as advance:
        for each in dimensions:
            rows.append(row(Bump(each)))
            advance(1)
    return rows


def dress_axes(ax: Axes, n: np.ndarray) -> None:
    ax.set(yscale="log", xlim=(1.4, n[-1]), xticks=n[n % 2 == 0])
    ax.minorticks_off()
    ax.grid(axis="y", color=FAINT, linewidth=0.4)
    ax.set_axisbelow(True)
    dress(ax, "dimensions, n", "hidden units")
    caption(ax, f"Units that approximate one Gaussian to a mean squared error of {ERROR}")


def _row(bump: Bump) -> tuple[Cell, ...]:
    bounds = (bound.units(bump, ERROR) for bound in _BOUNDS)
    widths = (experiment.width(bump) for experiment in _EXPERIMENTS)
    deep = theory.deep_network(bump)
    return (
        bump.dimensions,
        *bounds,
        *widths,
        sum(deep.hidden_units),
        theory.sampled_error(bump, deep.scores),
    )


def _plot(columns: dict[str, np.ndarray]) -> Figure:
    figure = blank_figure(8.2, 5.4)
    ax = figure.subplots()
    n = columns["n"]
    ax.fill_between(n, 0.1, columns["rank_bound"], color=RED, alpha=0.07, linewidth=0)
    ax.text(31.5, 1.1e3, "no single hidden layer\nreaches the error here", color=RED, ha="right", va="center")
    for bound, lift in zip(_BOUNDS, (-19, 1, 0, 4, -4), strict=True):
        ax.plot(n, columns[bound.column], bound.dashes, color=bound.colour, linewidth=1.4)
        name_line(ax, bound.legend, (n[-1], columns[bound.column][-1]), bound.colour, lift)
    ax.plot(n, columns["two_layers"], color=BLUE, linewidth=2.6)
    name_line(ax, "two hidden layers:\n2n + 1 sigmoids, compiled", (n[-1], columns["two_layers"][-1]), BLUE)
    _plot_experiments(ax, columns)
    dress_axes(ax, n)
    ax.set_ylim(0.3, 1.5e9)
    return figure


def _plot_experiments(ax: Axes, columns: dict[str, np.ndarray]) -> None:
    for experiment in _EXPERIMENTS:
        ax.plot(
            columns["n"],
            columns[experiment.column],
            experiment.marker,
            color=experiment.colour,
            markerfacecolor="none",
            markersize=5,
            label=experiment.legend,
        )
    title = f"One hidden layer of random units,\nmeasured (median of {len(SEEDS)} draws)"
    ax.legend(
        title=title,
        alignment="left",
        loc="upper left",
        fontsize=9,
        title_fontsize=9,
        edgecolor="none",
        framealpha=1,
    )
