"""Draws the confusion matrix, the calibration and precision-recall curves, and the outlier scores."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gmmnet.models import Model
from gmmnet.report.evaluation import Evaluation, outlier_scores
from gmmnet.report.sample import Sample
from gmmnet.report.style import (
    BLUE,
    FAINT,
    INK,
    LITERAL,
    MUTED,
    RED,
    ROUND_STEPS,
    dress,
    shorten,
    size_in_points,
)

_MOST_CONFUSION_CLASSES = 150
_MOST_NAMED_CLASSES = 26  # with more, a cell is too small for its count too
_MOST_MARKS = 500
_FEWEST_BAND_ROWS = 15
_MOST_CURVE_POINTS = 400
_Z_95 = 1.96


def draw_confusion(ax: Axes, evaluation: Evaluation) -> None:
    """Right answers in blue and mistakes in red, each shaded by its share of the true class."""
    shown, counts, depths = shaded_confusion(evaluation, _MOST_CONFUSION_CLASSES)
    hues = np.where(np.eye(len(shown), dtype=bool)[:, :, None], to_rgb(BLUE), to_rgb(RED))
    ax.imshow(0.975 + depths[:, :, None] * (hues - 0.975), interpolation="nearest")
    if len(shown) <= _MOST_NAMED_CLASSES:
        _write_counts(ax, counts, depths)
    dress(ax, "Predicted class", "True class")
    ticks = np.arange(0, len(shown), math.ceil(len(shown) / _MOST_NAMED_CLASSES))
    names = [shorten(label, 14) for label in evaluation.classes[shown[ticks]]]
    text: dict[str, Any] = LITERAL | {"size": 9.5 if len(ticks) <= 12 else 7.5}
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    crowded = len(names) * (max(map(len, names)) + 1) > 44
    ax.set_xticks(ticks, names, **text | (slant if crowded else {}))
    ax.set_yticks(ticks, names, **text)
    ax.tick_params(length=0 if len(ticks) == len(shown) else 2)
    ax.spines[:].set_visible(False)


def shaded_confusion(evaluation: Evaluation, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices of the classes with most mistakes, and their cells' counts and depths of colour."""
    confusion = evaluation.confusion
    mistakes = confusion.sum(axis=0) + confusion.sum(axis=1) - 2 * confusion.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:most])
    counts = confusion[np.ix_(shown, shown)]
    shares = counts / np.maximum(confusion.sum(axis=1)[shown, None], 1)
    return shown, counts, depth_of(shares, np.eye(len(shown), dtype=bool))


def depth_of(shares: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """From 0 to 1, for shares of a true class. The root and the floor keep a single mistake visible."""
    return np.where(shares > 0, 0.08 + 0.92 * np.where(is_right, shares, np.sqrt(shares)), 0)


def draw_calibration(ax: Axes, evaluation: Evaluation) -> None:
    """How often the predicted class is right, against the probability that it was given."""
    rows, confidence, right = calibration_bands(evaluation).T
    centres, radii = wilson_interval(right, rows)
    start = math.floor(10 * min(0.5, confidence.min(), (centres - radii).min())) / 10
    ax.plot([start, 1], [start, 1], color=MUTED, linewidth=0.9, linestyle=(0, (4, 3)), label="Perfect")
    ax.vlines(confidence, centres - radii, centres + radii, color=BLUE, alpha=0.3, linewidth=3)
    ax.plot(confidence, right, color=BLUE, linewidth=1.4)
    sizes = 16 + 130 * np.sqrt(rows / rows.sum())
    ax.scatter(confidence, right, sizes, color=BLUE, edgecolors="white", zorder=3, clip_on=False)
    note: dict[str, Any] = {"transform": ax.transAxes, "color": MUTED, "size": 9, "style": "italic"}
    ax.text(0.03, 0.97, "too cautious", ha="left", va="top", **note)
    ax.text(0.97, 0.03, "too confident", ha="right", va="bottom", **note)
    ax.set(xlim=(start, 1.015), ylim=(start, 1.015))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    dress(ax, "Probability given to the likeliest class", "How often it was right")


def draw_gains(ax: Axes, evaluation: Evaluation) -> None:
    """Precision against recall for the rare class, with a dot for the model's own labels."""
    gains, confusion = evaluation.gains, evaluation.confusion
    assert gains
    shown = np.unique(np.searchsorted(gains.recall, np.linspace(0, 1, _MOST_CURVE_POINTS + 1)[1:]))
    recall, precision = np.append(0, gains.recall[shown]), gains.precision[[shown[0], *shown]]
    ax.step(recall, precision, where="pre", color=BLUE, linewidth=1.6, label="Going down from the likeliest")
    ax.axhline(gains.share, color=MUTED, linewidth=0.9, linestyle=(0, (4, 3)), label="Picking at random")
    if given := confusion[:, gains.index].sum():
        found = confusion[gains.index, gains.index]
        ax.plot(
            found / gains.found[-1], found / given, "o", color=RED, clip_on=False, label="The model’s labels"
        )
    ax.set(xlim=(0, 1.01), ylim=(0, min(1.03, max(0.1, 1.5 * ax.dataLim.ymax))))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=ROUND_STEPS))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(frameon=False, labelcolor=INK, fontsize=9.5, loc="best")
    dress(ax, "Recall: the share of the class that is found", "Precision: picks that are right")


