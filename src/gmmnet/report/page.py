"""The report: one HTML page that holds everything it shows."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
import numpy as np

from gmmnet import __version__, compiler
from gmmnet.base import progress
from gmmnet.deciding.drifting import DriftCounter
from gmmnet.fitting.description import describe
from gmmnet.mixture import Mixture
from gmmnet.models import Model, fit_record, has_class_scores
from gmmnet.report import importance, listings, reasons, score_figures, wording, worth
from gmmnet.report.cards import card_lists
from gmmnet.report.class_figure import axis_names, draw_classes, is_mapped, is_tangled
from gmmnet.report.cluster_section import about_clusters
from gmmnet.report.evaluation import Batch, Evaluation, evaluate
from gmmnet.report.images import data_uri
from gmmnet.report.sample import Sample, Sampler, drawn_sample
from gmmnet.report.scene import compose
from gmmnet.report.style import printable, shorten
from gmmnet.report.verdict import calibration_verdict

_LONGEST_TEXT = 120


def render(
    model: Model,
    batches: Iterable[Batch] | None = None,
    *,
    title: str,
    table: str | None = None,
    spare_columns: Sequence[str] = (),
    kept: Sequence[str] = (),
) -> str:
    """The page for a model and, in one pass, the table called `table`.

    Counts and rates cover every row, and pictures of rows show a sample. Without rows, the pictures show
    draws from the model, and the page gives no accuracy. `spare_columns` are the table's that are no input.
    A listed row is named by its typed cells in the `kept` columns.
    """
    sampler, counter = Sampler(model), DriftCounter(model.header) if model.header.profile else None

    def watched(batch: Batch) -> Batch:
        sampler.add(batch)
        if counter:
            counter.add(batch[0])
        return batch

    totals = evaluate(model, map(watched, batches or ()))
    evaluation, sample = (totals, sampler.sample) if totals.rows else (None, drawn_sample(model))
    template = _environment().get_template("page.html.jinja")
    with progress.task("Drawing the report"):
        return template.render(
            title=title,
            table=table,
            spare_columns=spare_columns,
            kept=kept,
            drifted=counter.result().changes if counter else (),
            cards=card_lists(model, totals),
            reasons_key=reasons.KEY,
            version=__version__,
            evaluation=evaluation,
            **_about_model(model),
            **_about_classes(model, sample, evaluation),
            **about_clusters(model, evaluation),
            **_about_columns(model, sample),
            **_about_accuracy(model, totals),
            **_about_outliers(model, sample, totals),
        )


def _about_model(model: Model) -> dict[str, Any]:
    return {
        "model": model,
        "is_mixture": isinstance(model, Mixture),
        "is_density": model.header.kind == "density",
        "has_scores": has_class_scores(model),
        "width": model.header.columns.width,
        "numbers": len(model.header.columns.numeric),
        "level_lines": listings.level_lines(model),
        "is_warped": bool(model.header.columns.warps),
        "marked": [model.header.columns.shown_name(position) for position in model.header.columns.marked],
        "telling_blanks": len(model.header.columns.telling_blanks),
        "has_threshold": model.header.can_flag,
        "has_class_thresholds": model.header.class_thresholds is not None,
        "target": model.metadata.get("target"),
        "training_rows": fit_record(model).get("rows"),
        "is_tuned": bool(fit_record(model).get("tuning")),
        "choices": describe(model.metadata),
        "options": compiler.compare(model) if isinstance(model, Mixture) else [],
    }


def _about_classes(model: Model, sample: Sample, evaluation: Evaluation | None) -> dict[str, Any]:
    scene = compose(model, sample)
    facts = {"class_lines": listings.class_lines(model, evaluation), "scene": scene}
    if scene is None:
        return facts
    return facts | {
        "class_image": data_uri((4.8, 4.2 if len(axis_names(scene)) == 2 else 3.2), draw_classes, scene),
        "is_tangled": is_tangled(scene.outlines),
        "is_mapped": is_mapped(scene),
    }


def _about_columns(model: Model, sample: Sample) -> dict[str, Any]:
    ranking = None
    if isinstance(model, Mixture) and model.header.columns.width > 1:
        if len(model.classes) > 1:
            ranking = importance.by_points(model, sample.rows)
        elif not sample.is_drawn:
            ranking = importance.by_surprise(model, sample.rows)
    return {"column_ranking": ranking}


def _about_accuracy(model: Model, evaluation: Evaluation) -> dict[str, Any]:
    if evaluation.labelled == evaluation.unseen or len(model.classes) == 1:
        return {"judged": False}
    centre, radius = score_figures.wilson_interval(np.array(evaluation.error), np.array(evaluation.labelled))
    facts = {
        "judged": True,
        "error_range": (max(0.0, float(centre - radius)), min(1.0, float(centre + radius))),
        "matrix": listings.matrix(evaluation),
        "worth": worth.in_words(evaluation, lambda label: f"“\u2068{shorten(label, _LONGEST_TEXT)}\u2069”"),
        "mix_ups": listings.mix_ups(evaluation),
    }
    if not has_class_scores(model):
        return facts
    return facts | {
        "calibration_image": data_uri((4.8, 3.5), score_figures.draw_calibration, evaluation),
        "verdict": calibration_verdict(evaluation),
        "gains_image": evaluation.gains and data_uri((4.8, 3.3), score_figures.draw_gains, evaluation),
    }


def _about_outliers(model: Model, sample: Sample, evaluation: Evaluation) -> dict[str, Any]:
    facts: dict[str, Any] = {"outlier_rates": listings.outlier_rates(evaluation)}
    if not (has_class_scores(model) and len(sample.rows)):
        return facts | {"outlier_image": None}
    image = data_uri((4.8, 3.0), score_figures.draw_outliers, model, sample)
    return facts | {"outlier_image": image, "scored_rows": len(sample.rows)}


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gmmnet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(
        line=lambda text: shorten(text, _LONGEST_TEXT),
        whole="{:,}".format,
        of=_count_of,
        short=lambda text: shorten(text, listings.MATRIX_LETTERS),
        percent=wording.percent,
        rough=lambda share: f"{share:.0%}" if share >= 0.1 else f"{share:.1%}",
        ceiling=wording.ceiling,
        real=_real,
        printable=printable,
        unwrapped=lambda certificate: re.split(r"(?<=\.)\n", str(certificate)),
    )
    return environment


def _count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def _real(value: float, digits: int = 4) -> str:
    return f"{value:,.{digits}g}".replace("-", "−").replace("inf", "∞")
