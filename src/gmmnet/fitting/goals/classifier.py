"""A classifier: a density for each class, tuned for the labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from gmmnet.fitting.goals import forms, ladder
from gmmnet.fitting.goals.density import final_em
from gmmnet.fitting.likelihood.statistics import Gaussians
from gmmnet.fitting.outliers import calibrate
from gmmnet.fitting.prepare.prepared import ColumnRules, Prepared
from gmmnet.fitting.tuning import schedule as tuning
from gmmnet.fitting.validation.losses import HeldOutLoss
from gmmnet.fitting.values import Candidate, EMResult, Refined, Thresholds, Trial
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture

# With many components, a fit gains more from the rows that were held out, so it has the benefit of the doubt.
_GENEROUS_BENEFIT = 1.03
_WHOLE_MARGIN = 0.02  # of the loss, by which whole matrices must beat low rank


class _Plan(NamedTuple):
    chosen: ladder.Choice
    schedule: tuning.Schedule | None


class Classifier:
    kind: ModelKind = "classifier"
    column_rules = ColumnRules()

    def candidates(self, data: Prepared) -> Iterator[Candidate]:
        return forms.candidates(data, _WHOLE_MARGIN)

    def evaluate(self, candidate: Candidate) -> Trial:
        """The start and the tuning that lose least on the folds."""
        data, selection, schedule = candidate.data, ladder.climb(candidate), None
        if not selection.folds:
            return replace(ladder.trial_of(candidate, selection), plan=_Plan(selection.best, None))
        held_out, models = HeldOutLoss.of(selection.folds, data.engine, of_labels=True), None
        if data.settings.tune:
            is_generous = ladder.is_descended_generously(data)
            schedule, models = tuning.plan(data, selection.fold_models, held_out, False, is_generous)
            if is_generous:
                rival = ladder.generous(candidate, selection)
                own, tuned = tuning.plan(data, rival.fold_models, held_out, True, False)
                if own and own.loss < _GENEROUS_BENEFIT * (schedule or selection.best).loss:
                    selection, schedule, models = rival, own, tuned
        trial, loss = ladder.trial_of(candidate, selection), (schedule or selection.best).loss
        notes = {
            "held_out_loss": loss,
            "loss_of_priors": held_out.loss_of_priors,
            "tuning": schedule and _tuning_notes(schedule),
        }
        return replace(
            trial,
            loss=loss,
            fold_models=[Refined(Gaussians.of(each.model), each.warps) for each in models]
            if models
            else trial.fold_models,
            plan=_Plan(selection.best, schedule),
            notes={**trial.notes, **notes},
        )

    def estimate(self, trial: Trial) -> EMResult:
        chosen = trial.plan.chosen
        return EMResult.of(final_em(trial, chosen), chosen.prior, trial.data.scaling)

    def refine(self, trial: Trial, result: EMResult) -> Refined:
        if trial.plan.schedule is None:
            return Refined(result.gaussians)
        tuned = tuning.tune(trial.data, result.gaussians.whitened(), trial.plan.schedule)
        return Refined(Gaussians.of(tuned.model), tuned.warps, untuned=result.gaussians)

    def thresholds(self, trial: Trial, mixture: Mixture) -> Thresholds:
        return calibrate(trial, mixture)


def _tuning_notes(schedule: tuning.Schedule) -> dict[str, Any]:
    sharpness = schedule.before.sharpness * (schedule.after.sharpness if schedule.after else 1)
    return {
        "temperature": 1 / sharpness,
        "steps": schedule.steps,
        "loss_before": schedule.untuned_loss,
        "loss": schedule.loss,
    }
