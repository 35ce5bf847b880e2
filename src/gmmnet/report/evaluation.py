"""How a model does on a table: exact counts over any number of rows, in one pass and bounded memory."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from gmmnet.base import logspace
from gmmnet.fitting.goals.clusters.options import SURE
from gmmnet.mixture import Mixture
from gmmnet.models import Model, has_class_scores
from gmmnet.network import Network
from gmmnet.report.agreement import KnownGroups
from gmmnet.report.anomalies import KnownAnomalies
from gmmnet.report.gains import Gains, rare_class
from gmmnet.report.ranking import Ranking
from gmmnet.report.shortlist import JudgedRows, Shortlist, Typed, TypedCells
from gmmnet.report.worth import Baseline, worth

Labels = tuple[Sequence[Any], np.ndarray]  # the distinct labels, and (rows,) indices into them; -1 is blank
LabelledRows = tuple[np.ndarray, Labels | None]  # the rows are encoded, in the model's column order
Batch = LabelledRows | tuple[np.ndarray, Labels | None, TypedCells]

BLANK, UNSEEN = -1, -2  # in place of a class index: no label, and a label that is no class of the model

# Most predictions are nearly certain, so the top tenth is split.
_CONFIDENCE_EDGES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99])
_SCORES_AT_ONCE = 2**21
_EXAMPLES = 5
_EXTREME_LOSS = 30  # of one row, whose true class then has a probability of about 1e-13


@dataclass(eq=False)
class Evaluation:
    """Running totals for one model with c classes.

    A row whose label is unseen counts as an error. It has no place in `confusion` and no probability, so
    it is left out of `log_loss`, `balanced_error` and `roc_auc`. A density has no error: its labels mark
    `anomalies`, which its `roc_auc` is then about. Nor have clusters: their labels are `known_groups`.
    """

    classes: np.ndarray  # (c,)
    confusion: np.ndarray  # (c, c) rows by [true class, predicted class]
    predictions: np.ndarray  # (c,) rows given each class, labelled or not
    calibration: np.ndarray  # (bands of confidence, 3) labelled rows, their summed confidence, right ones
    class_outliers: np.ndarray  # (c + 1, 2) rows and outliers by label, else by prediction; unseen last
    has_scores: bool  # whether the model gives probabilities and densities, or only labels
    outliers: int | None  # None where the model has no threshold
    can_flag: bool  # false too where the threshold is one that flags nothing
    certified: int | None  # None unless the model is a compiled network
    costs: np.ndarray | None  # (c,) of missing each class
    gains: Gains | None = None  # of a rare class, if the table has one
    roc_auc: float | None = None  # of one class against the rest, averaged over those that have rows
    anomalies: KnownAnomalies | None = None
    known_groups: KnownGroups | None = None
    uncertain: int | None = None  # rows that no cluster is sure of; None unless the classes are clusters
    moderate_loss: float = 0.0  # summed over the rows that are not extreme
    extreme_loss: float = 0.0
    extreme_rows: int = 0
    summed_log_density: float = 0.0
    rows: int = 0
    incomplete: int = 0  # rows with a blank cell
    unscored: int = 0  # rows that a network turns away, which count as given its fallback label
    has_label_column: bool = False  # even one that is all blank
    unseen: int = 0
    unseen_labels: tuple[str, ...] = ()  # the first few
    # Sized by the log-odds against the true class, by minus the outlier score, and by that again.
    worst_mistakes: Shortlist = field(default_factory=Shortlist)
    worst_outliers: Shortlist = field(default_factory=Shortlist)
    least_likely: Shortlist = field(default_factory=Shortlist)  # of the rows that are not outliers
    least_sure: Shortlist = field(default_factory=Shortlist)  # of the uncertain rows
    examples: Shortlist = field(default_factory=Shortlist)  # the first given each label, leaving out mistakes

    @property
    def labelled(self) -> int:
        return int(self.anomalies.counts.sum() if self.anomalies else self.confusion.sum() + self.unseen)

    @property
    def mistakes(self) -> int:
        return int(self.confusion.sum() - self.confusion.trace()) + self.unseen

    @property
    def error(self) -> float | None:
        return self.mistakes / self.labelled if self.labelled and not self.anomalies else None

    @property
    def balanced_error(self) -> float | None:
        """The mean of the error rates of the classes that have rows."""
        sizes = self.confusion.sum(axis=1)
        rates = (sizes - self.confusion.diagonal())[sizes > 0] / sizes[sizes > 0]
        return float(rates.mean()) if len(rates) else None

    @property
    def log_loss(self) -> float | None:
        """The mean of minus the natural log of the true class's probability, which is never clipped."""
        known = int(self.confusion.sum())
        return (self.moderate_loss + self.extreme_loss) / known if known and self.has_scores else None

    @property
    def log_loss_of_the_rest(self) -> float | None:
        """Without the extreme rows, if they make most of the log-loss and there are others."""
        others = int(self.confusion.sum()) - self.extreme_rows
        return self.moderate_loss / others if others and self.extreme_loss > self.moderate_loss else None

    @property
    def class_costs(self) -> np.ndarray:
        return np.ones(len(self.classes)) if self.costs is None else self.costs

    @property
    def cost(self) -> float | None:
        """The mean for a row of a known class. None unless the model has costs."""
        sizes = self.confusion.sum(axis=1)
        if self.costs is None or not sizes.any():
            return None
        return float((sizes - self.confusion.diagonal()) @ self.costs / sizes.sum())

    @property
    def baseline(self) -> Baseline | None:
        sizes = self.confusion.sum(axis=1)
        return Baseline.of(sizes, self.unseen, self.class_costs) if len(sizes) > 1 and sizes.any() else None

    @property
    def worth(self) -> str | None:
        """In one of the words of `worth.worth`."""
        if (baseline := self.baseline) is None:
            return None
        loss = self.log_loss_of_the_rest or self.log_loss
        return worth(self.confusion, self.class_costs, baseline, loss, self.roc_auc)

    @property
    def mean_log_density(self) -> float | None:
        return self.summed_log_density / self.rows if self.rows and self.has_scores else None

    def as_fields(self) -> dict[str, Any]:
        """Values that strict JSON can hold, so an infinite one is None."""
        names = (
            "error balanced_error roc_auc log_loss confusion classes rows labelled unseen mean_log_density "
            "outliers certified unscored"
        )
        fields = {name: _as_json(getattr(self, name)) for name in names.split()}
        fields |= {
            "baseline_error": self.baseline and self.baseline.error,
            "baseline_log_loss": self.baseline and self.baseline.log_loss,
        }
        if self.baseline and self.costs is not None:
            fields |= {"cost": self.cost, "baseline_cost": self.baseline.cost}
        if self.uncertain is not None:
            fields |= self._cluster_fields()
        if known := self.anomalies:
            found = {"anomalies": known.total, "precision": known.precision, "recall": known.recall}
            return fields | found | {"confusion": None}
        return fields | dict.fromkeys(("anomalies", "precision", "recall"))

    def _cluster_fields(self) -> dict[str, Any]:
        known = self.known_groups
        return {
            "adjusted_rand_index": known and known.adjusted_rand_index,
            "groups": known and known.groups,
            "confusion": known and known.counts.tolist(),
            "labelled": known.rows if known else 0,
            "sizes": self.predictions.tolist(),
            "uncertain": self.uncertain,
        }


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def evaluate(model: Model, batches: Iterable[Batch]) -> Evaluation:
    count, scored = len(model.classes), has_class_scores(model)
    totals = Evaluation(
        model.classes,
        confusion=np.zeros((count, count), np.int64),
        predictions=np.zeros(count, np.int64),
        calibration=np.zeros((len(_CONFIDENCE_EDGES) + 1, 3)),
        class_outliers=np.zeros((count + 1, 2), np.int64),
        has_scores=scored,
        outliers=0 if scored and model.outlier_threshold is not None else None,
        can_flag=model.header.can_flag,
        certified=0 if scored and isinstance(model, Network) else None,
        costs=model.header.costs,
        uncertain=0 if scored and model.header.kind == "clusters" else None,
    )
    step, ranking = max(1, _SCORES_AT_ONCE // count), Ranking(count)
    anomalies = (
        KnownAnomalies(totals.outliers is not None) if scored and model.header.kind == "density" else None
    )
    groups = KnownGroups(count)
    for rows, labels, *typed in batches:
        totals.has_label_column |= labels is not None
        if totals.uncertain is not None and labels is not None:
            groups.add(*labels, predicted_indices(model, rows))
            labels = None
        if anomalies and labels is not None:
            truth = anomalies.indices(*labels)
        else:
            truth = class_indices(model.classes, labels, len(rows))
        if labels is not None:
            names = (str(labels[0][code]) for code in np.unique(labels[1][truth == UNSEEN]))
            totals.unseen_labels = tuple(dict.fromkeys((*totals.unseen_labels, *names)))[:_EXAMPLES]
        totals.anomalies = anomalies if anomalies and anomalies.marks else None
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            _add(totals, ranking, model, rows[part], truth[part], partial(_typed_cells, typed, start))
    totals.known_groups = groups if groups.rows else None
    totals.roc_auc = totals.anomalies.roc_auc if totals.anomalies else ranking.area()
    if scored and (rare := rare_class(totals.confusion.sum(axis=1), totals.class_costs)) is not None:
        totals.gains = Gains(rare, *ranking.descent(rare))
    return totals


def _typed_cells(typed: Sequence[TypedCells], start: int, at: int) -> Typed:
    return typed[0](start + at) if typed else {}


def outlier_scores(model: Model, rows: np.ndarray, log_joint: np.ndarray) -> np.ndarray:
    """(rows,): what the model compares with its threshold."""
    if isinstance(model, Network):
        return model.compared_scores(rows, log_joint)
    if np.isnan(rows).any():
        return model.outlier_scores(rows)
    return model.header.compared_scores(log_joint)


def predicted_indices(model: Model, rows: np.ndarray) -> np.ndarray:
    """(rows,): each prediction as an index into `model.classes`, which a network need not keep sorted."""
    order = np.argsort(model.classes)
    return order[np.searchsorted(model.classes, model.predict(rows), sorter=order)]


def class_indices(classes: np.ndarray, labels: Labels | None, rows: int) -> np.ndarray:
    """(rows,): each label's index in `classes`, or BLANK or UNSEEN.

    Number classes match by value, so a table's "7.0" is class 7. Text classes match as typed or, failing
    that, as another program would have written them: "7.0" or "7e+00" for "7", and "TRUE" for "true".
    """
    if labels is None:
        return np.full(rows, BLANK)
    distinct, codes = labels
    positions = {label: index for index, label in enumerate(classes.tolist())}
    if classes.dtype.kind == "U":
        respelt: dict[str, int] = {}
        for label, index in positions.items():  # a spelling that two classes share names neither
            respelt[_respelt(label)] = UNSEEN if _respelt(label) in respelt else index
        found = [positions.get(text, respelt.get(_respelt(text), UNSEEN)) for text in map(str, distinct)]
    else:
        found = [positions.get(_as_number(label), UNSEEN) for label in distinct]
    return np.array([*found, BLANK])[codes]


def _respelt(text: str) -> str:
    if text.lower() in ("false", "true"):
        return text.lower()
    if not re.fullmatch(r"[-+]?[0-9]{1,300}([.,][0-9]*)?([eE][-+]?[0-9]{1,3})?", text):
        return text
    number = text.replace(",", ".")
    # NumPy writes 0.1 as 1.000000000000000056e-01, but a long whole number must keep every digit.
    return str(int(number)) if number.lstrip("+-").isdecimal() else repr(float(number)).removesuffix(".0")


def _as_number(label: Any) -> float | None:
    text = _respelt(str(label).strip()).lower()
    if text in ("false", "true"):
        return text == "true"
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)  # a float would round a long int
    except ValueError:
        return None


