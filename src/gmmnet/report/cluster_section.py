"""The part of the page that only a clustering has."""

from typing import Any

from gmmnet.fitting.goals.clusters.options import SURE
from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.report.cluster_figures import draw_criterion
from gmmnet.report.clusters import criterion_curves, profiles
from gmmnet.report.evaluation import Evaluation
from gmmnet.report.images import data_uri
from gmmnet.report.style import class_colours

_MOST_GROUPS = 40


def about_clusters(model: Model, evaluation: Evaluation | None) -> dict[str, Any]:
    if model.header.kind != "clusters":
        return {"clusters": None}
    curves = criterion_curves(model) if isinstance(model, Mixture) else None
    known = evaluation and evaluation.known_groups
    return {
        "clusters": {
            "colours": class_colours(len(model.classes)),
            "profiles": profiles(model) if isinstance(model, Mixture) else [],
            "curves": curves,
            "bic_image": curves and data_uri((4.8, 3.3), draw_criterion, curves),
            "sure": SURE,
            "group_lines": known
            and list(zip(known.groups, known.counts.tolist(), strict=True))[:_MOST_GROUPS],
        }
    }
