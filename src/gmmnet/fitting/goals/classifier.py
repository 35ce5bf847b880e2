"""A classifier: the Bayes mixture or, where a blend of teachers is clearly better, the blend's student."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gmmnet.covariance import LOW_RANK
from gmmnet.fitting.goals import forms, ladder
from gmmnet.fitting.goals.density import final_em
from gmmnet.fitting.likelihood.statistics import Gaussians
from gmmnet.fitting.outliers import calibrate
from gmmnet.fitting.prepare.prepared import ColumnRules, Prepared
from gmmnet.fitting.teaching.blend import Blend
from gmmnet.fitting.teaching.leaning import Leaning, leanings
from gmmnet.fitting.teaching.lessons import Lessons, warped
from gmmnet.fitting.teaching.student import teach
from gmmnet.fitting.tuning.tempering import Tempering, temper
from gmmnet.fitting.validation.figures import figures
from gmmnet.fitting.validation.folds import FOLDS, Fold
from gmmnet.fitting.validation.losses import HeldOutLoss
from gmmnet.fitting.values import Candidate, EMResult, Refined, Thresholds, Trial
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture

_WHOLE_MARGIN = 0.02  # of the loss, by which whole matrices must beat low rank

# The blend must save this share of the loss, this much for each class, and this many standard errors.
_CLEAR_SHARE, _CLEAR_LOSS, _CLEAR_ERRORS = 0.015, 0.001, 1.5
_MOST_TAUGHT_CLASSES, _MOST_TAUGHT_COLUMNS = 32, 256  # past these, trees are slow and a student falls short
_FEWEST_TAUGHT_ROWS = 60  # with fewer, the blend wins by luck. Equal rows count only if they are all words.
_FOLD_HASTE = 3  # a fold's student takes so many times fewer steps
_SOLVED_LOSS = 0.01  # below which no teacher is fitted
_MOST_LINEAR_WORK = 2 * 10**9  # multiplications in one pass of a linear teacher
_TEACHERS_ROWS = 60_000  # over all their folds, of which a long table has fewer


class _Plan(NamedTuple):
    chosen: ladder.Choice
    tempering: Tempering | None = None
    leaning: Leaning | None = None
    student: Refined | None = None


class _Plain(NamedTuple):
    """A candidate's Bayes mixture on the folds."""

    trial: Trial
    held_out: HeldOutLoss | None = None
    models: Any = ()  # as the trial leaves them
    scores: Any = None  # (c, h)