def _add(
    totals: Evaluation, ranking: Ranking, model: Model, rows: np.ndarray, truth: np.ndarray, typed: TypedCells
) -> None:
    flagged = np.zeros(len(rows), bool) if totals.outliers is None else model.outlier(rows)
    if totals.has_scores:
        log_joint = model.log_joint(rows)
        relative = model.relative_log_joint(rows) if isinstance(model, Mixture) else log_joint
        best = (
            model.best_classes(rows, relative)
            if isinstance(model, Network)
            else model.header.best_classes(relative)
        )
        judged = JudgedRows(totals.rows, rows, best, truth, flagged, typed)
        _add_densities(totals, model, judged, log_joint)
        if not totals.anomalies:
            _add_probabilities(totals, ranking, judged, relative)
        if totals.uncertain is not None:
            confidence = logspace.softmax(relative).max(axis=1)
            totals.uncertain += int((confidence < SURE).sum())
            totals.least_sure.add(judged, confidence < SURE, -confidence)
    else:
        judged = JudgedRows(totals.rows, rows, predicted_indices(model, rows), truth, flagged, typed)
        totals.worst_mistakes.add(judged, (truth >= 0) & (truth != judged.predicted), np.zeros(len(rows)))
    if not totals.anomalies:
        _add_labels(totals, judged)
        _add_examples(totals, judged)
    totals.predictions += np.bincount(judged.predicted, minlength=len(model.classes))
    totals.incomplete += int(np.isnan(rows).any(axis=1).sum())
    if isinstance(model, Network):
        totals.unscored += int((~model.are_scorable(rows)).sum())
    totals.rows += len(rows)


