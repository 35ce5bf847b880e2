"""One mixture that learns the blend's answers on invented rows.

It has no penalty and no stopping rule, since those answers have no noise to overfit.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gmmnet.base import progress
from gmmnet.columns import Warp
from gmmnet.columns.level_tables import LevelTables
from gmmnet.components import Components
from gmmnet.covariance import Family
from gmmnet.fitting.likelihood.statistics import Gaussians
from gmmnet.fitting.prepare.prepared import Prepared
from gmmnet.fitting.prepare.shapes import Shape
from gmmnet.fitting.teaching.blend import Blend
from gmmnet.fitting.teaching.lessons import log_softmax, warped
from gmmnet.fitting.tuning.descent import Descent
from gmmnet.fitting.tuning.tilt import tilt_to_rows, tilt_towards
from gmmnet.fitting.validation.losses import class_scores
from gmmnet.fitting.values import Refined

_BATCH_ROWS, _BLANKED_ROWS, _RATE = 256, 64, 0.06
_SETTLING = 0.8  # the share of the steps after which the density is fitted, and blanks are practised
_ROWS_PER_STEP, _EXAM_ROWS = 25, 2000  # that are invented
_USUAL_ROWS = 1500
_MOST_ENTRIES = 50_000  # in all the matrices, which set the cost of scoring
_FEWEST_IN_A_CLASS = 3
_CUT_SHARE = 0.7  # how far the knots follow the trees' cuts, and not the rows
_START_SPREAD, _START_VARIANCE = 0.3, 0.1


class Effort(NamedTuple):
    """What a table gets if its linear teacher loses up to `bent` times as much as the blend."""

    bent: float
    components: int
    pieces: int  # in the warp of a column of average importance
    steps: int


_EFFORTS = (
    Effort(1.04, 8, 8, 400),
    Effort(1.15, 20, 28, 800),
    Effort(2.2, 64, 32, 1200),
    Effort(math.inf, 42, 48, 1900),  # the classes hardly overlap, so a border must be placed finely
)


@dataclass(frozen=True, eq=False)
class Student:
    model: Components  # on the lessons' columns, once warped
    warps: tuple[Warp, ...]
    has_warps: bool  # or else they only lead to standard units
    steps: int
    shortfall: float  # its divergence from the blend, on invented rows that it did not see

    def scores(self, data: Prepared, rows: np.ndarray) -> np.ndarray:
        return class_scores(self.model, warped(rows, self.warps), data.engine)

    def refined(self, rows: np.ndarray | None = None, weights: np.ndarray | None = None) -> Refined:
        """With its density fitted to these rows alone, if any are given."""
        model = self.model
        if rows is not None and weights is not None:
            model = _as_density(model, warped(rows, self.warps), weights, np.exp(model.class_log_weights))
        return Refined(Gaussians.of(model), self.warps if self.has_warps else ())


def teach(
    data: Prepared,
    blend: Blend,
    rows: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray | None,
    haste: float = 1,
) -> Student:
    """`rows` are some of the batch's, in the lessons' form. `counts` is None unless it was stated."""
    lessons, settings, generator = blend.lessons, data.settings, np.random.default_rng([data.seed, 1])
    bent = lessons.loss(blend.teachers["linear"].held_out) / lessons.loss(blend.held_out)
    bent = 1 + (bent - 1) * np.clip(len(rows) / _USUAL_ROWS, 0.25, 4) ** 0.5  # more rows, less luck
    effort = next((each for each in _EFFORTS if bent <= each.bent), _EFFORTS[-1])
    # A budget was measured on the plain model, and whole numbers cannot follow a warp's jumps.
    may_bend = settings.warp is not False and not (
        settings.max_bytes or settings.device_dtype.startswith("int")
    )
    has_warps = bool(lessons.width and (may_bend or data.scaling.encoder.columns.warps))
    warps = _warps(blend, rows, weights, effort.pieces) if may_bend else data.scaling.warps
    counts = _counts(data, effort.components) if counts is None else counts
    steps = round(effort.steps / haste * np.clip(len(rows) / _USUAL_ROWS, 0.1, 6) ** 0.4)

    invented = blend.invent(rows, weights, _ROWS_PER_STEP * steps + _EXAM_ROWS, generator)
    targets, gates = blend.probabilities(invented), (blend.trees.importances + 0.05) ** 0.33
    gates /= math.sqrt(np.mean(gates**2))
    start = _start(
        data, warped(lessons.rows, warps), lessons.classes, lessons.priors, counts, gates, generator
    )
    shown = invented if has_warps else warped(invented, warps)
    descent = Descent(start, warps if has_warps else (), gates, shown, targets, data.engine.descent)
    with progress.task("Teaching", steps) as advance:
        for step in range(steps):
            if step == round(_SETTLING * steps):
                own = warped(rows, descent.warps or warps)
                descent.restart(_as_density(descent.model, own, weights, lessons.priors))
            # A blank cell is integrated out under the density, so practice helps only once that is settled.
            blanked = _BLANKED_ROWS if step > _SETTLING * steps and step % 2 == 0 else 0
            chosen = generator.integers(_EXAM_ROWS, len(invented), _BATCH_ROWS)
            descent.step(chosen, _RATE * (1 - step / steps), step % 2 == 1, blanked, generator)
            advance(1)
    model = tilt_towards(descent.model, lessons.priors).with_priors(lessons.priors)
    student = Student(model, descent.warps or warps, has_warps, steps, 0.0)
    wanted, given = targets[:, :_EXAM_ROWS], log_softmax(student.scores(data, invented[:_EXAM_ROWS]))
    return replace(student, shortfall=float((wanted * (np.log(wanted + 1e-30) - given)).sum(axis=0).mean()))


def _as_density(model: Components, rows: np.ndarray, weights: np.ndarray, priors: np.ndarray) -> Components:
    """Descent leaves free all that the components have in common, which the flag and blank cells need."""
    return tilt_towards(tilt_to_rows(model, rows, weights), priors).with_priors(None)


def _counts(data: Prepared, total: int) -> np.ndarray:
    """Shared out by the root of each class's size."""
    roots, entries = np.sqrt(data.class_rows), (len(data.scaling.modelled) + 1) ** 2
    counts = np.rint(min(total, _MOST_ENTRIES // entries) * roots / roots.sum()).astype(int)
    return np.minimum(counts.clip(_FEWEST_IN_A_CLASS), data.settings.max_components or total)


def _warps(blend: Blend, rows: np.ndarray, weights: np.ndarray, pieces: int) -> tuple[Warp, ...]:
    """A cut draws knots to the values on its two sides, so that the warp can jump there."""
    lessons, trees, warps = blend.lessons, blend.trees, []
    for column, importance in enumerate(trees.importances[: lessons.width]):
        shape, gains = Shape.of(rows[:, column], weights), trees.edge_gains(column)
        if gains.any() and len(shape.values) > 1:
            above = shape.values.searchsorted(trees.edges[column]).clip(1, len(shape.values) - 1)
            pulls = np.bincount(np.append(above - 1, above), np.tile(gains, 2), len(shape.values))
            shape = replace(shape, shares=(1 - _CUT_SHARE) * shape.shares + _CUT_SHARE * pulls / pulls.sum())
        warp = shape.warp(round(np.clip(pieces * math.sqrt(importance), 4, 3 * pieces)))
        cells = warp.apply(rows[:, column])[0]
        cells = cells[~np.isnan(cells)]
        warps.append(
            Warp(warp.knots, (warp.heights - cells.mean()) / (cells.std() or 1)) if len(cells) else warp
        )
    return tuple(warps)


def _start(
    data: Prepared,
    rows: np.ndarray,
    classes: np.ndarray,
    priors: np.ndarray,
    counts: np.ndarray,
    gates: np.ndarray,
    generator: np.random.Generator,
) -> Components:
    """Components that are all as broad as the table, each leaning a little towards a row of its class."""
    family: Family = data.family
    width, bounds = len(data.scaling.modelled), data.scaling.level_bounds
    own = [generator.choice(np.flatnonzero(classes == index), count) for index, count in enumerate(counts)]
    chosen, leanings = rows[np.concatenate(own)], _START_SPREAD / math.sqrt(len(gates)) * gates**2
    numbers = np.nan_to_num(rows[:, :width])
    centre = numbers.mean(axis=0)
    covariance = (numbers - centre).T @ (numbers - centre) / len(rows) + _START_VARIANCE * np.eye(width)
    means = centre + (np.nan_to_num(chosen[:, :width]) - centre) * leanings[:width]
    stack = family.constrained((np.diag(covariance) if family.is_diagonal else covariance)[None])
    tables = None
    if bounds[-1]:
        blank = LevelTables(np.zeros((len(chosen), bounds[-1])), bounds)
        logits = blank.padded + np.log(
            np.bincount(blank.positions(rows).ravel(), minlength=bounds[-1] + 1) + 1
        )
        logits[np.arange(len(chosen))[:, None], blank.positions(chosen)] += 2 * leanings[width:]
        tables = LevelTables.of_logits(logits[:, :-1], bounds)[0]
    covariances = np.broadcast_to(stack, family.shape(*means.shape)).copy()
    weights, class_bounds = np.repeat(priors / counts, counts), np.append(0, counts.cumsum())
    return Gaussians(family, weights, means, covariances, class_bounds, tables).whitened()
