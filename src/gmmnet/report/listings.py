"""The page's tables, as plain values."""

from dataclasses import dataclass

import numpy as np

from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.report.class_figure import colours_of
from gmmnet.report.evaluation import Evaluation
from gmmnet.report.score_figures import depth_of, shaded_confusion
from gmmnet.report.style import text_width

MATRIX_LETTERS = 14  # of a class's name
_MOST_MATRIX_CLASSES = 40
_LEVEL_LETTERS = 30  # of all the names together, for them to fit along the top of the matrix on a phone
_MOST_CLASS_LINES = 500
_MOST_MIX_UPS = 8
_MOST_LEVELS = 50  # of each column


@dataclass(frozen=True)
class ClassLine:
    """A figure is None where the model or the table cannot give it."""

    label: object
    colour: str
    prior: float | None
    components: int | None
    rows: int | None  # those with this label or, in a table without labels, those predicted as it
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class MixUp:
    true: object
    predicted: object
    rows: int
    share: float  # of the true class


@dataclass(frozen=True)
class ConfusionTable:
    labels: list[object]
    counts: list[list[int]]  # by true class and then predicted class
    depths: list[list[float]]  # of each cell's colour, from 0 to 1
    scale: dict[str, list[tuple[float, float]]]  # shares and their depths, for "right" and "wrong"
    is_upright: bool  # whether the names along the top are turned on end


@dataclass(frozen=True)
class OutlierRate:
    label: object  # None for the labels that the model does not know
    rows: int
    outliers: int
    rate: float


@dataclass(frozen=True)
class LevelLine:
    column: str
    levels: tuple[object, ...]  # the first few, in code order; None is blank
    count: int
    pools: bool


def level_lines(model: Model) -> list[LevelLine]:
    return [
        LevelLine(
            model.header.columns.shown_name(position),
            levels.values[:_MOST_LEVELS],
            len(levels.values),
            levels.pools,
        )
        for position, levels in model.header.columns.levels.items()
    ]


def class_lines(model: Model, evaluation: Evaluation | None) -> list[ClassLine]:
    colours, lines = colours_of(model), []
    labelled = evaluation is not None and evaluation.confusion.any()
    for index, label in enumerate(model.classes[:_MOST_CLASS_LINES].tolist()):
        prior = components = rows = recall = precision = None
        if isinstance(model, Mixture):
            weights = model.weights[model.labels == label]
            prior, components = float(weights.sum()), int(np.count_nonzero(weights))
        if evaluation is not None:
            confusion = evaluation.confusion
            right, true, given = confusion[index, index], confusion[index].sum(), confusion[:, index].sum()
            rows = int(true if labelled else evaluation.predictions[index])
            recall, precision = (float(right / total) if total else None for total in (true, given))
        lines.append(ClassLine(label, colours[index], prior, components, rows, recall, precision))
    return lines


def matrix(evaluation: Evaluation) -> ConfusionTable:
    shown, counts, depths = shaded_confusion(evaluation, _MOST_MATRIX_CLASSES)
    labels = evaluation.classes[shown].tolist()
    widths = [text_width(str(label)) for label in labels]
    scale = {
        kind: [(share, float(depth_of(np.array(share), np.array(kind == "right")))) for share in shares]
        for kind, shares in (("right", (0.1, 0.5, 1)), ("wrong", (0.01, 0.1, 0.5)))
    }
    is_upright = max(widths) > 3 and sum(widths) > _LEVEL_LETTERS
    return ConfusionTable(labels, counts.tolist(), depths.tolist(), scale, is_upright)


def outlier_rates(evaluation: Evaluation) -> list[OutlierRate]:
    """The highest first. None without outliers, or classes to compare."""
    if not evaluation.outliers or len(evaluation.classes) == 1:
        return []
    pairs = zip([*evaluation.classes.tolist(), None], evaluation.class_outliers.tolist(), strict=True)
    rates = [OutlierRate(label, rows, outliers, outliers / rows) for label, (rows, outliers) in pairs if rows]
    return sorted(rates, key=lambda line: -line.rate)[:_MOST_CLASS_LINES]


def mix_ups(evaluation: Evaluation) -> list[MixUp]:
    """The commonest mistakes, the commonest first."""
    confusion, labels = evaluation.confusion, evaluation.classes.tolist()
    cells = np.argwhere(confusion)
    cells = cells[cells[:, 0] != cells[:, 1]]
    counts = confusion[tuple(cells.T)]
    return [
        MixUp(
            labels[true],
            labels[given],
            int(confusion[true, given]),
            confusion[true, given] / confusion[true].sum(),
        )
        for true, given in cells[np.argsort(-counts, kind="stable")[:_MOST_MIX_UPS]]
    ]