@dataclass(eq=False)
class _School:
    """The teachers that all of a fit's candidates share. The first's own mixture is the Gaussian one."""

    first: Candidate

    @cached_property
    def plain(self) -> _Plain:
        data, selection = self.first.data, ladder.climb(self.first)
        if selection.folds and _may_teach(data):
            count = min(_TEACHERS_ROWS // len(data.batch.rows), FOLDS)
            selection = ladder.with_folds(self.first, selection, count)
        return _plain(self.first, selection)

    @cached_property
    def rows(self) -> np.ndarray:
        data = self.first.data
        return warped(data.batch.rows, [warp.inverse for warp in data.scaling.warps])

    @cached_property
    def lessons(self) -> Lessons:
        return Lessons.of(self.first.data, self.rows, self.plain.trial.folds)

    @cached_property
    def blend(self) -> Blend:
        assert self.plain.held_out
        return Blend.of(self.first.data, self.lessons, self.plain.held_out, self.plain.models)


class Classifier:
    kind: ModelKind = "classifier"
    column_rules = ColumnRules()

    def candidates(self, data: Prepared) -> Iterator[Candidate]:
        school = _School(next(forms.candidates(data, _WHOLE_MARGIN)))
        return (replace(each, shared=school) for each in forms.candidates(data, _WHOLE_MARGIN))

    def evaluate(self, candidate: Candidate) -> Trial:
        data, school = candidate.data, candidate.shared
        if data.family is school.first.data.family and not data.settings.max_bytes:
            plain = school.plain
        else:
            folds = len(school.plain.trial.folds)
            plain = _plain(candidate, ladder.climb(replace(candidate, fold_count=folds)))
        if not (plain.held_out and data.settings.tune):
            return plain.trial
        if data.family is LOW_RANK:
            return _leant(plain) or plain.trial
        return (_may_teach(data) and _taught(plain, school)) or plain.trial

    def estimate(self, trial: Trial) -> EMResult:
        chosen = trial.plan.chosen
        return EMResult.of(final_em(trial, chosen), chosen.prior, trial.data.scaling)

    def refine(self, trial: Trial, result: EMResult) -> Refined:
        plan, likeliest = trial.plan, result.gaussians
        if plan.student:
            return replace(plan.student, untuned=likeliest)
        steps = [step for step in (plan.tempering, plan.leaning) if step]
        if not steps:
            return Refined(likeliest)
        model = likeliest.whitened()
        for step in steps:
            model = step.apply(model)
        return Refined(Gaussians.of(model), untuned=likeliest)

    def thresholds(self, trial: Trial, mixture: Mixture) -> Thresholds:
        return calibrate(trial, mixture)


def _may_teach(data: Prepared) -> bool:
    is_narrow = (
        len(data.scaling.modelled) <= _MOST_TAUGHT_COLUMNS and len(data.classes) <= _MOST_TAUGHT_CLASSES
    )
    rows = max(data.class_rows.sum(), 0 if data.scaling.modelled.size else data.batch.weights.sum())
    return bool(data.settings.tune and is_narrow and rows >= _FEWEST_TAUGHT_ROWS)


def _plain(candidate: Candidate, selection: ladder.Selection) -> _Plain:
    """With a temperature, if the fit is tuned and one helps."""
    data, models = candidate.data, selection.fold_models
    trial = replace(ladder.trial_of(candidate, selection), plan=_Plan(selection.best))
    if not selection.folds:
        return _Plain(trial)
    held_out = HeldOutLoss.of(selection.folds, data.engine, of_labels=True)
    loss, notes = held_out.mean_loss(models), dict(trial.notes)
    if data.settings.tune and (tempered := temper(models, held_out)):
        notes["tuning"] = {"temperature": 1 / tempered.tempering.sharpness, "steps": 0}
        notes["tuning"] |= {"loss_before": loss, "loss": tempered.loss}
        loss, models = tempered.loss, tempered.models
        fold_models = [Refined(Gaussians.of(model)) for model in models]
        trial = replace(trial, fold_models=fold_models, plan=_Plan(selection.best, tempered.tempering))
    scores = held_out.log_joint(models)
    notes |= {
        "held_out_loss": loss,
        "loss_of_priors": held_out.loss_of_priors,
        "validation": {**figures(held_out, scores, data.priors), "of": "model"},
    }
    return _Plain(replace(trial, loss=loss, notes=notes), held_out, models, scores)


def _is_clearly_better(plain: _Plain, lessons: Lessons, scores: np.ndarray, margin: float) -> bool:
    assert plain.held_out
    gains = lessons.losses(plain.scores) - lessons.losses(scores)
    noise = _CLEAR_ERRORS * plain.held_out.standard_error(gains)
    return bool(plain.held_out.shares @ gains > max(margin, noise))


def _leant(plain: _Plain) -> Trial | None:
    """None unless a linear term makes a low-rank mixture clearly better."""
    trial, held_out, data = plain.trial, plain.held_out, plain.trial.data
    if not held_out or data.batch.rows.size * len(data.classes) > _MOST_LINEAR_WORK:
        return None
    lessons = Lessons.of(data, data.batch.rows, trial.folds)
    if (before := lessons.loss(plain.scores)) < _SOLVED_LOSS:
        return None
    *own, leaning = leanings(lessons, plain.scores)
    models = [each.apply(model) for each, model in zip(own, plain.models, strict=True)]
    loss = lessons.loss(scores := held_out.log_joint(models))
    if not _is_clearly_better(plain, lessons, scores, _CLEAR_SHARE * before):
        return None
    temperature = 1 / leaning.sharpness / (trial.plan.tempering.sharpness if trial.plan.tempering else 1)
    notes = {
        "held_out_loss": loss,
        "validation": {**figures(held_out, scores, data.priors), "of": "model"},
        "tuning": {
            "temperature": temperature,
            "steps": 0,
            "linear": True,
            "loss_before": before,
            "loss": loss,
        },
    }
    return replace(
        trial,
        loss=trial.loss + loss - before,
        fold_models=[Refined(Gaussians.of(model)) for model in models],
        plan=trial.plan._replace(leaning=leaning),
        notes={**trial.notes, **notes},
    )


def _taught(plain: _Plain, school: _School) -> Trial | None:
    """None unless the blend is clearly better than the plain mixture, and its student keeps some of that."""
    trial, held_out, lessons = plain.trial, plain.held_out, school.lessons
    data, plain_loss = trial.data, lessons.loss(plain.scores)
    margin = _CLEAR_SHARE * plain_loss + _CLEAR_LOSS * len(data.classes)
    if not held_out or plain_loss < max(2 * margin, _SOLVED_LOSS):
        return None
    if not _is_clearly_better(plain, lessons, (blend := school.blend).held_out, margin):
        return None
    student = teach(data, blend, school.rows, data.batch.weights, trial.candidate.counts)
    # The student has seen every row, so its own loss is only a floor. That binds where it is small.
    own, blend_loss = student.scores(data, lessons.rows)[:, lessons.held_out[1]], lessons.loss(blend.held_out)
    loss = max(blend_loss + student.shortfall / 2, lessons.loss(own))
    if not loss < plain_loss:
        return None
    scores, source = (own, "training") if lessons.loss(own) > blend_loss else (blend.held_out, "teachers")
    notes = {
        "held_out_loss": loss,
        "validation": {**figures(held_out, scores, data.priors), "of": source},
        "tuning": {"temperature": 1.0, "steps": student.steps, "loss_before": plain_loss, "loss": loss},
        "teaching": {"weights": blend.weights, "loss": blend_loss, "shortfall": student.shortfall},
        "warped": student.has_warps,
    }
    if trial.candidate.counts is None:
        notes["components_from"] = "student"

    def without(fold: Fold) -> Refined:
        """For the flag. A student learns where each group lies, so it must not have seen a held-out one."""
        weights = data.batch.weights * (1 - fold.shares)
        kept = school.rows[weights > 0], weights[weights > 0]
        if data.batch.groups is None and data.clumps is None:
            return student.refined(*kept)
        return teach(data, blend, *kept, trial.candidate.counts, _FOLD_HASTE).refined()

    return replace(
        trial,
        loss=trial.loss + loss - plain_loss,  # on the scale of the other trials'
        fold_models=[without(fold) for fold in trial.folds],
        plan=_Plan(trial.plan.chosen, student=student.refined()),
        notes={**trial.notes, **notes},
    )