def calibration_bands(evaluation: Evaluation) -> np.ndarray:
    """(bands, 3): rows, mean confidence and share right. A sparse band is pooled with the next."""
    bands: list[np.ndarray] = []
    for band in evaluation.calibration[evaluation.calibration[:, 0] > 0]:
        if bands and bands[-1][0] < _FEWEST_BAND_ROWS:
            bands[-1] = bands[-1] + band
        else:
            bands.append(band)
    totals = np.array(bands)
    return np.column_stack([totals[:, 0], totals[:, 1:] / totals[:, :1]])


def wilson_interval(shares: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres and radii of 95% intervals, which stay sensible at shares of 0 and 1."""
    pull = _Z_95**2 / rows
    radii = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4)
    return (shares + pull / 2) / (1 + pull), radii / (1 + pull)


def draw_outliers(ax: Axes, model: Model, sample: Sample) -> None:
    """A histogram of log-densities, with the threshold. Rows too far left for the axis share one bar."""
    scores = outlier_scores(model, sample.rows, model.log_joint(sample.rows)).astype(np.float64)
    threshold = model.outlier_threshold if model.header.can_flag else None
    edges = _score_edges(scores, threshold)
    counts, _ = np.histogram(np.clip(scores, edges[0], edges[-1]), edges)
    flagged = edges[1:] <= (-np.inf if threshold is None else threshold)
    colours = np.where(flagged, RED, BLUE).tolist()
    ax.bar(edges[:-1], counts, 0.92 * np.diff(edges), align="edge", color=colours)
    top = 1.15 * counts.max()
    ax.set(xlim=(edges[0], edges[-1]), ylim=(-0.05 * top, top))
    if threshold is not None:
        ax.axvspan(edges[0], threshold, color=RED, alpha=0.06, linewidth=0, zorder=0)
        ax.axvline(threshold, color=RED, linewidth=1.1)
        # A bar of a few rows is too low to see.
        marks = np.clip(scores[scores < threshold][:_MOST_MARKS], edges[:2].mean(), None)
        ax.vlines(marks, -0.04 * top, -0.012 * top, color=RED, linewidth=0.7)
        leftward, value = threshold > edges.mean(), f"{threshold:.4g}".replace("-", "−")
        caption = f"threshold {value}" if model.header.class_thresholds is None else "thresholds"
        ax.annotate(
            caption, (threshold, top), (-5 if leftward else 5, -2),
            textcoords="offset points", ha="right" if leftward else "left", va="top", color=RED, size=9,
        )  # fmt: skip
    if beyond := int((scores < edges[0]).sum()):
        ax.annotate(
            f"← {beyond:,} further left",
            (edges[0], counts[0]),
            (2, 4),
            textcoords="offset points",
            color=INK,
            size=9,
        )
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=ROUND_STEPS))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=ROUND_STEPS))
    measure = "Log-density" if model.header.class_thresholds is None else "Best class score, shifted"
    dress(ax, f"{measure} (lower is more unusual)", "Rows")


def _score_edges(scores: np.ndarray, threshold: float | None) -> np.ndarray:
    """Bins over the bulk of the scores and the threshold, which is one of the edges."""
    usable = scores[scores > -1e100]
    marks = [
        *(np.quantile(usable, [0.25, 1]) if len(usable) else []),
        *([] if threshold is None else [threshold]),
    ]
    low, high = min(marks, default=0.0), max(marks, default=0.0)
    span = max(high - low, 1.0, 1e-6 * abs(high))
    reach = 4 if threshold is None else 0.6
    low = max(usable.min(initial=low - 0.25 * span), low - reach * span)
    step = (high - low) / np.clip(1.5 * math.sqrt(len(scores)), 12, 48)
    anchor = low if threshold is None else threshold
    return anchor + step * np.arange(
        math.floor((low - anchor) / step), math.floor((high - anchor) / step) + 2
    )


def _write_counts(ax: Axes, counts: np.ndarray, depths: np.ndarray) -> None:
    cell = size_in_points(ax).min() / len(counts)
    size = min(14, 0.45 * cell, 1.35 * cell / len(_brief(counts.max())))
    for (true, predicted), count in np.ndenumerate(counts):
        colour = "white" if depths[true, predicted] > 0.7 else INK if count else FAINT
        ax.text(
            predicted,
            true,
            _brief(count) if count else "·",
            ha="center",
            va="center",
            size=size,
            color=colour,
        )
    lines = np.arange(len(counts) + 1) - 0.5
    ax.hlines(lines, lines[0], lines[-1], color="white", linewidth=1.2)
    ax.vlines(lines, lines[0], lines[-1], color="white", linewidth=1.2)


def _brief(count: int) -> str:
    if count < 10_000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"