def _add_labels(totals: Evaluation, judged: JudgedRows) -> None:
    truth, predicted, count = judged.truth, judged.predicted, len(totals.classes)
    np.add.at(totals.confusion, (truth[truth >= 0], predicted[truth >= 0]), 1)
    totals.unseen += int((truth == UNSEEN).sum())
    groups = np.select([truth == BLANK, truth == UNSEEN], [predicted, count], truth)
    for column, members in enumerate((groups, groups[judged.flagged])):
        totals.class_outliers[:, column] += np.bincount(members, minlength=count + 1)


def _add_examples(totals: Evaluation, judged: JudgedRows) -> None:
    """Each label's first row goes before any label's second."""
    predicted, order = judged.predicted, np.argsort(judged.predicted, kind="stable")
    turns = totals.predictions[predicted]
    turns[order] += np.arange(len(order)) - np.searchsorted(predicted[order], predicted[order])
    totals.examples.add(judged, (judged.truth < 0) | (judged.truth == predicted), -turns)


def _add_probabilities(
    totals: Evaluation, ranking: Ranking, judged: JudgedRows, log_joint: np.ndarray
) -> None:
    truth, is_right = judged.truth, judged.truth == judged.predicted
    labelled, known = truth != BLANK, truth >= 0
    if not labelled.any():
        return
    ranking.add(logspace.softmax(log_joint[known]), truth[known])
    logs = log_joint.astype(np.float64)
    logs[np.isneginf(logs).all(axis=1)] = 0  # scores that are all zero give equal probabilities
    logs -= logs.max(axis=1, keepdims=True)
    doubt = logspace.log_sum_exp(logs)  # minus the log-probability of the likeliest class, whatever the costs
    log_odds = -logs[np.arange(len(logs)), np.maximum(truth, 0)]
    totals.worst_mistakes.add(judged, known & ~is_right, log_odds)
    losses = (doubt + log_odds)[known]
    is_extreme = losses > _EXTREME_LOSS
    totals.moderate_loss += float(losses[~is_extreme].sum())
    totals.extreme_loss += float(losses[is_extreme].sum())
    totals.extreme_rows += int(is_extreme.sum())
    confidence = np.exp(-doubt[labelled])
    bands = np.searchsorted(_CONFIDENCE_EDGES, confidence)
    for column, weights in enumerate((None, confidence, (truth == logs.argmax(axis=1))[labelled])):
        totals.calibration[:, column] += np.bincount(bands, weights, minlength=len(totals.calibration))


def _add_densities(totals: Evaluation, model: Model, judged: JudgedRows, log_joint: np.ndarray) -> None:
    log_density = logspace.log_sum_exp(log_joint)
    totals.summed_log_density += float(log_density.sum(dtype=np.float64))
    scores = outlier_scores(model, judged.rows, log_joint)
    if totals.outliers is not None:
        totals.outliers += int(judged.flagged.sum())
    if totals.certified is not None and isinstance(model, Network):
        totals.certified += int(model.are_certified(judged.rows, log_joint).sum())
    if totals.anomalies:
        totals.anomalies.add(scores, judged.flagged, judged.truth)
    totals.worst_outliers.add(judged, judged.flagged, -scores)
    totals.least_likely.add(judged, ~judged.flagged, -scores)
