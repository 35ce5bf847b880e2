"""The part of the page that only a clustering has."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from gmmnet.fitting.goals.clusters.options import SURE
from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.report.clusters import BicCurves, bic_curves, profiles
from gmmnet.report.evaluation import Evaluation
from gmmnet.report.images import data_uri
from gmmnet.report.style import INK, MUTED, ROUND_STEPS, class_colours, dress

# Colour is kept for the clusters, so the families differ in their marks.
_MARKS = {"full": ("o", "-"), "tied": ("s", "--"), "diag": ("^", "-."), "spherical": ("D", ":")}
_MOST_GROUPS = 40


def about_clusters(model: Model, evaluation: Evaluation | None) -> dict[str, Any]:
    if model.header.kind != "clusters":
        return {"clusters": None}
    curves = bic_curves(model) if isinstance(model, Mixture) else None
    known = evaluation and evaluation.known_groups
    return {
        "clusters": {
            "colours": class_colours(len(model.classes)),
            "profiles": profiles(model) if isinstance(model, Mixture) else [],
            "curves": curves,
            "bic_image": curves and data_uri((4.8, 3.3), _draw_curves, curves),
            "sure": SURE,
            "group_lines": known
            and list(zip(known.groups, known.counts.tolist(), strict=True))[:_MOST_GROUPS],
        }
    }


def _draw_curves(ax: Axes, curves: BicCurves) -> None:
    family, count = curves.chosen
    for name, curve in curves.by_family.items():
        if name in curves.far_behind:
            continue
        marker, line = _MARKS[name]
        values = [np.nan if bic is None else bic for bic in curve.values()]
        colour = INK if name == family else MUTED
        ax.plot(
            [*curve], values, marker=marker, linestyle=line, markersize=4, lw=1.2, color=colour, label=name
        )
    ax.plot(count, curves.by_family[family][count] or 0, "o", markersize=14, color=INK, fillstyle="none")
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=ROUND_STEPS, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=ROUND_STEPS))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.legend(frameon=False, labelcolor=INK, fontsize=9.5, handlelength=3)
    dress(ax, "Clusters", "BIC (lower is better)")
