"""Draws how a clustering was chosen, how sure it is of each row, and the groups that the user knows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from gmmnet.fitting.goals.clusters.options import SURE
from gmmnet.report.agreement import KnownGroups
from gmmnet.report.clusters import CriterionCurves
from gmmnet.report.style import FAINT, INK, LITERAL, MUTED, ROUND_STEPS, class_colours, dress, shorten

# Colour is kept for the clusters, so the models differ in their marks.
_MARKS = (("o", "-"), ("s", "--"), ("^", "-."), ("D", ":"), ("x", "-"))
_MOST_NAMED_GROUPS, _NAME_LETTERS = 12, 18


def draw_criterion(ax: Axes, curves: CriterionCurves) -> None:
    """The leading models are named, and the others are faint."""
    model, count = curves.chosen
    marks, label = dict(zip(curves.leaders, _MARKS, strict=False)), "other models"
    for name, curve in curves.by_model.items():
        if name in curves.far_behind:
            continue
        values = [np.nan if score is None else score for score in curve.values()]
        if name in marks:
            (marker, line), colour = marks[name], INK if name == model else MUTED
            ax.plot([*curve], values, marker=marker, ls=line, markersize=4, lw=1.2, color=colour, label=name)
        else:
            ax.plot([*curve], values, marker=".", markersize=3, lw=0.8, color=FAINT, zorder=1, label=label)
            label = "_" + label  # which a legend leaves out
    ax.plot(count, curves.by_model[model][count] or 0, "o", markersize=14, color=INK, fillstyle="none")
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=ROUND_STEPS, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=ROUND_STEPS))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.legend(frameon=False, labelcolor=INK, fontsize=9.5, handlelength=3)
    dress(ax, "Clusters", f"{curves.criterion} (lower is better)")


def draw_uncertainty(ax: Axes, probabilities: np.ndarray) -> None:
    """A line for each of the (rows, clusters) rows, in its likeliest cluster's colour, the surest first."""
    doubts = 1 - probabilities.max(axis=1)
    order = np.argsort(doubts, kind="stable")
    colours = np.array(class_colours(probabilities.shape[1]))[probabilities.argmax(axis=1)[order]]
    places = (np.arange(len(order)) + 0.5) / len(order)
    ax.vlines(places, 0, doubts[order], colors=colours.tolist(), lw=1.2, rasterized=True)
    ax.axhline(1 - SURE, color=MUTED, lw=0.8, ls="--")
    ax.text(
        0.01, 1 - SURE, f"{np.mean(doubts > 1 - SURE):.1%} of the rows are above", color=MUTED, va="bottom"
    )
    ax.set(xlim=(0, 1.005), ylim=(0, max(0.5, doubts.max()) * 1.04))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    dress(ax, "Rows, from the surest", "Chance of another cluster")


def group_colours(known: KnownGroups) -> np.ndarray:
    """(groups,) indices among the class colours. Where it can, a group takes that of its main cluster."""
    from scipy.optimize import linear_sum_assignment

    spare = max(len(known.groups) - known.counts.shape[1], 0)
    return linear_sum_assignment(np.pad(known.counts, ((0, 0), (0, spare))), maximize=True)[1]


def name_groups(ax: Axes, known: KnownGroups, colours: np.ndarray) -> None:
    """A legend of the largest."""
    palette = class_colours(colours.max() + 1)
    named = np.sort(np.argsort(-known.counts.sum(axis=1), kind="stable")[:_MOST_NAMED_GROUPS])
    dots = [Line2D([], [], marker="o", ls="", color=palette[colours[index]]) for index in named]
    names = [shorten(known.groups[index], _NAME_LETTERS) for index in named]
    for text in ax.legend(dots, names, labelcolor=INK, fontsize=9.5, edgecolor=FAINT).get_texts():
        text.set(**LITERAL)
